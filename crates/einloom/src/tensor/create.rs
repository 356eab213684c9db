//! Tensors from data, and from rules.

use einloom_core::{Array, ArrayType, DType, Number, Scalar, Shape};
use einloom_graph::Op;

use super::Tensor;
use crate::error::{OrMisuse, require};
use crate::ops::size_as;

/// Making tensors.
impl Tensor {
    /// A tensor with a copy of `elements`, in row-major order. Those of `usize` give `i32`, unless one is past that.
    #[track_caller]
    pub fn from_slice<T: Number>(shape: impl Into<Shape>, elements: &[T]) -> Tensor {
        let (dtype, bytes) = T::to_bytes(elements);
        Tensor::from_bytes(ArrayType::new(dtype, shape), &bytes)
    }

    /// A tensor of rank 0, with the dtype of `value`. A `usize` gives `i32`, unless it is past that.
    pub fn scalar<T: Number>(value: T) -> Tensor {
        Tensor::from_array(value.to_scalar().into())
    }

    /// A tensor of zeros, which takes no memory until it is written or borrowed.
    #[track_caller]
    pub fn zeros(shape: impl Into<Shape>, dtype: DType) -> Tensor {
        let ty = ArrayType::new(dtype, shape);
        ty.checked_bytes().or_misuse("zeros");
        Tensor::from_array(Array::zeros(ty))
    }

    /// A tensor of ones.
    #[track_caller]
    pub fn ones(shape: impl Into<Shape>, dtype: DType) -> Tensor {
        Tensor::repeated("ones", Scalar::one(dtype), shape.into())
    }

    /// A tensor whose every element is `value`, which is stored once.
    #[track_caller]
    pub fn full<T: Number>(shape: impl Into<Shape>, value: T) -> Tensor {
        Tensor::repeated("full", value.to_scalar(), shape.into())
    }

    /// Zeros of this tensor's dtype and shape.
    pub fn zeros_like(&self) -> Tensor {
        self.once_sized(|like| Tensor::zeros(like.shape(), like.dtype()))
    }

    /// Ones of this tensor's dtype and shape.
    pub fn ones_like(&self) -> Tensor {
        self.once_sized(|like| Tensor::ones(like.shape(), like.dtype()))
    }

    /// `value`, converted to this tensor's dtype, in its shape.
    #[track_caller]
    pub fn full_like<T: Number>(&self, value: T) -> Tensor {
        let value = self.element_for("full_like", value);
        self.once_sized(move |like| Tensor::repeated("full_like", value, like.shape().clone()))
    }

    /// `value` in this tensor's dtype. An element is cast, but a size must fit.
    #[track_caller]
    pub(super) fn element_for<T: Number>(&self, op: &str, value: T) -> Scalar {
        if T::IS_SIZE { size_as(op, value.to_scalar(), self.dtype()) } else { value.to_scalar().convert(self.dtype()) }
    }

    /// A scalar that is part of an op's definition. It is compiled in, where a user's scalar is an argument.
    pub(crate) fn constant(value: Scalar) -> Tensor {
        Tensor::apply_many(Op::Constant(value.into()), &[]).expect("a scalar has a valid type").remove(0)
    }

    /// A [`constant`](Self::constant) of this tensor's dtype.
    pub(crate) fn literal(&self, value: f64) -> Tensor {
        Tensor::constant(Scalar::from_f64(self.dtype(), value))
    }

    #[track_caller]
    fn from_bytes(ty: ArrayType, bytes: &[u8]) -> Tensor {
        let (needed, given) = (ty.shape.checked_numel().or_misuse("from_slice"), bytes.len() / ty.dtype.size());
        require!("from_slice", needed == given, "{} holds {needed} elements, not {given}", ty.shape);
        Tensor::from_array(Array::from_bytes(ty, bytes).or_misuse("from_slice"))
    }

    #[track_caller]
    fn repeated(op: &str, value: Scalar, shape: Shape) -> Tensor {
        ArrayType::new(value.dtype(), &shape).checked_bytes().or_misuse(op);
        Tensor::from_array(Array::splat(value, shape))
    }
}
