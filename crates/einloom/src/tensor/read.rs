//! Reading a tensor's elements, which evaluates it.

use std::fmt;

use einloom_core::{Array, DType, Element, try_with_capacity};

use super::{Tensor, evaluate};
use crate::error::require;
use crate::{Error, ErrorKind, Result};

/// Reading. The Rust type must be the tensor's dtype: [`cast`](Tensor::cast) converts.
impl Tensor {
    /// Computes this tensor, if it is pending, and lets go of its operands. The result stays on its device and in its
    /// layout: [`materialize`](Tensor::materialize) brings it to the host, and [`contiguous`](Tensor::contiguous) puts
    /// it in order.
    #[doc(alias = "eval", alias = "realize")]
    pub fn evaluate(&self) -> Result<&Tensor> {
        self.array().map(|_| self)
    }

    /// Whether this tensor has been computed.
    pub fn is_evaluated(&self) -> bool {
        self.evaluated().is_some()
    }

    /// The only element.
    #[track_caller]
    pub fn item<T: Element>(&self) -> Result<T> {
        require!("item", self.numel() == 1, "{} does not hold exactly one element", self.shape());
        Ok(self.array_of(T::DTYPE)?.elements().next().expect("there is one element").to())
    }

    /// The element at `index`.
    #[track_caller]
    pub fn get<T: Element>(&self, index: &[usize]) -> Result<T> {
        self.check_index("get", index);
        Ok(self.array_of(T::DTYPE)?.get(index).to())
    }

    /// A copy of the elements, in row-major order.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.array_of(T::DTYPE)?;
        let mut copy = try_with_capacity(self.numel()).map_err(Error::execution)?;
        copy.extend_from_slice(self.contiguous()?.as_slice()?);
        Ok(copy)
    }

    /// A copy of the elements of any real dtype, converted to `f32`, in row-major order.
    pub fn to_f32_vec(&self) -> Result<Vec<f32>> {
        if self.dtype().is_complex() {
            return Err(Error::new(ErrorKind::Type, format_args!("cannot read {} as real numbers", self.ty())));
        }
        self.cast(DType::F32).to_vec()
    }

    pub(crate) fn array(&self) -> Result<&Array> {
        evaluate(&[self])?;
        Ok(self.evaluated().expect("the tensor was just evaluated"))
    }

    pub(super) fn array_of(&self, dtype: DType) -> Result<&Array> {
        if self.dtype() != dtype {
            let message = format_args!("cannot take the elements of {} as {dtype}: `cast` converts them", self.ty());
            return Err(Error::new(ErrorKind::Type, message));
        }
        self.fetched()
    }

    #[track_caller]
    pub(super) fn check_index(&self, op: &str, index: &[usize]) {
        let inside = index.len() == self.rank() && index.iter().zip(self.shape().iter()).all(|(i, extent)| i < extent);
        require!(op, inside, "the index {index:?} is outside {}", self.shape());
    }
}

/// The type, and the first elements if they are known. It never evaluates.
impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.evaluated(), self.open()) {
            (Some(array), _) => array.fmt(f),
            (_, Some(open)) => write!(f, "{}{} (open)", self.dtype(), open.shape()),
            _ if self.node.depends_on.is_some() => write!(f, "{} (traced)", self.ty()),
            _ => write!(f, "{} (pending)", self.ty()),
        }
    }
}
