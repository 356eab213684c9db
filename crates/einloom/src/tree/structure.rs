//! All of a tree but its tensors' values: what a traced program may depend on.

use std::any::Any;
use std::fmt::Debug;
use std::hash::{Hash, Hasher};

use einloom_core::ArrayType;

use super::{AsTree, Outline, Path, Tree, Visitor};
use crate::Tensor;

/// What a `#[tree(static)]` field may hold.
pub trait Static: Clone + Debug + PartialEq + Send + Sync + 'static {}

impl<T: Clone + Debug + PartialEq + Send + Sync + 'static> Static for T {}

/// A [`Static`] value of any type.
pub(super) trait AnyStatic: Any + Debug + Send + Sync {
    fn equals(&self, other: &dyn AnyStatic) -> bool;
}

impl<T: Static> AnyStatic for T {
    fn equals(&self, other: &dyn AnyStatic) -> bool {
        (other as &dyn Any).downcast_ref() == Some(self)
    }
}

/// The leaves' types, the containers' lengths and the static fields of some trees.
pub(crate) struct Structure {
    words: Vec<usize>,
    statics: Vec<Box<dyn AnyStatic>>,
    /// The same in words, where that is asked for.
    pub(super) outline: Option<Outline>,
}

impl Structure {
    pub(crate) fn new() -> Structure {
        // Room for a small model, so that a call allocates this once.
        Structure { words: Vec::with_capacity(128), statics: Vec::new(), outline: None }
    }

    pub(crate) fn of<T: Tree>(tree: &T) -> Structure {
        let mut structure = Structure::new();
        structure.add::<T>(tree, &mut Vec::new());
        structure
    }

    /// Adds a tree, and appends its leaves to `leaves`.
    pub(crate) fn add<'tree, T: Tree>(&mut self, tree: &'tree impl AsTree<T>, leaves: &mut Vec<&'tree Tensor>) {
        tree.visit_as_tree(&mut Visitor::new(&mut |_, leaf| leaves.push(leaf), Some(self)));
    }

    /// Whether it equals itself, as it does unless a static field holds a NaN.
    pub(crate) fn is_comparable(&self) -> bool {
        self.statics.iter().all(|value| value.equals(&**value))
    }

    pub(super) fn add_leaf(&mut self, path: &Path<'_>, ty: &ArrayType) {
        self.note("", path, ty);
        self.words.extend([ty.dtype as usize, ty.shape.rank()]);
        self.words.extend_from_slice(&ty.shape);
    }

    pub(super) fn add_count(&mut self, path: &Path<'_>, count: usize) {
        self.note("the length of ", path, &count);
        self.words.push(count);
    }

    pub(super) fn add_static(&mut self, path: &Path<'_>, value: Box<dyn AnyStatic>) {
        self.note("the static ", path, &value);
        self.statics.push(value);
    }

    fn note(&mut self, aspect: &str, path: &Path<'_>, value: &dyn Debug) {
        if let Some(outline) = &mut self.outline {
            outline.note(aspect, path, value);
        }
    }
}

impl PartialEq for Structure {
    fn eq(&self, other: &Structure) -> bool {
        let same_statics = || self.statics.iter().zip(&other.statics).all(|(own, other)| own.equals(&**other));
        self.words == other.words && self.statics.len() == other.statics.len() && same_statics()
    }
}

/// Only those that are [comparable](Structure::is_comparable) are kept as keys.
impl Eq for Structure {}

impl Hash for Structure {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.words.hash(state);
    }
}
