//! The grid's and the serial loops, cut into pieces within which guards keep their answers.

use std::ops::Range;

use einloom_loops::{Index, LoopId, LoopKind, Role};

use super::{Binding, COORDINATES, Emitter, Source, entry};

/// The most copies of a nest's body that deciding its guards may make.
const MAX_COPIES: usize = 48;
/// The size of code, in nodes, up to which the tests in a body are peeled as well.
const PEELED_NODES: usize = 3000;
/// Iterations at which a guard is undecided get code of their own, if there are at most this many.
const SINGLED_OUT: i64 = 2;

impl<'b> Emitter<'b> {
    pub(super) fn outer_loops(&mut self) {
        let outer = self
            .nest
            .loops_where(|each| matches!(each.role, Role::Grid | Role::Serial) && each.kind != LoopKind::Reduction);
        self.if_flagged(None, &|this| this.loops(&outer.iter().collect::<Vec<_>>(), &Emitter::tile));
    }

    /// Writes `loops`, outermost first, around `body`.
    pub(super) fn loops(&mut self, loops: &[LoopId], body: &dyn Fn(&mut Self)) {
        let Some((&id, inner)) = loops.split_first() else { return body(self) };
        let (builder, pieces, copies) = (self.builder, self.pieces(id, inner.is_empty()), self.copies);
        let extent = self.nest.extent(id);
        self.copies *= pieces.len();
        for piece in pieces {
            let range = piece.start..=piece.end - 1;
            let enter = |this: &mut Self, source| {
                let source = if piece.end - piece.start == 1 { Source::Fixed } else { source };
                this.bindings[id.0] = Binding { range: range.clone(), source };
                // A shortcut that is no bound is tested at each iteration, if that may spare a whole loop.
                let folds_inside =
                    this.nest.loops[id.0].kind != LoopKind::Reduction && !this.nest.accumulators.is_empty();
                let rest = |this: &mut Self| this.if_flagged(Some(id), &|this| this.loops(inner, body));
                match (!inner.is_empty() || folds_inside).then(|| this.worth_running(id)).flatten() {
                    Some(test) => builder.when(test, || rest(this)),
                    None => rest(this),
                }
            };
            if self.nest.loops[id.0].role == Role::Grid {
                let coordinate = entry(self.builder, COORDINATES, id.0);
                let after_start = (piece.start > 0).then(|| coordinate + -piece.start);
                let before_end = (piece.end < extent as i64).then(|| coordinate * -1 + (piece.end - 1));
                match after_start.into_iter().chain(before_end).reduce(|a, b| a | b) {
                    Some(inside) => builder.when(inside, || enter(self, Source::Word(coordinate))),
                    None => enter(self, Source::Word(coordinate)),
                }
            } else if piece.end - piece.start == 1 {
                enter(self, Source::Fixed);
            } else {
                self.repeat(id, &piece, &enter);
            }
        }
        self.bindings[id.0] = Binding::open(extent);
        self.copies = copies;
    }

    /// The guards that may rule out whole iterations of a loop. One on a fold's terms leaves its result to be stored.
    pub(super) fn limits(&self, id: LoopId) -> impl Iterator<Item = &'b Index> {
        let reduced = self.nest.loops_of(LoopKind::Reduction);
        self.guards.iter().copied().filter(move |guard| reduced.contains(id) || !guard.loops().meets(reduced))
    }

    /// The runs of iterations to write apart, without those that a guard rules out.
    fn pieces(&self, id: LoopId, innermost: bool) -> Vec<Range<i64>> {
        let mut live = 0..self.nest.extent(id) as i64;
        for (guard, undecided) in self.limits(id).filter_map(|guard| Some((guard, self.undecided(guard, id)?))) {
            if guard.coefficient(id) > 0 {
                live.start = live.start.max(undecided.start);
            } else {
                live.end = live.end.min(undecided.end);
            }
        }
        if live.is_empty() {
            return Vec::new();
        }
        let by_lane = Vec::from_iter(self.guards_by_lane(id).iter().filter_map(|guard| self.undecided(guard, id)));
        let cut = |tests: &mut dyn Iterator<Item = &&Index>| {
            let mut cuts = vec![live.start, live.end];
            for Range { start, end } in tests.filter_map(|test| self.undecided(test, id)).chain(by_lane.clone()) {
                let (start, end) = (start.clamp(live.start, live.end), end.clamp(live.start, live.end));
                if end - start <= SINGLED_OUT {
                    cuts.extend(start..=end);
                } else if 2 * (end - start) <= live.end - live.start {
                    cuts.extend([start, end]);
                }
            }
            cuts.sort_unstable();
            cuts.dedup();
            cuts.windows(2).map(|pair| pair[0]..pair[1]).collect::<Vec<_>>()
        };

        // Tests that vary along the vector cost the most to leave undecided, so outer loops leave room for them.
        let body = self.nest.nodes.len() * self.registers(self.tile_loops()) * if innermost { 1 } else { 3 };
        let thorough = cut(&mut self.guards.iter().chain(&self.conditions));
        if self.copies * thorough.len() <= (PEELED_NODES / body).min(MAX_COPIES) {
            return thorough;
        }
        Some(cut(&mut self.guards.iter()))
            .filter(|pieces| self.copies * pieces.len() <= MAX_COPIES)
            .unwrap_or(vec![live])
    }

    /// Where each lane folds a block of its own, the guards as each lane sees them: they end a loop early in one lane alone.
    fn guards_by_lane(&self, id: LoopId) -> Vec<Index> {
        let folds_in_order = self.nest.loops[id.0].kind == LoopKind::Reduction && !self.nest.reassociates();
        let Some(vector) = self.vector.filter(|_| folds_in_order) else { return Vec::new() };
        let reach =
            |guard: &Index| guard.coefficient(id).unsigned_abs().saturating_mul(self.nest.extent(id) as u64 - 1);
        let blocked =
            self.guards.iter().filter(|guard| (1..self.lane_step(guard).unsigned_abs()).contains(&reach(guard)));
        let at = |guard: &Index, lane: usize| guard.without(vector.into()) + self.lane_step(guard) * lane as i64;
        blocked.flat_map(|guard| (0..self.nest.extent(vector)).map(move |lane| at(guard, lane))).collect()
    }

    /// The iterations of an open loop at which a test may go either way. It holds on one side, and fails on the other.
    fn undecided(&self, test: &Index, id: LoopId) -> Option<Range<i64>> {
        let step = Some(test.coefficient(id)).filter(|&step| step != 0)?;
        let (least, greatest) = self.range(&test.without(id.into())).into_inner();
        let (least, greatest) = (least.div_euclid(step.abs()), greatest.div_euclid(step.abs()));
        Some(if step > 0 {
            greatest.saturating_neg()..least.saturating_neg()
        } else {
            least.saturating_add(1)..greatest.saturating_add(1)
        })
    }
}
