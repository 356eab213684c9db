//! The ops that multiply codes: where each has its factors, and what it makes of the sums.

use einloom::Tensor;

use super::coded::Coded;
use super::integers;
use crate::evaluate::Call;
use crate::fault::{refuse, require};
use crate::ops::along;
use crate::ops::convolution::biased;
use crate::ops::products::oriented;
use crate::ops::recurrent::lstm_with;

/// A longer sum of products of centred bytes could leave `i32`, which an op on floats must not suffer.
const MAX_TERMS: usize = i32::MAX as usize / (255 * 255);

pub(super) fn matmul_integer(call: &Call) -> Tensor {
    let (a, b) = (by_rows(call.input(0), None, call.optional(2)), Coded::new(call.input(1), None, call.optional(3)));
    require!(a.holds_bytes() && b.holds_bytes(), "each factor and its zero point must be u8, or both i8");
    matmul(&a, &b).codes
}

pub(super) fn linear_matmul(call: &Call) -> Tensor {
    let a = by_rows(call.input(0), Some(call.input(1)), call.optional(2));
    matmul(&a, &Coded::at(call, 3)).recoded(call.input(6), call.input(7))
}

pub(super) fn dynamic_matmul(call: &Call) -> Tensor {
    let product = matmul(&Coded::spanning(call.input(0)), &Coded::at(call, 1)).real();
    call.optional(4).into_iter().fold(product, |product, bias| product + bias).cast(call.input(0).dtype())
}

pub(super) fn matmul_to_float(call: &Call) -> Tensor {
    let [a, b, a_scale, b_scale] = call.inputs();
    let (a, b) = (by_rows(a, Some(a_scale), call.optional(4)), Coded::new(b, Some(b_scale), call.optional(5)));
    call.optional(6).into_iter().fold(matmul(&a, &b).real(), |product, bias| product + bias).cast(a_scale.dtype())
}

pub(super) fn gemm(call: &Call) -> Tensor {
    let [a, b] = [("transA", 0), ("transB", 3)].map(|(name, at)| {
        Coded::new(&oriented(call, name, call.input(at)), Some(call.input(at + 1)), call.optional(at + 2))
    });
    let mut product = matmul(&a, &b);
    product.scale *= call.or("alpha", 1.0);
    product.codes = call.optional(6).into_iter().fold(product.codes, |sums, c| &sums + c.broadcast_to(sums.shape()));
    call.optional(7).map_or_else(|| product.real(), |scale| product.recoded(scale, call.input(8)))
}

/// The whole input is quantised at once, and the state anew at each step.
pub(super) fn lstm(call: &Call) -> Vec<Tensor> {
    lstm_with(call, |pass| {
        [[1, 8, 9], [2, 10, 11]].map(|inputs| {
            let [codes, scale, zero] = inputs.map(|input| pass.own(call.input(input)));
            let weights = Coded::new(&codes, Some(&scale), Some(&zero));
            move |rows: &Tensor| matmul(&Coded::spanning(rows), &weights).real()
        })
    })
}

pub(super) fn conv_integer(call: &Call) -> Tensor {
    let [x, filters] = call.inputs();
    conv(call, &Coded::new(x, None, call.optional(2)), &by_filters(filters, None, call.optional(3))).codes
}

pub(super) fn linear_conv(call: &Call) -> Tensor {
    let sums = conv(call, &Coded::at(call, 0), &by_filters(call.input(3), Some(call.input(4)), call.optional(5)));
    Coded { codes: biased(sums.codes, call.optional(8)), ..sums }.recoded(call.input(6), call.input(7))
}

/// The `f32` product of a node's first two inputs, which its attributes may transpose, if it can be had from the bytes that
/// they were dequantised from.
pub(in crate::ops) fn matmul_of_dequantized(call: &Call) -> Option<Tensor> {
    let [a, b] = dequantized_bytes(call)?;
    let [a, b] = [("transA", a), ("transB", b)].map(|(name, factor)| factor.viewed(|it| oriented(call, name, it)));
    (a.codes.shape().last()? <= &MAX_TERMS).then(|| integers::matmul(&a, &b))?.map(|product| product.real())
}

/// Likewise, their convolution.
pub(in crate::ops) fn conv_of_dequantized(call: &Call) -> Option<Tensor> {
    let [x, filters] = dequantized_bytes(call)?;
    let terms: usize = filters.codes.shape().iter().skip(1).product();
    (terms <= MAX_TERMS).then(|| integers::conv(call, &x, &filters))?.map(|product| product.real())
}

fn dequantized_bytes(call: &Call) -> Option<[Coded; 2]> {
    Some([call.coded(0)?, call.coded(1)?]).filter(|factors| factors.iter().all(Coded::holds_bytes))
}

fn matmul(a: &Coded, b: &Coded) -> Coded {
    integers::matmul(a, b)
        .unwrap_or_else(|| refuse!("scales and zero points must not vary along the axis that is summed"))
}

fn conv(call: &Call, x: &Coded, filters: &Coded) -> Coded {
    integers::conv(call, x, filters).unwrap_or_else(|| {
        refuse!("it takes u8 or i8, with one scale and zero point for the input, and for each filter")
    })
}

/// A left factor, for which a vector has a scale or a zero point for each row.
fn by_rows(codes: &Tensor, scale: Option<&Tensor>, zero: Option<&Tensor>) -> Coded {
    let [scale, zero] = [scale, zero].map(|it| it.map(|it| if it.rank() == 1 { it.unsqueeze(1) } else { it.clone() }));
    Coded::new(codes, scale.as_ref(), zero.as_ref())
}

fn by_filters(codes: &Tensor, scale: Option<&Tensor>, zero: Option<&Tensor>) -> Coded {
    let [scale, zero] = [scale, zero].map(|it| it.map(|vector| along(vector, 0, codes.rank())));
    Coded::new(codes, scale.as_ref(), zero.as_ref())
}
