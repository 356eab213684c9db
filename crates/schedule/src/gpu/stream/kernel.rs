//! Makes a kernel of a sweep. Each workgroup has a tile of rows, and each turn of its loop a block of keys.

use einloom_core::{ArrayType, DType, Scalar, Shape};
use einloom_graph::Binary;
use einloom_loops::{
    Access, ArrayId, Arrays, Assignment, Composer, Count, Index, Loop, LoopId, LoopKind, Origin, Role, Tree, Turns,
    Update,
};

use super::sweep::Sweep;
use crate::gpu::tile::{self, LAUNCH};
use crate::gpu::{Limits, Spread, VECTOR, WORD_BYTES};
use crate::memory::arena::allocate;
use crate::placement::group::Group;
use crate::placement::launch::kernel_of;
use crate::placement::nest::flattened;

/// The most rows in a tile, and the sizes that a block of keys may have. No more would fit into shared memory.
const MAX_ROWS: usize = 128;
const BLOCKS: [usize; 3] = [16, 32, 64];
/// The share of its turns that a workgroup is taken to skip under a mask, as it does under a causal one.
const MASKED: f64 = 0.5;

/// The kernel with the best tiles, if any fit the device.
pub(super) fn quickest(sweep: &Sweep, arrays: &mut Arrays, limits: &Limits) -> Option<Group> {
    let whole = Vec::from_iter(sweep.web.product.loops[..sweep.web.keys.0].iter().map(|each| each.extent));
    let rows = tile::halvings(whole).filter(|sizes| sizes.iter().product::<usize>() <= MAX_ROWS);
    let candidates = Vec::from_iter(rows.flat_map(|rows| BLOCKS.map(|block| [&rows[..], &[block]].concat())));
    let wanted = arrays.declare(ArrayType::scalar(DType::I32), Origin::Temporary);
    let (starts, steps) = (Vec::from_iter(sweep.starts()), sweep.steps());
    let groups = candidates
        .into_iter()
        .filter_map(|sizes| Tiles { sweep, sizes, wanted }.group(&starts, &steps, arrays, limits));
    groups.min_by(|one, other| one.tiling.cycles.total_cmp(&other.tiling.cycles))
}

struct Tiles<'a> {
    sweep: &'a Sweep<'a>,
    /// Along each loop of the rows, and then along the keys.
    sizes: Vec<usize>,
    /// Where a turn notes whether it has anything to do.
    wanted: ArrayId,
}

/// What part of the keys a nest runs over.
#[derive(Clone, Copy, PartialEq)]
enum Keys {
    /// None: it comes before the loop.
    None,
    /// The first of a turn's.
    First,
    Block,
}

