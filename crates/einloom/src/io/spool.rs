//! Tensors that may be too large for memory, as views on the pages of a file.

use std::fs::File;
use std::io::{self, Write};

use einloom_core::{Array, ArrayType, DType};
use tempfile::{SpooledData, SpooledTempFile};

use super::map_raw;
use crate::Tensor;

/// Takes the bytes of a tensor as they come.
pub(crate) enum Spool {
    /// They stay in memory up to a limit, and then go to a file without a name, which lasts as long as the tensor.
    Temporary(SpooledTempFile),
    /// They lie in this file already, from this byte on, so writing them only serves to check them.
    InPlace(File, u64),
}

impl Spool {
    /// A spool that holds up to `limit` bytes in memory, or without one, all.
    pub(crate) fn new(limit: Option<usize>) -> Spool {
        Spool::Temporary(SpooledTempFile::new(limit.unwrap_or(usize::MAX)))
    }

    /// The tensor of all that was written, which must make one of this type.
    pub(crate) fn finish(self, ty: ArrayType) -> io::Result<Tensor> {
        match self {
            Spool::InPlace(file, start) => map_raw(&file, start, ty),
            Spool::Temporary(spooled) => match spooled.into_inner() {
                SpooledData::OnDisk(file) => map_raw(&file, 0, ty),
                SpooledData::InMemory(bytes) if ty.dtype == DType::U8 => {
                    Ok(Tensor::from_vec(ty.shape, bytes.into_inner()))
                }
                SpooledData::InMemory(bytes) => {
                    Array::from_bytes(ty, bytes.get_ref()).map(Tensor::from_array).map_err(io::Error::other)
                }
            },
        }
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Spool::Temporary(spooled) = self else { return Ok(bytes.len()) };
        spooled.write(bytes).map_err(|cause| {
            let folder = tempfile::env::temp_dir();
            io::Error::other(format!(
                "cannot write a temporary file in {}, which TMPDIR sets: {cause}",
                folder.display()
            ))
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// An array with an example at each position of its first axis, which need not be aligned for its dtype.
pub(crate) struct Unaligned {
    /// The array, or else the bytes of each example.
    pub rows: Tensor,
    pub ty: ArrayType,
}

impl From<Tensor> for Unaligned {
    fn from(rows: Tensor) -> Unaligned {
        Unaligned { ty: rows.ty().clone(), rows }
    }
}
