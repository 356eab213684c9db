//! Batching: from a program for one example to a program for many at once.
//!
//! A value that differs between examples is *mapped*, and has them along a new first axis. Moving an axis there is
//! free, since the compiler chooses layouts.

mod control;
mod indexing;
mod products;
mod rules;

use std::sync::Arc;

use einloom_core::{ArrayType, Axes};

use crate::dependence::Dependence;
use crate::expression::{Emitter, Expr};
use crate::regions::{region, stacked};
use crate::rewrite::replay;
use crate::{Program, Region};

/// The program for `size` examples, of which the marked inputs have one each, and which of its outputs have.
pub fn batch(program: &Program, size: usize, mapped: &[bool]) -> (Program, Vec<bool>) {
    assert_eq!(mapped.len(), program.inputs().len());
    let outputs = Dependence::Any.outputs(program, mapped);
    (Arc::unwrap_or_clone(batch_region(program, size, mapped, &outputs)), outputs)
}

/// As [`batch`], with the marked outputs mapped, whether they need to be or not.
fn batch_region(program: &Program, size: usize, inputs: &[bool], outputs: &[bool]) -> Region {
    let ty =
        |(ty, &mapped): (&ArrayType, &bool)| if mapped { ty.with_shape(stacked(size, &ty.shape)) } else { ty.clone() };
    region(&Vec::from_iter(program.input_types().zip(inputs).map(ty)), |emitter, arguments| {
        let batch = Batch { emitter, size };
        batch.conform(&batch.inline(program, &tagged(arguments, inputs)), outputs)
    })
}

/// What stands for a value of the original program.
#[derive(Clone, Copy)]
struct Value<'e> {
    array: Expr<'e>,
    mapped: bool,
}

fn tagged<'e>(arrays: &[Expr<'e>], mapped: &[bool]) -> Vec<Value<'e>> {
    arrays.iter().zip(mapped).map(|(&array, &mapped)| Value { array, mapped }).collect()
}

fn marks(values: &[Value<'_>]) -> Vec<bool> {
    values.iter().map(|value| value.mapped).collect()
}

fn arrays<'e>(values: &[Value<'e>]) -> Vec<Expr<'e>> {
    values.iter().map(|value| value.array).collect()
}

fn any_mapped(values: &[Value<'_>]) -> bool {
    values.iter().any(|value| value.mapped)
}

/// Where an example's axes lie in a mapped value.
fn shifted(axes: &[usize]) -> Axes {
    axes.iter().map(|axis| axis + 1).collect()
}

/// A batched program under construction.
#[derive(Clone, Copy)]
struct Batch<'e> {
    emitter: &'e Emitter,
    size: usize,
}

impl<'e> Batch<'e> {
    fn inline(self, program: &Program, arguments: &[Value<'e>]) -> Vec<Value<'e>> {
        replay(program, arguments, |instruction, operands| {
            let (op, types) = (&instruction.op, instruction.results.iter().map(|&result| program.ty(result)));
            let mapped = Dependence::Any.results(op, &marks(operands), types.len());
            let results = if !any_mapped(operands) {
                self.emitter.apply_many(op.clone(), &arrays(operands))
            } else if op.is_control() {
                self.control(op, operands, &mapped)
            } else if self.size == 0 {
                types.map(|ty| self.emitter.full(&ty.with_shape(stacked(0, &ty.shape)), 0.0)).collect()
            } else {
                self.primitive(op, operands)
            };
            tagged(&results, &mapped)
        })
    }

    /// The value for each example, repeated if need be.
    fn each(self, Value { array, mapped }: Value<'e>) -> Expr<'e> {
        if mapped { array } else { array.repeat_along(&stacked(self.size, &array.shape()), &[0]) }
    }

    fn all(self, values: &[Value<'e>]) -> Vec<Expr<'e>> {
        values.iter().map(|&value| self.each(value)).collect()
    }

    /// The values, with the marked ones mapped. The marks cover those that already are.
    fn conform(self, values: &[Value<'e>], mapped: &[bool]) -> Vec<Expr<'e>> {
        values.iter().zip(mapped).map(|(&value, &mapped)| if mapped { self.each(value) } else { value.array }).collect()
    }
}
