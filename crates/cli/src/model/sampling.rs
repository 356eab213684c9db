//! Continues a text with a language model.

use anyhow::Result;
use einloom::prelude::*;

use super::Model;

/// How to draw tokens.
pub struct Sampler {
    pub count: usize,
    /// Divides the logits. At zero, the likeliest token is taken.
    pub temperature: f64,
    pub seed: u64,
}

impl Sampler {
    /// Long enough to show a text's manner.
    pub const COUNT: usize = 300;
    /// A little under one, since a small model's unlikely tokens are mostly wrong.
    pub const TEMPERATURE: f64 = 0.8;

    /// The tokens after `prompt`, which has at least one. The model sees the last `context` each time.
    pub fn continuation(&self, model: &Model, context: usize, prompt: &[i32]) -> Result<Vec<i32>> {
        let draw = jit(|(window, last, number): &(Tensor, Tensor, Tensor)| {
            let logits = model.infer(window).index(0).index(last);
            if self.temperature == 0.0 {
                return logits.argmax(0);
            }
            Key::new(self.seed).fold_in(number).categorical(&((&logits - logits.max(0)) / self.temperature), 0)
        });
        let mut tokens = prompt.to_vec();
        for number in 0..self.count {
            let last = tokens.len().min(context) - 1;
            let arguments = (window(&tokens, context), Tensor::scalar(last as i32), Tensor::scalar(number as u32));
            tokens.push(draw.call(&arguments)?.item()?);
        }
        Ok(tokens.split_off(prompt.len()))
    }
}

/// A batch of one, with the last `context` tokens. Zeros fill it up, which no earlier position attends to.
pub fn window(tokens: &[i32], context: usize) -> Tensor {
    let mut window = tokens[tokens.len().saturating_sub(context)..].to_vec();
    window.resize(context, 0);
    Tensor::from_slice([1, context], &window)
}
