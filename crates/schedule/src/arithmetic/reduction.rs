//! Cuts a long reduction into chunks that are folded apart and then together. That one step lets cores share it, keeps
//! its operands' blocks in cache, and stops rounding errors from growing with its length.

use einloom_core::{ArrayType, Shape};
use einloom_loops::{
    Access, Arrays, Assignment, Composer, Contraction, Effects, Index, LoopId, LoopKind, LoopSet, Node, Origin, Role,
    Update,
};

use super::Scheduler;

/// Terms that go into one lane of an accumulator.
const LANE_CHUNK: usize = 2048;
/// Elements in a chunk that streams through memory: enough to outweigh storing its result.
const STREAMED_CHUNK: usize = 8192;
/// Chunks grow, up to the length of a streamed one, rather than leave more results than this.
const MAX_PARTIALS: usize = 2 << 20;
/// The fewest rows in a chunk of a reduction down columns.
const MIN_ROWS: usize = 32;

impl Scheduler<'_> {
    /// The two assignments that replace `assignment`, if it is long for running as `tiled` would.
    pub(super) fn split_long_reduction(
        &mut self,
        assignment: &Assignment,
        tiled: &Assignment,
    ) -> Option<[Assignment; 2]> {
        let (reduced, chunk) = (assignment.loops_of(LoopKind::Reduction), self.chunk_terms(tiled));
        let results = assignment.points(assignment.all_loops() - reduced);
        let chunk = chunk.max((assignment.points(reduced) / (MAX_PARTIALS / results).max(1)).min(STREAMED_CHUNK));
        if !assignment.reassociates() || assignment.points(reduced) <= 2 * chunk {
            return None;
        }
        let [parts, total] = in_chunks(assignment, chunk, self.arrays);
        self.free.extend(parts.writes().into_iter().filter(|array| !assignment.writes().contains(array)));
        Some([parts, total])
    }

    fn chunk_terms(&self, tiled: &Assignment) -> usize {
        let (vector, reduced) =
            (tiled.loops_where(|each| matches!(each.role, Role::Vector(_))), tiled.loops_of(LoopKind::Reduction));
        // Weights that do not change lie in panels, where that helps.
        let mut changing = tiled.loads().filter(|(_, access)| !self.arrays[access.array].fixed);
        let streams = changing.any(|(_, access)| access.loops().meets(vector) && access.loops().meets(reduced));
        // Each chunk stores a result, however few terms a run-time bound leaves.
        if tiled.shortcuts.iter().any(|each| each.cuts == LoopKind::Reduction && each.guard.loaded().next().is_some()) {
            STREAMED_CHUNK
        } else if let Some(contraction) = Contraction::of(tiled) {
            self.block_terms(tiled, &contraction)
        } else if vector.meets(reduced) {
            STREAMED_CHUNK
        } else if streams {
            (STREAMED_CHUNK / tiled.points(vector)).clamp(MIN_ROWS, LANE_CHUNK)
        } else {
            LANE_CHUNK
        }
    }
}

/// `assignment` with `loops` cut into runs of at most `run` points, which is fewer than they have. Also gives the loops
/// that then count the runs.
pub(crate) fn in_runs(assignment: &Assignment, loops: LoopSet, run: usize) -> (Assignment, LoopSet) {
    // Inner loops stay whole while they fit in a run, and the next one is cut evenly.
    let mut whole = 1;
    let cut = loops.iter().rev().find(|&id| {
        let fits = whole * assignment.extent(id) <= run;
        whole *= if fits { assignment.extent(id) } else { 1 };
        !fits
    });
    let cut = cut.expect("the loops are longer than a run");
    let extent = assignment.extent(cut);
    let run = extent.div_ceil(extent.div_ceil(run / whole));
    let run = if run > 64 { run.next_multiple_of(32) } else { run };
    // A run of one would vanish, and a guard on it would then skip the chunk's store rather than its terms.
    let split = if run == 1 { assignment.clone() } else { assignment.split(cut, run) };
    (split, loops.iter().filter(|&id| id <= cut).collect())
}

/// The two assignments that fold chunks of about `chunk` terms apart, and then together.
pub(crate) fn in_chunks(assignment: &Assignment, chunk: usize, arrays: &mut Arrays) -> [Assignment; 2] {
    let (split, chunks) = in_runs(assignment, assignment.loops_of(LoopKind::Reduction), chunk);
    let reduced = split.loops_of(LoopKind::Reduction);
    let kept: Vec<LoopId> = chunks.iter().chain((split.all_loops() - reduced).iter()).collect();
    let shape: Shape = kept.iter().map(|&id| split.extent(id)).collect();
    let cell: Vec<Index> = kept.iter().map(|&id| id.into()).collect();

    let partial: Vec<_> = (split.accumulators.iter())
        .map(|each| arrays.declare(ArrayType::new(split.dtype(each.initial), &shape), Origin::Temporary))
        .collect();
    partial.iter().for_each(|&array| arrays[array].lineage.0 = "partial fold".into());
    let cells: Vec<Access> = partial.into_iter().map(|array| Access::new(array, cell.clone())).collect();
    let parts = fold_chunks(&split, chunks, &cells);
    let order: Vec<LoopId> = kept.iter().copied().chain((reduced - chunks).iter()).collect();
    let outer: Vec<LoopId> = (split.all_loops() - (reduced - chunks)).iter().collect();
    [parts.reordered(&order), fold_results(&split, &outer, &cells)]
}

/// Folds each chunk on its own into `cells`, with the stores that happen inside the reduction.
fn fold_chunks(split: &Assignment, chunks: LoopSet, cells: &[Access]) -> Assignment {
    let mut body = Assignment { accumulators: Vec::new(), ..split.clone() };
    body.writes.retain(|write| split.is_inner(write));
    chunks.iter().for_each(|id| body.loops[id.0].kind = LoopKind::Independent);

    let (mut composer, counters) = (Composer::over(body.loops.clone()), body.counters());
    let renaming = composer.import_body(&body, &counters, Composer::add);
    composer.import_writes(&body, &renaming);
    for (accumulator, cell) in split.accumulators.iter().zip(cells) {
        let Update::Fold(function, term) = accumulator.update else { unreachable!("only folds are split") };
        let neutral = composer.constant(function.neutral(split.dtype(term)).expect("a fold has a neutral element"));
        let value = composer.accumulate(neutral, Update::Fold(function, renaming.node(term)));
        composer.write(cell.clone(), value);
    }
    composer.finish()
}

/// Folds the chunks' results, and runs the epilogue.
fn fold_results(split: &Assignment, outer: &[LoopId], cells: &[Access]) -> Assignment {
    let (mut composer, counters) = split.restricted_to(outer);
    let mut epilogue = split.clone();
    epilogue.writes.retain(|write| !split.is_inner(write));
    let initial = split.accumulators.iter().map(|accumulator| accumulator.initial);
    let needed = split.needed(epilogue.writes.iter().flat_map(|write| write.operands()).chain(initial));
    let renaming = composer.import(split, needed, &counters, Composer::add);
    for (accumulator, cell) in split.accumulators.iter().zip(cells) {
        let Update::Fold(function, term) = accumulator.update else { unreachable!("only folds are split") };
        let term = composer.add(Node::Load(renaming.access(cell, &composer)), split.dtype(term));
        composer.accumulate(renaming.node(accumulator.initial), Update::Fold(function, term));
    }
    composer.import_writes(&epilogue, &renaming);
    composer.finish()
}
