//! Cuts serial loops short where a guard or a shortcut fails, at places that are known only at run time.

use std::ops::Range;

use einloom_loops::{Index, LoopId, LoopKind, LoopSet};

use super::{Binding, Emitter, Source};
use crate::vector::Value;

/// The precision of the reciprocals that divide by a step.
const FRACTION_BITS: i64 = 32;

/// Over which of the points inside an iteration a guard is to hold.
#[derive(Clone, Copy, PartialEq)]
enum Points {
    Some,
    All,
}

/// A run of iterations, counted from the start of a piece. It is empty if `last` is less than `first`.
#[derive(Clone, Copy)]
struct Run<'b> {
    first: Value<'b>,
    last: Value<'b>,
}

impl<'b> Emitter<'b> {
    /// Writes one piece of a serial loop, without the iterations that a guard or a shortcut rules out whole. Those that
    /// an obligatory shortcut cuts through get loops of their own, so that the rest needs no mask.
    pub(super) fn repeat(&mut self, id: LoopId, piece: &Range<i64>, enter: &dyn Fn(&mut Self, Source<'b>)) {
        let (builder, guards, obligations) = (self.builder, self.guards.clone(), self.obligations.clone());
        self.bindings[id.0] = Binding { range: piece.start..=piece.end - 1, source: Source::Open };
        let limits = self.limits(id).filter(|guard| self.decides(guard, id)).chain(self.shortcuts(id));
        let limits = Vec::from_iter(limits.filter(|guard| self.bounds(guard, id)));
        if limits.is_empty() {
            let count = builder.word(piece.end - piece.start);
            return builder.repeat(count, |counter| enter(self, Source::Running { skipped: None, counter }));
        }

        let whole = Run { first: builder.word(0), last: builder.word(piece.end - piece.start - 1) };
        let run = limits.iter().fold(whole, |run, guard| self.narrowed(run, guard, id, Points::Some));
        let decided = Vec::from_iter(limits.into_iter().filter(|guard| self.decides(guard, id)));
        let (ragged, exact): (Vec<&Index>, Vec<&Index>) =
            decided.into_iter().partition(|guard| (guard.loops() | self.sources(guard)).meets(self.tile_loops()));
        self.guards.retain(|guard| !exact.contains(guard));
        self.obligations.retain(|guard| !exact.contains(guard));

        let edges = Vec::from_iter(ragged.into_iter().filter(|guard| self.obligations.contains(guard)));
        let mut clear = edges.iter().fold(run, |run, guard| self.narrowed(run, guard, id, Points::All));
        if edges.iter().any(|guard| guard.coefficient(id) > 0) {
            clear.first = clear.first.min(run.last + 1);
            self.run(Run { last: clear.first + -1, ..run }, enter);
        }
        let at_edges = self.obligations.clone();
        self.obligations.retain(|guard| !edges.contains(guard));
        self.run(clear, enter);
        self.obligations = at_edges;
        if edges.iter().any(|guard| guard.coefficient(id) < 0) {
            self.run(Run { first: (clear.last + 1).max(clear.first), ..run }, enter);
        }
        (self.guards, self.obligations) = (guards, obligations);
    }

    /// A word that is negative if a shortcut rules out all of the iteration of `id` that has just been entered. There is
    /// none for the shortcuts that have bounded the loop.
    pub(super) fn worth_running(&mut self, id: LoopId) -> Option<Value<'b>> {
        let repeats = matches!(self.bindings[id.0].source, Source::Running { .. });
        let tested = self.shortcuts(id).filter(|guard| self.decides(guard, id) && !(repeats && self.bounds(guard, id)));
        let words = Vec::from_iter(tested).into_iter().map(|guard| self.extreme(guard, Some(id), Points::Some));
        words.reduce(|a, b| a | b)
    }

    /// Writes `body` under the guards that are only a loaded flag, and that are known once this loop is entered, or none.
    pub(super) fn if_flagged(&mut self, entered: Option<LoopId>, body: &dyn Fn(&mut Self)) {
        let is_known = |guard: &&Index| {
            guard.loops().is_empty() && (self.sources(guard) - self.tile_loops()).iter().next_back() == entered
        };
        let reduced = self.nest.loops_of(LoopKind::Reduction);
        let guards = self.guards.clone();
        let flags =
            Vec::from_iter(guards.iter().copied().filter(is_known).filter(|it| !self.sources(it).meets(reduced)));
        let words = Vec::from_iter(flags.iter().map(|flag| self.extreme(flag, entered, Points::Some)));
        let Some(word) = words.into_iter().reduce(|a, b| a | b) else { return body(self) };
        // One that differs within a tile still has to mask it.
        let uniform = Vec::from_iter(flags.into_iter().filter(|flag| !self.sources(flag).meets(self.tile_loops())));
        self.guards.retain(|guard| !uniform.contains(guard));
        self.builder.when(word, || body(self));
        self.guards = guards;
    }

