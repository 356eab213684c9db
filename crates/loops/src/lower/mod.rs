//! From a program to a routine: each primitive becomes an assignment or two, and fusion does the rest.

mod accumulation;
mod accumulators;
mod associativity;
mod block_dot;
mod blocks;
mod bounds;
mod contraction;
mod control;
mod crowding;
mod folds;
mod fourier;
mod guard;
mod indexing;
mod matrices;
mod prefixes;
mod routines;
mod sort;
mod symmetry;
mod views;
mod winograd;
mod words;

use einloom_core::{Array, ArrayType, Scalar};
use einloom_graph::rewrite::{Interval, Relabel, Spectrum};
use einloom_graph::{Binary, Instruction, Op, Program, ValueId};
use rustc_hash::FxHashMap;

pub use self::matrices::SMALL_EXTENT;
use crate::arrays::Origin;
use crate::assignment::Composer;
use crate::{Access, Alias, ArrayId, Assignment, Index, LoopKind, Node, NodeId, Processor, Routine, Statement};

/// A reduction of at most this many terms is written out, so that it fuses like any elementwise op.
const UNROLLED_TERMS: usize = 4;
/// The size of a mask that is never stored: enough for a band.
const FORMULA_NODES: usize = 3;

/// An op that would take more steps than can be counted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0} would take more than 2^63 steps")]
pub struct TooMuchWork(String);

/// Lowers a program that has no scan, and complex or narrow values only in bitcasts and opaque routines. Its last
/// `fixed` inputs are the same on every call.
pub fn lower(program: &Program, aliases: &[Alias], fixed: usize, processor: Processor) -> Result<Routine, TooMuchWork> {
    let fixed = Vec::from_iter((0..program.inputs().len()).rev().map(|later| later < fixed));
    lower_to(program, program.outputs(), aliases, &fixed, processor, &[])
}

/// `intervals` are those of the first inputs.
fn lower_to(
    program: &Program,
    outputs: &[ValueId],
    aliases: &[Alias],
    fixed: &[bool],
    processor: Processor,
    intervals: &[Interval],
) -> Result<Routine, TooMuchWork> {
    let mut lowering = Lowering { routine: Routine { processor, ..Routine::default() }, ..Lowering::default() };
    let mut arrays = FxHashMap::default();
    for (position, &input) in program.inputs().iter().enumerate() {
        let array = lowering.routine.arrays.declare(program.ty(input).clone(), Origin::Interface);
        lowering.routine.arrays[array].fixed = fixed[position];
        lowering.routine.inputs.push(array);
        arrays.insert(input, array);
    }
    lowering.intervals.extend(lowering.routine.inputs.iter().copied().zip(intervals.iter().copied()));
    let (mut is_read, has_fixed) = (vec![false; program.value_count()], fixed.contains(&true));
    let operands = program.instructions().iter().flat_map(|instruction| &instruction.operands);
    operands.chain(outputs).for_each(|value| is_read[value.index()] = true);
    for Instruction { op, operands, results } in program.instructions() {
        let operands: Vec<ArrayId> = operands.iter().map(|operand| arrays[operand]).collect();
        let mut targets: Vec<ArrayId> =
            results.iter().map(|&value| lowering.temporary(program.ty(value).clone())).collect();
        let fixed = has_fixed && operands.iter().all(|&operand| lowering.routine.arrays[operand].fixed);
        for &target in &targets {
            let declaration = &mut lowering.routine.arrays[target];
            (declaration.lineage, declaration.fixed) = ((op.name().to_owned().into(), operands.clone()), fixed);
        }
        let unread = results.iter().zip(&targets).filter(|(value, _)| !is_read[value.index()]);
        lowering.unread = unread.map(|(_, &target)| target).collect();
        let has_cells = targets.iter().any(|&target| lowering.routine.arrays[target].len() > 0);
        let only_value = lowering.note_interval(op, &operands, &targets);
        // An op with an effect may have no results at all.
        match op {
            _ if !has_cells && !op.has_effect() => {}
            // This is what becomes of the test for a negative index, where that is a counter.
            Op::Compare(_) if only_value == Some(0) => {
                lowering.constant(&Array::zeros(lowering.ty(targets[0]).clone()), targets[0])
            }
            Op::While { condition, body } => lowering.repeat(condition, body, &operands, &mut targets)?,
            Op::Case(branches) => lowering.case(branches, &operands, &targets)?,
            _ if op.has_effect() => lowering.call(op.clone(), &operands, &targets),
            _ => lowering.primitive(op, &operands, &mut targets),
        }
        if lowering.overflowed {
            return Err(TooMuchWork(op.name().into()));
        }
        arrays.extend(results.iter().copied().zip(targets));
    }

    let mut taken = lowering.routine.arrays.table(false);
    lowering.routine.inputs.iter().for_each(|&input| taken[input] = true);
    for (position, output) in outputs.iter().enumerate() {
        let array = arrays[output];
        let unchanged =
            aliases.iter().any(|alias| alias.output == position && lowering.routine.inputs[alias.input] == array);
        let constant = matches!(lowering.routine.arrays[array].origin, Origin::Constant(_));
        let shared = std::mem::replace(&mut taken[array], true) || constant;
        let array = if shared && !unchanged { lowering.copy(array) } else { array };
        lowering.expose(&[array]);
        lowering.routine.outputs.push(array);
    }
    lowering.routine.aliases = aliases.to_vec();
    Ok(lowering.routine)
}

