//! Fourier transforms of one line at a time, in double precision and unscaled, on top of `rustfft`.
//!
//! `rustfft` is slow to instantiate, so nothing here is generic on the outside, and nothing depends on the rest of einloom.
//! This crate is internal to `einloom` and pinned to its version: depend on `einloom` instead.
#![forbid(unsafe_code)]

use std::cell::RefCell;

use num_complex::Complex64;
use realfft::RealFftPlanner;
use rustfft::{FftDirection, FftPlanner};

/// Fills its second argument from its first, which it may overwrite.
pub type Transform<From, To> = Box<dyn FnMut(&mut [From], &mut [To])>;

const FITS: &str = "the lines have the planned lengths";

/// From a complex signal to its spectrum.
pub fn forward(len: usize) -> Transform<Complex64, Complex64> {
    complex(len, FftDirection::Forward)
}

/// From a spectrum to `len` times its complex signal.
pub fn inverse(len: usize) -> Transform<Complex64, Complex64> {
    complex(len, FftDirection::Inverse)
}

/// From a real signal to its first `len / 2 + 1` frequencies.
pub fn real(len: usize) -> Transform<f64, Complex64> {
    let plan = planned(len, |planners| planners.real.plan_fft_forward(len));
    let mut scratch = plan.make_scratch_vec();
    Box::new(move |signal, spectrum| plan.process_with_scratch(signal, spectrum, &mut scratch).expect(FITS))
}

/// From the first `len / 2 + 1` frequencies to `len` times their real signal.
pub fn inverse_real(len: usize) -> Transform<Complex64, f64> {
    let plan = planned(len, |planners| planners.real.plan_fft_inverse(len));
    let mut scratch = plan.make_scratch_vec();
    Box::new(move |spectrum, signal| {
        // A frequency that is its own mirror image has no imaginary part.
        spectrum[0].im = 0.0;
        if len.is_multiple_of(2) {
            spectrum[len / 2].im = 0.0;
        }
        plan.process_with_scratch(spectrum, signal, &mut scratch).expect(FITS);
    })
}

fn complex(len: usize, direction: FftDirection) -> Transform<Complex64, Complex64> {
    let plan = planned(len, |planners| planners.complex.plan_fft(len, direction));
    let mut scratch = vec![Complex64::ZERO; plan.get_outofplace_scratch_len()];
    Box::new(move |from, to| plan.process_outofplace_with_scratch(from, to, &mut scratch))
}

/// A thread's planners, which keep all that they have planned.
struct Planners {
    complex: FftPlanner<f64>,
    real: RealFftPlanner<f64>,
    lengths: Vec<usize>,
}

/// Planners start afresh once their lengths sum to this, so that a stream of new lengths takes bounded memory.
const KEPT_POINTS: usize = 1 << 20;

impl Planners {
    fn new() -> Planners {
        Planners { complex: FftPlanner::new(), real: RealFftPlanner::new(), lengths: Vec::new() }
    }
}

fn planned<Plan>(len: usize, plan: impl FnOnce(&mut Planners) -> Plan) -> Plan {
    thread_local!(static PLANNERS: RefCell<Planners> = RefCell::new(Planners::new()));
    PLANNERS.with_borrow_mut(|planners| {
        if !planners.lengths.contains(&len) {
            if planners.lengths.iter().sum::<usize>() > KEPT_POINTS {
                *planners = Planners::new();
            }
            planners.lengths.push(len);
        }
        plan(planners)
    })
}
