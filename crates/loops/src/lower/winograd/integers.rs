//! The transform of bytes, which is exact, and so needs no guard.
//!
//! Two channels lie in each word throughout. Read as `low + 2¹⁶ high`, words add as both their halves do.

use einloom_core::DType;
use einloom_graph::rewrite::Interval;
use einloom_graph::{Binary, Convolution};

use super::{Forms, IMAGE_FORMS, OUTPUT_FORMS, Short, Winograd};
use crate::assignment::Composer;
use crate::lower::Lowering;
use crate::lower::contraction::Terms;
use crate::{ArrayId, NodeId, Products};

/// Twice those of floats, so that they are whole.
const TAP_FORMS: Forms = [&[2., 0., 0.], &[1., 1., 1.], &[1., -1., 1.], &[0., 0., 2.]];
/// The greatest magnitude of an operand. Along three axes, its forms still fit in a half.
const GREATEST: i64 = 255;
const MAX_AXES: usize = 3;
/// The sign bit of a word's low half.
const LOW_SIGN: f64 = 32768.0;

impl Lowering {
    /// The transform, if it pays, and no sum can overflow.
    pub(in crate::lower) fn winograd_for_bytes(
        &self,
        operands: [ArrayId; 2],
        how: &Convolution,
        result: ArrayId,
    ) -> Option<Winograd> {
        let (filter, axes) = (&self.routine.arrays[operands[1]], how.window.len());
        let bytes = Interval::within(DType::I32, &(-GREATEST..=GREATEST));
        let terms: f64 = filter.ty.shape[1..].iter().map(|&extent| extent as f64).product();
        let is_exact = self.ty(result).dtype == DType::I32
            && operands.iter().all(|&operand| bytes.contains(self.interval(operand)))
            && axes <= MAX_AXES
            && terms * ((GREATEST * GREATEST) << axes) as f64 <= i32::MAX.into();
        // Where four bytes go to a word, the direct sum is as quick.
        let is_in_halves = || self.products_for(operands, 1, filter.ty.shape[0], result) == Some(Products::Halves);
        Winograd::paying(filter, self.ty(result), how)
            .filter(|it| is_exact && it.short == Short::Filter && is_in_halves())
    }

    pub(in crate::lower) fn winograd_of_bytes(
        &mut self,
        Winograd { short, tiles }: Winograd,
        [image, filter]: [ArrayId; 2],
        how: &Convolution,
        result: ArrayId,
    ) {
        let (axes, padding) = (tiles.len(), Vec::from_iter(how.window.iter().map(|axis| axis.low)));
        let filter = self.words_at_points((filter, 0), TAP_FORMS, &vec![1; axes], &vec![0; axes]);
        let image = self.words_at_points((image, 1), IMAGE_FORMS, &tiles, &padding);
        let products = self.point_products([image, filter], Terms::Words(Products::Halves), (short, &tiles), result);
        let cells = (2..axes + 2).rev().fold(products, |array, axis| self.cells_along(array, axis, OUTPUT_FORMS, None));
        self.map(result, |this, composer, indices| {
            let doubled = this.load_result(composer, cells, indices);
            composer.with(Binary::ShiftRightArithmetic, doubled, axes as f64)
        });
    }

    /// The forms of each tile of an operand, whose axis `inner` goes innermost.
    fn words_at_points(
        &mut self,
        (operand, inner): (ArrayId, usize),
        forms: Forms,
        tiles: &[usize],
        low: &[isize],
    ) -> ArrayId {
        let words = self.words_along(operand, 1, Products::Halves.fields());
        let sums = self.converted(words, |composer, word| {
            let biased = composer.with(Binary::Xor, word, LOW_SIGN);
            composer.with(Binary::Sub, biased, LOW_SIGN)
        });
        self.routine.arrays[sums].pinned = false;
        let first = self.staged(sums, inner);
        let last = self.at_points(first, forms, tiles, low);
        self.routine.arrays[last].pinned = false;
        self.converted(last, |composer, sum| {
            let biased = composer.with(Binary::Add, sum, LOW_SIGN);
            composer.with(Binary::Xor, biased, LOW_SIGN)
        })
    }

    /// A stage with `function` of each cell of an array.
    fn converted(&mut self, source: ArrayId, function: fn(&mut Composer, NodeId) -> NodeId) -> ArrayId {
        let target = self.stage(source, self.ty(source).shape.clone());
        self.map(target, |this, composer, cell| {
            let value = this.load(composer, source, cell);
            function(composer, value)
        });
        target
    }
}
