//! Normalisations.

use einloom::{DType, Tensor, keep};

use super::{Op, along, axes_from, wide, widely};
use crate::evaluate::Call;
use crate::fault::require;

pub(super) const OPS: &[Op] = &[
    Op::many("BatchNormalization", batch).not_training(&[3, 4]).since(7),
    Op::many("LayerNormalization", layer),
    Op::one("InstanceNormalization", |call| in_groups(call, call.inputs(), call.input(0).size(1))),
    Op::one("GroupNormalization", |call| in_groups(call, call.inputs(), call.required("num_groups"))),
    Op::many("RMSNormalization", root_mean_square),
    // ONNX Runtime's name for it, which is in the standard's domain.
    Op::many("SimplifiedLayerNormalization", root_mean_square),
    Op::one("MeanVarianceNormalization", mean_variance),
    Op::one("LpNormalization", unit_length),
    Op::one("LRN", local_response),
];

/// A [wide] tensor with a mean of zero and a variance of one over some axes.
pub(super) struct Standardized {
    pub values: Tensor,
    pub mean: Tensor,
    /// One over the standard deviation.
    pub gain: Tensor,
}

impl Standardized {
    pub fn of(x: &Tensor, axes: &[isize], epsilon: f64) -> Standardized {
        let x = wide(x);
        let mean = x.mean(keep(axes));
        Standardized { mean: mean.clone(), ..Standardized::about_zero(&(x - mean), axes, epsilon) }
    }

    /// As if the mean were zero.
    pub fn about_zero(x: &Tensor, axes: &[isize], epsilon: f64) -> Standardized {
        let x = wide(x);
        let gain = (x.square().mean(keep(axes)) + epsilon).rsqrt();
        Standardized { values: x * &gain, mean: gain.zeros_like(), gain }
    }

    pub fn scaled(&self, scale: &Tensor, bias: Option<&Tensor>) -> Tensor {
        bias.into_iter().fold(&self.values * scale, |scaled, bias| scaled + bias)
    }
}

fn epsilon(call: &Call) -> f64 {
    call.or("epsilon", 1e-5)
}

fn batch(call: &Call) -> Vec<Tensor> {
    let [x, scale, bias, mean, variance] = call.inputs();
    require!(call.or("spatial", true), "statistics for each position are not supported");
    let per_channel = |vector: &Tensor| along(&wide(vector), 1, x.rank());
    let normalized = |mean: &Tensor, variance: &Tensor| {
        let gain = per_channel(scale) * (per_channel(variance) + epsilon(call)).rsqrt();
        ((wide(x) - per_channel(mean)) * gain + per_channel(bias)).cast(x.dtype())
    };
    if !call.or("training_mode", call.opset() < 14 && call.wants(1)) {
        return vec![normalized(mean, variance)];
    }
    let (others, momentum): (_, f64) = ([vec![0], axes_from(2, x)].concat(), call.or("momentum", 0.9));
    let (own_mean, own_variance) = (wide(x).mean(&others[..]), wide(x).variance(&others[..]));
    let running = |old: &Tensor, new: &Tensor| widely(old, |old| old * momentum + new * (1.0 - momentum));
    vec![normalized(&own_mean, &own_variance), running(mean, &own_mean), running(variance, &own_variance)]
}

fn layer(call: &Call) -> Vec<Tensor> {
    let (x, stash) = (call.input(0), call.or("stash_type", DType::F32));
    let standard = Standardized::of(x, &axes_from(call.axis(-1), x), epsilon(call));
    let scaled = standard.scaled(call.input(1), call.optional(2));
    vec![scaled.cast(x.dtype()), standard.mean.cast(stash), standard.gain.cast(stash)]
}

fn root_mean_square(call: &Call) -> Vec<Tensor> {
    let [x, scale] = call.inputs();
    let standard = Standardized::about_zero(x, &axes_from(call.axis(-1), x), epsilon(call));
    vec![standard.scaled(scale, None).cast(scale.dtype()), standard.gain.cast(call.or("stash_type", DType::F32))]
}

/// The scale and the bias are for each channel, or in opset 18, for each group.
pub(super) fn in_groups(call: &Call, [x, scale, bias]: [&Tensor; 3], groups: usize) -> Tensor {
    let channels = x.size(1);
    require!(groups > 0 && channels.is_multiple_of(groups), "{channels} channels do not make {groups} groups");
    let grouped = x.reshape([&[x.size(0), groups, channels / groups], &x.shape()[2..]].concat());
    let values = Standardized::of(&grouped, &axes_from(2, &grouped), epsilon(call)).values.reshape(x.shape());
    let per_channel = |vector: &Tensor| {
        along(&vector.repeat(if vector.numel() == channels { 1 } else { channels / groups }, 0), 1, x.rank())
    };
    (values * per_channel(scale) + per_channel(bias)).cast(x.dtype())
}

fn mean_variance(call: &Call) -> Tensor {
    let axes = Some(call.or::<Vec<isize>>("axes", vec![0, 2, 3])).filter(|axes| !axes.is_empty());
    let axes = keep(&axes.unwrap_or_else(|| axes_from(0, call.input(0)))[..]);
    widely(call.input(0), |x| (x - x.mean(axes.clone())) / (x.std(axes) + call.or("epsilon", 1e-9)))
}

fn unit_length(call: &Call) -> Tensor {
    let (axis, order) = (keep(call.axis(-1)), call.or::<i64>("p", 2));
    require!(matches!(order, 1 | 2), "`p` must be 1 or 2, not {order}");
    widely(call.input(0), |x| {
        let length = if order == 1 { x.abs().sum(axis) } else { x.norm(axis) };
        x / length.eq(0).select(1, &length)
    })
}

fn local_response(call: &Call) -> Tensor {
    let size: usize = call.required("size");
    require!(size > 0, "`size` cannot be zero");
    widely(call.input(0), |x| {
        let lines = x.square().moveaxis(1, -1);
        // A window that reaches further than there are channels would only add zeros.
        let [before, after] = [(size - 1) / 2, size / 2].map(|reach| reach.min(x.size(1)));
        let (padded, width) =
            (lines.reshape([Tensor::INFER, 1, x.size(1)]).pad(&[(before, after)], 0), before + 1 + after);
        let means = padded.avg_pool(&einloom::Window::new(width)).reshape(lines.shape()).moveaxis(-1, 1);
        let alpha = call.or("alpha", 1e-4) * (width as f64 / size as f64);
        x / (means * alpha + call.or("bias", 1.0)).pow(call.or("beta", 0.75))
    })
}
