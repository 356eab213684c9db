//! Random loops, branches and calls.

use einloom_core::{ArrayType, DType, Scalar, Shape};
use einloom_graph::{Binary, Comparison, Derivative, Op, ValueId, Values};

use crate::generator::Generator;

/// How deeply loops and branches nest.
const MAX_DEPTH: usize = 2;

impl Generator<'_> {
    pub(crate) fn control(&mut self, x: ValueId) -> Option<Values> {
        if self.depth >= MAX_DEPTH {
            return None;
        }
        let mut operands = vec![x];
        for _ in 0..self.dice.below(3) {
            // Operands of one type may trade places, which a back end's buffers must survive.
            operands.push(if self.dice.one_in(2) { self.operand_like(&self.ty(x)) } else { self.operand() });
        }
        match self.dice.below(3) {
            0 => self.repeat(operands),
            1 => self.branch(operands),
            _ => self.scan(operands),
        }
    }

    pub(crate) fn call(&mut self, x: ValueId) -> Option<Values> {
        if self.depth >= MAX_DEPTH {
            return None;
        }
        let operands = [x, self.operand()];
        let types = self.types(&operands);
        let body = self.region(&types, |region, _| region.body(&types));
        // With results of the operands' types, one rule serves either way: it scales each slope by an operand.
        let rule = self.region(&[&types[..], &types, &types].concat(), |region, inputs| {
            (0..2).map(|at| region.emit(Op::Binary(Binary::Mul), &[inputs[at], inputs[4 + at]])).collect()
        });
        let derivative = match self.dice.below(6) {
            0 => Derivative::Plain,
            1 => Derivative::Forward { captured: 0, rule },
            2 => Derivative::Backward { captured: 0, rule },
            _ => Derivative::Checkpoint,
        };
        self.try_many(Op::Call { body, derivative }, &operands)
    }

    fn repeat(&mut self, mut carried: Vec<ValueId>) -> Option<Values> {
        let (counter, start) = (self.dice.within(0..=carried.len()), self.dice.signed(-1..=1) as i32);
        carried.insert(counter, self.leaf(Scalar::new(start).into()));
        let types = self.types(&carried);
        let condition = self.region(&types, |region, inputs| {
            let limit = region.dice.within(0..=3) as f64;
            let limit = region.full_like(inputs[counter], limit);
            vec![region.emit(Op::Compare(Comparison::Lt), &[inputs[counter], limit])]
        });
        let body = self.region(&types, |region, inputs| {
            let mut outputs = region.body(&types);
            outputs[counter] = region.with_constant(Binary::Add, inputs[counter], 1.0);
            outputs
        });
        self.try_many(Op::While { condition, body }, &carried)
    }

    fn branch(&mut self, mut operands: Vec<ValueId>) -> Option<Values> {
        let (types, count) = (self.types(&operands), self.dice.within(1..=3));
        let results: Vec<_> = (0..self.dice.within(1..=2)).map(|_| self.dice.pick(&types)).collect();
        let branches = (0..count).map(|_| self.region(&types, |region, _| region.body(&results))).collect();
        let index = self.indices(&Shape::scalar(), count - 1);
        operands.insert(0, self.convert(index, DType::I32));
        self.try_many(Op::Case(branches), &operands)
    }

    fn scan(&mut self, mut operands: Vec<ValueId>) -> Option<Values> {
        let (length, direction) = (self.dice.pick(&[0, 1, 2, 2, 3, 3, 4, 5]), self.direction());
        let constants = self.dice.within(0..=operands.len());
        let (mut inputs, carries) = (self.types(&operands), operands.len() - constants);
        let mut results = inputs[constants..].to_vec();
        let row = |generator: &mut Self| {
            let like = generator.dice.pick(&inputs);
            let fits = generator.room(&like.shape) >= length;
            if fits { like } else { like.with_shape(generator.dice.shape(generator.room(&[length]))) }
        };
        results.extend((0..self.dice.within(usize::from(carries == 0)..=2)).map(|_| row(self)));
        let slices: Vec<_> = (0..self.dice.below(3)).map(|_| row(self)).collect();
        operands.extend(slices.iter().map(|ty| self.operand_like(&ty.with_shape([&[length], &ty.shape[..]].concat()))));
        inputs.extend(slices);
        let body = self.region(&inputs, |region, _| region.body(&results));
        self.try_many(Op::Scan { body, length, constants, carries, direction }, &operands)
    }

    /// Takes a few steps, and makes results of these types from them.
    fn body(&mut self, results: &[ArrayType]) -> Vec<ValueId> {
        let steps = self.dice.within(0..=3);
        self.grow(steps);
        let result = |ty: &ArrayType| {
            let pool = self.scope.pool.clone();
            let alike: Vec<_> = pool.iter().copied().filter(|&value| self.ty(value) == *ty).collect();
            let choices = if alike.is_empty() || self.dice.one_in(4) { &pool } else { &alike };
            let value = self.recent(choices).expect("a body has inputs");
            let value = self.fit(value, ty);
            if self.dice.one_in(2) { self.arithmetic(value) } else { value }
        };
        results.iter().map(result).collect()
    }

    pub(crate) fn types(&self, values: &[ValueId]) -> Vec<ArrayType> {
        values.iter().map(|&value| self.ty(value)).collect()
    }
}
