//! Elementwise ops, in which a Python number takes the dtype of the array that it meets.

use einloom::{DType, Kind, Shape, Tensor};

use super::{known, ops};
use crate::dtype::Number;
use crate::failure::{Class, Outcome};
use crate::parameter::parameters;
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
        truncate_divide = |x, y| zero_by_zero(x / &y, &y), fmod = |x, y| zero_by_zero(x % &y, &y),
        floor_divide = floor_divide, remainder = |x, y| zero_by_zero(x.floor_mod(&y), &y),
        maximum = Tensor::maximum, minimum = Tensor::minimum,
        bitwise_and = |x, y| x & y, bitwise_or = |x, y| x | y, bitwise_xor = |x, y| x ^ y,
        bitwise_left_shift = |x, y| x << y, bitwise_right_shift = |x, y| x >> y,
        logical_and = |x, y| truth(x) & truth(&y), logical_or = |x, y| truth(x) | truth(&y),
        logical_xor = |x, y| truth(x) ^ truth(&y),
    ] as f: Binary (x1: Operand, x2: Operand) => binary(f, &x1, &x2, Number::Bool)?;

    [
        equal = Tensor::eq, not_equal = Tensor::ne, less = Tensor::lt, less_equal = Tensor::le,
        greater = Tensor::gt, greater_equal = Tensor::ge,
    ] as f: Binary (x1: Operand, x2: Operand) => {
        let [x, y] = comparable(&x1, &x2)?;
        classified(&[&x, &y], || f(&x, y.clone()))?
    };

    [
        divide = |x, y| x / y, atan2 = Tensor::atan2, hypot = Tensor::hypot, logaddexp = Tensor::logaddexp,
        copysign = Tensor::copysign, make_complex = |x, y| Tensor::complex(x, y),
    ] as f: Binary (x1: Operand, x2: Operand) => binary(f, &x1, &x2, Number::Float)?;

    nextafter(x1: Operand, x2: Operand) => {
        let [x, y] = promoted(&x1, &x2, Number::Float, Number::default_dtype)?;
        classified(&[&x, &y], || x.next_after(&y))?
    };

    // The commonest power is then exact, and quick outside `jit` too, where a number is not compiled in.
    pow(x1: Operand, x2: Operand) => {
        let x2 = if Number::of(x1.0.dtype()?) <= Number::Int { exponent_of_integers(x2)? } else { x2 };
        let is_square = matches!(x2.0, Value::Int(2) | Value::Float(2.0));
        binary(if is_square { |x, _| x.square() } else { Tensor::pow }, &x1, &x2, Number::Bool)?
    };

    [
        negative = |x| -x, positive = Tensor::clone, bitwise_invert = |x| !x, logical_not = |x| !truth(x),
        abs = Tensor::abs, sign = Tensor::sign, square = Tensor::square,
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

    reciprocal(x: Operand) => match Number::of(x.0.dtype()?) {
        // NumPy's is an integer, which nobody means.
        Number::Bool | Number::Int => return Err(x.0.is_not("of floats").about("reciprocal: `x`")),
        _ => unary(Tensor::recip, &x)?,
    };

    select(condition: Tensor, x1: Operand, x2: Operand) => {
        let [on_true, on_false] = promoted(&x1, &x2, Number::Bool, Number::default_dtype)?;
        classified(&[&condition, &on_true, &on_false], || condition.select(&on_true, &on_false))?
    };
}

type Unary = fn(&Tensor) -> Tensor;
type Binary = fn(&Tensor, Tensor) -> Tensor;

pub(super) fn truth(x: &Tensor) -> Tensor {
    if x.dtype() == DType::Bool { x.clone() } else { x.ne(0) }
}

/// NumPy gives zero for the quotient and the remainder of an integer by zero.
fn zero_by_zero(result: Tensor, divisor: &Tensor) -> Tensor {
    if result.dtype().is_integer() { divisor.eq(0).select(0, result) } else { result }
}

/// The quotient that goes with the remainder, as in NumPy and Python, even where an operand is infinite.
fn floor_divide(x: &Tensor, y: Tensor) -> Tensor {
    let quotient = x.floor_div(&y);
    if !quotient.dtype().is_float() {
        return zero_by_zero(quotient, &y);
    }
    let is_just_below_zero = y.is_infinite() & (x.sign() * y.sign()).lt(0);
    (x.is_infinite() & y.ne(0)).select(f64::NAN, is_just_below_zero.select(-1, quotient))
}

