//! Matrices stored in the order that a product reads them, and perhaps in fewer bits.
//!
//! Widening is plain tensor code. The compiler fuses it into the product: into registers for a few inputs, and into
//! cache for many.

use std::fmt;
use std::str::FromStr;

use crate::{DType, Error, ErrorKind, Result, Tensor, Tree, ix, keep};

/// The rows that lie side by side: a register tile's width.
const PANEL: usize = 16;
/// The parts of a matrix of integers that are read at once: enough sums to keep the pipelines full, and runs that are
/// long enough for memory to stream, as single panels are not.
const PARTS: usize = 3;
/// The consecutive weights of a row that share a scale.
const BLOCK: usize = 32;
/// The most by which a column is scaled, either way.
const MAX_GAIN: f64 = 16.0;
/// Up to this many inputs, a product waits for its weights, so it pays to scale each block's sum instead of them.
const FEW_INPUTS: usize = 4;

/// How a packed layer stores its weight. It computes in `f32` whatever the format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WeightFormat {
    /// 32 bits for each weight.
    F32,
    /// 16 bits, of which 8 are significant.
    Bf16,
    /// 8.5 bits: blocks of 32 integers, each with a `bf16` scale.
    Int8,
    /// 4.5 bits: blocks likewise, after each column is scaled to the size of the others.
    Int4,
}

impl WeightFormat {
    const NAMES: [(WeightFormat, &str); 4] =
        [(Self::F32, "f32"), (Self::Bf16, "bf16"), (Self::Int8, "int8"), (Self::Int4, "int4")];
}

impl fmt::Display for WeightFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Self::NAMES[*self as usize].1)
    }
}

impl FromStr for WeightFormat {
    type Err = Error;

    fn from_str(text: &str) -> Result<WeightFormat> {
        let named = Self::NAMES.iter().find(|(_, name)| name.eq_ignore_ascii_case(text));
        let unknown = || Error::new(ErrorKind::Settings, format!("`{text}` is not one of f32, bf16, int8 and int4"));
        named.map(|&(format, _)| format).ok_or_else(unknown)
    }
}

/// A matrix in panels of rows, padded with zeros to whole panels and blocks.
#[derive(Clone, Debug, Tree)]
pub(super) struct Packed {
    /// Floats of `(panels, columns, PANEL)`, or [`Words`] of `(panels, blocks, words in a block, PANEL)`.
    #[tree(state)]
    values: Tensor,
    #[tree(state)]
    scales: Option<Scales>,
    #[tree(static)]
    shape: [usize; 2],
}

/// What a field of a word is multiplied by to give its weight.
#[derive(Clone, Debug, Tree)]
struct Scales {
    /// Of `(panels, blocks, PANEL)`.
    blocks: Tensor,
    /// Of `(columns)`, without padding.
    columns: Tensor,
}

impl Packed {
    pub fn new(plain: &Tensor, format: WeightFormat) -> Result<Packed> {
        let (shape, plain) = ([plain.size(0), plain.size(1)], plain.detach());
        let (values, scales) = match format {
            WeightFormat::F32 => (panels(&plain, 1).cast(DType::F32), None),
            WeightFormat::Bf16 => (panels(&plain, 1).cast(DType::BF16), None),
            WeightFormat::Int8 => quantized(&plain, Words { fields: 4 }, &Tensor::ones([shape[1]], DType::F32)),
            WeightFormat::Int4 => quantized(&plain, Words { fields: 8 }, &gains(&plain)),
        };
        let packed = Packed { values, scales, shape };
        packed.evaluate_all()?;
        Ok(Packed { values: packed.values.contiguous()?, ..packed })
    }

    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    pub fn to_plain(&self) -> Tensor {
        let ([rows, columns], panels) = (self.shape, self.widened(Tensor::clone));
        self.by_columns(panels.t().reshape([panels.size(0) * PANEL, panels.size(1)]).index(ix![..rows, ..columns]))
    }

    #[track_caller]
    pub fn times(&self, layer: &str, x: &Tensor) -> Tensor {
        let leading = &x.shape()[..x.rank() - 1];
        let x = self.by_columns(x.reshape([leading.iter().product(), x.size(-1)]));
        let x = if self.scales.is_some() { padded(&x, 1, BLOCK) } else { x };
        let products = match &self.scales {
            Some(scales) if x.size(0) <= FEW_INPUTS => block_by_block(&x, &self.values, &scales.blocks),
            _ => x.contract(layer, &self.widened(Tensor::clone), 0, 1),
        };
        products.reshape([leading, &[self.values.size(0) * PANEL]].concat()).narrow(-1, 0, self.shape[0])
    }

    #[track_caller]
    pub fn rows(&self, ids: &Tensor) -> Tensor {
        // Taking from a count gives an id that is out of range the meaning that it has for a plain matrix.
        let ids = Tensor::arange(self.shape[0], DType::I32).take(ids, 0);
        let (panel, lane) = (&ids >> PANEL.ilog2(), &ids & (PANEL as i32 - 1));
        let rows =
            self.widened(|panels| panels.moveaxis(-1, 1).index(ix![panel.clamped(), lane.clamped()]).unsqueeze(-1));
        self.by_columns(rows.squeeze(-1).narrow(-1, 0, self.shape[1]))
    }

