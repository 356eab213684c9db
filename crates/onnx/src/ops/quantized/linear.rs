//! From real numbers to codes, and back.

use einloom::{DType, Tensor};

use super::coded::{Coded, aligned, nearest, spread};
use super::stated_dtype;
use crate::evaluate::Call;
use crate::fault::require;
use crate::ops::along;

pub(super) fn quantize(call: &Call) -> Tensor {
    let (x, stated) = (call.input(0), stated_dtype(call, "output_dtype"));
    let zero = zero_point(call).unwrap_or_else(|| Tensor::zeros([], stated.unwrap_or(DType::U8)));
    require!(stated.is_none_or(|it| it == zero.dtype()), "`output_dtype` is not the zero point's {}", zero.dtype());
    let precision = stated_dtype(call, "precision").unwrap_or_else(|| working_dtype(call.input(1)));
    let steps = (x.cast(precision) / parameter(call, 1).cast(precision)).cast(DType::F32);
    match zero.dtype().is_float() && !call.or("saturate", true) {
        true => (steps + zero.cast(DType::F32)).cast(zero.dtype()),
        false => nearest(&steps, &zero),
    }
}

pub(super) fn dequantize(call: &Call) -> Tensor {
    let dtype = stated_dtype(call, "output_dtype").unwrap_or(working_dtype(call.input(1)));
    let coded = Coded::new(call.input(0), Some(&parameter(call, 1)), zero_point(call).as_ref());
    let real = coded.real().cast(dtype);
    call.remember(coded);
    real
}

pub(super) fn quantize_dynamically(call: &Call) -> Vec<Tensor> {
    let Coded { codes, scale, zero } = Coded::spanning(call.input(0));
    vec![codes, scale.reshape([]), zero.reshape([])]
}

/// The dtype of a scale, if one can compute in it.
fn working_dtype(scale: &Tensor) -> DType {
    Some(scale.dtype()).filter(|dtype| dtype.is_float() && !dtype.is_narrow()).unwrap_or(DType::F32)
}

fn zero_point(call: &Call) -> Option<Tensor> {
    call.optional(2).map(|_| parameter(call, 2))
}

/// The scale or the zero point of the whole input, of each slice along `axis`, or of each block along it.
fn parameter(call: &Call, position: usize) -> Tensor {
    let (x, given) = (call.input(0), call.input(position));
    let shaped = match call.or("block_size", 0) {
        _ if given.numel() == 1 => given.clone(),
        0 => {
            require!(given.rank() == 1, "without `block_size`, input {position} must be a vector, not {}", given.ty());
            along(given, if x.rank() == 1 { 0 } else { call.axis(1) }, x.rank())
        }
        block => {
            require!(given.rank() == x.rank(), "input {position} must have the rank of {}", x.shape());
            spread(given, call.axis(1), block, x.size(call.axis(1)))
        }
    };
    aligned(&shaped, x)
}
