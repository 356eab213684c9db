//! Lays a pattern out for products. Rows of about one length make a dense *band*, so that a product is a gather and a sum for
//! each band, and needs no scatter.
//!
//! Files hold values in this order, so it is part of their format.

use std::collections::BTreeMap;

use super::NAME;
use crate::Tensor;
use crate::ops::trailed;

/// Rows up to this length have a band of their own length, which lies by columns, with a row in each lane.
const NARROW: usize = 16;
/// Wider bands hold whole vectors, and there are up to so many widths for each doubling.
const VECTOR: usize = 8;
const WIDTHS_PER_OCTAVE: usize = 4;
/// A single band need not put its rows back in order, which is worth one slot of padding for so many entries.
const ENTRIES_PER_PADDING: usize = 8;

/// The slot of padding has this for its column, and for whatever else it lacks.
pub const NONE: i32 = -1;

pub struct Bands {
    bands: Vec<Band>,
    /// Each row's place among those of the bands, end to end.
    places: Tensor,
    /// Each row's first slot, and the step to its next.
    runs: Vec<[i32; 2]>,
    pub slots: usize,
}

struct Band {
    first_slot: usize,
    rows: Tensor,
    /// A matrix of the rows' columns, which lie along the axis `along`.
    columns: Tensor,
    along: isize,
    is_padded: bool,
}

impl Bands {
    /// The bands of rows with these columns, narrowest first.
    pub fn new<'a>(rows: usize, columns_of: impl Fn(usize) -> &'a [i32]) -> Bands {
        let lengths = (0..rows).map(|row| columns_of(row).len());
        let (entries, longest) = (lengths.clone().sum::<usize>(), lengths.clone().max().unwrap_or(0));
        let is_even = longest * rows <= entries + entries / ENTRIES_PER_PADDING;
        let mut by_width = BTreeMap::<usize, Vec<i32>>::new();
        lengths.zip(0..).for_each(|(length, row)| {
            by_width.entry(if is_even { longest } else { width(length) }).or_default().push(row)
        });

        let (mut places, mut runs, mut placed, mut slots) = (vec![0; rows], vec![[0; 2]; rows], 0, 0);
        let band = |(width, rows): (usize, Vec<i32>)| {
            let (shape, along, [apart, step]) = if width <= NARROW {
                ([width, rows.len()], 0, [1, rows.len()])
            } else {
                ([rows.len(), width], 1, [width, 1])
            };
            let (first_slot, mut columns) = (slots, vec![NONE; rows.len() * width]);
            for (at, row) in rows.iter().map(|&row| row as usize).enumerate() {
                (places[row], runs[row]) = (placed + at as i32, [(first_slot + at * apart) as i32, step as i32]);
                columns_of(row).iter().enumerate().for_each(|(nth, &column)| columns[at * apart + nth * step] = column);
            }
            (placed, slots) = (placed + rows.len() as i32, slots + columns.len());
            let (is_padded, columns) = (columns.contains(&NONE), Tensor::from_slice(shape, &columns));
            Band { first_slot, rows: rows.into(), columns, along, is_padded }
        };
        let bands = by_width.into_iter().map(band).collect();
        Bands { bands, places: places.into(), runs, slots }
    }

    /// The slot of a row's `nth` entry.
    pub fn slot(&self, row: i32, nth: i32) -> i32 {
        let [first, step] = self.runs[row as usize];
        first + nth * step
    }

    /// The product of the matrix that has these `slots` with `x`.
    pub fn times(&self, slots: &Tensor, x: &Tensor) -> Tensor {
        let rows = self.bands.iter().map(|band| {
            let values = slots.narrow(0, band.first_slot, band.columns.numel()).reshape(band.columns.shape());
            // Both factors are zeroed, or a derivative would meet what the padding points at.
            let terms = band.unpadded(x.rows_at(NAME, &band.columns));
            (trailed(&band.unpadded(values), terms.rank()) * terms).sum(band.along)
        });
        let rows = Tensor::concatenate(rows.chain([x.narrow(0, 0, 0)]), 0);
        if self.bands.len() > 1 { rows.rows_at(NAME, &self.places) } else { rows }
    }

    /// In each slot, the sum of the products of its row of `left` with its column's row of `right`.
    pub fn sampled(&self, left: &Tensor, right: &Tensor) -> Tensor {
        let features = Vec::from_iter(2..=left.rank() as isize);
        let slots = self.bands.iter().map(|band| {
            let rows = left.rows_at(NAME, &band.rows).unsqueeze(band.along);
            band.unpadded((rows * band.unpadded(right.rows_at(NAME, &band.columns))).sum(&features[..])).flatten(0)
        });
        Tensor::concatenate(slots.chain([Tensor::zeros([0], left.dtype())]), 0)
    }
}

impl Band {
    /// `x`, whose first two axes are those of the columns, with zeros for the padding.
    fn unpadded(&self, x: Tensor) -> Tensor {
        if self.is_padded { trailed(&self.columns, x.rank()).eq(NONE).select(x.literal(0.0), &x) } else { x }
    }
}

fn width(length: usize) -> usize {
    match length {
        ..=NARROW => length,
        _ => length.next_multiple_of(VECTOR.max((1 << length.ilog2()) / WIDTHS_PER_OCTAVE)),
    }
}

/// The elements of a vector at these indices, with zero for [`NONE`].
pub fn rows_or_zeros(x: &Tensor, indices: &Tensor) -> Tensor {
    indices.eq(NONE).select(x.literal(0.0), x.rows_at(NAME, indices))
}
