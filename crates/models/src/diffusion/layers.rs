//! The small pieces that the networks of diffusion share.

use einloom::nn::Activation;
use einloom::prelude::*;

use crate::Result;

/// Two layers that bring a time or a word to a network's width.
#[derive(Clone, Debug, Tree)]
pub struct Projection {
    linear_1: Linear,
    linear_2: Linear,
    #[tree(static)]
    activation: Activation,
}

impl Projection {
    /// One whose layers come from `linear`, which is given each one's name and sides.
    pub fn new(
        [inputs, width]: [usize; 2],
        activation: Activation,
        linear: impl Fn(&str, [usize; 2]) -> Result<Linear>,
    ) -> Result<Projection> {
        let (linear_1, linear_2) = (linear("linear_1", [inputs, width])?, linear("linear_2", [width, width])?);
        Ok(Projection { linear_1, linear_2, activation })
    }

    pub fn forward(&self, x: &Tensor) -> Tensor {
        self.linear_2.forward(&self.activation.forward(&self.linear_1.forward(x)))
    }
}

/// Writes a number as the sines and cosines of its multiples, whose rates fall from 1 to about 1 / 10,000.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Waves {
    pub count: usize,
    /// With 1 the last rate is exactly the least, and with 0 the one after it would be.
    pub shift: usize,
    pub cosines_first: bool,
}

impl Waves {
    /// From `(...)` to `(..., 2 * count)`.
    pub fn of(self, numbers: &Tensor) -> Tensor {
        // Times near 1,000 magnify the last bit of a rate, so these are rounded as they were in training.
        let rate = |wave: usize| (-10_000_f32.ln() * wave as f32 / (self.count - self.shift) as f32).exp();
        let angles = numbers.cast(DType::F32).unsqueeze(-1) * Tensor::from(Vec::from_iter((0..self.count).map(rate)));
        let (sines, cosines) = (angles.sin(), angles.cos());
        Tensor::concatenate(if self.cosines_first { [&cosines, &sines] } else { [&sines, &cosines] }, -1)
    }
}

/// Each pixel as four.
pub fn doubled(x: &Tensor) -> Tensor {
    x.repeat(2, -2).repeat(2, -1)
}

/// What `function` makes of `(batch, pixels, channels)`, laid out again as `x` is: `(batch, channels, spatial...)`.
pub fn by_pixel(x: &Tensor, function: impl FnOnce(&Tensor) -> Tensor) -> Tensor {
    let y = function(&x.flatten(2).t()).t();
    y.reshape([&y.shape()[..2], &x.shape()[2..]].concat())
}

/// What `function` makes of each frame of `(batch, channels, frames, height, width)`, as a batch of pictures.
pub fn by_frame(x: &Tensor, function: impl FnOnce(&Tensor) -> Tensor) -> Tensor {
    function(&x.rearrange("b c t h w -> (b t) c h w", &[])).rearrange("(b t) c h w -> b c t h w", &[("t", x.size(2))])
}
