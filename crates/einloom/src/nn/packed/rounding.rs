//! Rounds a matrix to blocks of small integers.

use std::ops::RangeInclusive;

use einloom_graph::BlockDot;

use super::{Blocks, padded, panels};
use crate::{DType, Result, Tensor, keep};

/// The consecutive weights of a row that share a scale.
const LENGTH: usize = 32;
/// The scales that each block tries.
const TRIALS: usize = 8;
/// The most by which a column is scaled, either way.
const MAX_GAIN: f64 = 16.0;

pub fn to_eight_bits(plain: &Tensor, lanes: usize) -> Result<Blocks> {
    rounded(&plain.cast(DType::F32), lanes, BlockDot { bits: 8, zero: 128 }, 121.0..=128.0, None)
}

pub fn to_four_bits(plain: &Tensor, lanes: usize) -> Result<Blocks> {
    let (plain, gains) = (plain.cast(DType::F32), gains(plain));
    rounded(&(plain / &gains), lanes, BlockDot { bits: 4, zero: 8 }, 7.25..=9.0, Some(gains))
}

/// The size of each column against the others. Training gives large inputs small weights, which a scale that they share
/// with ordinary ones would round away.
fn gains(plain: &Tensor) -> Tensor {
    let sizes = plain.cast(DType::F32).abs();
    let gains = (&sizes / sizes.mean(keep(1)).maximum(f32::MIN_POSITIVE)).sum(0) / plain.size(0).max(1) as f64;
    gains.clamp(1.0 / MAX_GAIN, MAX_GAIN).cast(DType::BF16).cast(DType::F32)
}

/// Each block takes the scale with the least squared error, of those that give its largest weight so many `steps`.
fn rounded(
    plain: &Tensor,
    lanes: usize,
    format: BlockDot,
    steps: RangeInclusive<f64>,
    gains: Option<Tensor>,
) -> Result<Blocks> {
    let (panels, zero) = (padded(&panels(plain, lanes), 1, LENGTH), f64::from(format.zero));
    let weights = panels.reshape([panels.size(0), panels.size(1) / LENGTH, LENGTH, lanes]);
    let integers =
        |scales: &Tensor| (&weights * scales.eq(0).select(0.0, 1.0 / scales)).round().clamp(-zero, zero - 1.0);
    // The integers reach one further below zero than above it, so the largest weight goes there, whatever its sign.
    let (least, greatest) = (weights.min(keep(2)), weights.max(keep(2)));
    let largest = (-&least).gt(&greatest).select(least, greatest);
    let trials = (0..TRIALS).map(|trial| {
        let steps = steps.end() - (steps.end() - steps.start()) * trial as f64 / (TRIALS - 1) as f64;
        let scales = (&largest / -steps).cast(DType::BF16).cast(DType::F32);
        ((integers(&scales) * &scales - &weights).square().sum(keep(2)), scales)
    });
    let better = |best: (Tensor, Tensor), (error, scales): (Tensor, Tensor)| {
        (error.minimum(&best.0), error.lt(&best.0).select(scales, best.1))
    };
    let (_, scales) = trials.reduce(better).expect("there is a trial");
    Blocks::new(format, &(integers(&scales) + zero), [vec![scales.squeeze(2).cast(DType::BF16)], Vec::new()], gains)
}
