//! What the other modules check with.

use einloom::prelude::*;
use einloom::settings::{Device, Settings};

pub const INF: f32 = f32::INFINITY;
pub const NAN: f32 = f32::NAN;

/// `0, 1, 2, …` as `f32`, in this shape.
pub fn counting<const RANK: usize>(shape: [usize; RANK]) -> Tensor {
    Tensor::from_slice(shape, &Vec::from_iter((0..shape.iter().product()).map(|n: usize| n as f32)))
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

/// Asserts that the elements are the expected ones, to within a few roundings of `f32`.
#[track_caller]
pub fn assert_close<T: Into<f64> + Copy>(tensor: &Tensor, expected: &[T]) {
    let (found, expected) = (elements(tensor), Vec::from_iter(expected.iter().map(|&value| value.into())));
    let tolerance = if tensor.dtype().is_float() { 1e-6 } else { 0.0 };
    let close = |(&a, &b): (&f64, &f64)| {
        a == b || (a.is_nan() && b.is_nan()) || (b.is_finite() && (a - b).abs() <= tolerance * b.abs())
    };
    let device = einloom::settings::device().unwrap();
    assert!(
        found.len() == expected.len() && found.iter().zip(&expected).all(close),
        "{device}: {found:?}, not {expected:?}"
    );
}

/// Asserts what `function` gives on each device: lazily, jitted, on captured inputs, and on reversed views.
#[track_caller]
pub fn check<A: Tree, T: Into<f64> + Copy>(inputs: A, function: impl Fn(&A) -> Tensor, expected: &[T]) {
    let views = inputs.map(|input| input.flip(..).contiguous().unwrap().flip(..));
    for device in [Device::Reference, Device::Cpu] {
        Settings::new().device(device).scope(|| {
            let jitted = jit(&function);
            let results =
                (function(&inputs), jitted.call(&inputs), jitted.call(&views), jit(|()| function(&inputs)).call(&()));
            [results.0, results.1.unwrap(), results.2.unwrap(), results.3.unwrap()]
                .iter()
                .for_each(|result| assert_close(result, expected));
        });
    }
}
