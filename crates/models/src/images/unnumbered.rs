//! A list that adds nothing to the paths of its parts.

use std::ops::Deref;

use einloom::nn::WeightFormat;
use einloom::{Tensor, Tree, Visitor};

/// A list whose parts have names of their own, and so get no numbers in their paths.
#[derive(Clone, Debug)]
pub struct Unnumbered<T>(pub Vec<T>);

impl<T> Deref for Unnumbered<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> FromIterator<T> for Unnumbered<T> {
    fn from_iter<I: IntoIterator<Item = T>>(parts: I) -> Unnumbered<T> {
        Unnumbered(Vec::from_iter(parts))
    }
}

impl<T: Tree> Tree for Unnumbered<T> {
    fn visit<'tree>(&'tree self, visitor: &mut Visitor<'_, 'tree>) {
        visitor.count(self.len());
        self.0.iter().for_each(|part| part.visit(visitor));
    }

    fn for_each_mut<'tree>(&'tree mut self, action: &mut dyn FnMut(&'tree mut Tensor)) {
        self.0.for_each_mut(action);
    }

    fn pack_layers(&mut self, format: WeightFormat) -> einloom::Result<()> {
        self.0.pack_layers(format)
    }
}
