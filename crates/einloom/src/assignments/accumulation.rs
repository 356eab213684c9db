//! One accumulation, and which of its loops may run at once.

use std::collections::BTreeSet;

use einloom_core::ArrayLike;
use einloom_loops::LoopKind;

use super::array::Cell;
use super::expression::Term;
use super::index::Variable;
use super::{Array, Binary, Expression, Index, Loop};

/// At each point of its loops, in order, the target becomes `fold(target, value)`, or with no fold, the value.
#[derive(Clone, Debug)]
pub(super) struct Accumulation {
    pub target: Cell,
    pub fold: Option<Binary>,
    pub value: Expression,
    /// Whether the whole target is first filled with the fold's neutral element.
    pub from_neutral: bool,
}

impl Accumulation {
    /// The cells that the value reads, each with whether it is padded.
    pub fn reads(&self) -> impl Iterator<Item = (&Cell, bool)> {
        self.value.terms().filter_map(|term| match term {
            Term::Read(cell, padding) => Some((cell, padding.is_some())),
            _ => None,
        })
    }

    /// The arrays that the value reads.
    pub fn operands(&self) -> impl Iterator<Item = &Array> {
        self.reads().map(|(cell, _)| &cell.array)
    }

    /// The loops, outermost first, and then the symbols, those of the loops' extents included.
    pub fn variables(&self) -> BTreeSet<Variable> {
        let indices = self.value.terms().flat_map(|term| match term {
            Term::Read(cell, _) => &cell.indices,
            Term::Index(index) => std::slice::from_ref(index),
            _ => &[][..],
        });
        let indices = indices.chain(&self.target.indices);
        let with_extents = |index: &Index| {
            let symbols = index.loops().flat_map(|(each, _)| each.extent().terms.into_keys());
            Vec::from_iter(index.terms.keys().copied().chain(symbols))
        };
        indices.flat_map(with_extents).collect()
    }

    /// The loops, outermost first.
    pub fn loops(&self) -> Vec<Loop> {
        let as_loop = |variable| if let Variable::Loop(each) = variable { Some(each) } else { None };
        self.variables().into_iter().filter_map(as_loop).collect()
    }

    /// The loops, outermost first, each with what its iterations may do without a race.
    pub fn kinds(&self) -> Vec<(Loop, LoopKind)> {
        let (loops, mut determined) = (self.loops(), BTreeSet::new());
        determined.extend(loops.iter().filter(|each| each.bound() <= 1));
        // A cell gives away a loop's counter if, on some axis, one step of it goes further than all unknown loops can.
        let leading = |index: &Index, determined: &BTreeSet<Loop>| {
            let mut unknown = index.loops().filter(|(each, _)| !determined.contains(each));
            let span = |(each, step): (Loop, i128)| step.abs() * (each.bound() - 1);
            let total: i128 = unknown.clone().map(span).sum();
            unknown.find(|&term| term.1.abs() > total - span(term)).map(|(each, _)| each)
        };
        while let Some(each) = self.target.indices.iter().find_map(|index| leading(index, &determined)) {
            determined.insert(each);
        }
        let overlaps = self.target.indices.iter().flat_map(Index::loops).any(|(each, _)| !determined.contains(&each));
        let rest = if self.fold.is_none() || overlaps { LoopKind::Ordered } else { LoopKind::Reduction };
        let kind = |each| (each, if determined.contains(&each) { LoopKind::Independent } else { rest });
        loops.into_iter().map(kind).collect()
    }

    /// Whether, given that it stays in bounds, it stores every cell of the target exactly once.
    pub fn is_whole(&self) -> bool {
        let cells = self.kinds().into_iter().try_fold(1_i128, |cells, (each, kind)| match kind {
            LoopKind::Independent if each.extent().terms.is_empty() => cells.checked_mul(each.bound()),
            LoopKind::Reduction => Some(cells),
            _ => None,
        });
        cells == Some(self.target.array.shape().numel() as i128)
    }

    /// Whether some loop never has an iteration.
    pub fn is_empty(&self) -> bool {
        self.loops().iter().any(|each| each.bound() == 0)
    }
}
