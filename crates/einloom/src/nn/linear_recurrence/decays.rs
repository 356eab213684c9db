//! How much of what one step of a chunk writes is left when another reads.
//!
//! No decay is ever divided by another, so none is too strong: nothing overflows or cancels.

use super::chunks::split_rows;
use super::triangles::lower_times;
use crate::ops::merged;
use crate::{Tensor, keep};

/// The decays of a chunk.
#[derive(Clone)]
pub struct Decays {
    between: Between,
    /// From the chunk's start to each step's read.
    since_start: Tensor,
    /// From each step's write to the chunk's end.
    until_end: Tensor,
}

/// The decays from each step's write to each later read.
#[derive(Clone)]
enum Between {
    /// A lower triangle that holds for all features.
    Shared(Tensor),
    /// Steps join in pairs, then those pairs, and so on. Each decay is split at the one border that its steps have between
    /// them when they come together, so it scales a reader and a writer apart.
    Split { borders: Vec<Border>, reads_own_write: bool },
}

/// The decays on either side of the middle of each pair of blocks, as `(..., pairs, steps of a block, features)`.
#[derive(Clone)]
struct Border {
    until: Tensor,
    since: Tensor,
}

impl Decays {
    /// For logarithms of `(..., steps, features or 1)`. A step decays the state, then writes, and then reads.
    pub fn new(logarithms: &Tensor) -> Decays {
        let steps = logarithms.size(-2);
        if logarithms.size(-1) == 1 {
            let square = logarithms.broadcast_to([&logarithms.shape()[..logarithms.rank() - 1], &[steps]].concat());
            let between = square.tril(-1).cumsum(-2).exp().tril(0);
            let (since_start, until_end) = (logarithms.cumsum(-2).exp(), between.narrow(-2, steps - 1, 1).t());
            return Decays { between: Between::Shared(between), since_start, until_end };
        }
        let (mut since_start, mut until_end) = (logarithms.exp(), logarithms.ones_like());
        let mut borders = Vec::new();
        for length in (0..steps.ilog2()).map(|level| 1 << level) {
            let ([earlier, since], [until, later]) = (halves(&since_start, length), halves(&until_end, length));
            let whole = |since_start: &Tensor| since_start.narrow(-2, length - 1, 1);
            since_start = joined(&earlier, &(&since * whole(&earlier)));
            until_end = joined(&(&until * whole(&since)), &later);
            borders.push(Border { until, since });
        }
        Decays { between: Between::Split { borders, reads_own_write: true }, since_start, until_end }
    }

    /// The same for steps that read before they do anything else.
    pub fn before_each_step(&self) -> Decays {
        let delayed = |x: &Tensor, first: i32| x.narrow(-2, 0, x.size(-2) - 1).pad(&[(1, 0), (0, 0)], first);
        let between = match &self.between {
            Between::Shared(between) => Between::Shared(delayed(between, 0)),
            Between::Split { borders, .. } => {
                let earlier = |border: &Border| Border { since: delayed(&border.since, 1), ..border.clone() };
                Between::Split { borders: borders.iter().map(earlier).collect(), reads_own_write: false }
            }
        };
        Decays { between, since_start: delayed(&self.since_start, 1), ..self.clone() }
    }

    /// The lower triangle of each reader's products with what is left of each writer.
    pub fn scores(&self, readers: &Tensor, writers: &Tensor) -> Tensor {
        let (borders, reads_own_write) = match &self.between {
            Between::Shared(between) => return (readers.matmul(&writers.t()) * between).tril(0),
            Between::Split { borders, reads_own_write } => (borders, *reads_own_write),
        };
        let [own, _] = Tensor::broadcast_all([&(readers * writers).sum(keep(-1)), &self.until_end.sum(keep(-1))]);
        // Each block of steps has a square of scores, and these lie one below another.
        borders.iter().fold(if reads_own_write { own } else { own.zeros_like() }, |squares, Border { until, since }| {
            let length = squares.size(-1);
            let ([_, readers], [writers, _]) = (halves(readers, length), halves(writers, length));
            let ([earlier, later], across) =
                (halves(&squares, length), (readers * since).matmul(&(writers * until).t()));
            joined(&earlier.pad(&[(0, length)], 0), &Tensor::concatenate([&across, &later], -1))
        })
    }

    /// What each reader finds of the state that the chunk starts with.
    pub fn read(&self, state: &Tensor, readers: &Tensor) -> Tensor {
        (readers * &self.since_start).matmul(state)
    }

    /// The state after the chunk and what its queries read, where each step writes the outer products of these keys and values.
    pub fn advance(&self, state: &Tensor, queries: &Tensor, writes: &[[&Tensor; 2]]) -> (Tensor, Tensor) {
        let whole = self.since_start.narrow(-2, self.since_start.size(-2) - 1, 1);
        writes.iter().fold((whole.t() * state, self.read(state, queries)), |(state, outputs), &[keys, values]| {
            (
                state + (keys * &self.until_end).t().matmul(values),
                outputs + lower_times(&self.scores(queries, keys), values),
            )
        })
    }
}

/// The earlier and the later of each pair of blocks of so many rows, as `(..., pairs, length, columns)`.
fn halves(x: &Tensor, length: usize) -> [Tensor; 2] {
    split_rows(x, x.size(-2) / (2 * length), 2 * length).chunk(-2)
}

/// The matrix whose [`halves`] these are.
fn joined(earlier: &Tensor, later: &Tensor) -> Tensor {
    merged(&Tensor::concatenate([earlier, later], -2), -3)
}
