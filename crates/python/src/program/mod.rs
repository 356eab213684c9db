//! Compiled programs over flat lists, which read foreign arrays where they lie.

mod arguments;
mod options;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use einloom::settings::Settings;
use einloom::{ArrayType, DType, ErrorKind, JitMut, PrecompiledMut, Shape, Stage, Tensor, ValueType, stablehlo};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

pub use self::arguments::signature;
use self::arguments::{Argument, overlaps};
use self::options::Options;
use crate::array::{self, Handle};
use crate::dtype;
use crate::exchange::{Access, LEGACY_STREAM, Visit, dlpack, fills};
use crate::failure::{Class, Failure, Outcome};
use crate::gil;
use crate::parameter::{Parameter, choices};
use crate::scope::is_tracing;
use crate::value::{Function, Value, array_of};

type Flat = Vec<Tensor>;

/// A function of arrays of fixed types, compiled once. A call runs it at once, and gives a tuple.
#[pyclass(frozen, weakref, module = "einloom")]
pub struct Program {
    /// Its state is the donated arguments, which become the results that they are paired with.
    compiled: PrecompiledMut<Flat, Flat, Flat>,
    arguments: Vec<ArrayType>,
    results: Vec<ArrayType>,
    /// The positions of the donated arguments, ascending.
    donated: Vec<usize>,
    /// For each result, the donated argument whose place it takes.
    places: Vec<Option<usize>>,
    capsules: bool,
    overwrite_readonly: bool,
    settings: Settings,
}

/// The donated arguments, and the others.
fn split(donated: &[usize], arguments: impl Iterator<Item = Tensor>) -> (Flat, Flat) {
    let mut parts = (Vec::with_capacity(donated.len()), Vec::with_capacity(arguments.size_hint().0));
    for (position, argument) in arguments.enumerate() {
        if donated.get(parts.0.len()) == Some(&position) { &mut parts.0 } else { &mut parts.1 }.push(argument);
    }
    parts
}

fn slot(donated: &[usize], argument: usize) -> usize {
    donated.partition_point(|&position| position < argument)
}

fn zeros(ty: &ArrayType) -> Tensor {
    Tensor::zeros(&ty.shape, ty.dtype)
}

impl Program {
    fn compile(arguments: Vec<ArrayType>, options: &Options, function: impl Fn(Flat) -> Flat) -> Outcome<Program> {
        let donated = Vec::from_iter(options.donate.keys().copied());
        if let Some(position) = donated.last().filter(|&&position| position >= arguments.len()) {
            return Err(Class::Value.saying(format_args!("cannot donate argument {position} of {}", arguments.len())));
        }
        let learned = RefCell::default();
        let jitted = einloom::jit_mut(|state: &mut Flat, others: &Flat| {
            let mut inputs = others.clone();
            donated.iter().zip(&*state).for_each(|(&position, input)| inputs.insert(position, input.clone()));
            let results = function(inputs);
            let places = options.places(&arguments, &results).unwrap_or_else(|failure| failure.unwind());
            let mut fresh = Flat::new();
            for (result, place) in results.iter().cloned().zip(&places) {
                match *place {
                    Some(argument) => state[slot(&donated, argument)] = result,
                    None => fresh.push(result),
                }
            }
            learned.replace((results.iter().map(|result| result.ty().clone()).collect(), places));
            fresh
        });
        let settings = options.settings();
        let compiled = settings.clone().scope(|| jitted.compile([split(&donated, arguments.iter().map(zeros))]))?;
        drop(jitted);
        let ((results, places), &Options { capsules, overwrite_readonly, .. }) = (learned.take(), options);
        Ok(Program { compiled, arguments, results, donated, places, capsules, overwrite_readonly, settings })
    }

