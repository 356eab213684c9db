//! The arithmetic that is imported as several primitives, against Rust's own.

use einloom_core::{Array, Element};
use einloom_graph::interpret;

use crate::read;

fn apply<T: Element>(op: &str, operands: &[Vec<T>]) -> Vec<T> {
    let arrays = Vec::from_iter(operands.iter().map(|values| Array::from_slice([values.len()], values).unwrap()));
    let ty = format!("tensor<{}x{}>", operands[0].len(), arrays[0].dtype());
    let names = Vec::from_iter((0..operands.len()).map(|at| format!("%x{at}")));
    let (typed, names) = (names.join(&format!(": {ty}, ")), names.join(", "));
    let text =
        format!("func.func @main({typed}: {ty}) -> {ty} {{ %y = stablehlo.{op} {names} : {ty} return %y : {ty} }}");
    interpret(&read(&text).program, &arrays).unwrap()[0].to_vec()
}

/// Every triple of `values`, and after each pair the term that cancels its rounded product.
fn triples<T: Copy + std::ops::Mul<Output = T> + std::ops::Neg<Output = T>>(values: &[T]) -> [Vec<T>; 3] {
    let pairs = values.iter().flat_map(|&x| values.iter().map(move |&y| (x, y)));
    let all = Vec::from_iter(pairs.flat_map(|(x, y)| values.iter().copied().chain([-(x * y)]).map(move |z| [x, y, z])));
    [0, 1, 2].map(|at| all.iter().map(|triple| triple[at]).collect())
}

#[test]
fn fma_of_floats_rounds_once() {
    // The square of the first lies halfway between two floats, so the least term decides how it rounds.
    let ordinary = [1.0 + 1.0 / 4096.0, 1.0 / 3.0, -0.7, 3.0, 1e-30, -1e-30, 3e20, f32::MAX, -f32::MAX, 3e-42];
    let [x, y, z] = triples(&[&ordinary[..], &[0.0, -0.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN]].concat());
    for (at, fused) in apply("fma", &[x.clone(), y.clone(), z.clone()]).into_iter().enumerate() {
        assert_eq!(format!("{fused:e}"), format!("{:e}", x[at].mul_add(y[at], z[at])), "{:?}", (x[at], y[at], z[at]));
    }
}

#[test]
fn fma_of_doubles_rounds_once_over_the_whole_range() {
    let halfway = [1.0 + 0.5f64.powi(26), 1.0 + 0.5f64.powi(27)];
    let ordinary = [1.0 / 3.0, -0.7, 3.0, 1e-40, 1e-300, -1e-300, 3e160, f64::MAX, -f64::MAX, 3e-320];
    let [x, y, z] =
        triples(&[&halfway[..], &ordinary, &[0.0, -0.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN]].concat());
    for (at, fused) in apply("fma", &[x.clone(), y.clone(), z.clone()]).into_iter().enumerate() {
        let (expected, operands) = (x[at].mul_add(y[at], z[at]), (x[at], y[at], z[at]));
        if expected.is_subnormal() {
            assert!(fused.to_bits().abs_diff(expected.to_bits()) <= 1, "{operands:?}");
        } else {
            assert_eq!(format!("{fused:e}"), format!("{expected:e}"), "{operands:?}");
        }
    }
}

#[test]
fn exp2_and_log2_are_exact_at_powers_of_two() {
    let exponents = Vec::from_iter((-149..128).map(|n| n as f32));
    let powers = Vec::from_iter((-149..128).map(|n| 2f64.powi(n) as f32));
    assert_eq!(apply("exp2", std::slice::from_ref(&exponents)), powers);
    assert_eq!(apply("log2", &[powers]), exponents);
    let others = vec![0.0, -0.0, -2.0, f64::INFINITY, f64::NAN, f64::MAX, 5e-324, 1.0 - 1e-12, 0.7, 1.5, 1e100];
    for (found, x) in apply("log2", std::slice::from_ref(&others)).into_iter().zip(others) {
        let is_close = found == x.log2() || (found / x.log2() - 1.0).abs() <= 2.0 * f64::EPSILON;
        assert!(is_close || found.is_nan() && x.log2().is_nan(), "log2({x}) is {found}");
    }
}
