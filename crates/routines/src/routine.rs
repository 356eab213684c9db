//! The one form that all routines take: the same work on each line or matrix of a batch.

use bytemuck::Pod;
use einloom_core::{AllocationError, Array, ArrayType, Storage, Team};
use smallvec::SmallVec;

/// Work on dense arrays that is ready to run, and cannot fail.
///
/// Every operand and every result is cut into equal runs of bytes, one for each *item*. An item's results follow from
/// its operands alone, so items may be shared among threads in any way.
pub struct Routine {
    /// How many lines or matrices there are. It is at least one.
    pub items: usize,
    /// About how long each takes.
    pub cycles: f64,
    /// Whether a team can share the work of one item.
    pub is_divisible: bool,
    /// The scratch memory that an item needs.
    pub scratch_bytes: usize,
    /// About how much memory its tables take.
    pub table_bytes: usize,
    pub(crate) work: Work,
}

type Work = Box<dyn Fn(Items<'_>, &mut [u8]) + Send + Sync>;

/// Some neighbouring items of a routine. Their bytes are aligned as their dtypes are.
pub struct Items<'a> {
    /// How many there are. It is at least one.
    pub count: usize,
    /// Their part of each operand.
    pub operands: SmallVec<[&'a [u8]; 4]>,
    /// Their part of each result, which may hold anything at first.
    pub results: SmallVec<[&'a mut [u8]; 4]>,
    /// The threads that work on each.
    pub team: Team,
}

impl Routine {
    /// Computes some items. The scratch is aligned to a cache line, and may hold anything.
    pub fn run(&self, items: Items<'_>, scratch: &mut [u8]) {
        (self.work)(items, &mut scratch[..self.scratch_bytes]);
    }

    /// Computes all items on this thread, into new arrays of these types.
    pub fn apply(&self, operands: &[Array], types: &[ArrayType]) -> Result<Vec<Array>, AllocationError> {
        let operands = operands.iter().map(Array::to_contiguous).collect::<Result<Vec<_>, _>>()?;
        let zeros = |ty: &ArrayType| ty.checked_bytes().map(|_| Array::zeros(ty.clone()));
        let mut results = types.iter().map(zeros).collect::<Result<Vec<_>, _>>()?;
        let bytes = |operand| Array::contiguous_bytes(operand).map(|bytes| bytes.expect("the array is contiguous"));
        let items = Items {
            count: self.items,
            operands: operands.iter().map(bytes).collect::<Result<_, _>>()?,
            results: results.iter_mut().map(Array::bytes_mut).collect::<Result<_, _>>()?,
            team: Team::ALONE,
        };
        self.run(items, Storage::zeros(self.scratch_bytes).bytes_mut()?);
        Ok(results)
    }
}

impl Items<'_> {
    /// Calls `work` with the operands and the results of each item.
    pub(crate) fn for_each(mut self, mut work: impl FnMut(&[&[u8]], &mut [&mut [u8]])) {
        for left in (1..=self.count).rev() {
            let operands = self.operands.iter_mut().filter_map(|rest| rest.split_off(..rest.len() / left));
            let results = self.results.iter_mut().filter_map(|rest| rest.split_off_mut(..rest.len() / left));
            work(&operands.collect::<SmallVec<[_; 4]>>(), &mut results.collect::<SmallVec<[_; 4]>>());
        }
    }
}

/// How many lines lie along the last axis, and their length.
pub(crate) fn lines(ty: &ArrayType) -> (usize, usize) {
    let (&len, batch) = ty.shape.split_last().expect("there is an axis of lines");
    (batch.iter().product(), len)
}

/// About how many steps it takes to sort or transform a line.
pub(crate) fn n_log_n(len: usize) -> f64 {
    len as f64 * (len as f64 + 1.0).log2()
}

/// The elements in some bytes. If there are none, they may lie anywhere.
pub(crate) fn elements<T: Pod>(bytes: &[u8]) -> &[T] {
    if bytes.is_empty() { &[] } else { bytemuck::cast_slice(bytes) }
}

/// As [`elements`], for writing.
pub(crate) fn elements_mut<T: Pod>(bytes: &mut [u8]) -> &mut [T] {
    if bytes.is_empty() { &mut [] } else { bytemuck::cast_slice_mut(bytes) }
}
