//! Plans a routine for a GPU.

use einloom_core::DType;

/// The sizes that a GPU's kernels are fitted to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Limits {
    /// The threads in a workgroup: a power of two, from 64 to 256.
    pub threads: usize,
    /// The memory that a workgroup's threads share.
    pub shared_bytes: usize,
    /// The most arrays that a kernel should take.
    pub arguments: usize,
    /// How many workgroups keep the device busy.
    pub workgroups: usize,
    /// The most turns that a thread may make in one launch, in all its loops together.
    pub turns: usize,
    /// Whether a library is there to take large matrix products.
    pub has_library: bool,
}

/// A kernel that is nothing but a batch of matrix products, each summed in the accumulator of its dtype.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Product {
    /// The dtype of both factors and of the result: a float.
    pub dtype: DType,
    /// How many products there are.
    pub batch: usize,
    /// The result's rows.
    pub rows: usize,
    /// The result's columns.
    pub columns: usize,
    /// The terms in each sum.
    pub terms: usize,
    /// The factor of `rows` by `terms`.
    pub left: Matrices,
    /// The factor of `terms` by `columns`.
    pub right: Matrices,
    /// The result, whose rows are contiguous.
    pub result: Matrices,
}

/// Where a batch of matrices lies. Either its rows or its columns are contiguous, and the others do not overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Matrices {
    /// The position of its array among the kernel's arguments.
    pub argument: usize,
    /// The position of its first element.
    pub offset: usize,
    /// The elements from one matrix to the next, from one row to the next, and from one column to the next.
    pub strides: [usize; 3],
}
