//! The trained leaves of a model, and values that are kept for each of them.

use std::fmt;
use std::sync::Arc;

use crate::tree::trained;
use crate::{ArrayType, DType, Shape, Tensor, Tree, Visitor};

/// A trained leaf of a model, without its value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    path: String,
    ty: ArrayType,
}

impl Parameter {
    /// Its dotted path in the model, such as `layers.0.weight`.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Its shape.
    pub fn shape(&self) -> &Shape {
        &self.ty.shape
    }

    /// Its dtype in the model.
    pub fn dtype(&self) -> DType {
        self.ty.dtype
    }

    /// Zeros of its shape, in the dtype that it is updated in: its own, but at least `f32`.
    pub fn zeros(&self) -> Tensor {
        Tensor::zeros(self.shape(), self.dtype().accumulator())
    }

    pub(super) fn with_shape(&self, shape: impl Into<Shape>) -> Parameter {
        Parameter { path: self.path.clone(), ty: self.ty.with_shape(shape) }
    }

    /// Those of the leaves of `tree` that are `chosen`.
    pub(super) fn among(tree: &impl Tree, chosen: &[bool]) -> Vec<Parameter> {
        let mut all = Vec::new();
        tree.for_each(|path, leaf| all.push(Parameter { path: path.to_string(), ty: leaf.ty().clone() }));
        pick(all, chosen)
    }

    pub(super) fn of(model: &impl Tree) -> Vec<Parameter> {
        Parameter::among(model, &trained(model))
    }
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.path.is_empty() { write!(f, "{}", self.ty) } else { write!(f, "`{}` of {}", self.path, self.ty) }
    }
}

/// The items that are `chosen`.
pub(super) fn pick<T>(items: Vec<T>, chosen: &[bool]) -> Vec<T> {
    items.into_iter().zip(chosen).filter_map(|(item, &chosen)| chosen.then_some(item)).collect()
}

/// A value for each parameter, which lies under that parameter's path.
#[derive(Clone, Debug)]
pub(super) struct PerParameter<T> {
    parameters: Arc<Vec<Parameter>>,
    pub values: Vec<T>,
}

impl<T> PerParameter<T> {
    pub fn new(parameters: &Arc<Vec<Parameter>>, value: impl FnMut(&Parameter) -> T) -> PerParameter<T> {
        PerParameter { parameters: parameters.clone(), values: parameters.iter().map(value).collect() }
    }
}

/// The paths are left out of the structure, since the optimiser has them in its own.
impl<T: Tree> Tree for PerParameter<T> {
    fn visit<'tree>(&'tree self, visitor: &mut Visitor<'_, 'tree>) {
        for (parameter, value) in self.parameters.iter().zip(&self.values) {
            match parameter.path() {
                "" => value.visit(visitor),
                path => visitor.field(path, value),
            }
        }
    }

    fn for_each_mut<'tree>(&'tree mut self, action: &mut dyn FnMut(&'tree mut Tensor)) {
        self.values.for_each_mut(action);
    }
}
