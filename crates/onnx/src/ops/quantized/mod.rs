//! Ops on small integers, or narrow floats, that stand for real numbers.

mod blocks;
mod coded;
mod digits;
mod gguf;
mod integers;
mod linear;
mod products;
mod wrapped;

use einloom::DType;

pub(crate) use self::coded::Coded;
pub(super) use self::products::{conv_of_dequantized, matmul_of_dequantized};
use super::Op;
use crate::evaluate::Call;

pub(super) const OPS: &[Op] = &[
    Op::one("QuantizeLinear", linear::quantize).not_training(&[1, 2]),
    Op::one("DequantizeLinear", linear::dequantize).not_training(&[1, 2]),
    Op::many("DynamicQuantizeLinear", linear::quantize_dynamically),
    Op::one("MatMulInteger", products::matmul_integer),
    Op::one("ConvInteger", products::conv_integer),
    Op::one("QLinearMatMul", products::linear_matmul).not_training(&[1, 4, 6]),
    Op::one("QLinearConv", products::linear_conv).not_training(&[1, 4, 6]),
    Op::one("Pack", digits::pack),
    Op::one("Unpack", digits::unpack).reading(&[1]),
    Op::one("DequantizePacked", gguf::dequantize),
    Op::one("com.microsoft.QuantizeLinear", linear::quantize).not_training(&[1, 2]),
    Op::one("com.microsoft.DequantizeLinear", linear::dequantize).not_training(&[1, 2]),
    Op::one("com.microsoft.MatMulNBits", blocks::matmul).not_training(&[1, 2, 3]).packing(blocks::pack),
    Op::one("com.microsoft.GatherBlockQuantized", blocks::gather).not_training(&[2]),
    Op::one("com.microsoft.DynamicQuantizeMatMul", products::dynamic_matmul).not_training(&[2]),
    Op::one("com.microsoft.MatMulIntegerToFloat", products::matmul_to_float).not_training(&[2, 3]),
    Op::many("com.microsoft.DynamicQuantizeLSTM", products::lstm).not_training(&[8, 10]),
    Op::one("com.microsoft.QGemm", products::gemm).not_training(&[1, 4, 7]),
    Op::one("com.microsoft.QLinearAdd", |call| wrapped::binary(call, |a, b| a + b)).not_training(&[1, 4, 6]),
    Op::one("com.microsoft.QLinearMul", |call| wrapped::binary(call, |a, b| a * b)).not_training(&[1, 4, 6]),
    Op::one("com.microsoft.QLinearSigmoid", wrapped::sigmoid).not_training(&[1, 3]),
    Op::one("com.microsoft.QLinearLeakyRelu", wrapped::leaky_relu).not_training(&[1, 3]),
    Op::one("com.microsoft.QLinearSoftmax", wrapped::softmax).not_training(&[1, 3]),
    Op::one("com.microsoft.QLinearAveragePool", wrapped::pool).not_training(&[1, 3]),
    Op::one("com.microsoft.QLinearGlobalAveragePool", wrapped::global_pool).not_training(&[1, 3]),
    Op::one("com.microsoft.QLinearWhere", wrapped::select).not_training(&[2, 5, 7]),
    Op::one("com.microsoft.QLinearConcat", wrapped::concatenate).not_training(&wrapped::CONCAT_SCALES),
];

/// An attribute that names a dtype, unless it is zero.
fn stated_dtype(call: &Call, name: &str) -> Option<DType> {
    (call.or(name, 0_i64) != 0).then(|| call.required(name))
}
