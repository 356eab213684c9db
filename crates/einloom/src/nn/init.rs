//! The distributions that weights start from.

use super::parameter;
use crate::error::require;
use crate::tree::is_trained;
use crate::{DType, Key, Shape, Tensor, Tree, scan};

/// A distribution of weights of `(outputs, inputs, spatial...)`.
///
/// The *fan-in* is the number of elements for each output, and the *fan-out* that for each input. For another gain,
/// multiply the draw.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Init {
    /// Uniform, within this bound of zero.
    Uniform(f64),
    /// Normal, with this standard deviation.
    Normal(f64),
    /// As `Normal`, but only the part within two standard deviations.
    TruncatedNormal(f64),
    /// Uniform, with a variance of `2 / (fan-in + fan-out)`.
    XavierUniform,
    /// Normal, with a variance of `2 / (fan-in + fan-out)`.
    XavierNormal,
    /// Uniform, with a variance of `2 / fan-in`, which suits `relu`.
    KaimingUniform,
    /// Normal, with a variance of `2 / fan-in`, which suits `relu`.
    KaimingNormal,
    /// As a matrix of outputs by fan-in, it has orthonormal rows, or columns if those are fewer.
    Orthogonal,
}

impl Init {
    /// An `f32` tensor from this distribution. Any extent may be [`INFER`](super::INFER), as in a [`parameter`].
    #[track_caller]
    pub fn draw(self, key: &Key, shape: impl Into<Shape>) -> Tensor {
        let key = key.clone();
        parameter(shape, move |shape| self.draw_shape(&key, shape))
    }

    /// A copy of `model` with each trained leaf of two or more axes drawn anew. That spares biases and norms.
    ///
    /// ```
    /// # use einloom::prelude::*;
    /// let [first, second] = Key::new(0).split();
    /// let layer = einloom::nn::Init::Uniform(0.01).apply(&first, &Linear::new(&second, 4, 4));
    /// assert!(layer.weight().abs().max(..).item::<f32>()? <= 0.01);
    /// # Ok::<(), einloom::Error>(())
    /// ```
    #[must_use = "this gives a new model, and leaves the old one as it is"]
    pub fn apply<M: Tree>(self, key: &Key, model: &M) -> M {
        let mut index = 0_u32;
        model.map_with_path(|path, leaf| {
            index += 1;
            if !is_trained(path, leaf) || leaf.rank() < 2 {
                return leaf.clone();
            }
            let key = key.fold_in(index);
            leaf.once_sized(move |leaf| self.draw_shape(&key, leaf.shape()).cast(leaf.dtype()))
        })
    }

    #[track_caller]
    fn draw_shape(self, key: &Key, shape: &Shape) -> Tensor {
        let needs_fans = !matches!(self, Init::Uniform(_) | Init::Normal(_) | Init::TruncatedNormal(_));
        require!("Init", !needs_fans || shape.rank() >= 2, "{self:?} needs (outputs, inputs, ...), not {shape}");
        let xavier = || 2.0 / (fan(shape, 0) + fan(shape, 1));
        let kaiming = || 2.0 / fan(shape, 0);
        match self {
            Init::Uniform(bound) => key.uniform(shape, DType::F32) * (2.0 * bound) - bound,
            Init::Normal(deviation) => key.normal(shape, DType::F32) * deviation,
            Init::TruncatedNormal(deviation) => key.truncated_normal(shape, DType::F32, -2.0, 2.0) * deviation,
            Init::XavierUniform => Init::Uniform((3.0 * xavier()).sqrt()).draw_shape(key, shape),
            Init::XavierNormal => Init::Normal(xavier().sqrt()).draw_shape(key, shape),
            Init::KaimingUniform => Init::Uniform((3.0 * kaiming()).sqrt()).draw_shape(key, shape),
            Init::KaimingNormal => Init::Normal(kaiming().sqrt()).draw_shape(key, shape),
            Init::Orthogonal => orthonormalized(&key.normal(shape, DType::F32).flatten(1)).reshape(shape),
        }
    }
}

/// A weight of `shape` and a bias of `(outputs)` as PyTorch starts them: uniform within `1 / sqrt(fan-in)`.
#[track_caller]
pub(super) fn default_weights(key: &Key, shape: &[usize], outputs: usize) -> (Tensor, Tensor) {
    let (init, [for_weight, for_bias]) = (Init::Uniform(fan(shape, 0).sqrt().recip()), key.split());
    (init.draw(&for_weight, shape), init.draw(&for_bias, [outputs]))
}

/// The number of elements for each position along `axis`, and at least one.
fn fan(shape: &[usize], axis: usize) -> f64 {
    shape[..axis].iter().chain(&shape[axis + 1..]).map(|&extent| extent as f64).product::<f64>().max(1.0)
}

/// Gram and Schmidt's process, on the rows or the columns, whichever are fewer. Unlike a QR factorisation it favours no
/// sign, and needs no optional feature.
fn orthonormalized(matrix: &Tensor) -> Tensor {
    if matrix.size(0) > matrix.size(1) {
        return orthonormalized(&matrix.t()).t();
    }
    if matrix.numel() == 0 {
        return matrix.clone();
    }
    let (_, rows) = scan(&matrix.cast(DType::F64), &Tensor::arange(matrix.size(0), DType::I32), |rest, index| {
        let row = rest.take(&index.clamped(), 0);
        let unit = &row / row.norm(..);
        (rest - rest.matmul(&unit).unsqueeze(1) * &unit, unit)
    });
    rows.cast(matrix.dtype())
}
