//! The loudness of sound in bands of pitch, frame by frame, as Whisper reads it.

use std::f64::consts::TAU;

use einloom::fft::{StftOptions, stft};
use einloom::prelude::*;

use crate::source::harmless;
use crate::{Result, Source};

/// The settings stand in the first, or in a section of the second.
pub const FILES: [&str; 2] = ["preprocessor_config.json", "processor_config.json"];
/// The top of the highest band, in hertz.
const HIGHEST: f64 = 8000.0;
/// The powers of ten below a window's loudest cell that are told apart.
const RANGE: f64 = 8.0;
/// The most samples in a frame: the bands have a weight for each two.
const MAX_FRAME: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spectrogram {
    pub rate: usize,
    pub bands: usize,
    /// The samples in a frame, and from one frame to the next.
    length: usize,
    pub hop: usize,
    frames: usize,
}

impl Spectrogram {
    /// The one for a model that reads so many `bands` and `frames`.
    pub fn read(source: &Source, bands: usize, frames: usize) -> Result<Spectrogram> {
        let config = match source.find(FILES[0])? {
            Some(_) => None,
            None => source.settings(FILES[1])?.section("feature_extractor")?,
        };
        let config = config.map_or_else(|| source.settings(FILES[0]), Ok)?;
        let size = |key, usual| config.optional_size(key).map(|size| size.unwrap_or(usual));
        let (rate, length, hop) = (size("sampling_rate", 16_000)?, size("n_fft", 400)?, size("hop_length", 160)?);
        if size("chunk_length", 30)? * rate != frames * hop {
            return Err(
                config.invalid("chunk_length", format_args!("must give the {frames} frames that the model reads"))
            );
        } else if length > MAX_FRAME.min(frames * hop) || length % 2 == 1 {
            return Err(config.unsupported("n_fft", format_args!("even, and at most {MAX_FRAME} or a chunk")));
        }
        config.require("feature_size", bands)?;
        config.require("padding_side", "right")?;
        ["padding_value", "dither"].iter().try_for_each(|key| config.require(key, 0))?;
        config.refuse_unread(harmless::SPECTROGRAM).map(|()| Spectrogram { rate, bands, length, hop, frames })
    }

    pub fn window(&self) -> usize {
        self.frames * self.hop
    }

    /// From `(batch, window)` to `(batch, bands, frames)`.
    pub fn forward(&self, sound: &Tensor) -> Tensor {
        let hann = (0..self.length).map(|at| (0.5 - 0.5 * (TAU * at as f64 / self.length as f64).cos()) as f32);
        let options = StftOptions::new(&Tensor::from(Vec::from_iter(hann)), self.hop).centered();
        let spectra = stft(sound, &options).narrow(1, 0, self.frames);
        let power = spectra.real().square() + spectra.imag().square();
        let loudness = self.filters().matmul(&power.t()).maximum(1e-10).log10();
        let floor = loudness.max([1, 2]).reshape([sound.size(0), 1, 1]) - RANGE;
        (loudness.maximum(floor) + 4.0) / 4.0
    }

    /// Triangles of equal area, evenly spaced in mels: `(bands, frequencies)`.
    fn filters(&self) -> Tensor {
        let frequencies = self.length / 2 + 1;
        let edge = |index: usize| hertz(mels(HIGHEST) * index as f64 / (self.bands + 1) as f64);
        let weights = (0..self.bands).flat_map(|band| {
            let [low, middle, high] = [band, band + 1, band + 2].map(edge);
            (0..frequencies).map(move |index| {
                let pitch = (index * self.rate) as f64 / self.length as f64;
                let height = ((pitch - low) / (middle - low)).min((high - pitch) / (high - middle)).max(0.0);
                (2.0 * height / (high - low)) as f32
            })
        });
        Tensor::from_vec([self.bands, frequencies], weights.collect())
    }
}

/// Slaney's scale has 15 mels evenly up to a kilohertz, and from there 27 for each factor of 6.4.
fn mels(hertz: f64) -> f64 {
    if hertz < 1000.0 { 0.015 * hertz } else { 15.0 + 27.0 * (hertz / 1000.0).log(6.4) }
}

fn hertz(mels: f64) -> f64 {
    if mels < 15.0 { mels / 0.015 } else { 1000.0 * 6.4_f64.powf((mels - 15.0) / 27.0) }
}
