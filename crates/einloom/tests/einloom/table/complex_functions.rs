//! Elementwise functions of complex numbers.

use einloom::{Complex64, DType, Tensor};

use super::row;

table![
    row("parts", |[z]| [z.real(), z.imag(), z.conj(), z.abs(), z.sign()]),
    row("from reals", |[x, y]| (Tensor::complex(x, y).square(), x.cast(DType::C128) * Complex64::I)),
    row("arithmetic", |[z, w]| (z * w - z, z / w, z.pow(w))),
    row("roots", |[z]| (z.sqrt(), z.rsqrt())),
    row("exponentials", |[z]| [z.exp(), z.expm1(), z.log(), z.log1p()]),
    row("circular", |[z]| [z.sin(), z.cos(), z.tan(), z.asin(), z.acos(), z.atan()]),
    row("hyperbolic", |[z]| [z.sinh(), z.cosh(), z.tanh(), z.asinh(), z.acosh(), z.atanh()]),
    row("folds", |[z]| (z.sum(..), z.prod(..), z.cumprod(0))),
];
