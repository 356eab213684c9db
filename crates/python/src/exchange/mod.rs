//! Memory that is shared with other libraries, through the buffer protocol and DLPack.
#![allow(unsafe_code)]

pub mod buffer;
#[cfg_attr(not(feature = "cuda"), path = "no_cuda.rs")]
mod cuda;
pub mod dlpack;
mod visit;

use std::ops::Range;
use std::sync::Arc;

use einloom::{ArrayType, DType, Device, Memory, Shape, Tensor};
use pyo3::intern;
use pyo3::prelude::*;
use smallvec::SmallVec;

pub use self::visit::Visit;
use crate::array;
use crate::failure::{Class, Outcome};
use crate::gil;
use crate::value::Value;

type Strides = SmallVec<[isize; 6]>;

/// The handle of CUDA's legacy default stream, which DLPack assumes where no other is named.
pub const LEGACY_STREAM: usize = 1;

/// An array that shares the memory of `object`, or `None` if that offers none. Where the memory cannot be viewed, it is
/// copied if `may_copy`.
#[pyfunction]
pub fn borrow<'py>(object: &Bound<'py, PyAny>, may_copy: bool) -> Outcome<Option<Bound<'py, PyAny>>> {
    let Some(foreign) = Foreign::of(object)? else { return Ok(None) };
    let is_on_host = foreign.site == Site::Host;
    let tensor = match (is_on_host && foreign.access != Access::Copied).then(|| foreign.shared(false)).flatten() {
        Some(tensor) => tensor,
        None if may_copy => foreign.view()?,
        None if !is_on_host => {
            return Err(Class::Value
                .saying("only a copy can be kept of an array on a GPU, though a program reads one in place"));
        }
        None => {
            return Err(
                Class::Value.saying("only a copy can be made of unaligned, byte-swapped, negated or odd bool data")
            );
        }
    };
    Ok(Some(array::wrap(object.py(), Value::Array(tensor))?))
}

/// Another library's array, whose memory stays where it is for as long as this or a view on it lives.
pub struct Foreign {
    owner: Arc<Owner>,
    /// The first element.
    data: *mut u8,
    pub ty: ArrayType,
    /// In bytes.
    strides: Strides,
    is_swapped: bool,
    pub access: Access,
    site: Site,
}

/// Where a foreign array lies.
#[derive(Clone, Copy, PartialEq)]
enum Site {
    Host,
    /// With the stream that its library works on. Where that is not known, the library has had einloom's wait for it.
    Cuda {
        stream: Option<usize>,
    },
}

/// What the owner of a foreign array allows.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    ReadOnly,
    Writable,
    /// It came in a capsule, so no object is left in which a write could be seen.
    Consumed,
    /// It is a copy, since the memory of the object does not hold its values.
    Copied,
}

impl Access {
    fn new(is_read_only: bool) -> Access {
        if is_read_only { Access::ReadOnly } else { Access::Writable }
    }
}

/// What keeps foreign memory alive.
enum Owner {
    Buffer(buffer::Held),
    Tensor(dlpack::Held),
}

// SAFETY: an owner is touched only to be released, which `drop` does with the GIL.
unsafe impl Send for Owner {}
// SAFETY: as above.
unsafe impl Sync for Owner {}

impl Drop for Owner {
    fn drop(&mut self) {
        // If the interpreter has gone, there is nothing left to give the memory back to.
        _ = gil::held(|_| {
            // SAFETY: this thread has the GIL, and an owner is dropped once.
            unsafe {
                match self {
                    Owner::Buffer(buffer) => buffer.release(),
                    Owner::Tensor(tensor) => tensor.release(),
                }
            }
            Ok(())
        });
    }
}

