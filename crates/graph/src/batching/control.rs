//! Batched loops, branches and calls.

use einloom_core::DType;

use super::{Batch, Value, arrays, batch_region, marks, tagged};
use crate::dependence::{Dependence, is_continuous};
use crate::expression::Expr;
use crate::regions::{region, stacked, types};
use crate::{Binary, Comparison, Derivative, Op, Program, Region};

impl<'e> Batch<'e> {
    /// The results of an op with a mapped operand, of which the marked ones are mapped.
    pub(super) fn control(self, op: &Op, operands: &[Value<'e>], results: &[bool]) -> Vec<Expr<'e>> {
        let mut mapped = marks(operands);
        let alike = |inputs: &[bool]| op.map_regions(|region| batch_region(region, self.size, inputs, results));
        match op {
            &Op::Scan { constants, carries, .. } => {
                mapped[constants..][..carries].copy_from_slice(&results[..carries]);
                let operands = swap_first_axes(self.conform(operands, &mapped), &mapped, constants + carries);
                swap_first_axes(self.emitter.apply_many(alike(&mapped), &operands), results, carries)
            }
            Op::While { condition, body } => {
                let carried = self.conform(operands, results);
                let op = if Dependence::Any.outputs(condition, results)[0] {
                    self.until_all_stop(condition, body, &carried, results)
                } else {
                    let condition = batch_region(condition, self.size, results, &[false]);
                    Op::While { condition, body: batch_region(body, self.size, results, results) }
                };
                self.emitter.apply_many(op, &carried)
            }
            Op::Case(branches) if mapped[0] => self.every_branch(branches, operands[0].array, &operands[1..]),
            Op::Case(_) => self.emitter.apply_many(alike(&mapped[1..]), &arrays(operands)),
            Op::Call { body, derivative } => {
                let derivative = self.derivative(derivative, &mapped, results);
                let body = batch_region(body, self.size, &mapped, results);
                self.emitter.apply_many(Op::Call { body, derivative }, &arrays(operands))
            }
            _ => unreachable!("{} is not control flow", op.name()),
        }
    }

    /// The loop that runs while any example's condition holds, and leaves the others as they are.
    fn until_all_stop(self, condition: &Program, body: &Program, carried: &[Expr<'e>], mapped: &[bool]) -> Op {
        let (size, carried) = (self.size, types(carried));
        let goes_on = batch_region(condition, size, mapped, &[true]);
        let condition = region(&carried, |emitter, old| vec![fold(Binary::Or, emitter.inline(&goes_on, old)[0])]);
        let body = region(&carried, |emitter, old| {
            let (batch, each) = (Batch { emitter, size }, emitter.inline(&goes_on, old)[0]);
            let mut given = tagged(old, mapped);
            if body.checks_indices() {
                given = batch.only_for(each, &given);
            }
            let new = batch.inline(body, &given);
            let next = |at: usize| match body.inputs()[at] == body.outputs()[at] {
                true => old[at],
                false => choose(each, batch.each(new[at]), old[at]),
            };
            (0..old.len()).map(next).collect()
        });
        Op::While { condition, body }
    }

    /// Runs every branch on every example, and keeps for each the results of its own.
    fn every_branch(self, branches: &[Region], index: Expr<'e>, operands: &[Value<'e>]) -> Vec<Expr<'e>> {
        let last = (branches.len() - 1) as f64;
        let index = index.unless(index.is(Comparison::Lt, 0.0), last).binary(Binary::Min, last);
        let mut results: Vec<Expr<'e>> = Vec::new();
        for (position, branch) in branches.iter().enumerate() {
            let taken = index.is(Comparison::Eq, position as f64);
            // A branch that is not taken may have no finite derivative, and even zero times that must not get out.
            let guard = |&operand: &Value<'e>| match self.each(operand) {
                x if is_continuous(&x.ty()) => {
                    Value { array: choose(taken, x, x.apply(Op::StopGradient, &[])), mapped: true }
                }
                _ => operand,
            };
            let own = match branch.checks_indices() {
                true => self.if_taken(taken, branch, &Vec::from_iter(self.only_for(taken, operands).iter().map(guard))),
                false => self.all(&self.inline(branch, &Vec::from_iter(operands.iter().map(guard)))),
            };
            results = match position {
                0 => own,
                _ => own.into_iter().zip(results).map(|(own, earlier)| choose(taken, own, earlier)).collect(),
            };
        }
        results
    }

