//! Schedules a contraction: a tile of the result stays in registers while one factor is loaded as vectors and the other
//! broadcast.

use einloom_core::{ArrayType, Shape};
use einloom_loops::{
    Access, Assignment, Composer, Contraction, Index, LoopId, LoopKind, LoopSet, Node, NodeId, Origin, Role, SHORT_LOOP,
};

use super::Scheduler;

/// Cycles from one multiply-add to the next on the same accumulator, with a little to spare for late loads.
const FMA_LATENCY: f64 = 4.75;
/// Multiply-adds, and loads, that start in a cycle.
const PORTS: f64 = 2.0;
/// Instructions of any kind that start in a cycle.
const ISSUE_WIDTH: f64 = 4.5;
/// Cycles for each vector that packing moves, besides gathering its lanes.
const PACKING: f64 = 3.0;
/// Cycles for each element that the epilogue loads or stores on its own, each in a different line.
const STRIDED: f64 = 4.0;
/// Cycles that each multiply-add loses if its broadcast value is alone in its line.
const MISS: f64 = 0.5;
/// Cycles for each result that breaks the order of the axes, which later ops may have to pay for.
const REORDERING: f64 = 0.05;
/// Rows that lie further apart than this are not prefetched well, and crowd into few sets of the cache.
pub(super) const NEAR_BYTES: u64 = 4 * LINE_BYTES;
const LINE_BYTES: u64 = 64;
/// A contraction of this many products, whose innermost loop is this long, repays compiling that loop unrolled.
const HEAVY_PRODUCTS: usize = 1 << 25;
const LONG_LOOP: usize = 256;
const PAGE_BYTES: u64 = 4096;
/// The lines of a set of the first-level cache that one factor may take, of eight.
const ROWS_IN_SET: usize = 6;
/// Terms in a block of dense factors: a tile's operands for it fit in the second-level cache several times.
const DENSE_TERMS: usize = 1024;
/// Terms in a block of vectors that lie pages apart: about as many rows as can be streamed at once.
const FAR_TERMS: usize = 32;
/// A factor is packed only if each element is used more often than this.
pub(super) const PACKED_REUSE: usize = 32;

/// The registers across a panel of weights that are packed once.
pub(super) const FIXED_PANEL: usize = 3;

/// A choice of register tile.
#[derive(Clone, Copy)]
struct Tile {
    rows: LoopId,
    height: usize,
    columns: LoopId,
    registers: usize,
}