impl Foreign {
    /// The memory of `object`, if it offers any.
    pub fn of(object: &Bound<'_, PyAny>) -> Outcome<Option<Foreign>> {
        if object.hasattr(intern!(object.py(), "recordmask"))? {
            return Err(Class::Type.saying("a masked array's memory lacks its mask: pass its `filled(value)`"));
        }
        let foreign = match buffer::import(object) {
            Ok(Some(foreign)) => Some(foreign),
            Ok(None) => dlpack::import(object)?,
            // The protocol has no format for `bfloat16` or a narrow dtype.
            Err(refusal) => {
                let other_way = buffer::import_added(object).or_else(|| dlpack::import(object).ok()?);
                Some(other_way.ok_or(refusal)?)
            }
        };
        match foreign {
            Some(Foreign { ref ty, .. }) if ty.checked_bytes().is_err() => {
                Err(Class::Value.saying(format_args!("an array of {ty} is too large, or has too many axes")))
            }
            Some(Foreign { ref ty, data, .. }) if data.is_null() && ty.bytes() > 0 => {
                Err(Class::Buffer.saying(format_args!("the array of {ty} has no memory")))
            }
            _ => Ok(foreign),
        }
    }

    /// The addresses from its lowest byte to its highest.
    pub fn span(&self) -> Range<usize> {
        if self.ty.shape.contains(&0) {
            return 0..0;
        }
        let reaches = self.ty.shape.iter().zip(&self.strides).map(|(&extent, stride)| (extent as isize - 1) * stride);
        let (below, above) = reaches.fold((0, 0), |(below, above), reach| (below + reach.min(0), above + reach.max(0)));
        self.data.addr().wrapping_add_signed(below)..self.data.addr().wrapping_add_signed(above) + self.ty.dtype.size()
    }

    /// The GPU that has it, if one does.
    pub fn gpu(&self) -> Option<Device> {
        (self.site != Site::Host).then_some(Device::Cuda)
    }

    /// A tensor that may be kept, and will never write this memory. It is a copy if it has to be, as it does on a GPU,
    /// where nothing would order the owner's later work with ours.
    pub fn view(&self) -> Outcome<Tensor> {
        if self.site == Site::Host {
            return self.lent(false);
        }
        Visit::to([self]).during(|| {
            let lent = self.lent(false)?;
            // Since `lent` has the same memory, this copies it.
            let mut copy = lent.clone();
            Ok(copy.unshare().map(|()| copy)?)
        })
    }

    /// A tensor on this memory, or if there can be none, on a copy. One on a GPU is only for use during a [`Visit`].
    pub fn lent(&self, may_write: bool) -> Outcome<Tensor> {
        match self.site {
            Site::Host => self.shared(may_write).map_or_else(|| self.copied(), Ok),
            _ if self.span().is_empty() => Ok(Tensor::zeros(&self.ty.shape, self.ty.dtype).to_device(Device::Cuda)?),
            Site::Cuda { .. } => {
                let (strides, offset) = self.layout().expect("DLPack counts strides in elements");
                cuda::borrow(self.owner.clone(), self.span(), may_write, (&self.ty, &strides, offset))
            }
        }
    }

    /// A tensor on this memory of the host's, if its elements are laid out as a tensor's may be.
    fn shared(&self, may_write: bool) -> Option<Tensor> {
        let span = self.span();
        if span.is_empty() {
            return Some(Tensor::zeros(&self.ty.shape, self.ty.dtype));
        }
        let (strides, offset) = self.layout()?;
        let loan =
            Loan { _owner: self.owner.clone(), start: self.data.with_addr(span.start), len: span.len(), may_write };
        Tensor::from_memory(loan, self.ty.clone(), &strides, offset).ok().filter(|_| !self.is_swapped)
    }

    /// Its strides, and the offset of its first element in its span, if they are whole numbers of elements.
    fn layout(&self) -> Option<(Strides, usize)> {
        let size = self.ty.dtype.size() as isize;
        let steps =
            self.ty.shape.iter().zip(&self.strides).map(|(&extent, &stride)| if extent > 1 { stride } else { 0 });
        let strides = steps.map(|step| (step % size == 0).then_some(step / size)).collect::<Option<_>>()?;
        Some((strides, (self.data.addr() - self.span().start) / size as usize))
    }

