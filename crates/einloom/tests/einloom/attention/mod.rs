//! Attention: its options, its cache, and the run-time masks that bound its loops.

mod blocks;
mod bounds;
mod cache;
mod long;
mod options;
mod ragged;
mod ring;

use einloom::prelude::*;

use crate::checks::{elements, normal};

/// Asserts that two trees agree to within roundings of their largest finite elements, and have the same NaNs.
#[track_caller]
fn assert_near<T: Tree>(found: &T, expected: &T, context: &str) {
    for (leaf, (found, expected)) in found.leaves().into_iter().zip(expected.leaves()).enumerate() {
        assert_eq!(found.ty(), expected.ty(), "{context}, leaf {leaf}");
        let (found, expected) = (elements(found), elements(expected));
        let scale = expected.iter().filter(|value| value.is_finite()).fold(1.0, |scale, value| value.abs().max(scale));
        for (at, (a, b)) in found.into_iter().zip(expected).enumerate() {
            let near = a == b || (a - b).abs() <= 1e-5 * scale || a.is_nan() && b.is_nan();
            assert!(near, "{context}, leaf {leaf}: {a}, not {b}, at {at}");
        }
    }
}

/// The result of `attend`, and the gradients of the sum of its sines.
fn with_gradients<T: Tree>(attend: impl Fn(&T) -> Tensor, inputs: &T) -> (Tensor, T) {
    let both = jit(|inputs: &T| {
        let (result, pull_back) = einloom::vjp(&attend, inputs);
        (result.clone(), pull_back(&result.cos()))
    });
    both.call(inputs).unwrap()
}
