//! Keys and values that are kept from one call to the next.

use einloom_core::Shape;

use super::operands::count;
use super::placement::{Placement, require_pool};
use super::ragged::Ragged;
use super::{AttentionOptions, attention, require_leading};
use crate::error::require;
use crate::{DType, Tensor, Tree};

const NAME: &str = "KvCache";

/// The keys and values of one layer's earlier steps. As the state of [`jit_mut`](crate::jit_mut), it is updated in
/// place.
///
/// It holds no position: all layers share the one in their [options](AttentionOptions::position), so going back to an
/// earlier step is only a smaller number.
///
/// ```
/// # use einloom::prelude::*;
/// use einloom::nn::{AttentionOptions, KvCache};
///
/// let step = jit_mut(|cache: &mut KvCache, (value, position): &(Tensor, Tensor)| {
///     let one = value.ones_like();
///     cache.attend(&one, &one, value, &AttentionOptions::new().causal().position(position))
/// });
/// let mut cache = KvCache::new([8, 1], DType::F32);
/// for (position, (value, mean)) in (0..).zip([(2.0f32, 2.0), (4.0, 3.0), (9.0, 5.0)]) {
///     let mixed = step.call(&mut cache, &(Tensor::full([1, 1], value), Tensor::scalar(position)))?;
///     assert_eq!(mixed.to_vec::<f32>()?, [mean]);
/// }
/// # Ok::<(), einloom::Error>(())
/// ```
#[derive(Clone, Debug, Tree)]
pub struct KvCache {
    /// Unless they are the values.
    #[tree(state)]
    keys: Option<Tensor>,
    #[tree(state)]
    values: Tensor,
    /// Whether the keys' last two axes are exchanged.
    #[tree(static)]
    has_keys_across: bool,
}

impl KvCache {
    /// An empty cache of `(..., capacity, features)`, which is usually `(batch, heads, capacity, features)`. For
    /// [pages](AttentionOptions::pages), it is `(pages, heads, positions in a page, features)`.
    ///
    /// The dtype may be narrower than that of the queries.
    #[track_caller]
    pub fn new(shape: impl Into<Shape>, dtype: DType) -> KvCache {
        let cache = KvCache::latent(shape, dtype);
        KvCache { keys: Some(cache.values.zeros_like()), ..cache }
    }

    /// As [`new`](Self::new), at half the size: each position has one vector, which is both its key and its value. It goes
    /// with [`attend_latent`](Self::attend_latent).
    #[track_caller]
    pub fn latent(shape: impl Into<Shape>, dtype: DType) -> KvCache {
        let shape = shape.into();
        require!(NAME, shape.rank() >= 2, "the shape must be (..., capacity, features), not {shape}");
        require!(NAME, dtype.is_float(), "keys and values are kept as floats, not {dtype}");
        KvCache { keys: None, values: Tensor::zeros(&shape, dtype), has_keys_across: false }
    }

    /// As [`new`](Self::new), but it keeps the keys as `(..., features, capacity)`. A query then meets many of them in each
    /// instruction, which is quicker for short pages, and much quicker with [`Precision::Ordered`](crate::Precision).
    #[track_caller]
    pub fn with_keys_across(shape: impl Into<Shape>, dtype: DType) -> KvCache {
        let cache = KvCache::latent(shape, dtype);
        KvCache { keys: Some(Tensor::zeros(cache.values.t().shape(), dtype)), has_keys_across: true, ..cache }
    }

    /// The positions in a sequence or, with pages, in a page.
    pub fn capacity(&self) -> usize {
        self.values.size(-2)
    }

    /// The keys, at every position, as it keeps them.
    pub fn keys(&self) -> &Tensor {
        self.keys.as_ref().unwrap_or(&self.values)
    }

    /// The values, at every position.
    pub fn values(&self) -> &Tensor {
        &self.values
    }

    /// Writes a key and a value for each query, from the options' position on, or from zero, and gives the
    /// [`attention`] of the queries to all that the cache holds up to the last of them.
    ///
    /// A sequence whose steps do not all fit is left as it was, and gives NaN.
    #[track_caller]
    pub fn attend(&mut self, queries: &Tensor, keys: &Tensor, values: &Tensor, options: &AttentionOptions) -> Tensor {
        require!(NAME, self.keys.is_some(), "a latent cache has no keys apart from its values: use `attend_latent`");
        self.write_and_attend(queries, keys, values, options)
    }

    /// As [`attend`](Self::attend), with `latents` for both the keys and the values.
    #[track_caller]
    pub fn attend_latent(&mut self, queries: &Tensor, latents: &Tensor, options: &AttentionOptions) -> Tensor {
        self.write_and_attend(queries, latents, latents, options)
    }

    #[track_caller]
    fn write_and_attend(
        &mut self,
        queries: &Tensor,
        keys: &Tensor,
        values: &Tensor,
        options: &AttentionOptions,
    ) -> Tensor {
        require!(NAME, queries.rank() >= 2, "the queries must be (..., steps, features), not {}", queries.shape());
        let (steps, held) = (queries.size(-2), self.values.shape());
        let ragged = Ragged::of(options, queries, &self.values);
        let mut wanted = held.to_vec();
        wanted[held.rank() - 2] = steps;
        if let Some(table) = &options.pages {
            require_pool(&self.values);
            wanted.splice(..1, if ragged.is_some() { vec![1; queries.rank() - 3] } else { vec![table.size(0)] });
        }
        let wanted = Shape::from(wanted);
        for given in [keys, values].map(Tensor::shape) {
            let rule = format_args!("a cache of {held} takes keys and values of {wanted} with these queries");
            require!(NAME, *given == wanted, "{rule}, not {given}");
        }

        let options = options.clone().position(&options.position.clone().unwrap_or_else(|| count(0)));
        let written = match &ragged {
            Some(ragged) => {
                let apart = |x: &Tensor| x.reshape([held[1], steps, 1, held[3]]).transpose(0, 1);
                self.written(&apart(keys), &apart(values), &ragged.apart())
            }
            None => self.written(keys, values, &options),
        };
        let read = if self.has_keys_across { written.keys().t() } else { written.keys().clone() };
        let mixed = match &ragged {
            Some(ragged) => ragged.attend(queries, &read, &written.values),
            None => attention(queries, &read, &written.values, &options),
        };
        *self = written;
        mixed
    }

    /// This cache with keys and values at the options' position.
    #[track_caller]
    fn written(&self, keys: &Tensor, values: &Tensor, options: &AttentionOptions) -> KvCache {
        let first = options.position.as_ref().expect("there is a position");
        require_leading("position", first.shape(), &values.shape()[..values.rank() - 2]);
        let placement = Placement::of(options, values.size(-2), &self.values).expect("there is a position");
        let (keys, axis) = if self.has_keys_across { (keys.t(), -1) } else { (keys.clone(), -2) };
        let keys = self.keys.as_ref().map(|held| placement.written(held, &keys, axis));
        KvCache { keys, values: placement.written(&self.values, values, -2), ..*self }
    }
}
