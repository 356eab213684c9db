//! Sparse matrices.

use einloom::sparse::SparseMatrix;
use einloom::{DType, Tensor};

use super::row;

/// Its places are out of order, with a repeat, an empty row, and one that is long enough to be padded.
fn matrix(values: &Tensor) -> SparseMatrix {
    let places = [(3, 2), (0, 19), (3, 2), (0, 4)].into_iter().chain((1..18).map(|column| (2, column)));
    let (rows, columns): (Vec<i32>, Vec<i32>) = places.collect();
    SparseMatrix::from_coo([4, 20], &rows.into(), &columns.into(), values).unwrap()
}

table![
    row("to dense", |[values]| matrix(values).to_dense()),
    row("to csr", |[values]| matrix(values).to_csr()),
    row("to coo", |[values]| matrix(values).to_coo()),
    row("from csr", |[values]| {
        SparseMatrix::from_csr([3, 3], &[0, 3, 3, 4].into(), &[2, 0, 2, 1].into(), values).unwrap().to_dense()
    }),
    row("from dense", |[x]| SparseMatrix::from_dense(x).unwrap().to_csr()).untraced(),
    row("times a vector", |[values, x]| matrix(values).matmul(x)),
    row("times a matrix", |[values, x]| matrix(values).matmul(x)),
    row("times integers", |[values, x]| matrix(values).matmul(x)),
    row("times complex numbers", |[values, x]| matrix(values).matmul(x)),
    row("times what it does not read", |[values, x]| matrix(values).matmul(x)).without_derivatives(),
    row("transposed", |[values, x]| matrix(values).t().matmul(x)),
    row("sampled", |[left, right]| matrix(&Tensor::ones([21], DType::F32)).sampled(left, right).to_dense()),
    row("times sparse", |[a, b]| matrix(a).matmul_sparse(&matrix(b).t()).unwrap().to_csr()),
    row("plus", |[a, b]| {
        let diagonal = Tensor::from([0, 1, 2, 3]);
        matrix(a).plus(&SparseMatrix::from_coo([4, 20], &diagonal, &diagonal, b).unwrap()).unwrap().to_csr()
    }),
];
