//! GGUF's blocks of 32 weights, each of which starts with its `f16` scale.

use einloom::{DType, Tensor};

use super::digits::fields;
use crate::evaluate::Call;
use crate::fault::require;

const WEIGHTS: usize = 32;
/// The integers that the four bits of `IQ4_NL` stand for.
const LEVELS: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];

/// The bytes in a block, and what makes weights of `(blocks, bytes)`.
type Format = (usize, fn(&Tensor) -> Tensor);

const FORMATS: &[(&str, Format)] = &[
    ("gguf:q4_0", (18, |blocks| half(blocks, 0) * (nibbles(blocks) - 8))),
    ("gguf:q4_1", (20, |blocks| half(blocks, 0) * nibbles(blocks) + half(blocks, 2))),
    ("gguf:q5_0", (22, |blocks| half(blocks, 0) * (five_bits(blocks) - 16))),
    ("gguf:q5_1", (24, |blocks| half(blocks, 0) * five_bits(blocks) + half(blocks, 2))),
    ("gguf:q8_0", (34, |blocks| half(blocks, 0) * bytes(blocks))),
    ("gguf:q8_1", (36, |blocks| half(blocks, 0) * bytes(blocks))),
    ("gguf:iq4_nl", (18, |blocks| half(blocks, 0) * Tensor::from(LEVELS).take(&nibbles(blocks).clamped(), 0))),
];

pub(super) fn dequantize(call: &Call) -> Tensor {
    call.required::<&str>("format");
    let (x, shape, (size, decode)) =
        (call.input(0), call.required::<Vec<usize>>("shape"), call.choice("format", FORMATS));
    let is_whole = x.dtype() == DType::U8 && x.rank() == 1 && x.numel().is_multiple_of(size);
    require!(is_whole, "the input must be a vector of u8 with blocks of {size}, not {}", x.ty());
    require!(shape.last().is_some_and(|last| last.is_multiple_of(WEIGHTS)), "rows of {shape:?} are not whole blocks");
    decode(&x.reshape([x.numel() / size, size])).reshape(shape).cast(call.or("output_dtype", DType::F32))
}

fn half(blocks: &Tensor, start: usize) -> Tensor {
    blocks.narrow(1, start, 2).bitcast(DType::F16).cast(DType::F32).unsqueeze(1)
}

/// The last 32 bytes, with their signs.
fn bytes(blocks: &Tensor) -> Tensor {
    blocks.slice(1, -32..).bitcast(DType::I8)
}

/// The low halves of the last 16 bytes, and then their high halves.
fn nibbles(blocks: &Tensor) -> Tensor {
    let pairs = blocks.slice(1, -16..).cast(DType::I32);
    Tensor::concatenate(&[&pairs & 15, pairs >> 4], 1)
}

/// The four bytes before the nibbles hold a fifth bit for each.
fn five_bits(blocks: &Tensor) -> Tensor {
    fields(&blocks.slice(1, -20..-16), 1).cast(DType::I32) << 4 | nibbles(blocks)
}
