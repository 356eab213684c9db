//! Joining tensors, cutting them apart, and repeating them.

use einloom_core::{PerAxis, Shape};
use einloom_graph::Op;

use super::{Over, result_type};
use crate::Tensor;
use crate::error::{OrMisuse, misuse, require};
use crate::tensor::borrowed;

/// Joins tensors, or references to them, along an axis that they have. They are promoted to one dtype.
///
/// ```
/// # use einloom::prelude::*;
/// let x = Tensor::zeros([1], DType::F32);
/// assert_eq!(concatenate([x.sin(), x.cos()], 0).to_vec::<f32>()?, [0.0, 1.0]);
/// # Ok::<(), einloom::Error>(())
/// ```
#[track_caller]
pub fn concatenate(parts: impl IntoIterator<Item: AsRef<Tensor>>, axis: isize) -> Tensor {
    join("concatenate", &borrowed(&Vec::from_iter(parts)), axis)
}

/// Joins tensors of one shape, or references to them, along a new axis. They are promoted to one dtype.
#[track_caller]
pub fn stack(parts: impl IntoIterator<Item: AsRef<Tensor>>, axis: isize) -> Tensor {
    join_raised(&borrowed(&Vec::from_iter(parts)), axis)
}

/// Joining, beside the other ways to make a tensor.
impl Tensor {
    /// As the function [`concatenate`].
    #[doc(alias = "concat", alias = "cat")]
    #[track_caller]
    pub fn concatenate(parts: impl IntoIterator<Item: AsRef<Tensor>>, axis: isize) -> Tensor {
        concatenate(parts, axis)
    }

    /// As the function [`stack`].
    #[track_caller]
    pub fn stack(parts: impl IntoIterator<Item: AsRef<Tensor>>, axis: isize) -> Tensor {
        stack(parts, axis)
    }
}

/// Cutting into views.
impl Tensor {
    /// Consecutive parts of `axis` with these extents, which must add up to its own.
    ///
    /// ```
    /// # use einloom::prelude::*;
    /// let parts = Tensor::from([1, 2, 3]).split(&[1, 2], 0);
    /// assert_eq!(parts[1].to_vec::<i32>()?, [2, 3]);
    /// # Ok::<(), einloom::Error>(())
    /// ```
    #[track_caller]
    pub fn split(&self, extents: &[usize], axis: isize) -> Vec<Tensor> {
        let total = extents.iter().try_fold(0_usize, |total, &extent| total.checked_add(extent));
        let fits = total == Some(self.shape()[self.axis("split", axis)]);
        require!("split", fits, "the extents {extents:?} do not add up to axis {axis} of {}", self.shape());
        let mut end = 0;
        let part = |&extent: &usize| {
            end += extent;
            self.narrow(axis, end - extent, extent)
        };
        extents.iter().map(part).collect()
    }

    /// `COUNT` equal parts of `axis`.
    ///
    /// ```
    /// # use einloom::prelude::*;
    /// let [queries, keys, values] = Tensor::ones([8, 12], DType::F32).chunk(-1);
    /// assert!(keys.has_shape([8, 4]));
    /// ```
    #[track_caller]
    pub fn chunk<const COUNT: usize>(&self, axis: isize) -> [Tensor; COUNT] {
        let extent = self.shape()[self.axis("chunk", axis)];
        let fits = extent.is_multiple_of(COUNT);
        require!("chunk", fits, "axis {axis} of {} does not divide into {COUNT} equal parts", self.shape());
        std::array::from_fn(|index| self.narrow(axis, index * (extent / COUNT), extent / COUNT))
    }

    /// Each slice along `axis`, without that axis.
    #[track_caller]
    pub fn unstack(&self, axis: isize) -> Vec<Tensor> {
        let extent = self.shape()[self.axis("unstack", axis)];
        (0..extent).map(|index| self.narrow(axis, index, 1).squeeze(axis)).collect()
    }
}

