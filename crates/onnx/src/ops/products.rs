//! Products of matrices.

use einloom::{Tensor, einsum, linalg};

use super::quantized::matmul_of_dequantized;
use super::{Op, widely};
use crate::evaluate::Call;
use crate::fault::require;

pub(super) const OPS: &[Op] = &[
    Op::one("MatMul", |call| product(call, call.input(0))),
    Op::one("Gemm", gemm),
    Op::one("GroupedMatMul", grouped),
    Op::one("Einsum", |call| einsum(&call.required::<&str>("equation").replace(' ', ""), call.variadic())),
    Op::one("Det", |call| widely(call.input(0), linalg::det)),
];

/// A factor, which the attribute of this name may transpose.
pub(super) fn oriented(call: &Call, name: &str, factor: &Tensor) -> Tensor {
    if call.or(name, false) && factor.rank() > 1 { factor.t() } else { factor.clone() }
}

/// The product of the first two inputs, of which `a` is the first in the dtype to work in.
fn product(call: &Call, a: &Tensor) -> Tensor {
    match matmul_of_dequantized(call) {
        Some(product) => product.cast(a.dtype()),
        None => oriented(call, "transA", a).matmul(&oriented(call, "transB", call.input(1))),
    }
}

pub(super) fn gemm(call: &Call) -> Tensor {
    let scaled = |x: Tensor, name| match call.or(name, 1.0) {
        1.0 => x,
        factor => x * factor,
    };
    widely(call.input(0), |a| {
        let product = scaled(product(call, a), "alpha");
        match call.optional(2).filter(|_| call.or("beta", 1.0) != 0.0) {
            Some(c) => &product + scaled(c.cast(a.dtype()).broadcast_to(product.shape()), "beta"),
            None => product,
        }
    })
}

/// Each row meets the matrices that it selects.
fn grouped(call: &Call) -> Tensor {
    let [rows, matrices, chosen] = call.inputs();
    require!(matrices.rank() == 3 && matrices.size(0) > 0, "the weights must be matrices, not {}", matrices.shape());
    let chosen = chosen.within("a group's index", 0..=matrices.size(0) as i64 - 1).clamped();
    widely(rows, |rows| {
        let products = einsum("mk,mskn->msn", [rows, &oriented(call, "transB", matrices).take(&chosen, 0)]);
        call.optional(3).into_iter().fold(products, |products, bias| products + bias.take(&chosen, 0))
    })
}
