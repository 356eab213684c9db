//! The arrays that a routine names, and their cells.

use std::sync::Arc;

use einloom_core::{ArrayLike, ArrayType, DType, Shape};

use super::{Id, Index, Projection};
use crate::error::{OrMisuse, require};

/// The name and the type of an array, whose values [`Bindings`](super::Bindings) hold. It equals only its clones.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Array {
    pub(super) id: Id,
    pub(super) kind: Kind,
    label: Arc<str>,
    ty: ArrayType,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Bound,
    Local,
    MergeBuffer,
}

/// An array under a projection.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Cell {
    pub array: Array,
    pub indices: Vec<Index>,
}

impl Array {
    /// An array of any dtype but a complex or a narrow one.
    #[track_caller]
    pub fn new(label: &str, dtype: DType, shape: impl Into<Shape>) -> Array {
        let ty = ArrayType::new(dtype, shape);
        ty.checked_bytes().or_misuse("Array::new");
        require!("Array::new", !dtype.is_complex(), "{ty} is complex: give each part an array of its own");
        require!("Array::new", !dtype.is_narrow(), "{ty} is narrow: cast it to {} first", dtype.native());
        Array { id: Id::new(), kind: Kind::Bound, label: label.into(), ty }
    }

    /// An array that lives only during a run, so the compiler may lay it out at will, or never store it.
    #[track_caller]
    pub fn local(label: &str, dtype: DType, shape: impl Into<Shape>) -> Array {
        Array { kind: Kind::Local, ..Array::new(label, dtype, shape) }
    }

    /// Another device's or process's copy of this array, staged for accumulation. It is bound like any array, and can
    /// only be read.
    pub fn merge_buffer(&self) -> Array {
        Array { kind: Kind::MergeBuffer, ..self.clone() }
    }

    /// The name that it was given, which others may share.
    pub fn label(&self) -> &str {
        &self.label
    }

    #[track_caller]
    pub(super) fn cell(&self, op: &str, projection: impl Projection) -> Cell {
        let (given, mut indices) = (projection.into_indices(), Vec::new());
        let (Array { label, ty, .. }, count) = (self, given.len());
        require!(
            op,
            count == ty.shape.rank(),
            "{label:?} is {ty}, so it takes {} indices, not {count}",
            ty.shape.rank()
        );
        for index in given {
            indices.push(index.checked(op));
        }
        Cell { array: self.clone(), indices }
    }
}

impl ArrayLike for Array {
    fn ty(&self) -> &ArrayType {
        &self.ty
    }
}
