//! Batches of matrices, for the rules and rewrites of linear algebra.

use einloom_core::{ArrayType, DType, Shape};

use crate::expression::{Expr, Operand};
use crate::{Comparison, Dot, Factorization, Op, Triangle};

impl<'e> Expr<'e> {
    /// The axis of the rows. That of the columns follows it.
    pub(crate) fn row_axis(self) -> usize {
        self.shape().rank() - 2
    }

    /// The numbers of rows and columns.
    pub(crate) fn extents(self) -> (usize, usize) {
        (self.shape()[self.row_axis()], self.shape()[self.row_axis() + 1])
    }

    pub(crate) fn factor(self, factorization: Factorization) -> Vec<Expr<'e>> {
        self.emitter.apply_many(Op::Factor(factorization), &[self])
    }

    pub(crate) fn transposed(self) -> Expr<'e> {
        let rows = self.row_axis();
        self.permute((0..rows).chain([rows + 1, rows]))
    }

    pub(crate) fn adjoint(self) -> Expr<'e> {
        self.transposed().conj()
    }

    pub(crate) fn dot(self, other: Expr<'e>) -> Expr<'e> {
        let rows = self.row_axis();
        let batch = (0..rows).map(|axis| (axis, axis)).collect();
        self.apply(Op::Dot(Dot::new(batch, [(rows + 1, rows)].into_iter().collect())), &[other])
    }

    /// Splits the rows before this one.
    pub(crate) fn split_rows(self, at: usize) -> (Expr<'e>, Expr<'e>) {
        (self.slice(self.row_axis(), 0, at), self.slice(self.row_axis(), at, self.extents().0))
    }

    /// Splits the columns before this one.
    pub(crate) fn split_columns(self, at: usize) -> (Expr<'e>, Expr<'e>) {
        (self.slice(self.row_axis() + 1, 0, at), self.slice(self.row_axis() + 1, at, self.extents().1))
    }

    pub(crate) fn above(self, other: Expr<'e>) -> Expr<'e> {
        self.apply(Op::Concatenate(self.row_axis()), &[other])
    }

    pub(crate) fn beside(self, other: Expr<'e>) -> Expr<'e> {
        self.apply(Op::Concatenate(self.row_axis() + 1), &[other])
    }

    /// Each element's index along an axis.
    pub(crate) fn index(self, axis: usize) -> Expr<'e> {
        self.emitter.apply(Op::Iota { ty: ArrayType::new(DType::I32, self.shape()), axis }, &[])
    }

    /// Where the row's number is in this relation to the column's.
    pub(crate) fn mask(self, relation: Comparison) -> Expr<'e> {
        self.index(self.row_axis()).is(relation, self.index(self.row_axis() + 1))
    }

    /// The elements of [`mask`](Self::mask), among zeros: `Ge` gives the lower triangle, and `Eq` the diagonal.
    pub(crate) fn part(self, relation: Comparison) -> Expr<'e> {
        self.mask(relation).select(self, 0.0)
    }

    /// The unit triangle with this matrix's elements below the diagonal.
    pub(crate) fn unit_lower(self) -> Expr<'e> {
        self.part(Comparison::Gt).unless(self.mask(Comparison::Eq), 1.0)
    }

    /// The Hermitian matrix with this lower triangle.
    pub(crate) fn hermitian(self) -> Expr<'e> {
        let mirrored = self.mask(Comparison::Gt).select(self, self.adjoint());
        mirrored.unless(self.mask(Comparison::Eq), self.real().convert(self.dtype()))
    }

    pub(crate) fn diagonal(self) -> Expr<'e> {
        self.part(Comparison::Eq).sum(&[self.row_axis()])
    }

    /// Matrices like `other`, each with this vector in every row.
    pub(crate) fn in_every_row(self, other: Expr<'e>) -> Expr<'e> {
        self.convert(other.dtype()).repeat_along(&other.shape(), &[other.row_axis()])
    }

    /// Row `i` of the result is row `rows[i]` of this matrix.
    pub(crate) fn take_rows(self, rows: Expr<'e>) -> Expr<'e> {
        let last = self.row_axis();
        let starts = Vec::from_iter((0..last).map(|axis| rows.index(axis)).chain([rows]));
        let sizes: Shape = (0..=last).map(|_| 1).chain([self.extents().1]).collect();
        self.apply(Op::Gather { axes: (0..=last).collect(), sizes }, &starts).reshape(self.shape())
    }

    /// This triangle's inverse, times `b`.
    pub(crate) fn under(self, triangle: Triangle, b: impl Operand<'e>) -> Expr<'e> {
        self.apply(Op::TriangularSolve { triangle, unit_diagonal: false }, &[b.like(self)])
    }

    /// This matrix, times the inverse of an upper triangle.
    pub(crate) fn over(self, upper: Expr<'e>) -> Expr<'e> {
        upper.transposed().under(Triangle::Lower, self.transposed()).transposed()
    }

    /// This matrix's inverse, times `b`.
    pub(crate) fn solve(self, b: Expr<'e>) -> Expr<'e> {
        let factors = self.factor(Factorization::Lu);
        factors[0].under(Triangle::Upper, factors[0].unit_lower().under(Triangle::Lower, b.take_rows(factors[2])))
    }
}
