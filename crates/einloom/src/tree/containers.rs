//! The trees that come with Rust.

use std::collections::BTreeMap;

use super::{Tree, Visitor};
use crate::nn::WeightFormat;
use crate::{Result, Tensor};

type Action<'a, 'tree> = &'a mut dyn FnMut(&'tree mut Tensor);

impl Tree for Tensor {
    fn visit<'tree>(&'tree self, visitor: &mut Visitor<'_, 'tree>) {
        visitor.leaf(self);
    }

    fn for_each_mut<'tree>(&'tree mut self, action: Action<'_, 'tree>) {
        action(self);
    }
}

impl Tree for () {
    fn visit<'tree>(&'tree self, _: &mut Visitor<'_, 'tree>) {}

    fn for_each_mut<'tree>(&'tree mut self, _: Action<'_, 'tree>) {}
}

impl<T: Tree> Tree for Box<T> {
    fn visit<'tree>(&'tree self, visitor: &mut Visitor<'_, 'tree>) {
        T::visit(self, visitor);
    }

    fn for_each_mut<'tree>(&'tree mut self, action: Action<'_, 'tree>) {
        T::for_each_mut(self, action);
    }

    fn pack_layers(&mut self, format: WeightFormat) -> Result<()> {
        T::pack_layers(self, format)
    }
}

impl<T: Tree> Tree for Option<T> {
    fn visit<'tree>(&'tree self, visitor: &mut Visitor<'_, 'tree>) {
        visitor.count(self.is_some().into());
        self.iter().for_each(|part| part.visit(visitor));
    }

    fn for_each_mut<'tree>(&'tree mut self, action: Action<'_, 'tree>) {
        self.iter_mut().for_each(|part| part.for_each_mut(action));
    }

    fn pack_layers(&mut self, format: WeightFormat) -> Result<()> {
        self.iter_mut().try_for_each(|part| part.pack_layers(format))
    }
}

impl<T: Tree> Tree for BTreeMap<String, T> {
    fn visit<'tree>(&'tree self, visitor: &mut Visitor<'_, 'tree>) {
        visitor.count(self.len());
        for (name, part) in self {
            visitor.fixed(name, name);
            visitor.field(name, part);
        }
    }

    fn for_each_mut<'tree>(&'tree mut self, action: Action<'_, 'tree>) {
        self.values_mut().for_each(|part| part.for_each_mut(action));
    }

    fn pack_layers(&mut self, format: WeightFormat) -> Result<()> {
        self.values_mut().try_for_each(|part| part.pack_layers(format))
    }
}

macro_rules! lists {
    ($([$($parameters:tt)*] $list:ty,)*) => {$(
        impl<T: Tree, $($parameters)*> Tree for $list {
            fn visit<'tree>(&'tree self, visitor: &mut Visitor<'_, 'tree>) {
                visitor.count(self.len());
                self.iter().enumerate().for_each(|(index, part)| visitor.field(index, part));
            }

            fn for_each_mut<'tree>(&'tree mut self, action: Action<'_, 'tree>) {
                self.iter_mut().for_each(|part| part.for_each_mut(action));
            }

            fn pack_layers(&mut self, format: WeightFormat) -> Result<()> {
                self.iter_mut().try_for_each(|part| part.pack_layers(format))
            }
        }
    )*};
}

lists! { [] Vec<T>, [const LEN: usize] [T; LEN], }

macro_rules! tuples {
    ($(($($part:ident $index:tt)*))*) => {$(
        impl<$($part: Tree),*> Tree for ($($part,)*) {
            fn visit<'tree>(&'tree self, visitor: &mut Visitor<'_, 'tree>) {
                $(visitor.field($index, &self.$index);)*
            }

            fn for_each_mut<'tree>(&'tree mut self, action: Action<'_, 'tree>) {
                $(self.$index.for_each_mut(action);)*
            }

            fn pack_layers(&mut self, format: WeightFormat) -> Result<()> {
                $(self.$index.pack_layers(format)?;)*
                Ok(())
            }
        }
    )*};
}

/// Calls a macro with the parts and positions of each tuple that is a tree.
macro_rules! for_each_tuple {
    ($implement:ident) => {
        $implement! {
            (A 0)
            (A 0 B 1)
            (A 0 B 1 C 2)
            (A 0 B 1 C 2 D 3)
            (A 0 B 1 C 2 D 3 E 4)
            (A 0 B 1 C 2 D 3 E 4 F 5)
            (A 0 B 1 C 2 D 3 E 4 F 5 G 6)
            (A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7)
        }
    };
}
pub(crate) use for_each_tuple;

for_each_tuple!(tuples);
