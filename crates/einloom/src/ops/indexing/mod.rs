//! NumPy's indexing: reading, and updating, the part of a tensor that an [`Index`] selects.

mod index;
mod indices;
mod selection;
mod take;
mod update;

pub use index::{Index, IndexEntry};
pub(crate) use indices::index_dtype;
pub use indices::{AsIndices, Indices};
use selection::Selection;
pub use update::{At, AtMut};

use crate::Tensor;

/// Indexing, by NumPy's rules. An index is one [`IndexEntry`], or several in [`ix!`](crate::ix).
impl Tensor {
    /// The part that `index` selects. Without tensors in the index, it is a view.
    ///
    /// ```
    /// # use einloom::prelude::*;
    /// let x = Tensor::arange(12, DType::I32).reshape([3, 4]);
    /// assert_eq!(x.index(-1).to_vec::<i32>()?, [8, 9, 10, 11]);
    /// assert_eq!(x.index(ix![1.., ..;-2]).to_vec::<i32>()?, [7, 5, 11, 9]);
    /// assert_eq!(x.index(ix![[2, 0], [1, 3]]).to_vec::<i32>()?, [9, 3]);
    /// assert_eq!(x.index(x.gt(9)).to_vec::<i32>()?, [10, 11]);
    /// # Ok::<(), einloom::Error>(())
    /// ```
    #[track_caller]
    pub fn index(&self, index: impl Into<Index>) -> Tensor {
        Selection::new("index", self, &index.into()).picked()
    }

    /// The part that `index` selects, to be updated in a new tensor.
    ///
    /// ```
    /// # use einloom::prelude::*;
    /// let counts = Tensor::zeros([4], DType::I32).at([1, 3, 1]).add(1);
    /// assert_eq!(counts.to_vec::<i32>()?, [0, 2, 0, 1]);
    /// # Ok::<(), einloom::Error>(())
    /// ```
    pub fn at(&self, index: impl Into<Index>) -> At<'_> {
        At::new(self, index.into())
    }

    /// The part that `index` selects, to be written. No other tensor sees the write.
    ///
    /// ```
    /// # use einloom::prelude::*;
    /// let mut x = Tensor::from([1, -2, 3, -4]);
    /// let negative = x.lt(0);
    /// x.at_mut(negative).set(0);
    /// x.at_mut(2..).add(10);
    /// assert_eq!((x.to_vec::<i32>()?, x.version()), (vec![1, 0, 13, 10], 2));
    /// # Ok::<(), einloom::Error>(())
    /// ```
    pub fn at_mut(&mut self, index: impl Into<Index>) -> AtMut<'_> {
        AtMut::new(self, index.into())
    }
}
