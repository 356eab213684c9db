//! The formats that a layer can be packed in, and their names.

use std::fmt;
use std::str::FromStr;

use crate::{Error, ErrorKind, Result};

/// How a packed layer stores its weight. It gives `f32` whatever the format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WeightFormat {
    /// 32 bits for each weight.
    F32,
    /// 16 bits, of which 8 are significant.
    Bf16,
    /// 8.5 bits: blocks of 32 integers, each with a `bf16` scale. Products round their inputs to such blocks too.
    Int8,
    /// 4.5 bits: blocks likewise, after each column is scaled to the size of the others. Inputs keep eight bits.
    Int4,
    /// 16 bits, of which 11 are significant, for magnitudes up to 65,504.
    F16,
    /// 8.25 bits, as in [`NarrowFormat::Fp8`](crate::nn::NarrowFormat::Fp8). Inputs are not rounded, here or in the next two.
    Fp8,
    /// 4.5 bits, as in [`NarrowFormat::Nf4`](crate::nn::NarrowFormat::Nf4).
    Nf4,
    /// 4.25 bits, as in [`NarrowFormat::Mxfp4`](crate::nn::NarrowFormat::Mxfp4).
    Mxfp4,
}

impl WeightFormat {
    const NAMES: [(WeightFormat, &str); 8] = [
        (Self::F32, "f32"),
        (Self::Bf16, "bf16"),
        (Self::Int8, "int8"),
        (Self::Int4, "int4"),
        (Self::F16, "f16"),
        (Self::Fp8, "fp8"),
        (Self::Nf4, "nf4"),
        (Self::Mxfp4, "mxfp4"),
    ];
}

impl fmt::Display for WeightFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Self::NAMES[*self as usize].1)
    }
}

impl FromStr for WeightFormat {
    type Err = Error;

    fn from_str(text: &str) -> Result<WeightFormat> {
        let named = Self::NAMES.iter().find(|(_, name)| name.eq_ignore_ascii_case(text));
        let unknown = || {
            Error::new(
                ErrorKind::Settings,
                format!("`{text}` is not one of f32, bf16, f16, int8, int4, fp8, nf4 and mxfp4"),
            )
        };
        named.map(|&(format, _)| format).ok_or_else(unknown)
    }
}
