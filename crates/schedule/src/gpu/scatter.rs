//! Shares out a scatter by destination, without atomics. A stable counting sort deals the updates into buckets, so that those
//! of one cell share a bucket and keep their order. Each bucket then has threads of its own.

use einloom_core::{ArrayType, DType, Scalar, Shape};
use einloom_graph::Binary;
use einloom_loops::{
    Access, ArrayId, Arrays, Assignment, Composer, Effects, Index, LoopKind, LoopSet, Node, NodeId, Origin, Update,
};

use super::Limits;

/// Fewer updates land one after another in less time than the sort takes to launch.
const MIN_UPDATES: usize = 64;
/// With more, a position might not fit an `i32`.
const MAX_UPDATES: usize = 1 << 30;

/// The assignments that do the work of a scatter in buckets, if that puts idle threads to use.
pub(super) fn in_buckets(scatter: &Assignment, arrays: &mut Arrays, limits: &Limits) -> Option<Vec<Assignment>> {
    let sort = Sort::of(scatter, arrays, limits)?;
    let [tallies, sizes, starts, ranks, order] =
        [&[sort.chunks, sort.buckets][..], &[sort.buckets], &[sort.buckets], &[sort.updates], &[sort.updates]]
            .map(|extents| sort.table(extents, arrays));
    Some(vec![
        sort.clear(tallies),
        sort.tally(tallies, ranks),
        sort.sum_chunks(tallies, sizes),
        sort.sum_buckets(sizes, starts),
        sort.place([starts, tallies, ranks], order),
        sort.apply([starts, sizes, order]),
    ])
}

/// The sort of a scatter's updates, which are the points of its ordered loops.
struct Sort<'a> {
    scatter: &'a Assignment,
    /// A number that the updates of one cell share.
    key: Index,
    /// The independent loops that the key varies with. Each of their points has a sort of its own.
    batch: LoopSet,
    updates: usize,
    /// Each is a run of updates that one thread tallies.
    chunks: usize,
    buckets: usize,
}

/// One assignment of a sort, under construction.
struct Stage<'a> {
    sort: &'a Sort<'a>,
    composer: Composer,
    /// The values that the scatter's loops take.
    counters: Vec<Index>,
}

impl<'a> Sort<'a> {
    fn of(scatter: &'a Assignment, arrays: &Arrays, limits: &Limits) -> Option<Sort<'a>> {
        let (target, written) = (scatter.targets().next()?, scatter.writes());
        let [independent, ordered] = [LoopKind::Independent, LoopKind::Ordered].map(|kind| scatter.loops_of(kind));
        // Two points then meet only where their cells are the same.
        let is_pointwise = scatter.accesses().all(|it| !written.contains(&it.array) || it.indices == target.indices);
        let axes = target.indices.iter().zip(arrays[target.array].ty.shape.iter());
        let (key, keys) = axes
            .filter(|(index, _)| index.loaded().next().is_some())
            .fold((Index::default(), 1), |(key, keys), (index, &extent)| {
                (key * extent as i64 + index.clone(), keys * extent)
            });
        let updates = scatter.points(ordered);
        // The root keeps the table of tallies, and so the work, in proportion to the updates.
        let chunks = updates.isqrt();
        let wanted = (limits.workgroups * limits.threads / scatter.points(independent)).min(2 * chunks);
        let is_plain = is_pointwise && scatter.accumulators.is_empty() && independent | ordered == scatter.all_loops();
        (is_plain && (MIN_UPDATES..=MAX_UPDATES).contains(&updates) && wanted.min(keys) > 1).then(|| {
            let batch = key.loops_behind(&scatter.dependencies()) & independent;
            // An odd number, since the strides of keys are often powers of two.
            Sort { scatter, key, batch, updates, chunks, buckets: (wanted | 1).min(keys) }
        })
    }

    /// Declares an array of integers with these extents for each point of the batch.
    fn table(&self, extents: &[usize], arrays: &mut Arrays) -> ArrayId {
        let shape: Shape = self.batch.iter().map(|id| self.scatter.extent(id)).chain(extents.iter().copied()).collect();
        arrays.declare(ArrayType::new(DType::I32, shape), Origin::Temporary)
    }

    fn clear(&self, tallies: ArrayId) -> Assignment {
        let mut stage = Stage::new(self);
        let cell = stage.composer.counters(&[self.chunks, self.buckets], LoopKind::Independent);
        let zero = stage.composer.constant(Scalar::new(0));
        stage.store(tallies, &cell, zero);
        stage.composer.finish()
    }

    /// Counts each chunk's updates by bucket. An update's rank is the count that it finds.
    fn tally(&self, tallies: ArrayId, ranks: ArrayId) -> Assignment {
        let mut stage = Stage::new(self);
        let (update, cell) = stage.each_update(LoopKind::Ordered);
        let rank = stage.load(tallies, &cell);
        let count = stage.composer.with(Binary::Add, rank, 1.0);
        stage.store(tallies, &cell, count);
        stage.store(ranks, &[update], rank);
        stage.composer.finish()
    }

    /// Replaces each tally by the sum of those of earlier chunks. The whole sum is the bucket's size.
    fn sum_chunks(&self, tallies: ArrayId, sizes: ArrayId) -> Assignment {
        let mut stage = Stage::new(self);
        let bucket = stage.composer.counter(self.buckets, LoopKind::Independent);
        let cell = [stage.composer.counter(self.chunks, LoopKind::Reduction), bucket];
        let (tally, zero) = (stage.load(tallies, &cell), stage.composer.constant(Scalar::new(0)));
        let earlier = stage.composer.add(Node::Running(0), DType::I32);
        let next = stage.composer.binary(Binary::Add, earlier, tally);
        let size = stage.composer.accumulate(zero, Update::Step(next));
        stage.store(tallies, &cell, earlier);
        stage.store(sizes, &cell[1..], size);
        stage.composer.finish()
    }

    /// A bucket starts after all earlier ones.
    fn sum_buckets(&self, sizes: ArrayId, starts: ArrayId) -> Assignment {
        let mut stage = Stage::new(self);
        let [bucket, earlier] =
            [LoopKind::Independent, LoopKind::Reduction].map(|kind| stage.composer.counter(self.buckets, kind));
        stage.composer.guard(bucket.clone() - earlier.clone() - 1);
        let (size, zero) = (stage.load(sizes, &[earlier]), stage.composer.constant(Scalar::new(0)));
        let start = stage.composer.accumulate(zero, Update::Fold(Binary::Add, size));
        stage.store(starts, &[bucket], start);
        stage.composer.finish()
    }

    /// Lists the updates by bucket, then by chunk, and then by rank.
    fn place(&self, [starts, tallies, ranks]: [ArrayId; 3], order: ArrayId) -> Assignment {
        let mut stage = Stage::new(self);
        let (update, cell) = stage.each_update(LoopKind::Independent);
        let position = stage.composer.position(update.clone());
        let before = vec![stage.load(starts, &cell[1..]), stage.load(tallies, &cell), stage.load(ranks, &[update])];
        let place = stage.composer.fold(Binary::Add, before);
        stage.store(order, &[stage.composer.clamped(place, self.updates as i64 - 1)], position);
        stage.composer.finish()
    }

    /// The scatter itself, over the updates of each bucket.
    fn apply(&self, [starts, sizes, order]: [ArrayId; 3]) -> Assignment {
        let (mut stage, updates) = (Stage::new(self), self.updates as i64);
        let bucket = [stage.composer.counter(self.buckets, LoopKind::Independent)];
        stage.enter(self.scatter.loops_of(LoopKind::Independent) - self.batch);
        let turn = stage.composer.counter(self.updates, LoopKind::Ordered);
        let [start, size] = [starts, sizes].map(|array| stage.load(array, &bucket));
        stage.composer.guard(stage.composer.clamped(size, updates) - turn.clone() - 1);
        let update = stage.load(order, &[stage.composer.clamped(start, updates) + turn]);
        stage.enter_update(update);
        stage.composer.import_all(self.scatter, &stage.counters, Composer::add);
        stage.composer.finish()
    }
}

impl<'a> Stage<'a> {
    /// Starts with the loops of the batch, and skips the points of those at which the scatter does nothing.
    fn new(sort: &'a Sort<'a>) -> Stage<'a> {
        let (scatter, dependencies) = (sort.scatter, sort.scatter.dependencies());
        let counters = vec![Index::default(); scatter.loops.len()];
        let mut stage = Stage { sort, composer: Composer::default(), counters };
        stage.enter(sort.batch);
        for guard in scatter.guards.iter().filter(|guard| (guard.loops_behind(&dependencies) - sort.batch).is_empty()) {
            let guard = stage.import(guard);
            stage.composer.guard(guard);
        }
        stage
    }