#[derive(Default)]
struct Lowering {
    routine: Routine,
    /// The arrays that are views, constants, counters or masks. Their readers compute them afresh.
    formulas: FxHashMap<ArrayId, Assignment>,
    /// The constants whose elements are all the same.
    splats: FxHashMap<ArrayId, Scalar>,
    intervals: FxHashMap<ArrayId, Interval>,
    /// The inputs of products in blocks, as each method takes them.
    rounded: FxHashMap<(ArrayId, block_dot::Method), block_dot::Rounded>,
    /// The results of the op at hand that nothing reads.
    unread: Vec<ArrayId>,
    overflowed: bool,
}

impl Lowering {
    /// Computes `results`, or replaces them by arrays that already hold their values.
    fn primitive(&mut self, op: &Op, operands: &[ArrayId], results: &mut [ArrayId]) {
        let result = results[0];
        if let Op::Custom(routine) = op
            && let Some(accumulation) = routine.downcast()
        {
            return self.accumulate(accumulation, operands, result);
        }
        match op {
            Op::Custom(routine) if routine.downcast::<Spectrum>().is_some() => {
                self.spectrum([operands[0], operands[1]], [results[0], results[1]])
            }
            Op::Custom(routine) if routine.downcast::<Relabel>().is_some() => self.copy_to(operands[0], result),
            Op::Constant(value) => self.constant(value, result),
            Op::Iota { axis, ty } => self.map(result, |_, composer, indices| {
                let position = composer.position(indices[*axis].clone());
                composer.convert(position, ty.dtype)
            }),
            Op::Bitcast(dtype) if dtype.size() != self.ty(operands[0]).dtype.size() => {
                self.copy_to(operands[0], result)
            }
            Op::Compare(comparison) => self.compare(*comparison, [operands[0], operands[1]], result),
            Op::Unary(_) | Op::Binary(_) | Op::Select | Op::Convert(_) | Op::Bitcast(_) | Op::StopGradient => {
                self.map(result, |this, composer, indices| {
                    let values: Vec<NodeId> =
                        operands.iter().map(|&array| this.load(composer, array, indices)).collect();
                    composer.elementwise(op, &values, this.ty(result).dtype)
                });
            }
            Op::Broadcast { axes, .. } => self.broadcast(operands[0], axes, result),
            Op::Reshape(_) => self.reshape(operands[0], result),
            Op::Transpose(permutation) => self.transpose(operands[0], permutation, result),
            Op::Reverse(axes) => self.reverse(operands[0], axes, result),
            Op::Slice { start, stride, .. } => self.slice(operands[0], start, stride, result),
            Op::Pad { low, interior, .. } => self.pad(operands[0], operands[1], low, interior, result),
            Op::Concatenate(axis) => self.concatenate(operands, *axis, result),
            Op::Gather { axes, sizes } => self.gather(operands[0], &operands[1..], axes, sizes, result),
            Op::Scatter { axes, combiner } => self.scatter(operands, axes, combiner, results),
            Op::Reduce { axes, combiner } => self.reduce(operands, axes, combiner, results),
            Op::ReduceWindow { window, combiner } => self.reduce_window(operands, window, combiner, results),
            Op::Cumulative { axis, direction, combiner } => {
                self.cumulative(operands, *axis, *direction, combiner, results)
            }
            Op::SelectAndGather { window, select } => self.select_and_gather(operands, window, select, result),
            Op::SelectAndScatter { window, select, combiner } => {
                self.select_and_scatter(operands, window, select, combiner, result);
            }
            Op::Dot(axes) => self.dot([operands[0], operands[1]], axes, result),
            Op::BlockDot(format) => self.block_dot(*format, operands, result),
            Op::Convolution(how) => self.convolution([operands[0], operands[1]], how, result),
            Op::Sort { axis, less } if !self.routine.processor.is_cpu() => self.sort(operands, *axis, less, results),
            _ if self.has_small_matrices(op, operands) => self.small_matrices(op, operands, results),
            Op::Sort { axis, less } => results.copy_from_slice(&self.call_sort(operands, *axis, less)),
            _ if op.is_opaque() => self.call(op.clone(), operands, results),
            _ => unreachable!("{} is rewritten before lowering", op.name()),
        }
    }

    fn constant(&mut self, value: &Array, result: ArrayId) {
        match value.as_splat().filter(|value| !value.dtype().is_complex()) {
            Some(value) => {
                self.splats.insert(result, value);
                self.fill(result, value);
            }
            None => self.routine.arrays[result].origin = Origin::Constant(value.clone()),
        }
    }

    fn ty(&self, array: ArrayId) -> &ArrayType {
        &self.routine.arrays[array].ty
    }

