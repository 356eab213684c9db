//! The extents of an array, and NumPy's rules for broadcasting them.

use std::fmt;
use std::ops::{Deref, Index};
use std::slice::SliceIndex;

use smallvec::SmallVec;

use crate::Layout;

/// The most axes that an array may have.
pub const MAX_RANK: usize = 64;

/// A short list with an entry for each of some axes.
pub type Axes<T = usize> = SmallVec<[T; 4]>;

/// A shape that cannot be formed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ShapeError {
    /// Two shapes have an axis whose extents differ, and neither is one.
    #[error("cannot broadcast {0} with {1}: aligned from the last axis, extents must be equal or 1")]
    Broadcast(Shape, Shape),
    /// The elements, or their bytes, cannot be counted in an `isize`.
    #[error("the shape {0} has too many elements to address")]
    TooLarge(Shape),
    /// There are more than 64 axes.
    #[error("a rank of {0} is past the limit of {MAX_RANK}")]
    TooManyAxes(usize),
}

/// The extents of an array, outermost first. It dereferences to a slice of them.
#[derive(Default, PartialEq, Eq, Hash)]
pub struct Shape(Axes);

/// Every op clones shapes, and a derived clone would push their extents one by one.
impl Clone for Shape {
    #[inline]
    fn clone(&self) -> Shape {
        Shape(Axes::from_slice(&self.0))
    }
}

impl Shape {
    /// The shape with no axes and one element.
    pub fn scalar() -> Shape {
        Shape::default()
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.0.len()
    }

    /// The extent of one axis.
    #[track_caller]
    pub fn extent(&self, axis: usize) -> usize {
        self.0[axis]
    }

    /// All extents, outermost first.
    pub fn extents(&self) -> &[usize] {
        &self.0
    }

    /// The number of elements, or an error if the extents other than zero multiply past `isize::MAX`.
    pub fn checked_numel(&self) -> Result<usize, ShapeError> {
        // Strides multiply the other extents even when one is zero, so those must fit too.
        let product = self.iter().try_fold(1usize, |product, &extent| product.checked_mul(extent.max(1)));
        match product.filter(|&product| isize::try_from(product).is_ok()) {
            Some(_) if self.contains(&0) => Ok(0),
            Some(product) => Ok(product),
            None => Err(ShapeError::TooLarge(self.clone())),
        }
    }

    /// The number of elements: 1 for a scalar.
    ///
    /// # Panics
    /// Where [`checked_numel`](Self::checked_numel) is an error.
    #[track_caller]
    pub fn numel(&self) -> usize {
        match self.checked_numel() {
            Ok(count) => count,
            Err(error) => panic!("{error}"),
        }
    }

    /// The row-major strides, in elements. An extent of zero counts as one.
    pub fn strides(&self) -> Vec<usize> {
        Layout::row_major(self).strides.iter().map(|&stride| stride as usize).collect()
    }

    /// The shape that both broadcast to, by NumPy's rules.
    pub fn broadcast(&self, other: &Shape) -> Result<Shape, ShapeError> {
        let rank = self.rank().max(other.rank());
        let aligned = |shape: &Shape, axis: usize| (axis + shape.rank()).checked_sub(rank).map_or(1, |own| shape[own]);
        (0..rank)
            .map(|axis| match (aligned(self, axis), aligned(other, axis)) {
                (extent, 1) | (1, extent) => Ok(extent),
                (left, right) if left == right => Ok(left),
                _ => Err(ShapeError::Broadcast(self.clone(), other.clone())),
            })
            .collect()
    }

    /// Whether [`broadcast`](Self::broadcast) succeeds.
    pub fn can_broadcast(&self, other: &Shape) -> bool {
        self.broadcast(other).is_ok()
    }

    /// Every index into this shape, in row-major order.
    #[doc(hidden)]
    pub fn indices(&self) -> impl Iterator<Item = Axes> + use<> {
        let shape = self.clone();
        let first = (!self.contains(&0)).then(|| Axes::from_elem(0, self.rank()));
        std::iter::successors(first, move |index| {
            let axis = (0..shape.rank()).rfind(|&axis| index[axis] + 1 < shape[axis])?;
            let mut next = index.clone();
            next[axis] += 1;
            next[axis + 1..].fill(0);
            Some(next)
        })
    }
}

impl Deref for Shape {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        &self.0
    }
}

impl<I: SliceIndex<[usize]>> Index<I> for Shape {
    type Output = I::Output;

    #[track_caller]
    fn index(&self, axes: I) -> &I::Output {
        &self.extents()[axes]
    }
}

impl FromIterator<usize> for Shape {
    fn from_iter<I: IntoIterator<Item = usize>>(extents: I) -> Shape {
        Shape(extents.into_iter().collect())
    }
}

impl From<&[usize]> for Shape {
    fn from(extents: &[usize]) -> Shape {
        Shape(Axes::from_slice(extents))
    }
}

impl<const RANK: usize> From<[usize; RANK]> for Shape {
    fn from(extents: [usize; RANK]) -> Shape {
        Shape::from(&extents[..])
    }
}

impl From<Vec<usize>> for Shape {
    fn from(extents: Vec<usize>) -> Shape {
        Shape::from(&extents[..])
    }
}

impl From<&Shape> for Shape {
    fn from(shape: &Shape) -> Shape {
        shape.clone()
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let extents: Vec<String> = self.iter().map(usize::to_string).collect();
        write!(f, "({})", extents.join(", "))
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
