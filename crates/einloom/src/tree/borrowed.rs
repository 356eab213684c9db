//! Trees whose parts are borrowed from several owners, as the arguments of a call often are.

use std::borrow::Cow;
use std::rc::Rc;
use std::sync::Arc;

use super::containers::for_each_tuple;
use super::{Frozen, Tree, Visitor};
use crate::Tensor;

/// What a jitted function of a `T` can be called on: a `T`, a pointer to one, or for a tuple, one in which any of the
/// parts are references. Those are read where they are, and cloned only to trace the function.
///
/// ```
/// # use einloom::prelude::*;
/// let (model, x) = (Linear::new(&Key::new(0), 3, 2), Tensor::ones([3], DType::F32));
/// let predict = jit(|(model, x): &(Linear, Tensor)| model.forward(x));
/// predict.call(&(&model, &x))?;
/// predict.call(&(&model, x.sin()))?;
/// # Ok::<(), einloom::Error>(())
/// ```
#[diagnostic::on_unimplemented(message = "the function takes `{T}`, or references to its parts, but not `{Self}`")]
pub trait AsTree<T: Tree> {
    /// Shows `visitor` what [`Tree::visit`] would of the tree.
    fn visit_as_tree<'tree>(&'tree self, visitor: &mut Visitor<'_, 'tree>);

    /// The tree in one piece.
    fn to_tree(&self) -> Cow<'_, T>;
}

/// The leaves, in order.
pub(crate) fn leaves_of<T: Tree>(tree: &impl AsTree<T>) -> Vec<&Tensor> {
    let mut leaves = Vec::new();
    tree.visit_as_tree(&mut Visitor::new(&mut |_, leaf| leaves.push(leaf), None));
    leaves
}

macro_rules! wholes {
    ($($whole:ty),*) => {$(
        impl<T: Tree> AsTree<T> for $whole {
            fn visit_as_tree<'tree>(&'tree self, visitor: &mut Visitor<'_, 'tree>) {
                T::visit(self, visitor);
            }

            fn to_tree(&self) -> Cow<'_, T> {
                Cow::Borrowed(self)
            }
        }
    )*};
}

wholes!(T, &T, &mut T, Box<T>, Rc<T>, Arc<T>, Frozen<T>);

/// A tuple has one implementation for each place of its first reference, so that none overlaps another, or that of a
/// whole tree. The parts before that place are owned, and those after it are anything that serves.
macro_rules! tuples {
    ($(($($part:ident $index:tt)*))*) => {$(
        tuples!(@from [] $($part $index)*);
    )*};
    (@from [$($owned:tt)*]) => {};
    (@from [$($owned:ident $before:tt)*] $first:ident $at:tt $($later:ident $after:tt)*) => {
        tuples!(@name [$($owned $before)*] $first $at [] [$($later $after)*] [P Q R S U V W]);
        tuples!(@from [$($owned $before)* $first $at] $($later $after)*);
    };
    (@name $owned:tt $first:ident $at:tt [$($named:tt)*] [$later:ident $after:tt $($rest:tt)*] [$name:ident $($names:ident)*]) => {
        tuples!(@name $owned $first $at [$($named)* $later $name $after] [$($rest)*] [$($names)*]);
    };
    (@name [$($owned:ident $before:tt)*] $first:ident $at:tt [$($later:ident $given:ident $after:tt)*] [] $unused:tt) => {
        impl<$($owned: Tree,)* $first: Tree, $($later: Tree, $given: AsTree<$later>),*>
            AsTree<($($owned,)* $first, $($later),*)> for ($($owned,)* &$first, $($given),*)
        {
            fn visit_as_tree<'tree>(&'tree self, visitor: &mut Visitor<'_, 'tree>) {
                $(visitor.field($before, &self.$before);)*
                visitor.field($at, self.$at);
                $(visitor.lent_field::<$later>($after, &self.$after);)*
            }

            fn to_tree(&self) -> Cow<'_, ($($owned,)* $first, $($later),*)> {
                Cow::Owned(($(self.$before.clone(),)* self.$at.clone(), $(self.$after.to_tree().into_owned()),*))
            }
        }
    };
}

for_each_tuple!(tuples);
