//! The formats of narrow floats in blocks: what their codes stand for, and how a block gets its scale.

use crate::{DType, Tensor, keep};

/// The quantiles of a normal distribution that Dettmers and others gave for QLoRA, in 2023.
const NORMAL_FLOATS: [f32; 16] = [
    -1.0,
    -0.696_192_8,
    -0.525_073_05,
    -0.394_917_5,
    -0.284_441_38,
    -0.184_773_43,
    -0.091_050_036,
    0.0,
    0.079_580_3,
    0.160_930_2,
    0.246_112_3,
    0.337_915_24,
    0.440_709_83,
    0.562_617,
    0.722_956_84,
    1.0,
];
const E2M1: [f32; 16] = [0., 0.5, 1., 1.5, 2., 3., 4., 6., -0., -0.5, -1., -1.5, -2., -3., -4., -6.];

/// Floats of eight bits or four, each block of which has a scale.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum NarrowFormat {
    /// Blocks of 128 [`F8E4M3FN`](DType::F8E4M3FN), whose `f32` scale takes the greatest magnitude to 448.
    Fp8,
    /// Blocks of 64 of QLoRA's 16 *normal floats*, from -1 to 1, whose `f32` scale is the greatest magnitude.
    Nf4,
    /// Blocks of 32 [`F4E2M1FN`](DType::F4E2M1FN), whose scale is a power of two, in [`F8E8M0FNU`](DType::F8E8M0FNU), as in the
    /// Open Compute Project's microscaling formats.
    Mxfp4,
}

impl NarrowFormat {
    /// The consecutive elements that share a scale.
    pub fn block(self) -> usize {
        match self {
            NarrowFormat::Fp8 => 128,
            NarrowFormat::Nf4 => 64,
            NarrowFormat::Mxfp4 => 32,
        }
    }

    /// The bits of a code.
    pub fn bits(self) -> usize {
        if self == NarrowFormat::Fp8 { 8 } else { 4 }
    }

    /// The codes and the scales of blocks of `f32` that lie along the last axis. One that is not finite gets a scale of NaN.
    pub(super) fn encode(self, blocks: &Tensor) -> (Tensor, Tensor) {
        let peaks = blocks.abs().max(keep(-1));
        let scales = match self {
            NarrowFormat::Fp8 => &peaks / 448,
            NarrowFormat::Nf4 => peaks.clone(),
            // The peak's exponent, less that of the greatest code.
            NarrowFormat::Mxfp4 => {
                ((peaks.bitcast(DType::I32) >> 23) - 2).maximum(0).cast(DType::U8).bitcast(DType::F8E8M0FNU)
            }
        };
        let is_usable = peaks.is_finite() & scales.cast(DType::F32).gt(0);
        let shares = is_usable.select(blocks / scales.cast(DType::F32), 0);
        let codes = match self {
            NarrowFormat::Fp8 => shares.clamp(-448, 448).cast(DType::F8E4M3FN).bitcast(DType::U8),
            NarrowFormat::Nf4 => passed(&shares, &NORMAL_FLOATS),
            NarrowFormat::Mxfp4 => {
                let rounded = shares.abs().minimum(6).cast(DType::F4E2M1FN).cast(DType::F32);
                passed(&rounded, &E2M1[..8]) | shares.is_sign_negative().cast(DType::U8) << 3
            }
        };
        (codes, peaks.is_finite().select(&scales, scales.literal(f64::NAN)))
    }

    /// The `f32` that each code stands for, before it is scaled.
    pub(in crate::nn) fn decode(self, codes: &Tensor) -> Tensor {
        let looked_up = |table: [f32; 16]| Tensor::from(table).rows_at("Narrowed", &codes.cast(DType::I32));
        match self {
            NarrowFormat::Fp8 => codes.cast(DType::U8).bitcast(DType::F8E4M3FN).cast(DType::F32),
            NarrowFormat::Nf4 => looked_up(NORMAL_FLOATS),
            NarrowFormat::Mxfp4 => looked_up(E2M1),
        }
    }
}

/// The position of the nearest of some ascending levels, or of the lower of two.
fn passed(x: &Tensor, levels: &[f32]) -> Tensor {
    let is_past = levels.windows(2).map(|pair| x.gt(pair[0].midpoint(pair[1])).cast(DType::U8));
    is_past.reduce(|count, next| count + next).expect("there are levels")
}