    fn run(&mut self, Run { first, last }: Run<'b>, enter: &dyn Fn(&mut Self, Source<'b>)) {
        let (builder, skipped) = (self.builder, Some(first).filter(|first| first.as_constant() != Some(0)));
        let more = skipped.map_or(last, |skipped| last + skipped * -1);
        builder.when(more, || builder.repeat(more + 1, |counter| enter(self, Source::Running { skipped, counter })));
    }

    /// The iterations of `run` in which `guard` holds at some or all points.
    fn narrowed(&mut self, run: Run<'b>, guard: &Index, id: LoopId, points: Points) -> Run<'b> {
        let (at_start, step) = (self.extreme(guard, Some(id), points), guard.coefficient(id));
        match step > 0 {
            true => Run { first: run.first.max(quotient(at_start * -1 + (step - 1), step)), ..run },
            false => Run { last: run.last.min(quotient(at_start, -step)), ..run },
        }
    }

    /// The greatest value of a guard over the loops inside `id`, for some point, or the least, for all. If `id` is not
    /// entered yet, that is in its first iteration.
    fn extreme(&mut self, guard: &Index, id: Option<LoopId>, points: Points) -> Value<'b> {
        let (rows, loaded) = (self.sources(guard) & self.tile_loops(), self.nest.needed(guard.loaded()));
        let mut words = Vec::new();
        for register in self.register_counts(rows).indices() {
            self.fix(rows, &register);
            self.evaluate(&loaded, &self.everywhere());
            let reach = |(other, step): (LoopId, i64)| match &self.bindings[other.0] {
                Binding { range, source: Source::Open }
                    if Some(other) != id && (step > 0) == (points == Points::Some) =>
                {
                    step * (range.end() - range.start())
                }
                _ => 0,
            };
            let reach: i64 = guard.loop_terms().map(reach).sum();
            for lane in if self.vector.is_some_and(|id| rows.contains(id)) { self.within_extent().lanes } else { 0..1 }
            {
                let (varying, constant) = self.word(self.builder.word(0), guard, 1, lane);
                words.push(varying + (constant + reach));
            }
        }
        self.reopen(rows);
        let extreme = words.into_iter().reduce(|a, b| if points == Points::Some { a.max(b) } else { a.min(b) });
        extreme.expect("a tile has a point")
    }

    /// The guards of the shortcuts that a loop may take.
    fn shortcuts(&self, id: LoopId) -> impl Iterator<Item = &'b Index> + use<'b> {
        let kind = self.nest.loops[id.0].kind;
        self.nest.shortcuts.iter().filter(move |shortcut| shortcut.cuts == kind).map(|shortcut| &shortcut.guard)
    }

    /// The loops that a guard's loaded values vary with.
    fn sources(&self, guard: &Index) -> LoopSet {
        guard.loaded().map(|node| self.dependencies[node.0]).collect()
    }

    /// Whether `id` is the last serial loop on which a guard that may fail depends.
    fn decides(&self, guard: &Index, id: LoopId) -> bool {
        let last = ((guard.loops() | self.sources(guard)) - self.tile_loops()).iter().next_back();
        last == Some(id) && *self.range(guard).start() < 0
    }

    /// Whether it is worth finding, before loop `id` starts, where a guard fails along it, and possible.
    fn bounds(&self, guard: &Index, id: LoopId) -> bool {
        let (step, sources) = (guard.coefficient(id).unsigned_abs(), self.sources(guard) - self.tile_loops());
        let (least, greatest) = guard.range(&self.nest.loops).into_inner();
        let dividend = least.unsigned_abs().max(greatest.unsigned_abs()).saturating_add(step);
        let divides = step.is_power_of_two() || step > 0 && dividend.saturating_mul(step) < 1 << FRACTION_BITS;
        let known = sources.iter().all(|source| source < id);
        divides && known && (self.decides(guard, id) || guard.loaded().next().is_some())
    }
}

/// A word divided by a positive constant, rounded down. A negative word gives some negative one.
fn quotient(word: Value<'_>, divisor: i64) -> Value<'_> {
    match divisor.count_ones() {
        1 => word.shift_right_signed(i64::from(divisor.ilog2())),
        _ => (word * ((1 << FRACTION_BITS) / divisor + 1)).shift_right_signed(FRACTION_BITS),
    }
}
