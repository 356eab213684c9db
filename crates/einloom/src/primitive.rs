//! The primitives beneath every op, for this workspace's own tests and tools. They change with the compiler, so they
//! are no part of the public API: there, [`catch_misuse`](crate::catch_misuse) turns a broken rule into an error.

pub use einloom_graph::{
    Basis, Binary, Comparison, Convolution, Direction, Dot, Factorization, Fft, Op, Program, Triangle, Unary,
    WindowAxis,
};

use crate::{Error, ErrorKind, Result, Tensor};

/// Applies a primitive, lazily, if its shape rule allows these operands. Nothing is broadcast or promoted.
///
/// ```
/// use einloom::Tensor;
/// use einloom::primitive::{Binary, Op, try_apply};
///
/// let (pair, triple) = (Tensor::from([1, 2]), Tensor::from([1, 2, 3]));
/// assert_eq!(try_apply(Op::Binary(Binary::Add), &[&pair, &pair])?[0].to_vec::<i32>()?, [2, 4]);
/// assert!(try_apply(Op::Binary(Binary::Add), &[&pair, &triple]).is_err());
/// # Ok::<(), einloom::Error>(())
/// ```
#[track_caller]
pub fn try_apply(op: Op, operands: &[&Tensor]) -> Result<Vec<Tensor>> {
    Tensor::apply_many(op, operands)
        .map(|results| results.into_vec())
        .map_err(|error| Error::new(ErrorKind::Type, error))
}
