//! Elementwise ops, in which a Python number takes the dtype of the array that it meets.

use einloom::{DType, Shape, Tensor};

use super::ops;
use crate::dtype::Number;
use crate::failure::{Class, Outcome};
use crate::parameter::{Parameter, parameters};
use crate::value::Value;

/// An array or a Python number.
pub(super) struct Operand(pub Value);

parameters! {
    Operand, "an array or a number" {
        value if value.dtype().is_ok() => Operand(value.clone()),
    }
}

ops! {
    [
        add = |x, y| x + y, subtract = |x, y| x - y, multiply = |x, y| x * y,
        truncate_divide = |x, y| x / y, fmod = |x, y| x % y, floor_divide = Tensor::floor_div, remainder = Tensor::floor_mod,
        equal = Tensor::eq, not_equal = Tensor::ne, less = Tensor::lt, less_equal = Tensor::le,
        greater = Tensor::gt, greater_equal = Tensor::ge, maximum = Tensor::maximum, minimum = Tensor::minimum,
        bitwise_and = |x, y| x & y, bitwise_or = |x, y| x | y, bitwise_xor = |x, y| x ^ y,
        bitwise_left_shift = |x, y| x << y, bitwise_right_shift = |x, y| x >> y,
        logical_and = |x, y| truth(x) & truth(&y), logical_or = |x, y| truth(x) | truth(&y),
        logical_xor = |x, y| truth(x) ^ truth(&y),
    ] as f: Binary (x1: Operand, x2: Operand) => binary(f, &x1, &x2, Number::Bool)?;

    [
        divide = |x, y| x / y, atan2 = Tensor::atan2, hypot = Tensor::hypot, logaddexp = Tensor::logaddexp,
        copysign = Tensor::copysign, nextafter = Tensor::next_after, make_complex = |x, y| Tensor::complex(x, y),
    ] as f: Binary (x1: Operand, x2: Operand) => binary(f, &x1, &x2, Number::Float)?;

    // The commonest power is then exact, and quick outside `jit` too, where a number is not compiled in.
    pow(x1: Operand, x2: Operand) => {
        let is_square = matches!(x2.0, Value::Int(2) | Value::Float(2.0));
        binary(if is_square { |x, _| x.square() } else { Tensor::pow }, &x1, &x2, Number::Bool)?
    };

    [
        negative = |x| -x, positive = Tensor::clone, bitwise_invert = |x| !x, logical_not = |x| !truth(x),
        abs = Tensor::abs, sign = Tensor::sign, square = Tensor::square, reciprocal = Tensor::recip,
        sqrt = Tensor::sqrt, rsqrt = Tensor::rsqrt, cbrt = Tensor::cbrt, exp = Tensor::exp, expm1 = Tensor::expm1,
        log = Tensor::log, log1p = Tensor::log1p, log2 = Tensor::log2, log10 = Tensor::log10,
        sin = Tensor::sin, cos = Tensor::cos, tan = Tensor::tan, asin = Tensor::asin, acos = Tensor::acos,
        atan = Tensor::atan, sinh = Tensor::sinh, cosh = Tensor::cosh, tanh = Tensor::tanh,
        asinh = Tensor::asinh, acosh = Tensor::acosh, atanh = Tensor::atanh,
        floor = Tensor::floor, ceil = Tensor::ceil, round = Tensor::round, trunc = Tensor::trunc,
        isnan = Tensor::is_nan, isinf = Tensor::is_infinite, isfinite = Tensor::is_finite,
        signbit = Tensor::is_sign_negative, real = Tensor::real, imag = Tensor::imag, conj = Tensor::conj,
        erf = Tensor::erf, erfc = Tensor::erfc, erf_inv = Tensor::erf_inv, lgamma = Tensor::lgamma,
        digamma = Tensor::digamma, sigmoid = Tensor::sigmoid, relu = Tensor::relu, silu = Tensor::silu,
        gelu = Tensor::gelu, gelu_tanh = Tensor::gelu_tanh, stop_gradient = Tensor::detach,
    ] as f: Unary (x: Operand) => unary(f, &x)?;

    select(condition: Tensor, x1: Operand, x2: Operand) => {
        let [on_true, on_false] = promoted(&x1, &x2, Number::Bool, Number::default_dtype)?;
        classified(&[&condition, &on_true, &on_false], || condition.select(&on_true, &on_false))?
    };
}

type Unary = fn(&Tensor) -> Tensor;
type Binary = fn(&Tensor, Tensor) -> Tensor;

fn truth(x: &Tensor) -> Tensor {
    x.cast(DType::Bool)
}

fn unary(function: Unary, Operand(x): &Operand) -> Outcome<Value> {
    match x {
        Value::Weak(x) => Class::Type.on_misuse(|| weak(function(x))),
        _ => Class::Type.on_misuse(|| Ok(function(&Tensor::from_value(x)?).into()))?,
    }
}

/// Applies `function` in a dtype whose kind is `least` or a higher one.
fn binary(function: Binary, x: &Operand, y: &Operand, least: Number) -> Outcome<Value> {
    let is_weak = match (&x.0, &y.0) {
        (Value::Weak(_), other) | (other, Value::Weak(_)) => other.number().is_some(),
        _ => false,
    };
    let [x, y] = promoted(x, y, least, if is_weak { Number::exact_dtype } else { Number::default_dtype })?;
    let result = classified(&[&x, &y], || function(&x, y.clone()))?;
    Ok(if is_weak { weak(result) } else { result.into() })
}

/// The result of an op on traced Python numbers, which is another.
fn weak(result: Tensor) -> Value {
    match Number::of(result.dtype()) {
        Number::Bool => Value::Array(result),
        number => Value::Weak(result.cast(number.exact_dtype())),
    }
}

/// The operands in their common dtype, of the kind `least` or a higher one. Two numbers have the dtype `alone` says.
pub(super) fn promoted(
    Operand(x): &Operand,
    Operand(y): &Operand,
    least: Number,
    alone: fn(Number) -> DType,
) -> Outcome<[Tensor; 2]> {
    let dtype = match (x.number(), y.number()) {
        (Some(x), Some(y)) => alone(x.max(y).max(least)),
        (Some(number), None) => number.max(least).beside(y.dtype()?),
        (None, Some(number)) => number.max(least).beside(x.dtype()?),
        (None, None) => {
            let dtypes = [x.dtype()?, y.dtype()?];
            match dtypes.iter().all(|&dtype| Number::of(dtype) < least) {
                true => least.default_dtype(),
                false if dtypes[0] == dtypes[1] => dtypes[0],
                false => super::types::common(&dtypes)?,
            }
        }
    };
    Ok([x.to_dtype(dtype)?, y.to_dtype(dtype)?])
}

/// Runs an elementwise op. If its operands' shapes broadcast, any misuse must be one of their dtypes.
fn classified(operands: &[&Tensor], op: impl FnOnce() -> Tensor) -> Outcome<Tensor> {
    einloom::catch_misuse(op).map_err(|error| {
        let shape = operands.iter().try_fold(Shape::scalar(), |shape, operand| shape.broadcast(operand.shape()));
        let fits = shape.is_ok_and(|shape| shape.checked_numel().is_ok());
        if fits { Class::Type } else { Class::Value }.saying(error)
    })
}
