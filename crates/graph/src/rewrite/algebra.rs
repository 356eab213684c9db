//! The identities that simplification uses. Each holds for infinities, NaNs and signed zeros too.

use einloom_core::{Array, ArrayType, Axes, DType, Scalar};
use rustc_hash::FxHashMap;

use super::prefix;
use super::simplify::Simplifier;
use crate::{Binary, Comparison, Op, Unary, ValueId, Values, scalar};

impl Simplifier {
    /// A cheaper way to the results of an instruction, which have these types and are not all empty.
    pub(super) fn simpler(&mut self, op: &Op, operands: &[ValueId], types: &[&ArrayType]) -> Option<Values> {
        let (arrays, initial) = operands.split_at(operands.len() / 2);
        match op {
            Op::Reduce { .. } if self.is_empty(operands[0]) => {
                Some(initial.iter().zip(types).map(|(&scalar, ty)| self.fill(scalar, ty)).collect())
            }
            Op::Scatter { .. } if self.is_empty(*operands.last()?) => Some(operands[..types.len()].into()),
            Op::ReduceWindow { window, combiner } => {
                let initial: Vec<_> = initial.iter().map(|&scalar| self.splat(scalar)).collect::<Option<_>>()?;
                let cumulative = prefix::as_cumulative(&self.ty(arrays[0]).shape, window, combiner, &initial)?;
                Some(self.share(cumulative, operands))
            }
            Op::While { body, .. } => {
                let mut results = self.share(op.clone(), operands);
                for carry in (0..operands.len()).filter(|&carry| body.inputs()[carry] == body.outputs()[carry]) {
                    results[carry] = operands[carry];
                }
                Some(results)
            }
            // A sequence is not stacked again, nor any value twice.
            &Op::Scan { ref body, constants, carries, .. } => {
                let mut results = self.share(op.clone(), operands);
                let sequences = body.inputs().iter().zip(operands.iter().copied()).skip(constants + carries);
                let mut stacks = FxHashMap::from_iter(sequences);
                for (result, row) in results.iter_mut().zip(body.outputs()).skip(carries) {
                    *result = *stacks.entry(row).or_insert(*result);
                }
                Some(results)
            }
            _ => self.simpler_value(op, operands, types.first()?).map(|value| Values::from_elem(value, 1)),
        }
    }

    fn simpler_value(&mut self, op: &Op, operands: &[ValueId], ty: &ArrayType) -> Option<ValueId> {
        let &first = operands.first()?;
        if self.ty(first) == ty && keeps_first_operand(op, ty) && self.may_ignore(&operands[1..]) {
            return Some(first);
        } else if let Some(value) = self.known_integer(op, operands, ty) {
            return Some(self.emit(Op::Constant(Array::splat(value, &ty.shape)), &[]));
        }
        match (op, self.source(first)) {
            (Op::Unary(Unary::Neg), Some((Op::Unary(Unary::Neg), x))) => Some(x),
            (Op::Unary(Unary::Not), Some((Op::Unary(Unary::Not), x))) => Some(x),
            (Op::Bitcast(_), Some((Op::Bitcast(_), x))) => (self.ty(x) == ty).then_some(x),
            (Op::Reshape(_), Some((Op::Reshape(_), x))) => Some(self.view(op.clone(), x, ty)),
            (Op::Transpose(outer), Some((Op::Transpose(inner), x))) => {
                Some(self.view(Op::Transpose(outer.iter().map(|&axis| inner[axis]).collect()), x, ty))
            }
            (Op::Slice { .. }, _) => self.slice_of_part(op, first).map(|(slice, part)| self.view(slice, part, ty)),
            // This is how JAX tests the status of an LU factorisation, which is a flag here.
            (Op::Compare(Comparison::Ge), Some((&Op::Convert(dtype), x))) if self.ty(x).dtype == DType::Bool => {
                let holds =
                    self.splat(operands[1])? == Scalar::zero(dtype) && !dtype.is_narrow() && self.may_ignore(&[first]);
                holds.then(|| self.emit(Op::Constant(Array::splat(Scalar::new(true), &ty.shape)), &[]))
            }
            (&Op::Compare(comparison @ (Comparison::Eq | Comparison::Ne)), _)
                if self.ty(first).dtype == DType::Bool =>
            {
                (self.splat(operands[1])? == Scalar::new(comparison == Comparison::Eq)).then_some(first)
            }
            (Op::Binary(function), _) => self.arithmetic(*function, first, operands[1], ty),
            (Op::Select, _) if operands[1] == operands[2] && self.may_ignore(&[first]) => Some(operands[1]),
            (Op::Select, _) => {
                let (chosen, other) = if self.splat(first)?.to() { (1, 2) } else { (2, 1) };
                self.may_ignore(&[operands[other]]).then_some(operands[chosen])
            }
            (Op::Pad { .. }, _) if self.is_empty(first) => Some(self.fill(operands[1], ty)),
            (Op::Concatenate(_), _) => {
                let parts: Vec<_> = operands.iter().copied().filter(|&part| !self.is_empty(part)).collect();
                Some(if let [only] = parts[..] { only } else { self.emit(op.clone(), &parts) })
            }
            (Op::Dot(_) | Op::BlockDot(_) | Op::Convolution(_), _) => {
                operands.iter().any(|&operand| self.is_empty(operand)).then(|| self.zeros(ty))
            }
            _ => None,
        }
    }

