//! The check that few updates of a scatter meet in any one cell, so that their sum needs no wider carrier.

use einloom_core::{ArrayType, DType, Scalar};
use einloom_graph::{Binary, Comparison, SHORT_SCATTER};

use super::Lowering;
use crate::assignment::linear;
use crate::{Access, ArrayId, Composer, LoopKind};

/// Counting a window costs about as much as adding this many cells in doubles.
const WIDE_WINDOW: usize = 8;
/// A result with more cells than this for each that is added is too dear to widen on a guess.
const CELLS_PER_UPDATE: usize = 16;
/// So many windows share a set of counters on average, which leaves it far from the limit.
const WINDOWS_PER_COUNTER: usize = 32;
/// Crowding is unlikely while the average count is this far below the limit.
const MARGIN: usize = 8;
/// Equal starts take this many counters in turn, so that a run of them does not wait on one.
const TURNS: usize = 4;
/// The odd number nearest to `2^32` over the golden ratio, whose multiples spread evenly.
const SPREADER: u32 = 0x9e37_79b9;

impl Lowering {
    /// A doubt that holds if too many windows may meet, unless that is likely, or dearer to learn than to assume.
    pub(super) fn crowding(
        &mut self,
        starts_and_updates: &[ArrayId],
        axes: &[usize],
        result: ArrayId,
    ) -> Option<ArrayId> {
        let (shape, given) = (&self.ty(result).shape, self.ty(starts_and_updates[axes.len()]).shape.clone());
        let (batch, sizes) = given.split_at(given.rank() - shape.rank());
        let [windows, cells] = [batch, sizes].map(|extents| extents.iter().product::<usize>());
        // Starts are counted by blocks as long as a window, so a cell lies under those of two blocks along an axis.
        let shifts =
            Vec::from_iter(axes.iter().map(|&axis| sizes[axis].next_power_of_two().ilog2().min(u32::BITS - 1)));
        let limit =
            SHORT_SCATTER >> shifts.iter().filter(|&&shift| shift > 0).count().min(SHORT_SCATTER.ilog2() as usize);
        let blocks: usize =
            axes.iter().zip(&shifts).map(|(&axis, shift)| ((shape[axis] - sizes[axis]) >> shift) + 1).product();
        let is_sparse = (windows / blocks).max(WINDOWS_PER_COUNTER) * MARGIN <= limit;
        let pays = is_sparse && cells >= WIDE_WINDOW || shape.numel() / CELLS_PER_UPDATE > given.numel();
        if !pays || windows > i32::MAX as usize {
            return None;
        }

        let bits = (windows * TURNS / WINDOWS_PER_COUNTER).next_power_of_two().ilog2();
        let (counts, zero) = (self.temporary(ArrayType::new(DType::I32, [1 << bits])), self.scalar(Scalar::new(0)));
        self.expose(&[counts]);
        self.prefill(counts, zero);
        let mut composer = Composer::default();
        let window = composer.counters(batch, LoopKind::Ordered);
        let mut hash = composer.constant(Scalar::new(0_u32));
        for (&starts, shift) in starts_and_updates.iter().zip(shifts) {
            let start = self.start(&mut composer, starts, &window);
            let start = composer.convert(start, DType::U32);
            let block = composer.with(Binary::ShiftRightLogical, start, shift.into());
            let mixed = composer.binary(Binary::Add, hash, block);
            hash = composer.with(Binary::Mul, mixed, SPREADER.into());
        }
        let counter = composer.with(Binary::ShiftRightLogical, hash, (u32::BITS - bits).into());
        let position = composer.position(linear(&window, batch));
        let position = composer.convert(position, DType::U32);
        let turn = composer.with(Binary::And, position, (TURNS - 1) as f64);
        let counter = composer.binary(Binary::Xor, counter, turn);
        let cell = vec![composer.clamped(counter, (1 << bits) - 1)];
        let count = self.load(&mut composer, counts, &cell);
        let count = composer.with(Binary::Add, count, 1.0);
        composer.write(Access::new(counts, cell), count);
        self.push(composer.finish());
        Some(self.doubt(&[], &[1 << bits], |this, composer, counter| {
            let count = this.load(composer, counts, counter);
            composer.fails(Comparison::Le, count, (limit / TURNS) as f64)
        }))
    }
}
