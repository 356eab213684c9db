//! Activations, gates and the softmax family.

use std::f64::consts::FRAC_1_SQRT_2;

use einloom::{DType, Tensor, keep};

use super::shapes::as_matrix;
use super::{Op, wide, widely};
use crate::evaluate::Call;

pub(super) const OPS: &[Op] = &[
    Op::one("Relu", |call| call.input(0).relu()),
    Op::one("Sigmoid", |call| call.input(0).sigmoid()),
    Op::one("Tanh", |call| call.input(0).tanh()),
    Op::one("Softplus", |call| call.input(0).softplus()),
    Op::one("Mish", |call| call.input(0).mish()),
    Op::one("HardSwish", |call| call.input(0).hard_swish()),
    Op::one("LeakyRelu", |call| widely(call.input(0), |x| x.leaky_relu(call.or("alpha", 0.01)))),
    Op::one("Elu", |call| call.input(0).elu(call.or("alpha", 1.0))),
    Op::one("Softsign", |call| widely(call.input(0), softsign)),
    Op::one("Gelu", |call| chosen_gelu(call, call.input(0))),
    Op::one("Swish", |call| widely(call.input(0), |x| swish(x, call.or("alpha", 1.0)))),
    Op::one("GeGLU", |call| widely(call.input(0), |gate| chosen_gelu(call, gate) * call.input(1))),
    Op::one("SwiGLU", |call| widely(call.input(0), |gate| swish(gate, call.or("alpha", 1.0)) * call.input(1))),
    Op::one("HardSigmoid", |call| {
        widely(call.input(0), |x| hard_sigmoid(x, call.or("alpha", 0.2), call.or("beta", 0.5)))
    }),
    Op::one("ThresholdedRelu", |call| thresholded(call.input(0), call.or("alpha", 1.0))),
    Op::one("Celu", celu),
    Op::one("Selu", selu),
    Op::one("PRelu", prelu).since(7),
    Op::one("Shrink", shrink),
    Op::one("Softmax", |call| over_axis(call, Tensor::softmax)),
    Op::one("LogSoftmax", |call| over_axis(call, log_softmax)),
    Op::one("Hardmax", |call| over_axis(call, hardmax)),
];

pub(super) fn softsign(x: &Tensor) -> Tensor {
    x / (x.abs() + 1)
}

pub(super) fn swish(x: &Tensor, alpha: f64) -> Tensor {
    x * (x * alpha).sigmoid()
}

pub(super) fn hard_sigmoid(x: &Tensor, slope: f64, offset: f64) -> Tensor {
    (x * slope + offset).clamp(0, 1)
}

pub(super) fn thresholded(x: &Tensor, threshold: f64) -> Tensor {
    x.gt(threshold).select(x, 0)
}

/// As the standard writes it. [`Tensor::gelu`] keeps the digits of results near zero too, for twice the work.
pub(super) fn gelu(x: &Tensor) -> Tensor {
    widely(x, |x| x * 0.5 * ((x * FRAC_1_SQRT_2).erf() + 1))
}

fn chosen_gelu(call: &Call, x: &Tensor) -> Tensor {
    if call.choice("approximate", &[("none", false), ("tanh", true)]) { x.gelu_tanh() } else { gelu(x) }
}

fn celu(call: &Call) -> Tensor {
    let alpha: f64 = call.or("alpha", 1.0);
    widely(call.input(0), |x| x.relu() + (x.gt(0).select(0, x) / alpha).expm1() * alpha)
}

fn selu(call: &Call) -> Tensor {
    widely(call.input(0), |x| {
        x.elu(call.or("alpha", 1.673_263_192_176_818_8)) * call.or("gamma", 1.050_701_022_148_132_3)
    })
}

fn prelu(call: &Call) -> Tensor {
    let [x, slope] = call.inputs();
    x.lt(0).select(x * slope, x)
}

fn shrink(call: &Call) -> Tensor {
    let (x, bias, limit): (_, f64, f64) = (call.input(0), call.or("bias", 0.0), call.or("lambd", 0.5));
    let real = if x.dtype().is_float() { wide(x) } else { x.cast(DType::F64) };
    real.lt(-limit).select(&real + bias, real.gt(limit).select(&real - bias, 0)).cast(x.dtype())
}

/// Before opset 13, the axis is merged with all that follow it.
fn over_axis(call: &Call, function: fn(&Tensor, isize) -> Tensor) -> Tensor {
    let x = call.input(0);
    match call.opset() {
        _ if x.numel() == 0 => x.clone(),
        13.. => function(x, call.axis(-1)),
        _ if call.axis(1) + 1 == x.rank() as isize => function(x, -1),
        _ => function(&as_matrix(x, call.axis(1)), 1).reshape(x.shape()),
    }
}

fn hardmax(x: &Tensor, axis: isize) -> Tensor {
    x.argmax(axis).one_hot(x.size(axis), x.dtype()).moveaxis(-1, axis)
}

/// The standard asks that a logarithm near zero keep its digits, so the greatest term stays out of the sum.
pub(super) fn log_softmax(x: &Tensor, axis: isize) -> Tensor {
    widely(x, |x| {
        let shifted = x - x.detach().max(keep(axis));
        let peaks = shifted.eq(0).cast(x.dtype());
        &shifted - ((shifted.exp() - &peaks).sum(keep(axis)) + (peaks.sum(keep(axis)) - 1)).log1p()
    })
}
