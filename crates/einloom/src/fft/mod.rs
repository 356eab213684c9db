//! Discrete Fourier transforms.
//!
//! Each transform takes one axis (`-1`), several (`[0, 1]`), all (`..`), or [`FftOptions`], so `fft` is also NumPy's `fft2`
//! and `fftn`. Bools, integers and 16-bit floats count as `f32`.
//!
//! ```
//! use einloom::fft::{FftOptions, irfft, rfft};
//! use einloom::prelude::*;
//!
//! // A product of spectra is a convolution. Padding keeps it from wrapping round.
//! let padded = FftOptions::new(-1).lengths([4]);
//! let spectrum = rfft(&Tensor::from([1f32, 2., 3.]), &padded) * rfft(&Tensor::from([1f32, 1.]), &padded);
//! assert_eq!(irfft(&spectrum, &padded).to_vec::<f32>()?, [1., 3., 5., 3.]);
//! # Ok::<(), einloom::Error>(())
//! ```

mod short_time;

use std::ops::RangeFull;

use einloom_core::{Axes, DType, Shape};
use einloom_graph::{Fft, Op};

pub use self::short_time::{StftOptions, istft, stft};
use crate::error::require;
use crate::{Over, Tensor};

/// The axes of a transform, and how it is sized and scaled.
#[derive(Clone, Debug)]
pub struct FftOptions {
    /// `None` is every axis.
    axes: Option<Axes<isize>>,
    lengths: Option<Shape>,
    norm: Norm,
}

/// Which direction divides by the number of points.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Norm {
    /// The inverse transform.
    #[default]
    Backward,
    /// Both, by its square root, so that they keep lengths.
    Ortho,
    /// The forward transform.
    Forward,
}

impl FftOptions {
    /// A transform over these axes. Where one side is real, the last that is named is the one that is halved.
    pub fn new(axes: impl Into<FftOptions>) -> FftOptions {
        axes.into()
    }

    /// The number of points of the whole signal along each axis. The operand is cut, or padded with zeros, to suit.
    pub fn lengths(self, lengths: impl Into<Shape>) -> FftOptions {
        FftOptions { lengths: Some(lengths.into()), ..self }
    }

    /// How the result is scaled.
    pub fn norm(self, norm: Norm) -> FftOptions {
        FftOptions { norm, ..self }
    }
}

impl From<RangeFull> for FftOptions {
    fn from(_: RangeFull) -> FftOptions {
        FftOptions { axes: None, lengths: None, norm: Norm::default() }
    }
}

impl From<&[isize]> for FftOptions {
    fn from(axes: &[isize]) -> FftOptions {
        FftOptions { axes: Some(axes.into()), ..FftOptions::from(..) }
    }
}

impl<const LEN: usize> From<[isize; LEN]> for FftOptions {
    fn from(axes: [isize; LEN]) -> FftOptions {
        axes[..].into()
    }
}

impl From<isize> for FftOptions {
    fn from(axis: isize) -> FftOptions {
        [axis].into()
    }
}

impl From<&FftOptions> for FftOptions {
    fn from(options: &FftOptions) -> FftOptions {
        options.clone()
    }
}

/// The spectrum of a signal.
#[doc(alias = "fftn", alias = "fft2")]
#[track_caller]
pub fn fft(x: &Tensor, axes: impl Into<FftOptions>) -> Tensor {
    transform("fft", Fft::Forward, Norm::Forward, x, axes.into())
}

/// The inverse of [`fft`].
#[doc(alias = "ifftn", alias = "ifft2")]
#[track_caller]
pub fn ifft(x: &Tensor, axes: impl Into<FftOptions>) -> Tensor {
    transform("ifft", Fft::Inverse, Norm::Backward, x, axes.into())
}

/// The spectrum of a real signal, of which the last axis has only the first `n / 2 + 1` frequencies.
#[doc(alias = "rfftn", alias = "rfft2")]
#[track_caller]
pub fn rfft(x: &Tensor, axes: impl Into<FftOptions>) -> Tensor {
    transform("rfft", Fft::Real, Norm::Forward, x, axes.into())
}

/// The inverse of [`rfft`]. Unless [`lengths`](FftOptions::lengths) says otherwise, the signal's last extent is even.
#[doc(alias = "irfftn", alias = "irfft2")]
#[track_caller]
pub fn irfft(x: &Tensor, axes: impl Into<FftOptions>) -> Tensor {
    transform("irfft", Fft::InverseReal, Norm::Backward, x, axes.into())
}

/// The real spectrum of a Hermitian signal, given its first half. Its extent is as for [`irfft`].
#[track_caller]
pub fn hfft(x: &Tensor, axes: impl Into<FftOptions>) -> Tensor {
    transform("hfft", Fft::InverseReal, Norm::Forward, &x.conj(), axes.into())
}

/// The inverse of [`hfft`].
#[track_caller]
pub fn ihfft(x: &Tensor, axes: impl Into<FftOptions>) -> Tensor {
    transform("ihfft", Fft::Real, Norm::Backward, x, axes.into()).conj()
}

