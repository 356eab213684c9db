//! Where the steps of a call lie among the stored keys, which may be in pages.

use einloom_graph::{Op, Program};

use super::operands::count;
use super::{AttentionOptions, OP, require_leading};
use crate::error::require;
use crate::ops::trailed;
use crate::{DType, Tensor};

pub(super) struct Placement<'a> {
    first: Tensor,
    table: Option<&'a Tensor>,
    /// Whether there is a place for every step: one bool, or one for each sequence.
    pub fits: Tensor,
}

impl<'a> Placement<'a> {
    /// The place of so many `steps` in `store`, unless the options name none.
    #[track_caller]
    pub fn of(options: &'a AttentionOptions, steps: usize, store: &Tensor) -> Option<Placement<'a>> {
        let table = options.pages.as_ref();
        if table.is_some() {
            require_pool(store);
        }
        let capacity = table.map_or(1, |table| table.size(1)) * store.size(-2);
        let (first, end, fits) = match &options.position {
            Some(first) => {
                require!(OP, steps <= capacity, "{steps} steps do not fit in {capacity} positions");
                let first = first.checked_indices("position", 0..=(capacity - steps) as i64);
                let (end, fits) = (&first + count(steps), first.ge(count(0)) & first.le(count(capacity - steps)));
                (first, end, fits)
            }
            None if table.is_some() => (count(0), count(capacity), Tensor::scalar(true)),
            None => return None,
        };
        let Some(table) = table else { return Some(Placement { first, table, fits }) };
        require_leading("position", first.shape(), &table.shape()[..1]);
        let unused = (Tensor::arange(table.size(1), DType::I32) * count(store.size(-2))).ge(trailed(&end, 2));
        let in_pool = table.ge(count(0)) & table.lt(count(store.size(0)));
        Some(Placement { first, table: Some(table), fits: fits & (unused | in_pool).all(-1) })
    }

    /// `store` with `steps` written along its last `axis` or the one before. A scatter skips what does not fit, so those sequences keep all that they had.
    #[track_caller]
    pub fn written(&self, store: &Tensor, steps: &Tensor, axis: isize) -> Tensor {
        let (mut axes, starts, windows) = match self.table {
            Some(table) => {
                let (length, batch) = (count(store.size(axis)), [table.size(0), steps.size(axis)]);
                let positions = (trailed(&self.first, 2) + Tensor::arange(batch[1], DType::I32)).broadcast_to(batch);
                let entries = positions.floor_div(&length).clamp(0, table.size(1) as i32 - 1);
                let pages = self.fits.unsqueeze(1).select(table.take_along_axis(&entries.clamped(), 1), -1);
                let windows = steps.moveaxis(axis, 1).unsqueeze(2).unsqueeze(axis);
                (vec![0], vec![pages, positions.floor_mod(length)], windows)
            }
            None => {
                // Each sequence that has a position of its own is a window of its own.
                let rank = if self.first.numel() == 1 { 0 } else { self.first.rank() };
                let (batch, rest) = steps.shape().split_at(rank);
                let counter = |axis| trailed(&Tensor::arange(batch[axis], DType::I32), rank - axis);
                let first = self.first.reshape(&self.first.shape()[..rank]);
                let starts = (0..rank).map(counter).chain([first]).map(|start| start.broadcast_to(batch));
                ((0..rank).collect(), starts.collect(), steps.reshape([batch, &vec![1; rank], rest].concat()))
            }
        };
        axes.push(store.axis(OP, axis));
        let scatter = Op::Scatter { axes: axes.into(), combiner: Program::replacement(store.dtype()) };
        store.apply(OP, scatter, &Vec::from_iter(starts.iter().chain([&windows.cast(store.dtype())])))
    }
}

/// The pages that `table` lists, end to end: `(batch, heads, positions, features)`.
#[track_caller]
pub(super) fn in_order(pool: &Tensor, table: &Tensor) -> Tensor {
    require_pool(pool);
    let [batch, entries, heads, length, features] =
        [table.size(0), table.size(1), pool.size(1), pool.size(2), pool.size(3)];
    let pages =
        pool.apply(OP, Op::Gather { axes: vec![0].into(), sizes: [1, heads, length, features].into() }, &[table]);
    pages.squeeze(2).transpose(1, 2).reshape([batch, heads, entries * length, features])
}

#[track_caller]
pub(super) fn require_pool(pool: &Tensor) {
    let is_pool = pool.rank() == 4 && pool.size(0) > 0;
    require!(OP, is_pool, "a pool must be (pages, heads, positions, features), with a page, not {}", pool.shape());
}
