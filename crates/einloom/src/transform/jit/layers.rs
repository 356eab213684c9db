//! One function for many sets of weights, which share its code.

use std::sync::Arc;
use std::time::Duration;

use super::forms::{Form, Forms};
use crate::devices::Commitment;
use crate::tensor::tracing::TraceId;
use crate::tree::{Structure, leaves_of};
use crate::{AsTree, Profile, Result, Stage, Tensor, Tree, Visitor};

/// As a [`jit`](crate::jit) for each of `layers` that captures it, but layers of one structure are traced and compiled
/// once between them. So a new shape costs a deep model no more than a shallow one.
///
/// ```
/// # use einloom::prelude::*;
/// let layers = [2.0f32, 3.0].map(|scale| Tensor::from([scale, -scale]));
/// let scaled = einloom::jit_layers(layers, |layer: &Tensor, x: &Tensor| layer * x);
/// let x = scaled.call(0, &Tensor::from([1.0f32, 2.0]))?;
/// let before = einloom::compilations();
/// assert_eq!(scaled.call(1, &x)?.to_vec::<f32>()?, [6.0, 12.0]);
/// assert_eq!(einloom::compilations(), before);
/// # Ok::<(), einloom::Error>(())
/// ```
pub fn jit_layers<L: Tree, A: Tree, R: Tree, F: Fn(&L, &A) -> R>(
    layers: impl IntoIterator<Item = L>,
    function: F,
) -> JitLayers<L, A, R, F> {
    let layers = Vec::from_iter(layers);
    let kind =
        |layer: &L| (Structure::of(layer), Commitment::from_iter(layer.leaves().into_iter().map(Tensor::commitment)));
    let kinds = Vec::from_iter(layers.iter().map(kind));
    let first_alike = |layer| kinds[..layer].iter().position(|kind| *kind == kinds[layer]).unwrap_or(layer);
    JitLayers { function, leaders: (0..layers.len()).map(first_alike).collect(), layers, forms: Forms::new() }
}

/// A function made by [`jit_layers`]. Each method takes the position of a layer, and panics if there is none.
pub struct JitLayers<L, A, R, F> {
    function: F,
    layers: Vec<L>,
    /// For each layer, the first that has its structure, and whose code it takes.
    leaders: Vec<usize>,
    forms: Forms<Position, A, R>,
}

/// What tells the forms of the layers apart.
#[derive(Clone)]
struct Position(usize);

impl Tree for Position {
    fn visit<'tree>(&'tree self, visitor: &mut Visitor<'_, 'tree>) {
        // Unlike a static field, a count is hashed.
        visitor.count(self.0);
    }

    fn for_each_mut<'tree>(&'tree mut self, _: &mut dyn FnMut(&'tree mut Tensor)) {}
}

impl<L: Tree, A: Tree, R: Tree, F: Fn(&L, &A) -> R> JitLayers<L, A, R, F> {
    /// Runs the function on one layer. Within another transform, it becomes part of that one's program.
    pub fn call(&self, layer: usize, arguments: &impl AsTree<A>) -> Result<R> {
        if TraceId::current().is_some() {
            return Ok((self.function)(&self.layers[layer], &arguments.to_tree()));
        }
        let (form, leaves) = (self.form(layer, arguments)?, leaves_of(arguments));
        form.call(form.prepare(&leaves)?, &mut Position(layer), &leaves)
    }

    /// How many kernels such a call runs.
    pub fn kernel_count(&self, layer: usize, arguments: &impl AsTree<A>) -> Result<usize> {
        Ok(self.form(layer, arguments)?.compiled.kernel_count())
    }

    /// Makes such a call for about `duration`, and times each kernel.
    pub fn profile(&self, layer: usize, arguments: &impl AsTree<A>, duration: Duration) -> Result<Profile> {
        self.form(layer, arguments)?.compiled.profile(&leaves_of(arguments), duration)
    }

    /// The text of the program for such a call, at one stage of compiling.
    pub fn describe(&self, layer: usize, arguments: &impl AsTree<A>, stage: Stage) -> Result<String> {
        self.form(layer, arguments)?.compiled.describe(stage)
    }

    fn form(&self, layer: usize, arguments: &impl AsTree<A>) -> Result<Arc<Form<Position, R>>> {
        let (position, weights, leader) = (Position(layer), &self.layers[layer], self.leaders[layer]);
        self.forms.get_or(&position, arguments, &mut Vec::new(), |commitment| {
            if leader != layer {
                return self.form(leader, arguments)?.with_weights(weights);
            }
            let function = |_: &mut Position, arguments: &A, layer: &L| (self.function)(layer, arguments);
            Form::trace(&function, &position, &arguments.to_tree(), weights, commitment)
        })
    }
}
