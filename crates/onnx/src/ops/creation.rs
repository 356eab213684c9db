//! Tensors from attributes, and from rules.

use einloom::{DType, Tensor};

use super::{Nature, Op};
use crate::evaluate::Call;
use crate::fault::{refuse, require};

pub(super) const OPS: &[Op] = &[
    Op::one("Constant", constant),
    Op::one("ConstantOfShape", constant_of_shape).reading(&[0]),
    Op::one("Range", range).reading(&[0, 1, 2]),
    Op::one("EyeLike", eye_like).that(Nature::Measures),
    Op::one("OneHot", one_hot).reading(&[1]).not_training(&[2]),
    Op::one("Trilu", triangle),
];

fn constant(call: &Call) -> Tensor {
    let floats = |floats: Vec<f64>| Tensor::from(Vec::from_iter(floats.into_iter().map(|float| float as f32)));
    call.get::<&Tensor>("value")
        .or_else(|| call.get("sparse_value"))
        .cloned()
        .or_else(|| call.get::<f64>("value_float").map(|float| Tensor::scalar(float as f32)))
        .or_else(|| call.get::<i64>("value_int").map(Tensor::scalar))
        .or_else(|| call.get("value_floats").map(floats))
        .or_else(|| call.get::<Vec<i64>>("value_ints").map(Tensor::from))
        .unwrap_or_else(|| refuse!("it has no value, or one of strings"))
}

fn constant_of_shape(call: &Call) -> Tensor {
    let value = call.get::<&Tensor>("value").map_or_else(|| Tensor::scalar(0f32), |value| value.reshape([]));
    value.broadcast_to(call.read::<Vec<usize>>(0))
}

fn range(call: &Call) -> Tensor {
    let dtype = call.input(0).dtype();
    let count = |steps: f64| {
        require!(steps < f64::from(u32::MAX), "it would have {steps} elements");
        steps as usize
    };
    if dtype.is_float() {
        let [start, limit, step]: [f64; 3] = [0, 1, 2].map(|input| call.read(input));
        return (Tensor::arange(count(((limit - start) / step).ceil()), DType::F64) * step + start).cast(dtype);
    }
    let [start, limit, step]: [i64; 3] = [0, 1, 2].map(|input| call.read(input));
    require!(step != 0, "the step is zero");
    let (distance, stride) = (i128::from(limit) - i128::from(start), i128::from(step));
    Tensor::arange(count(((distance + stride - stride.signum()) / stride) as f64), dtype) * step + start
}

fn eye_like(call: &Call) -> Tensor {
    let x = call.input(0);
    Tensor::eye_offset(x.matrix_rows(), x.matrix_cols(), call.or("k", 0_isize), call.or("dtype", x.dtype()))
}

fn one_hot(call: &Call) -> Tensor {
    let (labels, depth) = (call.input(0).cast(DType::I64), call.read::<f64>(1));
    require!((1.0..f64::from(u32::MAX)).contains(&depth), "the depth cannot be {depth}");
    let [off, on] = call.input(2).chunk(0).map(|value| value.reshape([]));
    let labels = labels.lt(0).select(&labels + depth as i64, &labels);
    labels.skipping().one_hot(depth as usize, DType::Bool).moveaxis(-1, call.or::<isize>("axis", -1)).select(on, off)
}

/// The offset is a tensor, which a decoder computes from the length of its cache.
pub(super) fn triangle(call: &Call) -> Tensor {
    let x = call.input(0);
    let [rows, columns] = [-2, -1].map(|axis| Tensor::arange(x.size(axis), DType::I64));
    let offset = call.optional(1).map_or_else(|| Tensor::scalar(0_i64), |offset| offset.reshape([]));
    let diagonal = columns - rows.unsqueeze(1);
    let is_kept = if call.or("upper", true) { diagonal.ge(offset) } else { diagonal.le(offset) };
    is_kept.select(x, x.zeros_like())
}
