//! Grows a program step by step, and finds operands for each step.

use std::sync::Arc;

use einloom_core::{Array, ArrayType, Axes, DType, Scalar, Shape};
use einloom_graph::{Builder, Op, Region, ValueId, Values, evaluate};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;

use crate::check::Tolerance;
use crate::dice::Dice;
use crate::{Case, Family, Options, Transform};

/// How many tries a step gets, since the drawn op may not suit the drawn operand.
const TRIES: usize = 20;

pub(crate) struct Generator<'a> {
    pub options: &'a Options,
    pub dice: Dice,
    pub scope: Scope,
    /// How many regions enclose the scope.
    pub depth: usize,
    /// Results that may be a little off, and so may only be outputs.
    pub inexact: Vec<(ValueId, Tolerance)>,
    arguments: Vec<Array>,
}

/// The program or region that is being built.
#[derive(Default)]
pub(crate) struct Scope {
    builder: Builder,
    /// The values that steps may read, oldest first.
    pub pool: Vec<ValueId>,
    read: FxHashSet<ValueId>,
    /// The arrays that values hold, unless they depend on a region's inputs.
    pub known: FxHashMap<ValueId, Array>,
    /// Arguments and constants, whose every bit is fixed.
    pub leaves: FxHashSet<ValueId>,
}

pub(crate) fn generate(options: &Options, seed: u64) -> Case {
    let (dice, scope) = (Dice(seed), Scope::default());
    let mut generator = Generator { options, dice, scope, depth: 0, inexact: Vec::new(), arguments: Vec::new() };
    let steps = generator.dice.within(1..=options.max_steps).min(generator.dice.within(1..=2 * options.max_steps));
    generator.grow(steps);

    let Generator { mut dice, scope, inexact, arguments, .. } = generator;
    let mut outputs: Vec<_> = scope.pool.iter().copied().filter(|value| !scope.read.contains(value)).collect();
    outputs.extend(inexact.iter().map(|(value, _)| value));
    while !scope.pool.is_empty() && (outputs.is_empty() || dice.one_in(3)) {
        outputs.insert(dice.within(0..=outputs.len()), dice.pick(&scope.pool));
    }
    let tolerance =
        |output: &ValueId| inexact.iter().find(|it| it.0 == *output).map_or(Tolerance::Ulps(0), |it| it.1.clone());
    let tolerances = outputs.iter().map(tolerance).collect();
    let case = Case { program: scope.builder.finish(&outputs), arguments, seed, tolerances };
    options.transforms.iter().fold(case, |case, &transform| case.transformed(transform, &mut dice))
}

