//! Native sparse attention, as Yuan and others gave it in 2025.

use super::operands::{Operands, count};
use super::{AttentionOptions, Layout, OP, attention, mixed};
use crate::error::{CallerLine, require};
use crate::{DType, Shape, Tensor, Window};

/// A query always selects its own block and the one before, as well as the first.
const LOCAL_BLOCKS: usize = 2;

/// Causal attention in three branches: to *compressed* keys, each of which stands for a run of them; to the blocks of keys
/// that this *selects* as the weightiest; and to a *window* of the latest. The defaults are the paper's.
///
/// Queries are `(..., heads, steps, features)`. Heads that share their keys share their selection, which has no gradient. Of
/// the options, it takes a scale, a soft cap and a position.
///
/// ```
/// # use einloom::prelude::*;
/// use einloom::nn::{AttentionOptions, NativeSparse};
///
/// let sparse = NativeSparse::new().compression(8, 4).selection(8, 3).window(16);
/// let (queries, keys) = (Tensor::ones([4, 100, 8], DType::F32), Tensor::ones([1, 100, 8], DType::F32));
/// let gates = Tensor::full([4, 100, 3], 0.5_f32);
/// assert!(sparse.attend(&queries, &keys, &keys, &gates, &AttentionOptions::new()).has_shape([4, 100, 8]));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(alias = "NSA", alias = "native_sparse_attention")]
pub struct NativeSparse {
    run: usize,
    stride: usize,
    block: usize,
    selected: usize,
    window: usize,
}

impl Default for NativeSparse {
    fn default() -> NativeSparse {
        NativeSparse { run: 32, stride: 16, block: 64, selected: 16, window: 512 }
    }
}

impl NativeSparse {
    /// Runs of 32 keys every 16, 16 blocks of 64, and a window of 512.
    pub fn new() -> NativeSparse {
        NativeSparse::default()
    }

    /// Compresses runs of this `length`, which start `stride` apart. The stride must divide the length, and a selected block.
    pub fn compression(self, length: usize, stride: usize) -> NativeSparse {
        NativeSparse { run: length, stride, ..self }
    }

    /// Selects so many `blocks` of this `length`, among which are the first, a query's own, and the one before that.
    pub fn selection(self, length: usize, blocks: usize) -> NativeSparse {
        NativeSparse { block: length, selected: blocks, ..self }
    }

    /// Lets the third branch see so many keys, a query's own included.
    pub fn window(self, width: usize) -> NativeSparse {
        NativeSparse { window: width, ..self }
    }

    /// The sum of the [`branches`](Self::branches) under `gates`, of `(..., heads, steps, 3)`. All of them read these keys and
    /// values, which are [compressed](Self::compress) by means.
    #[track_caller]
    pub fn attend(
        &self,
        queries: &Tensor,
        keys: &Tensor,
        values: &Tensor,
        gates: &Tensor,
        options: &AttentionOptions,
    ) -> Tensor {
        let due = Shape::from([queries.shape().split_last().map_or(&[][..], |(_, steps)| steps), &[3]].concat());
        let fit = gates.shape().last() == Some(&3) && gates.shape().can_broadcast(&due);
        require!(OP, fit, "the gates must be {due}, not {}", gates.shape());
        let (_line, compressed) = (CallerLine::hold(), [self.compress(keys), self.compress(values)]);
        let branches = self.branches(queries, [compressed.each_ref(), [keys, values], [keys, values]], options);
        let gated = branches.into_iter().zip(gates.chunk::<3>(-1)).map(|(branch, gate)| branch * gate);
        gated.reduce(|sum, branch| sum + branch).expect("there are three")
    }

    /// The mean of each whole run of the steps of `x`: `(..., runs, features)`.
    #[track_caller]
    pub fn compress(&self, x: &Tensor) -> Tensor {
        self.check();
        require!(OP, x.rank() >= 2, "keys and values must be (..., steps, features), not {}", x.shape());
        let (batch, runs) = (&x.shape()[..x.rank() - 2], self.runs(x.size(-2)));
        if runs == 0 {
            return x.narrow(-2, 0, 0);
        }
        let image = x.reshape([batch.iter().product(), 1, x.size(-2), x.size(-1)]);
        image
            .avg_pool(&Window::new([self.run, 1]).stride([self.stride, 1]))
            .reshape([batch, &[runs, x.size(-1)]].concat())
    }

