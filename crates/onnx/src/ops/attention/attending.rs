//! The attention that every op comes down to.

use einloom::nn::{AttentionOptions, attention};
use einloom::{DType, Tensor, keep};

use super::{spread_heads, usual_scale};
use crate::fault::{refuse, require};
use crate::ops::{along, wide};

/// Queries, keys and values are `(batch, heads, steps, features)`. Masks and biases broadcast to the scores.
pub(super) struct Attending {
    pub queries: Tensor,
    pub keys: Tensor,
    pub values: Tensor,
    pub first: First,
    /// How far before and after its own position a query sees, if there is a limit.
    pub behind: Option<usize>,
    pub ahead: Option<usize>,
    pub scale: Option<f64>,
    pub soft_cap: Option<f64>,
    /// For each head, the score of one more key, whose value is zero.
    pub sinks: Option<Tensor>,
    mask: Option<Tensor>,
    bias: Option<Tensor>,
}

/// The position of the first query among the keys, as `i32`: one for all sequences, or one for each.
pub(super) enum First {
    Zero,
    /// The last query lies among the keys too.
    Within(Tensor),
    Anywhere(Tensor),
}

/// How far scores have come on their way to being weights.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Stage {
    Scaled,
    Capped,
    Masked,
    Weights,
}

impl Attending {
    /// Every query sees every key.
    pub fn new([queries, keys, values]: [Tensor; 3]) -> Attending {
        for x in [&queries, &keys, &values] {
            let suits = x.rank() == 4 && x.dtype().is_float();
            require!(suits, "{} is not floats of (batch, heads, steps, features)", x.ty());
        }
        let (behind, ahead, scale, soft_cap, sinks, mask, bias) = Default::default();
        Attending { queries, keys, values, first: First::Zero, behind, ahead, scale, soft_cap, sinks, mask, bias }
    }

    /// Puts earlier keys and values in front, and the queries after those.
    pub fn follow(&mut self, past: [Option<&Tensor>; 2]) {
        let [keys, values] = match past {
            [None, None] => return,
            [Some(keys), Some(values)] => [keys, values],
            _ => refuse!("past keys and past values must come together"),
        };
        let first = Tensor::scalar(keys.size(2) as i32);
        let fits = self.queries.size(2) <= self.keys.size(2);
        self.first = if fits { First::Within(first) } else { First::Anywhere(first) };
        self.keys = Tensor::concatenate([keys, &self.keys], 2);
        self.values = Tensor::concatenate([values, &self.values], 2);
    }

    /// Hides the keys where these bools are false.
    pub fn restrict(&mut self, mask: Tensor) {
        self.mask = Some(self.mask.iter().fold(mask, |mask, earlier| mask & earlier));
    }

    pub fn add(&mut self, bias: &Tensor) {
        self.bias = Some(self.bias.iter().fold(wide(bias), |bias, earlier| bias + earlier));
    }

    /// Bools that say which keys lie before these `ends`, of which each sequence has one.
    pub fn before(&self, ends: &Tensor) -> Tensor {
        Tensor::arange(self.keys.size(2), DType::I32).lt(along(ends, 0, 4))
    }

    /// For each query, its weighted mean of the values.
    pub fn mixed(&self) -> Tensor {
        let (options, band) = match self.causal_options() {
            Some(options) => (options, None),
            None => (AttentionOptions::new(), self.band()),
        };
        let mask = band.into_iter().chain(self.mask.clone()).reduce(|band, mask| band & mask);
        let options = mask.iter().fold(options, AttentionOptions::mask);
        let options = self.bias.iter().fold(options, AttentionOptions::bias);
        let options = self.sinks.iter().fold(options, AttentionOptions::sinks);
        let options = self.scale.into_iter().fold(options, AttentionOptions::scale);
        let options = self.soft_cap.into_iter().fold(options, AttentionOptions::soft_cap);
        attention(&self.queries, &self.keys, &self.values, &options)
    }

    /// The [wide] scores, of `(batch, heads, queries, keys)`, which [`mixed`](Self::mixed) never stores.
    pub fn scores(&self, stage: Stage) -> Tensor {
        let keys = spread_heads(&wide(&self.keys), self.queries.size(1));
        let mut scores = wide(&self.queries).matmul(&keys.t()) * self.scale.unwrap_or(usual_scale(&self.queries));
        if stage >= Stage::Capped {
            scores = self.soft_cap.into_iter().fold(scores, |scores, cap| (scores / cap).tanh() * cap);
        }
        if stage >= Stage::Masked {
            scores = self.bias.iter().fold(scores, |scores, bias| scores + bias);
            scores =
                self.band().iter().chain(&self.mask).fold(scores, |scores, it| it.select(scores, f64::NEG_INFINITY));
        }
        if stage == Stage::Weights {
            let total =
                self.sinks.iter().fold(scores.logsumexp(keep(-1)), |total, it| total.logaddexp(along(it, 1, 4)));
            // A query that sees no key has weights of zero.
            scores = (scores - total.eq(f64::NEG_INFINITY).select(0, &total)).exp();
        }
        scores
    }

    /// The [band](Self::band) in the library's own terms, if it has such.
    fn causal_options(&self) -> Option<AttentionOptions> {
        let causal = (self.ahead == Some(0)).then(|| AttentionOptions::new().causal())?;
        let windowed = self.behind.into_iter().fold(causal, |options, behind| options.window(behind + 1));
        match &self.first {
            First::Zero => Some(windowed),
            First::Within(first) => Some(windowed.position(first)),
            First::Anywhere(_) => None,
        }
    }

    /// Bools that say which keys are near enough to a query, unless all are.
    fn band(&self) -> Option<Tensor> {
        let [query, key] = [&self.queries, &self.keys].map(|x| Tensor::arange(x.size(2), DType::I32));
        let query = match &self.first {
            First::Zero => query.unsqueeze(1),
            First::Within(first) | First::Anywhere(first) => along(first, 0, 4) + query.unsqueeze(1),
        };
        let reach = |steps: usize| i32::try_from(steps).unwrap_or(i32::MAX);
        let behind = self.behind.map(|steps| (&query - &key).le(reach(steps)));
        let ahead = self.ahead.map(|steps| (&key - &query).le(reach(steps)));
        behind.into_iter().chain(ahead).reduce(|behind, ahead| behind & ahead)
    }
}
