//! Each function with vector code keeps its bound at all 2^32 values of `f32`.
//!
//! The reference is the compiled `f64` function, which has 29 bits to spare, and which the other tests hold against
//! independent ones. `EINLOOM_TEST_FUNCTIONS=exp,log` chooses some of the functions.

use bytemuck::{cast_slice, cast_slice_mut};
use einloom_core::{ArrayType, DType};
use einloom_graph::{Builder, Op, Unary};
use einloom_runtime::{Backend, Executable};

use super::{BOUNDS, error};

/// Few enough numbers to stay in cache.
const BLOCK: usize = 1 << 11;

/// From a block of `f32` to the function of it in `f32` and in `f64`.
fn in_both_precisions(function: Unary, backend: &dyn Backend) -> Executable {
    let mut builder = Builder::new();
    let narrow = builder.input(ArrayType::new(DType::F32, [BLOCK]));
    let wide = builder.apply(Op::Convert(DType::F64), &[narrow]).unwrap();
    let outputs = [narrow, wide].map(|x| builder.apply(Op::Unary(function), &[x]).unwrap());
    Executable::new(&builder.finish(&outputs), &[], Some(backend)).unwrap()
}

/// Whether [`error`] is sure to be within `ulps`, or the result is rounded correctly. It has no branch, and so vectorises.
#[inline]
fn is_surely_within(ulps: f64, found: f32, exact: f64) -> bool {
    let binade = f64::from_bits(exact.to_bits() & f64::INFINITY.to_bits());
    let is_near = (f64::from(found) - exact).abs() < binade * (ulps * f64::from(f32::EPSILON));
    is_near | (found.to_bits() == (exact as f32).to_bits()) | (found.is_nan() & exact.is_nan())
}

/// The greatest error past one half, and where it is.
fn worst_error(function: Unary, backend: &dyn Backend) -> (f64, f32) {
    let executable = in_both_precisions(function, backend);
    let (mut bits, mut found, mut exact) = (Vec::from_iter(0..BLOCK as u32), [0_f32; BLOCK], [0_f64; BLOCK]);
    let mut worst = (0.0, 0.0);
    for _ in (0..=u32::MAX).step_by(BLOCK) {
        let results = &mut [cast_slice_mut(&mut found), cast_slice_mut(&mut exact)];
        executable.run_into(&[cast_slice(&bits)], results, 1).unwrap();
        if !(0..BLOCK).fold(true, |all, at| all & is_surely_within(worst.0, found[at], exact[at])) {
            let errors =
                (0..BLOCK).map(|at| (error(DType::F32, found[at].into(), exact[at]), f32::from_bits(bits[at])));
            worst = errors.fold(worst, |worst, other| if other.0 > worst.0 { other } else { worst });
        }
        bits.iter_mut().for_each(|bits| *bits = bits.wrapping_add(BLOCK as u32));
    }
    worst
}

#[test]
#[ignore = "takes forty minutes when optimised"]
fn every_f32_keeps_the_bounds() {
    let chosen = std::env::var("EINLOOM_TEST_FUNCTIONS").ok();
    let is_chosen = |name: &str| chosen.as_ref().is_none_or(|names| names.split(',').any(|chosen| chosen == name));
    let mut broken = Vec::new();
    let Some(&(_, backend)) = einloom_cpu::backends().first() else { return };
    for &(function, bound) in BOUNDS.iter().filter(|row| is_chosen(row.0.name())) {
        let (error, x) = worst_error(function, backend);
        println!("{}: {error:.3} at {x:e}", function.name());
        broken.extend((error > bound).then_some(function));
    }
    assert_eq!(broken, []);
}