    /// The compressed, the selected and the windowed attention, each to keys and values of its own. The first pair has a row
    /// for each whole run, which a learnt convolution may make, and a query sees a run once that has ended.
    #[track_caller]
    pub fn branches(&self, queries: &Tensor, pairs: [[&Tensor; 2]; 3], options: &AttentionOptions) -> [Tensor; 3] {
        let _line = CallerLine::hold();
        self.check();
        options.require_only("native sparse", &["position"]);
        require!(OP, options.rules.window.is_none(), "native sparse attention has a window of its own");
        let [compressed, selected, windowed] = pairs.map(|[keys, values]| [queries, keys, values]);
        let [coarse, fine] = [compressed, selected].map(|operands| Layout::of(operands.map(Tensor::shape)));
        let (runs, given) = (self.runs(fine.keys), coarse.keys);
        require!(OP, given == runs, "{} keys are compressed to {runs}, not {given}", fine.keys);

        let causal = options.clone().causal();
        let positions = options.positions(queries).unsqueeze(-1);
        let run_ends = Tensor::arange(runs, DType::I32) * count(self.stride) + count(self.run - 1);
        let by_runs = AttentionOptions { places: Some([positions, run_ends]), ..causal.clone() };
        let pattern = self.select(&Operands::new(&coarse, compressed, &by_runs), fine.keys.div_ceil(self.block));
        let attend = |[queries, keys, values]: [&Tensor; 3], options| attention(queries, keys, values, &options);
        [
            mixed(compressed, &by_runs),
            attend(selected, causal.clone().blocks(&pattern, [1, self.block])),
            attend(windowed, causal.window(self.window)),
        ]
    }

    /// Which of so many blocks each query selects: `(..., shared heads, queries, blocks)`.
    fn select(&self, compressed: &Operands, blocks: usize) -> Tensor {
        let attended = compressed.partial();
        let weights = ((compressed.scores() - attended.shift()).exp() / attended.total).detach().sum(-3);
        // A run lends its weight to each stride of keys that it covers, and a block has that of its strides.
        let (per_run, per_block) = (self.run / self.stride, self.block / self.stride);
        let (strides, leading) = (blocks * per_block, &weights.shape()[..weights.rank() - 1]);
        let padded = weights.pad(&[(per_run - 1, strides - weights.size(-1))], 0);
        let lent =
            (1..per_run).fold(padded.narrow(-1, 0, strides), |sum, shift| sum + padded.narrow(-1, shift, strides));
        let weights = lent.reshape([leading, &[blocks, per_block]].concat()).sum(-1);

        let block = Tensor::arange(blocks, DType::I32);
        let behind = compressed.places()[0].squeeze(-3) / count(self.block) - &block;
        let is_fixed = block.eq(0) | behind.lt(count(LOCAL_BLOCKS));
        let ranked = behind.lt(0).select(f64::NEG_INFINITY, is_fixed.select(f64::INFINITY, weights));
        let (_, chosen) = ranked.top_k(self.selected.min(blocks), -1);
        chosen.unsqueeze(-1).eq(block).any(-2)
    }

    /// The whole runs among so many keys.
    fn runs(&self, keys: usize) -> usize {
        keys.checked_sub(self.run).map_or(0, |rest| rest / self.stride + 1)
    }

    #[track_caller]
    fn check(&self) {
        let NativeSparse { run, stride, block, selected, .. } = *self;
        let divides = [run, block].iter().all(|&length| length > 0 && length.is_multiple_of(stride));
        require!(OP, divides, "a stride of {stride} must divide runs of {run} and blocks of {block}");
        require!(
            OP,
            selected > LOCAL_BLOCKS,
            "{selected} blocks are fewer than the {} that are always selected",
            LOCAL_BLOCKS + 1
        );
    }
}
