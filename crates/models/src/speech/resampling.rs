//! Changes the rate of a stream of sound, without shifting it in time.

use std::fmt::Display;
use std::ops::RangeInclusive;

use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Fft, FixedSync, Resampler};

use crate::{Error, Result};

/// A converter's memory grows with the rates.
pub const RATES: RangeInclusive<usize> = 1000..=768_000;
/// The samples that are converted at a time.
const CHUNK: usize = 4096;

pub struct Resampling {
    pub from: usize,
    to: usize,
    /// There is none between equal rates.
    converter: Option<Fft<f32>>,
    waiting: Vec<f32>,
    /// How many samples have come, and how many the converter has made. Its first are only its delay.
    taken: usize,
    made: usize,
}

impl Resampling {
    pub fn new(from: usize, to: usize) -> Result<Resampling> {
        let converter =
            (from != to).then(|| Fft::new(from, to, CHUNK, 1, FixedSync::Input)).transpose().map_err(fault)?;
        Ok(Resampling { from, to, converter, waiting: Vec::new(), taken: 0, made: 0 })
    }

    /// What is known once these samples have come.
    pub fn push(&mut self, samples: &[f32]) -> Result<Vec<f32>> {
        let Some(converter) = &mut self.converter else { return Ok(samples.to_vec()) };
        self.waiting.extend_from_slice(samples);
        self.taken += samples.len();
        let mut converted = Vec::new();
        for chunk in self.waiting.chunks_exact(CHUNK) {
            let chunk = InterleavedSlice::new(chunk, 1, CHUNK).map_err(fault)?;
            converted.extend(converter.process(&chunk, None).map_err(fault)?.take_data());
        }
        self.waiting.drain(..self.waiting.len() / CHUNK * CHUNK);
        let delay = converter.output_delay().saturating_sub(self.made).min(converted.len());
        self.made += converted.len();
        Ok(converted.split_off(delay))
    }

    /// What is still to be given at the end.
    pub fn finish(mut self) -> Result<Vec<f32>> {
        let given = self.converter.as_ref().map_or(0, |converter| self.made.saturating_sub(converter.output_delay()));
        let (owed, mut rest) = ((self.taken * self.to).div_ceil(self.from).saturating_sub(given), Vec::new());
        while rest.len() < owed {
            rest.extend(self.push(&[0.0; CHUNK])?);
        }
        rest.truncate(owed);
        Ok(rest)
    }
}

fn fault(cause: impl Display) -> Error {
    Error::input(format_args!("cannot change the rate of the sound: {cause}"))
}