/// Repeating and rotating.
impl Tensor {
    /// Each slice along `axis`, `count` times in a row, as NumPy's `repeat`. PyTorch's is [`tile`](Tensor::tile).
    #[doc(alias = "repeat_interleave")]
    #[track_caller]
    pub fn repeat(&self, count: usize, axis: isize) -> Tensor {
        let axis = self.axis("repeat", axis);
        self.repeated_along("repeat", axis, count, axis + 1)
    }

    /// The whole tensor, so many `times` over along each of its last axes. More of them than axes add axes in front.
    #[track_caller]
    pub fn tile(&self, times: &[usize]) -> Tensor {
        let added = vec![1; times.len().saturating_sub(self.rank())];
        let mut tiled = self.reshape([&added[..], self.shape()].concat());
        for (axis, &count) in (tiled.rank() - times.len()..).zip(times) {
            tiled = tiled.repeated_along("tile", axis, count, axis);
        }
        tiled
    }

    /// Moves the slices on along some axes, by one shift for all or one for each. Those that pass one end come in at
    /// the other.
    #[track_caller]
    pub fn roll(&self, shifts: impl Into<PerAxis<i128>>, axes: impl Into<Over>) -> Tensor {
        self.rolled(&shifts.into(), &axes.into())
    }

    #[track_caller]
    fn rolled(&self, shifts: &PerAxis<i128>, axes: &Over) -> Tensor {
        // An axis may be named twice, as in NumPy.
        let axes = axes.listed().map_or_else(|| Vec::from_iter(0..self.rank() as isize), Vec::from);
        let Ok(shifts) = shifts.expand("shift", axes.len()) else {
            misuse("roll", format_args!("the axes {axes:?} take one shift, or one each"));
        };
        let mut rolled = self.clone();
        for (axis, shift) in axes.into_iter().zip(shifts) {
            if let Some(shift @ 1..) = shift.checked_rem_euclid(self.shape()[self.axis("roll", axis)] as i128) {
                let cut = rolled.size(axis) - shift as usize;
                rolled = concatenate([rolled.slice(axis, cut..), rolled.slice(axis, ..cut)], axis);
            }
        }
        rolled
    }

    /// Broadcasts along a new axis at `position`, which is just before `axis` or just after it, and merges the two.
    #[track_caller]
    fn repeated_along(&self, name: &str, axis: usize, count: usize, position: usize) -> Tensor {
        if count == 1 {
            return self.clone();
        }
        let (before, after) = self.shape().split_at(position);
        let wide = Shape::from([before, &[count], after].concat());
        self.ty().with_shape(&wide).checked_bytes().or_misuse(name);
        let mut merged = self.shape().to_vec();
        merged[axis] *= count;
        self.unsqueeze(position as isize).stretch(name, &wide).reshape(merged)
    }
}

#[track_caller]
fn join_raised(parts: &[&Tensor], axis: isize) -> Tensor {
    let mut raised = Vec::new();
    for part in parts {
        require!("stack", part.has_same_shape(parts[0]), "the shapes {} and {} differ", parts[0].shape(), part.shape());
        raised.push(part.unsqueeze(part.axis_among("stack", axis, part.rank() + 1) as isize));
    }
    join("stack", &Vec::from_iter(&raised), axis)
}

#[track_caller]
fn join(name: &str, parts: &[&Tensor], axis: isize) -> Tensor {
    require!(name, !parts.is_empty(), "there is no tensor to join");
    // Parts without a common dtype stay as they are, for the shape rule to report.
    let dtype = result_type(parts.iter().map(|part| part.dtype()));
    let parts = Vec::from_iter(parts.iter().map(|part| part.cast(dtype.unwrap_or(part.dtype()))));
    parts[0].apply(name, Op::Concatenate(parts[0].axis(name, axis)), &Vec::from_iter(&parts[1..]))
}
