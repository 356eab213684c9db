//! Elementwise arithmetic, comparisons and logic.

use einloom::{Kind, Tensor};

use super::{Op, wide, widely};
use crate::evaluate::Call;

/// Before this opset, an attribute said how the operands broadcast.
const BROADCASTS: i64 = 7;

pub(super) const OPS: &[Op] = &[
    Op::one("Abs", |call| call.input(0).abs()),
    Op::one("Acos", |call| call.input(0).acos()),
    Op::one("Acosh", |call| call.input(0).acosh()),
    Op::one("Asin", |call| call.input(0).asin()),
    Op::one("Asinh", |call| call.input(0).asinh()),
    Op::one("Atan", |call| call.input(0).atan()),
    Op::one("Atanh", |call| call.input(0).atanh()),
    Op::one("Ceil", |call| call.input(0).ceil()),
    Op::one("Cos", |call| call.input(0).cos()),
    Op::one("Cosh", |call| call.input(0).cosh()),
    Op::one("Exp", |call| call.input(0).exp()),
    Op::one("Expm1", |call| call.input(0).expm1()),
    Op::one("Floor", |call| call.input(0).floor()),
    Op::one("IsNaN", |call| call.input(0).is_nan()),
    Op::one("Log", |call| call.input(0).log()),
    Op::one("Log1p", |call| call.input(0).log1p()),
    Op::one("Reciprocal", |call| call.input(0).recip()),
    Op::one("Round", |call| call.input(0).round()),
    Op::one("Sign", |call| call.input(0).sign()),
    Op::one("Sin", |call| call.input(0).sin()),
    Op::one("Sinh", |call| call.input(0).sinh()),
    Op::one("Sqrt", |call| call.input(0).sqrt()),
    Op::one("Tan", |call| call.input(0).tan()),
    Op::one("Erf", |call| widely(call.input(0), Tensor::erf)),
    Op::one("Neg", |call| -call.input(0)),
    Op::one("Not", |call| !call.input(0)),
    Op::one("BitwiseNot", |call| !call.input(0)),
    Op::one("IsInf", is_infinite),
    Op::one("Add", |call| call.input(0) + call.input(1)).since(BROADCASTS),
    Op::one("Sub", |call| call.input(0) - call.input(1)).since(BROADCASTS),
    Op::one("Mul", |call| call.input(0) * call.input(1)).since(BROADCASTS),
    Op::one("Div", |call| call.input(0) / call.input(1)).since(BROADCASTS),
    Op::one("And", |call| call.input(0) & call.input(1)).since(BROADCASTS),
    Op::one("Or", |call| call.input(0) | call.input(1)).since(BROADCASTS),
    Op::one("Xor", |call| call.input(0) ^ call.input(1)).since(BROADCASTS),
    Op::one("BitwiseAnd", |call| call.input(0) & call.input(1)),
    Op::one("BitwiseOr", |call| call.input(0) | call.input(1)),
    Op::one("BitwiseXor", |call| call.input(0) ^ call.input(1)),
    Op::one("Equal", |call| call.input(0).eq(call.input(1))).since(BROADCASTS),
    Op::one("Greater", |call| call.input(0).gt(call.input(1))).since(BROADCASTS),
    Op::one("GreaterOrEqual", |call| call.input(0).ge(call.input(1))).since(BROADCASTS),
    Op::one("Less", |call| call.input(0).lt(call.input(1))).since(BROADCASTS),
    Op::one("LessOrEqual", |call| call.input(0).le(call.input(1))).since(BROADCASTS),
    Op::one("Pow", power).since(BROADCASTS),
    Op::one("Mod", modulo),
    Op::one("BitShift", shift),
    Op::one("Max", |call| fold(call, |all, next| all.maximum(next))),
    Op::one("Min", |call| fold(call, |all, next| all.minimum(next))),
    Op::one("Sum", |call| fold(call, |all, next| all + next)),
    Op::one("Mean", mean),
    Op::one("Clip", clip),
    Op::one("Where", |call| call.input(0).select(call.input(1), call.input(2))),
];

fn is_infinite(call: &Call) -> Tensor {
    let x = wide(call.input(0));
    x.eq(f64::INFINITY) & call.or("detect_positive", true) | x.eq(f64::NEG_INFINITY) & call.or("detect_negative", true)
}

/// The result has the base's dtype, whatever the exponent's is.
fn power(call: &Call) -> Tensor {
    let [base, exponent] = call.inputs();
    match base.dtype().kind() {
        Kind::Float => widely(base, |base| base.pow(exponent.cast(base.dtype()))),
        _ if exponent.dtype().is_float() => base.cast(einloom::DType::F64).pow(exponent).cast(base.dtype()),
        _ => base.pow(exponent.cast(base.dtype())),
    }
}

fn modulo(call: &Call) -> Tensor {
    let [x, y] = call.inputs();
    if call.or("fmod", false) { x % y } else { x.floor_mod(y) }
}

fn shift(call: &Call) -> Tensor {
    let [x, places] = call.inputs();
    if call.choice("direction", &[("LEFT", true), ("RIGHT", false)]) { x << places } else { x >> places }
}

fn fold(call: &Call, combine: fn(Tensor, &Tensor) -> Tensor) -> Tensor {
    widely(call.input(0), |first| call.variadic()[1..].iter().copied().fold(first.clone(), combine))
}

fn mean(call: &Call) -> Tensor {
    let terms = call.variadic();
    widely(terms[0], |first| {
        terms[1..].iter().copied().fold(first.clone(), |all, next| all + next) / terms.len() as f64
    })
}

fn clip(call: &Call) -> Tensor {
    let x = call.input(0);
    let bound = |name, position| {
        let attribute = call.get::<f64>(name).map(|bound| x.full_like(bound));
        attribute.or_else(|| call.optional(position).map(|bound| bound.reshape([])))
    };
    let raised = bound("min", 1).into_iter().fold(x.clone(), |x, least| x.maximum(least));
    bound("max", 2).into_iter().fold(raised, |x, greatest| x.minimum(greatest))
}
