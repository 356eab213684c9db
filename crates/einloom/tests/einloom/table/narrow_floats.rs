//! Narrow floats in scaled blocks.

use einloom::nn::NarrowFormat::{Fp8, Mxfp4, Nf4};
use einloom::nn::{Narrowed, narrow_matmul};

use super::row;

table![
    row("rounded", |[x]| [Fp8, Nf4, Mxfp4].map(|format| Narrowed::new(x, format).widened())),
    row("ties", |[x]| [Fp8, Mxfp4].map(|format| Narrowed::new(x, format).widened())).at_edges(),
    row("products", |[x, y]| [Fp8, Nf4, Mxfp4].map(|format| narrow_matmul(x, y, format))),
];
