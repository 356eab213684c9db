//! The weight of a linear or an embedding layer: plain, or packed for inference.

use super::packed::{Packed, Quantized, WeightFormat};
use crate::{Result, Tensor, Tree, Visitor};

/// A matrix of `(rows, columns)`.
#[derive(Clone, Debug)]
pub(super) enum Matrix {
    Plain(Tensor),
    Packed(Packed),
}

impl Matrix {
    pub fn from_quantized(matrix: &Quantized) -> Result<Matrix> {
        Packed::from_quantized(matrix).map(Matrix::Packed)
    }

    pub fn shape(&self) -> [usize; 2] {
        match self {
            Matrix::Plain(plain) => [plain.size(0), plain.size(1)],
            Matrix::Packed(packed) => packed.shape(),
        }
    }

    pub fn to_plain(&self) -> Tensor {
        match self {
            Matrix::Plain(plain) => plain.clone(),
            Matrix::Packed(packed) => packed.to_plain(),
        }
    }

    pub fn packed(&self, format: WeightFormat) -> Result<Matrix> {
        Packed::new(&self.to_plain(), format).map(Matrix::Packed)
    }

    /// The product of each row with the last axis of `x`.
    #[track_caller]
    pub fn times(&self, layer: &str, x: &Tensor) -> Tensor {
        match self {
            Matrix::Plain(plain) => x.contract(layer, plain, 0, 1),
            Matrix::Packed(packed) => packed.times(layer, x),
        }
    }

    #[track_caller]
    pub fn rows(&self, ids: &Tensor) -> Tensor {
        match self {
            Matrix::Plain(plain) => plain.take(ids, 0),
            Matrix::Packed(packed) => packed.rows(ids),
        }
    }
}

/// By hand, so that a plain matrix is just its tensor, and adds nothing to the key of a jitted call.
impl Tree for Matrix {
    fn visit<'tree>(&'tree self, visitor: &mut Visitor<'_, 'tree>) {
        match self {
            Matrix::Plain(plain) => plain.visit(visitor),
            Matrix::Packed(packed) => packed.visit(visitor),
        }
    }

    fn for_each_mut<'tree>(&'tree mut self, action: &mut dyn FnMut(&'tree mut Tensor)) {
        match self {
            Matrix::Plain(plain) => plain.for_each_mut(action),
            Matrix::Packed(packed) => packed.for_each_mut(action),
        }
    }

    fn pack_layers(&mut self, format: WeightFormat) -> Result<()> {
        self.packed(format).map(|packed| *self = packed)
    }
}
