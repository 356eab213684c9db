//! What the other modules check with.

use einloom::prelude::*;
use einloom::primitive::{Op, try_apply};
use einloom::settings::{Device, Settings};
use einloom::{Complex64, Element};
use einloom_core::{Array, Scalar};

pub const INF: f32 = f32::INFINITY;
pub const NAN: f32 = f32::NAN;

/// Lengths below, at and past the lanes of a vector, and past those of an unrolled loop.
pub const LENGTHS: [usize; 4] = [7, 8, 17, 67];

/// `0, 1, 2, …` as `f32`, in this shape.
pub fn counting<const RANK: usize>(shape: [usize; RANK]) -> Tensor {
    Tensor::from_slice(shape, &Vec::from_iter((0..shape.iter().product()).map(|n: usize| n as f32)))
}

/// Standard normal `f32`, evaluated and dense. All shapes of one size share a program.
pub fn normal(seed: u64, shape: impl AsRef<[usize]>) -> Tensor {
    let shape = Shape::from(shape.as_ref());
    Key::new(seed).normal([shape.numel()], DType::F32).contiguous().unwrap().reshape(shape)
}

pub fn floats<const LEN: usize>(values: [f32; LEN]) -> Tensor {
    Tensor::from(values)
}

pub fn elements(tensor: &Tensor) -> Vec<f64> {
    tensor.cast(DType::F64).to_vec().unwrap()
}

pub fn on_each_device(test: impl Fn()) {
    for device in [Device::Reference, Device::Cpu] {
        Settings::new().device(device).scope(&test);
    }
}

pub fn on_reference<R>(work: impl FnOnce() -> R) -> R {
    Settings::new().device(Device::Reference).scope(work)
}

/// Asserts that the elements are the expected ones, to within a few roundings of `f32`. Only `-0.0` is `-0.0`.
#[track_caller]
pub fn assert_close<T: Into<f64> + Copy>(tensor: &Tensor, expected: &[T]) {
    assert_elements(&einloom::settings::device().unwrap().to_string(), tensor, expected);
}

#[track_caller]
fn assert_elements<T: Into<f64> + Copy>(context: &str, tensor: &Tensor, expected: &[T]) {
    tensor.evaluate().unwrap();
    let (found, expected) =
        (on_reference(|| elements(tensor)), Vec::from_iter(expected.iter().map(|&value| value.into())));
    let tolerance = if tensor.dtype().is_float() { 1e-6 } else { 0.0 };
    let close = |(&a, &b): (&f64, &f64)| {
        let near = a == b || (b.is_finite() && (a - b).abs() <= tolerance * b.abs());
        if b.is_nan() { a.is_nan() } else { near && (b.is_sign_positive() || a.is_sign_negative()) }
    };
    assert!(
        found.len() == expected.len() && found.iter().zip(&expected).all(close),
        "{context}: {found:?}, not {expected:?}"
    );
}

/// Asserts what `function` gives on each device: lazily, and jitted on arguments, views, captures and constants.
#[track_caller]
pub fn check<A: Tree, T: Into<f64> + Copy>(inputs: A, function: impl Fn(&A) -> Tensor, expected: &[T]) {
    let views = on_reference(|| inputs.map(scattered));
    for device in [Device::Reference, Device::Cpu] {
        let results = Settings::new().device(device).scope(|| {
            let (lazy, jitted) = (function(&inputs), jit(&function));
            let (captured, constant) = (jit(|()| function(&inputs)), jit(|()| function(&inputs.map(constant))));
            let lazy = lazy.evaluate().cloned();
            [lazy, jitted.call(&inputs), jitted.call(&views), captured.call(&()), constant.call(&())]
        });
        for (way, result) in ["lazy", "arguments", "views", "captures", "constants"].into_iter().zip(results) {
            assert_elements(&format!("{device}, {way}"), &result.unwrap(), expected);
        }
    }
}

/// As [`check`], for an elementwise function of vectors, which are also repeated to each of [`LENGTHS`].
#[track_caller]
pub fn check_each<A: Tree, T: Into<f64> + Copy>(inputs: A, function: impl Fn(&A) -> Tensor, expected: &[T]) {
    for len in [expected.len()].into_iter().chain(LENGTHS) {
        let cycled = on_reference(|| inputs.map(|x| x.tile(&[len]).narrow(0, 0, len).contiguous().unwrap()));
        check(cycled, &function, &Vec::from_iter(expected.iter().copied().cycle().take(len)));
    }
}

/// The same elements, stored backwards, in column-major order, and with gaps.
fn scattered(x: &Tensor) -> Tensor {
    let mirror = |x: &Tensor| x.flip(..).permute(&Vec::from_iter((0..x.rank() as isize).rev()));
    let doubled = mirror(x).unsqueeze(-1).repeat(2, -1).contiguous().unwrap();
    mirror(&doubled.narrow(-1, 1, 1).squeeze(-1))
}

/// The same elements, as part of the program that reads them.
fn constant(x: &Tensor) -> Tensor {
    fn read<T: Element>(x: &Tensor) -> Vec<Scalar> {
        on_reference(|| x.cast(T::DTYPE).to_vec::<T>()).unwrap().into_iter().map(Scalar::new).collect()
    }
    let mut scalars = if x.dtype().is_integer() { read::<i64>(x) } else { read::<Complex64>(x) }.into_iter();
    let array = Array::from_fn(x.ty().clone(), |_| scalars.next().unwrap().convert(x.dtype())).unwrap();
    try_apply(Op::Constant(array), &[]).unwrap().remove(0)
}
