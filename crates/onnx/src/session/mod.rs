//! A model that is compiled for inference.

mod families;
mod layers;
mod program;
mod stages;

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use einloom::{AsTensors, Error, ErrorKind, Key, Profile, Result, Tensor, Tree, catch_misuse, jit};
use rustc_hash::FxHashMap;

use self::families::{Member, Whole};
use self::program::{Arguments, Program};
use crate::Model;
use crate::evaluate::Value;

/// Runs a model whose weights no longer change. Any number of threads may share one.
///
/// Each new shape of the inputs is compiled on its first run, and all share one packed copy of the weights. The graph is
/// cut into programs that run one after another: where a shape depends on values, and between layers that repeat, which
/// are then compiled once.
pub struct Session {
    model: Model,
    /// Made by the first run, since that packs weights and may fail.
    plan: OnceLock<Result<Plan>>,
    /// How many runs have begun, which is the seed of the next.
    runs: AtomicU64,
}

struct Plan {
    members: Vec<Member>,
    /// One for each family.
    programs: Vec<Program>,
}

impl Plan {
    fn of(model: &Model) -> Result<Plan> {
        let (definition, initializers) = (model.definition(), &model.initializers_by_slot()?);
        let (members, families) =
            Whole { graph: &definition.graph, origins: &definition.origins, initializers }.divide();
        let program = |family| program::of(model, initializers, family, &members);
        let programs = catch_misuse(|| families.into_iter().map(program).collect())?;
        Ok(Plan { members, programs })
    }
}

impl Session {
    /// A session for the model as it is now. Nothing is compiled yet.
    pub fn new(model: &Model) -> Session {
        Session { model: model.map(Tensor::detach), plan: OnceLock::new(), runs: AtomicU64::new(0) }
    }

    /// The model.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// The outputs for inputs in the order of [`Model::inputs`]. Ops that draw get other numbers in each run.
    pub fn run(&self, inputs: impl AsTensors) -> Result<Vec<Tensor>> {
        let inputs = &*inputs.as_tensors();
        self.run_and_look(inputs, |_, _, _| Ok(())).map(|(outputs, _)| outputs)
    }

    /// How many kernels each of the programs has that run for these inputs.
    pub fn kernel_counts(&self, inputs: impl AsTensors) -> Result<Vec<usize>> {
        let inputs = &*inputs.as_tensors();
        self.look(inputs, Program::kernel_count)
    }

    /// The text of each of the programs that run for these inputs, at one stage of compiling.
    pub fn describe(&self, inputs: impl AsTensors, stage: einloom::Stage) -> Result<Vec<String>> {
        let inputs = &*inputs.as_tensors();
        self.look(inputs, |program, layer, arguments| program.describe(layer, arguments, stage))
    }

    /// Runs each of the programs for about `duration`, and times its kernels.
    pub fn profile(&self, inputs: impl AsTensors, duration: Duration) -> Result<Vec<Profile>> {
        let inputs = &*inputs.as_tensors();
        self.look(inputs, |program, layer, arguments| program.profile(layer, arguments, duration))
    }

    /// The model for inputs of these types as StableHLO text, with its weights as constants. It is an error if a shape
    /// depends on values.
    pub fn to_stablehlo(&self, inputs: impl AsTensors) -> Result<String> {
        let inputs = &*inputs.as_tensors();
        let whole = jit(|inputs: &Vec<Tensor>| self.model.forward(inputs));
        catch_misuse(|| whole.to_stablehlo(&inputs.to_vec()))?
    }

    fn look<T>(&self, inputs: &[Tensor], look: impl Fn(&Program, usize, &Arguments) -> Result<T>) -> Result<Vec<T>> {
        self.run_and_look(inputs, look).map(|(_, seen)| seen)
    }

    /// The outputs, and what `look` makes of each program on the way.
    fn run_and_look<T>(
        &self,
        inputs: &[Tensor],
        look: impl Fn(&Program, usize, &Arguments) -> Result<T>,
    ) -> Result<(Vec<Tensor>, Vec<T>)> {
        self.model.check(inputs)?;
        let definition = self.model.definition();
        let key = definition.draws.then(|| Key::new(self.runs.fetch_add(1, Ordering::Relaxed)));
        let given = definition.graph.inputs.iter().copied().zip(inputs.iter().cloned().map(Value::Tensor));
        let (mut live, mut seen) = (FxHashMap::from_iter(given), Vec::new());
        let plan = self.plan.get_or_init(|| Plan::of(&self.model)).as_ref().map_err(Error::clone)?;
        for &Member { ref stage, family, position } in &plan.members {
            let (program, arguments) = (&plan.programs[family], Arguments::new(stage, &live, key.clone())?);
            stage.spent.iter().for_each(|slot| _ = live.remove(slot));
            let results = match stage.is_eager {
                true => catch_misuse(|| program::evaluate(&self.model, stage, &arguments, |_| ()))?,
                false => {
                    let results = catch_misuse(|| program.call(position, &arguments))??;
                    seen.push(look(program, position, &arguments)?);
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

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("inputs", &self.model.inputs()).field("outputs", &self.model.outputs()).finish()
    }
}
