//! The ways to share a nest's points among a workgroup's threads, and what each costs.
//!
//! Costs count instructions that all of a workgroup's threads issue. They rank choices; they do not predict times.

use einloom_loops::{Access, Assignment, Contraction, LoopKind, LoopSet, Node, NodeId};

use super::{Limits, VECTOR, WORD_BYTES};

/// A load from the device's cache, when neighbouring threads load neighbouring cells.
const LOAD: f64 = 6.0;
/// So many neighbouring cells come from memory together.
const SECTOR: f64 = 8.0;
/// Counting one turn of a loop.
const TURN: f64 = 2.0;
/// Taking a value from another thread of the subgroup, and folding it in.
const SHUFFLE: f64 = 2.0;
/// Waiting for the other threads, or for the first load of a step.
const STALL: f64 = 20.0;
/// Lanes would gain next to nothing on fewer terms, as a small window has, so those keep their order.
const MIN_SHARED_TERMS: usize = 16;
/// A thread computes at most this many rows, and columns, of a block.
const MAX_CELLS: usize = 8;
/// The most nodes in all of a thread's copies of an epilogue.
const MAX_UNROLLED: usize = 1024;

/// How the points of a nest, other than its grid's, are shared out.
#[derive(Clone, Debug)]
pub struct Spread {
    /// What a workgroup does in one step.
    pub manner: Manner,
    /// How many steps there are. They may run in any order, or at once.
    pub steps: usize,
    /// The turns that a thread makes in a step.
    pub turns: usize,
    /// The shared memory that a step works in.
    pub shared_bytes: usize,
    /// What a step costs.
    pub(super) cost: f64,
}

/// What a workgroup does in one step.
#[derive(Clone, Debug)]
pub enum Manner {
    /// Each point of the independent loops gets some threads, which fold its terms apart and then together.
    Folds {
        /// How many threads a point gets: a power of two.
        lanes: usize,
        /// How many of those are in each subgroup. They meet in registers, and the rest in shared memory.
        near: usize,
        /// Whether those are neighbours, rather than the threads of neighbouring points.
        along_terms: bool,
    },
    /// A block of a contraction's results.
    Blocks(Blocks),
}

/// The threads bring a few terms of both factors into shared memory, and then each multiplies out some rows and columns.
/// Each pair of entries is for the rows and for the columns.
#[derive(Clone, Debug)]
pub struct Blocks {
    /// The factors.
    pub factors: [NodeId; 2],
    /// The loops that only that factor varies with.
    pub sides: [LoopSet; 2],
    /// Whether the factor's terms are neighbours in memory.
    pub along_terms: [bool; 2],
    /// The threads along the side.
    pub threads: [usize; 2],
    /// The cells that each of them computes along the side.
    pub cells: [usize; 2],
    /// The other independent loops.
    pub batch: LoopSet,
    /// The terms that are multiplied out in one round.
    pub depth: usize,
    /// How many rounds' terms shared memory holds: two, so that one arrives while the other is used, unless there is just one.
    pub buffers: usize,
}

impl Blocks {
    /// The rows, or the columns, of a block.
    pub fn size(&self, side: usize) -> usize {
        self.threads[side] * self.cells[side]
    }

    /// How many of a thread's cells along a side are neighbours: a vector of them, if it has that many.
    pub fn run(&self, side: usize) -> usize {
        if self.cells[side] >= VECTOR { VECTOR } else { 1 }
    }

    /// The elements from one term of a factor to the next in shared memory. The extra run spreads them over the banks.
    pub fn pitch(&self, side: usize) -> usize {
        self.size(side) + self.run(side)
    }
}

impl Spread {
    /// The most values that a thread reads back from its lanes in one round.
    pub const FAN_IN: usize = 16;

    /// The ways to run a nest whose steps are workgroups of their own, best first. All give the same bits.
    pub fn alone(nest: &Assignment, limits: &Limits) -> Vec<Spread> {
        let mut spreads = candidates(nest, limits, limits.shared_bytes);
        spreads.sort_by(|one, other| one.time_alone(limits).total_cmp(&other.time_alone(limits)));
        let alike = spreads.iter().take_while(|spread| matches!(spread.manner, Manner::Blocks(_))).count();
        spreads.truncate(alike.max(1));
        spreads
    }

