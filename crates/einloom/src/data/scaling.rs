//! Standardises numbers.

use serde::{Deserialize, Serialize};

/// The shift and the scale that give some numbers a mean of zero and a variance of one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Scaling {
    pub mean: f64,
    pub deviation: f64,
}

/// What a [`Scaling`] needs to know of the numbers so far.
#[derive(Clone, Copy, Default)]
pub(super) struct Moments {
    count: f64,
    mean: f64,
    squares: f64,
}

impl Moments {
    /// Welford's update, which finds the variance of equal numbers to be exactly zero.
    pub fn with(self, number: f64) -> Moments {
        let (count, step) = (self.count + 1.0, number - self.mean);
        let mean = self.mean + step / count;
        Moments { count, mean, squares: self.squares + step * (number - mean) }
    }

    /// Numbers that are all equal are only shifted.
    pub fn scaling(self) -> Scaling {
        let deviation = (self.squares / self.count).sqrt();
        Scaling { mean: self.mean, deviation: if deviation > 0.0 { deviation } else { 1.0 } }
    }
}

impl Scaling {
    pub fn fit(numbers: impl IntoIterator<Item = f64>) -> Scaling {
        numbers.into_iter().fold(Moments::default(), Moments::with).scaling()
    }

    pub fn is_sound(&self) -> bool {
        self.deviation > 0.0
    }

    pub fn apply(&self, number: f64) -> f32 {
        ((number - self.mean) / self.deviation) as f32
    }
}

/// Whether a model can compute with `number`.
pub(super) fn is_usable(number: f64) -> bool {
    (number as f32).is_finite()
}
