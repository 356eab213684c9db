//! The tensor: an array that may not have been computed yet.

mod at_once;
mod backlog;
mod checks;
pub(crate) mod composite;
mod create;
mod device;
mod evaluate;
mod gradient;
pub(crate) mod graph;
mod grids;
mod hoard;
mod in_place;
mod lists;
mod lost;
mod node;
pub(crate) mod open;
mod read;
mod recipe;
mod storage;
pub(crate) mod tracing;

use std::sync::Arc;

pub use at_once::at_once;
use einloom_core::{ArrayLike, ArrayType, DType, Shape};
pub(crate) use evaluate::evaluate;
pub use grids::GridOrder;
pub use lists::AsTensors;
pub(crate) use lists::borrowed;
use node::Node;

use crate::error::{OrMisuse, require};

/// An array of any dtype and shape. It is cheap to clone, and computed only when it is read.
///
/// Ops borrow their operands and return a new tensor. Axes may be negative, to count from the last.
///
/// # Panics
/// An op whose operands break its rule panics at the caller's line, with the op's name, the shapes and the rule.
///
/// ```
/// # use einloom::prelude::*;
/// let x = Tensor::arange(6, DType::F32).reshape([2, 3]);
/// let y = (2.0 * &x - 3.0).relu().sum(-1);
/// assert_eq!(y.to_vec::<f32>()?, [1.0, 15.0]);
/// # Ok::<(), einloom::Error>(())
/// ```
#[derive(Clone)]
pub struct Tensor {
    node: Arc<Node>,
    version: u64,
}

/// What is known without evaluating.
impl Tensor {
    /// The dtype and the shape.
    #[inline]
    pub fn ty(&self) -> &ArrayType {
        match &self.node.open {
            None => &self.node.ty,
            Some(open) => &open.stand_in().unwrap_or(self).node.ty,
        }
    }

    /// The type of each element.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.ty().dtype
    }

    /// The extents.
    #[inline]
    pub fn shape(&self) -> &Shape {
        &self.ty().shape
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.shape().rank()
    }

    /// The extent of one axis.
    #[track_caller]
    pub fn size(&self, axis: isize) -> usize {
        self.shape()[self.axis("size", axis)]
    }

    /// The number of elements.
    #[track_caller]
    pub fn numel(&self) -> usize {
        self.sized("numel").shape().numel()
    }

    /// Whether the extents are these.
    pub fn has_shape(&self, shape: impl Into<Shape>) -> bool {
        *self.shape() == shape.into()
    }

    /// Whether the extents are those of `other`.
    pub fn has_same_shape(&self, other: &Tensor) -> bool {
        self.shape() == other.shape()
    }

    /// The first extent of a tensor of rank 2.
    #[track_caller]
    pub fn matrix_rows(&self) -> usize {
        require!("matrix_rows", self.rank() == 2, "{} is not a matrix", self.shape());
        self.shape()[0]
    }

    /// The second extent of a tensor of rank 2.
    #[track_caller]
    pub fn matrix_cols(&self) -> usize {
        require!("matrix_cols", self.rank() == 2, "{} is not a matrix", self.shape());
        self.shape()[1]
    }

    /// The position of an axis that may count from the last.
    #[track_caller]
    pub(crate) fn axis(&self, op: &str, axis: isize) -> usize {
        self.axis_among(op, axis, self.rank())
    }

    /// As [`axis`](Self::axis), for a result of this `rank`.
    #[track_caller]
    pub(crate) fn axis_among(&self, op: &str, axis: isize, rank: usize) -> usize {
        self.find_axis(axis, rank).or_misuse(op)
    }

    /// As [`axis_among`](Self::axis_among), with the broken rule as an error.
    pub(crate) fn find_axis(&self, axis: isize, rank: usize) -> Result<usize, String> {
        match usize::try_from(if axis < 0 { axis + rank as isize } else { axis }) {
            Ok(position) if position < rank => Ok(position),
            _ => Err(format!("axis {axis} is out of range for {}", self.shape())),
        }
    }
}

impl ArrayLike for Tensor {
    fn ty(&self) -> &ArrayType {
        Tensor::ty(self)
    }
}
