//! Random elementwise steps, and the guards that keep results independent of a back end's freedoms.

use einloom_core::{ArrayType, Axes, DType, Scalar, Shape};
use einloom_graph::elements::walk;
use einloom_graph::{Binary, Comparison, Op, Unary, ValueId};

use crate::check::Tolerance;
use crate::generator::Generator;

/// Whether every back end must round an elementwise op as the interpreter does.
fn is_exact(op: &Op, dtype: DType) -> bool {
    use Binary::*;
    use Unary::*;
    match op {
        _ if !dtype.real().is_float() => true,
        Op::Unary(Abs | Sign | Sqrt) | Op::Binary(Div) => dtype.is_float(),
        Op::Unary(function) => matches!(function, Neg | Floor | Ceil | RoundEven | RoundAway | Real | Imag),
        _ => !matches!(op, Op::Binary(Pow | Atan2 | Zeta | Polygamma)),
    }
}

/// How far an inexact function may be from the interpreter's. The two that are long series, on both sides, have the bounds
/// of `docs/reference/maths.md`.
fn ulps(op: &Op) -> u32 {
    match op {
        Op::Unary(Unary::BesselI1e) => 16,
        Op::Unary(Unary::Digamma) => 8,
        _ => 4,
    }
}

impl Generator<'_> {
    pub(crate) fn elementwise(&mut self, x: ValueId) -> Option<ValueId> {
        let ty = self.ty(x);
        match self.dice.below(20) {
            0..=6 => Some(self.arithmetic(x)),
            7..=12 => self.function(x, true).map(|(op, operands)| self.emit(op, &operands)),
            13 | 14 => Some(self.comparison(x)),
            15 | 16 => {
                let condition = match self.dice.one_in(2) {
                    true => self.comparison(x),
                    false => self.operand_like(&ty.with_dtype(DType::Bool)),
                };
                let other = self.operand_like(&ty);
                Some(self.emit(Op::Select, &[condition, x, other]))
            }
            17 | 18 => {
                let op = if self.dice.one_in(10) { Op::StopGradient } else { Op::Convert(self.dtype()) };
                Some(self.emit(op, &[x]))
            }
            _ => {
                let op = Op::Bitcast(self.dtype());
                op.result_types(&[&ty]).ok()?;
                let x = self.with_fixed_bits(x);
                self.try_one(op, &[x])
            }
        }
    }

    pub(crate) fn transcendental(&mut self, x: ValueId) -> Option<()> {
        if self.depth > 0 {
            return None;
        }
        let (op, operands) = self.function(x, false)?;
        let (ulps, mut result) = (ulps(&op), self.emit(op, &operands));
        while self.dice.one_in(3) {
            result = self.view(result).unwrap_or(result);
        }
        self.inexact.push((result, Tolerance::Ulps(ulps)));
        Some(())
    }

    /// Bools that are true on one side of a diagonal or between two, each of which may be known only at run time.
    pub(crate) fn band(&mut self, shape: &Shape) -> Option<ValueId> {
        let ty = ArrayType::new(DType::I32, shape);
        let &[row, column, ..] = &self.dice.permutation(ty.shape.rank())[..] else { return None };
        let [rows, columns] = [row, column].map(|axis| self.emit(Op::Iota { ty: ty.clone(), axis }, &[]));
        let reach = ty.shape[column] as isize / self.dice.pick(&[1, 2, 100, 1000]);
        let (start, width) = (self.dice.signed(-reach..=reach), self.dice.extent(ty.shape[column]) as isize);
        let lower = (self.dice.pick(&[Comparison::Ge, Comparison::Gt]), start);
        let upper = (self.dice.pick(&[Comparison::Le, Comparison::Lt]), start + width);
        let another = (self.dice.pick(&[lower.0, upper.0]), self.dice.signed(-reach..=reach));
        let bounds =
            self.dice.pick(&[&[lower][..], &[upper], &[lower, upper], &[upper, lower], &[lower, another]]).to_vec();
        let edges = bounds.into_iter().map(|(comparison, offset)| {
            let offset = Scalar::new(offset as i32);
            let offset = if self.dice.one_in(3) { self.leaf(offset.into()) } else { self.constant(offset) };
            let offset = self.emit(Op::Broadcast { shape: ty.shape.clone(), axes: Axes::new() }, &[offset]);
            let edge = if self.dice.one_in(5) { offset } else { self.emit(Op::Binary(Binary::Add), &[rows, offset]) };
            self.emit(Op::Compare(comparison), &[columns, edge])
        });
        let edges = Vec::from_iter(edges).into_iter();
        edges.reduce(|one, other| self.emit(Op::Binary(Binary::And), &[one, other]))
    }

    /// `x` within a [`band`](Self::band).
    pub(crate) fn mask(&mut self, x: ValueId) -> Option<ValueId> {
        let kept = self.band(&self.ty(x).shape)?;
        // Small integers now spare a later sum a guard, which would hide the mask from it.
        let (x, fill) = (self.small_integers(x, 4.0), self.dice.pick(&[0.0, 0.0, 0.0, 1.0]));
        let fill = self.full_like(x, fill);
        Some(self.emit(Op::Select, &[kept, x, fill]))
    }

    /// One of the commonest binary functions, with `x` on either side.
    pub(crate) fn arithmetic(&mut self, x: ValueId) -> ValueId {
        use Binary::*;
        let ty = self.ty(x);
        let choices =
            if ty.dtype == DType::Bool { [Xor, Xor, Add, Mul, Max, Min] } else { [Add, Add, Sub, Mul, Max, Min] };
        let (function, y) = (self.dice.pick(&choices), self.operand_like(&ty));
        let operands = self.dice.pick(&[[x, y], [y, x]]);
        self.emit(Op::Binary(function), &operands)
    }

    /// Any unary or binary function that takes `x`, among the exact ones or the others, and its operands.
    fn function(&mut self, x: ValueId, exact: bool) -> Option<(Op, Vec<ValueId>)> {
        let ty = self.ty(x);
        let allowed = |result: Option<DType>| {
            result.is_some_and(|dtype| !dtype.is_complex() || self.options.dtypes.contains(&dtype))
        };
        let unary = Unary::ALL.iter().filter(|function| allowed(function.result(ty.dtype))).map(|&f| Op::Unary(f));
        let binary = Binary::ALL.iter().filter(|function| allowed(function.result(ty.dtype))).map(|&f| Op::Binary(f));
        // These can magnify the errors of the real functions under them without bound, and c128 has no digits to spare.
        let unstable = [Op::Unary(Unary::Logistic), Op::Binary(Binary::Pow)];
        let ops = unary.chain(binary).filter(|op| ty.dtype != DType::C128 || !unstable.contains(op));
        let ops: Vec<_> =
            ops.filter(|op| is_exact(op, ty.dtype) == exact && !self.options.left_out.contains(op)).collect();
        let op = (!ops.is_empty()).then(|| self.dice.pick(&ops))?;

        let mut operands = vec![x];
        if let Op::Binary(_) = op {
            operands.insert(self.dice.below(2), self.operand_like(&ty));
        }
        if ty.dtype.is_complex() && op == Op::Binary(Binary::Pow) {
            // A large exponent would leave no digit of the angle right.
            operands = operands.into_iter().map(|operand| self.small_integers(operand, 4.0)).collect();
        }
        if !exact || matches!(op, Op::Binary(Binary::Div | Binary::NextAfter)) {
            operands = operands.into_iter().map(|operand| self.with_fixed_zeros(operand)).collect();
        }
        Some((op, operands))
    }

    fn comparison(&mut self, x: ValueId) -> ValueId {
        let (comparison, y) = (self.dice.pick(Comparison::ALL), self.operand_like(&self.ty(x)));
        self.emit(Op::Compare(comparison), &[x, y])
    }

    /// `x`, with the sign of its zeros the same on every back end.
    fn with_fixed_zeros(&mut self, x: ValueId) -> ValueId {
        if self.scope.leaves.contains(&x) || !self.ty(x).dtype.real().is_float() {
            return x;
        }
        self.with_constant(Binary::Add, x, 0.0)
    }

    /// `x`, with no NaN's payload or zero's sign left open.
    pub(crate) fn with_fixed_bits(&mut self, x: ValueId) -> ValueId {
        let x = self.without_nans(x);
        self.with_fixed_zeros(x)
    }

    /// `x` if it holds only integers up to `limit` in magnitude, or else such a function of it.
    pub(crate) fn small_integers(&mut self, x: ValueId, limit: f64) -> ValueId {
        let (dtype, limit) = (self.ty(x).dtype, limit.floor());
        let small = |part: f64| part.abs() <= limit && part.fract() == 0.0;
        let holds = |array| walk(array).map(|element| element.to_complex()).all(|z| small(z.re) && small(z.im));
        if !dtype.real().is_float() || self.scope.known.get(&x).is_some_and(holds) {
            return x;
        }
        if dtype.is_complex() {
            let parts = [Unary::Real, Unary::Imag].map(|part| {
                let part = self.emit(Op::Unary(part), &[x]);
                self.small_integers(part, limit)
            });
            return self.emit(Op::Binary(Binary::Complex), &parts);
        }
        // Every float dtype holds this bound exactly.
        let (numbers, limit) = (self.without_nans(x), limit.min(128.0));
        let above = self.with_constant(Binary::Max, numbers, -limit);
        let clamped = self.with_constant(Binary::Min, above, limit);
        let whole = self.emit(Op::Unary(Unary::Floor), &[clamped]);
        if self.options.transforms.is_empty() {
            return whole;
        }
        // This adds zero, through which a derivative passes where rounding would stop it.
        let fixed = self.emit(Op::StopGradient, &[clamped]);
        let zero = self.emit(Op::Binary(Binary::Sub), &[clamped, fixed]);
        self.emit(Op::Binary(Binary::Add), &[whole, zero])
    }

    /// One where `x` is positive, and minus one elsewhere.
    pub(crate) fn signs(&mut self, x: ValueId) -> ValueId {
        let [zero, plus, minus] = [0.0, 1.0, -1.0].map(|value| self.full_like(x, value));
        let positive = self.emit(Op::Compare(Comparison::Gt), &[x, zero]);
        self.emit(Op::Select, &[positive, plus, minus])
    }

    pub(crate) fn without_nans(&mut self, x: ValueId) -> ValueId {
        if !self.ty(x).dtype.real().is_float() {
            return x;
        }
        let (is_number, one) = (self.emit(Op::Compare(Comparison::Eq), &[x, x]), self.full_like(x, 1.0));
        self.emit(Op::Select, &[is_number, x, one])
    }

    pub(crate) fn with_constant(&mut self, function: Binary, x: ValueId, constant: f64) -> ValueId {
        let constant = self.full_like(x, constant);
        self.emit(Op::Binary(function), &[x, constant])
    }
}
