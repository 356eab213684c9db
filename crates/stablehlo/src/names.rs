//! StableHLO's names for the primitives and the types that it shares with us, for reading and writing alike.

use std::fmt::Display;

use einloom_core::{ArrayType, ValueType};
use einloom_graph::{Binary, Comparison, Fft, Unary};

pub(crate) fn unary(function: Unary) -> &'static str {
    match function {
        Unary::Neg => "stablehlo.negate",
        Unary::Abs => "stablehlo.abs",
        Unary::Sign => "stablehlo.sign",
        Unary::Floor => "stablehlo.floor",
        Unary::Ceil => "stablehlo.ceil",
        Unary::RoundEven => "stablehlo.round_nearest_even",
        Unary::RoundAway => "stablehlo.round_nearest_afz",
        Unary::Sqrt => "stablehlo.sqrt",
        Unary::Rsqrt => "stablehlo.rsqrt",
        Unary::Cbrt => "stablehlo.cbrt",
        Unary::Exp => "stablehlo.exponential",
        Unary::Expm1 => "stablehlo.exponential_minus_one",
        Unary::Log => "stablehlo.log",
        Unary::Log1p => "stablehlo.log_plus_one",
        Unary::Logistic => "stablehlo.logistic",
        Unary::Sin => "stablehlo.sine",
        Unary::Cos => "stablehlo.cosine",
        Unary::Tan => "stablehlo.tan",
        Unary::Asin => "chlo.asin",
        Unary::Acos => "chlo.acos",
        Unary::Atan => "chlo.atan",
        Unary::Sinh => "chlo.sinh",
        Unary::Cosh => "chlo.cosh",
        Unary::Tanh => "stablehlo.tanh",
        Unary::Asinh => "chlo.asinh",
        Unary::Acosh => "chlo.acosh",
        Unary::Atanh => "chlo.atanh",
        Unary::Erf => "chlo.erf",
        Unary::Erfc => "chlo.erfc",
        Unary::ErfInv => "chlo.erf_inv",
        Unary::Lgamma => "chlo.lgamma",
        Unary::Digamma => "chlo.digamma",
        Unary::BesselI1e => "chlo.bessel_i1e",
        Unary::Not => "stablehlo.not",
        Unary::Popcount => "stablehlo.popcnt",
        Unary::LeadingZeros => "stablehlo.count_leading_zeros",
        Unary::Real => "stablehlo.real",
        Unary::Imag => "stablehlo.imag",
        _ => unreachable!("every function has a name here"),
    }
}

pub(crate) fn binary(function: Binary) -> &'static str {
    match function {
        Binary::Add => "stablehlo.add",
        Binary::Sub => "stablehlo.subtract",
        Binary::Mul => "stablehlo.multiply",
        Binary::Div => "stablehlo.divide",
        Binary::Rem => "stablehlo.remainder",
        Binary::Pow => "stablehlo.power",
        Binary::Max => "stablehlo.maximum",
        Binary::Min => "stablehlo.minimum",
        Binary::Atan2 => "stablehlo.atan2",
        Binary::And => "stablehlo.and",
        Binary::Or => "stablehlo.or",
        Binary::Xor => "stablehlo.xor",
        Binary::ShiftLeft => "stablehlo.shift_left",
        Binary::ShiftRightArithmetic => "stablehlo.shift_right_arithmetic",
        Binary::ShiftRightLogical => "stablehlo.shift_right_logical",
        Binary::NextAfter => "chlo.next_after",
        Binary::Zeta => "chlo.zeta",
        Binary::Polygamma => "chlo.polygamma",
        Binary::Complex => "stablehlo.complex",
        _ => unreachable!("every function has a name here"),
    }
}

pub(crate) fn comparison(comparison: Comparison) -> &'static str {
    match comparison {
        Comparison::Eq => "EQ",
        Comparison::Ne => "NE",
        Comparison::Lt => "LT",
        Comparison::Le => "LE",
        Comparison::Gt => "GT",
        Comparison::Ge => "GE",
    }
}

pub(crate) fn fft(kind: Fft) -> &'static str {
    match kind {
        Fft::Forward => "FFT",
        Fft::Inverse => "IFFT",
        Fft::Real => "RFFT",
        Fft::InverseReal => "IRFFT",
    }
}

/// An array type as MLIR spells it.
pub(crate) fn tensor(ty: &ArrayType) -> String {
    ValueType::Array(ty.clone()).to_mlir()
}

/// The items, separated by commas.
pub(crate) fn joined(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
