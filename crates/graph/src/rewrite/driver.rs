//! What the passes share: walking one program while building another.

use einloom_core::{Array, ArrayType};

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
