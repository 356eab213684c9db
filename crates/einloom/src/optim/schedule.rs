//! Factors of the learning rate that depend on the step.

use std::f64::consts::PI;

use super::magnitude;
use crate::error::{CallerLine, misuse, require};
use crate::ops::as_tensor;
use crate::{DType, Operand, Tensor};

/// What to multiply the rate by, after each number of steps. The compiled step computes it, so it never compiles again.
///
/// A schedule that has a length stays at its last factor, unless another [follows](Schedule::then) it.
///
/// ```
/// # use einloom::prelude::*;
/// use einloom::optim::Schedule;
///
/// let schedule = Schedule::warm_up(2).then(Schedule::linear(4, 1.0, 0.0));
/// let factors = schedule.at(Tensor::arange(8, DType::I32));
/// assert_eq!(factors.to_vec::<f32>()?, [0.5, 1.0, 1.0, 0.75, 0.5, 0.25, 0.0, 0.0]);
/// # Ok::<(), einloom::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Schedule {
    /// The factor is the product of those that span the step.
    pieces: Vec<Piece>,
    length: Option<usize>,
}

/// A curve over a span of steps, which it counts from the span's start.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Piece {
    curve: Curve,
    start: usize,
    end: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Curve {
    Step { every: usize, factor: f64 },
    Linear { steps: usize, from: f64, to: f64 },
    Cosine { steps: usize, floor: f64 },
}

impl Schedule {
    /// One, for ever.
    pub fn constant() -> Schedule {
        Schedule { pieces: Vec::new(), length: None }
    }

    /// One, multiplied by `factor` after `every` steps, again and again. With an `every` of 1, it is exponential.
    #[track_caller]
    pub fn step(every: usize, factor: f64) -> Schedule {
        require!("Schedule::step", every > 0, "it cannot fall every 0 steps");
        require!("Schedule::step", factor.is_finite() && factor > 0.0, "{factor} is not a finite number above 0");
        Schedule::of(Curve::Step { every, factor }, None)
    }

    /// A straight line that reaches `to` after `steps` steps.
    #[track_caller]
    pub fn linear(steps: usize, from: f64, to: f64) -> Schedule {
        let (from, to) = (magnitude("Schedule::linear", from), magnitude("Schedule::linear", to));
        Schedule::of(Curve::Linear { steps, from, to }, Some(steps))
    }

    /// Half a cosine wave, from one down to `floor` after `steps` steps.
    #[track_caller]
    pub fn cosine(steps: usize, floor: f64) -> Schedule {
        Schedule::of(Curve::Cosine { steps, floor: magnitude("Schedule::cosine", floor) }, Some(steps))
    }

    /// `1 / steps`, `2 / steps` and so on up to one, so that no step has a rate of zero.
    pub fn warm_up(steps: usize) -> Schedule {
        let rises = steps.saturating_sub(1);
        Schedule::linear(rises, 1.0 / (rises as f64 + 1.0), 1.0).lasting(steps)
    }

    /// The same factors, with a length of `steps` for [`then`](Schedule::then).
    pub fn lasting(self, steps: usize) -> Schedule {
        Schedule { length: Some(steps), ..self }
    }

    /// This schedule for its length, and after that `next`, from its own first step.
    ///
    /// # Panics
    /// If this schedule has no length: [`lasting`](Schedule::lasting) gives it one.
    #[track_caller]
    pub fn then(self, next: Schedule) -> Schedule {
        let Some(length) = self.length else {
            misuse("Schedule::then", "the first schedule never ends: give it a length with `lasting`");
        };
        let later = |step: usize| step.saturating_add(length);
        let first = self.pieces.into_iter().map(|piece| Piece { end: piece.end.min(length), ..piece });
        let second =
            next.pieces.iter().map(|&piece| Piece { start: later(piece.start), end: later(piece.end), ..piece });
        Schedule { pieces: first.chain(second).collect(), length: next.length.map(later) }
    }

    /// The product of two schedules, which is as long as the longer.
    pub fn times(self, other: Schedule) -> Schedule {
        let length = self.length.zip(other.length).map(|(own, other)| own.max(other));
        Schedule { pieces: [self.pieces, other.pieces].concat(), length }
    }

    /// The `f32` factor after each of these numbers of steps.
    #[track_caller]
    pub fn at(&self, steps: impl Operand) -> Tensor {
        let _line = CallerLine::hold();
        let steps = as_tensor(steps);
        require!("Schedule::at", steps.dtype().is_integer(), "steps are counted in integers, not {}", steps.ty());
        let steps = steps.cast(DType::I32);
        self.pieces.iter().fold(Tensor::ones(steps.shape(), DType::F32), |product, piece| product * piece.at(&steps))
    }

    fn of(curve: Curve, length: Option<usize>) -> Schedule {
        Schedule { pieces: vec![Piece { curve, start: 0, end: usize::MAX }], length }
    }
}

impl Piece {
    fn at(&self, steps: &Tensor) -> Tensor {
        let (start, end) = (counted(self.start), counted(self.end));
        (steps.ge(start) & steps.lt(end)).select(self.curve.at(&(steps.maximum(start) - start)), 1.0)
    }
}

impl Curve {
    fn at(self, elapsed: &Tensor) -> Tensor {
        let remaining = |steps: usize| (-elapsed + counted(steps)).maximum(0).cast(DType::F32) / counted(steps).max(1);
        match self {
            Curve::Step { every, factor } => ((elapsed / counted(every)).cast(DType::F32) * factor.ln()).exp(),
            Curve::Linear { steps, from, to } => from * remaining(steps) + to * (1.0 - remaining(steps)),
            // `(1 + cos(π t)) / 2`, in a form that does not cancel near the end.
            Curve::Cosine { steps, floor } => floor + (1.0 - floor) * (PI / 2.0 * remaining(steps)).sin().square(),
        }
    }
}

/// A number of steps as optimisers count them. The greatest stands for "never".
fn counted(steps: usize) -> i32 {
    i32::try_from(steps).unwrap_or(i32::MAX)
}
