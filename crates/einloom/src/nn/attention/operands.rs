//! What attention means, as plain ops. The compiler keeps its scores out of memory, and skips what its masks rule out.

use einloom_core::Scalar;
use einloom_graph::Part;

use super::options::Rules;
use super::partial::Partial;
use super::{AttentionOptions, Layout, OP};
use crate::backend::precision;
use crate::ops::trailed;
use crate::{DType, Precision, Tensor, keep};

/// All of these line up with the scores, of `(..., shared heads, group, queries, keys)`, but keys and values have
/// their features for a last axis, and a group of one.
#[derive(Clone)]
pub(super) struct Operands {
    pub queries: Tensor,
    pub keys: Tensor,
    pub values: Tensor,
    pub sinks: Option<Tensor>,
    /// Those that are given, as opposed to those that follow from the other fields.
    pub masks: Vec<Tensor>,
    bias: Option<Tensor>,
    segments: Option<[Tensor; 2]>,
    /// Where the queries and the keys stand.
    places: [Tensor; 2],
    rules: Rules,
}

impl Operands {
    #[track_caller]
    pub fn new(layout: &Layout, operands: [&Tensor; 3], options: &AttentionOptions) -> Operands {
        let [queries, keys, values] = operands.map(|x| x.widened().0);
        let (rank, group) = (layout.leading.rank() + 2, layout.group);
        let (heads, batch) = layout.heads_and_batch();
        let grouped = |x: &Tensor| {
            let shape = [&vec![1; rank.max(3) - x.rank()], &x.shape()[..]].concat();
            let (batch, [own, matrix @ ..]) = shape.split_at(batch.len()) else { unreachable!("there are heads") };
            x.reshape([batch, &if *own == heads { [heads / group, group] } else { [1, 1] }, matrix].concat())
        };
        let shared =
            |x: &Tensor| x.broadcast_to([batch, &[heads / group, x.size(-2), x.size(-1)]].concat()).unsqueeze(-3);
        let along_rows = |ids: &Tensor| {
            let shape = [&ids.shape()[..ids.rank() - 1], &vec![1; rank - 1 - ids.rank()], &[ids.size(-1), 1]];
            grouped(&ids.reshape(shape.concat()))
        };
        let first = options.position.as_ref().map(|position| trailed(position, rank));
        let (query, key) =
            (Tensor::arange(layout.queries, DType::I32).unsqueeze(1), Tensor::arange(layout.keys, DType::I32));
        let filled =
            first.as_ref().filter(|_| !options.rules.causal).map(|first| key.lt(first + count(layout.queries)));
        let places =
            options.places.clone().unwrap_or_else(|| [first.iter().fold(query, |query, first| first + query), key]);
        Operands {
            queries: grouped(&queries.broadcast_to(layout.with([layout.queries, queries.size(-1)]))),
            keys: shared(&keys),
            values: shared(&values),
            sinks: options.sinks.as_ref().map(|sinks| grouped(&trailed(sinks, sinks.rank() + 2))),
            masks: options.mask.iter().chain(&filled).map(grouped).collect(),
            bias: options.bias.as_ref().map(grouped),
            segments: options.segments.as_ref().map(|[queries, keys]| [along_rows(queries), along_rows(keys).t()]),
            places: places.each_ref().map(grouped),
            rules: options.rules,
        }
    }

    /// These operands, after `change` of each with the axes, if any, along which it has the queries and the keys.
    pub fn map(&self, change: impl Fn(&Tensor, [Option<isize>; 2]) -> Tensor) -> Operands {
        let like_scores = |x: &Tensor| change(x, [-2, -1].map(|axis| (x.size(axis) != 1).then_some(axis)));
        Operands {
            queries: change(&self.queries, [Some(-2), None]),
            keys: change(&self.keys, [None, Some(-2)]),
            values: change(&self.values, [None, Some(-2)]),
            sinks: self.sinks.as_ref().map(like_scores),
            masks: self.masks.iter().map(like_scores).collect(),
            bias: self.bias.as_ref().map(like_scores),
            segments: self.segments.as_ref().map(|ids| ids.each_ref().map(like_scores)),
            places: self.places.each_ref().map(like_scores),
            rules: self.rules,
        }
    }

    /// The queries, the keys and the values.
    pub fn inputs(&self) -> [Tensor; 3] {
        [&self.queries, &self.keys, &self.values].map(Tensor::clone)
    }

