//! Resampling one axis at positions that the host knows. The tables are as long as that axis, not as the tensor.

use super::table;
use crate::Tensor;
use crate::ops::sets::indices;

/// What becomes of the part of a filter that hangs over an end of its axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Edges {
    /// It reads the cell at that end.
    Repeat,
    /// It is left out, and the rest weighs more.
    Exclude,
}

/// The cells along `axis` at these positions, rounded down. A regular choice needs no table.
pub(super) fn pick(x: &Tensor, axis: usize, positions: impl Iterator<Item = f64>) -> Tensor {
    let (extent, axis) = (x.shape()[axis], axis as isize);
    let cells = Vec::from_iter(positions.map(|position| (position as usize).min(extent - 1)));
    let (count, first) = (cells.len(), cells[0]);
    let follows = |rule: &dyn Fn(usize) -> usize| cells.iter().enumerate().all(|(nth, &cell)| cell == rule(nth));
    let step = cells.get(1).map_or(1, |second| second.saturating_sub(first));
    if count.is_multiple_of(extent) && follows(&|nth| nth / (count / extent)) {
        x.repeat(count / extent, axis)
    } else if step > 0 && follows(&|nth| first + nth * step) {
        x.narrow(axis, first, (count - 1) * step + 1).step_by(axis, step)
    } else {
        x.take(&indices(cells.into_iter(), extent).clamped(), axis)
    }
}

/// How much each old cell counts towards a new one.
pub(super) struct Filter {
    /// Those of [`Interpolation::pieces`](super::Interpolation::pieces).
    pub pieces: Vec<Vec<f64>>,
    /// The cells that each piece spans.
    pub width: f64,
    pub edges: Edges,
}

impl Filter {
    /// The weighted sums around these positions along `axis` of a widened `x`.
    pub fn apply(&self, x: &Tensor, axis: usize, positions: &[f64]) -> Tensor {
        let extent = x.shape()[axis];
        if self.width == 1.0 && positions.iter().all(|position| position.fract() == 0.0) {
            return pick(x, axis, positions.iter().copied());
        }
        let reach = self.pieces.len() as f64 * self.width;
        let (taps, count) = ((2.0 * reach).ceil() as usize, positions.len());
        let (mut cells, mut weights) = (vec![0; taps * count], vec![0.0; taps * count]);
        for (nth, &position) in positions.iter().enumerate() {
            let around = (1..=taps).map(|tap| (position - reach).floor() + tap as f64);
            let weigh = |cell: f64| match self.edges {
                Edges::Exclude if !(0.0..extent as f64).contains(&cell) => 0.0,
                _ => self.weight((cell - position).abs() / self.width),
            };
            let total: f64 = around.clone().map(weigh).sum();
            for (tap, cell) in around.enumerate() {
                cells[tap * count + nth] = (cell as usize).min(extent - 1);
                weights[tap * count + nth] = if total == 0.0 { 0.0 } else { weigh(cell) / total };
            }
        }
        let cells = indices(cells.into_iter(), extent).reshape([taps, count]);
        let weights =
            table(weights.into_iter(), x).reshape([&[taps, count], &vec![1; x.rank() - axis - 1][..]].concat());
        (x.take(&cells.clamped(), axis as isize) * weights).sum(axis as isize)
    }

    fn weight(&self, distance: f64) -> f64 {
        let piece = self.pieces.get(distance as usize).into_iter().flatten();
        piece.fold(0.0, |sum, coefficient| sum * distance + coefficient)
    }
}
