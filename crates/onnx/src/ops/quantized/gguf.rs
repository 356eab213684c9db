//! GGUF's blocks of integers and scales.

use einloom::{DType, Tensor};

use super::digits::fields;
use crate::evaluate::Call;
use crate::fault::require;

/// The integers that the four bits of `IQ4_NL` stand for.
const LEVELS: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];

/// The weights and the bytes in a block, and what makes the first of the second.
type Format = (usize, usize, fn(&Blocks) -> Tensor);

const FORMATS: &[(&str, Format)] = &[
    ("gguf:q4_0", (32, 18, |it| it.half(0) * (it.nibbles(2) - 8))),
    ("gguf:q4_1", (32, 20, |it| it.half(0) * it.nibbles(4) + it.half(2))),
    ("gguf:q5_0", (32, 22, |it| it.half(0) * (it.five_bits(2) - 16))),
    ("gguf:q5_1", (32, 24, |it| it.half(0) * it.five_bits(4) + it.half(2))),
    ("gguf:q8_0", (32, 34, |it| it.half(0) * it.bytes(2, 32).bitcast(DType::I8))),
    ("gguf:q8_1", (32, 36, |it| it.half(0) * it.bytes(4, 32).bitcast(DType::I8))),
    ("gguf:iq4_nl", (32, 18, |it| it.half(0) * Tensor::from(LEVELS).take(&it.nibbles(2).clamped(), 0))),
    ("gguf:mxfp4", (32, 17, mxfp4)),
    ("gguf:q2_k", (256, 84, q2_k)),
];

pub(super) fn dequantize(call: &Call) -> Tensor {
    require!(call.get::<&str>("format").is_some(), "`format` is missing");
    let (x, shape) = (call.input(0), call.required::<Vec<usize>>("shape"));
    let (weights, size, decode) = call.choice("format", FORMATS);
    let is_whole = x.dtype() == DType::U8 && x.rank() == 1 && x.numel().is_multiple_of(size);
    require!(is_whole, "the input must be a vector of u8 in blocks of {size}, not {}", x.ty());
    require!(shape.last().is_some_and(|last| last.is_multiple_of(weights)), "rows of {shape:?} are not whole blocks");
    decode(&Blocks(x.reshape([x.numel() / size, size]))).reshape(shape).cast(call.or("output_dtype", DType::F32))
}

/// Floats of four bits, which share an exponent.
fn mxfp4(blocks: &Blocks) -> Tensor {
    const DOUBLED: [i8; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];
    // Half of the scale, which is finite even for the greatest exponent.
    let scale = ((blocks.bytes(0, 1).cast(DType::I64) + (1023 - 128)) << 52).bitcast(DType::F64).cast(DType::F32);
    scale * Tensor::from(DOUBLED).take(&blocks.nibbles(1).clamped(), 0)
}

/// Each 16 weights have a nibble for their scale, and one for their minimum.
fn q2_k(blocks: &Blocks) -> Tensor {
    let both = blocks.bytes(0, 16).repeat(16, 1);
    blocks.half(80) * (&both & 15) * blocks.layers(16, 64, 2, 32) - blocks.half(82) * (both >> 4)
}

/// Of `(blocks, bytes)`. Each method reads all blocks from one `start` on.
struct Blocks(Tensor);

impl Blocks {
    fn bytes(&self, start: usize, count: usize) -> Tensor {
        self.0.narrow(1, start, count)
    }

    fn half(&self, start: usize) -> Tensor {
        self.bytes(start, 2).bitcast(DType::F16).cast(DType::F32).unsqueeze(1)
    }

    /// The integers in `count` bytes, each `run` of which holds as many in its lowest `bits`, then in the next, and so on.
    fn layers(&self, start: usize, count: usize, bits: usize, run: usize) -> Tensor {
        let runs = self.bytes(start, count).reshape([self.0.size(0), count / run, run, 1]);
        fields(&runs, bits).t().flatten(1).cast(DType::I32)
    }

    fn nibbles(&self, start: usize) -> Tensor {
        self.layers(start, 16, 4, 16)
    }

    /// Four bytes hold a fifth bit for each of the nibbles that follow.
    fn five_bits(&self, start: usize) -> Tensor {
        self.layers(start, 4, 1, 1) << 4 | self.nibbles(start + 4)
    }
}
