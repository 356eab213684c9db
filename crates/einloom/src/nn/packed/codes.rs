//! Panels of narrow floats, which a product widens on their way to its registers.

use super::blocks::in_batches;
use super::{padded, panels, stored};
use crate::nn::{NarrowFormat, Narrowed};
use crate::tree::try_map;
use crate::{DType, Result, Tensor, Tree};

/// A matrix of codes, each block of which has a scale.
#[derive(Clone, Debug, Tree)]
pub struct Codes {
    /// Of `(panels, blocks, words, lanes)`, with the first code of each word in its lowest bits.
    codes: Tensor,
    /// Of `(panels, blocks, lanes)`.
    scales: Tensor,
    #[tree(static)]
    format: NarrowFormat,
}

impl Codes {
    pub fn new(plain: &Tensor, format: NarrowFormat, lanes: usize) -> Result<Codes> {
        let [codes, scales] = in_batches(plain, lanes, |panels| {
            let narrowed = Narrowed::new(&panels.t(), format);
            [in_words(&narrowed.codes().t(), format), narrowed.scales().t()]
        })?;
        try_map(&Codes { codes, scales, format }, stored)
    }

    pub fn from_narrowed(matrix: &Narrowed, lanes: usize) -> Result<Codes> {
        let [codes] = in_batches(matrix.codes(), lanes, |panels| [in_words(panels, matrix.format())])?;
        try_map(&Codes { codes, scales: panels(matrix.scales(), lanes), format: matrix.format() }, stored)
    }

    /// The first `columns` of the panels that `pick` makes of those that are stored, as `f32` of `(panels, columns, lanes)`.
    pub fn widened(&self, pick: impl Fn(&Tensor) -> Tensor, columns: usize) -> Tensor {
        let (words, scales, format) = (pick(&self.codes), pick(&self.scales).cast(DType::F32), self.format);
        let codes = (words.unsqueeze(3) >> places(format)) & ((1 << format.bits()) - 1);
        let weights = format.decode(&codes) * scales.unsqueeze([2, 3]);
        weights.reshape([words.size(0), words.size(1) * format.block(), words.size(3)]).narrow(1, 0, columns)
    }
}

/// From codes of `(panels, columns, lanes)` to their words.
fn in_words(codes: &Tensor, format: NarrowFormat) -> Tensor {
    let (codes, places) = (padded(codes, 1, format.block()).cast(DType::I32), places(format));
    let shape =
        [codes.size(0), codes.size(1) / format.block(), format.block() / places.numel(), places.numel(), codes.size(2)];
    (codes.reshape(shape) << places).sum(3)
}

/// The lowest bit of each code of a word, as a column.
fn places(format: NarrowFormat) -> Tensor {
    Tensor::arange(i32::BITS as usize / format.bits(), DType::I32).unsqueeze(1) * format.bits() as i32
}
