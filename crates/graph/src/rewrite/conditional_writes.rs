//! A select between two versions of one array matters only in the windows where scatters made them differ. So it becomes
//! scatters that take those updates back wherever they are not chosen, and can work in place.

use std::borrow::Cow;
use std::sync::Arc;

use einloom_core::Shape;
use rustc_hash::{FxHashMap, FxHashSet};

use super::driver::replay;
use crate::{Builder, Instruction, Op, Program, ValueId, Values};

/// Taking an update back goes over its window a few times, which pays if the array is this many times as large.
const SPARSITY: usize = 8;
/// Finding a window costs about as much as going over this many cells.
const LEAST_WINDOW: usize = 8;
/// How far back two versions are followed, which keeps the pass linear.
const MAX_UPDATES: usize = 32;

/// Replaces each select between versions of an array that differ in a few windows.
pub fn confine_selects(program: &Program) -> Cow<'_, Program> {
    if selects_an_update(program) { Cow::Owned(confined(program)) } else { Cow::Borrowed(program) }
}

fn selects_an_update(program: &Program) -> bool {
    let mut updated = FxHashSet::default();
    program.instructions().iter().any(|Instruction { op, operands, results }| {
        updated.extend(matches!(op, Op::Scatter { .. }).then(|| results[0]));
        let selects = *op == Op::Select && operands.iter().any(|operand| updated.contains(operand));
        selects || op.is_control() && op.regions().into_iter().any(|region| selects_an_update(region))
    })
}

fn confined(program: &Program) -> Program {
    let mut versions = Versions::default();
    let inputs = versions.builder.inputs(program.input_types());
    let outputs = replay(program, &inputs, |Instruction { op, .. }, operands| match (op, operands) {
        (Op::Select, &[condition, x, y]) => vec![versions.select(condition, [x, y])],
        (Op::Scatter { combiner, .. }, _) if combiner.outputs().len() == 1 => vec![versions.scatter(op, operands)],
        _ => versions.builder.emit_many(op.map_regions(|region| Arc::new(confined(region))), operands).into_vec(),
    });
    versions.builder.finish(&outputs)
}

#[derive(Default)]
struct Versions {
    builder: Builder,
    /// The scatter that made each version, and its operands: the version before, the starts and the updates.
    scatters: FxHashMap<ValueId, (Op, Values)>,
}

impl Versions {
    fn scatter(&mut self, op: &Op, operands: &[ValueId]) -> ValueId {
        let version = self.builder.emit(op.clone(), operands);
        self.scatters.insert(version, (op.clone(), operands.into()));
        version
    }

    fn select(&mut self, condition: ValueId, sides: [ValueId; 2]) -> ValueId {
        let Some(updates) = self.few_updates_apart(sides) else {
            return self.builder.emit(Op::Select, &[condition, sides[0], sides[1]]);
        };
        // One side's updates have been made, and are taken back. The other's are made again on top, and taken back too.
        let made = usize::from(updates[1].len() > updates[0].len());
        let mut array = updates[made].iter().fold(sides[made], |array, &it| self.take_back(array, it, condition, made));
        for version in updates[1 - made].iter().rev() {
            let (op, mut operands) = self.scatters[version].clone();
            operands[0] = array;
            let updated = self.scatter(&op, &operands);
            array = self.take_back(updated, updated, condition, 1 - made);
        }
        array
    }

    /// The versions that lead from a common one to each side, the latest first, if their windows are small.
    fn few_updates_apart(&self, sides: [ValueId; 2]) -> Option<[Vec<ValueId>; 2]> {
        let earlier = |version: &ValueId| Some(self.scatters.get(version)?.1[0]);
        let histories = sides.map(|side| Vec::from_iter(std::iter::successors(Some(side), earlier).take(MAX_UPDATES)));
        let common = *histories[0].iter().find(|version| histories[1].contains(version))?;
        let updates = histories.map(|history| Vec::from_iter(history.into_iter().take_while(|&it| it != common)));
        let cells = |value: ValueId| self.builder.ty(value).shape.numel();
        let written = updates.iter().flatten().filter_map(|version| self.scatters[version].1.last());
        let cost = |&windows: &ValueId| {
            let shape = &self.builder.ty(windows).shape;
            let count: usize = shape[..shape.rank() - self.builder.ty(common).shape.rank()].iter().product();
            cells(windows).max(count.saturating_mul(LEAST_WINDOW))
        };
        let written = written.map(cost).fold(0, usize::saturating_add);
        (written <= cells(common) / SPARSITY).then_some(updates)
    }

    /// `array`, with what the scatter that made `version` overwrote, wherever `condition` does not choose this `side`.
    fn take_back(&mut self, array: ValueId, version: ValueId, condition: ValueId, side: usize) -> ValueId {
        let (Op::Scatter { axes, .. }, operands) = self.scatters[&version].clone() else { unreachable!("it scatters") };
        let [before, ref starts @ .., updates] = operands[..] else { unreachable!("a scatter has updates") };
        let ty = self.builder.ty(updates).clone();
        let sizes = Shape::from(&ty.shape[ty.shape.rank() - self.builder.ty(array).shape.rank()..]);
        let gather = Op::Gather { axes: axes.clone(), sizes };
        let mut windows =
            [condition, array, before].map(|x| self.builder.emit(gather.clone(), &[&[x], starts].concat()));
        windows.swap(1, 1 + side);
        let chosen = self.builder.emit(Op::Select, &windows);
        let replace = Op::Scatter { axes, combiner: Program::replacement(ty.dtype) };
        self.scatter(&replace, &[&[array], starts, &[chosen]].concat())
    }
}
