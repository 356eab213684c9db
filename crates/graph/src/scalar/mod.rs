//! What each elementwise op does to single elements.
//!
//! Floats are computed in `f64` and rounded, the 16-bit ones by way of `f32`. For arithmetic and square roots that is
//! the correctly rounded result.

mod float;
mod integer;
mod special;

use std::cmp::Ordering;

use einloom_core::{Complex32, Complex64, DType, Kind, Scalar};

use crate::{Binary, Comparison, Unary};

/// Applies a function to one element.
///
/// # Panics
/// If the function does not take the dtype.
pub fn unary(function: Unary, x: Scalar) -> Scalar {
    let dtype = x.dtype();
    match dtype.kind() {
        Kind::Float => float::unary(function, x),
        Kind::Complex => {
            let z = x.to_complex();
            let one = Complex64::ONE;
            let result = match function {
                Unary::Neg => -z,
                Unary::Abs => z.norm().into(),
                Unary::Real => z.re.into(),
                Unary::Imag => z.im.into(),
                Unary::Sign if z == Complex64::ZERO => z,
                Unary::Sign => z / z.norm(),
                Unary::Sqrt => z.sqrt(),
                Unary::Rsqrt => z.sqrt().finv(),
                Unary::Cbrt => z.cbrt(),
                Unary::Exp => z.exp(),
                Unary::Expm1 => z.exp() - one,
                Unary::Log => z.ln(),
                Unary::Log1p => (z + one).ln(),
                Unary::Logistic => (one + (-z).exp()).finv(),
                Unary::Sin => z.sin(),
                Unary::Cos => z.cos(),
                Unary::Tan => z.tan(),
                Unary::Asin => z.asin(),
                Unary::Acos => z.acos(),
                Unary::Atan => z.atan(),
                Unary::Sinh => z.sinh(),
                Unary::Cosh => z.cosh(),
                Unary::Tanh => z.tanh(),
                Unary::Asinh => z.asinh(),
                Unary::Acosh => z.acosh(),
                Unary::Atanh => z.atanh(),
                _ => undefined(function.name(), dtype),
            };
            Scalar::from_complex(function.result(dtype).unwrap_or(dtype), result)
        }
        _ => integer::unary(function, x),
    }
}

/// Applies a function to two elements of one dtype.
///
/// # Panics
/// If the function does not take the dtype.
pub fn binary(function: Binary, x: Scalar, y: Scalar) -> Scalar {
    let dtype = x.dtype();
    debug_assert_eq!(dtype, y.dtype());
    let is_nan = |value| compare(Comparison::Ne, value, value);
    let first_if = |comparison| if compare(comparison, x, y) && !is_nan(y) || is_nan(x) { x } else { y };
    match (function, dtype.kind()) {
        (Binary::Max, _) => first_if(Comparison::Ge),
        (Binary::Min, _) => first_if(Comparison::Le),
        (_, Kind::Float) => float::binary(function, x, y),
        (Binary::Mul, _) if dtype == DType::C64 => Scalar::new(x.to::<Complex32>() * y.to::<Complex32>()),
        (_, Kind::Complex) => {
            let (z, w, i) = (x.to_complex(), y.to_complex(), Complex64::I);
            let result = match function {
                Binary::Add => z + w,
                Binary::Sub => z - w,
                Binary::Mul => z * w,
                Binary::Div => z.fdiv(w),
                Binary::Pow => z.powc(w),
                Binary::Atan2 => -i * ((w + i * z) / (w * w + z * z).sqrt()).ln(),
                _ => undefined(function.name(), dtype),
            };
            Scalar::from_complex(dtype, result)
        }
        _ => integer::binary(function, x, y),
    }
}

/// Whether a relation holds between two elements of one dtype.
pub fn compare(comparison: Comparison, x: Scalar, y: Scalar) -> bool {
    let order = match x.dtype().kind() {
        Kind::Float => x.to_f64().partial_cmp(&y.to_f64()),
        Kind::Complex => {
            let (z, w) = (x.to_complex(), y.to_complex());
            (z.re, z.im).partial_cmp(&(w.re, w.im))
        }
        _ => Some(x.to_integer().cmp(&y.to_integer())),
    };
    match comparison {
        Comparison::Eq => order.is_some_and(Ordering::is_eq),
        Comparison::Ne => order.is_none_or(Ordering::is_ne),
        Comparison::Lt => order.is_some_and(Ordering::is_lt),
        Comparison::Le => order.is_some_and(Ordering::is_le),
        Comparison::Gt => order.is_some_and(Ordering::is_gt),
        Comparison::Ge => order.is_some_and(Ordering::is_ge),
    }
}

fn undefined(function: &str, dtype: DType) -> ! {
    panic!("{function} is not defined on {dtype}")
}
