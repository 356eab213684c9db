//! The types of GGUF's tensors: floats, and blocks of small integers with their scales.

use einloom::nn::Quantized;
use einloom::prelude::*;
use einloom::{Element, f16};

/// The integers that the four bits of `IQ4_NL` and `IQ4_XS` stand for.
const LEVELS: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];

/// The numbers of the types that are not read.
const OTHERS: [(u32, &str); 19] = [
    (9, "Q8_1"),
    (15, "Q8_K"),
    (16, "IQ2_XXS"),
    (17, "IQ2_XS"),
    (18, "IQ3_XXS"),
    (19, "IQ1_S"),
    (21, "IQ3_S"),
    (22, "IQ2_S"),
    (24, "I8"),
    (25, "I16"),
    (26, "I32"),
    (27, "I64"),
    (28, "F64"),
    (29, "IQ1_M"),
    (34, "TQ1_0"),
    (35, "TQ2_0"),
    (39, "MXFP4"),
    (40, "NVFP4"),
    (41, "Q1_0"),
];

#[derive(Clone, Copy, Debug)]
pub enum Encoding {
    Floats(DType),
    Blocks(Layout),
}

/// One sort of block. Each row of a matrix is a whole number of them.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub weights: usize,
    pub bytes: usize,
    unpack: fn(&mut Blocks<'_>) -> Quantized,
}

impl Encoding {
    /// The type with this number, or else its name.
    pub fn numbered(number: u32) -> Result<Encoding, String> {
        let blocks = |weights, bytes, unpack| Encoding::Blocks(Layout { weights, bytes, unpack });
        Ok(match number {
            0 => Encoding::Floats(DType::F32),
            1 => Encoding::Floats(DType::F16),
            30 => Encoding::Floats(DType::BF16),
            2 => blocks(32, 18, q4_0),
            3 => blocks(32, 20, q4_1),
            6 => blocks(32, 22, q5_0),
            7 => blocks(32, 24, q5_1),
            8 => blocks(32, 34, q8_0),
            10 => blocks(256, 84, q2_k),
            11 => blocks(256, 110, q3_k),
            12 => blocks(256, 144, q4_k),
            13 => blocks(256, 176, q5_k),
            14 => blocks(256, 210, q6_k),
            20 => blocks(32, 18, iq4_nl),
            23 => blocks(256, 136, iq4_xs),
            _ => {
                let known = OTHERS.iter().find(|&&(other, _)| other == number);
                return Err(known.map_or_else(|| number.to_string(), |&(_, name)| name.to_owned()));
            }
        })
    }

    /// The size of a tensor of this shape, if there can be one.
    pub fn bytes(self, shape: &[usize]) -> Option<u64> {
        let (&columns, outer) = shape.split_last()?;
        let row = match self {
            Encoding::Floats(dtype) => columns * dtype.size(),
            Encoding::Blocks(Layout { weights, bytes, .. }) => {
                (outer.len() == 1 && columns.is_multiple_of(weights)).then_some(columns / weights * bytes)?
            }
        };
        outer.iter().try_fold(row as u64, |bytes, &extent| bytes.checked_mul(extent as u64)).filter(|&bytes| bytes > 0)
    }
}

impl Layout {
    /// The matrix that `bytes`, of `(rows, blocks, bytes in a block)`, stand for.
    pub fn unpack(self, bytes: &Tensor) -> einloom::Result<Quantized> {
        let (rows, dense) = (bytes.size(0), bytes.contiguous()?);
        Ok((self.unpack)(&mut Blocks { bytes: dense.as_slice()?, rows, size: self.bytes, taken: 0 }))
    }
}

fn q4_0(blocks: &mut Blocks<'_>) -> Quantized {
    let scale = blocks.half();
    Quantized::new(&blocks.fields::<4, 16>(32), 4, 8).scaled(&scale)
}

fn q4_1(blocks: &mut Blocks<'_>) -> Quantized {
    let (scale, offset) = (blocks.half(), blocks.half());
    Quantized::new(&blocks.fields::<4, 16>(32), 4, 0).scaled(&scale).offset(&offset)
}

fn q5_0(blocks: &mut Blocks<'_>) -> Quantized {
    let (scale, high, low) = (blocks.half(), blocks.fields::<1, 1>(32), blocks.fields::<4, 16>(32));
    Quantized::new(&(high << 4 | low), 5, 16).scaled(&scale)
}

fn q5_1(blocks: &mut Blocks<'_>) -> Quantized {
    let (scale, offset, high, low) =
        (blocks.half(), blocks.half(), blocks.fields::<1, 1>(32), blocks.fields::<4, 16>(32));
    Quantized::new(&(high << 4 | low), 5, 0).scaled(&scale).offset(&offset)
}

fn q8_0(blocks: &mut Blocks<'_>) -> Quantized {
    let scale = blocks.half();
    signed(&blocks.fields::<8, 32>(32)).scaled(&scale)
}

fn q2_k(blocks: &mut Blocks<'_>) -> Quantized {
    let (both, integers) = (blocks.fields::<8, 16>(16), blocks.fields::<2, 32>(256));
    let (scale, minimum) = (blocks.half(), blocks.half());
    Quantized::new(&integers, 2, 0).scaled(&(&both & 15)).scaled(&scale).offset(&(&both >> 4)).offset(&-minimum)
}

