//! Standardises numbers.

use serde::{Deserialize, Serialize};

/// The shift and the scale that give some numbers a mean of zero and a variance of one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Scaling {
    pub mean: f64,
    pub deviation: f64,
}

impl Scaling {
    /// Numbers that are all equal are only shifted. Welford's update finds their variance to be exactly zero.
    pub fn fit(numbers: impl IntoIterator<Item = f64>) -> Scaling {
        let (mut count, mut mean, mut squares) = (0.0, 0.0, 0.0_f64);
        for number in numbers {
            let step = number - mean;
            count += 1.0;
            mean += step / count;
            squares += step * (number - mean);
        }
        let deviation = (squares / count).sqrt();
        Scaling { mean, deviation: if deviation > 0.0 { deviation } else { 1.0 } }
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
