//! Rewrites whatever StableHLO lacks, or does not define on some dtype or shape, in terms of what it has.

use std::sync::Arc;

use einloom_core::{Array, ArrayType, Axes, DType, Kind, Scalar};
use einloom_graph::{
    Binary, Builder, Collective, Comparison, Convolution, Factorization, Fft, Op, Pattern, Program, Unary, ValueId,
    Values, WindowAxis,
};
use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::folds::{cuts, separate_padding};
use crate::compose::{Emit, by_rank};
use crate::error::{Result, fault};

/// The most axes that one of StableHLO's Fourier transforms covers.
const MAX_FFT_RANK: usize = 3;

/// A builder that rewrites each op as it is applied.
#[derive(Default)]
pub(super) struct Legalizer {
    builder: Builder,
    splats: FxHashMap<ValueId, Scalar>,
}

/// An equal program that can be printed op for op, once its scans are loops.
pub(super) fn legalize(program: &Program) -> Result<Program> {
    let mut legalizer = Legalizer::default();
    let inputs: Values = program.input_types().map(|ty| legalizer.builder.input(ty.clone())).collect();
    let outputs = legalizer.inline(program, &inputs)?;
    Ok(legalizer.builder.finish(&outputs))
}

impl Emit for Legalizer {
    fn apply_many(&mut self, op: Op, operands: &[ValueId]) -> Result<Values> {
        let types = op.result_types(&operands.iter().map(|&operand| self.ty(operand)).collect::<Vec<_>>())?;
        let is_empty = |ty: &ArrayType| ty.shape.contains(&0);
        let sums_nothing = matches!(op, Op::Dot(_) | Op::Convolution(_)) && self.types(operands).iter().any(is_empty);
        if types.iter().all(is_empty) || sums_nothing {
            return Ok(types.into_iter().map(|ty| self.builder.constant(Array::zeros(ty))).collect());
        }
        match op {
            Op::Check(_) => Ok(operands.into()),
            Op::BlockDot(format) => self.inline(&format.definition(&self.types(operands)), operands),
            Op::Custom(routine) => Err(fault!("`{}` is a custom op, which only einloom can run", routine.name())),
            Op::Reduce { axes, combiner } => self.reduce_from_neutral(axes, &combiner, operands),
            Op::ReduceWindow { window, combiner } => self.reduce_window(window, &combiner, operands),
            Op::Cumulative { axis, direction, combiner } => self.cumulative(axis, direction, &combiner, operands),
            Op::SelectAndGather { window, select } => self.select_and_gather(window, &select, operands),
            Op::SelectAndScatter { window, select, combiner } => {
                self.select_and_scatter(window, select, combiner, operands)
            }
            Op::Gather { .. } => self.keep_with_plain_starts(op, operands, 1, 0),
            Op::Scatter { axes, combiner } => self.scatter(axes, combiner, operands),
            Op::Constant(ref array) => {
                let (splat, value) = (array.as_splat(), self.builder.apply(op, operands)?);
                self.splats.extend(splat.map(|splat| (value, splat)));
                Ok(smallvec![value])
            }
            _ => match self.substitute(&op, operands)? {
                Some(value) => Ok(smallvec![value]),
                None => self.keep(op, operands),
            },
        }
    }

    fn ty(&self, value: ValueId) -> &ArrayType {
        self.builder.ty(value)
    }
}

impl Legalizer {
    /// Applies an op that StableHLO has, rewriting only its regions.
    pub fn keep(&mut self, op: Op, operands: &[ValueId]) -> Result<Values> {
        let regions = op.regions().into_iter().map(|region| legalize(region).map(Arc::new));
        let mut regions = regions.collect::<Result<Vec<_>>>()?.into_iter();
        let op = op.map_regions(|_| regions.next().expect("there is a rewrite of each region"));
        Ok(self.builder.apply_many(op, operands)?)
    }

    /// Whether `value` is known to be this constant.
    pub fn holds(&self, value: ValueId, constant: Scalar) -> bool {
        self.splats.get(&value) == Some(&constant)
    }

