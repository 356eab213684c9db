//! Indices and guards at one point of a tile: what is known of them, and code for the rest.

use std::borrow::Cow;
use std::ops::{Range, RangeInclusive};

use einloom_core::DType;
use einloom_loops::{Index, NodeId, Variable};
use smallvec::SmallVec;

use super::{Emitter, Source};
use crate::vector::{Counter, Op, Type, Value};

/// The lanes at which some guards hold.
#[derive(Clone)]
pub(super) struct Predicate<'b> {
    /// Those at which they can.
    pub lanes: Range<usize>,
    /// The guards that only running can decide.
    pub undecided: SmallVec<[&'b Index; 2]>,
}

/// A part of an index that varies at run time.
enum Term<'b> {
    Iterations(Counter),
    Word(Value<'b>),
}

impl<'b> Emitter<'b> {
    /// The values that an index can take here; inside a tile, in the first lane.
    pub(super) fn range(&self, index: &Index) -> RangeInclusive<i64> {
        index.range_with(|variable| match variable {
            Variable::Loop(id) => self.bindings[id.0].range.clone(),
            Variable::Loaded { limit, .. } => 0..=limit,
        })
    }

    /// How far an index moves from one lane to the next, loaded values aside.
    pub(super) fn lane_step(&self, index: &Index) -> i64 {
        self.vector.map_or(0, |id| index.coefficient(id))
    }

    /// Whether an index has a loaded value that differs from lane to lane.
    pub(super) fn is_scattered(&self, index: &Index) -> bool {
        index.loaded().any(|node| self.vector.is_some_and(|id| self.dependencies[node.0].contains(id)))
    }

    pub(super) fn is_uniform(&self, index: &Index) -> bool {
        self.lane_step(index) == 0 && !self.is_scattered(index)
    }