impl Scheduler<'_> {
    pub(super) fn choose_register_tile(&self, assignment: &mut Assignment, contraction: Contraction) {
        let (mut best, likely): (Option<(f64, Tile)>, _) = (None, assignment.likely());
        for side in [1, 0] {
            for columns in contraction.sides[side].iter().rev() {
                let traffic = self.traffic(&likely, &contraction, side, columns);
                let widths = self.tile_widths(assignment, &contraction, side, columns);
                for (rows, registers) in
                    contraction.sides[1 - side].iter().rev().flat_map(|rows| widths.iter().map(move |&n| (rows, n)))
                {
                    let traffic = traffic + self.misses(assignment, &contraction, 1 - side, rows);
                    // Besides the accumulators: a row of vectors, one broadcast value, and a product that no FMA takes.
                    let others = registers + 1 + usize::from(!assignment.dtype(contraction.factors[0]).is_float());
                    let tallest = ((self.target.registers - others) / registers).min(assignment.extent(rows));
                    let tallest = tallest.min(self.rows_in_cache(assignment, &contraction, 1 - side, rows));
                    for tile in (1..=tallest).rev().map(|height| Tile { rows, height, columns, registers }) {
                        let cycles = traffic + self.arithmetic(&likely, tile);
                        if best.is_none_or(|(least, _)| cycles < 0.995 * least) {
                            best = Some((cycles, tile));
                        }
                    }
                }
            }
        }
        let (_, tile) = best.expect("both sides have a loop");
        assignment.loops[tile.columns.0].role = Role::Vector(tile.registers * self.target.lanes(assignment));
        assignment.loops[tile.rows.0].role = Role::Unrolled(tile.height);
    }

    /// The widths of tile to try, in registers. Weights that are packed once have one width whatever they multiply, so
    /// that programs for all lengths share them. Three keeps the ports busy from the fewest rows up, on every target.
    fn tile_widths(
        &self,
        assignment: &Assignment,
        contraction: &Contraction,
        side: usize,
        columns: LoopId,
    ) -> &[usize] {
        let factor = contraction.loads(assignment)[side];
        let is_packed = self.arrays.stride(factor, columns) != 1 || self.is_scattered(assignment, contraction, side);
        match assignment.extent(columns).div_ceil(self.target.lanes(assignment)) {
            _ if !(self.is_packed_once(assignment, contraction, side) && is_packed) => &[2, 3, 4, 1],
            1 => &[1],
            // Threes would leave a panel of one vector.
            vectors if vectors == 2 || vectors % 6 == 4 => &[2],
            _ => &[FIXED_PANEL],
        }
    }

    /// The cycles in the reduction loops, ragged tiles included.
    fn arithmetic(&self, assignment: &Assignment, tile: Tile) -> f64 {
        let step = |height: usize, registers: usize| {
            let (products, loads) = ((height * registers) as f64, (height + registers) as f64);
            (products.max(loads) / PORTS).max(FMA_LATENCY).max((products + loads + 3.0) / ISSUE_WIDTH) + loads / 64.0
        };
        let pieces = |extent: usize, size: usize| [(extent / size, size), ((extent % size).min(1), extent % size)];
        let vectors = assignment.extent(tile.columns).div_ceil(self.target.lanes(assignment));
        let mut cycles = 0.0;
        for (down, height) in pieces(assignment.extent(tile.rows), tile.height) {
            for (across, registers) in pieces(vectors, tile.registers) {
                cycles += (down * across) as f64 * step(height, registers);
            }
        }
        cycles * assignment.points(assignment.all_loops() - tile.rows.into() - tile.columns.into()) as f64
    }

    /// How many rows of the broadcast factor the first-level cache holds at once. Those a page apart share one set.
    fn rows_in_cache(&self, assignment: &Assignment, contraction: &Contraction, side: usize, rows: LoopId) -> usize {
        let apart = self.byte_stride(contraction.loads(assignment)[side], rows);
        let sets = PAGE_BYTES >> apart.trailing_zeros().min(PAGE_BYTES.ilog2());
        if self.is_scattered(assignment, contraction, side) { usize::MAX } else { ROWS_IN_SET * sets as usize }
    }

    /// The cycles spent waiting for the broadcast factor, if it stays where it is and each load is from another line.
    fn misses(&self, assignment: &Assignment, contraction: &Contraction, side: usize, rows: LoopId) -> f64 {
        let apart = self.byte_stride(contraction.loads(assignment)[side], rows);
        let sparse = apart.min(self.reduction_step(assignment, contraction, side)) >= LINE_BYTES;
        let loads = assignment.points(assignment.all_loops()) as f64 / self.target.lanes(assignment) as f64;
        if sparse && !self.is_scattered(assignment, contraction, side) { MISS * loads } else { 0.0 }
    }

    /// The cycles spent on packing and in the epilogue, if `columns` is the vector.
    fn traffic(&self, assignment: &Assignment, contraction: &Contraction, side: usize, columns: LoopId) -> f64 {
        let (lanes, factors) = (self.target.lanes(assignment) as f64, contraction.loads(assignment));
        let gathering = self.load_cost(assignment, factors[side], columns);
        let moving = |side: usize, cost: f64| match self.is_packed_once(assignment, contraction, side) {
            true => 0.0,
            false => assignment.points(factors[side].loops()) as f64 / lanes * cost,
        };
        let scattered =
            |side: usize| if self.is_scattered(assignment, contraction, side) { PACKING + 1.0 } else { 0.0 };
        let packing = moving(side, if gathering > 1.0 { PACKING + gathering } else { scattered(side) });
        let packing = packing + moving(1 - side, scattered(1 - side));
        // Far vectors that are not worth packing are fetched again for every few rows.
        let rows = assignment.points(contraction.sides[1 - side]);
        let refetched = gathering <= 1.0 && rows <= PACKED_REUSE && scattered(side) > 0.0;
        let packing = packing + if refetched { moving(side, rows as f64 / 4.0) } else { 0.0 };

        let results = assignment.points(assignment.all_loops() - contraction.reduced) as f64;
        let epilogue = assignment.accesses().filter(|access| !access.loops().meets(contraction.reduced));
        let strided = epilogue.filter(|access| !matches!(self.vector_stride(access, columns), 0 | 1));
        let strided: f64 = strided.map(|access| assignment.points(access.loops()) as f64).sum();
        let innermost =
            |target: &Access| target.indices.iter().rfind(|index| !index.terms().is_empty()).map(Index::loops);
        let reorders =
            assignment.targets().any(|target| innermost(target).is_some_and(|loops| !loops.contains(columns)));
        packing + STRIDED * strided + if reorders { REORDERING * results } else { 0.0 }
    }

    /// Whether a copy of a factor would be made while compiling. One that widens it is not.
    fn is_packed_once(&self, assignment: &Assignment, contraction: &Contraction, side: usize) -> bool {
        let array = &self.arrays[contraction.loads(assignment)[side].array];
        array.fixed && array.ty.dtype.size() >= assignment.lane_bytes()
    }

    /// Whether a factor's steps along the reduction are far apart, and too many to stay in the first-level cache.
    fn is_scattered(&self, assignment: &Assignment, contraction: &Contraction, side: usize) -> bool {
        let block = assignment.points(contraction.sides[side] | contraction.reduced) * assignment.lane_bytes();
        self.reduction_step(assignment, contraction, side) > NEAR_BYTES && block > self.target.block_bytes
    }

    /// The fewest bytes by which a reduction loop moves a factor.
    fn reduction_step(&self, assignment: &Assignment, contraction: &Contraction, side: usize) -> u64 {
        let access = contraction.loads(assignment)[side];
        contraction.reduced.iter().map(|id| self.byte_stride(access, id)).min().unwrap_or(0)
    }

    /// Whether a factor must be copied to fill vectors, or is reused enough for a copy in the order of reading to pay.
    fn needs_packing(&self, assignment: &Assignment, contraction: &Contraction, side: usize) -> bool {
        let along = contraction.tiled_loop(assignment, side);
        let strided = side == contraction.vector_side(assignment)
            && self.arrays.stride(contraction.loads(assignment)[side], along) != 1;
        let converts = !matches!(assignment.node(contraction.factors[side]), Node::Load(_));
        let reused = assignment.points(contraction.sides[1 - side]) > PACKED_REUSE;
        let fixed = self.arrays[contraction.loads(assignment)[side].array].fixed;
        strided || reused && converts || (reused || fixed) && self.is_scattered(assignment, contraction, side)
    }

    /// How many terms a tile should sum at a stretch, for the lines that it touches to stay in cache for the next.
    pub(super) fn block_terms(&self, assignment: &Assignment, contraction: &Contraction) -> usize {
        let vector = contraction.vector_side(assignment);
        let [vectors, rows] =
            [vector, 1 - vector].map(|side| match self.needs_packing(assignment, contraction, side) {
                true => 0,
                false => self.reduction_step(assignment, contraction, side),
            });
        if vectors >= PAGE_BYTES / 2 {
            FAR_TERMS
        } else if rows >= LINE_BYTES {
            self.target.block_bytes / LINE_BYTES as usize
        } else {
            DENSE_TERMS
        }
    }

    /// Orders the loops, and copies each factor for which it pays into the order in which the tiles read it.
    pub(super) fn pack(&mut self, assignment: Assignment) -> Assignment {
        let contraction = Contraction::of(&assignment).expect("only contractions are packed");
        let side = contraction.vector_side(&assignment);
        let (loads, columns) = (contraction.loads(&assignment), contraction.tiled_loop(&assignment, side));
        let packs = [0, 1].map(|side| self.needs_packing(&assignment, &contraction, side));

        let others = contraction.sides[side] - columns.into();
        let batch = contraction.batch(&assignment);
        let kept = [batch, contraction.sides[1 - side], others, columns.into()].into_iter().flat_map(LoopSet::iter);
        let mut reduced = self.by_stride(loads[if packs[side] { 1 - side } else { side }], contraction.reduced);
        // Unrolled taps that slide along the tile's rows would share their broadcast values, and so spill its sums.
        let step = |id: LoopId| self.arrays.stride(loads[1 - side], id);
        if let [.., outer, inner] = &mut reduced[..]
            && !packs[1 - side]
            && assignment.extent(*inner) <= SHORT_LOOP
            && step(*inner) == step(contraction.tiled_loop(&assignment, 1 - side))
        {
            std::mem::swap(outer, inner);
        }
        if !assignment.reassociates() {
            reduced.sort_unstable();
        }
        let mut assignment = assignment.reordered(&kept.chain(reduced).collect::<Vec<_>>());
        let heavy = assignment.points(assignment.all_loops()) >= HEAVY_PRODUCTS;
        let last = assignment.loops.last_mut().expect("a contraction has a reduction loop");
        if last.extent <= SHORT_LOOP {
            last.role = Role::Unrolled(last.extent);
        } else if heavy && last.extent >= LONG_LOOP && last.extent.is_multiple_of(SHORT_LOOP) {
            last.role = Role::Unrolled(SHORT_LOOP);
        }
        [1 - side, side]
            .into_iter()
            .filter(|&side| packs[side])
            .fold(assignment, |assignment, side| self.in_panels(assignment, side))
    }

    /// Copies a factor into panels, each a whole number of tiles and of vectors wide, and as long as the reduction.
    fn in_panels(&mut self, assignment: Assignment, side: usize) -> Assignment {
        let tiled = |assignment: &Assignment| {
            let contraction = Contraction::of(assignment).expect("packing keeps the form");
            (contraction.factors[side], contraction.tiled_loop(assignment, side))
        };
        let (across, lanes) = (tiled(&assignment).1, self.target.lanes(&assignment));
        let step = assignment.loops[across.0].role.step();
        let width =
            (1..).map(|tiles| tiles * step).find(|width| width % lanes == 0).expect("there is a common multiple");
        let assignment = if assignment.extent(across) > width { assignment.split(across, width) } else { assignment };
        let (factor, across) = tiled(&assignment);
        self.with_innermost(&assignment, factor, across)
    }

    /// Copies a factor, with one of its loops innermost.
    pub(super) fn with_innermost(&mut self, assignment: &Assignment, factor: NodeId, across: LoopId) -> Assignment {
        let order: Vec<LoopId> = (assignment.dependencies()[factor.0] - across.into()).iter().chain([across]).collect();
        self.materialize(assignment, factor, &order)
    }

    /// Stores `node` for each point of the loops in `order`, and gives the assignment that loads it from there.
    fn materialize(&mut self, assignment: &Assignment, node: NodeId, order: &[LoopId]) -> Assignment {
        let shape: Shape = order.iter().map(|&id| assignment.extent(id)).collect();
        let array = self.arrays.declare(ArrayType::new(assignment.dtype(node), shape), Origin::Temporary);
        let mut loads = assignment.needed([node]).into_iter().map(|id| assignment.node(id));
        self.arrays[array].fixed =
            loads.all(|node| !matches!(node, Node::Load(load) if !self.arrays[load.array].fixed));
        // A mere copy has its order for good, so nothing packs it again.
        self.arrays[array].pinned = matches!(assignment.node(node), Node::Load(_));
        self.arrays[array].lineage.0 = "packing".into();
        let cell = Access::new(array, order.iter().map(|&id| id.into()).collect());

        let (mut composer, counters) = assignment.restricted_to(order);
        let renaming = composer.import(assignment, assignment.needed([node]), &counters, Composer::add);
        composer.write(renaming.access(&cell, &composer), renaming.node(node));
        assignment.pass_shortcuts_to(&mut composer, order);
        let mut copy = composer.finish();
        copy.loops.iter_mut().for_each(|each| each.kind = LoopKind::Independent);
        self.schedule(copy);

        let mut reader = assignment.clone();
        reader.nodes[node.0].0 = Node::Load(cell);
        reader.reindexed(reader.loops.clone(), &reader.counters())
    }
}
