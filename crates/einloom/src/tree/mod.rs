//! Trees: plain Rust values that hold tensors, such as models, batches and optimisers.

mod borrowed;
mod containers;
mod frozen;
mod outline;
mod structure;
mod visitor;

pub use borrowed::AsTree;
pub(crate) use borrowed::leaves_of;
pub(crate) use containers::for_each_tuple;
pub use frozen::Frozen;
pub(crate) use outline::Outline;
pub use structure::Static;
pub(crate) use structure::Structure;
pub use visitor::{Path, Role, Visitor};

use crate::nn::WeightFormat;
use crate::{Device, Result, Tensor};

/// A value that holds tensors, its *leaves*, in a fixed order. Derive it for a struct or an enum of trees.
///
/// Tensors are trees, and so are tuples, arrays, vectors, options, boxes and string-keyed `BTreeMap`s of trees.
///
/// ```
/// # use einloom::prelude::*;
/// #[derive(Clone, Tree)]
/// struct Model {
///     layers: Vec<Linear>,
///     #[tree(state)]
///     running_mean: Tensor,
///     #[tree(static)]
///     epsilon: f64,
/// }
///
/// let layers = vec![Linear::new(&Key::new(0), 3, 2)];
/// let model = Model { layers, running_mean: Tensor::zeros([2], DType::F32), epsilon: 1e-5 };
/// let mut paths = Vec::new();
/// model.for_each(|path, _| paths.push(path.to_string()));
/// assert_eq!(paths, ["layers.0.weight", "layers.0.bias", "running_mean"]);
/// ```
pub trait Tree: Clone {
    /// Shows `visitor` each part of this value.
    fn visit<'tree>(&'tree self, visitor: &mut Visitor<'_, 'tree>);

    /// Calls `action` on each leaf, in the order of [`visit`](Tree::visit).
    fn for_each_mut<'tree>(&'tree mut self, action: &mut dyn FnMut(&'tree mut Tensor));

    /// Does the work of [`nn::pack`](crate::nn::pack) in place. A tree that is written by hand passes it on to those of its
    /// parts that should be packed.
    fn pack_layers(&mut self, _format: WeightFormat) -> Result<()> {
        Ok(())
    }

    /// Calls `action` on each leaf, with its path.
    fn for_each<'tree>(&'tree self, mut action: impl FnMut(&Path<'_>, &'tree Tensor)) {
        self.visit(&mut Visitor::new(&mut action, None));
    }

    /// The leaves, in order.
    fn leaves(&self) -> Vec<&Tensor> {
        let mut leaves = Vec::new();
        self.for_each(|_, leaf| leaves.push(leaf));
        leaves
    }

    /// A copy with each leaf replaced by `function` of it.
    fn map(&self, mut function: impl FnMut(&Tensor) -> Tensor) -> Self {
        let mut mapped = self.clone();
        mapped.for_each_mut(&mut |leaf| *leaf = function(leaf));
        mapped
    }

    /// As [`map`](Tree::map), with each leaf's path.
    fn map_with_path(&self, mut function: impl FnMut(&Path<'_>, &Tensor) -> Tensor) -> Self {
        let mut leaves = Vec::new();
        self.for_each(|path, leaf| leaves.push(function(path, leaf)));
        refill(self, &mut leaves.into_iter())
    }

    /// Computes every pending leaf, in one program.
    fn evaluate_all(&self) -> Result<()> {
        crate::tensor::evaluate(&self.leaves())
    }

    /// A copy with each leaf [moved](Tensor::to_device) to `device`.
    fn to_device(&self, device: Device) -> Result<Self> {
        self.evaluate_all()?;
        try_map(self, |leaf| Tensor::to_device(leaf, device))
    }
}

/// For each leaf, whether it is trained: it is neither state nor frozen, and its dtype is not discrete.
pub(crate) fn trained(tree: &impl Tree) -> Vec<bool> {
    let mut flags = Vec::new();
    tree.for_each(|path, leaf| flags.push(is_trained(path, leaf)));
    flags
}

pub(crate) fn is_trained(path: &Path<'_>, leaf: &Tensor) -> bool {
    path.role() == Role::Trainable && leaf.dtype().real().is_float()
}

/// Whether `name` is a run of whole words of a dotted path.
pub(crate) fn mentions(path: &str, name: &str) -> bool {
    format!(".{path}.").contains(&format!(".{name}."))
}

/// As [`Tree::map`], with a function that may fail.
pub(crate) fn try_map<T: Tree>(tree: &T, function: impl FnMut(&Tensor) -> Result<Tensor>) -> Result<T> {
    let leaves = tree.leaves().into_iter().map(function).collect::<Result<Vec<_>>>()?;
    Ok(refill(tree, &mut leaves.into_iter()))
}

/// A copy of `tree` with the next of `leaves` in each place.
pub(crate) fn refill<T: Tree>(tree: &T, leaves: &mut impl Iterator<Item = Tensor>) -> T {
    tree.map(|_| leaves.next().expect("there is a tensor for each leaf"))
}
