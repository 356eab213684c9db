//! Tensors from rules.

use einloom::prelude::*;
use einloom::{Complex64, DType::*, GridOrder};

use super::row;

table![
    row("zeros, ones", |[]| (Tensor::zeros([2, 0], F16), Tensor::ones([2], Bool))),
    row("full", |[]| Tensor::full([1, 2], 7u8)),
    row("likes", |[x]| [x.zeros_like(), x.ones_like(), x.full_like(3)]),
    row("arange", |[]| Tensor::arange(4, F32)),
    row("arange_by", |[]| [8, 1].map(|end| Tensor::arange_by(1..end, 3))),
    row("arange_by downwards", |[]| Tensor::arange_by(1.0..-0.2, -0.25)),
    row("arange_by across i8", |[]| Tensor::arange_by(-128i8..127, 50)),
    row("linspace", |[]| [0, 1, 7].map(|count| Tensor::linspace(-1.0..=0.3, count, F64))),
    row("linspace short of the end", |[]| Tensor::linspace(2.0..3.0, 5, F32)),
    row("linspace of integers", |[]| Tensor::linspace(-2..=9, 4, F32)),
    row("linspace complex", |[]| Tensor::linspace(Complex64::new(1.0, -2.0)..=Complex64::new(0.0, 0.3), 4, C128)),
    row("eye", |[]| Tensor::eye(3, F64)),
    row("eye_offset", |[]| [-1, 1, isize::MAX].map(|offset| Tensor::eye_offset(2, 3, offset, I32))),
    row("tril", |[x]| [-1, 0, 1].map(|offset| x.tril(offset))),
    row("triu", |[x]| [isize::MIN, 0, 1].map(|offset| x.triu(offset))),
    row("meshgrid ij", |[x, y]| Tensor::meshgrid([x, y], GridOrder::Matrix)),
    row("meshgrid xy", |[x, y, z]| Tensor::meshgrid([x, y, z], GridOrder::Cartesian)),
    row("one_hot", |[x]| x.skipping().one_hot(3, F32)),
    row("one_hot of bytes", |[x]| x.one_hot(300, Bool)),
];
