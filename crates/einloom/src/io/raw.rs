//! Tensors that lie in a file as bare bytes: little-endian elements, in row-major order.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use einloom_core::{AllocationError, Array, ArrayType, DType, Storage};

use crate::Tensor;

/// Under this many bytes, a copy costs less than a mapping does.
const LEAST_MAPPED: usize = 64 << 10;

/// The tensor from byte `start` of `file`.
pub(super) fn read(mut file: &File, start: u64, ty: ArrayType) -> io::Result<Tensor> {
    file.seek(SeekFrom::Start(start))?;
    fill(Storage::zeros(size(&ty)?), file, ty)
}

/// The tensor whose elements are the next bytes of `source`: little-endian, in row-major order. A narrow one is the low
/// bits of a byte. It is for weights that will stay: a large one shares huge pages with others.
pub fn read_raw(source: impl Read, ty: ArrayType) -> io::Result<Tensor> {
    fill(Storage::lasting(size(&ty)?).map_err(exhausted)?, source, ty)
}

fn exhausted(cause: AllocationError) -> io::Error {
    io::Error::new(io::ErrorKind::OutOfMemory, cause)
}

fn fill(mut storage: Storage, mut source: impl Read, ty: ArrayType) -> io::Result<Tensor> {
    let bytes = storage.bytes_mut().map_err(exhausted)?;
    source.read_exact(bytes)?;
    if ty.dtype == DType::Bool {
        bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
    }
    Ok(Tensor::from_array(Array::from_storage(ty, storage)))
}

/// The tensor from byte `start` of `file`, as a view on the file's own pages where it can be. They are let go with it.
///
/// It serves `einloom-models`, which drops each such tensor at once, since the file must not change meanwhile.
#[doc(hidden)]
pub fn map_raw(file: &File, start: u64, ty: ArrayType) -> io::Result<Tensor> {
    let size = size(&ty)?;
    let suits = size >= LEAST_MAPPED && start.is_multiple_of(ty.dtype.size() as u64) && ty.dtype != DType::Bool;
    // Some file systems cannot map. If there is more amiss, reading says what.
    match suits.then(|| Storage::mapped(file, start, size)) {
        Some(Ok(storage)) => Ok(Tensor::from_array(Array::from_storage(ty, storage))),
        _ => read(file, start, ty),
    }
}

fn size(ty: &ArrayType) -> io::Result<usize> {
    ty.checked_bytes().map_err(|cause| io::Error::new(io::ErrorKind::InvalidInput, cause))
}