    fn import(function: &stablehlo::Function, options: &Options) -> Outcome<Program> {
        let (mut pending, mut arguments) = (Vec::from_iter(function.argument_types().iter().rev()), Vec::new());
        while let Some(ty) = pending.pop() {
            match ty {
                ValueType::Tuple(parts) => pending.extend(parts.iter().rev()),
                ty => arguments.extend(ty.as_array().cloned()),
            }
        }
        Program::compile(arguments, options, |inputs| or_unwind(function.call(&inputs)))
    }

    fn arguments_of(&self, objects: &Bound<'_, PyTuple>) -> Outcome<Vec<Argument>> {
        let (needed, given) = (self.arguments.len(), objects.len());
        if given != needed {
            return Err(Class::Type.saying(format_args!("the program takes {needed} arguments, not {given}")));
        }
        objects.iter_borrowed().map(|object| Argument::of(&object)).collect()
    }

    /// The tensor for the argument at `position`, if that has the right type.
    fn admit(&self, position: usize, argument: Argument, may_write: bool) -> Outcome<Tensor> {
        let expected = &self.arguments[position];
        let subject = |failure: Failure| failure.about(format_args!("argument {position}"));
        let mut tensor = match argument {
            Argument::Native(Value::Array(tensor)) => tensor,
            Argument::Native(number) => number.to_holder(expected.dtype).map_err(subject)?,
            // A trace outlives the call, and so may a donated argument, as a result.
            Argument::Foreign(foreign)
                if is_tracing() || !may_write && self.donated.binary_search(&position).is_ok() =>
            {
                foreign.view()?
            }
            Argument::Foreign(foreign) => foreign.lent(may_write)?,
        };
        if tensor.ty() != expected {
            return Err(subject(Value::Array(tensor).is_not(&array_of(expected))));
        } else if is_tracing() && tensor.is_borrowed() {
            tensor.unshare()?;
        }
        Ok(tensor)
    }

    /// The results, among which the donated arguments that have become results are moved from `state`.
    fn run(&self, state: &mut Flat, others: &Flat) -> einloom::Result<Flat> {
        let mut fresh = self.compiled.call(state, others)?.into_iter();
        let mut state = Vec::from_iter(state.drain(..).map(Some));
        let result = |place: &Option<usize>| match *place {
            Some(argument) => state[slot(&self.donated, argument)].take(),
            None => fresh.next(),
        };
        Ok(self.places.iter().filter_map(result).collect())
    }

    /// Traces the program again, for `look` to take that apart.
    fn inspect<T: Send>(
        &self,
        py: Python<'_>,
        look: impl FnOnce(JitMut<Flat, Flat, Flat, &dyn Fn(&mut Flat, &Flat) -> Flat>, &Flat, &Flat) -> einloom::Result<T>
        + Send,
    ) -> Outcome<T> {
        gil::released(py, || {
            let (state, others) = split(&self.donated, self.arguments.iter().map(zeros));
            let function = |state: &mut Flat, others: &Flat| or_unwind(self.compiled.call(state, others));
            Ok(self.settings.clone().scope(|| look(einloom::jit_mut(&function), &state, &others))?)
        })
    }
}

fn or_unwind<T>(result: einloom::Result<T>) -> T {
    result.unwrap_or_else(|error| Failure::from(error).unwind())
}

fn described<'py>(py: Python<'py>, types: &[ArrayType]) -> PyResult<Vec<(Bound<'py, PyAny>, Bound<'py, PyTuple>)>> {
    let pair =
        |(dtype, shape): (DType, &Shape)| Ok((dtype::object(py, dtype)?.into_any(), PyTuple::new(py, shape.iter())?));
    types.iter().map(|ty| pair((ty.dtype, &ty.shape))).collect()
}

choices! {
    Stage {
        "graph" => Stage::Graph,
        "assignments" => Stage::Assignments,
        "loops" => Stage::Loops,
        "asm" => Stage::Asm,
    }
}

#[pymethods]
impl Program {
    /// Compiles the `@main` of some StableHLO text.
    #[staticmethod]
    #[pyo3(signature = (text, /, **options))]
    fn parse(py: Python<'_>, text: &str, options: Option<&Bound<'_, PyDict>>) -> Outcome<Program> {
        let options = Options::new(options)?;
        gil::released(py, || Program::import(&stablehlo::Function::parse(text)?, &options))
    }

