//! A part of a model under a name that is chosen when it is loaded, so that families which differ only in names share code.

use std::ops::Deref;
use std::sync::Arc;

use einloom::nn::WeightFormat;
use einloom::{Tensor, Tree, Visitor};

use crate::Result;

/// As a field, it is flattened, so that only this name stands in paths. An empty one is left out.
#[derive(Clone, Debug)]
pub struct Named<T> {
    name: Arc<str>,
    part: T,
}

impl<T> Named<T> {
    /// What `load` makes of the name.
    pub fn load(name: &str, load: impl FnOnce(&str) -> Result<T>) -> Result<Named<T>> {
        Ok(Named::new(name, load(name)?))
    }

    pub fn new(name: &str, part: T) -> Named<T> {
        Named { name: name.into(), part }
    }

    pub fn map_part(self, change: impl FnOnce(T) -> T) -> Named<T> {
        Named { part: change(self.part), ..self }
    }
}

impl<T> Deref for Named<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.part
    }
}

impl<T: Tree> Tree for Named<T> {
    fn visit<'tree>(&'tree self, visitor: &mut Visitor<'_, 'tree>) {
        if self.name.is_empty() { self.part.visit(visitor) } else { visitor.field(&self.name, &self.part) }
    }

    fn for_each_mut<'tree>(&'tree mut self, action: &mut dyn FnMut(&'tree mut Tensor)) {
        self.part.for_each_mut(action);
    }

    fn pack_layers(&mut self, format: WeightFormat) -> einloom::Result<()> {
        self.part.pack_layers(format)
    }
}
