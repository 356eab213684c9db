//! The loop from noise to pictures.

use std::{fmt, vec};

use einloom::prelude::*;

use super::design::Plan;
use super::scheduler::{Progress, Step};
use super::{LatentDecoder, Wish};
use crate::Result;

/// Pictures on their way out of noise, from [`Diffuser::start`](crate::Diffuser::start). Each item is a step.
pub struct Drawing<'a> {
    program: Program<'a>,
    decoder: Option<&'a LatentDecoder>,
    steps: vec::IntoIter<Step>,
    progress: Progress,
    noise: Noise,
}

/// Where a drawing stands, the numbers of its next step, and new noise.
type Arguments = (Progress, Tensor, Tensor);
type Program<'a> = Box<dyn Fn(&Arguments) -> einloom::Result<Progress> + 'a>;

struct Noise {
    given: vec::IntoIter<Tensor>,
    key: Key,
    draws: u32,
}

impl<'a> Drawing<'a> {
    pub(super) fn new(
        Plan { shape, steps }: Plan,
        wish: &Wish,
        network: impl Fn(&Tensor, &Tensor) -> Tensor + 'a,
        decoder: Option<&'a LatentDecoder>,
    ) -> Drawing<'a> {
        let program = jit(move |(progress, numbers, noise): &Arguments| progress.after(numbers, noise, &network));
        let mut noise = Noise { given: wish.noise.clone().into_iter(), key: Key::new(wish.seed), draws: 0 };
        let sample = noise.draw(&shape);
        let progress = Progress { clean: sample.clone(), sample };
        let program = Box::new(move |arguments: &Arguments| program.call(arguments));
        Drawing { program, decoder, steps: steps.into_iter(), progress, noise }
    }

    /// Takes the steps that are left, and gives values from 0 to 1: pictures of `(count, channels, height, width)`, or
    /// videos of `(count, channels, frames, height, width)`.
    pub fn finish(mut self) -> Result<Tensor> {
        self.try_for_each(|step| step)?;
        // The program holds a copy of the network's weights, and decoding wants the room.
        let Drawing { program, decoder, progress: Progress { sample, .. }, .. } = self;
        drop(program);
        let pictures = match decoder {
            Some(decoder) => decoder.decode(&sample)?,
            None => sample,
        };
        let pictures = (pictures / 2.0 + 0.5).clamp(0.0, 1.0);
        pictures.evaluate()?;
        Ok(pictures)
    }

    fn take_step(&mut self, step: Step) -> Result<()> {
        let noise = self.noise.draw(self.progress.sample.shape());
        self.progress = (self.program)(&(self.progress.clone(), step.numbers(), noise))?;
        Ok(())
    }
}

impl Iterator for Drawing<'_> {
    type Item = Result<()>;

    fn next(&mut self) -> Option<Result<()>> {
        self.steps.next().map(|step| self.take_step(step))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.steps.size_hint()
    }
}

impl ExactSizeIterator for Drawing<'_> {}

impl fmt::Debug for Drawing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Drawing").field("steps_left", &self.len()).finish_non_exhaustive()
    }
}

impl Noise {
    fn draw(&mut self, shape: &Shape) -> Tensor {
        self.draws += 1;
        self.given.next().unwrap_or_else(|| self.key.fold_in(self.draws).normal(shape, DType::F32))
    }
}
