//! Gives kernels what they take, a dense array at the start of a buffer, from any view on storage that lies anywhere.

use std::sync::Arc;

use einloom_core::{Array, ArrayType, Axes, DType, Layout, Shape};
use einloom_runtime::RuntimeError;
use einloom_schedule::gpu;

use super::{Allocation, WORD};
use crate::compile::compile;
use crate::{Command, Gpu, GpuError};

/// So much of a view's offset is an argument of the kernel that copies it, which so serves every row or column alike.
const MAX_SHIFT: usize = 1 << 28;

impl Gpu {
    /// Memory to read `array` from. What has to be uploaded stays with its storage, unless it is a small part of that.
    pub fn readable(&self, array: &Array) -> Result<Arc<Allocation>, RuntimeError> {
        let (storage, bytes) = (array.storage(), array.ty().bytes());
        let whole = match self.copy_of(storage) {
            Some(whole) => whole,
            None if bytes == 0 || bytes < storage.len() / 2 => return self.upload(array),
            None => {
                let whole = self.upload_bytes(storage.fetch()?, storage.len())?;
                storage.keep_on_device(whole.clone());
                whole
            }
        };
        if array.is_contiguous() && array.layout().offset == 0 {
            return Ok(whole);
        }
        Ok(self.dense_copy(&whole, array.ty(), array.layout())?)
    }

    /// Memory with the elements of `array`, which nothing but that array can see, and only if it `may_be_lost`.
    pub(crate) fn writable(&self, array: &Array, may_be_lost: bool) -> Result<Arc<Allocation>, RuntimeError> {
        let Some(whole) = self.copy_of(array.storage()) else { return self.upload(array) };
        // The storage has one of the two references.
        let is_unseen = array.is_unique() && Arc::strong_count(&whole) <= 2;
        let is_ours = whole.tag.is_some() || whole.buffer.is_donated();
        if may_be_lost && is_unseen && is_ours && array.covers_storage() {
            array.storage().drop_device_copy();
            return Ok(whole);
        }
        Ok(self.dense_copy(&whole, array.ty(), array.layout())?)
    }

    /// New memory with the elements of an array that this device has no copy of.
    fn upload(&self, array: &Array) -> Result<Arc<Allocation>, RuntimeError> {
        let dense = array.to_contiguous()?;
        let bytes = if dense.storage().is_lazy_zeros() { None } else { dense.contiguous_bytes()? };
        Ok(self.upload_bytes(bytes, array.ty().bytes())?)
    }

    /// New memory with `len` bytes, which are zeros unless they are given.
    fn upload_bytes(&self, bytes: Option<&[u8]>, len: usize) -> Result<Arc<Allocation>, GpuError> {
        if let Some(bytes) = bytes {
            let allocation = self.allocate(len)?;
            return self.driver().write(&*allocation.buffer, bytes).map(|()| allocation);
        }
        // Small runs are not worth a kernel of their own length.
        const ZEROS: &[u8] = &[0; 64 << 10];
        if let Some(zeros) = ZEROS.get(..len) {
            return self.upload_bytes(Some(zeros), len);
        }
        let words = ArrayType::new(DType::U32, [len.div_ceil(WORD)]);
        self.dense_copy(&*self.upload_bytes(None, WORD)?, &words, &Layout { strides: Axes::from_elem(0, 1), offset: 0 })
    }

    /// New memory with the elements of a view on `source`, in row-major order.
    pub(super) fn dense_copy(
        &self,
        source: &Allocation,
        ty: &ArrayType,
        layout: &Layout,
    ) -> Result<Arc<Allocation>, GpuError> {
        let (target, offset) = (self.allocate(ty.bytes())?, layout.offset * ty.dtype.size());
        if ty.bytes() == 0 {
            return Ok(target);
        }
        let [from, to] = [source, &target].map(|allocation| allocation.buffer.clone());
        if layout.is_contiguous(&ty.shape) && offset.is_multiple_of(WORD) {
            self.submit(&[Command::Copy {
                source: from,
                offset,
                target: to,
                bytes: ty.bytes().next_multiple_of(WORD),
            }])?;
            return Ok(target);
        }
        let (words, mut layout) = as_words(ty, layout);
        let len = from.bytes() / words.dtype.size();
        let shift = layout.offset % MAX_SHIFT;
        layout.offset -= shift;
        let kernel = gpu::dense_copy(&words, &layout, len.min(MAX_SHIFT) - 1);
        let code = compile(self, &kernel, &[words.with_shape([len]), words, ArrayType::scalar(DType::I32)])?;
        let shift = self.upload_bytes(Some(&(shift as i32).to_le_bytes()), WORD)?;
        self.submit(&[Command::Launch { code, arguments: vec![from, to, shift.buffer.clone()] }])?;
        Ok(target)
    }
}

/// The same bytes as unsigned integers of at most a word, which every device offers and copies bit for bit.
fn as_words(ty: &ArrayType, layout: &Layout) -> (ArrayType, Layout) {
    let dtype = match ty.dtype.size() {
        1 => DType::U8,
        2 => DType::U16,
        _ => DType::U32,
    };
    let parts = ty.dtype.size() / dtype.size();
    let shape: Shape = ty.shape.iter().copied().chain([parts]).collect();
    let strides = layout.strides.iter().map(|&stride| stride * parts as isize).chain([1]).collect();
    (ArrayType::new(dtype, shape), Layout { strides, offset: layout.offset * parts })
}