impl Tiles<'_> {
    fn group(
        &self,
        starts: &[Assignment],
        steps: &[Assignment],
        arrays: &mut Arrays,
        limits: &Limits,
    ) -> Option<Group> {
        self.shape_scratch(arrays);
        let test = self.test();
        let first_step = starts.len() + usize::from(test.is_some());
        let starts = starts.iter().map(|start| self.tiled(start, Keys::None));
        let (first_turning, steps) = (starts.len(), steps.iter().map(|step| self.tiled(step, Keys::Block)));
        let nests = Vec::from_iter(starts.chain(test).chain(steps).map(|nest| flattened(nest, arrays)));

        let mut counts = Vec::from_iter(self.outer_loops().iter().map(|each| each.extent));
        let turns = counts.pop().expect("the last loop counts the turns");
        let mut group = Group::of(nests.clone());
        let scratch = [&self.sweep.scratch[..], &[self.wanted]].concat();
        let (mut kernel, arguments) = kernel_of(counts.clone(), nests, &scratch, arrays, allocate, WORD_BYTES);
        let room = limits.shared_bytes.checked_sub(kernel.scratch_bytes)?;
        let spreads = Vec::from_iter(kernel.nests().map(|nest| Spread::fused(nest, limits, room)));
        let sum = |spreads: &[Spread], of: fn(&Spread) -> f64| spreads.iter().map(of).sum::<f64>();
        if arguments.len() > limits.arguments || turns as f64 * sum(&spreads, Spread::all_turns) > limits.turns as f64 {
            return None;
        }
        let is_idle = self.sweep.folds.iter().all(|fold| fold.fallback().is_some());
        let share = if is_idle {
            0.0
        } else if first_step > first_turning {
            1.0 - MASKED
        } else {
            1.0
        };
        let turn =
            sum(&spreads[first_turning..first_step], Spread::time) + share * sum(&spreads[first_step..], Spread::time);
        let waves = (counts.iter().product::<usize>() as f64 / limits.workgroups as f64).max(1.0);
        // Rows that are in doubt after all should not take long either.
        let doubted = if is_idle { sum(&spreads, Spread::time) / 1e3 } else { 0.0 };
        let streaming = if is_idle {
            0.0
        } else {
            tile::streaming(arguments.iter().map(|&it| arrays[it].ty.bytes() as f64).sum(), limits)
        };
        group.tiling.cycles = LAUNCH + streaming + waves * turns as f64 * (turn + doubted);

        let mut body = kernel.body.split_off(first_step);
        if let Some(Tree::Leaf(test)) = kernel.body.split_off(first_turning).pop() {
            let case = Tree::Case { index: test.writes[0].target.array, branches: vec![Vec::new(), body] };
            body = vec![Tree::Leaf(test), case];
        }
        let turns = Turns::Counted(Count { turns, counter: ArrayId(0), first: 0 });
        kernel.body.push(Tree::Loop { turns, body, swaps: Vec::new() });
        group.kernel = Some((kernel, arguments));
        Some(group)
    }

    fn shape_scratch(&self, arrays: &mut Arrays) {
        for (position, &array) in self.sweep.scratch.iter().enumerate() {
            let (block, rows) = self.sizes.split_last().expect("there are keys");
            // The extra vector spreads the rows of scores over the banks.
            let shape: Shape = rows.iter().copied().chain((position == 0).then_some(block + VECTOR)).collect();
            arrays[array].order = (0..shape.rank()).collect();
            arrays[array].ty.shape = shape;
        }
    }

    /// How many tiles there are along an axis of the web.
    fn count(&self, axis: usize) -> usize {
        self.sweep.web.product.loops[axis].extent.div_ceil(self.sizes[axis])
    }

    /// The loops of the grid, and then that of the turns.
    fn outer_loops(&self) -> Vec<Loop> {
        let role = |axis: usize| if axis == self.sweep.web.keys.0 { Role::Turn(0) } else { Role::Grid };
        let each = |axis| Loop { extent: self.count(axis), kind: LoopKind::Independent, role: role(axis) };
        (0..self.sizes.len()).map(each).filter(|each| each.extent > 1).collect()
    }

    /// Starts a nest that runs over one tile of `loops`, and gives the values that those take.
    fn enter(&self, loops: &[Loop], keys: Keys) -> (Composer, Vec<Index>) {
        let (mut outer, last) = (self.outer_loops(), self.sweep.web.keys.0);
        outer.retain(|each| each.role == Role::Grid || keys != Keys::None);
        let (mut composer, mut counters) = (Composer::over(outer), vec![Index::default(); loops.len()]);
        let cut = (0..self.sizes.len()).filter(|&axis| self.count(axis) > 1 && (axis < last || keys != Keys::None));
        for (id, axis) in cut.enumerate() {
            counters[axis] = Index::from(LoopId(id)) * self.sizes[axis] as i64;
        }
        let mut inner = Vec::from_iter((0..loops.len()).filter(|&axis| axis != last || keys == Keys::Block));
        inner.sort_by_key(|&axis| loops[axis].kind);
        for axis in inner {
            let Loop { extent, kind, .. } = loops[axis];
            counters[axis] = counters[axis].clone() + composer.counter(*self.sizes.get(axis).unwrap_or(&extent), kind);
            composer.guard(-counters[axis].clone() + (extent as i64 - 1));
        }
        (composer, counters)
    }

    fn tiled(&self, whole: &Assignment, keys: Keys) -> Assignment {
        let (mut composer, counters) = self.enter(&whole.loops, keys);
        let renaming = composer.import(whole, whole.needed(whole.roots()), &counters, Composer::add);
        whole.guards.iter().for_each(|guard| composer.guard(renaming.index(guard, &composer)));
        whole.accumulators.iter().for_each(|&each| _ = composer.add_accumulator(renaming.accumulator(each)));
        composer.import_writes(whole, &renaming);
        let mut nest = composer.finish();
        let outer = nest.loops_where(|each| each.role != Role::Serial);
        nest.map_accesses(|access| {
            if self.sweep.scratch.contains(&access.array) {
                access.indices.iter_mut().for_each(|index| *index = index.without(outer));
            }
        });
        nest
    }

    /// The nest that finds out whether some fold needs a turn, unless one needs them all.
    fn test(&self) -> Option<Assignment> {
        let (web, block) = (self.sweep.web, self.sizes[self.sweep.web.keys.0]);
        let axes = web.axes().iter().map(|id| Loop { kind: LoopKind::Reduction, ..web.product.loops[id.0] });
        let (mut composer, counters) = self.enter(&Vec::from_iter(axes), Keys::First);
        let mut needs = Vec::new();
        for fold in &self.sweep.folds {
            let (dependencies, rows) = (fold.dependencies(), web.axes() - web.keys.into());
            let masks = fold.shortcuts.iter().filter(|it| it.cuts == LoopKind::Reduction).map(|it| &it.guard);
            let is_of_rows =
                |guard: &&Index| (guard.without(web.keys.into()).loops_behind(&dependencies) - rows).is_empty();
            let guards = Vec::from_iter(fold.guards.iter().chain(masks).filter(is_of_rows));
            let bounds = fold.needed(guards.first().and(Some(guards.iter().flat_map(|guard| guard.loaded())))?);
            let renaming = composer.import(fold, bounds, &counters, Composer::add);
            let at_best = |guard: &&Index| {
                renaming.index(guard, &composer) + guard.coefficient(web.keys).max(0) * (block as i64 - 1)
            };
            let guards = Vec::from_iter(guards.iter().map(at_best));
            needs.push(composer.holds(guards));
        }
        let (any, none) = (composer.fold(Binary::Or, needs), composer.constant(Scalar::new(0)));
        let any = composer.convert(any, DType::I32);
        let wanted = composer.accumulate(none, Update::Fold(Binary::Or, any));
        composer.write(Access::new(self.wanted, Vec::new()), wanted);
        Some(composer.finish())
    }
}
