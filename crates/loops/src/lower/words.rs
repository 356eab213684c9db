//! Narrow integer factors go two or four to a word, so that one instruction takes as many terms of their sum of products.

use einloom_core::{ArrayType, DType, Scalar};
use einloom_graph::rewrite::Interval;
use einloom_graph::{Binary, Dot};

use super::Lowering;
use crate::assignment::Composer;
use crate::{ArrayId, Index, NodeId, Processor, Products};

/// Filling words is a pass over each factor, which so many uses of an element repay.
const USES: usize = 8;
/// A shorter sum is written out.
const TERMS: usize = 16;

/// Two factors in words, and the instruction that multiplies those.
type Words = ([ArrayId; 2], Products);

impl Lowering {
    pub(super) fn words_for_dot(&mut self, factors: [ArrayId; 2], dot: &Dot, result: ArrayId) -> Option<Words> {
        let [left, right] = factors.map(|factor| &self.ty(factor).shape);
        let &longest = dot.contracted.iter().max_by_key(|&&(axis, _)| left[axis])?;
        let rows: usize = dot.left_free(left.rank()).iter().map(|&axis| left[axis]).product();
        let columns: usize = dot.right_free(right.rank()).iter().map(|&axis| right[axis]).product();
        let kind = self.products_for(factors, longest.1, rows.min(columns), result)?;
        Some(self.in_words(factors, longest.into(), kind))
    }

    pub(super) fn words_for_convolution(
        &mut self,
        [image, filter]: [ArrayId; 2],
        groups: usize,
        result: ArrayId,
    ) -> Option<Words> {
        let (outputs, features) = (self.ty(filter).shape[0] / groups, self.ty(filter).shape[1]);
        let kind = self.products_for([image, filter], 1, outputs, result)?;
        // A word of features must not straddle two groups.
        (groups == 1 || features.is_multiple_of(kind.fields())).then(|| self.in_words([image, filter], [1, 1], kind))
    }

    /// The quickest products that take these factors, if they pay. The terms lie along this `axis` of the second, and each
    /// element of either is in at least `uses` of them.
    pub(super) fn products_for(
        &self,
        factors: [ArrayId; 2],
        axis: usize,
        uses: usize,
        result: ArrayId,
    ) -> Option<Products> {
        let Processor::Cpu(best) = self.routine.processor else { return None };
        let fit =
            |dtypes: [DType; 2]| (0..2).all(|side| Interval::of(dtypes[side]).contains(self.interval(factors[side])));
        let kind = match best {
            Products::Bytes if fit([DType::U8, DType::I8]) => Some(best),
            Products::SignedBytes if fit([DType::I8; 2]) => Some(best),
            _ => fit([DType::I16; 2]).then_some(Products::Halves),
        };
        let sum = self.ty(result).dtype;
        let pays = uses >= USES && self.ty(factors[1]).shape[axis] >= TERMS;
        kind.filter(|_| pays && sum.is_integer() && sum.size() <= DType::I32.size())
    }

    fn in_words(&mut self, factors: [ArrayId; 2], axes: [usize; 2], kind: Products) -> Words {
        ([0, 1].map(|side| self.words_along(factors[side], axes[side], kind.fields())), kind)
    }

    /// The factor with so many neighbours along an axis side by side in each `i32`.
    pub(super) fn words_along(&mut self, factor: ArrayId, axis: usize, fields: usize) -> ArrayId {
        let mut extents = self.ty(factor).shape.to_vec();
        let extent = extents[axis];
        extents[axis] = extent.div_ceil(fields);
        let words = self.temporary(ArrayType::new(DType::I32, extents));
        self.routine.arrays[words].fixed = self.routine.arrays[factor].fixed;
        self.map(words, |this, composer, cell| {
            word_of(composer, fields, |composer, field| {
                let mut cell: Vec<Index> = cell.to_vec();
                cell[axis] = cell[axis].clone() * fields as i64 + field;
                let (exists, loaded) = (composer.holds(cell[axis].within(extent)), this.load(composer, factor, &cell));
                let (value, zero) = (composer.convert(loaded, DType::I32), composer.constant(Scalar::new(0)));
                composer.select(exists, value, zero)
            })
        });
        words
    }
}

/// The `i32` whose equal `fields`, from the lowest, hold the low bits of each `value`.
pub(super) fn word_of(composer: &mut Composer, fields: usize, value: impl Fn(&mut Composer, i64) -> NodeId) -> NodeId {
    let (width, last) = (i64::from(i32::BITS) / fields as i64, fields as i64 - 1);
    let placed = Vec::from_iter((0..=last).map(|field| {
        let value = value(composer, field);
        let bits = if field < last { composer.with(Binary::And, value, ((1 << width) - 1) as f64) } else { value };
        if field > 0 { composer.with(Binary::ShiftLeft, bits, (field * width) as f64) } else { bits }
    }));
    composer.fold(Binary::Or, placed)
}
