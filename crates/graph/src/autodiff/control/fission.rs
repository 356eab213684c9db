//! Cuts each loop, branch and checkpoint that mixes early and late values into an early one and a late one.

use std::sync::Arc;

use crate::autodiff::partial::{Split, hoist, split};
use crate::dependence::Dependence;
use crate::expression::{Emitter, Expr};
use crate::marks::{count, marked, merged, not};
use crate::regions::{region, row_types, scan_groups, types};
use crate::rewrite::replay;
use crate::{Derivative, Direction, Op, Program, Region};

/// An equal program in which every result of an instruction that reads a late value is late.
pub(in crate::autodiff) fn separate(program: &Program, late: &[bool]) -> Region {
    region(&Vec::from_iter(program.input_types().cloned()), |emitter, inputs| {
        let inputs = Vec::from_iter(inputs.iter().copied().zip(late.iter().copied()));
        let outputs = replay(program, &inputs, |instruction, operands| {
            let (op, (operands, late)) = (&instruction.op, operands.iter().copied().unzip::<_, _, Vec<_>, Vec<_>>());
            let late_results = Dependence::Any.results(op, &late, instruction.results.len());
            let mixed = Mixed { emitter, operands: &operands, late: &late, late_results: &late_results };
            let results = late.contains(&true).then(|| mixed.separate(op)).flatten();
            let results = results.unwrap_or_else(|| emitter.apply_many(op.clone(), &operands));
            results.into_iter().zip(late_results).collect()
        });
        outputs.into_iter().map(|(output, _)| output).collect()
    })
}

/// An instruction with a late operand.
struct Mixed<'a, 'e> {
    emitter: &'e Emitter,
    operands: &'a [Expr<'e>],
    late: &'a [bool],
    late_results: &'a [bool],
}

/// The early results and the late ones.
type Parts<'e> = (Vec<Expr<'e>>, Vec<Expr<'e>>);

