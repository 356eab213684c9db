//! The check that few updates of a scatter meet in any one cell, so that their sum needs no wider carrier.

use einloom_core::{ArrayType, DType, Scalar};
use einloom_graph::{Binary, Comparison, SHORT_SCATTER};

use super::Lowering;
use crate::assignment::linear;
use crate::{Access, ArrayId, Composer, LoopKind};

/// Counting a window costs about as much as adding this many cells in doubles.
const WIDE_WINDOW: usize = 8;
/// Or as widening this many cells of the result.
const CELLS_PER_WINDOW: usize = 16;
/// So many windows share a set of counters on average, which leaves it far from the limit.
const WINDOWS_PER_COUNTER: usize = 32;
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
        // A cell lies under windows with this many different starts.
        let limit = SHORT_SCATTER / axes.iter().map(|&axis| sizes[axis]).product::<usize>().max(1);
        let places: usize = axes.iter().map(|&axis| shape[axis] - sizes[axis] + 1).product();
        let is_sparse = (windows / places).max(WINDOWS_PER_COUNTER) * 8 <= limit;
        if !is_sparse
            || windows > i32::MAX as usize
            || cells < WIDE_WINDOW && shape.numel() / CELLS_PER_WINDOW <= windows
        {
            return None;
        }

        let bits = (windows * TURNS / WINDOWS_PER_COUNTER).next_power_of_two().ilog2();
        let (counts, zero) = (self.temporary(ArrayType::new(DType::I32, [1 << bits])), self.scalar(Scalar::new(0)));
        self.expose(&[counts]);
        self.prefill(counts, zero);
        let mut composer = Composer::default();
        let window = composer.counters(batch, LoopKind::Ordered);
        let hash =
            starts_and_updates[..axes.len()].iter().fold(composer.constant(Scalar::new(0_u32)), |hash, &starts| {
                let start = self.start(&mut composer, starts, &window);
                let start = composer.convert(start, DType::U32);
                let mixed = composer.binary(Binary::Add, hash, start);
                composer.with(Binary::Mul, mixed, SPREADER.into())
            });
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
