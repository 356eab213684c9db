//! A statement that has been proved and compiled.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};

use einloom_core::{ArrayLike, ArrayType, DType};
use rustc_hash::FxHashSet;

use super::array::Kind;
use super::bindings::Setting;
use super::fetch::Import;
use super::index::Variable;
use super::lower::Lowering;
use super::names::Names;
use super::statement::Action;
use super::{Array, Bindings, Statement, Symbol};
use crate::tensor::graph::replay;
use crate::{Error, ErrorKind, JitMut, Result, Stage, Tensor, jit_mut};

type Tensors = Vec<Tensor>;
type Function = Box<dyn Fn(&mut Tensors, &Tensors) -> Tensors + Send + Sync>;

/// What [`Statement::compile`] gives. It displays as its statement, headed by its name and its symbols.
pub struct Routine {
    pub(super) statement: Statement,
    pub(super) names: Names,
    variant: Option<String>,
    /// The arrays that are read and then written.
    state: Vec<Array>,
    inputs: Vec<Input>,
    /// The arrays that are written, whatever they held.
    results: Vec<Array>,
    function: JitMut<Tensors, Tensors, Tensors, Function>,
}

enum Input {
    Array(Array),
    Symbol(Symbol),
    Import(Array, Import),
}

impl Input {
    fn ty(&self) -> ArrayType {
        match self {
            Input::Array(array) | Input::Import(array, _) => array.ty().clone(),
            Input::Symbol(_) => ArrayType::scalar(DType::I32),
        }
    }
}

pub(super) fn refusal(cause: impl Display) -> Error {
    Error::new(ErrorKind::Routine, cause)
}

impl Statement {
    /// Proves that the statement stays in bounds and has no race, and compiles it.
    pub fn compile(&self) -> Result<Routine> {
        Routine::new(self)
    }
}

impl Routine {
    fn new(statement: &Statement) -> Result<Routine> {
        let (names, needed) = (Names::of(statement), statement.needed());
        if let Some(array) = needed.iter().find(|array| array.kind == Kind::Local) {
            return Err(refusal(format_args!("the local {} is read before it is wholly written", names.array(array))));
        }
        let (targets, mut written) = (statement.steps.iter().filter_map(|step| step.target()), FxHashSet::default());
        let kept = Vec::from_iter(targets.filter(|&array| array.kind != Kind::Local && written.insert(array)));
        let (state, read): (Vec<_>, Vec<_>) = needed.into_iter().partition(|array| written.contains(array));

        let mut lowering = Lowering::default();
        for array in state.iter().chain(&read) {
            lowering.arrays.insert(array.clone(), lowering.builder.input(array.ty().clone()));
        }
        let results = Vec::from_iter(kept.into_iter().filter(|array| !lowering.arrays.contains_key(array)).cloned());
        let mut inputs = Vec::from_iter(read.into_iter().map(Input::Array));
        for step in &statement.steps {
            match step.action() {
                None => {}
                Some(Action::Import(array, import)) => {
                    lowering.arrays.insert(array.clone(), lowering.builder.input(array.ty().clone()));
                    inputs.push(Input::Import(array.clone(), import.clone()));
                }
                Some(Action::Accumulate(accumulation)) => {
                    let unproved = |cause| refusal(format_args!("cannot compile `{}`: {cause}", names.step(step)));
                    accumulation.prove(&names).map_err(unproved)?;
                    for variable in accumulation.variables() {
                        if let Variable::Symbol(symbol) = variable {
                            lowering.symbols.entry(symbol).or_insert_with(|| {
                                inputs.push(Input::Symbol(symbol));
                                lowering.builder.input(Input::Symbol(symbol).ty())
                            });
                        }
                    }
                    let name = format!("assignment to {}", names.array(&accumulation.target.array));
                    lowering.accumulate(name, &accumulation);
                }
            }
        }
        let outputs = Vec::from_iter(state.iter().chain(&results).map(|array| lowering.arrays[array]));
        let program = lowering.builder.finish(&outputs);
        let function: Function = Box::new(move |state, inputs| {
            let mut outputs = replay(&program, [&state[..], inputs].concat()).into_iter();
            state.iter_mut().zip(&mut outputs).for_each(|(array, value)| array.overwrite(value));
            outputs.collect()
        });
        let routine = Routine {
            statement: statement.clone(),
            names,
            variant: None,
            state,
            inputs,
            results,
            function: jit_mut(function),
        };
        routine.kernel_count().map(|_| routine)
    }

    /// Runs the statement on `bindings`, which must have its [`recurrent_nodes`](Statement::recurrent_nodes), merge
    /// buffers and symbols, and which gain what it writes. A failed run leaves them as they were.
    ///
    /// Within a transform, the routine becomes part of that one's program, as an op without a derivative.
    pub fn run(&self, bindings: &mut Bindings) -> Result<()> {
        let inputs = self.inputs.iter().map(|input| self.value(input, bindings)).collect::<Result<Tensors>>()?;
        self.state.iter().try_for_each(|array| self.bound(array, bindings).map(drop))?;
        // The state leaves the bindings meanwhile, so that it has one owner and is updated in place.
        let mut state = Tensors::from_iter(self.state.iter().filter_map(|array| bindings.arrays.remove(array)));
        let results = self.function.call(&mut state, &inputs);
        bindings.arrays.extend(self.state.iter().cloned().zip(state));
        bindings.arrays.extend(self.results.iter().cloned().zip(results?));
        Ok(())
    }

