//! Products in blocks. The inputs are rounded into words once, and a block's narrow products are written out, so that what
//! is left is a sum over the blocks.

use einloom_core::{ArrayType, DType, Scalar};
use einloom_graph::{Binary, BlockDot, Unary};

use super::Lowering;
use super::words::word_of;
use crate::assignment::Composer;
use crate::{Access, ArrayId, Index, LoopKind, Node, NodeId, Order, Processor, Products, Update};

/// One in each byte of a word, and in each half.
const BYTES: u32 = 0x0101_0101;
const HALVES: u32 = 0x0001_0001;

/// Inputs of `(rows, blocks, length)` as whole steps.
#[derive(Clone, Copy)]
pub(super) struct Rounded {
    /// The step of each block.
    steps: ArrayId,
    /// The sum of its integers.
    sums: ArrayId,
    /// Its integers, of which a word's fields lie evenly over the block.
    words: ArrayId,
}

impl Lowering {
    pub(super) fn block_dot(&mut self, format: BlockDot, operands: &[ArrayId], result: ArrayId) {
        let (x, words, factors) = (operands[0], operands[1], &operands[2..]);
        let [blocks, length] = [1, 2].map(|axis| self.ty(x).shape[axis]);
        let block = Block::new(format, length, self.routine.processor);
        let inputs = self.rounded(x, block.kind.fields());

        let mut composer = Composer::default();
        let cell = composer.counters(&self.ty(result).shape, LoopKind::Independent);
        let number = composer.counter(blocks, LoopKind::Reduction);
        let (row, column) = ([cell[0].clone(), number.clone()], [cell[1].clone(), number, cell[2].clone()]);
        let input = |composer: &mut Composer, word: usize| {
            self.load(composer, inputs.words, &[&row[..], &[(word as i64).into()]].concat())
        };
        let weight = |composer: &mut Composer, word: usize| {
            self.load(composer, words, &[&column[..2], &[(word as i64).into()], &column[2..]].concat())
        };
        let factor = |composer: &mut Composer, array: ArrayId, cell: &[Index]| {
            let value = self.load(composer, array, cell);
            composer.convert(value, DType::F32)
        };

        let sum = self.load(&mut composer, inputs.sums, &row);
        let products = block.products(&mut composer, sum, &weight, &input);
        let (products, scale) = (composer.convert(products, DType::F32), factor(&mut composer, factors[0], &column));
        let mut steps = composer.binary(Binary::Mul, products, scale);
        if let Some(&offsets) = factors.get(1) {
            let (offset, sum) = (factor(&mut composer, offsets, &column), composer.convert(sum, DType::F32));
            let shift = composer.binary(Binary::Mul, offset, sum);
            steps = composer.binary(Binary::Add, steps, shift);
        }
        let step = factor(&mut composer, inputs.steps, &row);
        let (term, zero) = (composer.binary(Binary::Mul, steps, step), composer.constant(Scalar::new(0_f32)));
        let total = composer.accumulate_in(Order::Serial, zero, Update::Fold(Binary::Add, term));
        self.finish(composer, &[result], cell, vec![total]);
    }

    /// All the products with the same inputs share this.
    fn rounded(&mut self, x: ArrayId, fields: usize) -> Rounded {
        if let Some(&known) = self.rounded.get(&(x, fields)) {
            return known;
        }
        let [rows, blocks, length] = [0, 1, 2].map(|axis| self.ty(x).shape[axis]);
        let [peaks, rates, steps] = [(); 3].map(|()| self.temporary(ArrayType::new(DType::F32, [rows, blocks])));
        self.fold_blocks(peaks, length, (Binary::Max, BlockDot::LEAST_PEAK), |this, composer, cell| {
            let value = this.load(composer, x, cell);
            composer.unary(Unary::Abs, value)
        });
        self.map(rates, |this, composer, cell| {
            let (whole, peak) =
                (composer.constant(Scalar::new(BlockDot::STEPS as f32)), this.load(composer, peaks, cell));
            composer.binary(Binary::Div, whole, peak)
        });
        self.map(steps, |this, composer, cell| {
            let peak = this.load(composer, peaks, cell);
            composer.with(Binary::Div, peak, BlockDot::STEPS)
        });

        let integer = |this: &Lowering, composer: &mut Composer, cell: &[Index]| {
            let (value, rate) = (this.load(composer, x, cell), this.load(composer, rates, &cell[..2]));
            let scaled = composer.binary(Binary::Mul, value, rate);
            nearest_integer(composer, scaled)
        };
        let (sums, count) = (self.temporary(ArrayType::new(DType::I32, [rows, blocks])), length / fields);
        self.fold_blocks(sums, length, (Binary::Add, 0.0), integer);
        let words = self.temporary(ArrayType::new(DType::I32, [rows, blocks, count]));
        self.map(words, |this, composer, cell| {
            word_of(composer, fields, |composer, field| {
                integer(this, composer, &[&cell[..2], &[cell[2].clone() + field * count as i64]].concat())
            })
        });
        // Each of these is read for every panel.
        [steps, sums, words].into_iter().for_each(|array| self.routine.arrays[array].pinned = true);
        *self.rounded.entry((x, fields)).or_insert(Rounded { steps, sums, words })
    }