    /// What stands in for an op with one result, if it cannot stand as it is.
    fn substitute(&mut self, op: &Op, operands: &[ValueId]) -> Result<Option<ValueId>> {
        let kind = operands.first().map(|&x| self.dtype(x).kind());
        match (op, operands, kind) {
            (Op::StopGradient, &[x], _) | (Op::Unary(Unary::Abs), &[x], Some(Kind::Unsigned)) => Ok(x),
            (Op::Unary(Unary::Sign), &[x], Some(Kind::Unsigned)) => self.with(Binary::Min, x, 1),
            (Op::Unary(Unary::Cbrt), &[z], Some(Kind::Complex)) => {
                self.real_like(z, 1.0 / 3.0).and_then(|third| self.binary(Binary::Pow, z, third))
            }
            (Op::Binary(Binary::Add | Binary::Max), &[x, y], Some(Kind::Bool)) => self.binary(Binary::Or, x, y),
            (Op::Binary(Binary::Mul | Binary::Min), &[x, y], Some(Kind::Bool)) => self.binary(Binary::And, x, y),
            (Op::Binary(Binary::Max), &[x, y], Some(Kind::Complex)) => self.extreme(Comparison::Ge, x, y),
            (Op::Binary(Binary::Min), &[x, y], Some(Kind::Complex)) => self.extreme(Comparison::Le, x, y),
            (&Op::Compare(order), &[x, y], Some(Kind::Complex))
                if !matches!(order, Comparison::Eq | Comparison::Ne) =>
            {
                self.compare_lexicographically(order, x, y)
            }
            (&Op::Convert(dtype), &[z], Some(Kind::Complex)) if !dtype.is_complex() => {
                self.unary(Unary::Real, z).and_then(|real| self.convert(real, dtype))
            }
            (&Op::Bitcast(dtype), &[x], _) if dtype.is_complex() || kind == Some(Kind::Complex) => {
                self.bitcast_by_parts(x, dtype)
            }
            (Op::Iota { ty, axis }, _, _) if ty.dtype == DType::Bool => {
                self.iota(DType::I64, &ty.shape, *axis).and_then(|index| self.convert(index, DType::Bool))
            }
            (Op::Dot(_) | Op::Convolution(_), _, Some(Kind::Bool)) => {
                let counts = self.each(operands, |this, x| this.convert(x, DType::F32))?;
                self.apply(op.clone(), &counts).and_then(|sums| self.convert(sums, DType::Bool))
            }
            (Op::Convolution(how), &[x, filter], _) if how.window.iter().any(cuts) => {
                // XLA's CPU convolution can read what negative padding cuts away.
                let (pad, rest) = separate_padding(&[&[WindowAxis::UNIT; 2], &how.window[..]].concat());
                let padded =
                    self.splat(Scalar::zero(self.dtype(x)), []).and_then(|zero| self.apply(pad, &[x, zero]))?;
                self.apply(Op::Convolution(Convolution { window: rest[2..].into(), ..*how }), &[padded, filter])
            }
            (Op::Fft { kind, lengths }, &[x], _) if lengths.rank() > MAX_FFT_RANK => self.long_fft(*kind, lengths, x),
            (Op::Collective(Collective { pattern: Pattern::Position, groups }), _, _) if !groups.is_whole() => {
                let mut positions = vec![0; groups.ranks()];
                groups.iter().flat_map(|members| members.iter().zip(0..)).for_each(|(&rank, at)| positions[rank] = at);
                by_rank(self, &positions)
            }
            // StableHLO folds in the operand's dtype.
            (
                Op::Collective(Collective { pattern: Pattern::AllReduce(_) | Pattern::ReduceScatter(_), .. }),
                &[x],
                _,
            ) if self.dtype(x).accumulator() != self.dtype(x) => {
                let total = self.convert(x, DType::F32).and_then(|wide| self.apply(op.clone(), &[wide]))?;
                self.convert(total, self.dtype(x))
            }
            (Op::Factor(Factorization::Cholesky), &[a], _) => self.cholesky(a),
            (Op::Factor(other), _, _) => Err(fault!("StableHLO has no op for `{}`", other.name())),
            _ => return Ok(None),
        }
        .map(Some)
    }

    fn compare_lexicographically(&mut self, order: Comparison, x: ValueId, y: ValueId) -> Result<ValueId> {
        let ([x_real, x_imaginary], [y_real, y_imaginary]) = (self.parts(x)?, self.parts(y)?);
        let tied = self.compare(Comparison::Eq, x_real, y_real)?;
        let (first, second) = (self.compare(order, x_real, y_real)?, self.compare(order, x_imaginary, y_imaginary)?);
        self.select(tied, second, first)
    }

