//! Random loops that update large carries in place: reads beside writes, selects and branches around them, sparse sums,
//! nested loops, arrays that trade places, and scalars of every dtype.

use einloom_core::{Array, ArrayType, Axes, DType, Scalar, Shape};
use einloom_graph::{Binary, Comparison, Op, Program, Region, ValueId, Values};
use smallvec::smallvec;

use crate::generator::Generator;

/// How deeply loops and branches nest.
const MAX_DEPTH: usize = 3;
/// A *state* is an `i32` that counts the turns, two arrays of one type, and some scalars from here on.
const SCALARS: usize = 3;

impl Generator<'_> {
    pub(crate) fn updating_loop(&mut self) -> Option<Values> {
        let row = self.dice.pick(&[&[][..], &[], &[1], &[3], &[8], &[17], &[2, 5]]);
        let most = Some(self.room(row)).filter(|&most| most >= 4 && self.depth == 0)?;
        let ty = ArrayType::new(self.dtype(), [&[self.dice.within(most / 4 + 3..=most)], row].concat());
        let mut state = vec![self.constant(Scalar::new(0))];
        for _ in 1..SCALARS {
            state.push(if self.dice.one_in(4) { self.constant(Array::zeros(ty.clone())) } else { self.fresh(&ty) });
        }
        for _ in 0..self.dice.within(1..=3) {
            let dtype = self.dtype();
            state.push(self.fresh(&ArrayType::scalar(dtype)));
        }
        // Outside a loop, the same steps update donated arguments.
        Some(if self.dice.one_in(5) { self.steps(&state) } else { self.looped(&state) }[1..].into())
    }

    fn looped(&mut self, given: &[ValueId]) -> Values {
        let state = [&[self.constant(Scalar::new(0))], &given[1..]].concat();
        let (types, turns) = (self.types(&state), self.dice.pick(&[0, 1, 2, 3, 3, 4, 5]));
        let body = self.region(&types, |region, inputs| {
            let next = region.steps(inputs);
            [&[region.with_constant(Binary::Add, inputs[0], 1.0)], &next[1..]].concat()
        });
        let condition = self.region(&types, |region, inputs| {
            let limit = region.full_like(inputs[0], turns as f64);
            let counts = region.emit(Op::Compare(Comparison::Lt), &[inputs[0], limit]);
            let goes_on = if region.dice.one_in(2) { counts } else { region.predicate(inputs) };
            vec![if goes_on == counts { counts } else { region.emit(Op::Binary(Binary::And), &[counts, goes_on]) }]
        });
        let op = match self.dice.one_in(3) {
            true => Op::While { condition, body },
            false => Op::Scan { body, length: turns, constants: 0, carries: state.len(), direction: self.direction() },
        };
        let mut results = self.try_many(op, &state).expect("a loop keeps its types");
        results[0] = given[0];
        results
    }

    /// A state some steps later. Each may read the arrays of any state before it.
    fn steps(&mut self, given: &[ValueId]) -> Values {
        let (mut state, mut versions) = (Values::from(given), given[1..SCALARS].to_vec());
        for _ in 0..self.dice.within(1..=4) {
            let (array, scalar) = (self.dice.within(1..=2), self.dice.within(SCALARS..=state.len() - 1));
            match self.dice.below(if self.depth < MAX_DEPTH { 14 } else { 11 }) {
                0..=2 => state[array] = self.written(state[array], &state, &versions),
                3..=5 => {
                    let cell = self.read(&versions, &state, &Shape::scalar(), 1);
                    let cell = self.fit(cell, &self.ty(state[scalar]));
                    state[scalar] = self.emit(Op::Binary(Binary::Add), &[state[scalar], cell]);
                }
                6 | 7 => state[array] = self.selected(state[array], &state, &versions),
                8 | 9 => {
                    let terms = [state[array], self.sparse(&state, &versions)];
                    let terms = self.dice.pick(&[terms, [terms[1], terms[0]]]);
                    state[array] = self.emit(Op::Binary(Binary::Add), &terms);
                }
                10 if self.dice.one_in(2) => state.swap(1, 2),
                10 => state[array] = self.arithmetic(state[array]),
                11 => state = self.looped(&state),
                _ => {
                    state =
                        self.branched(&state, |region, inputs| region.steps(inputs).to_vec(), |_, same| same.to_vec())
                }
            }
            versions.extend(&state[1..SCALARS]);
        }
        state
    }

    /// A case of two or three branches, of which some are `idle`.
    fn branched(&mut self, state: &[ValueId], busy: Branch<Self>, idle: Branch<Self>) -> Values {
        let (types, count) = (self.types(state), self.dice.within(2..=3));
        let mut branches: Vec<Region> = Vec::new();
        for _ in 0..count {
            let body = self.dice.pick(&[busy, busy, idle]);
            branches.push(self.region(&types, body));
        }
        let index = self.position(state, &Shape::scalar(), 1);
        let operands = [&[self.convert(index, DType::I32)], state].concat();
        self.try_many(Op::Case(branches), &operands).expect("the branches agree")
    }

    /// One of two versions of an array, chosen as a whole, by rows, or cell by cell.
    fn selected(&mut self, array: ValueId, state: &[ValueId], versions: &[ValueId]) -> ValueId {
        let (mut sides, ty) = ([array; 2], self.ty(array).with_dtype(DType::Bool));
        for _ in 0..self.dice.within(1..=3) {
            let side = self.dice.below(2);
            sides[side] = self.written(sides[side], state, &[versions, &sides].concat());
        }
        let uniform = [self.predicate(state)];
        let uniform = self.emit(Op::Broadcast { shape: ty.shape.clone(), axes: Axes::new() }, &uniform);
        let condition = if self.dice.one_in(3) { self.operand_like(&ty) } else { uniform };
        self.emit(Op::Select, &[condition, sides[0], sides[1]])
    }

    /// An array that is zero outside one window, so that adding it gives the same in any order.
    fn sparse(&mut self, state: &[ValueId], versions: &[ValueId]) -> ValueId {
        let (ty, one) = (self.ty(state[1]), Shape::scalar());
        let (zeros, window) = (self.full_like(state[1], 0.0), self.read(versions, state, &one, 1));
        match self.dice.below(if self.depth < MAX_DEPTH { 4 } else { 3 }) {
            0 => {
                let along_rows = |amount: usize| (0..ty.shape.rank()).map(move |axis| amount * usize::from(axis == 0));
                let (before, zero) = (self.dice.below(3), self.constant(Scalar::zero(ty.dtype)));
                let [low, high] =
                    [before, ty.shape[0] - 1 - before].map(|it| along_rows(it).map(|it| it as isize).collect());
                self.emit(Op::Pad { low, high, interior: along_rows(0).collect() }, &[window, zero])
            }
            3 => {
                let busy: Branch<Self> = |region, inputs| vec![region.sparse(inputs, &inputs[1..SCALARS])];
                self.branched(state, busy, |region, inputs| vec![region.full_like(inputs[1], 0.0)])[0]
            }
            choice => {
                let combiner =
                    [Program::replacement(ty.dtype), Program::combiner(Binary::Add, ty.dtype)][choice - 1].clone();
                let start = self.position(state, &one, ty.shape[0] - 1);
                self.emit(Op::Scatter { axes: smallvec![0], combiner }, &[zeros, start, window])
            }
        }
    }

    /// An array with a few rows changed to what was read. Only one window is ever added, for the same reason.
    fn written(&mut self, array: ValueId, state: &[ValueId], versions: &[ValueId]) -> ValueId {
        let (ty, rows) = (self.ty(array), self.dice.within(1..=2));
        let batch = if self.dice.one_in(4) { Shape::from([2]) } else { Shape::scalar() };
        let windows = self.read(versions, state, &batch, rows);
        let windows = if self.dice.one_in(3) { windows } else { self.arithmetic(windows) };
        let adds = batch.rank() == 0 && self.dice.one_in(3);
        let combiner = if adds { Program::combiner(Binary::Add, ty.dtype) } else { Program::replacement(ty.dtype) };
        let starts = self.position(state, &batch, ty.shape[0] - rows);
        self.emit(Op::Scatter { axes: smallvec![0], combiner }, &[array, starts, windows])
    }

    /// Windows of so many rows of some version.
    fn read(&mut self, versions: &[ValueId], state: &[ValueId], batch: &Shape, rows: usize) -> ValueId {
        let version = self.dice.pick(versions);
        let shape = self.ty(version).shape;
        let starts = self.position(state, batch, shape[0] - rows);
        self.emit(Op::Gather { axes: smallvec![0], sizes: [&[rows], &shape[1..]].concat().into() }, &[version, starts])
    }

    /// Integers that are mostly among the first few, so that reads and writes meet, and seldom up to `last`.
    fn position(&mut self, state: &[ValueId], batch: &Shape, last: usize) -> ValueId {
        let scalar = match self.dice.below(6) {
            0 => return self.indices(batch, last),
            1 => return self.indices(batch, last.min(3)),
            2 => self.dice.pick(&state[SCALARS..]),
            _ => state[0],
        };
        let (scalar, shift) = (self.convert(scalar, DType::I32), self.dice.signed(-1..=1));
        let position = self.with_constant(Binary::Add, scalar, shift as f64);
        self.emit(Op::Broadcast { shape: batch.clone(), axes: Axes::new() }, &[position])
    }

    fn predicate(&mut self, state: &[ValueId]) -> ValueId {
        let position = self.position(state, &Shape::scalar(), 2);
        self.convert(position, DType::Bool)
    }
}

/// What a branch makes of a state.
type Branch<G> = fn(&mut G, &[ValueId]) -> Vec<ValueId>;
