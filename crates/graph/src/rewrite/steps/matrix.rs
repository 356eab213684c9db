//! What those loops are written in: the rows, columns and cells of one matrix.

use einloom_core::{ArrayType, Axes, DType, Shape};

use crate::expression::Expr;
use crate::regions::stacked;
use crate::{Binary, Comparison, Direction, Op, Program, Unary};

/// The carries after `count` steps, each of which is given its number, the constants and the carries.
pub(super) fn in_steps<'e, const M: usize, const N: usize>(
    (count, direction): (usize, Direction),
    constants: [Expr<'e>; M],
    carries: [Expr<'e>; N],
    step: impl for<'r> FnOnce(Expr<'r>, [Expr<'r>; M], [Expr<'r>; N]) -> [Expr<'r>; N],
) -> [Expr<'e>; N] {
    let emitter = carries[0].emitter;
    let numbers = emitter.indices(&[count].into(), 0);
    let last = emitter.scan(count, direction, [&constants, &carries, &[numbers]], |_, [constants, carries, number]| {
        step(number[0], std::array::from_fn(|at| constants[at]), std::array::from_fn(|at| carries[at])).into()
    });
    std::array::from_fn(|at| last[at])
}

impl<'e> Expr<'e> {
    pub(super) fn size(self) -> Expr<'e> {
        self.unary(Unary::Abs)
    }

    pub(super) fn is_finite(self) -> Expr<'e> {
        self.size().is(Comparison::Lt, f64::INFINITY)
    }

    /// An array of this dtype that is all one number.
    pub(super) fn filled(self, shape: impl Into<Shape>, value: f64) -> Expr<'e> {
        self.emitter.full(&ArrayType::new(self.dtype(), shape.into()), value)
    }

    pub(super) fn identity(self, extents: [usize; 2]) -> Expr<'e> {
        self.filled(extents, 1.0).part(Comparison::Eq)
    }

    /// For each cell, whether its index along an axis stands in a relation to a scalar.
    pub(super) fn lies(self, axis: usize, comparison: Comparison, index: Expr<'e>) -> Expr<'e> {
        self.index(axis).is(comparison, index.in_each(self))
    }

    /// This scalar in each cell of `other`.
    pub(super) fn in_each(self, other: Expr<'e>) -> Expr<'e> {
        self.spread(&other.shape(), &[])
    }

    /// This vector along an axis of a matrix.
    pub(super) fn along(self, axis: usize, matrix: Expr<'e>) -> Expr<'e> {
        self.spread(&matrix.shape(), &[axis])
    }

    /// What lies at some indices of an axis. Their own axes come first.
    pub(super) fn at(self, axis: usize, indices: Expr<'e>) -> Expr<'e> {
        let (mut sizes, mut rest) = (self.shape().to_vec(), self.shape().to_vec());
        sizes[axis] = 1;
        rest.remove(axis);
        let gather = Op::Gather { axes: Axes::from_elem(axis, 1), sizes: sizes.into() };
        self.apply(gather, &[indices]).reshape([&indices.shape()[..], &rest].concat())
    }

    /// This matrix with another row at an index.
    pub(super) fn with(self, index: Expr<'e>, row: Expr<'e>) -> Expr<'e> {
        let (row, combiner) = (row.reshape(stacked(1, &row.shape())), Program::replacement(self.dtype()));
        self.apply(Op::Scatter { axes: Axes::from_elem(0, 1), combiner }, &[index, row])
    }

    /// So many cells from one on, down a diagonal.
    pub(super) fn diagonal_from(self, [row, column]: [usize; 2], count: usize) -> Expr<'e> {
        let (rows, columns) = self.extents();
        let (first, one) = (row * columns + column, |value| Axes::from_elem(value, 1));
        let limit = one(first + (count - 1) * (columns + 1) + 1);
        self.reshape([rows * columns]).apply(Op::Slice { start: one(first), limit, stride: one(columns + 1) }, &[])
    }

    /// The indices that put this vector, which has no NaN, in ascending order.
    pub(super) fn order(self) -> Expr<'e> {
        let pairs = self.filled([self.shape()[0]; 2], 0.0);
        let (own, other) = (self.along(0, pairs), self.along(1, pairs));
        let goes_first = other.is(Comparison::Lt, own) | (other.is(Comparison::Eq, own) & pairs.mask(Comparison::Gt));
        let ranks = goes_first.convert(DType::I32).sum(&[1]);
        ranks.along(1, pairs).is(Comparison::Eq, pairs.index(0)).select(pairs.index(1), 0.0).fold(Binary::Max, &[1])
    }
}