impl Generator<'_> {
    pub fn grow(&mut self, steps: usize) {
        for _ in 0..steps {
            let results = (0..TRIES).find_map(|_| self.step());
            self.scope.pool.extend(results.unwrap_or_default());
        }
    }

    fn step(&mut self) -> Option<Values> {
        let (family, x) = (self.dice.pick(&self.options.families), self.operand());
        let one = |result: Option<ValueId>| result.map(|value| smallvec![value]);
        match family {
            Family::Elementwise => one(self.elementwise(x)),
            Family::Transcendental => self.transcendental(x).map(|()| Values::new()),
            Family::View => one(self.view(x)),
            Family::Assembly if self.dice.one_in(2) => one(self.pad(x)),
            Family::Assembly => one(self.concatenate(x)),
            Family::Indexing if self.dice.one_in(2) => one(self.gather(x)),
            Family::Indexing => self.scatter(x),
            Family::Reduction => self.reduce(x),
            Family::Cumulative => self.cumulative(x),
            Family::Window if self.dice.one_in(2) => self.reduce_window(x),
            Family::Window => one(self.selection(x)),
            Family::Dot => one(self.dot(x)),
            Family::Convolution => one(self.convolution(x)),
            Family::Control => self.control(x),
            Family::Update => self.updating_loop(),
            Family::Sort => self.sort(x),
            Family::Call => self.call(x),
            Family::Routine => self.routine(x),
            Family::Factorization => self.factorization(x),
            Family::Mask => one(self.mask(x)),
            Family::Extreme => self.extreme().map(|()| Values::new()),
        }
    }

    /// Applies an op, unless its rule refuses or a result is too large.
    pub fn try_many(&mut self, op: Op, operands: &[ValueId]) -> Option<Values> {
        let types =
            op.result_types(&operands.iter().map(|&operand| self.scope.builder.ty(operand)).collect::<Vec<_>>());
        types.ok()?.iter().all(|ty| ty.shape.numel() <= self.options.max_elements).then(|| self.emit_many(op, operands))
    }

    pub fn try_one(&mut self, op: Op, operands: &[ValueId]) -> Option<ValueId> {
        self.try_many(op, operands).map(|results| results[0])
    }

    pub fn emit(&mut self, op: Op, operands: &[ValueId]) -> ValueId {
        self.emit_many(op, operands)[0]
    }

    fn emit_many(&mut self, op: Op, operands: &[ValueId]) -> Values {
        let arrays: Option<Vec<_>> = operands.iter().map(|operand| self.scope.known.get(operand).cloned()).collect();
        // The other examples of a batch have the same elements in each argument, but not in the same places.
        let is_batched =
            self.options.transforms.iter().any(|it| matches!(it, Transform::Batch | Transform::LargeBatch));
        let arrays = arrays.filter(|_| operands.is_empty() || !is_batched);
        let arrays = arrays.map(|arrays| evaluate(&op, &arrays).unwrap_or_else(|error| panic!("{error}")));
        let results = self.scope.builder.apply_many(op, operands).expect("what is drawn is well typed");
        self.scope.known.extend(results.iter().copied().zip(arrays.unwrap_or_default()));
        self.scope.read.extend(operands);
        results
    }

    /// Builds a region. It sees none of the values around it.
    pub fn region(&mut self, inputs: &[ArrayType], body: impl FnOnce(&mut Self, &[ValueId]) -> Vec<ValueId>) -> Region {
        let outer = std::mem::take(&mut self.scope);
        let inputs = Vec::from_iter(inputs.iter().map(|ty| self.scope.builder.input(ty.clone())));
        self.scope.pool.extend(&inputs);
        self.depth += 1;
        let outputs = body(self, &inputs);
        self.depth -= 1;
        Arc::new(std::mem::replace(&mut self.scope, outer).builder.finish(&outputs))
    }

    pub fn ty(&self, value: ValueId) -> ArrayType {
        self.scope.builder.ty(value).clone()
    }

    pub fn dtype(&mut self) -> DType {
        self.dice.pick(&self.options.dtypes)
    }

    /// Any value, most often a recent one.
    pub fn operand(&mut self) -> ValueId {
        let pool = self.scope.pool.clone();
        let Some(value) = self.recent(&pool).filter(|_| !self.dice.one_in(15)) else {
            let draw = if self.options.large_matrices { Dice::large_matrix } else { Dice::shape };
            let ty = ArrayType::new(self.dtype(), draw(&mut self.dice, self.options.max_elements));
            return self.fresh(&ty);
        };
        // Everything made of an empty value is empty or constant, so do not dwell on one.
        if self.ty(value).shape.contains(&0) && self.dice.one_in(2) { self.operand() } else { value }
    }

    pub fn recent(&mut self, values: &[ValueId]) -> Option<ValueId> {
        let &last = values.last()?;
        Some(if self.dice.one_in(2) { last } else { self.dice.pick(values) })
    }

    /// A value of this type: one that is there, one made from another, or a new one.
    pub fn operand_like(&mut self, ty: &ArrayType) -> ValueId {
        let alike: Vec<_> = self.scope.pool.iter().copied().filter(|&value| self.ty(value).shape == ty.shape).collect();
        match self.dice.below(10) {
            0..=4 if !alike.is_empty() => {
                let value = self.dice.pick(&alike);
                self.convert(value, ty.dtype)
            }
            5 | 6 if ty.shape.rank() > 0 => {
                let axes: Axes = (0..ty.shape.rank()).filter(|_| self.dice.one_in(2)).collect();
                let part =
                    self.operand_like(&ty.with_shape(axes.iter().map(|&axis| ty.shape[axis]).collect::<Shape>()));
                self.emit(Op::Broadcast { shape: ty.shape.clone(), axes }, &[part])
            }
            7 if !self.scope.pool.is_empty() && self.dice.one_in(2) => {
                let value = self.dice.pick(&self.scope.pool);
                self.fit(value, ty)
            }
            _ => self.fresh(ty),
        }
    }

    /// Converts a value, and cuts or pads its elements to fill another shape.
    pub fn fit(&mut self, value: ValueId, ty: &ArrayType) -> ValueId {
        let (value, shape) = (self.convert(value, ty.dtype), self.ty(value).shape);
        if shape == ty.shape {
            return value;
        }
        let (flat, one) =
            (self.emit(Op::Reshape([shape.numel()].into()), &[value]), self.constant(Scalar::one(ty.dtype)));
        let high = smallvec![ty.shape.numel() as isize - shape.numel() as isize];
        let resized = self.emit(Op::Pad { low: smallvec![0], high, interior: smallvec![0] }, &[flat, one]);
        self.emit(Op::Reshape(ty.shape.clone()), &[resized])
    }

    pub fn convert(&mut self, value: ValueId, dtype: DType) -> ValueId {
        if self.ty(value).dtype == dtype { value } else { self.emit(Op::Convert(dtype), &[value]) }
    }

    pub fn fresh(&mut self, ty: &ArrayType) -> ValueId {
        let tame = !self.dice.one_in(3) || self.options.tame;
        let value = match self.dice.below(16) {
            0 if ty.shape.rank() > 0 => {
                let axis = self.dice.below(ty.shape.rank());
                self.emit(Op::Iota { ty: ty.clone(), axis }, &[])
            }
            choice => {
                let array = match choice {
                    0 | 1 => Array::splat(self.dice.scalar(ty.dtype, tame), &ty.shape),
                    2..=4 => self.dice.strided(ty, tame),
                    _ => self.dice.array(ty, tame),
                };
                self.leaf(array)
            }
        };
        self.scope.pool.insert(0, value);
        self.scope.read.insert(value);
        value
    }

    /// An argument or a constant that holds this array.
    pub fn leaf(&mut self, array: Array) -> ValueId {
        let value = if self.depth > 0 || self.dice.one_in(6) {
            self.constant(array)
        } else {
            let input = self.scope.builder.input(array.ty().clone());
            self.scope.known.insert(input, array.clone());
            self.arguments.push(array);
            input
        };
        self.scope.leaves.insert(value);
        value
    }

    pub fn constant(&mut self, array: impl Into<Array>) -> ValueId {
        self.emit(Op::Constant(array.into()), &[])
    }

    /// A constant of another value's type.
    pub fn full_like(&mut self, like: ValueId, value: f64) -> ValueId {
        let ty = self.ty(like);
        self.constant(Array::splat(Scalar::from_f64(ty.dtype, value), ty.shape))
    }
}