    /// Adds some of the scatter's independent loops.
    fn enter(&mut self, loops: LoopSet) {
        for id in loops.iter() {
            self.counters[id.0] = self.composer.counter(self.sort.scatter.extent(id), LoopKind::Independent);
        }
    }

    /// Sets the counters of the scatter's ordered loops from the position of an update.
    fn enter_update(&mut self, mut position: NodeId) {
        let scatter = self.sort.scatter;
        for id in scatter.loops_of(LoopKind::Ordered).iter().rev() {
            let extent = scatter.extent(id);
            let counter = self.composer.with(Binary::Rem, position, extent as f64);
            self.counters[id.0] = self.composer.clamped(counter, extent as i64 - 1);
            position = self.composer.with(Binary::Div, position, extent as f64);
        }
    }

    /// Adds a loop over the chunks, and one of this kind over a chunk's updates. Gives the position of the update, and the cell
    /// of its tally.
    fn each_update(&mut self, kind: LoopKind) -> (Index, [Index; 2]) {
        let Sort { ref key, updates, chunks, buckets, .. } = *self.sort;
        let (chunk, run) = (self.composer.counter(chunks, LoopKind::Independent), updates.div_ceil(chunks));
        let update = chunk.clone() * run as i64 + self.composer.counter(run, kind);
        self.composer.guard(-update.clone() + (updates as i64 - 1));
        let position = self.composer.position(update.clone());
        self.enter_update(position);
        let key = self.import(key);
        let key = self.composer.position(key);
        // Neighbouring cells are often alike in how many updates they get, so they go to different buckets.
        let bucket = self.composer.with(Binary::Rem, key, buckets as f64);
        (update, [chunk, self.composer.clamped(bucket, buckets as i64 - 1)])
    }

    /// An index of the scatter, at the counters so far.
    fn import(&mut self, index: &Index) -> Index {
        let scatter = self.sort.scatter;
        let renaming = self.composer.import(scatter, scatter.needed(index.loaded()), &self.counters, Composer::add);
        renaming.index(index, &self.composer)
    }

    fn access(&self, table: ArrayId, cell: &[Index]) -> Access {
        Access::new(table, self.sort.batch.iter().map(|id| &self.counters[id.0]).chain(cell).cloned().collect())
    }

    fn load(&mut self, table: ArrayId, cell: &[Index]) -> NodeId {
        self.composer.add(Node::Load(self.access(table, cell)), DType::I32)
    }

    fn store(&mut self, table: ArrayId, cell: &[Index], value: NodeId) {
        self.composer.write(self.access(table, cell), value);
    }
}