/// An exponent that fails if it is a negative integer, as in NumPy, since the power would be a fraction.
fn exponent_of_integers(Operand(exponent): Operand) -> Outcome<Operand> {
    let checked =
        |exponent: &Tensor| Outcome::Ok(known(exponent)?.within("pow: an exponent of integers", 0..=i64::MAX));
    Ok(Operand(match &exponent {
        Value::Int(number @ ..0) => {
            return Err(Class::Value.saying(format_args!("pow: an exponent of integers is {number}")));
        }
        Value::Array(array) if array.dtype().kind() == Kind::Signed => Value::Array(checked(array)?),
        Value::Weak(number) if number.dtype() == DType::I64 => Value::Weak(checked(number)?),
        _ => exponent,
    }))
}

fn unary(function: Unary, Operand(x): &Operand) -> Outcome<Value> {
    let apply = |dtype| Class::Type.on_misuse(|| Outcome::Ok(function(&x.to_dtype(dtype)?)))?;
    let mut result = apply(x.number().map_or(x.dtype()?, Number::exact_dtype))?;
    let makes_floats = Number::of(x.dtype()?) <= Number::Int && result.dtype().is_float();
    if makes_floats && Number::Float.default_dtype() == DType::F64 {
        result = apply(DType::F64)?;
    } else if rounds_first(x, result.dtype()) {
        let exact = apply(DType::F64)?;
        result = if x.number().is_some() { exact } else { exact.cast(result.dtype()) };
    }
    Ok(if x.number().is_some() { of_numbers(result, [x]) } else { result.into() })
}

/// Applies `function` in a dtype whose kind is `least` or a higher one.
fn binary(function: Binary, x1: &Operand, x2: &Operand, least: Number) -> Outcome<Value> {
    let apply = |[x, y]: [Tensor; 2]| classified(&[&x, &y], || function(&x, y.clone()));
    let alike = promoted(x1, x2, least, Number::exact_dtype)?;
    let exact = Number::of(alike[0].dtype()).exact_dtype();
    let result = apply(alike)?;
    let (operands, dtype) = ([&x1.0, &x2.0], result.dtype());
    if operands.iter().all(|operand| operand.number().is_some()) {
        Ok(of_numbers(result, operands))
    } else if operands.iter().any(|operand| operand.number().is_none() && rounds_first(operand, dtype)) {
        Ok(apply([x1.0.to_dtype(exact)?, x2.0.to_dtype(exact)?])?.cast(dtype).into())
    } else {
        Ok(result.into())
    }
}

/// Whether `operand` has integers that a result's dtype is too narrow a float for. The op is then done in 64 bits,
/// since the sine of a rounded integer, or its distance from a float, may have no digit right.
fn rounds_first(operand: &Value, result: DType) -> bool {
    let is_wide = operand.dtype().is_ok_and(|dtype| dtype.is_integer() && dtype.size() >= 4);
    is_wide && result.real().is_float() && result.real() != DType::F64
}

/// The result of an op on Python numbers. It is another if they are traced, or if an array would lose its digits.
fn of_numbers<const COUNT: usize>(result: Tensor, operands: [&Value; COUNT]) -> Value {
    match Number::of(result.dtype()) {
        Number::Bool => Value::Array(result),
        Number::Int if !operands.iter().any(|operand| matches!(operand, Value::Weak(_))) => Value::Array(result),
        number => Value::Weak(result.cast(number.exact_dtype())),
    }
}

/// The operands in a dtype in which they compare as in NumPy. Promotion would round integers that meet floats, and
/// cannot hold every Python integer.
pub(super) fn comparable(x: &Operand, y: &Operand) -> Outcome<[Tensor; 2]> {
    let wider = |array: &Value, other: &Value| match (array, Number::of(other.dtype().ok()?)) {
        (Value::Array(array), _) if Number::of(array.dtype()) > Number::Int => None,
        (Value::Array(_), kind @ (Number::Float | Number::Complex)) => Some(kind.exact_dtype()),
        (Value::Array(array), _) if array.dtype() != DType::U64 => match other {
            Value::Weak(_) => Some(DType::I64),
            Value::Int(_) if other.to_dtype(array.dtype()).is_err() => Some(DType::I64),
            _ => None,
        },
        _ => None,
    };
    match wider(&x.0, &y.0).or_else(|| wider(&y.0, &x.0)) {
        Some(dtype) => Ok([x.0.to_dtype(dtype)?, y.0.to_dtype(dtype)?]),
        None => promoted(x, y, Number::Bool, Number::exact_dtype),
    }
}

/// The operands in their common dtype, of the kind `least` or a higher one. Two numbers have the dtype `alone` says.
fn promoted(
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
        if fits { Class::Type } else { Class::Value }.blaming(&error)
    })
}
