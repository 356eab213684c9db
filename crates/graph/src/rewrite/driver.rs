//! What the passes share: walking one program while building another.

use std::borrow::Cow;
use std::sync::Arc;

use einloom_core::{Array, ArrayType};

use crate::expression::{Emitter, Expr};
use crate::{Builder, Instruction, Op, Program, ValueId, Values};

/// Runs `step` on each instruction and whatever stands for its operands, and gives what stands for the outputs.
pub fn replay<V: Copy>(program: &Program, inputs: &[V], mut step: impl FnMut(&Instruction, &[V]) -> Vec<V>) -> Vec<V> {
    let mut table = vec![None; program.value_count()];
    let define = |table: &mut [Option<V>], values: &[ValueId], standing: &[V]| {
        values.iter().zip(standing).for_each(|(value, &standing)| table[value.index()] = Some(standing));
    };
    let read = |table: &[Option<V>], values: &[ValueId]| -> Vec<V> {
        values.iter().map(|value| table[value.index()].expect("a value is defined before it is read")).collect()
    };
    define(&mut table, program.inputs(), inputs);
    for instruction in program.instructions() {
        let results = step(instruction, &read(&table, &instruction.operands));
        define(&mut table, &instruction.results, &results);
    }
    read(&table, program.outputs())
}

/// From an instruction of a program, and its operands, to what stands for its results, if it is to be replaced.
pub(super) type Rule<'a> = &'a dyn for<'e> Fn(&Program, &Instruction, &[Expr<'e>]) -> Option<Vec<Expr<'e>>>;

/// A program with `rule` applied to the ops that `concerns` holds of, in its regions too. It leaves dead code.
pub(super) fn expand<'p>(program: &'p Program, concerns: &dyn Fn(&Op) -> bool, rule: Rule<'_>) -> Cow<'p, Program> {
    if !has(program, concerns) {
        return Cow::Borrowed(program);
    }
    let emitter = Emitter::default();
    let inputs = Vec::from_iter(program.input_types().map(|ty| emitter.input(ty)));
    let outputs = replay(program, &inputs, |instruction, operands| {
        concerns(&instruction.op).then(|| rule(program, instruction, operands)).flatten().unwrap_or_else(|| {
            let op = instruction.op.map_regions(|region| Arc::new(expand(region, concerns, rule).into_owned()));
            emitter.apply_many(op, operands)
        })
    });
    Cow::Owned(emitter.finish(&outputs))
}

/// Whether a program, or any region in it, has an op that `concerns` holds of.
pub(super) fn has(program: &Program, concerns: &dyn Fn(&Op) -> bool) -> bool {
    let mut ops = program.instructions().iter().map(|instruction| &instruction.op);
    ops.any(|op| concerns(op) || op.regions().into_iter().any(|region| has(region, concerns)))
}

/// A rewrite of a well-typed program is well typed, so here a broken shape rule is a bug and not an error.
impl Builder {
    pub(crate) fn inputs<'a>(&mut self, types: impl IntoIterator<Item = &'a ArrayType>) -> Vec<ValueId> {
        types.into_iter().map(|ty| self.input(ty.clone())).collect()
    }

    pub(crate) fn emit(&mut self, op: Op, operands: &[ValueId]) -> ValueId {
        self.emit_many(op, operands)[0]
    }

    pub(crate) fn emit_many(&mut self, op: Op, operands: &[ValueId]) -> Values {
        self.apply_many(op, operands).unwrap_or_else(|error| panic!("a rewrite broke a shape rule: {error}"))
    }

    pub(crate) fn zeros(&mut self, ty: &ArrayType) -> ValueId {
        self.constant(Array::zeros(ty.clone()))
    }
}
