//! Sorts rows by their group into tiles of one height, so that a product with each row's own matrix has static shapes.

use crate::nn::runs;
use crate::{DType, Tensor};

/// Where each row lies among some tiles. All the rows of a tile have one group.
pub struct Tiles {
    /// The group of each tile.
    pub groups: Tensor,
    height: usize,
    /// Unless each row is a tile, in the order that they came.
    order: Option<Order>,
}

struct Order {
    /// For each row, its place in the tiles.
    places: Tensor,
    /// For each place, its row. That of padding is negative.
    rows: Tensor,
}

impl Tiles {
    /// Tiles for rows whose groups are these integers, below `count`. There are enough for any such choice.
    #[track_caller]
    pub fn new(groups: &Tensor, count: usize, height: usize) -> Tiles {
        let (rows, all) = (groups.numel(), Tensor::arange(count, DType::I32));
        // Taking from a count checks the groups as any other indices.
        let groups = all.take(groups, 0).reshape([rows]);
        // So few rows seldom share a matrix.
        if height == 1 && 2 * rows <= count {
            return Tiles { groups, height, order: None };
        }
        let so_far = groups.unsqueeze(1).eq(all).cast(DType::I32).cumsum(0);
        let lengths = (so_far.index(-1) + (height as i32 - 1)) / height as i32;
        let ends = lengths.cumsum(0);
        let places = (&ends - lengths) * height as i32 + so_far - 1;
        let places = places.take_along_axis(&groups.unsqueeze(1).clamped(), 1).squeeze(1);

        let tiles = (rows + count.min(rows) * (height - 1)) / height;
        let rows = Tensor::full([tiles * height], -1).at(places.clamped()).set(Tensor::arange(rows, DType::I32));
        // Spare tiles take the last matrix that was chosen, which is still in cache.
        Tiles { groups: runs(&ends, tiles).minimum(groups.max(0)), height, order: Some(Order { places, rows }) }
    }

    /// From `(rows / copies, features)`, of which each stands for so many `copies` in a row, to `(tiles, height, features)`.
    pub fn fill(&self, x: &Tensor, copies: usize) -> Tensor {
        let rows = match &self.order {
            // Any padding but zeros could bring a NaN to the gradient of a matrix that its row never chose.
            Some(Order { rows, .. }) => rows.unsqueeze(1).lt(0).select(0, x.take(&(rows / copies as i32).clamped(), 0)),
            None => x.repeat(copies, 0),
        };
        rows.reshape([self.groups.numel(), self.height, x.size(1)])
    }

    /// From `(tiles, height, features)` to `(rows, features)`.
    pub fn rows(&self, tiles: &Tensor) -> Tensor {
        let rows = tiles.reshape([tiles.size(0) * self.height, tiles.size(2)]);
        self.order.iter().fold(rows, |rows, order| rows.take(&order.places.clamped(), 0))
    }
}