/// The frequency of each element that [`fft`] makes of `points` samples, `spacing` apart.
#[track_caller]
pub fn fftfreq(points: usize, spacing: f64, dtype: DType) -> Tensor {
    let cycles = Tensor::arange(points, DType::F64);
    let cycles = cycles.lt(points.div_ceil(2) as f64).select(&cycles, &cycles - points as f64);
    frequencies("fftfreq", &cycles, points as f64 * spacing, dtype)
}

/// As [`fftfreq`], for [`rfft`].
#[track_caller]
pub fn rfftfreq(points: usize, spacing: f64, dtype: DType) -> Tensor {
    require!("rfftfreq", points > 0, "there must be at least one point");
    frequencies("rfftfreq", &Tensor::arange(points / 2 + 1, DType::F64), points as f64 * spacing, dtype)
}

/// Moves the frequency of zero from the start of these axes to their middle.
#[track_caller]
pub fn fftshift(x: &Tensor, axes: impl Into<Over>) -> Tensor {
    shift("fftshift", x, &axes.into(), 1)
}

/// The inverse of [`fftshift`].
#[track_caller]
pub fn ifftshift(x: &Tensor, axes: impl Into<Over>) -> Tensor {
    shift("ifftshift", x, &axes.into(), -1)
}

/// Applies a primitive transform, scaled so that it divides by the number of points under the norm `dividing`.
#[track_caller]
fn transform(name: &str, kind: Fft, dividing: Norm, x: &Tensor, options: FftOptions) -> Tensor {
    let axes = options.positions(name, x);
    let lengths = options.lengths.unwrap_or_else(|| default_lengths(kind, x, &axes));
    require!(name, lengths.rank() == axes.len(), "the lengths {lengths} do not match the axes {axes:?}");
    require!(name, !lengths.contains(&0), "cannot transform {lengths} points of {}", x.shape());
    require!(name, kind != Fft::Real || !x.dtype().is_complex(), "the signal must be real, not {}", x.ty());

    let order: Axes = (0..x.rank()).filter(|axis| !axes.contains(axis)).chain(axes.iter().copied()).collect();
    let mut operand = x.widened().0.apply(name, Op::Transpose(order.clone()), &[]);
    for (axis, &length) in (-(axes.len() as isize)..).zip(lengths.iter()) {
        operand = resize(&operand, axis, if kind == Fft::InverseReal && axis == -1 { length / 2 + 1 } else { length });
    }
    if kind != Fft::Real {
        operand = operand.cast(operand.dtype().real().complex().expect("the parts are f32 or f64"));
    }
    let result = operand.apply(name, Op::Fft { kind, lengths: lengths.clone() }, &[]);

    let wanted = if options.norm == Norm::Ortho { 0.5 } else { f64::from(options.norm == dividing) };
    let given = f64::from(matches!(kind, Fft::Inverse | Fft::InverseReal));
    let scale = (lengths.numel() as f64).powf(given - wanted);
    let scaled = if scale == 1.0 { result } else { result.map_parts(|part| part * part.literal(scale)) };
    let back = (0..order.len()).filter_map(|axis| order.iter().position(|&from| from == axis));
    scaled.apply(name, Op::Transpose(back.collect()), &[])
}

impl FftOptions {
    /// The positions of the axes in `x`, in the order in which they were named.
    #[track_caller]
    fn positions(&self, name: &str, x: &Tensor) -> Axes {
        let ascending = self.axes.as_deref().map_or(Over::from(..), Over::from).resolve(name, x);
        require!(name, !ascending.is_empty(), "there is no axis of {} to transform", x.shape());
        self.axes.as_ref().map_or(ascending, |axes| axes.iter().map(|&axis| x.axis(name, axis)).collect())
    }
}

fn default_lengths(kind: Fft, x: &Tensor, axes: &[usize]) -> Shape {
    let is_halved = |axis| kind == Fft::InverseReal && axes.last() == Some(axis);
    axes.iter()
        .map(|axis| if is_halved(axis) { 2 * x.shape()[*axis].saturating_sub(1) } else { x.shape()[*axis] })
        .collect()
}

/// Cuts an axis, which counts from the end, to `length`, or pads it with zeros.
#[track_caller]
fn resize(x: &Tensor, axis: isize, length: usize) -> Tensor {
    if length <= x.size(axis) {
        return x.narrow(axis, 0, length);
    }
    let mut widths = vec![(0, 0); axis.unsigned_abs()];
    widths[0].1 = length - x.size(axis);
    x.pad(&widths, x.literal(0.0))
}

#[track_caller]
fn frequencies(name: &str, cycles: &Tensor, duration: f64, dtype: DType) -> Tensor {
    require!(name, dtype.is_float(), "frequencies are real floats, not {dtype}");
    (cycles / duration).cast(dtype)
}

#[track_caller]
fn shift(name: &str, x: &Tensor, axes: &Over, direction: isize) -> Tensor {
    let roll = |x: Tensor, axis: usize| x.roll(direction * (x.shape()[axis] / 2) as isize, axis as isize);
    axes.resolve(name, x).into_iter().fold(x.clone(), roll)
}
