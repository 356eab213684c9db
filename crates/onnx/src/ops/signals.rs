//! Fourier transforms, and the windows and filter banks that go with them.

use std::f64::consts::TAU;

use einloom::fft::{self, FftOptions, StftOptions};
use einloom::{DType, Tensor};

use super::{Op, widely};
use crate::evaluate::Call;
use crate::fault::require;

pub(super) const OPS: &[Op] = &[
    Op::one("DFT", |call| widely(call.input(0), |x| transform(call, &joined(x)))).reading(&[1, 2]),
    Op::one("STFT", |call| short_time(call, &call.input(0).cast(DType::F64)).cast(call.input(0).dtype()))
        .reading(&[1, 3])
        .not_training(&[2]),
    Op::one("HannWindow", |call| cosine_window(call, &[0.5, -0.5])).reading(&[0]),
    Op::one("HammingWindow", hamming_window).reading(&[0]),
    Op::one("BlackmanWindow", |call| cosine_window(call, &[0.42, -0.5, 0.08])).reading(&[0]),
    Op::one("MelWeightMatrix", mel_weights).reading(&[0, 1, 2, 3, 4]),
];

/// The host lists the edges of a filter bank's bands, so there is a limit to them. Real ones have a few hundred.
const MAX_BANDS: usize = 1 << 20;

/// The numbers whose real parts, and perhaps imaginary ones, lie along the last axis.
fn joined(x: &Tensor) -> Tensor {
    require!(x.rank() > 1 && matches!(x.size(-1), 1 | 2), "{} must be (..., samples, 1 or 2)", x.shape());
    match &x.unstack(-1)[..] {
        [real, imaginary] => Tensor::complex(real, imaginary),
        _ => x.squeeze(-1),
    }
}

/// The inverse of [`joined`].
fn parted(x: &Tensor) -> Tensor {
    if x.dtype().is_complex() { Tensor::stack([&x.real(), &x.imag()], -1) } else { x.unsqueeze(-1) }
}

fn transform(call: &Call, x: &Tensor) -> Tensor {
    let (axis, rank) = (call.setting("axis", 2).unwrap_or(if call.opset() < 20 { 1 } else { -2 }), x.rank() as isize);
    require!(axis != -1 && (-rank - 1..rank).contains(&axis), "{} has no signal axis {axis}", call.input(0).shape());
    let options = FftOptions::new(axis.rem_euclid(rank + 1));
    let options = call.read_optional::<[usize; 1]>(1).into_iter().fold(options, FftOptions::lengths);
    parted(&match (call.or("inverse", false), call.or("onesided", false)) {
        (false, false) => fft::fft(x, options),
        (false, true) => fft::rfft(x, options),
        (true, false) => fft::ifft(x, options),
        (true, true) => fft::irfft(x, options),
    })
}

/// It is given `f64`. Vocoders take phases as `atan(imag / real)`, which is NaN where a faint bin has rounded to zero.
fn short_time(call: &Call, x: &Tensor) -> Tensor {
    // PyTorch's exporter leaves out the last axis of a real signal.
    let signal = if x.rank() == 2 { x.clone() } else { joined(x) };
    let length = call.read_optional(3).or(call.optional(2).map(Tensor::numel)).unwrap_or(signal.size(-1));
    let window = call.optional(2).map_or_else(|| Tensor::ones([length], x.dtype()), |window| window.cast(x.dtype()));
    require!(window.has_shape([length]), "a window of {} does not suit frames of {length}", window.shape());
    let (options, is_halved) = (StftOptions::new(&window, call.read(1)), call.or("onesided", true));
    let is_real = !signal.dtype().is_complex();
    let spectra = fft::stft(&signal, &if is_halved && is_real { options } else { options.two_sided() });
    parted(&spectra.narrow(-1, 0, if is_halved { length / 2 + 1 } else { length }))
}

/// The dtype of a node's table, and the one that it is worked out in.
fn dtypes(call: &Call) -> (DType, DType) {
    let dtype = call.or("output_datatype", DType::F32);
    (dtype, if dtype == DType::F64 { dtype } else { DType::F32 })
}

/// A sum of cosines, with these amplitudes for no turn over the window, one turn, and so on.
fn cosine_window(call: &Call, amplitudes: &[f64]) -> Tensor {
    let (size, (dtype, working)) = (call.read::<usize>(0), dtypes(call));
    let period = size as f64 - if call.or("periodic", true) { 0.0 } else { 1.0 };
    let angles = Tensor::arange(size, working) * (TAU / period);
    let terms = amplitudes.iter().zip(0..).map(|(&amplitude, turns): (_, i32)| (&angles * turns).cos() * amplitude);
    terms.fold(angles.zeros_like(), |sum, term| sum + term).cast(dtype)
}

fn hamming_window(call: &Call) -> Tensor {
    let (alpha, beta) = if call.opset() < 29 { (25.0 / 46.0, 21.0 / 46.0) } else { (0.54, 0.46) };
    cosine_window(call, &[call.or("alpha", alpha), -call.or::<f64>("beta", beta)])
}

/// Triangles of `(frequencies, bands)`, whose corners are evenly spaced in mels and then rounded down to frequencies.
fn mel_weights(call: &Call) -> Tensor {
    let ([bands, length, rate], (dtype, working)) = ([0, 1, 2].map(|at| call.read::<usize>(at)), dtypes(call));
    require!(bands <= MAX_BANDS && rate > 0, "there cannot be {bands} bands at a sample rate of {rate}");
    let (hertz, frequencies) = ([3, 4].map(|at| call.read::<f64>(at)), length / 2 + 1);
    let bin = |hertz: f64| ((length + 1) as f64 * hertz / rate as f64).floor();
    let fits = hertz.iter().all(|&edge| (0.0..frequencies as f64).contains(&bin(edge)));
    require!(fits, "the edges {hertz:?} must lie between zero and half the sample rate of {rate}");
    let [low, high] = hertz.map(|hertz| 2595.0 * (1.0 + hertz / 700.0).log10());
    let mels = (0..bands + 2).map(|corner| low + corner as f64 * ((high - low) / (bands + 2) as f64));
    let corners = Tensor::from(Vec::from_iter(mels.map(|mel| bin(700.0 * (10_f64.powf(mel / 2595.0) - 1.0)) as f32)));
    let [left, peak, right] = [0, 1, 2].map(|first| corners.narrow(0, first, bands).cast(working));
    let past_peak = Tensor::arange(frequencies, working).unsqueeze(1) - &peak;
    let reach = past_peak.lt(0).select(&peak - left, right - &peak).maximum(1);
    ((&reach - past_peak.abs()) / reach).maximum(0).cast(dtype)
}
