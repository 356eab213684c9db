//! The instructions that take the products of one block.

use einloom_core::{DType, Scalar};
use einloom_graph::{Binary, BlockDot};

use crate::assignment::Composer;
use crate::{Node, NodeId, Processor, Products};

/// The greatest magnitude of a rounded input.
pub const STEPS: usize = 127;
/// One in each byte of a word, and in each half.
pub const BYTES: u32 = 0x0101_0101;
const HALVES: u32 = 0x0001_0001;

/// Gives one of a block's words.
type Words<'a> = &'a dyn Fn(&mut Composer, usize) -> NodeId;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Method {
    format: BlockDot,
    pub length: usize,
    pub kind: Products,
}

impl Method {
    pub fn new(format: BlockDot, length: usize, processor: Processor) -> Method {
        let Processor::Cpu(kind) = processor else { unreachable!("a GPU takes the definition") };
        Method { format, length, kind }
    }

    /// Whether two products may not fit in half a word. Each pair of inputs then has a step of its own, a whole multiple of
    /// the block's, at which they do fit. The instruction that adds the halves multiplies them by those at no cost.
    pub fn scales_pairs(self) -> bool {
        self.kind == Products::BytePairs && self.pairs_in_half() == 0
    }

    /// What stands for zero in the weights' integers, as they are multiplied.
    pub fn zero(self) -> i32 {
        i32::from(self.format.zero) - self.flip() as i32
    }

    /// The same method for weights that are all one, which gives the sum of the inputs.
    pub fn for_ones(self) -> Method {
        Method { length: 4, ..self }
    }

    /// `start`, plus the products of the `weights`' integers, four to a word, and the `inputs`'.
    pub fn products(
        self,
        composer: &mut Composer,
        start: NodeId,
        weights: Words,
        inputs: Words,
        multipliers: Words,
    ) -> NodeId {
        let add =
            |composer: &mut Composer, kind, x, y, sum| composer.add(Node::AddProducts(kind, x, y, sum), DType::I32);
        let fours = Vec::from_iter(0..self.length / 4);
        let bytes = |composer: &mut Composer, sum, &four: &usize| {
            let (weights, inputs) = (weights(composer, four), inputs(composer, four));
            add(composer, self.kind, weights, inputs, sum)
        };
        match self.kind {
            Products::Halves => fours.iter().fold(start, |sum, &four| {
                (0..2).fold(sum, |sum, odd| {
                    let weights = weights(composer, four);
                    let weights = with_bits(composer, Binary::ShiftRightLogical, weights, odd * u8::BITS);
                    let weights = with_bits(composer, Binary::And, weights, 0xff * HALVES);
                    let inputs = inputs(composer, four + odd as usize * fours.len());
                    add(composer, self.kind, weights, inputs, sum)
                })
            }),
            Products::BytePairs => fours.chunks(self.pairs_in_half().max(1)).fold(start, |sum, run| {
                let nothing = word(composer, 0);
                let halves = run.iter().fold(nothing, |halves, four| bytes(composer, halves, four));
                let factors = if self.scales_pairs() { multipliers(composer, run[0]) } else { word(composer, HALVES) };
                add(composer, Products::Halves, halves, factors, sum)
            }),
            Products::Bytes | Products::SignedBytes => fours.iter().fold(start, |sum, four| bytes(composer, sum, four)),
        }
    }

    /// Four of the weights' integers, from the `words` of their planes to the bytes of one.
    pub fn integers(self, composer: &mut Composer, four: usize, words: Words) -> NodeId {
        let parts = Vec::from_iter(self.format.planes(self.length).map(|plane| {
            let (bits, lowest) =
                (words(composer, plane.first + four / plane.layers()), four % plane.layers() * plane.width);
            let shift = if lowest > plane.bit { Binary::ShiftRightLogical } else { Binary::ShiftLeft };
            let moved = with_bits(composer, shift, bits, lowest.abs_diff(plane.bit) as u32);
            with_bits(composer, Binary::And, moved, (((1 << plane.width) - 1) << plane.bit) * BYTES)
        }));
        let integers = composer.fold(Binary::Or, parts);
        with_bits(composer, Binary::Xor, integers, self.flip() * BYTES)
    }

    /// With its top bit flipped, a whole byte is a signed one that is 128 less.
    fn flip(self) -> u32 {
        if self.kind == Products::SignedBytes && self.format.bits == 8 { 128 } else { 0 }
    }

    /// How many pairs of products are sure to fit in half a word.
    fn pairs_in_half(self) -> usize {
        i16::MAX as usize / (2 * STEPS * ((1 << self.format.bits) - 1))
    }
}

pub fn word(composer: &mut Composer, bits: u32) -> NodeId {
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
