//! Times attention as models use it: with a cache, in encoders, and in training.
//!
//! `cargo bench -p einloom --bench timings -- attention [PART OF A NAME]`

use std::time::Duration;

use einloom::Result;
use einloom::nn::{AttentionOptions, KvCache, Rotary, attention};
use einloom::prelude::*;

use crate::measure::median_seconds;
use crate::{Outcome, is_wanted};

/// SmolLM2-135M has so many, each with 9 heads of queries and 3 of keys and values.
const LAYERS: usize = 30;
const FEATURES: usize = 64;
const PATIENCE: Duration = Duration::from_millis(150);

/// Prints the median time of a call, shared among its layers.
fn report(name: &str, layers: usize, call: impl FnMut() -> Result<()>) -> Result<()> {
    println!("{name:60}{:>10.1} µs", median_seconds(3, PATIENCE, call)? * 1e6 / layers as f64);
    Ok(())
}

fn normal<const RANK: usize>(seed: u64, shape: [usize; RANK]) -> Result<Tensor> {
    Key::new(seed).normal(shape, DType::F32).contiguous()
}

/// From `(batch, steps, heads, features)`, as projections give them, and back.
fn swapped(x: &Tensor) -> Tensor {
    x.transpose(1, 2)
}

/// Rotary positions, the cache's update and attention, for each layer.
fn cached(name: &str, steps: usize, capacity: usize, options: &AttentionOptions, shape: [usize; 4]) -> Result<()> {
    let name = format!("{name}, capacity {capacity}");
    if !is_wanted(&name) {
        return Ok(());
    }
    let step = jit_mut(|caches: &mut Vec<KvCache>, (x, position): &(Tensor, Tensor)| {
        let (rotary, positions) = (Rotary::new(1e5), position + Tensor::arange(steps, DType::I32));
        caches.iter_mut().fold(x.clone(), |x, cache| {
            let [q, k, v] = [(0, 9), (3, 3), (6, 3)].map(|(first, heads)| swapped(&x.narrow(2, first, heads)));
            let [q, k] = [q, k].map(|x| rotary.forward(&x, &positions));
            swapped(&cache.attend(&q, &k, &v, &options.clone().position(position)))
        })
    });
    let (mut caches, x) = (vec![KvCache::new(shape, DType::F32); LAYERS], normal(0, [1, steps, 9, FEATURES])?);
    for position in [0, 50, 200, 2000].into_iter().filter(|&position| position + steps <= capacity) {
        let arguments = (&x, Tensor::scalar(position));
        report(&format!("{name}, at {position}"), LAYERS, || step.call(&mut caches, &arguments).map(drop))?;
    }
    Ok(())
}

fn whole(name: &str, shape: [usize; 4], options: &AttentionOptions) -> Result<()> {
    if !is_wanted(name) {
        return Ok(());
    }
    let inputs = [normal(0, shape)?, normal(1, shape)?, normal(2, shape)?];
    let attend = |[q, k, v]: &[Tensor; 3]| swapped(&attention(&swapped(q), &swapped(k), &swapped(v), options));
    let (forward, gradient) = (jit(attend), jit(grad(|inputs| attend(inputs).square().sum(..))));
    report(name, 1, || forward.call(&inputs).map(drop))?;
    report(&format!("{name}, with gradients"), 1, || gradient.call(&inputs).map(drop))
}

pub fn run() -> Outcome {
    let (plain, causal) = (AttentionOptions::new(), AttentionOptions::new().causal());
    for (name, steps, capacity) in
        [("token", 1, 64), ("token", 1, 256), ("token", 1, 8192), ("prompt", 128, 256), ("prompt", 128, 8192)]
    {
        cached(name, steps, capacity, &causal, [1, 3, capacity, FEATURES])?;
    }
    let table = Tensor::arange(256, DType::I32).flip(0).unsqueeze(0).contiguous()?;
    cached("paged token", 1, 8192, &causal.clone().pages(&table), [256, 3, 32, FEATURES])?;

    let unpadded = Key::new(3).bernoulli([32, 1, 1, 20], 0.8).contiguous()?;
    whole("BERT, 32 x 20 tokens", [32, 20, 12, 32], &plain.clone().mask(&unpadded))?;
    whole("ViT, 197 tokens", [1, 197, 12, 64], &plain)?;
    whole("causal, 1024 tokens", [1, 1024, 4, 64], &causal)?;
    whole("causal, 4096 tokens", [1, 4096, 4, 64], &causal)?;
    Ok(whole("window of 256, 4096 tokens", [1, 4096, 4, 64], &causal.window(256))?)
}