    /// How many kernels a run takes.
    pub fn kernel_count(&self) -> Result<usize> {
        let [state, inputs] = self.stand_ins();
        self.function.kernel_count(&state, &inputs)
    }

    /// The routine at one stage of compiling: [`Stage::Loops`] gives its loop nests.
    pub fn describe(&self, stage: Stage) -> Result<String> {
        let [state, inputs] = self.stand_ins();
        self.function.describe(&state, &inputs, stage)
    }

    /// The name of the statement that was chosen, if this came from [`Variants`](super::Variants).
    pub fn variant(&self) -> Option<&str> {
        self.variant.as_deref()
    }

    pub(super) fn called(self, variant: &str) -> Routine {
        Routine { variant: Some(variant.into()), ..self }
    }

    pub(super) fn label(&self) -> &str {
        self.variant().unwrap_or_default()
    }

    /// The arrays that must be bound.
    pub(super) fn read(&self) -> impl Iterator<Item = &Array> {
        let inputs =
            self.inputs.iter().filter_map(|input| if let Input::Array(array) = input { Some(array) } else { None });
        self.state.iter().chain(inputs)
    }

    /// The arrays that a run binds.
    pub(super) fn written(&self) -> impl Iterator<Item = &Array> {
        self.state.iter().chain(&self.results)
    }

    pub(super) fn symbols(&self) -> BTreeSet<Symbol> {
        self.inputs
            .iter()
            .filter_map(|input| if let Input::Symbol(symbol) = input { Some(*symbol) } else { None })
            .collect()
    }

    /// The values that `bindings` give the symbols, as the end of a sentence.
    pub(super) fn symbols_in(&self, bindings: &Bindings) -> String {
        let setting = |symbol| {
            let value = match bindings.symbols.get(&symbol)? {
                Setting::Known(value) => value.to_string(),
                Setting::Computed(value) => value.to_string(),
            };
            Some(format!("{} = {value}", self.names.variable(Variable::Symbol(symbol))))
        };
        let settings = Vec::from_iter(self.symbols().into_iter().filter_map(setting));
        if settings.is_empty() { String::new() } else { format!(", where {}", settings.join(" and ")) }
    }

    fn stand_ins(&self) -> [Tensors; 2] {
        let zeros = |ty: &ArrayType| Tensor::zeros(&ty.shape, ty.dtype);
        let inputs = self.inputs.iter().map(|input| zeros(&input.ty()));
        [self.state.iter().map(|array| zeros(array.ty())).collect(), inputs.collect()]
    }

    fn value(&self, input: &Input, bindings: &Bindings) -> Result<Tensor> {
        match *input {
            Input::Array(ref array) => self.bound(array, bindings).cloned(),
            Input::Import(ref array, ref import) => {
                typed(Some(&import.0()?), array.ty(), || format!("what {} imports", self.names.array(array))).cloned()
            }
            Input::Symbol(symbol) => {
                let name = || format!("the symbol {}", self.names.variable(Variable::Symbol(symbol)));
                let value = match bindings.symbols.get(&symbol) {
                    Some(&Setting::Known(value)) if value > symbol.greatest as usize => {
                        return Err(refusal(format_args!(
                            "{} is {value}, past its bound of {}",
                            name(),
                            symbol.greatest
                        )));
                    }
                    Some(&Setting::Known(value)) => Some(&Tensor::scalar(value as i32)),
                    Some(Setting::Computed(value)) => {
                        let value = typed(Some(value), &input.ty(), name)?;
                        return Ok(value.bounded(&name(), 0..=symbol.greatest as i64));
                    }
                    None => None,
                };
                typed(value, &input.ty(), name).cloned()
            }
        }
    }

    fn bound<'b>(&self, array: &Array, bindings: &'b Bindings) -> Result<&'b Tensor> {
        typed(bindings.get(array), array.ty(), || self.names.array(array))
    }
}

/// The value of what is called `name`, if it has one of this type.
fn typed<'t>(value: Option<&'t Tensor>, ty: &ArrayType, name: impl Fn() -> String) -> Result<&'t Tensor> {
    match value {
        Some(value) if value.ty() == ty => Ok(value),
        Some(value) => Err(Error::new(ErrorKind::Type, format_args!("{} must be {ty}, not {}", name(), value.ty()))),
        None => Err(refusal(format_args!("{} is read, but the bindings have no value for it", name()))),
    }
}

impl Display for Routine {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let bounded =
            |symbol: Symbol| format!("{} <= {}", self.names.variable(Variable::Symbol(symbol)), symbol.greatest);
        let symbols = Vec::from_iter(self.symbols().into_iter().map(bounded));
        let variant = self.variant().map(|name| format!(", variant {name:?}")).unwrap_or_default();
        writeln!(f, "routine {}({}){variant}", self.statement.name().unwrap_or_default(), symbols.join(", "))?;
        self.statement.fmt(f)
    }
}

impl fmt::Debug for Routine {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}