fn q3_k(blocks: &mut Blocks<'_>) -> Quantized {
    let (high, low) = (blocks.fields::<1, 32>(256), blocks.fields::<2, 32>(256));
    let scales = (blocks.fields::<4, 8>(16) | blocks.fields::<2, 4>(16) << 4).cast(DType::I8) - 32;
    Quantized::new(&(high << 2 | low), 3, 4).scaled(&scales).scaled(&blocks.half())
}

fn q4_k(blocks: &mut Blocks<'_>) -> Quantized {
    with_six_bit_scales(blocks, |blocks| Quantized::new(&blocks.fields::<4, 32>(256), 4, 0))
}

fn q5_k(blocks: &mut Blocks<'_>) -> Quantized {
    with_six_bit_scales(blocks, |blocks| {
        Quantized::new(&(blocks.fields::<1, 32>(256) << 4 | blocks.fields::<4, 32>(256)), 5, 0)
    })
}

fn q6_k(blocks: &mut Blocks<'_>) -> Quantized {
    let (low, high) = (blocks.fields::<4, 64>(256), blocks.fields::<2, 32>(256));
    let scales = blocks.fields::<8, 16>(16).bitcast(DType::I8);
    Quantized::new(&(high << 4 | low), 6, 32).scaled(&scales).scaled(&blocks.half())
}

fn iq4_nl(blocks: &mut Blocks<'_>) -> Quantized {
    let scale = blocks.half();
    levels(&blocks.fields::<4, 16>(32)).scaled(&scale)
}

fn iq4_xs(blocks: &mut Blocks<'_>) -> Quantized {
    let scale = blocks.half();
    let scales = (blocks.fields::<2, 1>(8) << 4 | blocks.fields::<4, 1>(8)).cast(DType::I8) - 32;
    levels(&blocks.fields::<4, 16>(256)).scaled(&scales).scaled(&scale)
}

/// Blocks that start with a scale and a minimum, and with a factor of each for every 32 of the `integers` that follow.
fn with_six_bit_scales(blocks: &mut Blocks<'_>, integers: impl FnOnce(&mut Blocks<'_>) -> Quantized) -> Quantized {
    let (scale, minimum) = (blocks.half(), blocks.half());
    let [scales, minima, rest] = [(); 3].map(|()| blocks.fields::<8, 4>(4).reshape([scale.size(0), scale.size(1), 4]));
    // The first four factors have a byte each, whose two spare bits top up a nibble for one of the last four.
    let eight =
        |first: Tensor, nibbles: Tensor| Tensor::concatenate(&[&first & 63, &first >> 6 << 4 | nibbles], -1).flatten(1);
    let (scales, minima) = (eight(scales, &rest & 15), eight(minima, &rest >> 4));
    integers(blocks).scaled(&scales).scaled(&scale).offset(&minima).offset(&-minimum)
}

/// The integers that `bytes` are in two's complement.
fn signed(bytes: &Tensor) -> Quantized {
    Quantized::new(&(bytes ^ 128), 8, 128)
}

fn levels(nibbles: &Tensor) -> Quantized {
    signed(&Tensor::from_slice([LEVELS.len()], &LEVELS.map(i8::cast_unsigned)).take(&nibbles.clamped(), 0))
}

/// All the blocks of a matrix, read side by side from their first bytes to their last.
///
/// These are plain loops, since a block's runs are shorter than the vectors of bytes that the compiler would use.
struct Blocks<'a> {
    bytes: &'a [u8],
    rows: usize,
    /// The bytes in a block.
    size: usize,
    taken: usize,
}

impl<'a> Blocks<'a> {
    /// The next `f16`, of `(rows, blocks)`.
    fn half(&mut self) -> Tensor {
        let halves = self.take(2).map(|bytes| f16::from_le_bytes([bytes[0], bytes[1]])).collect();
        self.matrix(halves)
    }

    /// The next `count` integers of a few `BITS`, of `(rows, blocks * count)`. A `RUN` of bytes holds as many integers in
    /// its lowest bits, then as many in the next, and so on.
    fn fields<const BITS: usize, const RUN: usize>(&mut self, count: usize) -> Tensor {
        let blocks = self.take(count * BITS / 8);
        let mut integers = vec![0; blocks.len() * count];
        for (bytes, integers) in blocks.zip(integers.chunks_exact_mut(count)) {
            let layers = integers.as_chunks_mut::<RUN>().0.chunks_exact_mut(8 / BITS);
            for (run, layers) in bytes.as_chunks::<RUN>().0.iter().zip(layers) {
                for (index, layer) in layers.iter_mut().enumerate() {
                    *layer = run.map(|byte| (byte >> (index * BITS)) & (u8::MAX >> (8 - BITS)));
                }
            }
        }
        self.matrix(integers)
    }

    /// The next bytes of each block.
    fn take(&mut self, count: usize) -> impl ExactSizeIterator<Item = &'a [u8]> + use<'a> {
        let start = self.taken;
        self.taken += count;
        self.bytes.chunks_exact(self.size).map(move |block| &block[start..][..count])
    }

    fn matrix<T: Element>(&self, elements: Vec<T>) -> Tensor {
        Tensor::from_vec([self.rows, elements.len() / self.rows], elements)
    }
}