    /// `x` where it is in this order with `y`, but a NaN wherever there is one. XLA would look at real parts alone.
    fn extreme(&mut self, order: Comparison, x: ValueId, y: ValueId) -> Result<ValueId> {
        let mut chosen = self.compare(order, x, y).and_then(|first| self.select(first, x, y))?;
        for z in [y, x] {
            chosen = self.compare(Comparison::Ne, z, z).and_then(|is_nan| self.select(is_nan, z, chosen))?;
        }
        Ok(chosen)
    }

    /// StableHLO cannot read a complex number as real ones, nor the other way.
    fn bitcast_by_parts(&mut self, x: ValueId, dtype: DType) -> Result<ValueId> {
        let shape = Op::Bitcast(dtype).result_types(&[self.ty(x)])?.remove(0).shape;
        let parts = if self.dtype(x).is_complex() { self.parts(x)?.to_vec() } else { vec![x] };
        let reals = self.stack(&parts, self.rank(x))?;
        let (from, to) = (self.dtype(reals).bits() as usize, dtype.real().bits() as usize);
        let count = self.shape(reals).numel();
        let grouped = self.reshape(reals, if from < to { vec![count * from / to, to / from] } else { vec![count] })?;
        let read = self.bitcast(grouped, dtype.real())?;
        if !dtype.is_complex() {
            return self.reshape(read, shape);
        }
        let pairs = self.reshape(read, [&shape[..], &[2]].concat())?;
        let (real, imaginary) = (self.pick(pairs, shape.rank(), 0)?, self.pick(pairs, shape.rank(), 1)?);
        self.binary(Binary::Complex, real, imaginary)
    }

    /// Transforms the outermost axis on its own, while the values are complex.
    fn long_fft(&mut self, kind: Fft, lengths: &[usize], x: ValueId) -> Result<ValueId> {
        let inner = Op::Fft { kind, lengths: lengths[1..].into() };
        let mut swap: Axes = (0..self.rank(x)).collect();
        swap.swap(self.rank(x) - lengths.len(), self.rank(x) - 1);
        let outer = |this: &mut Self, x, kind| {
            let swapped = this.transpose(x, &swap)?;
            let transformed = this.apply(Op::Fft { kind, lengths: lengths[..1].into() }, &[swapped])?;
            this.transpose(transformed, &swap)
        };
        match kind {
            Fft::Forward | Fft::Real => self.apply(inner, &[x]).and_then(|x| outer(self, x, Fft::Forward)),
            Fft::Inverse | Fft::InverseReal => outer(self, x, Fft::Inverse).and_then(|x| self.apply(inner, &[x])),
        }
    }

    /// StableHLO leaves the other triangle undefined.
    fn cholesky(&mut self, a: ValueId) -> Result<ValueId> {
        let factor = self.keep(Op::Factor(Factorization::Cholesky), &[a])?[0];
        let (inside, zeros) = (self.mask(Comparison::Ge, a)?, self.like(a, 0)?);
        self.select(inside, factor, zeros)
    }

    fn scatter(&mut self, axes: Axes, combiner: Arc<Program>, operands: &[ValueId]) -> Result<Values> {
        let count = combiner.outputs().len();
        let (targets, updates) = (&operands[..count], &operands[operands.len() - count..]);
        if self.shape(updates[0]).contains(&0) {
            Ok(targets.into())
        } else if self.rank(targets[0]) == 0 && axes.is_empty() {
            self.inline(&combiner, operands)
        } else if axes.is_empty() {
            let zero = self.splat(Scalar::zero(DType::I32), [])?;
            self.keep(Op::Scatter { axes: smallvec![0], combiner }, &[targets, &[zero], updates].concat())
        } else {
            self.keep_with_plain_starts(Op::Scatter { axes, combiner }, operands, count, count)
        }
    }

    /// Gives one signed dtype to the operands between the first `before` and the last `after`.
    fn keep_with_plain_starts(&mut self, op: Op, operands: &[ValueId], before: usize, after: usize) -> Result<Values> {
        let mut operands = operands.to_vec();
        let starts = before..operands.len() - after;
        let narrow = |&start: &ValueId| self.dtype(start) == DType::I32 || self.dtype(start).size() < 4;
        let dtype = if operands[starts.clone()].iter().all(narrow) { DType::I32 } else { DType::I64 };
        for start in &mut operands[starts] {
            if self.dtype(*start) == DType::U64 {
                *start = self.with(Binary::Min, *start, i64::MAX.into())?;
            }
            *start = self.convert(*start, dtype)?;
        }
        self.keep(op, &operands)
    }
}
