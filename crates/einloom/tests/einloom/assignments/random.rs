//! Seeded random routines give the same values compiled as on the sequential evaluator. Indices are drawn blindly, so
//! the proofs decide which statements stay.
//!
//! `EINLOOM_TEST_SEEDS=START..END` runs other seeds than the quick slice.

use einloom::ArrayLike;
use einloom::assignments::{Array, Binary, Bindings, Expression, Fetch, Index, Loop, Statement, Symbol};
use einloom::prelude::*;
use einloom::settings::{Device, Settings};
use einloom_testing::{Dice, seeds};

const EXTENTS: [usize; 8] = [1, 2, 3, 5, 8, 9, 17, 35];
/// The most points in a statement's loops.
const POINTS: usize = 6000;

struct Generator {
    dice: Dice,
    dtype: DType,
    arrays: Vec<Array>,
    symbols: Vec<(Symbol, usize)>,
    /// Those of the statement at hand, with their bounds.
    loops: Vec<(Loop, usize)>,
}

impl Generator {
    fn symbol(&mut self, greatest: usize) -> Symbol {
        self.symbols.push((Symbol::up_to("s", greatest), greatest));
        self.symbols[self.symbols.len() - 1].0
    }

    /// A loop of this bound: one of the statement's, or a new one while there is room.
    fn counter(&mut self, bound: usize) -> Index {
        let known = Vec::from_iter(self.loops.iter().filter(|each| each.1 == bound).map(|each| each.0));
        let full = self.loops.iter().map(|each| each.1).product::<usize>() * bound > POINTS || self.loops.len() > 5;
        if full || !known.is_empty() && !self.dice.one_in(3) {
            return if known.is_empty() { 0.into() } else { self.dice.pick(&known).into() };
        }
        let extent: Index = if self.dice.one_in(5) { self.symbol(bound).into() } else { bound.into() };
        self.loops.push((Loop::new("i", extent), bound));
        self.loops[self.loops.len() - 1].0.into()
    }

    fn index(&mut self, extent: usize) -> Index {
        let (part, stride) = (self.dice.within(1..=extent), self.dice.within(1..=3));
        match self.dice.below(14) {
            0 => (part - 1).into(),
            1 => self.symbol(extent - 1).into(),
            2 => -self.counter(extent) + extent - 1,
            3 => self.counter(part) + self.symbol(extent - part),
            4 => self.counter((extent - part) / stride + 1) * stride + self.counter(part),
            5 => self.counter(part) * self.dice.signed(-2..=2) + self.dice.signed(-2..=4),
            _ => self.counter(extent),
        }
    }

    fn projection(&mut self, array: &Array) -> Vec<Index> {
        array.shape().iter().map(|&extent| self.index(extent)).collect()
    }

    fn array(&mut self) -> Array {
        if self.arrays.is_empty() || self.dice.one_in(3) {
            let mut shape = Vec::from_iter((0..self.dice.below(4)).map(|_| self.dice.pick(&EXTENTS)));
            shape.truncate(if shape.iter().product::<usize>() > POINTS { 2 } else { 3 });
            self.arrays.push(Array::new("a", self.dtype, shape));
            return self.arrays[self.arrays.len() - 1].clone();
        }
        self.dice.pick(&self.arrays)
    }

    fn operand(&mut self) -> Expression {
        let array = self.array();
        let (cell, extent) = (self.projection(&array), self.dice.pick(&EXTENTS));
        match self.dice.below(10) {
            0 => Expression::index(self.index(extent)).cast(self.dtype),
            1 | 2 => array.at_or(Vec::from_iter(cell.into_iter().map(|index| index + self.dice.signed(-2..=2))), 2),
            3 => array.merge_buffer().at(cell),
            _ => array.at(cell),
        }
    }

    fn statement(&mut self) -> Statement {
        self.loops.clear();
        let target = self.array();
        let (cell, mut value) = (self.projection(&target), self.operand());
        for _ in 0..self.dice.below(3) {
            value = value.binary(self.dice.pick(&[Binary::Mul, Binary::Mul, Binary::Sub, Binary::Max]), self.operand());
        }
        // Floats stay small integers, which any order of summing gets exactly.
        let last = if self.dtype.is_float() { Binary::Add } else { Binary::Mul };
        let fold = self.dice.pick(&[Binary::Add, Binary::Add, Binary::Max, Binary::Min, last]);
        let statement = match self.dice.below(8) {
            0 => {
                self.arrays.push(Array::new("batches", self.dtype, [&[3], &target.shape()[..]].concat()));
                let batch = self.symbol(2);
                target.fetch(Fetch::slice(&self.arrays[self.arrays.len() - 1], batch))
            }
            1 | 2 => target.assign(cell, value),
            3 | 4 => target.accumulate(cell, fold, value),
            _ => target.accumulate(cell, fold, value).initialize_neutral(),
        };
        if !self.dtype.is_float() {
            return statement;
        }
        let all = Vec::from_iter(target.shape().iter().map(|&extent| Loop::new("j", extent)));
        let small = target.at(all.clone()).binary(Binary::Max, -999).binary(Binary::Min, 999).binary(Binary::Rem, 3);
        Statement::sequential([statement, target.assign(all, small)])
    }

    fn bindings(&mut self) -> Bindings {
        let mut bindings = Bindings::new();
        for array in self.arrays.iter().flat_map(|array| [array.clone(), array.merge_buffer()]) {
            let cells = Vec::from_iter((0..array.shape().numel()).map(|_| self.dice.signed(-2..=2) as i32));
            bindings.set(&array, Tensor::from_slice(array.shape(), &cells).cast(self.dtype));
        }
        for &(symbol, greatest) in &self.symbols {
            let any = self.dice.within(0..=greatest);
            bindings.set_symbol(symbol, self.dice.pick(&[0, any, any, greatest, greatest]));
        }
        bindings
    }
}

#[test]
fn random_routines_match_the_evaluator() {
    let reference = || Settings::new().device(Device::Reference);
    for seed in seeds(60) {
        let mut dice = Dice(seed);
        let dtype = dice.pick(&[DType::I32, DType::I32, DType::I8, DType::I64, DType::F32, DType::F64]);
        let mut generator = Generator { dice, dtype, arrays: Vec::new(), symbols: Vec::new(), loops: Vec::new() };
        let proved = |statement: &Statement| reference().scope(|| statement.compile().is_ok());
        let statement = Statement::sequential(std::iter::repeat_with(|| generator.statement()).filter(proved).take(3));
        let (routine, bindings) = (statement.compile().unwrap(), generator.bindings());
        reference().scope(|| generator.arrays.iter().for_each(|array| _ = bindings[array].evaluate()));

        let (mut expected, mut found) = (bindings.clone(), bindings);
        reference().scope(|| routine.run(&mut expected)).unwrap();
        routine.run(&mut found).unwrap();
        for array in &generator.arrays {
            // An infinite neutral element may meet a zero.
            let (x, y) = (&found[array], &expected[array]);
            let same = reference().scope(|| (x.eq(y) | (x.ne(x) & y.ne(y))).all(..).item::<bool>());
            let name = statement.identifier(array);
            assert!(same.unwrap(), "seed {seed}: {name:?} differs in {dtype}, with {:?}\n{routine}", generator.symbols);
        }
    }
}
