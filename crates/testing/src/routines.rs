//! Random uses of the opaque routines. Every back end calls the same code for them, so equal bits give equal bits, but for
//! what is generated: Fourier transforms, and small factorisations and solves.

use std::error::Error;
use std::panic::Location;
use std::sync::Arc;

use einloom_core::{Array, ArrayType, Kind, Shape};
use einloom_graph::{Basis, Check, CustomOp, CustomRoutine, Factorization, Fault, Fft, Op, Triangle, ValueId, Values};

use crate::check::Tolerance;
use crate::generator::Generator;

/// A user's routine, which gives its operands back in the opposite order.
struct Swap;

impl CustomOp for Swap {
    fn name(&self) -> &str {
        "swap"
    }

    fn result_types(&self, operands: &[&ArrayType]) -> Result<Vec<ArrayType>, String> {
        Ok(operands.iter().rev().map(|&ty| ty.clone()).collect())
    }

    fn run(&self, operands: &[Array]) -> Result<Vec<Array>, Box<dyn Error + Send + Sync>> {
        Ok(operands.iter().rev().cloned().collect())
    }
}

impl Generator<'_> {
    pub(crate) fn routine(&mut self, x: ValueId) -> Option<Values> {
        match self.ty(x).dtype.kind() {
            _ if self.dice.one_in(4) => {
                let other = self.operand();
                self.try_many(Op::Custom(CustomRoutine(Arc::new(Swap))), &[x, other])
            }
            Kind::Signed => {
                let check = Check::new("random", Location::caller(), Fault::IndexOutside(i64::MIN..=i64::MAX));
                self.try_many(Op::Check(Arc::new(check)), &[x])
            }
            _ => self.fft(x),
        }
    }

    fn fft(&mut self, x: ValueId) -> Option<Values> {
        let (ty, first) = (self.ty(x), self.axis(x)?);
        let mut lengths = ty.shape[first..].to_vec();
        let kind = match ty.dtype.is_complex() {
            true => self.dice.pick(&[Fft::Forward, Fft::Inverse, Fft::InverseReal]),
            false => Fft::Real,
        };
        if let (Fft::InverseReal, Some(last)) = (kind, lengths.last_mut()) {
            *last = (2 * *last).saturating_sub(self.dice.within(1..=2));
        }
        let op = Op::Fft { kind, lengths: lengths.into() };
        op.result_types(&[&ty]).ok()?;
        let x = (self.depth == 0).then(|| self.small_integers(x, 4.0))?;
        let result = self.try_one(op, &[x])?;
        self.inexact.push((result, Tolerance::Rounding));
        Some(Values::new())
    }

    pub(crate) fn factorization(&mut self, x: ValueId) -> Option<Values> {
        use Factorization::*;
        let ty = self.ty(x);
        let ([batch @ .., rows, columns], true) = (&ty.shape[..], ty.dtype.real().is_float()) else { return None };
        let each = |extents: &[usize]| ty.with_shape(Shape::from([batch, extents].concat()));
        let (basis, vectors, side) =
            (self.dice.pick(&[Basis::Thin, Basis::Full]), self.dice.one_in(2), *rows.min(columns));
        let of_any = [Lu, Qr(basis), Reflectors, PivotedReflectors, Svd(vectors.then_some(basis)), PseudoInverse];
        let of_square =
            [Cholesky, Hessenberg, Schur, Eigh { vectors }, Eig { vectors }, EigBothSides, Determinant, Adjugate];
        let square = each(&[side, side]);
        let (op, operands) = match self.dice.below(7) {
            0 => {
                let triangle = self.dice.pick(&[Triangle::Lower, Triangle::Upper]);
                let op = Op::TriangularSolve { triangle, unit_diagonal: self.dice.one_in(2) };
                (op, vec![self.operand_like(&square), self.fit(x, &each(&[side, *columns]))])
            }
            1..=3 => (Op::Factor(self.dice.pick(&of_square)), vec![self.fit(x, &square)]),
            _ => match self.dice.pick(&of_any) {
                PseudoInverse => {
                    (Op::Factor(PseudoInverse), vec![x, self.operand_like(&each(&[]).with_dtype(ty.dtype.real()))])
                }
                other => (Op::Factor(other), vec![x]),
            },
        };
        let operands = Vec::from_iter(operands.into_iter().map(|operand| self.with_fixed_bits(operand)));
        self.try_many(op, &operands)
    }
}
