//! Matrices stored in the order that a product reads them, and perhaps in fewer bits.
//!
//! Widening is plain tensor code. The compiler fuses it into the product: into registers for a few inputs, and into
//! cache for many.

use std::fmt;
use std::str::FromStr;

use crate::{DType, Error, ErrorKind, Result, Tensor, Tree, ix, keep};

/// The rows of floats that lie side by side: a register tile's width.
const FLOAT_LANES: usize = 16;
/// The same for integers, which take more work for each byte, and so need more sums in flight.
const INTEGER_LANES: usize = 32;
/// The consecutive weights of a row that share a scale.
const BLOCK: usize = 32;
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
    /// 4.5 bits, in blocks likewise.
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
    /// Floats of `(panels, columns, lanes)`, or [`Words`] of `(panels, blocks, words in a block, lanes)`.
    #[tree(state)]
    values: Tensor,
    /// For words: `(panels, blocks, lanes)`.
    #[tree(state)]
    scales: Option<Tensor>,
    #[tree(static)]
    shape: [usize; 2],
}

impl Packed {
    pub fn new(plain: &Tensor, format: WeightFormat) -> Result<Packed> {
        let shape @ [rows, columns] = [plain.size(0), plain.size(1)];
        let panels = |lanes| padded(&plain.detach(), 0, lanes).reshape([rows.div_ceil(lanes), lanes, columns]).t();
        let (values, scales) = match format {
            WeightFormat::F32 => (panels(FLOAT_LANES).cast(DType::F32), None),
            WeightFormat::Bf16 => (panels(FLOAT_LANES).cast(DType::BF16), None),
            WeightFormat::Int8 => quantized(&panels(INTEGER_LANES), 8),
            WeightFormat::Int4 => quantized(&panels(INTEGER_LANES), 4),
        };
        let packed = Packed { values, scales, shape };
        packed.evaluate_all()?;
        Ok(Packed { values: packed.values.contiguous()?, ..packed })
    }

    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    fn lanes(&self) -> usize {
        self.values.size(-1)
    }

    pub fn to_plain(&self) -> Tensor {
        let ([rows, columns], panels) = (self.shape, widened(&self.values, self.scales.as_ref()));
        panels.t().reshape([panels.size(0) * self.lanes(), panels.size(1)]).index(ix![..rows, ..columns])
    }

    #[track_caller]
    pub fn times(&self, layer: &str, x: &Tensor) -> Tensor {
        let leading = &x.shape()[..x.rank() - 1];
        let x = x.reshape([leading.iter().product(), x.size(-1)]);
        let x = if self.scales.is_some() { padded(&x, 1, BLOCK) } else { x };
        let products = match &self.scales {
            Some(scales) if x.size(0) <= FEW_INPUTS => {
                let words = Words::of(&self.values);
                let x = x.reshape([x.size(0), 1, scales.size(1), self.values.size(2), words.fields, 1]);
                let sums =
                    (&x * words.units() * words.masked(&self.values)).sum([3, 4]) - (x * words.zeros()).sum([3, 4]);
                (sums * scales.cast(DType::F32)).sum(2)
            }
            scales => x.contract(layer, &widened(&self.values, scales.as_ref()), 0, 1),
        };
        products.reshape([leading, &[products.size(1) * self.lanes()]].concat()).narrow(-1, 0, self.shape[0])
    }

    #[track_caller]
    pub fn rows(&self, ids: &Tensor) -> Tensor {
        // Taking from a count gives an id that is out of range the meaning that it has for a plain matrix.
        let ids = Tensor::arange(self.shape[0], DType::I32).take(ids, 0);
        let (panel, lane) = (&ids >> self.lanes().ilog2(), &ids & (self.lanes() as i32 - 1));
        let picked = |part: &Tensor| part.moveaxis(-1, 1).index(ix![&panel, &lane]).unsqueeze(-1);
        let rows = widened(&picked(&self.values), self.scales.as_ref().map(picked).as_ref());
        rows.squeeze(-1).narrow(-1, 0, self.shape[1])
    }
}

/// `x` with zeros at the end of an axis, up to a multiple of `step`.
fn padded(x: &Tensor, axis: usize, step: usize) -> Tensor {
    let (mut widths, extent) = (vec![(0, 0); x.rank()], x.shape()[axis]);
    widths[axis].1 = extent.next_multiple_of(step) - extent;
    x.pad(&widths, 0)
}

/// The words and the scales of some panels.
fn quantized(panels: &Tensor, bits: usize) -> (Tensor, Option<Tensor>) {
    let (count, words) = (panels.size(1).div_ceil(BLOCK), Words { fields: i32::BITS as usize / bits });
    let blocks = padded(panels, 1, BLOCK).cast(DType::F32).reshape([panels.size(0), count, BLOCK, INTEGER_LANES]);
    // The integers reach one further below zero than above it, so the largest weight goes there, whatever its sign.
    let (lowest, least, greatest) = (-f64::from(1 << (bits - 1)), blocks.min(keep(2)), blocks.max(keep(2)));
    let scales = ((-&least).gt(&greatest).select(least, greatest) / lowest).cast(DType::BF16);
    let inverses = scales.eq(0).select(0.0, 1.0 / scales.cast(DType::F32));
    let integers = (blocks * inverses).round().clamp(lowest, -lowest - 1.0);
    (
        words.pack(&integers.reshape([panels.size(0), count, BLOCK / words.fields, words.fields, INTEGER_LANES])),
        Some(scales.squeeze(2)),
    )
}

/// How integers lie in `i32` words, the first in the lowest bits. Each is `unit * masked - zero`: masking a field where
/// it lies takes half the time that shifting it out does. The methods give columns, with an entry for each field.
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

    fn shifts(self) -> Tensor {
        Tensor::arange(self.fields, DType::I32).unsqueeze(1) * self.bits()
    }

    fn units(self) -> Tensor {
        1.0 / (Tensor::scalar(1) << self.shifts()).cast(DType::F32)
    }

    /// Only the top field has a sign, so the others count from the lowest integer.
    fn zeros(self) -> Tensor {
        self.shifts().lt(i32::BITS as i32 - self.bits()).cast(DType::F32) * (1 << (self.bits() - 1))
    }

    /// From `(..., lanes)` to `f32` of `(..., fields, lanes)`.
    fn masked(self, words: &Tensor) -> Tensor {
        (words.unsqueeze(-2) & (Tensor::scalar((1 << self.bits()) - 1) << self.shifts())).cast(DType::F32)
    }

    /// From whole numbers of `(..., fields, lanes)` to `(..., lanes)`.
    fn pack(self, integers: &Tensor) -> Tensor {
        ((integers + self.zeros()).cast(DType::I32) << self.shifts()).sum(-2)
    }
}

/// The `f32` weights, of `(..., columns, lanes)`.
fn widened(values: &Tensor, scales: Option<&Tensor>) -> Tensor {
    let Some(scales) = scales else { return values.cast(DType::F32) };
    let words = Words::of(values);
    let integers = words.units() * words.masked(values) - words.zeros();
    let blocks = integers * scales.cast(DType::F32).unsqueeze(-2).unsqueeze(-2);
    blocks.reshape([&scales.shape()[..scales.rank() - 2], &[scales.size(-2) * BLOCK, scales.size(-1)]].concat())
}