    /// The values, with those of a `chosen` example in place of all others', whose own might index out of range.
    fn only_for(self, chosen: Expr<'e>, values: &[Value<'e>]) -> Vec<Value<'e>> {
        if self.size == 0 {
            return values.to_vec();
        }
        let own = self.emitter.indices(&chosen.shape(), 0);
        let sources = chosen.select(own, fold(Binary::Max, chosen.select(own, 0.0)).spread(&own.shape(), &[]));
        let replaced = |x: Expr<'e>| {
            let row = Op::Gather { axes: [0][..].into(), sizes: stacked(1, &x.shape()[1..]) };
            x.apply(row, &[sources]).reshape(x.shape())
        };
        values
            .iter()
            .map(|&value| if value.mapped { Value { array: replaced(value.array), ..value } } else { value })
            .collect()
    }

    /// The branch's results for every example, or zeros if none has `taken` it.
    fn if_taken(self, taken: Expr<'e>, branch: &Program, operands: &[Value<'e>]) -> Vec<Expr<'e>> {
        let run = batch_region(branch, self.size, &marks(operands), &vec![true; branch.outputs().len()]);
        let operands = arrays(operands);
        let pass = region(&types(&operands), |emitter, _| run.output_types().map(|ty| emitter.full(ty, 0.0)).collect());
        let index = fold(Binary::Or, taken).convert(DType::I32);
        self.emitter.apply_many(Op::Case(vec![pass, run]), &[&[index], &operands[..]].concat())
    }

    /// The rule for a batched call whose operands and results have these marks.
    fn derivative(self, derivative: &Derivative, operands: &[bool], results: &[bool]) -> Derivative {
        match derivative {
            &Derivative::Forward { captured, ref rule } => {
                let inputs = [operands, results, &operands[captured..]].concat();
                Derivative::Forward { captured, rule: batch_region(rule, self.size, &inputs, results) }
            }
            &Derivative::Backward { captured, ref rule } => {
                let (inputs, arguments) = ([operands, results, results].concat(), &operands[captured..]);
                let each = batch_region(rule, self.size, &inputs, &vec![true; arguments.len()]);
                // What the examples share gets the sum of their cotangents.
                let rule = region(&Vec::from_iter(each.input_types().cloned()), |emitter, inputs| {
                    let cotangents = emitter.inline(&each, inputs).into_iter().zip(arguments);
                    cotangents
                        .map(|(cotangent, &mapped)| if mapped { cotangent } else { cotangent.sum(&[0]) })
                        .collect()
                });
                Derivative::Backward { captured, rule }
            }
            // What is left of these after reverse mode gives zeros, and has no use for its rule.
            Derivative::Transpose(_) => Derivative::Plain,
            Derivative::Plain | Derivative::Checkpoint | Derivative::Recomputation | Derivative::TooDeep => {
                derivative.clone()
            }
        }
    }
}

/// Folds a scalar of each example into one, from zero.
fn fold(function: Binary, each: Expr<'_>) -> Expr<'_> {
    let combiner = Program::combiner(function, each.dtype());
    each.apply(Op::Reduce { axes: [0][..].into(), combiner }, &[each.scalar(0.0)])
}

/// Chooses between two mapped values, with a condition for each example.
fn choose<'e>(condition: Expr<'e>, on_true: Expr<'e>, on_false: Expr<'e>) -> Expr<'e> {
    condition.spread(&on_true.shape(), &[0]).select(on_true, on_false)
}

/// Makes the examples and the steps trade places in the mapped sequences, which come from `first` on.
fn swap_first_axes<'e>(mut arrays: Vec<Expr<'e>>, mapped: &[bool], first: usize) -> Vec<Expr<'e>> {
    for (array, _) in arrays.iter_mut().zip(mapped).skip(first).filter(|(_, mapped)| **mapped) {
        *array = array.move_axis(0, 1);
    }
    arrays
}