impl<'e> Mixed<'_, 'e> {
    fn separate(&self, op: &Op) -> Option<Vec<Expr<'e>>> {
        let (early, late) = match *op {
            Op::Scan { ref body, length, constants, carries, direction } => {
                self.scan(body, length, constants, carries, direction)
            }
            Op::While { ref condition, ref body } => {
                let whole = self.emitter.apply_many(op.clone(), self.operands);
                (self.early_loop(condition, body), marked(&whole, self.late_results))
            }
            Op::Case(ref branches) if !self.late[0] => self.case(branches),
            Op::Call { ref body, derivative: Derivative::Checkpoint | Derivative::Recomputation } => {
                self.checkpoint(body)
            }
            _ => return None,
        };
        Some(merged(self.late_results, late, early))
    }

    /// The early scan stacks the residuals for the late one, but for those that are the same at every step.
    fn scan(&self, body: &Program, length: usize, constants: usize, carries: usize, direction: Direction) -> Parts<'e> {
        let mut late = self.late.to_vec();
        late[constants..][..carries].copy_from_slice(&self.late_results[..carries]);
        let at_hand = Vec::from_iter((0..late.len()).map(|at| !(constants..constants + carries).contains(&at)));
        let Split { known, unknown } = split(body, &late, self.late_results, Some(&at_hand));
        let (operands, early) = (scan_groups(self.operands, constants, carries), not(&late));
        let early = scan_groups(&early, constants, carries);
        let early_operands = [0, 1, 2].map(|group| marked(operands[group], early[group]));

        let results = self.early_count();
        let steps = Vec::from_iter((0..known.inputs().len()).map(|at| at >= early_operands[0].len()));
        let mut varies = Dependence::Any.outputs(&known, &steps);
        varies[..results].fill(true);
        // Nothing leaves a loop that never runs, since outside it would run, and might fail on an index.
        let runs = length > 0;
        varies.iter_mut().for_each(|varies| *varies |= !runs);
        let before_loop = split(&known, &steps, &varies, None).known_alone(&varies);
        let invariants = self.emitter.inline(&before_loop, &early_operands[0]);
        let step = known.with_outputs(&varies);
        let mut early_results =
            self.emitter.scan(length, direction, early_operands.each_ref().map(Vec::as_slice), |emitter, inputs| {
                emitter.inline(&step, &inputs.concat())
            });
        let stacks = early_results.split_off(results);

        let [fixed, carried, sequences] =
            [[&invariants, operands[0]].concat(), marked(operands[1], &not(early[1])), [&stacks, operands[2]].concat()];
        let step = region(&[types(&fixed), types(&carried), row_types(&sequences)].concat(), |emitter, inputs| {
            let [fixed, carried, rows] = scan_groups(inputs, fixed.len(), carried.len());
            let ((invariants, fixed), (stored, rows)) = (fixed.split_at(invariants.len()), rows.split_at(stacks.len()));
            let residuals = merged(&varies[results..], stored.to_vec(), invariants.to_vec());
            emitter.inline(&unknown, &[&residuals, fixed, carried, rows].concat())
        });
        // What every step does to a weight's tangent goes in front of the loop, and so its transpose goes after.
        let (fixed, step) = match runs.then(|| hoist(&step, fixed.len())) {
            Some(Split { known, unknown }) => (self.emitter.inline(&known, &fixed), Arc::new(unknown)),
            None => (fixed, step),
        };
        let late_results = self.emitter.scan(length, direction, [&fixed, &carried, &sequences], |emitter, inputs| {
            emitter.inline(&step, &inputs.concat())
        });
        (early_results, late_results)
    }

    /// A loop of unknown length cannot keep residuals, so the late one is the whole loop again.
    fn early_loop(&self, condition: &Program, body: &Program) -> Vec<Expr<'e>> {
        let (late, operands) = (self.late_results, marked(self.operands, &not(self.late_results)));
        if operands.is_empty() || Dependence::Any.outputs(condition, late)[0] {
            // Only what the body passes on unchanged is early.
            return operands;
        }
        let [condition, body] = [(condition, &[false][..]), (body, late)]
            .map(|(region, outputs)| Arc::new(split(region, late, outputs, None).known_alone(outputs)));
        self.emitter.apply_many(Op::While { condition, body }, &operands)
    }

    /// The early case gives the residuals of every branch, with zeros for those that it did not take.
    fn case(&self, branches: &[Region]) -> Parts<'e> {
        let (index, operands, late, results) =
            (self.operands[0], &self.operands[1..], &self.late[1..], self.early_count());
        let at_hand = vec![true; late.len()];
        let splits =
            Vec::from_iter(branches.iter().map(|branch| split(branch, late, self.late_results, Some(&at_hand))));
        let (mut slots, mut places) = (Vec::new(), Vec::new());
        for Split { known, .. } in &splits {
            let first = slots.len();
            slots.extend(known.output_types().skip(results).cloned());
            places.push(first..slots.len());
        }

        let early_operands = marked(operands, &not(late));
        let early_branches = splits.iter().zip(&places).map(|(Split { known, .. }, place)| {
            region(&types(&early_operands), |emitter, inputs| {
                let mut outputs = emitter.inline(known, inputs);
                let zeros = |ty| emitter.full(ty, 0.0);
                outputs.splice(results..results, slots[..place.start].iter().map(zeros));
                outputs.extend(slots[place.end..].iter().map(zeros));
                outputs
            })
        });
        let mut early =
            self.emitter.apply_many(Op::Case(early_branches.collect()), &[&[index], &early_operands[..]].concat());

        let late_operands = [&early.split_off(results), operands].concat();
        let late_branches = splits.iter().zip(&places).map(|(Split { unknown, .. }, place)| {
            region(&types(&late_operands), |emitter, inputs| {
                emitter.inline(unknown, &[&inputs[place.clone()], &inputs[slots.len()..]].concat())
            })
        });
        (early, self.emitter.apply_many(Op::Case(late_branches.collect()), &[&[index], &late_operands[..]].concat()))
    }

    /// The late part starts again from the operands, so nothing else is kept for it.
    fn checkpoint(&self, body: &Program) -> Parts<'e> {
        let known = split(body, self.late, self.late_results, None).known_alone(self.late_results);
        let again =
            Op::Call { body: Arc::new(body.with_outputs(self.late_results)), derivative: Derivative::Recomputation };
        (
            self.emitter.inline(&known, &marked(self.operands, &not(self.late))),
            self.emitter.apply_many(again, self.operands),
        )
    }

    fn early_count(&self) -> usize {
        self.late_results.len() - count(self.late_results)
    }
}
