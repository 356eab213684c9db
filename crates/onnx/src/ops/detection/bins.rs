//! Pooling the bins of boxes, given the cells that each bin reads along each axis.

use einloom::{DType, Tensor, Tree, checkpoint, ix, scan, switch};

/// Boxes, each in one image of a batch.
#[derive(Clone, Tree)]
pub(super) struct Boxes {
    /// `(boxes)`.
    pub images: Tensor,
    /// `(boxes, 2)`: the first row and column.
    pub starts: Tensor,
    /// `(boxes, 2)`: the height and the width of one bin.
    pub bins: Tensor,
}

impl Boxes {
    /// The start of each box along an axis, and the size of its bins, as `(boxes, 1, 1)`.
    pub fn along(&self, axis: usize) -> [Tensor; 2] {
        [&self.starts, &self.bins].map(|pairs| pairs.narrow(1, axis, 1).unsqueeze(2))
    }
}

/// What bins read along one axis. Each part broadcasts to `(boxes, bins, taps)`.
pub(super) struct Taps {
    pub cells: Tensor,
    pub weights: Tensor,
    /// A bin may need fewer taps than there is room for.
    pub is_used: Tensor,
}

/// What a bin makes of its weighted cells. Either gives zero if there are none.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fold {
    Sum,
    Max,
}

/// The bins of `(boxes, channels, rows, columns)`, from images of `(batch, height, width, channels)`.
pub(super) fn pool(x: &Tensor, boxes: &Boxes, [down, across]: [Taps; 2], fold: Fold) -> Tensor {
    // These broadcast to `(boxes, rows, columns, taps down, taps across)`.
    let (rows, columns) = (|part: &Tensor| part.unsqueeze([2, 4]), |part: &Tensor| part.unsqueeze([1, 3]));
    let (row, column) = (rows(&down.cells).cast(DType::I32), columns(&across.cells).cast(DType::I32));
    let weights = (rows(&down.weights) * columns(&across.weights)).cast(x.dtype()).unsqueeze(-1);
    let is_used = (rows(&down.is_used) & columns(&across.is_used)).unsqueeze(-1);
    let terms = x.index(ix![boxes.images.unsqueeze([1, 2, 3, 4]), row.clamped(), column.clamped()]) * weights;
    let pooled = match fold {
        Fold::Sum => is_used.select(terms, 0).sum([3, 4]),
        Fold::Max => is_used.any([3, 4]).select(is_used.select(terms, f64::NEG_INFINITY).max([3, 4]), 0),
    };
    pooled.moveaxis(-1, 1)
}

/// What `pool` gives with room for as many steps along an axis as a box's bins span cells, and `spare` more, but for
/// no more than the `most` that any can use.
///
/// That count depends on values, and shapes cannot. So the boxes take turns, and each chooses among powers of two.
pub(super) fn with_room(boxes: &Boxes, spare: f64, most: usize, pool: impl Fn(&Boxes, usize) -> Tensor) -> Tensor {
    if boxes.images.numel() == 0 {
        return pool(boxes, 1);
    }
    let rooms = Vec::from_iter((0..=most.next_power_of_two().ilog2()).map(|power| 1_usize << power));
    // Without the checkpoint, a gradient would keep the taps of the roomiest branch for every box.
    let pool_one = checkpoint(|one: &Boxes| {
        let needed = one.bins.max(0) + spare;
        let too_small = rooms[..rooms.len() - 1].iter().map(|&room| needed.gt(room as f64).cast(DType::I32));
        let choice = too_small.fold(Tensor::scalar(0), |count, more| count + more);
        let (pool, only) = (&pool, &one.map(|part| part.unsqueeze(0)));
        let branches = Vec::from_iter(rooms.iter().map(|&room| move || pool(only, room).squeeze(0)));
        switch(&choice.clamped(), &Vec::from_iter(branches.iter().map(|branch| branch as &dyn Fn() -> Tensor)))
    });
    scan(&(), boxes, |(), one| ((), pool_one(one))).1
}
