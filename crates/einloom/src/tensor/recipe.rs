//! A pending graph's structure, as the key to its compiled program. Every read writes one, so it is far cheaper to
//! make than a program: nothing is checked again, and only the inputs have types.

use std::sync::Arc;

use einloom_core::{Array, ArrayType, Shape};
use einloom_graph::{Builder, Op, Program, ValueId, Values};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::Tensor;
use super::graph::{Graph, compact, repeated};
use super::node::{Application, is_view};

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Recipe {
    /// Each input's type, and the shape that it is repeated to.
    inputs: Vec<(ArrayType, Shape)>,
    steps: Vec<Step>,
    /// The positions of the steps whose values are stored.
    outputs: SmallVec<[usize; 4]>,
}

#[derive(PartialEq, Eq, Hash)]
struct Step {
    op: Op,
    /// A step's position, or for an input, its own plus the number of steps.
    operands: SmallVec<[u32; 4]>,
    result: usize,
}

/// What it takes to give a value to every tensor of a graph that something outside it holds, so that none is computed
/// twice.
pub(super) struct Job<'g> {
    pub recipe: Recipe,
    pub arguments: Vec<Array>,
    /// The tensors that the program's results are for.
    pub outputs: SmallVec<[&'g Tensor; 4]>,
    /// The views to take afterwards, last first, so that they share the storage of their operands.
    pub views: Vec<(&'g Tensor, &'g Application)>,
}

impl<'g> Job<'g> {
    pub(super) fn of(graph: &'g Graph) -> Job<'g> {
        let count = graph.steps.len();
        let mut recipe = Recipe { inputs: Vec::new(), steps: Vec::with_capacity(count), outputs: SmallVec::new() };
        let mut numbers = FxHashMap::with_capacity_and_hasher(2 * count, FxBuildHasher);
        // For each step, the handles to it within the graph, or none if it must be stored whoever holds it.
        let (mut handles, mut counted, mut arguments) = (vec![1; count], FxHashSet::default(), Vec::new());
        for (position, (tensor, source)) in graph.steps.iter().enumerate() {
            let application = &source.application;
            let is_new = application.results == 1 || counted.insert(Arc::as_ptr(application));
            let number = |operand: &Tensor| {
                let number = *numbers.entry(operand.address()).or_insert_with(|| {
                    let value = operand.evaluated().expect("what is not pending has a value");
                    let argument = compact(value).unwrap_or_else(|| value.clone());
                    recipe.inputs.push((argument.ty().clone(), value.shape().clone()));
                    arguments.push(argument);
                    count + arguments.len() - 1
                });
                handles.get_mut(number).into_iter().for_each(|handles| *handles += usize::from(is_new));
                number as u32
            };
            let operands = application.operands.iter().map(number).collect();
            recipe.steps.push(Step { op: application.op.clone(), operands, result: source.result });
            numbers.insert(tensor.address(), position);
        }

        let (mut outputs, mut views) = (SmallVec::new(), Vec::new());
        for (position, (tensor, source)) in graph.steps.iter().enumerate().rev() {
            let Step { op, operands, .. } = &recipe.steps[position];
            if Arc::strong_count(&tensor.node) <= handles[position] {
                continue;
            }
            if is_view(op) || matches!(op, Op::Constant(_)) {
                operands.iter().filter(|&&step| (step as usize) < count).for_each(|&step| handles[step as usize] = 0);
                views.push((tensor, &*source.application));
            } else {
                recipe.outputs.push(position);
                outputs.push(tensor);
            }
        }
        Job { recipe, arguments, outputs, views }
    }
}

impl Recipe {
    pub(super) fn program(&self) -> Program {
        let mut builder = Builder::new();
        let inputs = Vec::from_iter(self.inputs.iter().map(|(ty, _)| builder.input(ty.clone())));
        let inputs =
            inputs.into_iter().zip(&self.inputs).map(|(input, (_, shape))| repeated(&mut builder, input, shape));
        let (inputs, mut values) = (Vec::from_iter(inputs), Vec::<ValueId>::new());
        // The results of one application are steps of their own.
        #[expect(clippy::mutable_key_type, reason = "allocating a constant's storage leaves its hash alone")]
        let mut applied = FxHashMap::<_, Values>::default();
        for Step { op, operands, result } in &self.steps {
            let value = |&number: &u32| match (number as usize).checked_sub(self.steps.len()) {
                Some(input) => inputs[input],
                None => values[number as usize],
            };
            let results = applied.entry((op, operands)).or_insert_with(|| {
                let operands: Values = operands.iter().map(value).collect();
                builder.apply_many(op.clone(), &operands).expect("the op was checked when applied")
            });
            values.push(results[*result]);
        }
        builder.finish(&Values::from_iter(self.outputs.iter().map(|&step| values[step])))
    }
}