    pub(super) fn everywhere(&self) -> Predicate<'b> {
        Predicate { lanes: 0..self.builder.lanes(), undecided: SmallVec::new() }
    }

    /// The lanes of the vector loop that this register holds.
    pub(super) fn within_extent(&self) -> Predicate<'b> {
        let Some(id) = self.vector else { return self.everywhere() };
        let left = self.nest.extent(id) - *self.bindings[id.0].range.start() as usize;
        let lanes = self.sole_lane.map_or(0..left.min(self.builder.lanes()), |lane| lane..lane + 1);
        Predicate { lanes, undecided: SmallVec::new() }
    }

    /// Narrows a predicate by more guards.
    pub(super) fn and(
        &self,
        mut predicate: Predicate<'b>,
        guards: impl IntoIterator<Item = &'b Index>,
    ) -> Predicate<'b> {
        let mut pending: SmallVec<[_; 4]> = SmallVec::new();
        for guard in guards {
            let ((least, greatest), step) = (self.range(guard).into_inner(), self.lane_step(guard));
            let mut possible =
                predicate.lanes.clone().filter(|&lane| greatest.saturating_add(step.saturating_mul(lane as i64)) >= 0);
            predicate.lanes = possible.next().map_or(0..0, |first| first..possible.next_back().unwrap_or(first) + 1);
            pending.push((guard, least, step));
        }
        let certain = |least: i64, step: i64| {
            predicate.lanes.clone().all(|lane| least.saturating_add(step.saturating_mul(lane as i64)) >= 0)
        };
        pending.retain(|&mut (_, least, step)| !certain(least, step));
        predicate.undecided.extend(pending.into_iter().map(|(guard, ..)| guard));
        predicate
    }

    /// The mask of a predicate. Lanes outside `relevant` may hold either truth.
    pub(super) fn mask(&self, predicate: &Predicate, relevant: &Range<usize>) -> Value<'b> {
        let (builder, truth) = (self.builder, self.builder.truth());
        let nearest = |lane: usize| lane.min(relevant.end.saturating_sub(1)).max(relevant.start);
        let known =
            builder.lane_bits(truth, |lane| if predicate.lanes.contains(&nearest(lane)) { u64::MAX } else { 0 });
        predicate.undecided.iter().fold(known, |mask, guard| mask & self.lanes_of(guard, truth.integer()).gt(-1))
    }

    /// A word that is negative unless a predicate's undecided guards all hold at `lane`.
    pub(super) fn test(&self, predicate: &Predicate, lane: usize) -> Option<Value<'b>> {
        let word = |guard: &&Index| {
            let (varying, constant) = self.word(self.builder.word(0), guard, 1, lane);
            varying + constant
        };
        predicate.undecided.iter().map(word).reduce(|a, b| a | b)
    }

    /// The value of an index in each lane.
    pub(super) fn lanes_of(&self, index: &Index, ty: Type) -> Value<'b> {
        let builder = self.builder;
        let broadcast = |word: Value<'b>| match word.as_constant() {
            Some(bits) => builder.bits(ty, bits),
            None => builder.pure(Op::Broadcast(word.id), ty),
        };
        let at = |lane: usize| {
            let (varying, constant) = self.word(builder.word(0), index, 1, lane);
            broadcast(varying + constant)
        };
        if self.is_scattered(index) {
            return (1..builder.lanes()).fold(at(0), |vector, lane| with_lane(vector, lane, at(lane)));
        }
        let ((varying, constant), step) = (self.word(builder.word(0), index, 1, 0), self.lane_step(index));
        broadcast(varying) + builder.lane_bits(ty, |lane| constant.wrapping_add(step.wrapping_mul(lane as i64)) as u64)
    }

    /// `base + scale * index` at a lane, as a word and a constant. Each loop steps a word of its own, so that inner
    /// loops multiply nothing.
    pub(super) fn word(&self, base: Value<'b>, index: &Index, scale: i64, lane: usize) -> (Value<'b>, i64) {
        let mut constant = index.offset.wrapping_add(self.lane_step(index).wrapping_mul(lane as i64));
        let mut terms: SmallVec<[(Term, i64); 4]> = SmallVec::new();
        let (index, offsets) = self.apart(index);
        terms.extend(offsets.map(|it| (Term::Word(self.builder.pure(Op::Lane(it.id, lane), Type::Word)), scale)));
        for &(variable, coefficient) in index.terms() {
            let (start, term) = match variable {
                Variable::Loaded { node, limit } => (0, Some(Term::Word(self.clamped(node, limit, lane)))),
                Variable::Loop(id) => match (*self.bindings[id.0].range.start(), self.bindings[id.0].source) {
                    (start, Source::Open | Source::Fixed) => (start, None),
                    (start, Source::Running { skipped, counter }) => {
                        terms.extend(skipped.map(|skipped| (Term::Word(skipped), coefficient.wrapping_mul(scale))));
                        (start, Some(Term::Iterations(counter)))
                    }
                    (_, Source::Word(word)) => (0, Some(Term::Word(word))),
                },
            };
            constant = constant.wrapping_add(start.wrapping_mul(coefficient));
            terms.extend(term.map(|term| (term, coefficient.wrapping_mul(scale))));
        }
        terms.sort_by_key(|(term, _)| match *term {
            Term::Iterations(counter) => (counter.depth(), 0),
            Term::Word(word) => (self.builder.depth(word), 1),
        });
        let varying = terms.into_iter().fold(base, |sum, (term, step)| match term {
            Term::Iterations(counter) => self.builder.induction(counter, sum, step),
            Term::Word(word) if matches!(step, 2 | 4 | 8) => sum.add_product(word, word.splat(step)),
            Term::Word(word) => sum + word * step,
        });
        (varying, constant.wrapping_mul(scale))
    }

    /// An index without the loaded values that differ from lane to lane, and their sum in `I32` lanes, if it fits those.
    pub(super) fn apart<'i>(&self, index: &'i Index) -> (Cow<'i, Index>, Option<Value<'b>>) {
        let is_scattered = |variable: Variable| self.is_scattered(&variable.into());
        if !self.is_scattered(index) {
            return (Cow::Borrowed(index), None);
        }
        let part = index.filter(|variable, _| is_scattered(variable)) - index.offset;
        let (least, greatest) = self.range(&part).into_inner();
        if least < i32::MIN.into() || greatest > i32::MAX.into() {
            return (Cow::Borrowed(index), None);
        }
        let term = |&(variable, coefficient): &(Variable, i64)| {
            let Variable::Loaded { node, limit } = variable else { unreachable!("no counter is scattered") };
            let value = self.value(node);
            let natural = if self.nest.dtype(node) == DType::U32 {
                value.lt(0).select(value.splat(limit), value)
            } else {
                value.max(0)
            };
            let clamped = natural.min(limit).convert(Type::I32);
            match coefficient {
                1 => clamped,
                _ if coefficient.count_ones() == 1 => clamped << i64::from(coefficient.ilog2()),
                _ => clamped * coefficient,
            }
        };
        let sum = part.terms().iter().map(term).reduce(|sum, term| sum + term);
        (Cow::Owned(index.filter(|variable, _| !is_scattered(variable))), sum)
    }

    fn clamped(&self, node: NodeId, limit: i64, lane: usize) -> Value<'b> {
        let varies = self.vector.is_some_and(|id| self.dependencies[node.0].contains(id));
        let value = self.value(node);
        let word = self.builder.pure(Op::Lane(value.id, if varies { lane } else { 0 }), Type::Word);
        let natural = match self.nest.dtype(node) {
            DType::U32 => word.select(word, word + (1 << 32)),
            _ => word.select(word, 0),
        };
        natural.min(limit)
    }
}

/// `vector` with one lane taken from `other`.
pub(super) fn with_lane<'b>(vector: Value<'b>, lane: usize, other: Value<'b>) -> Value<'b> {
    let capacity = vector.builder.capacity(vector.ty());
    vector.shuffle(other, |each| if each == lane { capacity + each } else { each })
}
