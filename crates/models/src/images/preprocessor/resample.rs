//! Resizes images of bytes to the very values that Pillow gives, since those are what models were trained on.

use std::f64::consts::PI;
use std::ops::Range;

/// The bits after the point in a weight.
const PRECISION: u32 = 22;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Filter {
    Bilinear,
    Bicubic,
    Lanczos,
}

impl Filter {
    /// How far from its centre the filter reaches.
    fn support(self) -> f64 {
        match self {
            Filter::Bilinear => 1.0,
            Filter::Bicubic => 2.0,
            Filter::Lanczos => 3.0,
        }
    }

    fn at(self, x: f64) -> f64 {
        let sinc = |x: f64| if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) };
        match (self, x.abs()) {
            (_, x) if x >= self.support() => 0.0,
            (Filter::Bilinear, x) => 1.0 - x,
            (Filter::Bicubic, x) if x < 1.0 => (1.5 * x - 2.5) * x * x + 1.0,
            (Filter::Bicubic, x) => -0.5 * (((x - 5.0) * x + 8.0) * x - 4.0),
            (Filter::Lanczos, x) => sinc(x) * sinc(x / 3.0),
        }
    }

    /// Stretches each row of `pixels` from `from` to `to` pixels, of which it computes only those in `kept`. The rows
    /// become columns, so a second pass does the other axis and turns the image back.
    pub fn stretch(self, pixels: &[u8], from: usize, to: usize, kept: Range<usize>) -> Vec<u8> {
        let mut columns = Vec::with_capacity(kept.len() * pixels.len() / from);
        for position in kept {
            let (first, weights) = self.weights(from, to, position);
            columns.extend(pixels.chunks(from).map(|row| {
                let sum: i32 =
                    row[first..].iter().zip(&weights).map(|(&pixel, weight)| i32::from(pixel) * weight).sum();
                ((sum + (1 << (PRECISION - 1))) >> PRECISION).clamp(0, 255) as u8
            }));
        }
        columns
    }

    /// The first pixel that counts towards the new one at `position`, and the weights from there on.
    fn weights(self, from: usize, to: usize, position: usize) -> (usize, Vec<i32>) {
        let scale = from as f64 / to as f64;
        // When shrinking, the filter widens so that every pixel counts.
        let (centre, spread) = ((position as f64 + 0.5) * scale, scale.max(1.0));
        let [first, end] = [-1.0, 1.0].map(|side| ((centre + side * self.support() * spread + 0.5) as usize).min(from));
        let weights = Vec::from_iter((first..end).map(|pixel| self.at((pixel as f64 + 0.5 - centre) / spread)));
        let total: f64 = weights.iter().sum();
        (first, weights.iter().map(|weight| (weight / total * f64::from(1 << PRECISION)).round() as i32).collect())
    }
}