    /// The one value of a result that follows from constant integers. Divisors and shifts are quicker once they are known.
    fn known_integer(&self, op: &Op, operands: &[ValueId], ty: &ArrayType) -> Option<Scalar> {
        let known = |position: usize| self.splat(operands[position]).filter(|it| !it.dtype().real().is_float());
        match op {
            Op::Binary(function) => Some(scalar::binary(*function, known(0)?, known(1)?)),
            // JAX's `%` and `//` test the signs of unsigned integers too.
            Op::Compare(Comparison::Lt) if known(1).is_some_and(|it| it == Scalar::lowest(it.dtype())) => {
                self.may_ignore(&operands[..1]).then_some(Scalar::new(false))
            }
            Op::Compare(comparison) => Some(Scalar::new(scalar::compare(*comparison, known(0)?, known(1)?))),
            &Op::Convert(dtype) if !dtype.is_complex() => Some(known(0)?.convert(dtype)),
            Op::Slice { start, .. } if ty.dtype.is_integer() && ty.shape.numel() == 1 => {
                Some(self.tables.get(&operands[0])?.get(start))
            }
            _ => None,
        }
    }

    fn arithmetic(&mut self, function: Binary, x: ValueId, y: ValueId, ty: &ArrayType) -> Option<ValueId> {
        let dtype = ty.dtype;
        // Even a product with one mixes the parts, and can make a NaN of an infinity.
        if dtype.is_complex() {
            return None;
        }
        // Not every narrow dtype has a zero. Its identities are found once it is widened.
        if dtype.is_narrow() {
            return None;
        }
        let neutral = match function {
            Binary::Add => Some(Scalar::from_f64(dtype, -0.0)),
            _ => function.neutral(dtype),
        };
        if let Some(neutral) = neutral {
            let other = |known, other| (self.splat(known) == Some(neutral)).then_some(other);
            return other(y, x).or(other(x, y));
        }
        let constant = self.splat(y)?;
        match (function, constant.to_f64()) {
            (Binary::Sub, _) if constant == Scalar::zero(dtype) => Some(x),
            (Binary::Div | Binary::Pow, 1.0) => Some(x),
            (Binary::Pow, 2.0) => Some(self.emit(Op::Binary(Binary::Mul), &[x, x])),
            (Binary::Div, divisor) if dtype.is_float() => {
                let reciprocal = Scalar::from_f64(dtype, 1.0 / divisor);
                let exact = libm::frexp(divisor).0.abs() == 0.5 && reciprocal.to_f64() * divisor == 1.0;
                let factor = exact.then(|| self.emit(Op::Constant(Array::splat(reciprocal, &ty.shape)), &[]))?;
                Some(self.emit(Op::Binary(Binary::Mul), &[x, factor]))
            }
            _ => None,
        }
    }

    fn view(&mut self, op: Op, x: ValueId, ty: &ArrayType) -> ValueId {
        if self.ty(x) == ty && keeps_first_operand(&op, ty) { x } else { self.emit(op, &[x]) }
    }

    fn fill(&mut self, scalar: ValueId, ty: &ArrayType) -> ValueId {
        self.view(Op::Broadcast { shape: ty.shape.clone(), axes: Axes::new() }, scalar, ty)
    }
}

/// Whether an op whose result has its first operand's type gives that very operand.
fn keeps_first_operand(op: &Op, ty: &ArrayType) -> bool {
    match op {
        Op::StopGradient | Op::Convert(_) | Op::Bitcast(_) | Op::Unary(Unary::Real) => true,
        Op::Reshape(_) | Op::Slice { .. } | Op::Gather { .. } => true,
        Op::Broadcast { axes, .. } | Op::Transpose(axes) => axes.is_sorted(),
        Op::Reverse(axes) => axes.iter().all(|&axis| ty.shape[axis] == 1),
        Op::Pad { low, high, .. } => low.iter().chain(high).all(|&amount| amount == 0),
        _ => false,
    }
}