    /// A dense copy of an array that is not empty.
    fn copied(&self) -> Outcome<Tensor> {
        let (len, dtype) = (self.ty.bytes(), self.ty.dtype);
        let mut words = Tensor::zeros([len.div_ceil(size_of::<u64>())], DType::U64);
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(words.as_mut_slice::<u64>()?);
        // The last axes make one run of bytes, as far back as they are dense.
        let dense = dense_strides(&self.ty, dtype.size());
        let outer = self.strides.iter().zip(&dense).rposition(|(own, dense)| own != dense).map_or(0, |axis| axis + 1);
        let run = self.ty.shape[outer..].iter().product::<usize>() * dtype.size();
        for (target, index) in bytes.chunks_exact_mut(run).zip(Shape::from(&self.ty.shape[..outer]).indices()) {
            let distance = index.iter().zip(&self.strides).map(|(&index, stride)| index as isize * stride).sum();
            // SAFETY: the owner promised an element at each index.
            target.copy_from_slice(unsafe { std::slice::from_raw_parts(self.data.offset(distance), run) });
        }
        if self.is_swapped {
            bytes.chunks_exact_mut(dtype.real().size()).for_each(<[u8]>::reverse);
        }
        if dtype == DType::Bool {
            bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        let mut copy = Tensor::from_memory(Words(words), self.ty.clone(), &dense_strides(&self.ty, 1), 0)?;
        copy.unshare()?;
        Ok(copy)
    }
}

/// The row-major strides of an array, in which one element counts as `unit`.
fn dense_strides(ty: &ArrayType, unit: usize) -> Strides {
    let mut strides = Strides::from_elem(unit as isize, ty.shape.rank());
    (1..strides.len()).rev().for_each(|axis| strides[axis - 1] = strides[axis].wrapping_mul(ty.shape[axis] as isize));
    strides
}

/// The device that a tensor is committed to.
pub fn commitment(tensor: &Tensor) -> Option<Device> {
    tensor.is_committed().then(|| tensor.device().ok()).flatten()
}

/// Whether an evaluated tensor is all of the memory that starts at `address`.
pub fn fills(tensor: &Tensor, address: usize) -> Outcome<bool> {
    Ok(tensor.covers_storage()?
        && address
            == match commitment(tensor) {
                Some(Device::Cuda) => cuda::Export::new(tensor)?.address(),
                _ => tensor.raw_storage()?.as_ptr().addr(),
            })
}

/// The address of an evaluated tensor's first element.
fn first_element(tensor: &Tensor) -> Outcome<*mut u8> {
    let offset = if tensor.numel() == 0 { 0 } else { tensor.storage_offset()? * tensor.dtype().size() };
    Ok(tensor.raw_storage()?.as_ptr().cast_mut().wrapping_add(offset))
}

/// A run of foreign bytes.
struct Loan {
    _owner: Arc<Owner>,
    start: *mut u8,
    len: usize,
    may_write: bool,
}

// SAFETY: the bytes belong to no thread, and the owner may be shared and sent.
unsafe impl Send for Loan {}
// SAFETY: as above.
unsafe impl Sync for Loan {}

impl Memory for Loan {
    fn bytes(&self) -> &[u8] {
        // SAFETY: the owner keeps these bytes alive. As with NumPy, users must not write them while an op reads them.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }

    fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        // SAFETY: as above, and only a donated array that overlaps no other argument may be written.
        self.may_write.then(|| unsafe { std::slice::from_raw_parts_mut(self.start, self.len) })
    }
}

/// Bytes that are aligned for every dtype.
struct Words(Tensor);

impl Memory for Words {
    fn bytes(&self) -> &[u8] {
        self.0.raw_storage().expect("the words were allocated when they were written")
    }
}
