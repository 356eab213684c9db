//! The product of each row with a matrix of its own choice.

use super::tiles::Tiles;
use crate::error::require;
use crate::nn::packed::Packed;
use crate::nn::{INFER, Init, WeightFormat, check_features, deferred, padded};
use crate::{DType, Key, Result, Tensor, Tree, Visitor};

const LAYER: &str = "GroupedLinear";
/// A packed matrix is padded to a multiple of so many rows, which are whole panels on any processor.
const ROW_STEP: usize = 32;
/// The rows of a register tile with packed weights.
const REGISTER_ROWS: usize = 5;
/// The most register tiles that share a pass over a packed matrix. Narrow floats would be widened into a copy for more.
const MAX_REGISTER_TILES: usize = 6;

/// Several matrices, of which each row of the input takes one: `x[i] @ weight[groups[i]].T`.
///
/// It reads only the matrices that are chosen, and its time follows the rows. A new choice compiles nothing.
///
/// ```
/// # use einloom::prelude::*;
/// use einloom::nn::GroupedLinear;
///
/// let layer = GroupedLinear::from_weights(Tensor::from([1f32, 10., 100.]).reshape([3, 1, 1]));
/// let y = layer.forward(&Tensor::from([2f32, 3.]).unsqueeze(1), &Tensor::from([2, 0]));
/// assert_eq!(y.to_vec::<f32>()?, [200.0, 3.0]);
/// # Ok::<(), einloom::Error>(())
/// ```
#[derive(Clone, Debug)]
#[doc(alias = "grouped_mm", alias = "ragged_dot", alias = "gather_mm")]
pub struct GroupedLinear {
    weight: Weight,
}

#[derive(Clone, Debug, Tree)]
enum Weight {
    Plain(Tensor),
    Packed {
        /// One after another, each padded by [`ROW_STEP`].
        #[tree(flatten)]
        matrices: Packed,
        #[tree(static)]
        sides: [usize; 3],
    },
}

impl GroupedLinear {
    /// A layer with random `f32` weights: each matrix starts as a [`Linear`](crate::nn::Linear)'s does. The `inputs` may
    /// be [`INFER`].
    #[track_caller]
    pub fn new(key: &Key, groups: usize, inputs: usize, outputs: usize) -> GroupedLinear {
        if inputs == INFER {
            let key = key.clone();
            return deferred(move |[inputs]| GroupedLinear::new(&key, groups, inputs, outputs));
        }
        let bound = (inputs.max(1) as f64).sqrt().recip();
        GroupedLinear::from_weights(Init::Uniform(bound).draw(key, [groups, outputs, inputs]))
    }

    /// A layer with a weight of `(groups, outputs, inputs)`.
    #[track_caller]
    pub fn from_weights(weight: Tensor) -> GroupedLinear {
        let fits = weight.rank() == 3 && weight.size(0) > 0;
        require!(LAYER, fits, "the weight must be (groups, outputs, inputs), with a group, not {}", weight.shape());
        GroupedLinear { weight: Weight::Plain(weight) }
    }

    /// This layer for inference, as [`Linear::packed`](crate::nn::Linear::packed) makes one.
    pub fn packed(&self, format: WeightFormat) -> Result<GroupedLinear> {
        let (sides @ [groups, _, inputs], whole) = (self.sides(), padded(&self.weight(), 1, ROW_STEP));
        let matrices = Packed::new(&whole.reshape([groups * whole.size(1), inputs]), format)?;
        Ok(GroupedLinear { weight: Weight::Packed { matrices, sides } })
    }

    /// The weight, of `(groups, outputs, inputs)`. A packed one is widened to `f32`.
    pub fn weight(&self) -> Tensor {
        match self.weight {
            Weight::Plain(ref plain) => plain.clone(),
            Weight::Packed { ref matrices, sides: [groups, outputs, inputs] } => {
                matrices.to_plain().reshape([groups, matrices.shape()[0] / groups, inputs]).narrow(1, 0, outputs)
            }
        }
    }

    /// From `(..., inputs)` and integers of `(...)` to `(..., outputs)`. A group out of range is an error, as in
    /// [`Tensor::take`].
    #[track_caller]
    pub fn forward(&self, x: &Tensor, groups: &Tensor) -> Tensor {
        self.check_input(LAYER, x);
        let [_, outputs, inputs] = self.sides();
        let leading = &x.shape()[..x.rank() - 1];
        let fits = groups.dtype().is_integer() && groups.shape()[..] == *leading;
        require!(LAYER, fits, "an input of {} takes an integer for each row, not {}", x.shape(), groups.ty());
        let shape = [leading, &[outputs]].concat();
        if groups.numel() == 0 {
            return Tensor::zeros(shape, self.result_type(x));
        }
        let tiles = self.tiles(groups);
        tiles.rows(&self.times(&tiles.fill(&x.reshape([groups.numel(), inputs]), 1), &tiles)).reshape(shape)
    }

    #[track_caller]
    pub(super) fn check_input(&self, layer: &str, x: &Tensor) {
        if let Weight::Plain(weight) = &self.weight {
            weight.pair(layer, 2, x, -1);
        }
        check_features(layer, x, self.sides()[2]);
    }

    /// The groups, the outputs and the inputs.
    pub(super) fn sides(&self) -> [usize; 3] {
        match &self.weight {
            Weight::Plain(plain) => [0, 1, 2].map(|axis| plain.size(axis)),
            Weight::Packed { sides, .. } => *sides,
        }
    }

    pub(super) fn result_type(&self, x: &Tensor) -> DType {
        crate::result_type([x.dtype(), self.weight().dtype()]).unwrap_or(x.dtype())
    }

    /// Tiles for rows of these groups. Each group may waste most of one, so they are low beside a group's share of the rows.
    #[track_caller]
    pub(super) fn tiles(&self, groups: &Tensor) -> Tiles {
        let count = self.sides()[0];
        let share = groups.numel() / count;
        let height = match self.weight {
            // Each tile turns its matrix for the registers, and has a gradient of that size.
            Weight::Plain(_) => share / 2,
            Weight::Packed { .. } if share < 3 * REGISTER_ROWS => share / 3,
            Weight::Packed { .. } => REGISTER_ROWS * (share / (6 * REGISTER_ROWS)).clamp(1, MAX_REGISTER_TILES),
        };
        Tiles::new(groups, count, height.max(1))
    }

    /// From `(tiles, height, inputs)` to `(tiles, height, outputs)`.
    #[track_caller]
    pub(super) fn times(&self, x: &Tensor, tiles: &Tiles) -> Tensor {
        match self.weight {
            Weight::Plain(ref plain) => x.contract(LAYER, &plain.take(&tiles.groups.clamped(), 0), 1, 2),
            Weight::Packed { ref matrices, sides: [groups, outputs, _] } => {
                matrices.times_chosen(LAYER, x, groups, &tiles.groups).narrow(2, 0, outputs)
            }
        }
    }
}

/// By hand, since it is packed in its own way.
impl Tree for GroupedLinear {
    fn visit<'tree>(&'tree self, visitor: &mut Visitor<'_, 'tree>) {
        visitor.field("weight", &self.weight);
    }

    fn for_each_mut<'tree>(&'tree mut self, action: &mut dyn FnMut(&'tree mut Tensor)) {
        self.weight.for_each_mut(action);
    }

    fn pack_layers(&mut self, format: WeightFormat) -> Result<()> {
        self.packed(format).map(|packed| *self = packed)
    }
}
