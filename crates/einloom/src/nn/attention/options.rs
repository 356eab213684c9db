//! What attention may look at, and how it scores it.

use super::OP;
use crate::error::require;
use crate::{DType, Tensor};

/// What [`attention`](super::attention) may look at, and how it scores it. By default every query sees every key.
///
/// A query sees a key only if every option allows it.
#[derive(Clone, Debug, Default)]
pub struct AttentionOptions {
    pub(super) mask: Option<Tensor>,
    pub(super) bias: Option<Tensor>,
    pub(super) sinks: Option<Tensor>,
    pub(super) segments: Option<[Tensor; 2]>,
    pub(super) position: Option<Tensor>,
    pub(super) pages: Option<Tensor>,
    pub(super) counts: Option<Tensor>,
    pub(super) blocks: Option<Blocks>,
    /// Where the queries and the keys stand, unless they count up from the position and from zero. Both broadcast to the scores.
    pub(super) places: Option<[Tensor; 2]>,
    pub(super) rules: Rules,
}

/// The pattern, and the queries and the keys in a block.
#[derive(Clone, Debug)]
pub(super) struct Blocks {
    pub pattern: Tensor,
    pub sizes: [usize; 2],
}

/// The options that are not tensors.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Rules {
    pub causal: bool,
    pub window: Option<usize>,
    pub scale: Option<f64>,
    pub soft_cap: Option<f64>,
}

impl AttentionOptions {
    /// The defaults.
    pub fn new() -> AttentionOptions {
        AttentionOptions::default()
    }

    /// Lets a query see a key only where these bools, which broadcast to `(..., queries, keys)`, are true.
    pub fn mask(self, mask: &Tensor) -> AttentionOptions {
        AttentionOptions { mask: Some(mask.clone()), ..self }
    }

    /// Adds these numbers, which broadcast to `(..., queries, keys)`, to the scaled scores.
    pub fn bias(self, bias: &Tensor) -> AttentionOptions {
        AttentionOptions { bias: Some(bias.clone()), ..self }
    }

    /// Lets a query see only the keys up to its own position.
    pub fn causal(self) -> AttentionOptions {
        AttentionOptions { rules: Rules { causal: true, ..self.rules }, ..self }
    }

    /// Lets a query see only the keys that are fewer than `width` positions from it. With [`causal`](Self::causal),
    /// those are the last `width`, its own included.
    #[doc(alias = "sliding_window")]
    #[track_caller]
    pub fn window(self, width: usize) -> AttentionOptions {
        require!(OP, width > 0, "a window must be at least 1 wide");
        // No sequence is this long, and a position may be added to it.
        let width = width.min(1 << 30);
        AttentionOptions { rules: Rules { window: Some(width), ..self.rules }, ..self }
    }

    /// Multiplies the scores by this, rather than by `1 / sqrt(features)`.
    pub fn scale(self, scale: f64) -> AttentionOptions {
        AttentionOptions { rules: Rules { scale: Some(scale), ..self.rules }, ..self }
    }

    /// Replaces each scaled score by `cap * tanh(score / cap)`, before any bias is added.
    #[track_caller]
    pub fn soft_cap(self, cap: f64) -> AttentionOptions {
        require!(OP, cap > 0.0 && cap.is_finite(), "a soft cap must be positive and finite, not {cap}");
        AttentionOptions { rules: Rules { soft_cap: Some(cap), ..self.rules }, ..self }
    }

    /// Gives every query one more key, with this score and a value of zero. The scores broadcast to the leading axes
    /// `(...)`, so a vector has one for each head.
    pub fn sinks(self, scores: &Tensor) -> AttentionOptions {
        AttentionOptions { sinks: Some(scores.clone()), ..self }
    }

    /// Lets a query see only the keys with its own id, which keeps packed sequences apart. The ids are
    /// `(batch..., queries)` and `(batch..., keys)`, where `batch` is the first of the leading axes, or none of them.
    pub fn segments(self, queries: &Tensor, keys: &Tensor) -> AttentionOptions {
        AttentionOptions { segments: Some([queries.clone(), keys.clone()]), ..self }
    }

