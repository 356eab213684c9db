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
        self.loops(&outer.iter().collect::<Vec<_>>(), &Emitter::tile);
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
                let tested = this.shortcuts(id).find(|guard| !is_bound(guard, id) && this.decides(guard, id));
                match tested.filter(|_| {
                    !inner.is_empty()
                        || this.nest.loops[id.0].kind != LoopKind::Reduction && !this.nest.accumulators.is_empty()
                }) {
                    Some(guard) => builder.when(this.greatest(guard), || this.loops(inner, body)),
                    None => this.loops(inner, body),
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

    /// Writes one piece of a serial loop. A guard that comes to fail for good, at a place known only at run time,
    /// becomes its end, and a shortcut that comes to hold for good becomes its start.
    fn repeat(&mut self, id: LoopId, piece: &Range<i64>, enter: &dyn Fn(&mut Self, Source<'b>)) {
        let (builder, guards) = (self.builder, self.guards.clone());
        self.bindings[id.0] = Binding { range: piece.start..=piece.end - 1, source: Source::Open };
        let bounds = |guard: &&Index, sign: i64| {
            is_bound(guard, id) && guard.coefficient(id).signum() == sign && self.decides(guard, id)
        };
        let end = guards.iter().copied().chain(self.shortcuts(id)).find(|guard| bounds(guard, -1));
        let start = self.shortcuts(id).find(|guard| bounds(guard, 1));
        // By how many iterations the loop could pass the guard's best end before the guard fails.
        let room = |this: &Self, guard: &Index| {
            this.greatest(guard).shift_right_signed(i64::from(guard.coefficient(id).unsigned_abs().ilog2()))
        };

        let mut last = builder.word(piece.end - piece.start - 1);
        let skipped = start.map(|guard| last + room(self, guard) * -1).map(|skipped| skipped.select(skipped, 0));
        if let Some(guard) = end {
            if guard.loops().iter().all(|other| other <= id) {
                self.guards.retain(|&other| other != guard);
            }
            self.evaluate(&self.nest.needed(guard.loaded()), &self.everywhere());
            last = last.min(room(self, guard));
        }
        let more = skipped.map_or(last, |skipped| last + skipped * -1);
        let mut run = || builder.repeat(more + 1, |counter| enter(self, Source::Running { skipped, counter }));
        if start.or(end).is_some() {
            builder.when(more, run)
        } else {
            run()
        }
        self.guards = guards;
    }

    /// The guards of the shortcuts that a loop may take.
    fn shortcuts(&self, id: LoopId) -> impl Iterator<Item = &'b Index> + use<'b> {
        let kind = self.nest.loops[id.0].kind;
        self.nest.shortcuts.iter().filter(move |shortcut| shortcut.cuts == kind).map(|shortcut| &shortcut.guard)
    }

    /// Whether `id` is the last serial loop on which a guard that may fail depends.
    fn decides(&self, guard: &Index, id: LoopId) -> bool {
        let last = (guard.loops() - self.tile_loops()).iter().next_back();
        let invariant = guard.loaded().all(|node| self.dependencies[node.0].is_empty());
        last == Some(id) && invariant && *self.range(guard).start() < 0
    }

    /// The runs of iterations to write apart, without those that a guard rules out.
    fn pieces(&self, id: LoopId, innermost: bool) -> Vec<Range<i64>> {
        let mut live = 0..self.nest.extent(id) as i64;
        for (guard, undecided) in self.guards.iter().filter_map(|guard| Some((guard, self.undecided(guard, id)?))) {
            if guard.coefficient(id) > 0 {
                live.start = live.start.max(undecided.start);
            } else {
                live.end = live.end.min(undecided.end);
            }
        }
        if live.is_empty() {
            return Vec::new();
        }
        let cut = |tests: &mut dyn Iterator<Item = &&Index>| {
            let mut cuts = vec![live.start, live.end];
            for Range { start, end } in tests.filter_map(|test| self.undecided(test, id)) {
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

/// Whether a guard moves along a loop by a step that a shift divides by.
fn is_bound(guard: &Index, id: LoopId) -> bool {
    guard.coefficient(id).unsigned_abs().is_power_of_two()
}
