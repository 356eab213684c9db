//! Sums over the steps of a scan, such as the gradient of a weight that every step uses.
//!
//! A sum is as large as its weight, and adding to all of it at every step can cost more than the step. So a product
//! becomes one large product after the loop. Scatters are left to [`scatter_sparse_sums`](crate::rewrite::scatter_sparse_sums).

use crate::expression::{Emitter, Expr};
use crate::regions::scan_groups;
use crate::{Binary, Direction, Dot, Instruction, Op, Program, ValueId};

/// Scans with a `step` whose first `sums` outputs are summed over the steps, and whose others are a scan body's.
pub(super) fn scan_and_sum<'e>(
    emitter: &'e Emitter,
    step: &Program,
    sums: usize,
    length: usize,
    direction: Direction,
    [constants, carries, sequences]: [&[Expr<'e>]; 3],
) -> Vec<Expr<'e>> {
    let (summed, others) = step.outputs().split_at(sums);
    let definitions = Definitions::new(step, scan_groups(step.inputs(), constants.len(), carries.len())[2]);
    let terms = Vec::from_iter(summed.iter().map(|&sum| definitions.terms(sum)));
    let parts = terms.iter().flatten().flat_map(|term| &term.parts);
    let exposed = Program { outputs: others.iter().chain(parts).copied().collect(), ..step.clone() };

    let zeros = summed.iter().map(|&sum| emitter.full(&step.ty(sum).with_dtype(step.ty(sum).dtype.accumulator()), 0.0));
    let carried = [&Vec::from_iter(zeros), carries].concat();
    let mut results =
        emitter.scan(length, direction, [constants, &carried, sequences], |emitter, [fixed, carried, rows]| {
            let mut outputs = emitter.inline(&exposed, &[fixed, &carried[sums..], rows].concat());
            let (mut parts, mut totals) = (outputs.split_off(others.len()).into_iter(), carried[..sums].to_vec());
            for (total, terms) in totals.iter_mut().zip(&terms) {
                for term in terms {
                    let parts = Vec::from_iter(parts.by_ref().take(term.parts.len()));
                    match &term.kind {
                        Kind::Plain => *total = *total + term.viewed(parts[0]).convert(total.dtype()),
                        Kind::Product(_) => outputs.extend(parts),
                    }
                }
            }
            [totals, outputs].concat()
        });

    let mut stacks = results.split_off(sums + others.len()).into_iter();
    for ((result, terms), &sum) in results.iter_mut().zip(&terms).zip(summed) {
        let in_loop = terms.iter().any(|term| !matches!(term.kind, Kind::Product(_)));
        let products = terms.iter().filter_map(|term| {
            let Kind::Product(dot) = &term.kind else { return None };
            Some(term.viewed(emitter.apply(Op::Dot(dot.clone()), &[stacks.next()?, stacks.next()?])))
        });
        let total = result.convert(step.ty(sum).dtype);
        *result = in_loop.then_some(total).into_iter().chain(products).reduce(|sum, term| sum + term).unwrap_or(total);
    }
    results
}

/// One term of a step's share of a sum.
struct Term {
    kind: Kind,
    /// The values of the step that it is made from.
    parts: Vec<ValueId>,
    /// What lays it out as the sum is, outermost first.
    views: Vec<Op>,
}

enum Kind {
    /// A value to add.
    Plain,
    /// Two factors to stack. This product of the stacks sums over the steps too.
    Product(Dot),
}

impl Term {
    fn viewed<'e>(&self, value: Expr<'e>) -> Expr<'e> {
        self.views.iter().rev().fold(value, |value, view| value.apply(view.clone(), &[]))
    }
}

/// How each value of a step comes about.
struct Definitions<'p> {
    step: &'p Program,
    slices: &'p [ValueId],
    sources: Vec<Option<&'p Instruction>>,
    readers: Vec<usize>,
}

impl<'p> Definitions<'p> {
    fn new(step: &'p Program, slices: &'p [ValueId]) -> Self {
        let (mut sources, mut readers) = (vec![None; step.value_count()], vec![0; step.value_count()]);
        step.outputs().iter().for_each(|value| readers[value.index()] += 1);
        for instruction in step.instructions() {
            instruction.results.iter().for_each(|value| sources[value.index()] = Some(instruction));
            instruction.operands.iter().for_each(|value| readers[value.index()] += 1);
        }
        Definitions { step, slices, sources, readers }
    }

    fn terms(&self, sum: ValueId) -> Vec<Term> {
        let (mut terms, mut pending) = (Vec::new(), vec![(sum, Vec::new())]);
        while let Some((value, views)) = pending.pop() {
            // What something else reads is computed in the loop anyway.
            let source = self.sources[value.index()].filter(|_| self.readers[value.index()] == 1);
            let (kind, parts) = match source.map(|source| (&source.op, &source.operands[..])) {
                Some((Op::Binary(Binary::Add), addends)) => {
                    pending.extend(addends.iter().map(|&addend| (addend, views.clone())));
                    continue;
                }
                Some((view @ (Op::Transpose(_) | Op::Reshape(_)), &[operand])) => {
                    pending.push((operand, [views, vec![view.clone()]].concat()));
                    continue;
                }
                Some((Op::Dot(dot), factors)) if self.bytes_to_stack(factors) <= self.bytes(value) => {
                    (Kind::Product(over_steps(dot)), factors)
                }
                _ => (Kind::Plain, std::slice::from_ref(&value)),
            };
            terms.push(Term { kind, parts: parts.to_vec(), views });
        }
        terms
    }

    /// Stacking writes and reads the factors at each step, where accumulating would read and write the product.
    fn bytes_to_stack(&self, factors: &[ValueId]) -> usize {
        factors.iter().filter(|factor| !self.slices.contains(factor)).map(|&factor| self.bytes(factor)).sum()
    }

    fn bytes(&self, value: ValueId) -> usize {
        self.step.ty(value).shape.numel() * self.step.ty(value).dtype.size()
    }
}

fn over_steps(dot: &Dot) -> Dot {
    let shift = |&(left, right): &(usize, usize)| (left + 1, right + 1);
    let contracted = std::iter::once((0, 0)).chain(dot.contracted.iter().map(shift)).collect();
    Dot { batch: dot.batch.iter().map(shift).collect(), contracted, ..*dot }
}
