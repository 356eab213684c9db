//! Rounds a matrix to blocks of small integers.

use std::ops::RangeInclusive;

use einloom_graph::BlockDot;

use super::blocks::{Blocks, in_batches, in_words};
use super::padded;
use crate::{DType, Result, Tensor, keep};

/// The consecutive weights of a row that share a scale.
const LENGTH: usize = 32;
/// The scales that each block tries.
const TRIALS: usize = 8;
/// The most by which a column is scaled, either way.
const MAX_GAIN: f64 = 16.0;

pub fn to_eight_bits(plain: &Tensor, lanes: usize) -> Result<Blocks> {
    rounded(plain, lanes, BlockDot { bits: 8, zero: 128 }, 121.0..=128.0, None)
}

pub fn to_four_bits(plain: &Tensor, lanes: usize) -> Result<Blocks> {
    rounded(plain, lanes, BlockDot { bits: 4, zero: 8 }, 7.25..=9.0, Some(gains(plain).contiguous()?))
}

/// The size of each column against the others. Training gives large inputs small weights, which a scale that they share
/// with ordinary ones would round away.
fn gains(plain: &Tensor) -> Tensor {
    let sizes = plain.cast(DType::F32).abs();
    let gains = (&sizes / sizes.mean(keep(1)).maximum(f32::MIN_POSITIVE)).sum(0) / plain.size(0).max(1) as f64;
    gains.clamp(1.0 / MAX_GAIN, MAX_GAIN).cast(DType::BF16).cast(DType::F32)
}

/// Each block takes the best scale of those that give its largest weight so many `steps`.
fn rounded(
    plain: &Tensor,
    lanes: usize,
    format: BlockDot,
    steps: RangeInclusive<f64>,
    gains: Option<Tensor>,
) -> Result<Blocks> {
    let zero = f64::from(format.zero);
    let [words, scales] = in_batches(plain, lanes, |panels| {
        let panels = gains.iter().fold(panels.cast(DType::F32), |panels, gains| panels / gains.unsqueeze(1));
        let panels = padded(&panels, 1, LENGTH);
        let weights = panels.reshape([panels.size(0), panels.size(1) / LENGTH, LENGTH, lanes]);
        let scales = best_scales(&weights, zero, &steps);
        [in_words(format, &(integers(&weights, &scales, zero) + zero)), scales.squeeze(2).cast(DType::BF16)]
    })?;
    Blocks::new((format, LENGTH), words, [vec![scales], Vec::new()], gains)
}

/// The `bf16` with the least squared error, for weights of `(panels, blocks, LENGTH, lanes)`.
fn best_scales(weights: &Tensor, zero: f64, steps: &RangeInclusive<f64>) -> Tensor {
    // The integers reach one further below zero than above it, so the largest weight goes there, whatever its sign.
    let (least, greatest) = (weights.min(keep(2)), weights.max(keep(2)));
    let largest = (-&least).gt(&greatest).select(least, greatest);
    let trials = (0..TRIALS).map(|trial| {
        let steps = steps.end() - (steps.end() - steps.start()) * trial as f64 / (TRIALS - 1) as f64;
        let scales = (&largest / -steps).cast(DType::BF16).cast(DType::F32);
        ((integers(weights, &scales, zero) * &scales - weights).square().sum(keep(2)), scales)
    });
    let better = |best: (Tensor, Tensor), (error, scales): (Tensor, Tensor)| {
        (error.minimum(&best.0), error.lt(&best.0).select(scales, best.1))
    };
    trials.reduce(better).expect("there is a trial").1
}

fn integers(weights: &Tensor, scales: &Tensor, zero: f64) -> Tensor {
    (weights * scales.eq(0).select(0.0, 1.0 / scales)).round().clamp(-zero, zero - 1.0)
}