    /// The best way for one workgroup to run all steps of a nest, with `room` bytes of shared memory to work in.
    pub fn fused(nest: &Assignment, limits: &Limits, room: usize) -> Spread {
        let best = candidates(nest, limits, room).into_iter().min_by(|one, other| one.time().total_cmp(&other.time()));
        best.expect("a thread for each point needs no room")
    }

    pub(super) fn time_alone(&self, limits: &Limits) -> f64 {
        self.cost * (self.steps as f64 / limits.workgroups as f64).max(1.0)
    }

    pub(super) fn time(&self) -> f64 {
        self.cost * self.steps as f64
    }

    /// The turns that a thread makes if its workgroup runs all steps.
    pub(super) fn all_turns(&self) -> f64 {
        self.steps as f64 * (self.turns as f64 + 2.0)
    }
}

fn candidates(nest: &Assignment, limits: &Limits, room: usize) -> Vec<Spread> {
    let mut spreads = folds(nest, limits);
    spreads.extend(blocks(nest, limits, room).unwrap_or_default());
    spreads.retain(|spread| spread.shared_bytes <= room);
    spreads
}

fn folds(nest: &Assignment, limits: &Limits) -> Vec<Spread> {
    let (outer, reduced) = (nest.spread_loops(), nest.loops_of(LoopKind::Reduction));
    let (points, terms, ordered) =
        (nest.points(outer), nest.points(reduced), nest.points(nest.loops_of(LoopKind::Ordered)));
    let stream = nest.loads().map(|(_, load)| load).filter(|load| load.loops().meets(reduced));
    let stream = stream.max_by_key(|load| nest.points(load.loops()));
    let along_terms = stream.is_some_and(|load| lies_along(load, reduced, outer));

    let (inner, rest): (Vec<_>, Vec<_>) =
        nest.nodes.iter().zip(nest.dependencies()).partition(|(_, on)| on.meets(reduced));
    let [inner, rest] = [inner, rest].map(|nodes| nodes.into_iter().map(|((node, _), _)| cost(node)).sum::<f64>());
    let bytes: usize = nest.accumulators.iter().map(|each| nest.dtype(each.initial).size().max(WORD_BYTES)).sum();
    let is_shared = nest.reassociates() && ordered == 1 && terms >= MIN_SHARED_TERMS;
    let most = if is_shared { terms.next_power_of_two().min(limits.threads) } else { 1 };
    let spread = |lanes: usize| {
        let (turns, slots) = (terms.div_ceil(lanes), limits.threads / lanes);
        let scattered =
            stream.map_or(0.0, |_| LOAD * (SECTOR / if along_terms { lanes } else { slots } as f64 - 1.0).max(0.0));
        let near = lanes.min(limits.subgroup / if along_terms { 1 } else { slots }).max(1);
        let (far, accumulators) = (lanes / near, nest.accumulators.len() as f64);
        let rounds = f64::from(far.ilog2().div_ceil(Spread::FAN_IN.ilog2()));
        // Even lanes that meet only in registers wait for each other.
        let waits = if lanes > 1 { rounds.max(1.0) } else { 0.0 };
        let gathering = waits * STALL
            + accumulators * (f64::from(near.ilog2()) * SHUFFLE + rounds * far.min(Spread::FAN_IN) as f64);
        Spread {
            manner: Manner::Folds { lanes, near, along_terms },
            steps: points.div_ceil(slots),
            turns: turns.saturating_mul(ordered),
            shared_bytes: if far > 1 { limits.threads * bytes } else { 0 },
            cost: STALL + ordered as f64 * (turns as f64 * (TURN + inner + scattered) + gathering + rest + LOAD),
        }
    };
    powers_of_two(most).map(spread).collect()
}

