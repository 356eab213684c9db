//! The types of the values that programs take and give.

use std::fmt;

use crate::{Array, DType, MAX_RANK, Shape, ShapeError};

/// A dtype and a shape: all that the compiler knows of an array.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ArrayType {
    /// The type of each element.
    pub dtype: DType,
    /// The extents.
    pub shape: Shape,
}

impl ArrayType {
    /// The type of arrays with this dtype and shape.
    pub fn new(dtype: DType, shape: impl Into<Shape>) -> ArrayType {
        ArrayType { dtype, shape: shape.into() }
    }

    /// The type of a single element.
    pub fn scalar(dtype: DType) -> ArrayType {
        ArrayType::new(dtype, Shape::scalar())
    }

    /// The same shape with another dtype.
    pub fn with_dtype(&self, dtype: DType) -> ArrayType {
        ArrayType::new(dtype, &self.shape)
    }

    /// The same dtype with another shape.
    pub fn with_shape(&self, shape: impl Into<Shape>) -> ArrayType {
        ArrayType::new(self.dtype, shape)
    }

    /// The bytes of a dense array of this type, or an error if no such array can be addressed.
    pub fn checked_bytes(&self) -> Result<usize, ShapeError> {
        if self.shape.rank() > MAX_RANK {
            return Err(ShapeError::TooManyAxes(self.shape.rank()));
        }
        let bytes = self.shape.checked_numel()?.checked_mul(self.dtype.size());
        bytes.filter(|&bytes| isize::try_from(bytes).is_ok()).ok_or_else(|| ShapeError::TooLarge(self.shape.clone()))
    }

    /// The bytes of a dense array of this type.
    ///
    /// # Panics
    /// Where [`checked_bytes`](Self::checked_bytes) is an error.
    #[track_caller]
    pub fn bytes(&self) -> usize {
        match self.checked_bytes() {
            Ok(bytes) => bytes,
            Err(error) => panic!("{error}"),
        }
    }
}

/// Anything with a dtype and a shape, whether or not it has data.
pub trait ArrayLike {
    /// The dtype and the shape.
    fn ty(&self) -> &ArrayType;

    /// The type of each element.
    fn dtype(&self) -> DType {
        self.ty().dtype
    }

    /// The extents.
    fn shape(&self) -> &Shape {
        &self.ty().shape
    }
}

impl ArrayLike for ArrayType {
    fn ty(&self) -> &ArrayType {
        self
    }
}

#[doc(hidden)]
impl ArrayLike for Array {
    fn ty(&self) -> &ArrayType {
        Array::ty(self)
    }
}

impl fmt::Display for ArrayType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.dtype, self.shape)
    }
}

impl fmt::Debug for ArrayType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
