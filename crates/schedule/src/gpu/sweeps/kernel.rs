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
use crate::placement::tile::Tiling;

/// The most rows in a tile, and the sizes that a block of keys may have. No more would fit into shared memory.
const MAX_ROWS: usize = 128;
const BLOCKS: [usize; 3] = [16, 32, 64];
/// The share of its turns that a workgroup is taken to need under a mask, as it does under a causal one.
const UNMASKED: f64 = 0.5;

/// The kernel with the best tiles, if any fit the device.
pub(super) fn quickest(sweep: &Sweep, arrays: &mut Arrays, limits: &Limits) -> Option<Group> {
    let whole = Vec::from_iter(sweep.web.product.loops[..sweep.web.keys.0].iter().map(|each| each.extent));
    let rows = tile::halvings(whole).filter(|sizes| sizes.iter().product::<usize>() <= MAX_ROWS);
    let sizes = rows.flat_map(|rows| BLOCKS.map(|block| [&rows[..], &[block]].concat()));
    let wanted = arrays.declare(ArrayType::scalar(DType::I32), Origin::Temporary);
    let (starts, steps) = (Vec::from_iter(sweep.starts()), sweep.steps());
    let tiles = sizes.map(|sizes| Tiles { sweep, starts: &starts, steps: &steps, sizes, wanted });
    let groups = tiles.filter_map(|tiles| tiles.group(arrays, limits));
    groups.min_by(|one, other| one.tiling.cycles.total_cmp(&other.tiling.cycles))
}

struct Tiles<'a> {
    sweep: &'a Sweep<'a>,
    starts: &'a [Assignment],
    steps: &'a [Assignment],
    /// Along each loop of the rows, and then along the keys.
    sizes: Vec<usize>,
    /// Where a test notes whether there is anything to do.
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
    fn group(&self, arrays: &mut Arrays, limits: &Limits) -> Option<Group> {
        self.shape_scratch(arrays);
        let parts = [
            Vec::from_iter(self.test(Keys::None)),
            self.starts.iter().map(|start| self.tiled(start, Keys::None)).collect(),
            Vec::from_iter(self.test(Keys::First)),
            self.steps.iter().map(|step| self.tiled(step, Keys::Block)).collect(),
        ];
        let nests = Vec::from_iter(parts.iter().flatten().map(|nest| flattened(nest.clone(), arrays)));
        let mut grid = Vec::from_iter(self.outer_loops().iter().map(|each| each.extent));
        let turns = grid.pop().expect("the last loop counts the turns");
        let scratch = [&self.sweep.scratch[..], &[self.wanted]].concat();
        let (mut kernel, arguments) = kernel_of(grid, nests.clone(), &scratch, arrays, allocate, WORD_BYTES);

        let room = limits.shared_bytes.checked_sub(kernel.scratch_bytes)?;
        let spreads = Vec::from_iter(kernel.nests().map(|nest| Spread::fused(nest, limits, room)));
        let all_turns = turns as f64 * spreads.iter().map(Spread::all_turns).sum::<f64>();
        if arguments.len() > limits.arguments || all_turns > limits.turns as f64 {
            return None;
        }
        let mut times = spreads.iter().map(Spread::time);
        let [task_test, starts, turn_test, steps] =
            parts.each_ref().map(|part| times.by_ref().take(part.len()).sum::<f64>());
        let turn = turn_test + steps * if turn_test > 0.0 { UNMASKED } else { 1.0 };
        let share = self.sweep.folds.iter().map(tile::likely_share).fold(0.0, f64::max);
        let waves = (kernel.grid.iter().product::<usize>() as f64 / limits.workgroups as f64).max(1.0);
        let streaming = tile::streaming(arguments.iter().map(|&array| arrays[array].ty.bytes() as f64).sum(), limits);
        let cycles = LAUNCH + waves * task_test + share * (streaming + waves * (starts + turns as f64 * turn));

        let mut leaves = std::mem::take(&mut kernel.body).into_iter();
        let [task_test, mut starts, turn_test, steps] =
            parts.map(|part| Vec::from_iter(leaves.by_ref().take(part.len())));
        let turns = Turns::Counted(Count { turns, counter: ArrayId(0), first: 0 });
        starts.push(Tree::Loop { turns, body: behind(turn_test, steps), swaps: Vec::new() });
        kernel.body = behind(task_test, starts);
        Some(Group {
            tiling: Tiling { sizes: Vec::new(), cycles },
            kernel: Some((kernel, arguments)),
            ..Group::of(nests)
        })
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

    /// The nest that finds out whether some fold needs a tile, or a turn of one, unless that cannot be ruled out.
    fn test(&self, keys: Keys) -> Option<Assignment> {
        let (web, block) = (self.sweep.web, self.sizes[self.sweep.web.keys.0]);
        let axes = web.axes().iter().map(|id| Loop { kind: LoopKind::Reduction, ..web.product.loops[id.0] });
        let (mut composer, counters) = self.enter(&Vec::from_iter(axes), keys);
        let mut needs = Vec::new();
        for fold in &self.sweep.folds {
            let (dependencies, rows) = (fold.dependencies(), web.axes() - web.keys.into());
            let tells = |guard: &&Index| {
                let is_of_rows = (guard.without(web.keys.into()).loops_behind(&dependencies) - rows).is_empty();
                is_of_rows && guard.loops().contains(web.keys) == (keys == Keys::First)
            };
            let masks = fold.shortcuts.iter().filter(|it| it.cuts == LoopKind::Reduction).map(|it| &it.guard);
            let guards = Vec::from_iter(fold.guards.iter().chain(masks).filter(tells));
            if guards.is_empty() {
                return None;
            }
            let bounds = fold.needed(guards.iter().flat_map(|guard| guard.loaded()));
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

/// What runs `body` only if a test passes, where there is one.
fn behind(mut test: Vec<Tree<Assignment>>, body: Vec<Tree<Assignment>>) -> Vec<Tree<Assignment>> {
    let [Tree::Leaf(nest)] = &test[..] else { return body };
    test.push(Tree::Case { index: nest.writes[0].target.array, branches: vec![Vec::new(), body] });
    test
}
