//! Where a sparse matrix has its entries.

use std::fmt;
use std::sync::{Arc, OnceLock, Weak};

use super::bands::{Bands, NONE};
use crate::{Result, Tensor, jit};

type Product = Box<dyn Fn(&[Tensor; 2]) -> Result<Tensor> + Send + Sync>;

/// Compressed rows, whose columns ascend. Extents, entries and slots all fit in `i32`.
pub struct Pattern {
    pub shape: [usize; 2],
    /// Where each row's entries start, and where the last one's end.
    pub starts: Vec<i32>,
    pub columns: Vec<i32>,
    /// The CRC-32 of those three, which saved files hold.
    pub checksum: u32,
    pub bands: Arc<Bands>,
    product: Product,
    slots: OnceLock<Tensor>,
    sources: OnceLock<Tensor>,
    transposed: OnceLock<(Arc<Pattern>, Tensor)>,
    /// The same for a transpose, which does not keep its origin alive.
    origin: OnceLock<(Weak<Pattern>, Tensor)>,
}

impl Pattern {
    /// The pattern with an entry at each of these places, which may repeat, and the slot of each place.
    pub fn new(shape: [usize; 2], rows: &[i32], columns: &[i32]) -> (Pattern, Vec<i32>) {
        let mut ends = vec![0; shape[0] + 1];
        rows.iter().for_each(|&row| ends[row as usize + 1] += 1);
        (0..shape[0]).for_each(|row| ends[row + 1] += ends[row]);
        let mut by_rows = vec![(0, 0); rows.len()];
        for (given, (&row, &column)) in rows.iter().zip(columns).enumerate() {
            by_rows[ends[row as usize]] = (column, given as u32);
            ends[row as usize] += 1;
        }

        let (mut starts, mut columns, mut slots) = (vec![0], Vec::with_capacity(rows.len()), vec![0; rows.len()]);
        for (&start, &end) in [0].iter().chain(&ends).zip(&ends[..shape[0]]) {
            by_rows[start..end].sort_unstable();
            for (within_row, repeats) in by_rows[start..end].chunk_by(|a, b| a.0 == b.0).enumerate() {
                repeats.iter().for_each(|&(_, given)| slots[given as usize] = within_row as i32);
                columns.push(repeats[0].0);
            }
            starts.push(columns.len() as i32);
        }
        let bands = Arc::new(Bands::new(shape[0], |row| &columns[starts[row] as usize..starts[row + 1] as usize]));
        slots.iter_mut().zip(rows).for_each(|(slot, &row)| *slot = bands.slot(row, *slot));
        let shared = bands.clone();
        let product = jit(move |[slots, x]: &[Tensor; 2]| shared.times(slots, x));
        let mut checksum = crc32fast::Hasher::new();
        for numbers in [&shape.map(|extent| extent as i32)[..], &starts, &columns] {
            checksum.update(bytemuck::cast_slice(numbers));
        }
        let pattern = Pattern {
            checksum: checksum.finalize(),
            shape,
            starts,
            columns,
            bands,
            product: Box::new(move |operands| product.call(operands)),
            slots: OnceLock::new(),
            sources: OnceLock::new(),
            transposed: OnceLock::new(),
            origin: OnceLock::new(),
        };
        (pattern, slots)
    }

    /// What [`Bands::times`] gives, computed now by a program that is kept. Recording its many ops would take longer than a small product.
    pub fn times_now(&self, slots: &Tensor, x: &Tensor) -> Result<Tensor> {
        (self.product)(&[slots.clone(), x.clone()])
    }

    /// The row of each entry.
    pub fn rows(&self) -> impl Iterator<Item = i32> {
        (0..self.shape[0]).flat_map(|row| self.entries_of(row).map(move |_| row as i32))
    }

    pub fn entries_of(&self, row: usize) -> std::ops::Range<usize> {
        self.starts[row] as usize..self.starts[row + 1] as usize
    }

    /// The slot of each entry.
    pub fn slots(&self) -> &Tensor {
        self.slots.get_or_init(|| Vec::from_iter(self.each_slot()).into())
    }

    /// The entry in each slot.
    pub fn sources(&self) -> &Tensor {
        self.sources.get_or_init(|| self.in_slots(self.each_slot().zip(0..)))
    }

    /// The pattern of the transpose, and for each of its slots, the one here.
    pub fn transposed(self: &Arc<Self>) -> (Arc<Pattern>, Tensor) {
        if let Some(origin) = self.origin.get().and_then(|(origin, sources)| Some((origin.upgrade()?, sources.clone())))
        {
            return origin;
        }
        let transposed = self.transposed.get_or_init(|| {
            let (other, slots) =
                Pattern::new([self.shape[1], self.shape[0]], &self.columns, &Vec::from_iter(self.rows()));
            other
                .origin
                .get_or_init(|| (Arc::downgrade(self), self.in_slots(self.each_slot().zip(slots.iter().copied()))));
            let sources = other.in_slots(slots.into_iter().zip(self.each_slot()));
            (other.into(), sources)
        });
        transposed.clone()
    }

    fn each_slot(&self) -> impl Iterator<Item = i32> {
        (0..self.shape[0]).flat_map(move |row| {
            (0..self.entries_of(row).len()).map(move |nth| self.bands.slot(row as i32, nth as i32))
        })
    }

    /// A number for each slot, from pairs of those.
    fn in_slots(&self, pairs: impl Iterator<Item = (i32, i32)>) -> Tensor {
        let mut numbers = vec![NONE; self.bands.slots];
        pairs.for_each(|(slot, number)| numbers[slot as usize] = number);
        numbers.into()
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Pattern) -> bool {
        (self.shape, &self.starts, &self.columns) == (other.shape, &other.starts, &other.columns)
    }
}

/// This lets an `Arc` compare addresses first.
impl Eq for Pattern {}

impl fmt::Debug for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a pattern of {} entries in ({}, {})", self.columns.len(), self.shape[0], self.shape[1])
    }
}
