//! Spectra of the overlapping frames of a signal.

use super::{FftOptions, fft, ifft, irfft, rfft};
use crate::error::require;
use crate::ops::index_dtype;
use crate::{PadMode, Tensor, ix};

/// How [`stft`] cuts a signal into frames, and [`istft`] joins them.
#[derive(Clone, Debug)]
pub struct StftOptions {
    window: Tensor,
    hop: usize,
    centered: bool,
    two_sided: bool,
}

impl StftOptions {
    /// Frames as long as the vector `window`, which weighs their samples, and `hop` samples apart. The first starts
    /// where the signal does.
    pub fn new(window: &Tensor, hop: usize) -> StftOptions {
        StftOptions { window: window.clone(), hop, centered: false, two_sided: false }
    }

    /// Reflects half a frame of the signal past each end, as PyTorch does, so that frame `i` is centred on `i * hop`.
    pub fn centered(self) -> StftOptions {
        StftOptions { centered: true, ..self }
    }

    /// Keeps all `n` frequencies rather than the first `n / 2 + 1`, as a complex signal needs.
    pub fn two_sided(self) -> StftOptions {
        StftOptions { two_sided: true, ..self }
    }

    /// The samples of a frame, and those that are added at each end of the signal.
    #[track_caller]
    fn lengths(&self, name: &str) -> (usize, usize) {
        let fits = self.window.rank() == 1 && self.window.numel() > 0 && !self.window.dtype().is_complex();
        require!(name, fits, "the window must be a vector of real numbers, not {}", self.window.ty());
        require!(name, self.hop > 0, "the hop cannot be zero");
        (self.window.numel(), if self.centered { self.window.numel() / 2 } else { 0 })
    }

    /// Where each sample of each frame lies in a signal of so many `samples`.
    #[track_caller]
    fn places(&self, frames: usize, samples: usize) -> Tensor {
        let counting = |count| Tensor::arange(count, index_dtype(samples));
        counting(frames).unsqueeze(1) * self.hop.min(samples) as u64 + counting(self.window.numel())
    }
}

/// The short-time Fourier transform of signals along the last axis, as `(..., frames, frequencies)`. PyTorch has those
/// two axes the other way round. Samples that fill no frame are left out.
///
/// ```
/// use einloom::fft::{StftOptions, stft};
/// use einloom::prelude::*;
///
/// let options = StftOptions::new(&Tensor::ones([2], DType::F32), 1);
/// let sums_and_differences = stft(&Tensor::from([1f32, 2., 4.]), &options).real();
/// assert_eq!(sums_and_differences.to_vec::<f32>()?, [3., -1., 6., -2.]);
/// # Ok::<(), einloom::Error>(())
/// ```
#[track_caller]
pub fn stft(x: &Tensor, options: &StftOptions) -> Tensor {
    let (length, margin) = options.lengths("stft");
    let fits = x.rank() > 0 && x.size(-1) > 0 && x.size(-1) + 2 * margin >= length;
    require!("stft", fits, "the last axis of {} does not fill a frame of {length}", x.shape());
    require!("stft", options.two_sided || !x.dtype().is_complex(), "{} is complex, and needs `two_sided`", x.ty());
    let padded = x.widened().0.pad_with(&[(margin, margin)], PadMode::Reflect);
    let places = options.places((padded.size(-1) - length) / options.hop + 1, padded.size(-1));
    let frames = padded.take(&places.clamped(), -1) * &options.window;
    if options.two_sided { fft(&frames, -1) } else { rfft(&frames, -1) }
}

/// The signal whose [`stft`] is nearest to `spectra`, by least squares. It is complex if they are two-sided. A sample to
/// which no window gives any weight is zero.
///
/// ```
/// use einloom::fft::{StftOptions, istft, stft};
/// use einloom::prelude::*;
///
/// let options = StftOptions::new(&Tensor::ones([2], DType::F32), 1);
/// let spectra = stft(&Tensor::from([1f32, 2., 4.]), &options);
/// assert_eq!(istft(&spectra, &options).to_vec::<f32>()?, [1., 2., 4.]);
/// # Ok::<(), einloom::Error>(())
/// ```
#[track_caller]
pub fn istft(spectra: &Tensor, options: &StftOptions) -> Tensor {
    let (length, margin) = options.lengths("istft");
    let bins = if options.two_sided { length } else { length / 2 + 1 };
    let fits = spectra.rank() >= 2 && spectra.size(-2) > 0 && spectra.size(-1) == bins;
    require!("istft", fits, "frames of {length} need spectra of (..., frames, {bins}), not {}", spectra.shape());
    let frames =
        if options.two_sided { ifft(spectra, -1) } else { irfft(spectra, FftOptions::new(-1).lengths([length])) };
    let samples = (frames.size(-2) - 1).saturating_mul(options.hop).saturating_add(length);
    let (places, window) = (options.places(frames.size(-2), samples), options.window.widened().0);
    let signal = overlapped(&(frames * &window), &places, samples);
    let weight = overlapped(&window.square(), &places, samples);
    let weight = weight.ne(weight.literal(0.0)).select(&weight, weight.literal(1.0));
    (signal / weight).narrow(-1, margin, samples - 2 * margin)
}

/// The sum of frames at their `places`.
#[track_caller]
fn overlapped(frames: &Tensor, places: &Tensor, samples: usize) -> Tensor {
    let silence =
        Tensor::zeros([&frames.shape()[..frames.rank().saturating_sub(2)], &[samples]].concat(), frames.dtype());
    silence.at(ix![..., places.clamped()]).add(frames)
}