    /// Compiles the `@main` of a file of StableHLO, as text or as bytecode.
    #[staticmethod]
    #[pyo3(signature = (path, /, **options))]
    fn load(path: &Bound<'_, PyAny>, options: Option<&Bound<'_, PyDict>>) -> Outcome<Program> {
        let (file, options) = (path.extract::<PathBuf>()?, Options::new(options)?);
        // Python's own refusal has the subclass of `OSError`, and the fields, that callers expect.
        let opened = gil::call(&path.py().import("io")?.getattr("FileIO")?, (path,))?;
        gil::call(&opened.getattr("close")?, ())?;
        gil::released(path.py(), || Program::import(&stablehlo::Function::load(&file)?, &options))
    }

    /// Compiles `function`, which is called once, on placeholders for `examples`, and returns a sequence of arrays.
    #[staticmethod]
    #[pyo3(signature = (function, examples, /, **options))]
    fn trace(
        function: &Bound<'_, PyAny>,
        examples: Vec<Bound<'_, PyAny>>,
        options: Option<&Bound<'_, PyDict>>,
    ) -> Outcome<Program> {
        let (py, function, mut options) = (function.py(), Function::new(function), Options::new(options)?);
        let examples = examples.iter().map(Argument::of).collect::<Outcome<Vec<_>>>()?;
        let (arguments, numbers): (Vec<_>, Vec<_>) = examples.iter().map(Argument::traced_type).unzip();
        options.device = options.device.or_else(|| examples.iter().find_map(Argument::device));
        let placeholder = |(input, &is_number)| if is_number { Value::Weak(input) } else { Value::Array(input) };
        let traced = |inputs: Flat| function.trace(Vec::from_iter(inputs.into_iter().zip(&numbers).map(placeholder)));
        gil::released(py, || Program::compile(arguments, &options, traced))
    }

