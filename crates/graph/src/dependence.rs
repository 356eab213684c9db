//! Which values depend on which, through loops and branches too. Transforms ask this before they rewrite a region.

use std::ops::Range;

use einloom_core::ArrayType;

use crate::marks::either;
use crate::rewrite::replay;
use crate::{Derivative, Instruction, Op, Program};

/// Whether values of this type have tangents.
pub(crate) fn is_continuous(ty: &ArrayType) -> bool {
    ty.dtype.real().is_float()
}

/// A way in which a mark spreads from operands to results.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dependence {
    /// To whatever could change with the operand.
    Any,
    /// To whatever a tangent could reach.
    Smooth,
}

impl Dependence {
    /// The outputs that depend on the marked inputs.
    pub(crate) fn outputs(self, program: &Program, inputs: &[bool]) -> Vec<bool> {
        replay(program, inputs, |Instruction { op, results, .. }, operands| {
            let marks = self.results(op, operands, results.len()).into_iter().zip(results);
            marks.map(|(mark, &value)| mark && (self == Dependence::Any || is_continuous(program.ty(value)))).collect()
        })
    }

    /// Which of an op's `count` results depend on the marked operands.
    pub(crate) fn results(self, op: &Op, operands: &[bool], count: usize) -> Vec<bool> {
        match op {
            _ if !operands.contains(&true) => vec![false; count],
            Op::StopGradient => vec![self == Dependence::Any],
            &Op::Scan { ref body, constants, carries, .. } => self.settle(body, operands, constants, carries).1,
            Op::While { condition, body } => {
                let (carried, _) = self.settle(body, operands, 0, count);
                let stops_apart = self.outputs(condition, &carried)[0];
                let changes = body.inputs().iter().zip(body.outputs()).map(|(old, new)| stops_apart && old != new);
                either(&carried, &Vec::from_iter(changes))
            }
            Op::Case(branches) if !operands[0] => {
                let add = |marks: Vec<bool>, branch| either(&marks, &self.outputs(branch, &operands[1..]));
                branches.iter().map(|branch| &**branch).fold(vec![false; count], add)
            }
            Op::Call { body, derivative: Derivative::Checkpoint | Derivative::Recomputation } => {
                self.outputs(body, operands)
            }
            _ => vec![true; count],
        }
    }

    /// The marks on a loop body's inputs and outputs, once they have gone round as often as they can. The first
    /// `carries` outputs feed the inputs from `first` on, and end with the same marks.
    pub(crate) fn settle(
        self,
        body: &Program,
        inputs: &[bool],
        first: usize,
        carries: usize,
    ) -> (Vec<bool>, Vec<bool>) {
        feed_back(inputs, first..first + carries, 0, |inputs| self.outputs(body, inputs))
    }
}

/// Which values' tangents can reach a wanted output. The others need no rule, so a missing one is no error.
pub(crate) fn useful_values(program: &Program, wanted: &[bool]) -> Vec<bool> {
    let mut useful = vec![false; program.value_count()];
    let mark = |useful: &mut [bool], values: &[crate::ValueId], marks: &[bool]| {
        for (&value, &mark) in values.iter().zip(marks) {
            useful[value.index()] |= mark && is_continuous(program.ty(value));
        }
    };
    mark(&mut useful, program.outputs(), wanted);
    for Instruction { op, operands, results } in program.instructions().iter().rev() {
        let results = Vec::from_iter(results.iter().map(|value| useful[value.index()]));
        mark(&mut useful, operands, &useful_operands(op, &results, operands.len()));
    }
    useful
}

/// Which of an op's `count` operands have tangents that can reach the marked results.
pub(crate) fn useful_operands(op: &Op, results: &[bool], count: usize) -> Vec<bool> {
    let inputs = |region: &Program, wanted: &[bool]| {
        let useful = useful_values(region, wanted);
        Vec::from_iter(region.inputs().iter().map(|input| useful[input.index()]))
    };
    let around = |body, first, carries| feed_back(results, 0..carries, first, |wanted| inputs(body, wanted)).1;
    match op {
        _ if !results.contains(&true) => vec![false; count],
        Op::StopGradient => vec![false],
        Op::Scan { body, constants, carries, .. } => around(body, *constants, *carries),
        Op::While { body, .. } => around(body, 0, count),
        Op::Case(branches) => branches.iter().fold(vec![false; count], |marks, branch| {
            either(&marks, &[&[false], &inputs(branch, results)[..]].concat())
        }),
        Op::Call { body, derivative: Derivative::Checkpoint | Derivative::Recomputation } => inputs(body, results),
        _ => vec![true; count],
    }
}

/// Marks `causes[fed]` wherever their effects, from `first` on, are marked, until nothing changes. Gives both lists.
fn feed_back(
    causes: &[bool],
    fed: Range<usize>,
    first: usize,
    effects_of: impl Fn(&[bool]) -> Vec<bool>,
) -> (Vec<bool>, Vec<bool>) {
    let mut causes = causes.to_vec();
    loop {
        let mut effects = effects_of(&causes);
        let carried = either(&causes[fed.clone()], &effects[first..]);
        if carried == causes[fed.clone()] {
            effects[first..][..carried.len()].copy_from_slice(&carried);
            return (causes, effects);
        }
        causes[fed.clone()].copy_from_slice(&carried);
    }
}
