//! The proofs that let an accumulation run as generated code: that it stays in bounds, and that no order of its loops
//! shows in what it reads.

use einloom_core::ArrayLike;
use einloom_loops::LoopKind;

use super::Index;
use super::accumulation::Accumulation;
use super::array::Cell;
use super::names::Names;

/// The most loops in one statement. Scheduling splits each a few times, and holds 128.
const MAX_LOOPS: usize = 16;

impl Accumulation {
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
