//! A tensor as a view on shared storage: its layout, borrowing, and writes that no other tensor sees.

use std::sync::Arc;

use einloom_core::{Array, DType, Element, Number};
use einloom_graph::Op;

use super::Tensor;
use super::gradient::Tracking;
use crate::{Error, ErrorKind, Result};

/// Storage. What returns a `Result` evaluates the tensor first.
///
/// Four methods prepare a tensor, and none changes its elements:
///
/// | Method | Afterwards, the elements are | Copies | Call it before |
/// |---|---|---|---|
/// | [`evaluate`](Tensor::evaluate) | Computed, on whichever device | Never | Timing, or to meet an error now |
/// | [`materialize`](Tensor::materialize) | In the host's memory, in any layout | From a GPU | Reading that must not wait |
/// | [`contiguous`](Tensor::contiguous) | In row-major order, in the tensor that it returns | A strided view | [`as_slice`](Tensor::as_slice) |
/// | [`unshare`](Tensor::unshare) | In row-major order, in storage of this tensor's alone | What is shared or lent | Keeping a small view of a large array |
impl Tensor {
    /// The step along each axis, in elements: zero where it is broadcast, negative where it is reversed.
    pub fn strides(&self) -> Result<&[isize]> {
        Ok(&self.array()?.layout().strides)
    }

    /// The position of the first element in the storage.
    pub fn storage_offset(&self) -> Result<usize> {
        Ok(self.array()?.layout().offset)
    }

    /// Whether the elements follow one another in row-major order.
    pub fn is_contiguous(&self) -> Result<bool> {
        Ok(self.array()?.is_contiguous())
    }

    /// Whether the elements are contiguous and fill the whole allocation.
    pub fn covers_storage(&self) -> Result<bool> {
        Ok(self.array()?.covers_storage())
    }

    /// The size of the whole allocation, of which this tensor may view a part.
    pub fn storage_bytes(&self) -> Result<usize> {
        Ok(self.array()?.storage().len())
    }

    /// Whether the host's memory holds the elements: not while they are pending, nor for untouched
    /// [`zeros`](Tensor::zeros), nor for a GPU's result that has not been read.
    pub fn has_host_storage(&self) -> bool {
        self.evaluated().is_some_and(|array| array.storage().allocated().is_some())
    }

    /// Puts the storage in the host's memory: it allocates [`zeros`](Tensor::zeros), and downloads a GPU's result,
    /// which [`evaluate`](Tensor::evaluate) does not. A view stays a view: see [`contiguous`](Tensor::contiguous).
    #[doc(alias = "to_host")]
    pub fn materialize(&self) -> Result<&Tensor> {
        self.raw_storage().map(|_| self)
    }

    /// This tensor if its elements are in row-major order, or else a copy in which they are. The result may still
    /// share its storage: see [`unshare`](Tensor::unshare).
    pub fn contiguous(&self) -> Result<Tensor> {
        let array = self.array()?.to_contiguous().map_err(Error::execution)?;
        if !self.is_tracked() {
            return Ok(Tensor::from_array(array));
        }
        // An op that changes nothing keeps the way back for `backward`.
        let copy = self.apply("contiguous", Op::Reshape(self.shape().clone()), &[]);
        copy.settle(array);
        Ok(copy)
    }

    /// The elements of a contiguous tensor.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.bytes_of(T::DTYPE).map(bytemuck::checked::cast_slice)
    }

    /// The whole allocation, which [`strides`](Tensor::strides) and [`storage_offset`](Tensor::storage_offset) index.
    pub fn storage_slice<T: Element>(&self) -> Result<&[T]> {
        self.array_of(T::DTYPE)?;
        self.raw_storage().map(bytemuck::checked::cast_slice)
    }

    /// The bytes of [`storage_slice`](Tensor::storage_slice), whatever the dtype.
    pub fn raw_storage(&self) -> Result<&[u8]> {
        self.array()?.storage().bytes().map_err(Error::execution)
    }

    /// Whether this tensor is a view on what [`from_memory`](Tensor::from_memory) was lent. One that is pending is not.
    pub fn is_borrowed(&self) -> bool {
        self.evaluated().is_some_and(|array| array.storage().is_lent())
    }

    /// Gives this tensor [`contiguous`](Tensor::contiguous) storage that no other tensor or lender has a part in, by a
    /// copy unless it has that already. That lets go of what it viewed. Writes do not need it: they copy by themselves.
    #[doc(alias = "deep_copy", alias = "into_owned")]
    pub fn unshare(&mut self) -> Result<()> {
        self.evaluate()?;
        if self.is_tracked() {
            return Err(Error::new(ErrorKind::Type, "a gradient may need this tensor's storage: `detach` it first"));
        }
        self.array_mut().make_owned().map_err(Error::execution)
    }

    /// The elements for writing, in row-major order. They are copied first, unless this tensor covers its storage and
    /// is its only owner.
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        self.array_of(T::DTYPE)?;
        self.start_write()?.bytes_mut().map(bytemuck::checked::cast_slice_mut).map_err(Error::execution)
    }

    /// Writes `value`, converted to the dtype, at `index`. It copies as [`as_mut_slice`](Tensor::as_mut_slice) does.
    #[track_caller]
    pub fn set<T: Number>(&mut self, index: &[usize], value: T) -> Result<()> {
        self.check_index("set", index);
        let value = self.element_for("set", value);
        self.start_write()?.set(index, value).map_err(Error::execution)
    }

    /// How many times this tensor has been written: by index, by an operator such as `+=`, or by [`jit_mut`](crate::jit_mut).
    pub fn version(&self) -> u64 {
        self.version
    }

    /// Takes `value` as the result of a write to this tensor.
    pub(crate) fn overwrite(&mut self, value: Tensor) {
        self.node = value.node;
        self.finish_in_place();
        self.count_write();
    }

    /// The elements, for a write that no graph records.
    fn start_write(&mut self) -> Result<&mut Array> {
        if let Tracking::Derived = self.node.tracking {
            let advice = "cannot write the memory of a tensor that a gradient passes through: `detach` it first";
            return Err(Error::new(ErrorKind::Type, advice));
        }
        self.evaluate()?;
        self.count_write();
        Ok(self.array_mut())
    }

    pub(crate) fn count_write(&mut self) {
        self.version += 1;
    }

    pub(crate) fn bytes_of(&self, dtype: DType) -> Result<&[u8]> {
        let strided = || Error::new(ErrorKind::Type, "cannot borrow a strided view as a slice: `contiguous` copies it");
        self.array_of(dtype)?.contiguous_bytes().map_err(Error::execution)?.ok_or_else(strided)
    }

    /// The value of an evaluated tensor, in a node that nothing else holds.
    pub(crate) fn array_mut(&mut self) -> &mut Array {
        if Arc::get_mut(&mut self.node).is_none() {
            let (ty, value) = (self.ty().clone(), self.node.value.clone());
            self.node = Tensor::new(ty, value, None, None, self.node.tracking.clone(), self.node.commitment).node;
        }
        Arc::get_mut(&mut self.node).and_then(|node| node.value.get_mut()).expect("the node is unique and evaluated")
    }
}
