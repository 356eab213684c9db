//! What attention means, as plain ops. The compiler keeps its scores out of memory, and skips what its masks rule out.

use einloom_core::Scalar;
use einloom_graph::Part;

use super::options::Rules;
use super::{AttentionOptions, Layout, OP};
use crate::backend::precision;
use crate::nn::trailed;
use crate::{DType, Precision, Tensor, keep};

/// Keys and values are `(..., shared heads, keys, features)`. The others have one more axis, and line up with the
/// scores: `(..., shared heads, group, queries, keys)`.
pub(super) struct Operands {
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    bias: Option<Tensor>,
    sinks: Option<Tensor>,
    mask: Option<Tensor>,
    segments: Option<[Tensor; 2]>,
    /// The position of the first query, unless that is zero.
    first: Option<Tensor>,
    /// How many of the keys exist, unless all do.
    filled: Option<Tensor>,
    rules: Rules,
}

impl Operands {
    #[track_caller]
    pub fn new(layout: &Layout, [queries, keys, values]: [&Tensor; 3], options: &AttentionOptions) -> Operands {
        let (rank, group) = (layout.leading.rank() + 2, layout.group);
        let (heads, batch) = layout.leading.split_last().map_or((1, &[][..]), |(&heads, batch)| (heads, batch));
        let grouped = |x: &Tensor| {
            let shape = [&vec![1; rank.max(3) - x.rank()], &x.shape()[..]].concat();
            let (batch, [own, matrix @ ..]) = shape.split_at(batch.len()) else { unreachable!("there are heads") };
            x.reshape([batch, &if *own == heads { [heads / group, group] } else { [1, 1] }, matrix].concat())
        };
        let shared = |x: &Tensor| x.broadcast_to([batch, &[heads / group, x.size(-2), x.size(-1)]].concat());
        let along_rows = |ids: &Tensor| {
            let shape = [&ids.shape()[..ids.rank() - 1], &vec![1; rank - 1 - ids.rank()], &[ids.size(-1), 1]];
            grouped(&ids.reshape(shape.concat()))
        };
        let first = options.position.as_ref().map(|position| grouped(&trailed(position, rank)));
        Operands {
            queries: grouped(&queries.broadcast_to(layout.with([layout.queries, queries.size(-1)]))),
            keys: shared(keys),
            values: shared(values),
            bias: options.bias.as_ref().map(grouped),
            sinks: options.sinks.as_ref().map(|sinks| grouped(&trailed(sinks, sinks.rank() + 2))),
            mask: options.mask.as_ref().map(grouped),
            segments: options.segments.as_ref().map(|[queries, keys]| [along_rows(queries), along_rows(keys).t()]),
            filled: first.as_ref().filter(|_| !options.rules.causal).map(|first| first + count(layout.queries)),
            first,
            rules: options.rules,
        }
    }

    /// The weighted means of the values. This is softmax, but for a row without a finite score, where that would give
    /// NaN, and it divides the means rather than the weights, of which there are more.
    #[track_caller]
    pub fn mixed(&self) -> Tensor {
        let scores = self.scores();
        let [never, zero, one] = [f64::NEG_INFINITY, 0.0, 1.0].map(|value| scores.literal(value));
        let sinks = self.sinks.as_ref().map(|sinks| sinks.cast(scores.dtype()));
        let peak = sinks.iter().fold(scores.peak(OP, keep(-1)), |peak, sinks| peak.maximum(sinks.detach()));
        let blind = peak.eq(&never);
        let shift = blind.select(zero, peak);
        let weights = (scores - &shift).exp();
        let total = sinks.iter().fold(weights.sum(keep(-1)), |total, sinks| total + (sinks - &shift).exp());
        let (batch, sparse) = (self.values.rank() - 2, self.hides().then_some(Part::Left));
        let (sums, total) =
            (weights.contract_sparse(OP, &self.values, batch, batch, sparse), blind.select(&one, total));
        // An ordered total shares its pass over the weights only if it is their first reader.
        if precision() == Precision::Ordered { one / total * sums } else { sums / total }
    }

    #[track_caller]
    fn scores(&self) -> Tensor {
        let (batch, features) = (self.keys.rank() - 2, self.keys.size(-1));
        let scale = self.rules.scale.unwrap_or((features.max(1) as f64).sqrt().recip());
        let products =
            self.queries.contract_sparse(OP, &self.keys, batch, batch + 1, self.hides().then_some(Part::Result));
        let masks = self.masks();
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

    /// Whether some query may not see some key. It then reads neither that key nor its value.
    fn hides(&self) -> bool {
        let given = [&self.bias, &self.mask, &self.filled].into_iter().any(Option::is_some);
        given || self.segments.is_some() || self.rules.causal || self.rules.window.is_some()
    }

    /// Bools that are all true where a query sees a key.
    fn masks(&self) -> Vec<Tensor> {
        let (queries, keys) = (self.queries.size(-2), self.keys.size(-2));
        let (query, key) = (Tensor::arange(queries, DType::I32).unsqueeze(1), Tensor::arange(keys, DType::I32));
        let query = self.first.iter().fold(query, |query, first| first + query);
        let mut masks = Vec::from_iter(self.mask.clone());
        masks.extend(
            self.bias
                .iter()
                .filter(|bias| bias.dtype().is_float())
                .map(|bias| bias.ne(bias.literal(f64::NEG_INFINITY))),
        );
        masks.extend(self.segments.iter().map(|[queries, keys]| queries.eq(keys)));
        masks.extend(self.filled.iter().map(|filled| key.lt(filled)));
        masks.extend(self.rules.window.map(|width| key.gt(&query - count(width))));
        masks.extend(match self.rules.causal {
            true => Some(key.le(&query)),
            false => self.rules.window.map(|width| (&key - count(width)).lt(&query)),
        });
        masks
    }
}

/// A number of positions, as a constant of the program.
pub(super) fn count(positions: usize) -> Tensor {
    Tensor::constant(Scalar::new(i32::try_from(positions).unwrap_or(i32::MAX)))
}
