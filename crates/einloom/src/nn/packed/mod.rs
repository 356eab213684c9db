//! Matrices stored in the order that a product reads them, and perhaps in fewer bits.

mod blocks;
mod codes;
mod format;
mod quantized;
mod rounding;
mod saved;

use self::blocks::{Blocks, Columns};
use self::codes::Codes;
pub use self::format::WeightFormat;
pub use self::quantized::Quantized;
pub(crate) use self::saved::fit_saved;
use super::{NarrowFormat, Narrowed, padded};
use crate::backend::Target;
use crate::{DType, Error, Result, Tensor, Tree, ix};

/// A copy of any model for inference, with each of its [`Linear`](super::Linear), [`GroupedLinear`](super::GroupedLinear) and
/// [`Embedding`](super::Embedding) layers [packed](super::Linear::packed).
///
/// ```
/// # use einloom::prelude::*;
/// use einloom::nn::{self, Activation, FeedForward, WeightFormat};
///
/// let (model, x) = (FeedForward::new(&Key::new(0), 32, 64, Activation::Relu), Tensor::ones([32], DType::F32));
/// let small = nn::pack(&model, WeightFormat::Int8)?;
/// assert!((small.forward(&x) - model.forward(&x)).abs().max(..).item::<f32>()? < 0.01);
/// # Ok::<(), einloom::Error>(())
/// ```
#[doc(alias = "quantize")]
pub fn pack<T: Tree>(model: &T, format: WeightFormat) -> Result<T> {
    let mut model = model.clone();
    model.pack_layers(format).map(|()| model)
}

/// A matrix in panels of rows that lie side by side in the lanes, padded with zeros to whole panels.
#[derive(Clone, Debug, Tree)]
pub(super) struct Packed {
    #[tree(state)]
    values: Values,
    #[tree(static)]
    shape: [usize; 2],
}

#[derive(Clone, Debug, Tree)]
enum Values {
    /// Of `(panels, columns, lanes)`.
    Floats(Tensor),
    Blocks(Blocks),
    Codes(Codes),
}

impl Packed {
    pub fn new(plain: &Tensor, format: WeightFormat) -> Result<Packed> {
        let (shape, plain, target) = ([plain.size(0), plain.size(1)], plain.detach(), Target::current()?);
        let lanes = target.panel_lanes();
        let floats = |dtype| stored(&panels(&plain, target.float_lanes()).cast(dtype)).map(Values::Floats);
        let codes = |format| Codes::new(&plain, format, lanes).map(Values::Codes);
        let values = match format {
            WeightFormat::F32 => floats(DType::F32),
            WeightFormat::Bf16 => floats(DType::BF16),
            WeightFormat::F16 => floats(DType::F16),
            WeightFormat::Int8 => rounding::to_eight_bits(&plain, lanes, Columns::default()).map(Values::Blocks),
            WeightFormat::Int4 => rounding::to_four_bits(&plain, lanes).map(Values::Blocks),
            WeightFormat::Fp8 => codes(NarrowFormat::Fp8),
            WeightFormat::Nf4 => codes(NarrowFormat::Nf4),
            WeightFormat::Mxfp4 => codes(NarrowFormat::Mxfp4),
        };
        Ok(Packed { values: values?, shape })
    }

    /// As [`new`](Self::new), for a matrix whose products are logits. Those differ by little of what they have in common, so
    /// it takes eight-bit integers for any format that is narrower than 16 bits.
    pub fn table(plain: &Tensor, format: WeightFormat) -> Result<Packed> {
        if let WeightFormat::F32 | WeightFormat::Bf16 | WeightFormat::F16 = format {
            return Packed::new(plain, format);
        }
        let (plain, lanes) = (plain.detach(), Target::current()?.panel_lanes());
        let values = Values::Blocks(rounding::to_eight_bits(&plain, lanes, rounding::centred(&plain))?);
        Ok(Packed { values, shape: [plain.size(0), plain.size(1)] })
    }

    pub fn from_quantized(matrix: &Quantized) -> Result<Packed> {
        Ok(Packed {
            values: Values::Blocks(matrix.in_blocks(Target::current()?.panel_lanes())?),
            shape: matrix.shape(),
        })
    }

