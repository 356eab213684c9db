//! Rounds a matrix to blocks of small integers.

use std::ops::RangeInclusive;

use einloom_graph::BlockDot;

use super::blocks::{Blocks, Columns, in_batches, in_words};
use super::padded;
use crate::{DType, Result, Tensor, Tree, keep};

/// The consecutive weights of a row that share a scale.
const LENGTH: usize = 32;
/// The scales that each block tries.
const TRIALS: usize = 8;
/// A column hardly varies if its mean is so many times its mean distance from that.
const LEVEL: f64 = 4.0;
/// The most by which a column is scaled, either way.
const MAX_GAIN: f64 = 16.0;

pub fn to_eight_bits(plain: &Tensor, lanes: usize, columns: Columns) -> Result<Blocks> {
    rounded(plain, lanes, BlockDot { bits: 8, zero: 128 }, 121.0..=128.0, columns)
}

pub fn to_four_bits(plain: &Tensor, lanes: usize) -> Result<Blocks> {
    let columns = Columns { gains: Some(gains(plain)), centres: None };
    rounded(plain, lanes, BlockDot { bits: 4, zero: 8 }, 7.25..=9.0, columns)
}

/// Takes the mean out of each column of a table that hardly varies, and scales what is left to the size of the others. A model
/// may give such a column inputs that are hundreds of times the rest, as GPT-2 does, since all its logits then move together.
/// Rounding either factor would swamp their differences.
pub fn centred(table: &Tensor) -> Columns {
    let (table, rows) = (table.cast(DType::F32), table.size(0).max(1) as f64);
    let means = table.sum(0) / rows;
    let spreads = (table - &means).abs().sum(0) / rows;
    let is_level = means.abs().gt(&spreads * LEVEL);
    let gains = (&spreads / spreads.mean(0).maximum(f32::MIN_POSITIVE)).clamp(MAX_GAIN.powi(-2), 1.0);
    Columns { gains: Some(is_level.select(gains, 1.0)), centres: Some(is_level.select(means, 0.0)) }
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
    columns: Columns,
) -> Result<Blocks> {
    let zero = f64::from(format.zero);
    columns.evaluate_all()?;
    let [words, scales] = in_batches(plain, lanes, |panels| {
        let panels =
            columns.centres.iter().fold(panels.cast(DType::F32), |panels, centres| panels - centres.unsqueeze(1));
        let panels = columns.gains.iter().fold(panels, |panels, gains| panels / gains.unsqueeze(1));
        let panels = padded(&panels, 1, LENGTH);
        let weights = panels.reshape([panels.size(0), panels.size(1) / LENGTH, LENGTH, lanes]);
        let scales = best_scales(&weights, zero, &steps);
        [in_words(format, &(integers(&weights, &scales, zero) + zero)), scales.squeeze(2).cast(DType::BF16)]
    })?;
    Blocks::new((format, LENGTH), words, [vec![scales], Vec::new()], columns)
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
