//! What each new sequence length costs a model of BERT-base's shape, in time and in memory. It reads Linux's `/proc`.
//!
//! `cargo bench -p einloom --bench timings -- many_shapes [LENGTHS]`

use std::time::Instant;

use einloom::nn::{Activation, AttentionOptions, FeedForward, Heads, MultiHeadAttention, TransformerBlock};
use einloom::prelude::*;

use crate::measure::mebibytes;
use crate::{Outcome, argument};

const WORDS: usize = 30_522;
const POSITIONS: usize = 512;
const WIDTH: usize = 768;

#[derive(Clone, Tree)]
struct Bert {
    words: Embedding,
    positions: Embedding,
    norm: LayerNorm,
    layers: Vec<TransformerBlock>,
}

impl Bert {
    /// Each weight has memory of its own, since zeros that take none would be compiled away.
    fn new() -> Bert {
        let key = &Key::new(0);
        let attention = MultiHeadAttention::new(key, WIDTH, Heads::new(12));
        let feed_forward = FeedForward::new(key, WIDTH, 4 * WIDTH, Activation::Gelu);
        let layers = vec![TransformerBlock::new(attention, feed_forward, LayerNorm::new(WIDTH)).post_norm(); 12];
        let [words, positions] = [WORDS, POSITIONS].map(|count| Embedding::new(key, count, WIDTH));
        let model = Bert { words, positions, norm: LayerNorm::new(WIDTH), layers };
        model.map(|weight| Tensor::from_vec(weight.shape(), vec![0.01_f32; weight.numel()]))
    }

    fn forward(&self, (tokens, mask): &(Tensor, Tensor)) -> Tensor {
        let x = self.norm.forward(&(self.words.forward(tokens) + self.positions.weight().narrow(0, 0, tokens.size(1))));
        let options = AttentionOptions::new().mask(&mask.index(ix![.., None, None]));
        self.layers.iter().fold(x, |x, layer| layer.forward(&x, &options, &mut Mode::eval()))
    }
}

pub fn run() -> Outcome {
    let lengths: usize = argument(1).map_or(Ok(40), |count| count.parse())?;
    let (start, model) = (mebibytes("VmRSS")?, Bert::new());
    let (loaded, forward) = (mebibytes("VmRSS")?, jit(|batch| model.forward(batch)));
    let (mut programs, mut times) = (Vec::new(), Vec::new());
    for length in (0..lengths).map(|step| 128 - 3 * (step % 40) + step / 40) {
        let batch = (Tensor::zeros([1, length], DType::I32), Tensor::zeros([1, length], DType::Bool));
        let began = Instant::now();
        programs.push(forward.compile([batch])?);
        times.push(began.elapsed().as_secs_f64() * 1e3);
    }
    let (weights, added) = (loaded - start, mebibytes("VmRSS")? - loaded);
    println!(
        "The weights take {weights:.0} MiB, and {lengths} lengths add {added:.0} MiB, or {:.2}x.",
        added / weights
    );
    if let [first, later @ ..] = &mut times[..]
        && !later.is_empty()
    {
        later.sort_by(f64::total_cmp);
        println!("The first length compiles in {first:.1} ms, and a new one in {:.1} ms.", later[later.len() / 2]);
    }
    Ok(())
}
