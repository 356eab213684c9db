//! One accumulation, and the proofs that let it run as generated code: that it stays in bounds, which of its loops
//! may run at once, and that no order of theirs shows in what it reads.

use std::collections::BTreeSet;

use einloom_core::ArrayLike;
use einloom_loops::LoopKind;

use super::array::Cell;
use super::expression::Term;
use super::index::Variable;
use super::names::Names;
use super::{Array, Binary, Expression, Index, Loop};

/// The most loops in one statement. Scheduling splits each a few times, and holds 128.
const MAX_LOOPS: usize = 16;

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
    fn reads(&self) -> impl Iterator<Item = (&Cell, bool)> {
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

    /// Why generated code might not give this accumulation's meaning, if it might not.
    pub fn prove(&self, names: &Names) -> Result<(), String> {
        let loops = self.loops().len();
        if loops > MAX_LOOPS {
            return Err(format!("it has {loops} loops, and the limit is {MAX_LOOPS}"));
        }
        if self.is_empty() {
            return Ok(());
        }
        self.target.prove_inside(names)?;
        self.reads().filter(|(_, padded)| !padded).try_for_each(|(cell, _)| cell.prove_inside(names))?;

        let once = self.kinds().iter().all(|&(_, kind)| kind == LoopKind::Independent);
        let unwritten = |cell: &Cell| once && *cell == self.target || cell.avoids(&self.target);
        match self.reads().find(|(cell, _)| cell.array == self.target.array && !unwritten(cell)) {
            Some((cell, _)) => Err(format!(
                "it reads {}, which another iteration may have written: read from a copy of the array instead",
                names.cell(cell)
            )),
            None => Ok(()),
        }
    }
}

impl Cell {
    fn prove_inside(&self, names: &Names) -> Result<(), String> {
        for (axis, (index, &extent)) in self.indices.iter().zip(self.array.shape().iter()).enumerate() {
            let range = index.range();
            if *range.start() < 0 || *range.end() >= extent as i128 {
                let (index, array) = (names.index(index), names.array(&self.array));
                return Err(format!("{index} spans {range:?}, but axis {axis} of {array} has an extent of {extent}"));
            }
        }
        Ok(())
    }

    /// Whether, on some axis, all iterations of one cell lie beyond all of the other, whatever the symbols are.
    fn avoids(&self, other: &Cell) -> bool {
        let below = |low: &Index, high: &Index| low.peak().plus(&high.scaled(-1).peak(), 1).greatest() < 0;
        self.indices.iter().zip(&other.indices).any(|(own, other)| below(own, other) || below(other, own))
    }
}
