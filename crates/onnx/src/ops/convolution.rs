//! Convolution and its transpose.

use einloom::Tensor;

use super::quantized::conv_of_dequantized;
use super::window::{AutoPad, Sliding, per_axis, spatial};
use super::{Op, along, widely};
use crate::evaluate::Call;
use crate::fault::require;

pub(super) const OPS: &[Op] = &[
    Op::one("Conv", conv),
    Op::one("ConvTranspose", |call| widely(call.input(0), |x| biased(spread(call, x), call.optional(2)))),
];

fn conv(call: &Call) -> Tensor {
    widely(call.input(0), |x| {
        biased(conv_of_dequantized(call).unwrap_or_else(|| convolve(call, x, call.input(1))), call.optional(2))
    })
}

/// The convolution that a node's attributes describe.
pub(super) fn convolve(call: &Call, x: &Tensor, filters: &Tensor) -> Tensor {
    x.conv(filters, &Sliding::over(call, x, spatial(filters)).conv_options(call))
}

pub(super) fn biased(filtered: Tensor, bias: Option<&Tensor>) -> Tensor {
    bias.into_iter().fold(filtered, |filtered, bias| &filtered + along(bias, 1, filtered.rank()))
}

fn spread(call: &Call, x: &Tensor) -> Tensor {
    let (filters, extents, automatic) = (call.input(1), spatial(x), AutoPad::of(call));
    require!(filters.rank() == x.rank(), "filters of {} do not suit {}", filters.shape(), x.shape());
    let mut sliding = Sliding::stated(call, spatial(filters));
    let added = per_axis(call, "output_padding", extents.len(), 0);
    // Some files have the batch and the channels in front.
    let asked =
        call.get::<Vec<usize>>("output_shape").map(|shape| shape[shape.len().saturating_sub(extents.len())..].to_vec());
    require!(asked.as_ref().is_none_or(|asked| asked.len() == extents.len()), "`output_shape` has too few extents");
    let mut zeros = Vec::new();
    for (axis, &extent) in extents.iter().enumerate() {
        let (stride, (low, high)) = (sliding.strides[axis] as i64, sliding.pads[axis]);
        let whole = (extent as i64 - 1) * stride + sliding.span(axis) as i64 + added[axis] as i64;
        let [low, high] = match &asked {
            Some(asked) if whole < asked[axis] as i64 => [0, whole - asked[axis] as i64],
            Some(asked) => automatic.shares(whole - asked[axis] as i64),
            None if automatic != AutoPad::Off => automatic.shares(whole - extent as i64 * stride),
            None => [low as i64, high as i64],
        };
        // What is cut off may be less than nothing.
        let cuts = [low, high - added[axis] as i64];
        sliding.pads[axis] = cuts.map(|cut| cut.max(0) as usize).into();
        zeros.push(cuts.map(|cut| (-cut).max(0) as usize).into());
    }
    x.conv_transpose(filters, &sliding.conv_options(call)).pad(&zeros, 0)
}
