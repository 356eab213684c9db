//! Lays a pattern out for products. Rows of about one length make a dense *band*, so that a product is a gather and a sum for
//! each band, and needs no scatter.
//!
//! Files hold values in this order, so it is part of their format.

use std::collections::BTreeMap;

use super::NAME;
use crate::Tensor;
use crate::nn::trailed;

/// Rows up to this length have no padding.
const EXACT_WIDTH: usize = 16;
/// Wider bands hold whole vectors, and there are up to so many widths for each doubling.
const VECTOR: usize = 8;
const WIDTHS_PER_OCTAVE: usize = 4;

/// The slot of padding has this for its column, and for whatever else it lacks.
pub const NONE: i32 = -1;

pub struct Bands {
    pub bands: Vec<Band>,
    /// Each row's place among those of the bands, end to end.
    places: Tensor,
    /// Each row's first slot.
    pub first_slots: Vec<i32>,
    pub slots: usize,
}

pub struct Band {
    first_slot: usize,
    pub rows: Tensor,
    /// Of `(rows, width)`.
    pub columns: Tensor,
    is_padded: bool,
}

impl Bands {
    /// The bands of rows with these columns, narrowest first.
    pub fn new<'a>(rows: usize, columns_of: impl Fn(usize) -> &'a [i32]) -> Bands {
        let mut by_width = BTreeMap::<usize, Vec<i32>>::new();
        (0..rows).for_each(|row| by_width.entry(width(columns_of(row).len())).or_default().push(row as i32));
        let (mut places, mut first_slots, mut placed, mut slots) = (vec![0; rows], vec![0; rows], 0, 0);
        let band = |(width, rows): (usize, Vec<i32>)| {
            let (first_slot, mut columns) = (slots, Vec::with_capacity(rows.len() * width));
            for row in rows.iter().map(|&row| row as usize) {
                (places[row], first_slots[row]) = (placed, slots as i32);
                (placed, slots) = (placed + 1, slots + width);
                columns.extend(columns_of(row));
                columns.resize(slots - first_slot, NONE);
            }
            let (is_padded, columns) = (columns.contains(&NONE), Tensor::from_slice([rows.len(), width], &columns));
            Band { first_slot, rows: rows.into(), columns, is_padded }
        };
        let bands = by_width.into_iter().map(band).collect();
        Bands { bands, places: places.into(), first_slots, slots }
    }

    /// The rows that each band gives, in the matrix's order. There must be a band.
    pub fn in_order(&self, rows_of: impl Fn(&Band) -> Tensor) -> Tensor {
        match &self.bands[..] {
            [only] => rows_of(only),
            bands => Tensor::concatenate(Vec::from_iter(bands.iter().map(rows_of)), 0).rows_at(NAME, &self.places),
        }
    }
}

impl Band {
    /// Its part of a matrix's slots, as `(rows, width)`.
    pub fn part(&self, slots: &Tensor) -> Tensor {
        slots.narrow(0, self.first_slot, self.columns.numel()).reshape(self.columns.shape())
    }

    /// `x`, of `(rows, width, ...)`, with zeros for the padding.
    pub fn unpadded(&self, x: Tensor) -> Tensor {
        if self.is_padded { trailed(&self.columns, x.rank()).eq(NONE).select(x.literal(0.0), &x) } else { x }
    }
}

fn width(length: usize) -> usize {
    match length {
        ..=EXACT_WIDTH => length,
        _ => length.next_multiple_of(VECTOR.max((1 << length.ilog2()) / WIDTHS_PER_OCTAVE)),
    }
}

/// The elements of a vector at these indices, with zero for [`NONE`].
pub fn rows_or_zeros(x: &Tensor, indices: &Tensor) -> Tensor {
    indices.eq(NONE).select(x.literal(0.0), x.rows_at(NAME, indices))
}