    /// Stands the first query at this position among the keys, and hides the keys after the last query, as those of a
    /// cache that are not written yet. It is an `i32` scalar, or has the first of the leading axes: `(batch)`.
    ///
    /// The work follows the position, and a new one compiles nothing. Where the queries do not all lie among the keys,
    /// the result is NaN; the checked mode makes that an error.
    #[track_caller]
    pub fn position(self, position: &Tensor) -> AttentionOptions {
        require!(OP, position.dtype() == DType::I32, "a position must be i32, not {}", position.ty());
        AttentionOptions { position: Some(position.clone()), ..self }
    }

    /// Takes keys and values from pools of `(pages, heads, positions in a page, features)`. Each row of `table`, which
    /// is `i32` of `(batch, entries)`, lists the pages of one sequence in order.
    ///
    /// Entries past the last query may hold anything. If an earlier one is not in the pool, that sequence gives NaN.
    #[track_caller]
    pub fn pages(self, table: &Tensor) -> AttentionOptions {
        let is_table = table.dtype() == DType::I32 && table.rank() == 2;
        require!(OP, is_table, "a table of pages must be i32 of (batch, entries), not {}", table.ty());
        AttentionOptions { pages: Some(table.clone()), ..self }
    }

    /// Packs the queries of several sequences end to end, as `(heads, tokens, features)`, so that prompts and single steps share
    /// a call. `counts` is `i32` of `(batch)`, and says how many each sequence has. Tokens past their sum are padding, and give zeros.
    ///
    /// It goes with [`causal`](Self::causal), [`pages`](Self::pages) and a [`position`](Self::position) for each sequence. The
    /// work follows the counts, and new ones compile nothing.
    #[doc(alias = "ragged_paged_attention", alias = "varlen")]
    #[track_caller]
    pub fn ragged(self, counts: &Tensor) -> AttentionOptions {
        let is_vector = counts.dtype() == DType::I32 && counts.rank() == 1;
        require!(OP, is_vector, "the counts of ragged queries must be i32 of (batch), not {}", counts.ty());
        AttentionOptions { counts: Some(counts.clone()), ..self }
    }

    /// Cuts the scores into blocks of so many queries and keys, and lets a query see only those where `pattern` is true. That
    /// broadcasts to `(..., blocks of queries, blocks of keys)`, and may have as few heads as the keys. The last blocks may be short.
    ///
    /// The work follows the blocks that are kept, in the gradient too, and a new pattern compiles nothing.
    #[doc(alias = "block_sparse", alias = "block_mask")]
    #[track_caller]
    pub fn blocks(self, pattern: &Tensor, sizes: [usize; 2]) -> AttentionOptions {
        require!(OP, pattern.dtype() == DType::Bool, "a pattern of blocks holds bools, not {}", pattern.ty());
        require!(OP, !sizes.contains(&0), "a block needs a query and a key, not {sizes:?}");
        AttentionOptions { blocks: Some(Blocks { pattern: pattern.clone(), sizes }), ..self }
    }

    /// Panics if any option that holds tensors is set, but for those that `kind` of attention `takes`.
    #[track_caller]
    pub(super) fn require_only(&self, kind: &str, takes: &[&str]) {
        let given = [
            ("mask", self.mask.is_some()),
            ("bias", self.bias.is_some()),
            ("sinks", self.sinks.is_some()),
            ("segments", self.segments.is_some()),
            ("position", self.position.is_some()),
            ("pages", self.pages.is_some()),
            ("ragged", self.counts.is_some()),
            ("blocks", self.blocks.is_some()),
        ];
        for (option, is_set) in given {
            require!(OP, !is_set || takes.contains(&option), "{kind} attention does not take the option `{option}`");
        }
    }
}
