//! Attention as a layer: projections to several heads, and back.

use super::{AttentionOptions, INFER, KvCache, Linear, Rotary, attention, deferred};
use crate::error::require;
use crate::{DType, Key, Tensor, Tree};

const LAYER: &str = "MultiHeadAttention";

/// How [`MultiHeadAttention`] is cut into heads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Heads {
    count: usize,
    shared: usize,
    features: Option<usize>,
}

impl Heads {
    /// `count` heads, each with its own keys and values, and an equal share of the layer's features.
    pub fn new(count: usize) -> Heads {
        Heads { count, shared: count, features: None }
    }

    /// Grouped-query attention: only `shared` heads of keys and values, each of which serves a run of queries' heads.
    pub fn shared(self, shared: usize) -> Heads {
        Heads { shared, ..self }
    }

    /// Gives each head so many features.
    pub fn features(self, features: usize) -> Heads {
        Heads { features: Some(features), ..self }
    }
}

/// [`attention`] in several heads, between learned projections.
///
/// ```
/// # use einloom::prelude::*;
/// use einloom::nn::{AttentionOptions, Heads, MultiHeadAttention, Rotary};
///
/// let layer = MultiHeadAttention::new(&Key::new(0), 32, Heads::new(4).shared(2)).rotary(Rotary::new(10_000.0));
/// let x = Tensor::zeros([8, 10, 32], DType::F32);
/// assert!(layer.forward(&x, &AttentionOptions::new().causal()).has_same_shape(&x));
/// ```
#[derive(Clone, Debug, Tree)]
pub struct MultiHeadAttention {
    q_proj: Linear,
    k_proj: Linear,
    v_proj: Linear,
    o_proj: Linear,
    #[tree(static)]
    heads: Heads,
    rotary: Option<Rotary>,
}

impl MultiHeadAttention {
    /// A layer with random weights: each projection starts as any [`Linear`] does. The `features` may be [`INFER`].
    #[track_caller]
    pub fn new(key: &Key, features: usize, heads: Heads) -> MultiHeadAttention {
        let Heads { count, shared, features: given } = heads;
        require!(LAYER, count > 0 && count.is_multiple_of(shared), "{count} heads do not make {shared} equal groups");
        if features == INFER {
            let (key, unit) = (key.clone(), if given.is_some() { 1 } else { count });
            return deferred(move |[units]| MultiHeadAttention::new(&key, units * unit, heads));
        }
        let divides = given.is_some() || features.is_multiple_of(count);
        require!(LAYER, divides, "{features} features do not divide among {count} heads");
        let head_features = given.unwrap_or(features / count);
        require!(LAYER, head_features > 0, "a head needs at least one feature");
        let [wide, narrow] = [count, shared].map(|heads| heads.saturating_mul(head_features));
        let [q, k, v, o] = key.split();
        MultiHeadAttention {
            q_proj: Linear::new(&q, features, wide),
            k_proj: Linear::new(&k, features, narrow),
            v_proj: Linear::new(&v, features, narrow),
            o_proj: Linear::new(&o, wide, features),
            heads,
            rotary: None,
        }
    }

    /// This layer without its biases.
    pub fn without_bias(self) -> MultiHeadAttention {
        let [q_proj, k_proj, v_proj, o_proj] =
            [self.q_proj, self.k_proj, self.v_proj, self.o_proj].map(Linear::without_bias);
        MultiHeadAttention { q_proj, k_proj, v_proj, o_proj, ..self }
    }

    /// Rotates queries and keys by their positions, which count from zero, or from the options' position.
    pub fn rotary(self, rotary: Rotary) -> MultiHeadAttention {
        MultiHeadAttention { rotary: Some(rotary), ..self }
    }

    /// Self-attention, from `(..., steps, features)` to the same. A mask or a bias in `options` broadcasts to
    /// `(..., heads, queries, keys)`.
    #[track_caller]
    pub fn forward(&self, x: &Tensor, options: &AttentionOptions) -> Tensor {
        self.cross(x, x, options)
    }

    /// As [`forward`](Self::forward), with the keys and values from `memory`, which may have another number of steps.
    #[track_caller]
    pub fn cross(&self, x: &Tensor, memory: &Tensor, options: &AttentionOptions) -> Tensor {
        let queries = self.rotated(self.heads(&self.q_proj, x), options);
        let keys = self.rotated(self.heads(&self.k_proj, memory), &AttentionOptions::new());
        self.joined(&attention(&queries, &keys, &self.heads(&self.v_proj, memory), options))
    }

    /// An empty `f32` cache for `batch` sequences of `capacity` steps, or for so many pages of that length.
    #[track_caller]
    pub fn cache(&self, batch: usize, capacity: usize) -> KvCache {
        KvCache::new([batch, self.count(&self.k_proj), capacity, self.head_features()], DType::F32)
    }

    /// As [`forward`](Self::forward), for the next steps of the sequences in `cache`: see [`KvCache::attend`].
    #[track_caller]
    pub fn forward_cached(&self, x: &Tensor, cache: &mut KvCache, options: &AttentionOptions) -> Tensor {
        let queries = self.rotated(self.heads(&self.q_proj, x), options);
        let keys = self.rotated(self.heads(&self.k_proj, x), options);
        self.joined(&cache.attend(&queries, &keys, &self.heads(&self.v_proj, x), options))
    }

    /// It follows from the inputs, so that a layer may be cut down to some of its heads.
    fn head_features(&self) -> usize {
        self.heads.features.unwrap_or_else(|| self.q_proj.inputs() / self.heads.count)
    }

    /// How many heads a projection gives.
    fn count(&self, projection: &Linear) -> usize {
        projection.outputs() / self.head_features()
    }

    /// Projects to `(..., heads, steps, head features)`.
    #[track_caller]
    fn heads(&self, projection: &Linear, x: &Tensor) -> Tensor {
        require!(LAYER, x.rank() >= 2, "the input must be (..., steps, features), not {}", x.shape());
        let projected = projection.forward(x);
        let split = [self.count(projection), self.head_features()];
        projected.reshape([&x.shape()[..x.rank() - 1], &split].concat()).transpose(-3, -2)
    }

    #[track_caller]
    fn joined(&self, heads: &Tensor) -> Tensor {
        self.o_proj.forward(&heads.transpose(-3, -2).flatten(-2))
    }

    #[track_caller]
    fn rotated(&self, x: Tensor, options: &AttentionOptions) -> Tensor {
        let Some(rotary) = &self.rotary else { return x };
        rotary.forward(&x, &options.positions(&x))
    }
}
