//! What came before the tokens at hand, so that one forward pass serves for training and for decoding.

use std::slice;

use einloom::nn::{AttentionOptions, KvCache, attention};
use einloom::prelude::*;

use super::Sight;

pub struct Past<'a> {
    cached: Option<Cached<'a>>,
    sight: Sight,
}

struct Cached<'a> {
    /// Those of the layers that are still to run.
    caches: slice::IterMut<'a, KvCache>,
    /// For each sequence: how many of its tokens those hold, and in which pages.
    positions: &'a Tensor,
    table: &'a Tensor,
}

impl<'a> Past<'a> {
    pub fn none(sight: Sight) -> Past<'a> {
        Past { cached: None, sight }
    }

    /// With sight both ways, several tokens at once must be the first of their sequence.
    pub fn cached(sight: Sight, caches: &'a mut [KvCache], positions: &'a Tensor, table: &'a Tensor) -> Past<'a> {
        Past { cached: Some(Cached { caches: caches.iter_mut(), positions, table }), sight }
    }

    /// Where in their sequences these tokens, of `(batch, steps)`, stand. The result broadcasts to them.
    pub fn positions(&self, tokens: &Tensor) -> Tensor {
        let steps = Tensor::arange(tokens.size(1), DType::I32).unsqueeze(0);
        self.cached.iter().fold(steps, |steps, cached| steps + cached.positions.unsqueeze(1))
    }

    /// Attention for the next layer.
    pub fn attend(&mut self, queries: &Tensor, keys: &Tensor, values: &Tensor, options: AttentionOptions) -> Tensor {
        self.attend_with(queries, keys, values, options, |cache, options| cache.attend(queries, keys, values, options))
    }

    /// The same, with one vector as each token's key and its value.
    pub fn attend_latent(&mut self, queries: &Tensor, latents: &Tensor, options: AttentionOptions) -> Tensor {
        self.attend_with(queries, latents, latents, options, |cache, options| {
            cache.attend_latent(queries, latents, options)
        })
    }

    fn attend_with(
        &mut self,
        queries: &Tensor,
        keys: &Tensor,
        values: &Tensor,
        options: AttentionOptions,
        in_cache: impl FnOnce(&mut KvCache, &AttentionOptions) -> Tensor,
    ) -> Tensor {
        let causal = options.clone().causal();
        let backwards = match &mut self.cached {
            Some(Cached { caches, positions, table }) => {
                in_cache(caches.next().expect("each layer has a cache"), &causal.position(positions).pages(table))
            }
            None => attention(queries, keys, values, &causal),
        };
        let looks_ahead = self.sight == Sight::BothWays && queries.size(-2) > 1;
        if looks_ahead { attention(queries, keys, values, &options) } else { backwards }
    }
}
