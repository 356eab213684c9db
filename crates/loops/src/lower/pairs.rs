//! Narrow integer factors go two to a word, so that one instruction takes two terms of their sum of products.

use einloom_core::{ArrayType, DType, Scalar};
use einloom_graph::rewrite::Interval;
use einloom_graph::{Binary, Dot};

use super::Lowering;
use crate::{ArrayId, Index, Processor};

/// Pairing is a pass over each factor, which so many uses of an element repay.
const USES: usize = 8;
/// A shorter sum is written out.
const TERMS: usize = 16;

impl Lowering {
    pub(super) fn paired_for_dot(&mut self, factors: [ArrayId; 2], dot: &Dot, result: ArrayId) -> Option<[ArrayId; 2]> {
        let [left, right] = factors.map(|factor| &self.ty(factor).shape);
        let &longest = dot.contracted.iter().max_by_key(|&&(axis, _)| left[axis])?;
        let rows: usize = dot.left_free(left.rank()).iter().map(|&axis| left[axis]).product();
        let columns: usize = dot.right_free(right.rank()).iter().map(|&axis| right[axis]).product();
        self.paired(factors, longest.into(), rows.min(columns), result)
    }

    pub(super) fn paired_for_convolution(
        &mut self,
        [image, filter]: [ArrayId; 2],
        groups: usize,
        result: ArrayId,
    ) -> Option<[ArrayId; 2]> {
        let (outputs, features) = (self.ty(filter).shape[0] / groups, self.ty(filter).shape[1]);
        // A pair of features must not straddle two groups.
        (groups == 1 || features.is_multiple_of(2)).then(|| self.paired([image, filter], [1, 1], outputs, result))?
    }

    /// The factors with neighbours along these axes side by side in `i32`, if each fits in half of one. Each element of
    /// either is in at least `uses` products.
    fn paired(
        &mut self,
        factors: [ArrayId; 2],
        axes: [usize; 2],
        uses: usize,
        result: ArrayId,
    ) -> Option<[ArrayId; 2]> {
        let is_narrow = |&factor: &ArrayId| Interval::of(DType::I16).contains(self.interval(factor));
        let sum = self.ty(result).dtype;
        let fits = factors.iter().all(is_narrow) && sum.is_integer() && sum.size() <= DType::I32.size();
        let pays = uses >= USES && self.ty(factors[1]).shape[axes[1]] >= TERMS;
        (fits && pays && self.routine.processor == Processor::Cpu)
            .then(|| [0, 1].map(|side| self.pairs_along(factors[side], axes[side])))
    }

    fn pairs_along(&mut self, factor: ArrayId, axis: usize) -> ArrayId {
        let mut extents = self.ty(factor).shape.to_vec();
        let extent = extents[axis];
        extents[axis] = extent.div_ceil(2);
        let words = self.temporary(ArrayType::new(DType::I32, extents));
        self.routine.arrays[words].fixed = self.routine.arrays[factor].fixed;
        self.map(words, |this, composer, cell| {
            let [low, high] = [0, 1].map(|half| {
                let mut cell: Vec<Index> = cell.to_vec();
                cell[axis] = cell[axis].clone() * 2 + half;
                let (exists, loaded) = (composer.holds(cell[axis].within(extent)), this.load(composer, factor, &cell));
                let (value, zero) = (composer.convert(loaded, DType::I32), composer.constant(Scalar::new(0)));
                composer.select(exists, value, zero)
            });
            let halves =
                [composer.with(Binary::And, low, u16::MAX.into()), composer.with(Binary::ShiftLeft, high, 16.0)];
            composer.fold(Binary::Or, halves.into())
        });
        words
    }
}
