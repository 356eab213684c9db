//! Copies examples out of trees whose leaves have an example at each position of their first axis.

use einloom_core::{Array, Layout, Shape, Storage};

use crate::error::{misuse, require};
use crate::tree::try_map;
use crate::{Error, Result, Tensor, Tree};

/// How many examples each leaf holds.
#[track_caller]
pub(super) fn count(op: &str, examples: &impl Tree) -> usize {
    let leaves = examples.leaves();
    let Some(first) = leaves.first() else { misuse(op, "the examples hold no tensor") };
    for leaf in &leaves {
        require!(op, leaf.rank() > 0, "{} has no axis of examples", leaf.ty());
        require!(
            op,
            leaf.size(0) == first.size(0),
            "{} and {} hold different numbers of examples",
            first.ty(),
            leaf.ty()
        );
    }
    first.size(0)
}

/// `examples`, evaluated and laid out so that [`gather`] copies only what it takes.
pub(super) fn settle<T: Tree>(examples: &T) -> Result<T> {
    examples.evaluate_all()?;
    try_map(examples, |leaf| by_rows(leaf).map(Tensor::from_array))
}

/// A copy of the examples at `indices`.
pub(super) fn gather<T: Tree>(examples: &T, indices: &[usize]) -> Result<T> {
    try_map(examples, |leaf| gather_rows(&by_rows(leaf)?, indices))
}

/// The tensor with each row in one piece. The rows may lie anywhere, so overlapping windows stay a view.
fn by_rows(tensor: &Tensor) -> Result<Array> {
    let array = tensor.array()?;
    let row = Layout { strides: array.layout().strides[1..].into(), offset: 0 };
    if row.is_contiguous(&Shape::from(&array.shape()[1..])) {
        return Ok(array.clone());
    }
    array.to_contiguous().map_err(Error::execution)
}

fn gather_rows(array: &Array, indices: &[usize]) -> Result<Tensor> {
    let ty = array.ty().with_shape([&[indices.len()], &array.shape()[1..]].concat());
    if ty.shape.contains(&0) {
        return Ok(Tensor::zeros(ty.shape, ty.dtype));
    }
    let source = array.storage().bytes().map_err(Error::execution)?;
    let mut storage = Storage::recycled(ty.bytes()).map_err(Error::execution)?;
    let rows = storage.bytes_mut().map_err(Error::execution)?.chunks_exact_mut(ty.bytes() / indices.len());
    for (row, &index) in rows.zip(indices) {
        row.copy_from_slice(&source[array.layout().position(&[index]) * ty.dtype.size()..][..row.len()]);
    }
    Ok(Tensor::from_array(Array::from_storage(ty, storage)))
}