    #[pyo3(signature = (*objects))]
    fn __call__<'py>(&self, objects: &Bound<'py, PyTuple>) -> Outcome<Bound<'py, PyTuple>> {
        let (py, runs) = (objects.py(), !is_tracing());
        let arguments = self.arguments_of(objects)?;
        let visit = Visit::to(arguments.iter().filter_map(Argument::foreign));

        // The address of each foreign argument that may be overwritten.
        let mut targets = Vec::new();
        if runs && self.donated.iter().any(|&at| matches!(arguments[at], Argument::Foreign(_))) {
            let spans = Vec::from_iter(arguments.iter().map(Argument::span));
            let overlaps = overlaps(&spans);
            targets.resize(arguments.len(), None);
            for &at in self.places.iter().flatten() {
                if let Argument::Foreign(foreign) = &arguments[at]
                    && (foreign.access == Access::Writable
                        || foreign.access == Access::ReadOnly && self.overwrite_readonly)
                {
                    targets[at] = Some(spans[at].start).filter(|_| !overlaps[at]);
                }
            }
        }
        let target = |at: usize| targets.get(at).copied().flatten();
        let admitted = arguments.into_iter().enumerate().map(|(at, it)| self.admit(at, it, target(at).is_some()));
        let (mut state, others) = split(&self.donated, admitted.collect::<Outcome<Flat>>()?.into_iter());

        let mut emptied = Vec::new();
        for &at in self.places.iter().flatten().filter(|_| runs) {
            if let Ok(array) = objects.get_item(at)?.cast_into::<Handle>() {
                array.get().donate();
                emptied.push((at, array));
            }
        }
        let work = || {
            let results = self.run(&mut state, &others).inspect_err(|error| {
                if error.kind() == ErrorKind::Interrupted {
                    state.clear();
                }
            })?;
            let settle = |(mut result, place): (Tensor, &Option<usize>)| match place.and_then(target) {
                Some(address) if fills(&result, address)? => Ok(None),
                _ if runs => Ok(result.unshare().map(|()| Some(result))?),
                _ => Ok(Some(result)),
            };
            results.into_iter().zip(&self.places).map(settle).collect::<Outcome<Vec<_>>>()
        };
        let outcome = gil::released(py, || visit.during(work));
        // Whatever a failure has left whole goes back.
        for (at, array) in emptied {
            if let Some(tensor) = state.get(slot(&self.donated, at)) {
                array.get().restore(tensor.clone());
            }
        }
        let object = |(result, place): (Option<Tensor>, &Option<usize>)| match result {
            Some(tensor) if self.capsules && runs => {
                dlpack::export(py, dlpack::Elements::new(tensor, Some(LEGACY_STREAM))?)
            }
            Some(tensor) => Ok(array::wrap(py, Value::Array(tensor))?),
            None => Ok(objects.get_item(place.expect("only a donated argument is overwritten"))?),
        };
        Ok(PyTuple::new(py, outcome?.into_iter().zip(&self.places).map(object).collect::<Outcome<Vec<_>>>()?)?)
    }

    /// The dtype and the shape of each argument.
    #[getter]
    fn argument_types<'py>(&self, py: Python<'py>) -> PyResult<Vec<(Bound<'py, PyAny>, Bound<'py, PyTuple>)>> {
        described(py, &self.arguments)
    }

    /// The dtype and the shape of each result.
    #[getter]
    fn result_types<'py>(&self, py: Python<'py>) -> PyResult<Vec<(Bound<'py, PyAny>, Bound<'py, PyTuple>)>> {
        described(py, &self.results)
    }

    /// For each donated argument that has one, the result that takes its place.
    #[getter]
    fn aliases(&self) -> BTreeMap<usize, usize> {
        self.places.iter().enumerate().filter_map(|(result, &place)| Some((place?, result))).collect()
    }

    /// How many kernels the program has.
    fn kernel_count(&self, py: Python<'_>) -> Outcome<usize> {
        self.inspect(py, |program, state, others| program.kernel_count(state, others))
    }

    /// The text of the program at one stage of compiling: "graph", "assignments", "loops" or "asm".
    #[pyo3(signature = (stage = "graph"))]
    fn describe(&self, py: Python<'_>, stage: &str) -> Outcome<String> {
        let stage = Stage::from_value(&Value::Text(stage.into())).map_err(|failure| failure.about("the stage"))?;
        self.inspect(py, |program, state, others| program.describe(state, others, stage))
    }

    /// A table of the time that each kernel takes, from runs on `arguments` for about so many seconds.
    #[pyo3(signature = (*arguments, seconds = 0.5))]
    fn profile(&self, arguments: &Bound<'_, PyTuple>, seconds: f64) -> Outcome<String> {
        let duration = Duration::try_from_secs_f64(seconds).map_err(|cause| Class::Value.saying(cause))?;
        let (py, arguments) = (arguments.py(), self.arguments_of(arguments)?);
        let visit = Visit::to(arguments.iter().filter_map(Argument::foreign));
        let admitted = arguments.into_iter().enumerate().map(|(at, it)| self.admit(at, it, false));
        let inputs = admitted.collect::<Outcome<Flat>>()?;
        let (state, others) = split(&self.donated, inputs.into_iter());
        visit.during(|| self.inspect(py, |program, _, _| Ok(program.profile(&state, &others, duration)?.to_string())))
    }

    /// The program as StableHLO text, for XLA or IREE.
    fn to_stablehlo(&self, py: Python<'_>) -> Outcome<String> {
        gil::released(py, || {
            let flat = einloom::jit(|inputs: &Flat| {
                let (mut state, others) = split(&self.donated, inputs.iter().cloned());
                or_unwind(self.run(&mut state, &others))
            });
            Ok(flat.to_stablehlo(&self.arguments.iter().map(zeros).collect::<Vec<_>>())?)
        })
    }
}
