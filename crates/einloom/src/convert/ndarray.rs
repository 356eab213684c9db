//! Tensors from, and to, the arrays of the `ndarray` crate.

use einloom_core::{Array, ArrayType, Element, Layout, Shape, Storage};
use ndarray::{ArrayView, ArrayViewD, Axis, Dimension, IxDyn, ShapeBuilder};

use crate::error::OrMisuse;
use crate::{Error, ErrorKind, Result, Tensor};

/// Takes over the array's memory, whatever its layout.
impl<T: Element, D: Dimension> From<ndarray::Array<T, D>> for Tensor {
    #[track_caller]
    fn from(array: ndarray::Array<T, D>) -> Tensor {
        let (shape, strides) = (Shape::from(array.shape()), array.strides().into());
        ArrayType::new(T::DTYPE, &shape).checked_bytes().or_misuse("from");
        let (elements, offset) = array.into_raw_vec_and_offset();
        let Some(offset) = offset else { return Tensor::zeros(shape, T::DTYPE) };
        let whole = Array::from_storage(ArrayType::new(T::DTYPE, [elements.len()]), Storage::adopt(elements));
        Tensor::from_array(whole.view(shape, Layout { strides, offset }))
    }
}

/// Copies the elements.
impl<T: Element, D: Dimension> From<ArrayView<'_, T, D>> for Tensor {
    #[track_caller]
    fn from(view: ArrayView<'_, T, D>) -> Tensor {
        Tensor::from(view.as_standard_layout().into_owned())
    }
}

/// With the `ndarray` feature.
impl Tensor {
    /// A view on the elements, whatever their layout. Nothing is copied.
    pub fn as_ndarray<T: Element>(&self) -> Result<ArrayViewD<'_, T>> {
        let (storage, shape) = (self.storage_slice::<T>()?, IxDyn(self.shape()));
        let unfit = |error| Error::new(ErrorKind::Type, format_args!("ndarray cannot view {}: {error}", self.ty()));
        if self.numel() == 0 {
            return ArrayView::from_shape(shape, &[]).map_err(unfit);
        }
        // The view starts from the lowest address with positive strides, and is then turned round.
        let strides = self.strides()?;
        let reversed = || (0..self.rank()).filter(|&axis| strides[axis] < 0);
        let below: usize = reversed().map(|axis| (shape[axis] - 1) * strides[axis].unsigned_abs()).sum();
        let steps = IxDyn(&Vec::from_iter(strides.iter().map(|stride| stride.unsigned_abs())));
        let elements = &storage[self.storage_offset()? - below..];
        let mut view = ArrayView::from_shape(shape.strides(steps), elements).map_err(unfit)?;
        reversed().for_each(|axis| view.invert_axis(Axis(axis)));
        Ok(view)
    }
}