    /// Folds a `term` at each of `length` places into each cell of `target`.
    fn fold_blocks(
        &mut self,
        target: ArrayId,
        length: usize,
        (function, initial): (Binary, f64),
        term: impl Fn(&Lowering, &mut Composer, &[Index]) -> NodeId,
    ) {
        let mut composer = Composer::default();
        let cell = composer.counters(&self.ty(target).shape, LoopKind::Independent);
        let place = composer.counter(length, LoopKind::Reduction);
        let term = term(self, &mut composer, &[&cell[..], &[place]].concat());
        let initial = composer.constant(Scalar::from_f64(composer.dtype(term), initial));
        let value = composer.accumulate(initial, Update::Fold(function, term));
        composer.write(Access::new(target, cell), value);
        self.push(composer.finish());
    }
}

/// A small `f32`, rounded to even. Adding a large number leaves that in the low bits, more quickly than a conversion would.
fn nearest_integer(composer: &mut Composer, x: NodeId) -> NodeId {
    const LARGE: f32 = (3 << (f32::MANTISSA_DIGITS - 2)) as f32;
    let sum = composer.with(Binary::Add, x, LARGE.into());
    let bits = composer.add(Node::Bitcast(sum), DType::I32);
    composer.with(Binary::Sub, bits, LARGE.to_bits().into())
}

/// Gives one of a block's words.
type Loader<'a> = &'a dyn Fn(&mut Composer, usize) -> NodeId;

/// How a processor takes the products of one block.
struct Block {
    format: BlockDot,
    length: usize,
    kind: Products,
}

impl Block {
    fn new(format: BlockDot, length: usize, processor: Processor) -> Block {
        let Processor::Cpu(best) = processor else { unreachable!("a GPU takes the definition") };
        let block = Block { format, length, kind: best };
        if best == Products::BytePairs && block.pairs_in_half() == 0 {
            Block { kind: Products::Halves, ..block }
        } else {
            block
        }
    }

    /// How many pairs of products are sure to fit in half a word.
    fn pairs_in_half(&self) -> usize {
        i16::MAX as usize / (2 * BlockDot::STEPS as usize * ((1 << self.format.bits) - 1))
    }

    /// The sum of the inputs' integers times the weights', less their zero. `inputs` is the sum of the former.
    fn products(&self, composer: &mut Composer, inputs: NodeId, weight: Loader, input: Loader) -> NodeId {
        let add =
            |composer: &mut Composer, kind, x, y, sum| composer.add(Node::AddProducts(kind, x, y, sum), DType::I32);
        let (fours, nothing) = (Vec::from_iter(0..self.length / 4), word(composer, 0));
        // Without its top bit, a whole byte is a signed one that is 128 less.
        let flip = if self.kind == Products::SignedBytes && self.format.bits == 8 { 128 } else { 0 };
        let bytes = |composer: &mut Composer, sum, &four: &usize| {
            let weights = self.integers(composer, four, weight);
            let weights = with_bits(composer, Binary::Xor, weights, flip * BYTES);
            let inputs = input(composer, four);
            add(composer, self.kind, weights, inputs, sum)
        };
        let sum = match self.kind {
            Products::Halves => fours.iter().fold(nothing, |sum, &four| {
                let integers = self.integers(composer, four, weight);
                (0..2).fold(sum, |sum, odd| {
                    let weights = with_bits(composer, Binary::ShiftRightLogical, integers, odd * u8::BITS);
                    let weights = with_bits(composer, Binary::And, weights, 0xff * HALVES);
                    let inputs = input(composer, four + odd as usize * fours.len());
                    add(composer, self.kind, weights, inputs, sum)
                })
            }),
            Products::BytePairs => fours.chunks(self.pairs_in_half()).fold(nothing, |sum, run| {
                let halves = run.iter().fold(nothing, |halves, four| bytes(composer, halves, four));
                let ones = word(composer, HALVES);
                add(composer, Products::Halves, halves, ones, sum)
            }),
            Products::Bytes | Products::SignedBytes => {
                fours.iter().fold(nothing, |sum, four| bytes(composer, sum, four))
            }
        };
        match i32::from(self.format.zero) - flip as i32 {
            0 => sum,
            zero => {
                let excess = match zero.checked_ilog2().filter(|&bit| zero == 1 << bit) {
                    Some(bit) => with_bits(composer, Binary::ShiftLeft, inputs, bit),
                    None => composer.with(Binary::Mul, inputs, zero.into()),
                };
                composer.binary(Binary::Sub, sum, excess)
            }
        }
    }

    /// Four of the weights' integers, in the bytes of a word.
    fn integers(&self, composer: &mut Composer, four: usize, weight: Loader) -> NodeId {
        let parts = Vec::from_iter(self.format.planes(self.length).map(|plane| {
            let (bits, lowest) =
                (weight(composer, plane.first + four / plane.layers()), four % plane.layers() * plane.width);
            let shift = if lowest > plane.bit { Binary::ShiftRightLogical } else { Binary::ShiftLeft };
            let moved = with_bits(composer, shift, bits, lowest.abs_diff(plane.bit) as u32);
            with_bits(composer, Binary::And, moved, (((1 << plane.width) - 1) << plane.bit) * BYTES)
        }));
        composer.fold(Binary::Or, parts)
    }
}

fn word(composer: &mut Composer, bits: u32) -> NodeId {
    composer.constant(Scalar::new(bits.cast_signed()))
}

/// A bitwise function of a word and a constant, unless that would change nothing.
fn with_bits(composer: &mut Composer, function: Binary, x: NodeId, bits: u32) -> NodeId {
    if bits == if function == Binary::And { u32::MAX } else { 0 } {
        return x;
    }
    let bits = word(composer, bits);
    composer.binary(function, x, bits)
}