    /// These operands with other [`inputs`](Self::inputs).
    pub fn with(&self, [queries, keys, values]: [Tensor; 3]) -> Operands {
        Operands { queries, keys, values, ..self.clone() }
    }

    /// The weighted means of the values.
    #[track_caller]
    pub fn mixed(&self) -> Tensor {
        self.partial().beside(self.sinks.as_ref())
    }

    /// This is softmax, but for a row without a finite score, where that would give NaN, and it divides the means rather
    /// than the weights, of which there are more. It leaves out the sinks.
    #[track_caller]
    pub fn partial(&self) -> Partial {
        let scores = self.scores();
        let [never, zero, one] = [f64::NEG_INFINITY, 0.0, 1.0].map(|value| scores.literal(value));
        let peak = scores.peak(OP, keep(-1));
        let blind = peak.eq(&never);
        let shift = blind.select(zero, &peak);
        let weights = (scores - &shift).exp();
        let total = weights.sum(keep(-1));
        let (sums, total) = (self.weighted(&weights), blind.select(&one, total));
        // An ordered total shares its pass over the weights only if it is their first reader.
        let means = if precision() == Precision::Ordered { one / &total * sums } else { sums / &total };
        Partial { means, peak, total }
    }

    /// The sums of the values under these weights.
    #[track_caller]
    pub fn weighted(&self, weights: &Tensor) -> Tensor {
        let batch = self.values.rank() - 3;
        weights.contract_sparse(OP, &self.values.squeeze(-3), batch, batch, self.hides().then_some(Part::Left))
    }

    /// The scores, which are `-inf` where a query does not see a key.
    #[track_caller]
    pub fn scores(&self) -> Tensor {
        let (batch, features) = (self.keys.rank() - 3, self.keys.size(-1));
        let scale = self.rules.scale.unwrap_or((features.max(1) as f64).sqrt().recip());
        let sparse = self.hides().then_some(Part::Result);
        let products = self.queries.contract_sparse(OP, &self.keys.squeeze(-3), batch, batch + 1, sparse);
        let masks = self.all_masks();
        let hidden = |x: Tensor, filler: f64| masks.iter().fold(x, |x, mask| mask.select(&x, x.literal(filler)));
        let mut scores = match self.rules.soft_cap {
            // The derivative of `tanh` would carry a hidden key's NaN past the mask.
            Some(cap) => (hidden(products, 0.0) * (scale / cap)).tanh() * cap,
            None => products * scale,
        };
        if let Some(bias) = &self.bias {
            scores += bias;
        }
        hidden(scores, f64::NEG_INFINITY)
    }

    /// Bools that are all true where positions let some query of a run see some key of another. Each run is its first place and its last.
    pub fn in_reach(
        &self,
        [first_query, last_query]: [&Tensor; 2],
        [first_key, last_key]: [&Tensor; 2],
    ) -> Vec<Tensor> {
        let ahead = match self.rules.causal {
            true => Some(first_key.le(last_query)),
            false => self.rules.window.map(|width| (first_key - count(width)).lt(last_query)),
        };
        self.rules.window.map(|width| last_key.gt(first_query - count(width))).into_iter().chain(ahead).collect()
    }

    pub fn places(&self) -> &[Tensor; 2] {
        &self.places
    }

    /// Whether some query may not see some key. It then reads neither that key nor its value.
    fn hides(&self) -> bool {
        let is_given = self.bias.is_some() || self.segments.is_some() || !self.masks.is_empty();
        is_given || self.rules.causal || self.rules.window.is_some()
    }

    /// Bools that are all true where a query sees a key.
    fn all_masks(&self) -> Vec<Tensor> {
        let ([query, key], mut masks) = (&self.places, self.masks.clone());
        let float_bias = self.bias.iter().filter(|bias| bias.dtype().is_float());
        masks.extend(float_bias.map(|bias| bias.ne(bias.literal(f64::NEG_INFINITY))));
        masks.extend(self.segments.iter().map(|[queries, keys]| queries.eq(keys)));
        masks.extend(self.in_reach([query, query], [key, key]));
        masks
    }
}

/// A number of positions, as a constant of the program.
pub(super) fn count(positions: usize) -> Tensor {
    Tensor::constant(Scalar::new(i32::try_from(positions).unwrap_or(i32::MAX)))
}
