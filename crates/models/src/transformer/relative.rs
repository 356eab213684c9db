//! T5's positions (Raffel et al., 2020): each head adds to a score what it has learned for that distance.

use einloom::prelude::*;

use crate::Result;
use crate::source::{Config, Scope};

/// The greatest distance that may have a bucket of its own, since all up to it are listed.
const MAX_DISTANCE: usize = 1 << 16;

#[derive(Clone, Debug, Tree)]
pub struct RelativeBias {
    /// Of `(buckets, heads)`.
    weight: Tensor,
    #[tree(static)]
    buckets: Buckets,
}

/// How distances share biases: the near ones not at all, and the others more and more, up to `farthest`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Buckets {
    count: usize,
    farthest: usize,
    reach: Reach,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    Backwards,
    BothWays,
}

impl Buckets {
    pub fn read(config: &Config, reach: Reach) -> Result<Buckets> {
        const KEYS: [&str; 2] = ["relative_attention_num_buckets", "relative_attention_max_distance"];
        let (count, farthest) =
            (config.optional_size(KEYS[0])?.unwrap_or(32), config.optional_size(KEYS[1])?.unwrap_or(128));
        if count < 4 {
            return Err(config.unsupported(KEYS[0], "at least 4"));
        } else if !(count / 2 + 1..=MAX_DISTANCE).contains(&farthest) {
            return Err(config.unsupported(KEYS[1], format_args!("above half the buckets, and at most {MAX_DISTANCE}")));
        }
        Ok(Buckets { count, farthest, reach })
    }

    /// The bucket of a key that comes so many steps after its query.
    fn of(self, ahead: isize) -> usize {
        let (count, distance, first) = match self.reach {
            Reach::Backwards => (self.count, ahead.min(0).unsigned_abs(), 0),
            Reach::BothWays => (self.count / 2, ahead.unsigned_abs(), usize::from(ahead > 0) * (self.count / 2)),
        };
        let exact = count / 2;
        // In `f32`, as the weights were trained: some distances lie right on a border.
        let share = (distance as f32 / exact as f32).ln() / (self.farthest as f64 / exact as f64).ln() as f32;
        first
            + if distance < exact {
                distance
            } else {
                (exact + (share * (count - exact) as f32) as usize).min(count - 1)
            }
    }
}

impl RelativeBias {
    pub fn load(weights: &Scope<'_>, buckets: Buckets, heads: usize) -> Result<RelativeBias> {
        Ok(RelativeBias { weight: weights.tensor("weight", [buckets.count, heads])?, buckets })
    }

    /// For queries at positions of `(batch, queries)`, and the first so many keys: `(batch, heads, queries, keys)`.
    pub fn forward(&self, queries: &Tensor, keys: usize) -> Tensor {
        let farthest = self.buckets.farthest as i32;
        let buckets = Vec::from_iter((-farthest..=farthest).map(|ahead| self.buckets.of(ahead as isize) as i32));
        let by_distance = self.weight.t().take(&Tensor::from_vec([buckets.len()], buckets).clamped(), 1);
        let ahead = Tensor::arange(keys, DType::I32) - queries.unsqueeze(-1);
        by_distance.take(&(ahead.clamp(-farthest, farthest) + farthest).clamped(), 1).transpose(0, 1)
    }
}
