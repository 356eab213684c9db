//! The walk over a tree, which keeps its path on the stack and so allocates nothing.

use std::fmt;

use super::{AsTree, Static, Structure, Tree};
use crate::Tensor;

/// Whether a leaf is learned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// It has a gradient, if it is a float, and optimisers update it.
    Trainable,
    /// It lies within a `#[tree(state)]` field: its gradient is zero, and optimisers leave it alone.
    State,
    /// It would be trainable, but lies within a [`Frozen`](crate::Frozen), and so is treated as state is.
    Frozen,
}

/// Where a leaf lies in its tree. It displays with dots, as `layers.0.weight`.
#[derive(Clone, Copy)]
pub struct Path<'a> {
    last: Option<(&'a Path<'a>, &'a dyn fmt::Display)>,
    role: Role,
}

impl Path<'_> {
    /// Whether the leaf is learned.
    pub fn role(&self) -> Role {
        self.role
    }
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.last {
            None => Ok(()),
            Some((Path { last: None, .. }, name)) => name.fmt(f),
            Some((parent, name)) => write!(f, "{parent}.{name}"),
        }
    }
}

/// What a [`Tree`] shows its parts to.
pub struct Visitor<'a, 'tree> {
    path: Path<'a>,
    on_leaf: &'a mut dyn FnMut(&Path<'_>, &'tree Tensor),
    structure: Option<&'a mut Structure>,
}

impl<'a, 'tree> Visitor<'a, 'tree> {
    pub(super) fn new(
        on_leaf: &'a mut dyn FnMut(&Path<'_>, &'tree Tensor),
        structure: Option<&'a mut Structure>,
    ) -> Visitor<'a, 'tree> {
        Visitor { path: Path { last: None, role: Role::Trainable }, on_leaf, structure }
    }

    /// Visits a named part.
    pub fn field(&mut self, name: impl fmt::Display, part: &'tree impl Tree) {
        part.visit(&mut self.within(&name, self.path.role));
    }

    /// Visits a named part that is not trained.
    pub fn state(&mut self, name: impl fmt::Display, part: &'tree impl Tree) {
        part.visit(&mut self.within(&name, Role::State));
    }

    /// Notes a named value without tensors that traced code may depend on.
    pub fn fixed(&mut self, name: impl fmt::Display, value: &impl Static) {
        if let Some(structure) = &mut self.structure {
            structure.add_static(&Path { last: Some((&self.path, &name)), ..self.path }, Box::new(value.clone()));
        }
    }

    /// Notes a length or a variant, which traced code may depend on.
    pub fn count(&mut self, count: usize) {
        if let Some(structure) = &mut self.structure {
            structure.add_count(&self.path, count);
        }
    }

    /// Visits a part without a name, and freezes the trainable leaves that `picks` by their paths within it.
    pub(super) fn frozen(&mut self, part: &'tree impl Tree, picks: &dyn Fn(&str) -> bool) {
        let outside = self.path.to_string().len();
        let mut on_leaf = |path: &Path<'_>, leaf: &'tree Tensor| {
            let freezes = path.role == Role::Trainable && picks(&path.to_string()[outside..]);
            (self.on_leaf)(&Path { role: if freezes { Role::Frozen } else { path.role }, ..*path }, leaf);
        };
        part.visit(&mut Visitor { path: self.path, on_leaf: &mut on_leaf, structure: self.structure.as_deref_mut() });
    }

    /// As [`field`](Self::field), for what stands for a tree.
    pub(super) fn lent_field<T: Tree>(&mut self, name: usize, part: &'tree impl AsTree<T>) {
        part.visit_as_tree(&mut self.within(&name, self.path.role));
    }

    pub(super) fn leaf(&mut self, tensor: &'tree Tensor) {
        if let Some(structure) = &mut self.structure {
            structure.add_leaf(&self.path, tensor.ty());
        }
        (self.on_leaf)(&self.path, tensor);
    }

    fn within<'b>(&'b mut self, name: &'b dyn fmt::Display, role: Role) -> Visitor<'b, 'tree> {
        let path = Path { last: Some((&self.path, name)), role };
        Visitor { path, on_leaf: self.on_leaf, structure: self.structure.as_deref_mut() }
    }
}
