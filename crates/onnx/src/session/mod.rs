//! A model that is compiled for inference.

mod stages;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use einloom::{Error, ErrorKind, Jit, Key, Profile, Result, Tensor, Tree, catch_misuse, jit};
use rustc_hash::FxHashMap;

use self::stages::Stage;
use crate::Model;
use crate::evaluate::Value;
use crate::fault::Outcome;
use crate::file::tensors;

/// Runs a model whose weights no longer change. Any number of threads may share one.
///
/// Each new shape of the inputs is compiled on its first run, and all share one packed copy of the weights. Where a
/// shape depends on values, the graph is cut into programs that run one after another.
pub struct Session {
    model: Model,
    stages: Vec<(Arc<Stage>, Program)>,
    /// How many runs have begun, which is the seed of the next.
    runs: AtomicU64,
}

type Program = Jit<Arguments, Vec<Value>, Box<dyn Fn(&Arguments) -> Vec<Value> + Send + Sync>>;

#[derive(Clone, Tree)]
struct Arguments {
    values: Vec<Value>,
    key: Option<Key>,
    #[tree(static)]
    pinned: Pinned,
}

/// Values that a program is compiled for, and so compared by their elements. Each owns its storage.
#[derive(Clone, Debug)]
struct Pinned(Vec<Value>);

impl Pinned {
    fn of(mut values: Vec<Value>) -> Result<Pinned> {
        let mut leaves = Vec::new();
        values.for_each_mut(&mut |leaf| leaves.push(leaf));
        leaves.into_iter().try_for_each(Tensor::unshare)?;
        Ok(Pinned(values))
    }
}

impl PartialEq for Pinned {
    fn eq(&self, other: &Pinned) -> bool {
        fn elements(value: &Value) -> impl PartialEq {
            Vec::from_iter(value.leaves().into_iter().map(|leaf| (leaf.ty(), tensors::bytes_of(leaf))))
        }
        self.0.iter().map(elements).eq(other.0.iter().map(elements))
    }
}

impl Session {
    /// A session for the model as it is now. Nothing is compiled yet.
    pub fn new(model: &Model) -> Session {
        let (model, definition) = (model.map(Tensor::detach), model.definition());
        let compiled = |stage: Stage| {
            let (stage, model) = (Arc::new(stage), model.clone());
            let own = stage.clone();
            (stage, jit(Box::new(move |arguments: &Arguments| evaluate(&model, &own, arguments)) as Box<_>))
        };
        let stages = stages::cut(&definition.graph, &definition.origins).into_iter().map(compiled).collect();
        Session { model, stages, runs: AtomicU64::new(0) }
    }

    /// The model.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// The outputs for inputs in the order of [`Model::inputs`]. Ops that draw get other numbers in each run.
    pub fn run(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.run_and_look(inputs, |_, _| Ok(())).map(|(outputs, _)| outputs)
    }

    /// How many kernels each of the programs has that run for these inputs.
    pub fn kernel_counts(&self, inputs: &[Tensor]) -> Result<Vec<usize>> {
        self.look(inputs, Program::kernel_count)
    }

    /// The text of each of the programs that run for these inputs, at one stage of compiling.
    pub fn describe(&self, inputs: &[Tensor], stage: einloom::Stage) -> Result<Vec<String>> {
        self.look(inputs, |program, arguments| program.describe(arguments, stage))
    }

    /// Runs each of the programs for about `duration`, and times its kernels.
    pub fn profile(&self, inputs: &[Tensor], duration: Duration) -> Result<Vec<Profile>> {
        self.look(inputs, |program, arguments| program.profile(arguments, duration))
    }

    /// The model for inputs of these types as StableHLO text, with its weights as constants. It is an error if a shape
    /// depends on values.
    pub fn to_stablehlo(&self, inputs: &[Tensor]) -> Result<String> {
        let whole = jit(|inputs: &Vec<Tensor>| self.model.forward(inputs));
        catch_misuse(|| whole.to_stablehlo(&inputs.to_vec()))?
    }

    fn look<T>(&self, inputs: &[Tensor], look: impl Fn(&Program, &Arguments) -> Result<T>) -> Result<Vec<T>> {
        self.run_and_look(inputs, look).map(|(_, seen)| seen)
    }

    /// The outputs, and what `look` makes of each program on the way.
    fn run_and_look<T>(
        &self,
        inputs: &[Tensor],
        look: impl Fn(&Program, &Arguments) -> Result<T>,
    ) -> Result<(Vec<Tensor>, Vec<T>)> {
        self.model.check(inputs)?;
        let definition = self.model.definition();
        let key = definition.draws.then(|| Key::new(self.runs.fetch_add(1, Ordering::Relaxed)));
        let given = definition.graph.inputs.iter().copied().zip(inputs.iter().cloned().map(Value::Tensor));
        let (mut live, mut seen) = (FxHashMap::from_iter(given), Vec::new());
        for (stage, program) in &self.stages {
            let [values, pinned] =
                [&stage.arguments, &stage.pinned].map(|slots| slots.iter().map(|slot| live[slot].clone()).collect());
            let arguments = Arguments { values, key: key.clone(), pinned: Pinned::of(pinned)? };
            stage.spent.iter().for_each(|slot| _ = live.remove(slot));
            let results = match stage.is_eager {
                true => catch_misuse(|| evaluate(&self.model, stage, &arguments))?,
                false => {
                    let results = catch_misuse(|| program.call(&arguments))??;
                    seen.push(look(program, &arguments)?);
                    results
                }
            };
            live.extend(stage.results.iter().copied().zip(results));
        }
        let output = |slot| match &live[slot] {
            Value::Tensor(tensor) => Ok(tensor.clone()),
            _ => Err(Error::new(ErrorKind::Type, "only tensors can be outputs")),
        };
        let outputs = definition.graph.outputs.iter().map(output).collect::<Result<Vec<_>>>()?;
        outputs.evaluate_all()?;
        Ok((outputs, seen))
    }
}

/// The results of a stage.
fn evaluate(model: &Model, stage: &Stage, arguments: &Arguments) -> Vec<Value> {
    let frame = model.frame(arguments.key.as_ref().unwrap_or(&Key::new(0))).or_raise();
    let given = stage.arguments.iter().zip(&arguments.values).chain(stage.pinned.iter().zip(&arguments.pinned.0));
    given.for_each(|(&slot, value)| frame.set(slot, value.clone()));
    frame.run(&stage.nodes(&model.definition().graph), &stage.results)
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("inputs", &self.model.inputs()).field("outputs", &self.model.outputs()).finish()
    }
}
