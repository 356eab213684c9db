//! What came before the tokens at hand, so that one forward pass serves for training and for decoding.

use std::slice;

use einloom::nn::{AttentionOptions, KvCache, attention};
use einloom::prelude::*;

/// Nothing, or the caches of the layers that are still to run, and how many tokens those hold.
pub struct Past<'a>(Option<(slice::IterMut<'a, KvCache>, &'a Tensor)>);

impl<'a> Past<'a> {
    pub fn none() -> Past<'a> {
        Past(None)
    }

    pub fn cached(caches: &'a mut [KvCache], position: &'a Tensor) -> Past<'a> {
        Past(Some((caches.iter_mut(), position)))
    }

    /// Where in their sequence these tokens, of `(batch, steps)`, stand.
    pub fn positions(&self, tokens: &Tensor) -> Tensor {
        let steps = Tensor::arange(tokens.size(1), DType::I32);
        self.0.iter().fold(steps, |steps, (_, position)| steps + *position)
    }

    /// Causal attention for the next layer.
    pub fn attend(&mut self, queries: &Tensor, keys: &Tensor, values: &Tensor, options: AttentionOptions) -> Tensor {
        let Some((caches, position)) = &mut self.0 else { return attention(queries, keys, values, &options.causal()) };
        let cache = caches.next().expect("each layer has a cache");
        cache.attend(queries, keys, values, &options.causal().position(position))
    }
}
