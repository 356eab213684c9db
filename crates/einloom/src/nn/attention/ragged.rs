//! Attention for the queries of several sequences, which lie end to end, to keys in pages.
//!
//! A sequence with a single query attends alone. The others' queries go in tiles of one height, of which there are enough for
//! any counts. Spare rows stand before the first key, so they see none, and cost little.

use super::operands::count;
use super::placement::Placement;
use super::{AttentionOptions, OP, mixed, require_leading};
use crate::error::{CallerLine, misuse, require};
use crate::nn::runs;
use crate::ops::{merged, trailed};
use crate::{DType, Tensor};

/// The rows of scores, over all the heads of a group, that share a pass over the keys.
const TILE_ROWS: usize = 48;

/// Whose each token is, and where it stands.
struct Tokens {
    /// Each token's sequence. That of padding is one past the last.
    owners: Tensor,
    positions: Tensor,
    /// For each sequence, how many tokens it has, where they end, and the position of the first.
    counts: Tensor,
    ends: Tensor,
    first: Tensor,
}

impl Tokens {
    /// So many tokens, if the options are for ragged ones.
    #[track_caller]
    fn of(options: &AttentionOptions, tokens: usize) -> Option<Tokens> {
        let counts = options.counts.as_ref()?;
        options.require_only("ragged", &["ragged", "position", "pages", "sinks"]);
        let (Some(first), Some(table), true) = (&options.position, &options.pages, options.rules.causal) else {
            misuse(OP, "ragged attention needs the options `causal`, `position` and `pages`");
        };
        let (batch, agree) = (counts.shape(), first.has_same_shape(counts) && table.size(0) == counts.numel());
        require!(
            OP,
            agree,
            "counts of {batch} do not match positions of {} and a table of {}",
            first.shape(),
            table.shape()
        );
        require!(OP, counts.numel() > 0, "ragged attention needs a sequence");

        let all = 0..=tokens as i64;
        let counts = counts.within("attention: a count of ragged queries", all.clone());
        let ends = counts.cumsum(0).within("attention: the sum of the counts of ragged queries", all);
        let (token, owners) = (Tensor::arange(tokens, DType::I32), runs(&ends, tokens));
        let positions = token + (first + &counts - &ends).take(&owners.clamped(), 0);
        Some(Tokens {
            positions: owners.lt(count(counts.numel())).select(positions, 0),
            owners,
            counts,
            ends,
            first: first.clone(),
        })
    }
}

impl AttentionOptions {
    /// The positions of the steps of `x`, of `(..., steps, features)`, shaped to broadcast to `(..., steps)`.
    #[track_caller]
    pub(in crate::nn) fn positions(&self, x: &Tensor) -> Tensor {
        if let Some(tokens) = Tokens::of(self, x.size(-2)) {
            return tokens.positions;
        }
        let steps = Tensor::arange(x.size(-2), DType::I32);
        let Some(first) = &self.position else { return steps };
        require_leading("position", first.shape(), &x.shape()[..x.rank() - 2]);
        trailed(first, x.rank() - 1) + steps
    }
}

/// The tiles of the sequences that have several tokens. A sequence's tiles go from its last token to its first, so that no
/// spare row stands beyond what is written.
struct Tiling {
    height: usize,
    /// For each sequence, its first tile.
    first_tiles: Tensor,
    /// For each tile, its sequence, and how many tokens of that are left for it and the tiles after it.
    owners: Tensor,
    left: Tensor,
}

impl Tiling {
    fn new(counts: &Tensor, tokens: usize, height: usize) -> Tiling {
        let needed = counts.eq(1).select(0, (counts + count(height - 1)) / count(height));
        let ends = needed.cumsum(0);
        let first_tiles = &ends - needed;

        // Each of these sequences has at least two tokens, and wastes less than a tile.
        let sequences = counts.numel();
        let tiles = (tokens + sequences.min(tokens / 2) * (height - 1)) / height;
        let owners = runs(&ends, tiles);
        let [first_tile, total] = [&first_tiles, counts].map(|x| x.take(&owners.clamped(), 0));
        let taken = (Tensor::arange(tiles, DType::I32) - first_tile) * count(height);
        let left = owners.lt(count(sequences)).select(total - taken, 0);
        Tiling { height, first_tiles, owners, left }
    }

    /// Each token's row among those of all the tiles.
    fn rows(&self, Tokens { owners, ends, .. }: &Tokens) -> Tensor {
        let [first_tile, end] = [&self.first_tiles, ends].map(|x| x.take(&owners.clamped(), 0));
        let (later_tokens, height) = (end - Tensor::arange(owners.numel(), DType::I32) - 1, count(self.height));
        let (tile, later_rows) = (first_tile + &later_tokens / &height, later_tokens % &height);
        (tile + 1) * height - later_rows - 1
    }
}

