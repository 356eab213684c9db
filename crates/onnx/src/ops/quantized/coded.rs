//! Real numbers as codes: `scale * (code - zero)`.

use einloom::{DType, Tensor};

use crate::evaluate::Call;
use crate::fault::require;
use crate::ops::casts::saturated;

/// Codes, with the scales and the zero points that broadcast against them. All three have one rank.
#[derive(Clone)]
pub(crate) struct Coded {
    pub(super) codes: Tensor,
    /// In `f32`.
    pub(super) scale: Tensor,
    pub(super) zero: Tensor,
}

impl Coded {
    /// The scale is one by default, and the zero point zero.
    pub(super) fn new(codes: &Tensor, scale: Option<&Tensor>, zero: Option<&Tensor>) -> Coded {
        let scale = scale.map_or_else(|| Tensor::scalar(1_f32), |scale| scale.cast(DType::F32));
        let zero = zero.cloned().unwrap_or_else(|| Tensor::zeros([], codes.dtype()));
        Coded { codes: codes.clone(), scale: aligned(&scale, codes), zero: aligned(&zero, codes) }
    }

    /// The codes at this position of a node's inputs, which their scale and their zero point follow.
    pub(super) fn at(call: &Call, position: usize) -> Coded {
        Coded::new(call.input(position), Some(call.input(position + 1)), call.optional(position + 2))
    }

    /// `x` as the `u8` that span its range and zero.
    pub(super) fn spanning(x: &Tensor) -> Coded {
        let x = x.cast(DType::F32).detach();
        let spanned = if x.numel() == 0 { &Tensor::scalar(0_f32) } else { &x };
        let (least, greatest) = (spanned.min(..).minimum(0), spanned.max(..).maximum(0));
        let scale = greatest.eq(&least).select(1, (&greatest - &least) / 255);
        let zero = (-least / &scale).round().cast(DType::U8);
        Coded::new(&nearest(&(x / &scale), &zero), Some(&scale), Some(&zero))
    }

    /// The same numbers after a `view` that moves axes, or adds or drops one.
    pub(super) fn viewed(&self, view: impl Fn(&Tensor) -> Tensor) -> Coded {
        Coded { codes: view(&self.codes), scale: view(&self.scale), zero: view(&self.zero) }
    }

    pub(super) fn holds_bytes(&self) -> bool {
        matches!(self.codes.dtype(), DType::U8 | DType::I8) && self.zero.dtype() == self.codes.dtype()
    }

    /// Whether all codes along these axes share a scale and a zero point.
    pub(super) fn is_uniform_along(&self, axes: impl IntoIterator<Item = isize>) -> bool {
        axes.into_iter().all(|axis| self.scale.size(axis) == 1 && self.zero.size(axis) == 1)
    }

    /// The codes less their zero points.
    pub(super) fn centred(&self, dtype: DType) -> Tensor {
        self.codes.cast(dtype) - self.zero.cast(dtype)
    }

    /// The numbers, in `f32`.
    pub(super) fn real(&self) -> Tensor {
        self.centred(DType::F32) * &self.scale
    }

    /// The codes of the same numbers for another scale and zero point.
    pub(super) fn recoded(&self, scale: &Tensor, zero: &Tensor) -> Tensor {
        let [scale, zero] = [scale, zero].map(|parameter| aligned(parameter, &self.codes));
        nearest(&(self.centred(DType::F32) * (&self.scale / scale.cast(DType::F32))), &zero)
    }
}

/// The codes that lie nearest to so many `steps` from `zero`, in the dtype of that.
pub(super) fn nearest(steps: &Tensor, zero: &Tensor) -> Tensor {
    let steps = if zero.dtype().is_float() { steps.clone() } else { steps.round() };
    saturated(&(steps + zero.cast(DType::F32)), zero.dtype())
}

/// A scale or a zero point with the rank of `x`.
pub(super) fn aligned(parameter: &Tensor, x: &Tensor) -> Tensor {
    if parameter.numel() == 1 {
        return parameter.reshape(vec![1; x.rank()]);
    }
    let fits = parameter.shape().broadcast(x.shape()).is_ok_and(|shape| shape == *x.shape());
    require!(fits, "scales or zero points of {} do not suit {}", parameter.shape(), x.shape());
    parameter.reshape([&vec![1; x.rank() - parameter.rank()], &parameter.shape()[..]].concat())
}

/// The scale or zero point of each of the `extent` codes along `axis`, from that of each `block` of them.
pub(super) fn spread(parameter: &Tensor, axis: isize, block: usize, extent: usize) -> Tensor {
    let (given, needed) = (parameter.size(axis), extent.div_ceil(block));
    require!(given == needed, "{extent} codes in blocks of {block} need {needed} scales or zero points, not {given}");
    parameter.repeat(block.min(extent), axis).narrow(axis, 0, extent)
}