    pub fn from_narrowed(matrix: &Narrowed) -> Result<Packed> {
        let values = Values::Codes(Codes::from_narrowed(matrix, Target::current()?.panel_lanes())?);
        Ok(Packed { values, shape: [matrix.codes().size(0), matrix.codes().size(1)] })
    }

    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    pub fn to_plain(&self) -> Tensor {
        let panels = self.widened(Tensor::clone);
        panels.t().reshape([panels.size(0) * panels.size(2), self.shape[1]]).narrow(0, 0, self.shape[0])
    }

    #[track_caller]
    pub fn times(&self, layer: &str, x: &Tensor) -> Tensor {
        let leading = &x.shape()[..x.rank() - 1];
        let x = x.reshape([leading.iter().product(), x.size(-1)]);
        let products = match &self.values {
            Values::Blocks(blocks) if may_be_rounded(&x) => blocks.times(layer, &x),
            _ => x.contract(layer, &self.widened(Tensor::clone), 0, 1),
        };
        products.reshape([leading, &[products.size(1) * products.size(2)]].concat()).narrow(-1, 0, self.shape[0])
    }

    /// Takes this as a stack of so many `matrices`, each of whole panels, and multiplies each tile of `(tiles, rows, columns)`
    /// with the one that is `chosen` for it.
    #[track_caller]
    pub fn times_chosen(&self, layer: &str, tiles: &Tensor, matrices: usize, chosen: &Tensor) -> Tensor {
        let [count, rows, columns] = [0, 1, 2].map(|axis| tiles.size(axis));
        let pick = |panels: &Tensor| {
            let picked = in_runs(panels, matrices).take(&chosen.clamped(), 0);
            picked.reshape([&[count * picked.size(1)], &panels.shape()[1..]].concat())
        };
        let products = match &self.values {
            Values::Blocks(blocks) if may_be_rounded(tiles) => {
                blocks.times_each(layer, &tiles.reshape([count * rows, columns]), count, pick)
            }
            Values::Blocks(_) | Values::Codes(_) => tiles.contract(layer, &in_runs(&self.widened(pick), count), 1, 2),
            // In this order, both steps fuse into the product.
            Values::Floats(floats) => tiles.contract(layer, &in_runs(&pick(&floats.cast(DType::F32)), count), 1, 2),
        };
        products.reshape([count, rows, self.shape[0] / matrices])
    }

    #[track_caller]
    pub fn rows(&self, ids: &Tensor) -> Tensor {
        // Taking from a count gives an id that is out of range the meaning that it has for a plain matrix.
        let flat = Tensor::arange(self.shape[0], DType::I32).take(ids, 0).reshape([ids.numel()]);
        let rows = self.widened(|panels| {
            let lanes = panels.size(-1);
            let (panel, lane) = (&flat >> lanes.ilog2(), &flat & (lanes as i32 - 1));
            panels.moveaxis(-1, 1).index(ix![panel.clamped(), lane.clamped()]).unsqueeze(-1)
        });
        rows.reshape([&ids.shape()[..], &[self.shape[1]]].concat())
    }

    /// The panels that `pick` makes of those that are stored, as `f32` of `(panels, columns, lanes)`.
    fn widened(&self, pick: impl Fn(&Tensor) -> Tensor) -> Tensor {
        match &self.values {
            Values::Floats(floats) => pick(floats).cast(DType::F32),
            Values::Blocks(blocks) => blocks.widened(pick, self.shape[1]),
            Values::Codes(codes) => codes.widened(pick, self.shape[1]),
        }
    }
}

fn may_be_rounded(x: &Tensor) -> bool {
    x.dtype() != DType::F64 && !x.dtype().is_complex()
}

/// `x` with its first axis cut into so many equal runs.
fn in_runs(x: &Tensor, count: usize) -> Tensor {
    x.reshape([&[count, x.size(0) / count], &x.shape()[1..]].concat())
}

/// The elements of `x`, now, where the current target reads them best.
fn stored(x: &Tensor) -> Result<Tensor> {
    if Target::current()?.backend().is_none() {
        return x.contiguous();
    }
    x.array()?.to_lasting().map(Tensor::from_array).map_err(Error::execution)
}

/// From `(rows, columns)` to `(panels, columns, lanes)`.
fn panels(plain: &Tensor, lanes: usize) -> Tensor {
    let rows = padded(plain, 0, lanes);
    rows.reshape([rows.size(0) / lanes, lanes, plain.size(1)]).t()
}
