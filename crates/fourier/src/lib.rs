//! Fourier transforms of lines of plain bytes, on top of `rustfft`.
//!
//! `rustfft` is slow to instantiate, so nothing here is generic on the outside, and nothing depends on the rest of einloom.
//! This crate is internal to `einloom` and pinned to its version: depend on `einloom` instead.
#![forbid(unsafe_code)]

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use num_complex::Complex;
use realfft::RealFftPlanner;
use rustfft::{FftDirection, FftNum, FftPlanner};

const FITS: &str = "the lines have the planned lengths";

/// What is computed from each line. The inverse transforms divide by the signal's length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transform {
    /// From a complex signal to its spectrum.
    Forward,
    /// From a spectrum to its complex signal.
    Inverse,
    /// From a real signal to its first `len / 2 + 1` frequencies.
    Real,
    /// From the first `len / 2 + 1` frequencies to their real signal.
    InverseReal,
}

/// A transform of signals of one length, with its tables.
///
/// Each has a planner of its own. One that was kept would build on its earlier plans, and bits would depend on those.
pub struct Plan {
    scratch_bytes: usize,
    run: Run,
}

type Run = Box<dyn Fn(&[u8], &mut [u8], &mut [u8]) + Send + Sync>;

impl Plan {
    /// For `f32` and its complex numbers.
    #[inline(never)]
    pub fn single(transform: Transform, len: usize) -> Plan {
        Plan::new::<f32>(transform, len)
    }

    /// For `f64` and its complex numbers.
    #[inline(never)]
    pub fn double(transform: Transform, len: usize) -> Plan {
        Plan::new::<f64>(transform, len)
    }

    /// The scratch memory that [`run`](Self::run) needs.
    pub fn scratch_bytes(&self) -> usize {
        self.scratch_bytes
    }

    /// Transforms one or more whole lines.
    pub fn run(&self, from: &[u8], to: &mut [u8], scratch: &mut [u8]) {
        (self.run)(from, to, scratch);
    }

    fn new<R: FftNum + Pod>(transform: Transform, len: usize) -> Plan {
        let (half, points) = (len / 2 + 1, R::from_usize(len).expect("a float holds any length"));
        let divide = move |parts: &mut [R]| parts.iter_mut().for_each(|part| *part = *part / points);
        match transform {
            Transform::Forward | Transform::Inverse => {
                let is_inverse = transform == Transform::Inverse;
                let direction = if is_inverse { FftDirection::Inverse } else { FftDirection::Forward };
                let plan = FftPlanner::<R>::new().plan_fft(len, direction);
                Plan::by_lines([len, len, plan.get_outofplace_scratch_len()], move |from, to, scratch| {
                    plan.process_outofplace_with_scratch(from, to, scratch);
                    if is_inverse {
                        divide(cast_slice_mut(to));
                    }
                })
            }
            Transform::Real => {
                let plan = RealFftPlanner::<R>::new().plan_fft_forward(len);
                Plan::by_lines([len, half, plan.get_scratch_len()], move |signal, spectrum, scratch| {
                    plan.process_with_scratch(signal, spectrum, scratch).expect(FITS)
                })
            }
            Transform::InverseReal => {
                let plan = RealFftPlanner::<R>::new().plan_fft_inverse(len);
                Plan::by_lines(
                    [half, len, plan.get_scratch_len()],
                    move |spectrum: &mut [Complex<R>], signal, scratch| {
                        // A frequency that is its own mirror image has no imaginary part.
                        spectrum[0].im = R::zero();
                        if len.is_multiple_of(2) {
                            spectrum[len / 2].im = R::zero();
                        }
                        plan.process_with_scratch(spectrum, signal, scratch).expect(FITS);
                        divide(signal);
                    },
                )
            }
        }
    }

    /// `transform` takes slices of these lengths. It may overwrite the first, which is therefore a copy of the line.
    fn by_lines<From: Pod, To: Pod, Spare: Pod>(
        [given, made, spare]: [usize; 3],
        transform: impl Fn(&mut [From], &mut [To], &mut [Spare]) + Send + Sync + 'static,
    ) -> Plan {
        let (line_bytes, spare_bytes) = (given * size_of::<From>(), spare * size_of::<Spare>());
        let run = move |from: &[u8], to: &mut [u8], scratch: &mut [u8]| {
            let (spare, copy) = scratch.split_at_mut(spare_bytes);
            let (spare, copy): (&mut [Spare], &mut [From]) = (cast_slice_mut(spare), cast_slice_mut(copy));
            for (line, image) in cast_slice(from).chunks_exact(given).zip(cast_slice_mut(to).chunks_exact_mut(made)) {
                copy.copy_from_slice(line);
                transform(copy, image, spare);
            }
        };
        Plan { scratch_bytes: spare_bytes + line_bytes, run: Box::new(run) }
    }
}
