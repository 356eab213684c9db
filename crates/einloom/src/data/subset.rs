//! A choice among examples, which stay where they are.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::order::partition;
use super::rows;
use crate::error::require;
use crate::{Result, Tensor, Tree};

/// Inputs, and their targets.
pub(super) type Examples = (Tensor, Tensor);

/// How many elements [`Subset::pieces`] takes at a time: few enough to stay in a cache, in any dtype.
const PIECE_ELEMENTS: usize = 1 << 18;

/// Some of the examples in a tree of tensors. Choosing them copies none, so the tensors may be views on a file that is
/// larger than memory.
///
/// ```
/// # use einloom::{data::Subset, prelude::*};
/// let (train, validation) = Subset::new(&Tensor::arange(10, DType::I32))?.split(0.2, 7);
/// assert_eq!((train.len(), validation.len()), (8, 2));
/// assert_eq!(train.loader(3)?.shuffle(0).batch(0)?.numel(), 3);
/// # Ok::<(), einloom::Error>(())
/// ```
#[derive(Clone)]
pub struct Subset<T = (Tensor, Tensor)> {
    stored: T,
    /// The row of each example, unless that is its own number.
    rows: Option<Arc<Vec<usize>>>,
    len: usize,
    /// What makes examples of stored rows.
    prepare: Option<Arc<dyn Fn(T) -> Result<T> + Send + Sync>>,
}

impl<T: Tree> Subset<T> {
    /// All of `examples`, whose leaves have one at each position of their first axis.
    ///
    /// # Panics
    /// If the leaves' first extents differ.
    #[track_caller]
    pub fn new(examples: &T) -> Result<Subset<T>> {
        let len = rows::count("Subset::new", examples);
        Ok(Subset { stored: rows::settle(examples)?, rows: None, len, prepare: None })
    }

    /// How many examples there are.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The parts that [`split`] would copy. They take eight bytes for each example.
    ///
    /// # Panics
    /// If the share is not in `0.0..1.0`.
    #[track_caller]
    pub fn split(&self, share: f64, seed: u64) -> (Subset<T>, Subset<T>) {
        require!("split", (0.0..1.0).contains(&share), "the share must be at least 0 and below 1, not {share}");
        partition(self.len, share, seed).map(|indices| self.choice(indices)).into()
    }

    /// The examples of a range.
    ///
    /// # Panics
    /// If it goes past the last.
    #[track_caller]
    pub fn slice(&self, range: Range<usize>) -> Subset<T> {
        require!("slice", range.start <= range.end && range.end <= self.len, "{range:?} is not within 0..{}", self.len);
        if self.rows.is_some() {
            return self.choice(range.collect());
        }
        let stored = self.stored.map(|leaf| leaf.narrow(0, range.start, range.len()));
        Subset { stored, len: range.len(), ..self.clone() }
    }

    /// A copy of the examples at `indices`.
    ///
    /// # Panics
    /// If one is past the last.
    #[track_caller]
    pub fn gather(&self, indices: &[usize]) -> Result<T> {
        let outside = indices.iter().find(|&&index| index >= self.len);
        require!("gather", outside.is_none(), "{} is not within 0..{}", outside.unwrap_or(&0), self.len);
        let rows = Vec::from_iter(indices.iter().map(|&index| self.row(index)));
        self.prepared(rows::gather(&self.stored, &rows)?)
    }

    /// All the examples in order, a few at a time.
    pub fn pieces(&self) -> impl Iterator<Item = Result<T>> {
        let each: usize = self.stored.leaves().iter().map(|leaf| leaf.shape()[1..].iter().product::<usize>()).sum();
        let step = (PIECE_ELEMENTS / each.max(1)).max(1);
        (0..self.len).step_by(step).map(move |start| self.gather(&Vec::from_iter((start..self.len).take(step))))
    }

    /// All the examples at once.
    pub fn load(&self) -> Result<T> {
        self.prepared(match &self.rows {
            Some(rows) => rows::gather(&self.stored, rows)?,
            None => self.stored.clone(),
        })
    }

    fn row(&self, index: usize) -> usize {
        self.rows.as_ref().map_or(index, |rows| rows[index])
    }

    fn choice(&self, mut indices: Vec<usize>) -> Subset<T> {
        indices.iter_mut().for_each(|index| *index = self.row(*index));
        Subset { len: indices.len(), rows: Some(Arc::new(indices)), ..self.clone() }
    }

    fn prepared(&self, rows: T) -> Result<T> {
        match &self.prepare {
            Some(prepare) => prepare(rows),
            None => Ok(rows),
        }
    }
}

/// Inputs and their targets.
impl Subset {
    /// All the targets, without reading the inputs.
    pub fn targets(&self) -> Result<Tensor> {
        let targets = &self.stored.1;
        self.rows.as_ref().map_or_else(|| Ok(targets.clone()), |rows| rows::gather(targets, rows))
    }

    /// The same inputs, with one of `targets` for each.
    pub(super) fn with_targets(self, targets: &Tensor) -> Result<Subset> {
        let Some(rows) = &self.rows else {
            return Ok(Subset { stored: (self.stored.0, rows::settle(targets)?), ..self });
        };
        // A row that is not chosen is never read, so any target will do for it.
        let mut sources = vec![0; if rows.is_empty() { 0 } else { self.stored.0.size(0) }];
        rows.iter().enumerate().for_each(|(index, &row)| sources[row] = index);
        Ok(Subset { stored: (self.stored.0, rows::gather(targets, &sources)?), ..self })
    }

    /// The same examples, whose inputs go through `change` as they are taken.
    pub(super) fn map_inputs(self, change: impl Fn(&Tensor) -> Result<Tensor> + Send + Sync + 'static) -> Subset {
        let earlier = self.prepare;
        let prepare = move |rows: Examples| {
            let (inputs, targets) = earlier.iter().try_fold(rows, |rows, earlier| earlier(rows))?;
            Ok((change(&inputs)?, targets))
        };
        Subset { prepare: Some(Arc::new(prepare)), ..self }
    }

    /// The same examples, prepared once and for all unless they lie in a file.
    pub(super) fn settled(self) -> Result<Subset> {
        if self.stored.0.evaluate()?.is_borrowed() { Ok(self) } else { Subset::new(&self.load()?) }
    }
}

/// Parts `examples` into those to train on and a random `share` to hold out. Both are copies, in the original order.
/// [`Subset::split`] chooses the same without copying.
///
/// Of two examples or more, each part gets at least one, unless the share is zero.
///
/// # Panics
/// If the share is not in `0.0..1.0`, or the leaves' first extents differ.
#[track_caller]
pub fn split<T: Tree>(examples: &T, share: f64, seed: u64) -> Result<(T, T)> {
    let (kept, held_out) = Subset::new(examples)?.split(share, seed);
    Ok((kept.load()?, held_out.load()?))
}

impl<T: fmt::Debug> fmt::Debug for Subset<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subset").field("stored", &self.stored).field("len", &self.len).finish_non_exhaustive()
    }
}