fn blocks(nest: &Assignment, limits: &Limits, room: usize) -> Option<Vec<Spread>> {
    let Contraction { mut factors, sides, reduced, .. } = Contraction::of_any_factors(nest)?;
    // A term that a guard skips must be zero in both factors, so the guard may not vary within a block.
    let dependencies = nest.dependencies();
    let behind = nest.guards.iter().map(|guard| guard.loops_behind(&dependencies));
    let guarded: LoopSet = behind.filter(|loops| loops.meets(reduced)).collect();
    let mut sides = sides.map(|side| (side & nest.spread_loops()) - guarded);
    if reduced.is_empty() || !nest.loops_of(LoopKind::Ordered).is_empty() {
        return None;
    }
    if sides[0].iter().next_back() > sides[1].iter().next_back() {
        sides.reverse();
        factors.reverse();
    }
    let (batch, terms, extents) =
        (nest.spread_loops() - sides[0] - sides[1], nest.points(reduced), sides.map(|side| nest.points(side)));
    let nodes = factors.map(|factor| nest.needed([factor]));
    let along_terms = [0, 1].map(|side| {
        let loads = nest.loads().filter(|(node, _)| nodes[side].contains(node));
        loads
            .max_by_key(|(_, load)| nest.points(load.loops()))
            .is_some_and(|(_, load)| lies_along(load, reduced, sides[side]))
    });
    let costs = |nodes: &[NodeId]| nodes.iter().map(|&id| cost(nest.node(id))).sum::<f64>();
    let epilogue = nest.needed(nest.writes.iter().flat_map(|write| write.operands()));
    let (staging, finishing) = (nodes.each_ref().map(|nodes| TURN + costs(nodes)), LOAD + costs(&epilogue));
    let element_bytes = nest.dtype(factors[0]).size().max(WORD_BYTES);

    let spread = |threads: [usize; 2], cells: [usize; 2]| {
        let mut blocks = Blocks { factors, sides, along_terms, threads, cells, batch, depth: 0, buffers: 1 };
        let term_bytes = (blocks.pitch(0) + blocks.pitch(1)) * element_bytes;
        let buffering = [16, 8, 4].map(|depth| (depth.min(terms), if depth < terms { 2 } else { 1 }));
        (blocks.depth, blocks.buffers) =
            buffering.into_iter().find(|(depth, buffers)| depth * buffers * term_bytes <= room)?;
        let (rounds, results) = (terms.div_ceil(blocks.depth), cells[0] * cells[1]);
        let staged =
            [0, 1].map(|side| (blocks.size(side) * blocks.depth).div_ceil(limits.threads) as f64 * staging[side]);
        let loads = cells[0] / blocks.run(0) + cells[1] / blocks.run(1);
        let multiplying = (blocks.depth * (results + 2 * loads)) as f64;
        let scattered = (SECTOR / threads[1] as f64).max(1.0);
        let counts = [0, 1].map(|side| extents[side].div_ceil(blocks.size(side)));
        (results == 1 || results * epilogue.len() <= MAX_UNROLLED).then(|| Spread {
            steps: nest.points(batch).saturating_mul(counts[0]).saturating_mul(counts[1]),
            turns: rounds.saturating_mul(blocks.depth + 2).saturating_add(1),
            shared_bytes: blocks.buffers * blocks.depth * term_bytes,
            cost: 2.0 * STALL
                + rounds as f64 * (staged[0] + staged[1] + STALL + multiplying)
                + results as f64 * finishing * scattered,
            manner: Manner::Blocks(blocks),
        })
    };
    let shapes =
        || powers_of_two(MAX_CELLS).flat_map(|rows| powers_of_two(MAX_CELLS).map(move |columns| [rows, columns]));
    let layouts = powers_of_two(limits.threads / 4).map(|rows| [rows, limits.threads / rows]);
    Some(
        layouts
            .flat_map(|threads| shapes().map(move |cells| (threads, cells)))
            .filter_map(|(threads, cells)| spread(threads, cells))
            .collect(),
    )
}

/// Whether a load's cells lie closer along the innermost of `loops` than along that of `others`.
fn lies_along(load: &Access, loops: LoopSet, others: LoopSet) -> bool {
    let stride = |loops: LoopSet| {
        let stride = loops.iter().next_back().map(|id| load.indices[0].coefficient(id).unsigned_abs());
        stride.filter(|&stride| stride > 0).unwrap_or(u64::MAX)
    };
    stride(loops) < stride(others)
}

fn cost(node: &Node) -> f64 {
    if matches!(node, Node::Load(_)) { LOAD } else { node.arithmetic() }
}

fn powers_of_two(most: usize) -> impl Iterator<Item = usize> + Clone {
    (0..=most.ilog2()).map(|power| 1 << power)
}
