//! Tensors of narrow floats in scaled blocks, and their products.

mod format;

pub use self::format::NarrowFormat;
use super::padded;
use crate::error::{CallerLine, require};
use crate::{DType, Tensor, Tree};

const NAME: &str = "Narrowed";

/// A tensor in a [`NarrowFormat`], whose blocks lie along its last axis. The last of them may be short.
///
/// Each code takes a byte here. [`Linear::from_narrowed`](super::Linear::from_narrowed) packs them without loss.
///
/// ```
/// # use einloom::prelude::*;
/// use einloom::nn::{NarrowFormat, Narrowed};
///
/// let narrowed = Narrowed::new(&Tensor::from([100f32, 30., -9., 1.]), NarrowFormat::Mxfp4);
/// assert_eq!(narrowed.widened().to_vec::<f32>()?, [96., 32., -8., 0.]);
/// # Ok::<(), einloom::Error>(())
/// ```
#[derive(Clone, Debug, Tree)]
pub struct Narrowed {
    #[tree(state)]
    codes: Tensor,
    #[tree(state)]
    scales: Tensor,
    #[tree(static)]
    format: NarrowFormat,
}

impl Narrowed {
    /// Rounds real numbers to the nearest that their block can hold. A block with one that is not finite becomes NaN.
    #[track_caller]
    pub fn new(x: &Tensor, format: NarrowFormat) -> Narrowed {
        require!(
            NAME,
            x.rank() > 0 && !x.dtype().is_complex(),
            "only real numbers along an axis have blocks, not {}",
            x.ty()
        );
        let _line = CallerLine::hold();
        let (codes, scales) = format.encode(&in_blocks(&x.detach().cast(DType::F32), format));
        Narrowed { codes: codes.flatten(-2).narrow(-1, 0, x.size(-1)), scales: scales.squeeze(-1), format }
    }

    /// From the bits of the elements, as `u8` of `(..., elements)`, and floats of `(..., blocks)`, which keep their dtype.
    #[track_caller]
    pub fn from_codes(codes: &Tensor, scales: &Tensor, format: NarrowFormat) -> Narrowed {
        require!(
            NAME,
            codes.dtype() == DType::U8 && codes.rank() > 0,
            "the codes must be u8 along an axis, not {}",
            codes.ty()
        );
        let due = in_blocks(codes, format).narrow(-1, 0, 1).squeeze(-1);
        let fit = scales.dtype().is_float() && scales.has_same_shape(&due);
        require!(
            NAME,
            fit,
            "codes of {} take floats of {} for scales, not {}",
            codes.shape(),
            due.shape(),
            scales.ty()
        );
        let codes = codes.within("Narrowed: a code", 0..=(1 << format.bits()) - 1);
        Narrowed { codes, scales: scales.detach(), format }
    }

    /// The bits of each element, as `u8`.
    pub fn codes(&self) -> &Tensor {
        &self.codes
    }

    /// The scale of each block.
    pub fn scales(&self) -> &Tensor {
        &self.scales
    }

    /// Its format.
    pub fn format(&self) -> NarrowFormat {
        self.format
    }

    /// The numbers that it stands for, as `f32`.
    #[doc(alias = "dequantize")]
    #[track_caller]
    pub fn widened(&self) -> Tensor {
        let _line = CallerLine::hold();
        let scaled =
            self.format.decode(&in_blocks(&self.codes, self.format)) * self.scales.cast(DType::F32).unsqueeze(-1);
        scaled.flatten(-2).narrow(-1, 0, self.codes.size(-1))
    }
}

/// The [`matmul`](Tensor::matmul) of two tensors that are first [rounded](Narrowed::new), in blocks along the axes that they contract. It
/// sums in `f32`, and gives that. Derivatives pass straight through the rounding.
///
/// ```
/// # use einloom::prelude::*;
/// use einloom::nn::{NarrowFormat, narrow_matmul};
///
/// let (x, y) = (Tensor::from([6f32, 1.1]), Tensor::from([1f32, 4.2]));
/// assert_eq!(narrow_matmul(&x, &y, NarrowFormat::Mxfp4).item::<f32>()?, 10.0);
/// # Ok::<(), einloom::Error>(())
/// ```
#[doc(alias = "scaled_mm", alias = "scaled_matmul", alias = "fake_quantize")]
#[track_caller]
pub fn narrow_matmul(left: &Tensor, right: &Tensor, format: NarrowFormat) -> Tensor {
    for factor in [left, right] {
        require!(
            "narrow_matmul",
            factor.rank() > 0 && !factor.dtype().is_complex(),
            "is not defined on {}",
            factor.ty()
        );
    }
    let (_line, inner) = (CallerLine::hold(), right.rank().saturating_sub(2) as isize);
    let [left, right] = [(left, -1), (right, inner)]
        .map(|(x, axis)| rounded(&x.cast(DType::F32).moveaxis(axis, -1), format).moveaxis(-1, axis));
    left.matmul(&right)
}

fn rounded(x: &Tensor, format: NarrowFormat) -> Tensor {
    // The difference is zero, with the derivatives of `x`.
    Narrowed::new(x, format).widened() + (x - x.detach())
}

/// From `(..., elements)` to `(..., blocks, elements of a block)`.
fn in_blocks(x: &Tensor, format: NarrowFormat) -> Tensor {
    let whole = padded(x, x.rank() - 1, format.block());
    whole.reshape([&x.shape()[..x.rank() - 1], &[whole.size(-1) / format.block(), format.block()]].concat())
}
