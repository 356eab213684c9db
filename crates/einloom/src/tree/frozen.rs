//! Leaves that training leaves alone.

use std::ops::{Deref, DerefMut};

use super::{Tree, Visitor, mentions};
use crate::error::require;
use crate::nn::WeightFormat;
use crate::{Result, Tensor};

/// A tree whose leaves are not trained: no gradient is computed for them, and optimisers skip them.
///
/// It dereferences to the tree, and adds nothing to its paths, so it loads the same files. Wrap one field of a model,
/// or the whole model but for some parts:
///
/// ```
/// # use einloom::prelude::*;
/// use einloom::{Frozen, nn::summary};
///
/// #[derive(Clone, Tree)]
/// struct Model { body: Linear, head: Linear }
///
/// let [first, second] = Key::new(0).split();
/// let model = Model { body: Linear::new(&first, 9, 4), head: Linear::new(&second, 4, 2) };
/// assert_eq!(summary(&Frozen::new(model).except("head")).trained(), 10);
/// ```
#[derive(Clone, Debug)]
pub struct Frozen<T> {
    tree: T,
    exceptions: Vec<String>,
}

impl<T: Tree> Frozen<T> {
    /// Freezes every leaf. State is still state: batch norm goes on gathering statistics in training mode.
    pub fn new(tree: T) -> Frozen<T> {
        Frozen { tree, exceptions: Vec::new() }
    }

    /// Spares the leaves that have `name` in their path as whole words, such as `bias` or `layers.3`.
    ///
    /// # Panics
    /// If no leaf does.
    #[track_caller]
    pub fn except(mut self, name: &str) -> Frozen<T> {
        let mut found = false;
        self.tree.for_each(|path, _| found |= mentions(&path.to_string(), name));
        require!("Frozen", found, "no leaf has `{name}` in its path");
        self.exceptions.push(name.to_owned());
        self
    }

    /// The tree, no longer frozen.
    pub fn into_inner(self) -> T {
        self.tree
    }
}

impl<T: Tree> Tree for Frozen<T> {
    fn visit<'tree>(&'tree self, visitor: &mut Visitor<'_, 'tree>) {
        visitor.fixed("exceptions", &self.exceptions);
        visitor.frozen(&self.tree, &|path| !self.exceptions.iter().any(|name| mentions(path, name)));
    }

    fn for_each_mut<'tree>(&'tree mut self, action: &mut dyn FnMut(&'tree mut Tensor)) {
        self.tree.for_each_mut(action);
    }

    fn pack_layers(&mut self, format: WeightFormat) -> Result<()> {
        self.tree.pack_layers(format)
    }
}

impl<T> Deref for Frozen<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.tree
    }
}

impl<T> DerefMut for Frozen<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.tree
    }
}
