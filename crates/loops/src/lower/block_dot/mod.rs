//! Products in blocks. The inputs are rounded into words once, and a block's narrow products are written out, so that what
//! is left is a sum over the blocks.

mod inputs;
mod method;

use einloom_core::{DType, Scalar};
use einloom_graph::{Binary, BlockDot};

pub(super) use self::inputs::Rounded;
pub(super) use self::method::Method;
use super::Lowering;
use crate::assignment::Composer;
use crate::{ArrayId, Index, LoopKind, Order, Update};

impl Lowering {
    pub(super) fn block_dot(&mut self, format: BlockDot, operands: &[ArrayId], result: ArrayId) {
        let (x, words, factors) = (operands[0], operands[1], &operands[2..]);
        let [blocks, length] = [1, 2].map(|axis| self.ty(x).shape[axis]);
        let method = Method::new(format, length, self.routine.processor);
        let inputs = self.rounded(x, method);

        let mut composer = Composer::default();
        let (shape, stacked) = (&self.ty(result).shape, &self.ty(words).shape[..self.ty(words).shape.rank() - 4]);
        let run = shape[0] / stacked.iter().product::<usize>();
        let matrix = composer.counters(stacked, LoopKind::Independent);
        let mut cell = composer.counters(&[run, shape[1], shape[2]], LoopKind::Independent);
        cell[0] = matrix.iter().fold(cell[0].clone(), |row, matrix| matrix.clone() * run as i64 + row);
        let block = composer.counter(blocks, LoopKind::Reduction);
        let (row, panel) = ([cell[0].clone(), block.clone()], [matrix, vec![cell[1].clone(), block]].concat());
        let (lane, column) = (&cell[2..], [&panel, &cell[2..]].concat());
        let word = |composer: &mut Composer, array: ArrayId, block: &[Index], word: usize, lane: &[Index]| {
            self.load(composer, array, &[block, &[(word as i64).into()], lane].concat())
        };
        let float = |composer: &mut Composer, array: ArrayId, cell: &[Index]| {
            let value = self.load(composer, array, cell);
            composer.convert(value, DType::F32)
        };

        let start = self.load(&mut composer, inputs.starts, &row);
        let products = method.products(
            &mut composer,
            start,
            &|composer, four| method.integers(composer, four, &|composer, at| word(composer, words, &panel, at, lane)),
            &|composer, at| word(composer, inputs.words, &row, at, &[]),
            &|composer, at| word(composer, inputs.multipliers, &row, at, &[]),
        );
        let (products, scale) = (composer.convert(products, DType::F32), float(&mut composer, factors[0], &column));
        let mut steps = composer.binary(Binary::Mul, products, scale);
        if let Some(&offsets) = factors.get(1) {
            let (offset, sum) = (float(&mut composer, offsets, &column), float(&mut composer, inputs.sums, &row));
            let shift = composer.binary(Binary::Mul, offset, sum);
            steps = composer.binary(Binary::Add, steps, shift);
        }
        let step = float(&mut composer, inputs.steps, &row);
        let (term, zero) = (composer.binary(Binary::Mul, steps, step), composer.constant(Scalar::new(0_f32)));
        let total = composer.accumulate_in(Order::Serial, zero, Update::Fold(Binary::Add, term));
        self.finish(composer, &[result], cell, vec![total]);
    }
}
