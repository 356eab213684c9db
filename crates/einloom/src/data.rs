//! Readers for data sets.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use einloom_core::{Array, ArrayType, DType, Shape};
use flate2::bufread::MultiGzDecoder;

use crate::{Error, ErrorKind, Result, Tensor};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Reads a file in MNIST's IDX format, gzipped or not, in the dtype and the shape that it declares.
pub fn read_idx(path: impl AsRef<Path>) -> Result<Tensor> {
    let path = path.as_ref();
    open(path).and_then(|mut file| parse_idx(&mut file)).map_err(|cause| match cause.kind() {
        io::ErrorKind::InvalidData => Error::in_file(ErrorKind::Format, path, cause),
        // Only the decompressor reports these two.
        io::ErrorKind::InvalidInput | io::ErrorKind::UnexpectedEof => {
            Error::in_file(ErrorKind::Format, path, format_args!("its gzip stream is cut off or corrupt: {cause}"))
        }
        _ => Error::in_file(ErrorKind::Io, path, cause),
    })
}

/// The first bytes, not the name, say whether a file is gzipped: browsers unpack downloads and keep the `.gz`.
fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    let mut file = BufReader::new(File::open(path)?);
    Ok(if file.fill_buf()?.starts_with(&GZIP_MAGIC) { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) })
}

fn parse_idx(file: &mut dyn Read) -> io::Result<Tensor> {
    let magic = section(file, 4, "its header")?;
    let dtype = match magic[..3] {
        [0, 0, 0x08] => DType::U8,
        [0, 0, 0x09] => DType::I8,
        [0, 0, 0x0b] => DType::I16,
        [0, 0, 0x0c] => DType::I32,
        [0, 0, 0x0d] => DType::F32,
        [0, 0, 0x0e] => DType::F64,
        _ => return Err(invalid(format!("it is not an IDX file: it starts with \"{}\"", magic.escape_ascii()))),
    };
    let extents = section(file, 4 * usize::from(magic[3]), "its list of extents")?;
    let shape: Shape = extents.as_chunks().0.iter().map(|&bytes| u32::from_be_bytes(bytes) as usize).collect();
    let ty = ArrayType::new(dtype, shape);
    let mut bytes = section(file, ty.checked_bytes().map_err(invalid)?, &format!("an array of {ty}"))?;
    // Reading on to the end also makes the decompressor check its checksum.
    if file.read(&mut [0])? > 0 {
        return Err(invalid(format!("it goes on after the array of {ty} that its header declares")));
    }
    if dtype.size() > 1 {
        bytes.chunks_exact_mut(dtype.size()).for_each(<[u8]>::reverse);
    }
    Array::from_bytes(ty, &bytes).map(Tensor::from_array).map_err(io::Error::other)
}

/// The next `len` bytes. Memory grows only as they arrive, whatever a header claims.
fn section(file: &mut dyn Read, len: usize, what: &str) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match file.take(len as u64).read_to_end(&mut bytes)? {
        found if found == len => Ok(bytes),
        found => Err(invalid(format!("it is cut off: {what} takes {len} bytes, but only {found} remain"))),
    }
}

fn invalid(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}
