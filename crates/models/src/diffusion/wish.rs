//! What a caller asks of a diffusion model.

use einloom::Tensor;

use super::Sampler;

/// What to draw, and how. Whatever is left unset is as the model has it.
#[derive(Clone, Debug, Default)]
pub struct Wish {
    pub(super) prompt: Option<String>,
    pub(super) negative_prompt: Option<String>,
    pub(super) instruction: Option<String>,
    pub(super) guidance: Option<f64>,
    pub(super) count: Option<usize>,
    pub(super) size: Option<[usize; 2]>,
    pub(super) frames: Option<usize>,
    pub(super) steps: Option<usize>,
    pub(super) sampler: Option<Sampler>,
    pub(super) seed: u64,
    pub(super) noise: Vec<Tensor>,
}

impl Wish {
    /// One picture, from the seed 0.
    pub fn new() -> Wish {
        Wish::default()
    }

    /// Says what the picture shows. A model that reads text needs it, and the others refuse it.
    pub fn prompt(self, text: impl Into<String>) -> Wish {
        Wish { prompt: Some(text.into()), ..self }
    }

    /// Says what guidance steers away from, in place of the empty text.
    pub fn negative_prompt(self, text: impl Into<String>) -> Wish {
        Wish { negative_prompt: Some(text.into()), ..self }
    }

    /// Gives the text encoder this to read before the prompt. Only what it makes of the prompt goes further.
    #[doc(alias = "complex_human_instruction")]
    pub fn instruction(self, text: impl Into<String>) -> Wish {
        Wish { instruction: Some(text.into()), ..self }
    }

    /// Sets how strongly the prompt is followed. With 1 it is not stressed at all.
    pub fn guidance(self, scale: f64) -> Wish {
        Wish { guidance: Some(scale), ..self }
    }

    /// Sets how many pictures are drawn together.
    pub fn count(self, count: usize) -> Wish {
        Wish { count: Some(count), ..self }
    }

    /// Sets the size of each picture, in pixels.
    pub fn size(self, height: usize, width: usize) -> Wish {
        Wish { size: Some([height, width]), ..self }
    }

    /// Sets the length of a video.
    pub fn frames(self, frames: usize) -> Wish {
        Wish { frames: Some(frames), ..self }
    }

    /// Sets how many times the network runs.
    pub fn steps(self, steps: usize) -> Wish {
        Wish { steps: Some(steps), ..self }
    }

    /// Chooses how a U-Net's noise is undone.
    pub fn sampler(self, sampler: Sampler) -> Wish {
        Wish { sampler: Some(sampler), ..self }
    }

    /// Decides the noise.
    pub fn seed(self, seed: u64) -> Wish {
        Wish { seed, ..self }
    }

    /// Gives the first draws of standard normal noise, in place of the seed's: the start, and then one for each step.
    /// Each is `f32`, in the shape of what the network takes.
    pub fn noise(self, draws: impl IntoIterator<Item = Tensor>) -> Wish {
        Wish { noise: draws.into_iter().collect(), ..self }
    }
}
