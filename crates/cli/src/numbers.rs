//! Parsers for the flags that take a number in some range.

use clap::builder::RangedU64ValueParser;

/// A finite number of at least zero.
pub fn magnitude(text: &str) -> Result<f64, String> {
    within(text, "a finite number of at least 0", |value| (value as f32).is_finite() && value >= 0.0)
}

/// A number between zero and one.
pub fn share(text: &str) -> Result<f64, String> {
    within(text, "a number above 0 and below 1", |value| value > 0.0 && value < 1.0)
}

/// A number above zero, and at most one.
pub fn fraction(text: &str) -> Result<f64, String> {
    within(text, "a number above 0 and at most 1", |value| value > 0.0 && value <= 1.0)
}

/// A finite number above zero.
pub fn factor(text: &str) -> Result<f64, String> {
    within(text, "a finite number above 0", |value| (value as f32).is_normal() && value > 0.0)
}

/// The width of a beam search. The library checks it too, but only once a model is loaded.
pub fn beams() -> RangedU64ValueParser<usize> {
    (1..=256).into()
}

fn within(text: &str, range: &str, holds: fn(f64) -> bool) -> Result<f64, String> {
    text.parse().ok().filter(|&value| holds(value)).ok_or_else(|| format!("it must be {range}"))
}