    fn interval(&self, array: ArrayId) -> Interval {
        self.intervals.get(&array).copied().unwrap_or_else(|| Interval::of(self.ty(array).dtype))
    }

    /// Works out the interval of an op's one result, and gives its value if that leaves only one.
    fn note_interval(&mut self, op: &Op, operands: &[ArrayId], results: &[ArrayId]) -> Option<i128> {
        let &[result] = results else { return None };
        let dtype = Some(self.ty(result).dtype).filter(|dtype| !dtype.real().is_float())?;
        let interval = Interval::after(op, &Vec::from_iter(operands.iter().map(|&it| self.interval(it))), dtype);
        self.intervals.insert(result, interval);
        interval.only()
    }

    fn temporary(&mut self, ty: ArrayType) -> ArrayId {
        self.routine.arrays.declare(ty, Origin::Temporary)
    }

    fn scalar(&mut self, value: Scalar) -> ArrayId {
        let array = self.temporary(ArrayType::scalar(value.dtype()));
        self.fill(array, value);
        array
    }

    fn fill(&mut self, array: ArrayId, value: Scalar) {
        self.map(array, |_, composer, _| composer.constant(value));
    }

    /// Fills an array with a scalar, for later assignments to write over.
    fn prefill(&mut self, array: ArrayId, scalar: ArrayId) {
        self.push(self.mapping(array, |this, composer, _| this.load(composer, scalar, &[])));
    }

    /// Marks arrays that something other than an assignment touches.
    fn expose(&mut self, arrays: &[ArrayId]) {
        for &array in arrays {
            if self.routine.arrays[array].origin == Origin::Temporary {
                self.routine.arrays[array].origin = Origin::Interface;
            }
        }
    }

    fn copy(&mut self, source: ArrayId) -> ArrayId {
        let target = self.temporary(self.ty(source).clone());
        self.copy_to(source, target);
        target
    }

    fn copy_to(&mut self, source: ArrayId, target: ArrayId) {
        self.expose(&[source, target]);
        self.routine.statements.push(Statement::Copy { source, target });
    }

    /// Gives `target` the values of `source`, for later statements to change.
    fn initialize(&mut self, source: ArrayId, target: ArrayId) {
        if !self.formulas.contains_key(&source) || self.ty(source).dtype.is_complex() {
            return self.copy_to(source, target);
        }
        self.expose(&[target]);
        self.push(self.mapping(target, |this, composer, indices| this.load(composer, source, indices)));
    }

    fn load(&self, composer: &mut Composer, array: ArrayId, indices: &[Index]) -> NodeId {
        let Some(formula) = self.formulas.get(&array) else {
            return composer.add(Node::Load(Access::new(array, indices.to_vec())), self.ty(array).dtype);
        };
        let axes = indices.iter().zip(self.ty(array).shape.iter()).filter(|&(_, &extent)| extent != 1);
        let counters: Vec<Index> = axes.map(|(index, _)| index.clone()).collect();
        composer.import_body(formula, &counters, Composer::add).node(formula.writes[0].value)
    }

    /// The assignment of `value(indices)` to every cell of `target`.
    fn mapping(&self, target: ArrayId, value: impl FnOnce(&Lowering, &mut Composer, &[Index]) -> NodeId) -> Assignment {
        let mut composer = Composer::default();
        let indices = composer.counters(&self.ty(target).shape, LoopKind::Independent);
        let value = value(self, &mut composer, &indices);
        composer.write(Access::new(target, indices), value);
        composer.finish()
    }

    /// Gives every cell of `target` its final value, `value(indices)`.
    fn map(&mut self, target: ArrayId, value: impl FnOnce(&Lowering, &mut Composer, &[Index]) -> NodeId) {
        let assignment = self.mapping(target, value);
        let plain = |(node, _): &(Node, _)| {
            matches!(node, Node::Constant(_) | Node::Position(_) | Node::Holds(_) | Node::Binary(Binary::And, ..))
        };
        let short = assignment.nodes.len() <= FORMULA_NODES && assignment.nodes.iter().all(plain);
        if assignment.is_view() || short || bounds::shifts_counters(&assignment) {
            self.formulas.insert(target, assignment.clone());
        }
        self.push(assignment);
    }

    fn push(&mut self, assignment: Assignment) {
        let reduced = assignment.loops_of(LoopKind::Reduction);
        self.overflowed |= assignment.points(assignment.all_loops()) > i64::MAX as usize;
        if self.overflowed || assignment.points(assignment.all_loops() - reduced) == 0 {
            return;
        }
        let streams = assignment.writes.iter().any(|write| assignment.is_inner(write));
        let reduces = !reduced.is_empty() || !assignment.accumulators.is_empty();
        let short = reduces && assignment.points(reduced) <= UNROLLED_TERMS && !streams;
        let ragged =
            assignment.points(reduced) > 0 && assignment.guards.iter().any(|guard| guard.loops().meets(reduced));
        let assignment = if short && !ragged { assignment.with_reduction_unrolled() } else { assignment };
        self.routine.statements.push(Statement::Compute(assignment));
    }
}