pub(super) struct Ragged<'a> {
    options: &'a AttentionOptions,
    table: &'a Tensor,
    tokens: Tokens,
    /// Whether each token is padding, and whether there is a place for all those of its sequence.
    is_padding: Tensor,
    fits: Tensor,
}

impl<'a> Ragged<'a> {
    /// The queries' places in `pool`, if the options are for ragged ones.
    #[track_caller]
    pub fn of(options: &'a AttentionOptions, queries: &Tensor, pool: &Tensor) -> Option<Ragged<'a>> {
        options.counts.as_ref()?;
        let is_packed = matches!(queries.shape()[..], [_, _, _] | [1, _, _, _]);
        require!(OP, is_packed, "ragged queries must be (heads, tokens, features), not {}", queries.shape());
        let (tokens, table) = (Tokens::of(options, queries.size(-2))?, options.pages.as_ref()?);
        let at_last = options.clone().position(&tokens.counts.gt(0).select(&tokens.first + &tokens.counts - 1, 0));
        let fits = Placement::of(&at_last, 1, pool)?.fits & tokens.first.ge(0);
        let (is_padding, fits) = (tokens.owners.eq(count(table.size(0))), fits.take(&tokens.owners.clamped(), 0));
        Some(Ragged { options, table, tokens, is_padding, fits })
    }

    /// Options under which each token is a sequence of one step, which does not fit unless it is to be written.
    pub fn apart(&self) -> AttentionOptions {
        let is_written = &self.fits & !&self.is_padding;
        let table = is_written.unsqueeze(1).select(self.table.take(&self.tokens.owners.clamped(), 0), -1);
        AttentionOptions::new().pages(&table).position(&is_written.select(&self.tokens.positions, 0))
    }

    #[track_caller]
    pub fn attend(&self, queries: &Tensor, keys: &Tensor, values: &Tensor) -> Tensor {
        let (_line, Tokens { owners, counts, .. }) = (CallerLine::hold(), &self.tokens);
        let (tokens, heads) = (queries.size(-2), queries.size(-3));
        let shape = [&queries.shape()[..queries.rank() - 1], &[values.size(-1)]].concat();
        if tokens == 0 {
            return Tensor::zeros(shape, queries.widened().1);
        }
        let operands = [&queries.reshape([heads, tokens, queries.size(-1)]), keys, values];

        let (is_single, sequences) = (counts.eq(1), Tensor::arange(counts.numel(), DType::I32));
        let singles = self.in_tiles(operands, &sequences, &is_single.cast(DType::I32), 1);

        let tiling = Tiling::new(counts, tokens, (TILE_ROWS * keys.size(1) / heads.max(1)).clamp(1, tokens));
        let tiled = self.in_tiles(operands, &tiling.owners, &tiling.left, tiling.height);

        let (is_single, rows) = (is_single.take(&owners.clamped(), 0).unsqueeze(1), tiling.rows(&self.tokens));
        let means = is_single.select(singles.take(&owners.clamped(), 1), tiled.take(&rows.clamped(), 1));
        self.is_padding.unsqueeze(1).select(0, self.fits.unsqueeze(1).select(means, f64::NAN)).reshape(shape)
    }

    /// The attention of tiles of queries, as `(heads, tiles * height, outputs)`. Each has the last of the first so many tokens that
    /// are `left` of one of the `sequences`.
    fn in_tiles(
        &self,
        [queries, keys, values]: [&Tensor; 3],
        sequences: &Tensor,
        left: &Tensor,
        height: usize,
    ) -> Tensor {
        let (Tokens { counts, ends, first, .. }, sequences) = (&self.tokens, sequences.clamped());
        let [start, first] = [&(ends - counts), first].map(|x| x.take(&sequences, 0));
        let (before, row) = (left - count(height), Tensor::arange(height, DType::I32));
        let offsets = before.unsqueeze(1) + &row;
        let tiles = offsets.ge(0).unsqueeze(-1).select(queries.take(&(start.unsqueeze(1) + &offsets).clamped(), 1), 0);
        let position = left.gt(0).select(first + before, -(height as i32));
        let pages = Some(self.table.take(&sequences, 0));
        let options = AttentionOptions { position: Some(position), pages, ..self.options.clone() };
        merged(&mixed([&tiles.transpose(0, 1), keys, values], &options).transpose(0, 1), 1)
    }
}
