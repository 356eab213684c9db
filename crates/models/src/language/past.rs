//! What came before the tokens at hand, so that one forward pass serves for training and for decoding.

use std::slice;

use einloom::nn::{AttentionOptions, KvCache, attention};
use einloom::prelude::*;

use super::Sight;

pub struct Past<'a> {
    /// The caches of the layers that are still to run, and how many tokens those hold.
    cached: Option<(slice::IterMut<'a, KvCache>, &'a Tensor)>,
    sight: Sight,
}

impl<'a> Past<'a> {
    pub fn none(sight: Sight) -> Past<'a> {
        Past { cached: None, sight }
    }

    /// With sight both ways, several tokens at once must be the first of their sequence.
    pub fn cached(sight: Sight, caches: &'a mut [KvCache], position: &'a Tensor) -> Past<'a> {
        Past { cached: Some((caches.iter_mut(), position)), sight }
    }

    /// Where in their sequence these tokens, of `(batch, steps)`, stand.
    pub fn positions(&self, tokens: &Tensor) -> Tensor {
        let steps = Tensor::arange(tokens.size(1), DType::I32);
        self.cached.iter().fold(steps, |steps, (_, position)| steps + *position)
    }

    /// Attention for the next layer.
    pub fn attend(&mut self, queries: &Tensor, keys: &Tensor, values: &Tensor, options: AttentionOptions) -> Tensor {
        let causal = options.clone().causal();
        let backwards = match &mut self.cached {
            Some((caches, position)) => {
                let cache = caches.next().expect("each layer has a cache");
                cache.attend(queries, keys, values, &causal.position(position))
            }
            None => attention(queries, keys, values, &causal),
        };
        let looks_ahead = self.sight == Sight::BothWays && queries.size(-2) > 1;
        if looks_ahead { attention(queries, keys, values, &options) } else { backwards }
    }
}
