//! Sparse matrices, from and to the COO and CSR formats, with products that can be differentiated.
//!
//! ```
//! use einloom::prelude::*;
//! use einloom::sparse::SparseMatrix;
//!
//! let [rows, columns] = [[0, 1, 1], [2, 0, 1]].map(Tensor::from);
//! let a = SparseMatrix::from_coo([2, 3], &rows, &columns, &Tensor::from([5f32, 6., 7.]))?;
//! let x = Tensor::from([1f32, 10., 100.]);
//! assert_eq!(a.matmul(&x).to_vec::<f32>()?, [500., 76.]);
//! assert_eq!(grad(|a: &SparseMatrix| a.matmul(&x).sum(0))(&a).values().to_vec::<f32>()?, [100., 1., 10.]);
//! # Ok::<(), einloom::Error>(())
//! ```

mod bands;
mod formats;
mod pattern;
mod products;

use std::sync::Arc;

use self::pattern::Pattern;
use crate::error::require;
use crate::{DType, Tensor, Tree, Visitor};

const NAME: &str = "SparseMatrix";

/// A matrix that stores some of its entries, in order of rows and then of columns. The others take no part in a product, even
/// with what is not finite.
///
/// Its *pattern*, which says where the entries are, is static: it is laid out once, on the host, and another one compiles again.
/// Its values are a tensor like any other, so a matrix can be traced, mapped, differentiated and trained. Its gradient has its pattern.
#[derive(Clone, Debug)]
#[doc(alias = "CSR", alias = "COO", alias = "csr_array", alias = "coo_array")]
pub struct SparseMatrix {
    /// The values, as the pattern's bands lay them out.
    slots: Tensor,
    pattern: Arc<Pattern>,
}

/// The leaf is named after the pattern, so that saved values load into no other.
impl Tree for SparseMatrix {
    fn visit<'tree>(&'tree self, visitor: &mut Visitor<'_, 'tree>) {
        visitor.fixed("pattern", &self.pattern);
        visitor.field(format_args!("values_of_pattern_{:08x}", self.pattern.checksum), &self.slots);
    }

    fn for_each_mut<'tree>(&'tree mut self, action: &mut dyn FnMut(&'tree mut Tensor)) {
        action(&mut self.slots);
    }
}

impl SparseMatrix {
    /// The numbers of rows and of columns.
    pub fn shape(&self) -> [usize; 2] {
        self.pattern.shape
    }

    /// How many entries it stores.
    #[doc(alias = "nnz")]
    pub fn entries(&self) -> usize {
        self.pattern.columns.len()
    }

    /// The dtype of the values.
    pub fn dtype(&self) -> DType {
        self.slots.dtype()
    }

    /// The vector of the entries' values.
    pub fn values(&self) -> Tensor {
        self.slots.rows_at(NAME, self.pattern.slots())
    }

    /// The matrix with this pattern, and these [`values`](Self::values).
    #[track_caller]
    pub fn with_values(&self, values: &Tensor) -> SparseMatrix {
        let entries = self.entries();
        require!(NAME, values.has_shape([entries]), "{entries} entries cannot have values of {}", values.shape());
        SparseMatrix { slots: bands::rows_or_zeros(values, self.pattern.sources()), pattern: self.pattern.clone() }
    }

    /// The transpose. Its pattern is laid out once, and kept.
    pub fn t(&self) -> SparseMatrix {
        let (pattern, sources) = self.pattern.transposed();
        SparseMatrix { slots: bands::rows_or_zeros(&self.slots, &sources), pattern }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn transposing_twice_gives_the_same_pattern_back() {
        let dense = Tensor::from([[1, 0, 2], [3, 4, 0]]);
        let a = SparseMatrix::from_dense(&dense).unwrap();
        assert!(Arc::ptr_eq(&a.t().t().pattern, &a.pattern));
        assert_eq!(a.t().t().to_dense().to_vec::<i32>(), dense.to_vec());
    }
}
