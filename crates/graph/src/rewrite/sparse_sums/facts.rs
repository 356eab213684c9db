//! Which values are an array plus terms that are zero outside a few windows, and which hold no negative zero.

use einloom_core::{ArrayType, DType, Scalar};

use crate::autodiff::replaces;
use crate::carry::FEW;
use crate::{Binary, Counting, Instruction, Op, Program, ValueId, counting};

/// Padding is as good as a scatter if it makes an array this many times as large. Less is cheaper to fuse.
const SPARSITY: usize = 8;

/// Whether a value may hold a negative zero, from best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Signs {
    Clean,
    /// It is clean if the input at this position is.
    AsInput(usize),
    Unknown,
}

impl Signs {
    fn or(self, other: Signs) -> Signs {
        if self == other || self.min(other) == Signs::Clean { self.max(other) } else { Signs::Unknown }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Fact {
    /// The position of its instruction, and its own among the results.
    pub source: Option<(usize, usize)>,
    readers: usize,
    splat: Option<Scalar>,
    /// What is left without the sparse terms that nothing else reads. That may be nothing, or the value itself.
    pub base: Option<ValueId>,
    pub signs: Signs,
}

/// What is known of a program's values.
pub(super) struct Facts<'p> {
    pub program: &'p Program,
    values: Vec<Fact>,
    /// For each instruction, those of the regions that it runs on whole arrays.
    pub inner: Vec<Vec<Facts<'p>>>,
    /// The types of the sparse sums, here and in those regions.
    pub summed: Vec<&'p ArrayType>,
}

impl<'p> Facts<'p> {
    pub fn new(program: &'p Program) -> Facts<'p> {
        let unknown = Fact { source: None, readers: 0, splat: None, base: None, signs: Signs::Unknown };
        let mut facts = Facts { program, values: vec![unknown; program.value_count()], inner: vec![], summed: vec![] };
        for (position, &input) in program.inputs().iter().enumerate() {
            let signs = if program.ty(input).dtype.real().is_float() { Signs::AsInput(position) } else { Signs::Clean };
            facts.values[input.index()] = Fact { base: Some(input), signs, ..unknown };
        }
        let read = program.instructions().iter().flat_map(|it| &it.operands).chain(program.outputs());
        read.for_each(|value| facts.values[value.index()].readers += 1);

        for (position, Instruction { op, operands, results }) in program.instructions().iter().enumerate() {
            let regions = if op.is_control() { op.regions() } else { Vec::new() };
            facts.inner.push(regions.into_iter().map(|region| Facts::new(region)).collect());
            facts.summed.extend(facts.inner[position].iter().flat_map(|inner| &inner.summed));
            for (which, &value) in results.iter().enumerate() {
                let splat = match op {
                    Op::Constant(array) => array.as_splat(),
                    Op::Broadcast { .. } | Op::Reshape(_) => facts.of(operands[0]).splat,
                    _ => None,
                };
                facts.values[value.index()] = Fact { source: Some((position, which)), splat, ..facts.of(value) };
                facts.values[value.index()].base = facts.base(position, which);
                facts.values[value.index()].signs = facts.signs(position, which);
                facts.summed.extend(facts.sum(value).map(|_| program.ty(value)));
            }
        }
        facts
    }

    pub fn of(&self, value: ValueId) -> Fact {
        self.values[value.index()]
    }

    pub fn output(&self, which: usize) -> Fact {
        self.of(self.program.outputs()[which])
    }

    /// The array to which an addition adds sparse terms, if it does.
    pub fn sum(&self, value: ValueId) -> Option<ValueId> {
        let adds = self.program.instructions()[self.of(value).source?.0].op == Op::Binary(Binary::Add);
        self.of(value).base.filter(|&base| adds && base != value)
    }

    pub fn is_zero(&self, value: ValueId) -> bool {
        self.of(value).splat.is_some_and(|splat| splat == Scalar::zero(splat.dtype()))
    }

    /// Whether a loop's body leaves clean a carry that it finds so.
    pub fn keeps_clean(&self, carry: usize) -> bool {
        [Signs::Clean, Signs::AsInput(carry)].contains(&self.output(carry).signs)
    }

    /// How the instruction at a position counts, if it is such a loop.
    pub fn counting(&self, position: usize) -> Option<Counting> {
        let Instruction { op: Op::While { condition, body }, operands, .. } = &self.program.instructions()[position]
        else {
            return None;
        };
        counting(condition, body, |operand| self.of(operands[operand]).splat)
    }

    /// The base of a value, as its reader may take it.
    fn stripped(&self, value: ValueId) -> Option<ValueId> {
        if self.of(value).readers == 1 || self.is_zero(value) { self.of(value).base } else { Some(value) }
    }

    fn base(&self, position: usize, which: usize) -> Option<ValueId> {
        let Instruction { op, operands, results } = &self.program.instructions()[position];
        let (value, ty) = (results[which], self.program.ty(results[which]));
        let cells = |value: ValueId| self.program.ty(value).shape.numel();
        // A narrow float would stall if many terms were added to it one by one.
        let is_wide = ty.dtype.accumulator() == ty.dtype;
        // So would any but the widest, if all the terms of many sums were added to one total.
        let are_few = |terms: usize| is_wide && (terms <= FEW || !matches!(ty.dtype.real(), DType::F32));
        match (op, &self.inner[position][..]) {
            _ if self.is_zero(value) => None,
            _ if cells(value) < SPARSITY => Some(value),
            (Op::Binary(Binary::Add), _) => match [operands[0], operands[1]].map(|addend| self.stripped(addend)) {
                [None, base] | [base, None] => base,
                _ => Some(value),
            },
            (Op::Pad { low, high, interior }, _) => {
                let surrounds = low.iter().chain(high).all(|&it| it >= 0) && interior.iter().all(|&it| it == 0);
                let is_sparse = surrounds && self.is_zero(operands[1]) && cells(operands[0]) <= cells(value) / SPARSITY;
                (!is_sparse).then_some(value)
            }
            (Op::Scatter { axes, combiner }, _) if results.len() == 1 => {
                let is_single = axes.is_empty() || cells(operands[1]) == 1;
                let adds = combiner.as_binary() == Some(Binary::Add) && (is_single || are_few(cells(operands[1])));
                let places = replaces(combiner) && is_single && self.is_zero(operands[0]);
                if adds || places { self.stripped(operands[0]) } else { Some(value) }
            }
            (Op::While { .. }, [condition, body])
                if are_few(self.counting(position).map_or(usize::MAX, |it| it.turns)) =>
            {
                let [tested, carry] = [condition, body].map(|region| region.program.inputs()[which]);
                let is_unseen = condition.of(tested).readers == 0 && body.of(carry).readers == 1;
                let only_adds = is_unseen && body.stripped(body.program.outputs()[which]) == Some(carry);
                if only_adds { self.stripped(operands[which]) } else { Some(value) }
            }
            (Op::Case(_), branches) => {
                branches.iter().all(|it| it.stripped(it.program.outputs()[which]).is_some()).then_some(value)
            }
            _ => Some(value),
        }
    }

    /// A sum is a negative zero only if all its terms are.
    fn signs(&self, position: usize, which: usize) -> Signs {
        let Instruction { op, operands, results } = &self.program.instructions()[position];
        let (dtype, splat) = (self.program.ty(results[which]).dtype, self.of(results[which]).splat);
        let operand = |position: usize| self.of(operands[position]).signs;
        match (op, &self.inner[position][..]) {
            _ if !dtype.real().is_float() || self.is_zero(results[which]) => Signs::Clean,
            _ if dtype.is_float() && splat.is_some_and(|splat| splat.to_f64() != 0.0) => Signs::Clean,
            (Op::Binary(Binary::Add), _) => match self.sum(results[which]).map(|base| self.of(base).signs) {
                Some(base) if operand(0).min(operand(1)) != Signs::Clean => base,
                _ => operand(0).min(operand(1)),
            },
            (Op::Select, _) => operand(1).or(operand(2)),
            (Op::Scatter { combiner, .. }, _) if combiner.as_binary() == Some(Binary::Add) => operand(0),
            (Op::Scatter { combiner, .. }, _) if replaces(combiner) => operand(0).or(operand(operands.len() - 1)),
            (Op::While { .. }, [_, body]) if body.keeps_clean(which) => {
                let runs = || self.counting(position).is_some_and(|counting| counting.turns > 0);
                if body.output(which).signs == Signs::Clean && runs() { Signs::Clean } else { operand(which) }
            }
            (Op::Case(_), branches) => {
                let each = branches.iter().map(|branch| match branch.output(which).signs {
                    Signs::AsInput(input) => operand(1 + input),
                    signs => signs,
                });
                each.fold(Signs::Clean, Signs::or)
            }
            _ => Signs::Unknown,
        }
    }
}