    /// The part of the panels that `pick` takes, as `f32` of `(..., columns, lanes)`, but for the columns' scales.
    fn widened(&self, pick: impl Fn(&Tensor) -> Tensor) -> Tensor {
        let Some(scales) = &self.scales else { return pick(&self.values).cast(DType::F32) };
        let (words, scales) = (Words::of(&self.values), pick(&scales.blocks).cast(DType::F32));
        let blocks = (words.masked(&pick(&self.values)) - words.zeros()) * scales.unsqueeze(-2).unsqueeze(-2);
        blocks.reshape([&scales.shape()[..scales.rank() - 2], &[scales.size(-2) * BLOCK, scales.size(-1)]].concat())
    }

    fn by_columns(&self, x: Tensor) -> Tensor {
        self.scales.iter().fold(x, |x, scales| x * &scales.columns)
    }
}

/// `x` with zeros at the end of an axis, up to a multiple of `step`.
fn padded(x: &Tensor, axis: usize, step: usize) -> Tensor {
    let (mut widths, extent) = (vec![(0, 0); x.rank()], x.shape()[axis]);
    widths[axis].1 = extent.next_multiple_of(step) - extent;
    x.pad(&widths, 0)
}

/// From `(rows, columns)` to `(panels, columns, PANEL)`, with as many panels in each of some `parts`.
fn panels(plain: &Tensor, parts: usize) -> Tensor {
    let rows = padded(plain, 0, PANEL * parts);
    rows.reshape([rows.size(0) / PANEL, PANEL, plain.size(1)]).t()
}

/// The size of each column against the others. Training gives large inputs small weights, which a scale that they share
/// with ordinary ones would round away.
fn gains(plain: &Tensor) -> Tensor {
    let sizes = plain.cast(DType::F32).abs();
    let gains = (&sizes / sizes.mean(keep(1)).maximum(f32::MIN_POSITIVE)).sum(0) / plain.size(0).max(1) as f64;
    gains.clamp(1.0 / MAX_GAIN, MAX_GAIN).cast(DType::BF16).cast(DType::F32)
}

/// The words and the scales of a matrix, whose columns are first divided by `gains`.
fn quantized(plain: &Tensor, words: Words, gains: &Tensor) -> (Tensor, Option<Scales>) {
    let panels = padded(&panels(&(plain.cast(DType::F32) / gains), PARTS), 1, BLOCK);
    let [count, blocks] = [panels.size(0), panels.size(1) / BLOCK];
    let weights = panels.reshape([count, blocks, BLOCK, PANEL]);
    // The integers reach one further below zero than above it, so the largest weight goes there, whatever its sign.
    let (lowest, least, greatest) = (-f64::from(1 << (words.bits() - 1)), weights.min(keep(2)), weights.max(keep(2)));
    let scales = ((-&least).gt(&greatest).select(least, greatest) / lowest).cast(DType::BF16);
    let inverses = scales.eq(0).select(0.0, 1.0 / scales.cast(DType::F32));
    let integers = (weights * inverses).round().clamp(lowest, -lowest - 1.0);
    let values = words.pack(&integers.reshape([count, blocks, BLOCK / words.fields, words.fields, PANEL]));
    let places = words.places().t().broadcast_to([panels.size(1) / words.fields, words.fields]).flatten(0);
    (values, Some(Scales { blocks: scales.squeeze(2), columns: gains / places.narrow(0, 0, plain.size(1)) }))
}

/// The products of words with `x`, of `(inputs, columns)`, summed over each block before they are scaled.
fn block_by_block(x: &Tensor, values: &Tensor, scales: &Tensor) -> Tensor {
    let in_parts = |whole: &Tensor| whole.reshape([&[PARTS, whole.size(0) / PARTS], &whole.shape()[1..]].concat());
    let words = Words::of(values);
    let x = x.reshape([x.size(0), 1, 1, values.size(1), values.size(2), words.fields, 1]);
    let sums = (&x * words.masked(&in_parts(values))).sum([4, 5]) - (x * words.zeros()).sum([4, 5]);
    (sums * in_parts(scales).cast(DType::F32)).sum(3)
}

/// How integers lie in `i32` words, the first in the lowest bits. `masked - zeros` is each integer times its place:
/// masking a field where it lies takes half the time that shifting it out does.
#[derive(Clone, Copy)]
struct Words {
    fields: usize,
}

impl Words {
    /// The layout of words of `(..., words in a block, lanes)`.
    fn of(words: &Tensor) -> Words {
        Words { fields: BLOCK / words.size(-2) }
    }

    fn bits(self) -> i32 {
        (i32::BITS as usize / self.fields) as i32
    }

    /// A column, with an entry for each field.
    fn shifts(self) -> Tensor {
        Tensor::arange(self.fields, DType::I32).unsqueeze(1) * self.bits()
    }

    fn places(self) -> Tensor {
        (Tensor::scalar(1) << self.shifts()).cast(DType::F32)
    }

    /// Only the top field has a sign, so the others count from the lowest integer.
    fn zeros(self) -> Tensor {
        ((Tensor::scalar(1 << (self.bits() - 1)) << self.shifts()) & i32::MAX).cast(DType::F32)
    }

    /// From `(..., lanes)` to `f32` of `(..., fields, lanes)`.
    fn masked(self, words: &Tensor) -> Tensor {
        (words.unsqueeze(-2) & (Tensor::scalar((1 << self.bits()) - 1) << self.shifts())).cast(DType::F32)
    }

    /// From whole numbers of `(..., fields, lanes)` to `(..., lanes)`.
    fn pack(self, integers: &Tensor) -> Tensor {
        (integers * self.places() + self.zeros()).cast(DType::I32).sum(-2)
    }
}
