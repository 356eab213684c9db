//! ONNX Runtime's ops that stand for a few of the standard's. The compiler fuses those again as it sees fit.

mod activation;
mod norms;

use einloom::{Tensor, linalg};

pub(super) use self::activation::Activation;
use super::activations::gelu;
use super::activations::swish;
use super::convolution::{biased, convolve};
use super::creation::triangle;
use super::products::{gemm, oriented};
use super::{Op, wide, widely};
use crate::evaluate::Call;

pub(super) const OPS: &[Op] = &[
    Op::one("com.microsoft.Gelu", |call| gelu(call.input(0))),
    Op::one("com.microsoft.BiasGelu", |call| of_sum(call, gelu)),
    Op::one("com.microsoft.FastGelu", |call| of_sum(call, Tensor::gelu_tanh)),
    Op::one("com.microsoft.QuickGelu", |call| widely(call.input(0), |x| swish(x, call.or("alpha", 1.702)))),
    Op::one("com.microsoft.BiasSplitGelu", |call| of_sum(call, gated_by_half)),
    Op::one("com.microsoft.BiasAdd", |call| of_sum(call, Tensor::clone)),
    Op::one("com.microsoft.FusedMatMul", product),
    Op::one("com.microsoft.TransposeMatMul", product),
    Op::one("com.microsoft.FusedGemm", activated_gemm),
    Op::one("com.microsoft.FusedConv", activated_convolution),
    Op::one("com.microsoft.Inverse", |call| widely(call.input(0), linalg::inv)),
    Op::one("com.microsoft.Trilu", triangle),
    Op::one("com.microsoft.ExpandDims", |call| call.input(0).unsqueeze(call.read::<isize>(1))).reading(&[1]),
    Op::many("com.microsoft.EmbedLayerNormalization", norms::of_embeddings),
    Op::many("com.microsoft.SkipLayerNormalization", norms::layer),
    Op::many("com.microsoft.SkipSimplifiedLayerNormalization", norms::root_mean_square),
    Op::many("com.microsoft.GroupNorm", norms::grouped),
    Op::many("com.microsoft.SkipGroupNorm", norms::grouped),
];

/// The [wide] sum of the first input and those of the `others` that the node has.
fn sum(call: &Call, others: &[usize]) -> Tensor {
    others.iter().filter_map(|&input| call.optional(input)).fold(wide(call.input(0)), |sum, term| sum + term)
}

fn of_sum(call: &Call, function: fn(&Tensor) -> Tensor) -> Tensor {
    function(&sum(call, &[1, 2])).cast(call.input(0).dtype())
}

fn gated_by_half(x: &Tensor) -> Tensor {
    let [value, gate] = x.chunk(-1);
    value * gelu(&gate)
}

fn product(call: &Call) -> Tensor {
    let factor = |x: &Tensor, is_batch_second, is_transposed| {
        oriented(call, is_transposed, &if call.or(is_batch_second, false) { x.moveaxis(0, -2) } else { x.clone() })
    };
    widely(call.input(0), |a| {
        factor(a, "transBatchA", "transA").matmul(&factor(call.input(1), "transBatchB", "transB"))
            * call.or("alpha", 1.0)
    })
}

fn activated_gemm(call: &Call) -> Tensor {
    let [mut alpha, mut beta] = ["activation_alpha", "activation_beta"].map(|name| call.get(name).into_iter());
    activated(call, gemm(call), &mut alpha, &mut beta)
}

/// A fourth input is added before the activation.
fn activated_convolution(call: &Call) -> Tensor {
    let mut parameters = call.or("activation_params", Vec::<f64>::new()).into_iter();
    let mut alpha = parameters.next().into_iter();
    widely(call.input(0), |x| {
        let filtered = biased(convolve(call, x, call.input(1)), call.optional(2));
        activated(
            call,
            call.optional(3).into_iter().fold(filtered, |sum, term| sum + term),
            &mut alpha,
            &mut parameters,
        )
    })
}

fn activated(
    call: &Call,
    x: Tensor,
    alpha: &mut dyn Iterator<Item = f64>,
    beta: &mut dyn Iterator<Item = f64>,
) -> Tensor {
    match call.get("activation") {
        Some(name) => widely(&x, |x| Activation::named(name, alpha, beta).of(x)),
        None => x,
    }
}
