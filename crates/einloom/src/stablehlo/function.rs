//! An imported function.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use einloom_core::{Array, ArrayType, Scalar, ValueType};
use einloom_graph::{Builder, Program, autodiff};
use einloom_runtime::{Alias, Executable};
use einloom_stablehlo::Callbacks;

use crate::backend::{self, Target};
use crate::tensor::evaluate;
use crate::tensor::graph::replay;
use crate::tensor::tracing::TraceId;
use crate::{AsTensors, Error, ErrorKind, Result, Stage, Tensor};

/// The `@main` of a StableHLO module, or its only function. It is compiled on its first call.
///
/// It takes and gives flat lists: a tuple stands for the arrays in it, in order, and a token for none.
pub struct Function {
    program: Program,
    pub(super) aliases: Vec<Alias>,
    arguments: Vec<ValueType>,
    results: Vec<ValueType>,
    hoisted_constants: usize,
    pub(super) import_time: Duration,
    /// The code for the target that it last ran on.
    compiled: Mutex<Option<(Target, Arc<Executable>)>>,
}

impl Function {
    /// Reads a file of StableHLO, in any form that [`from_bytes`](Function::from_bytes) takes. An error starts with its
    /// place, which in text is `file:line:column`.
    pub fn load(path: impl AsRef<Path>) -> Result<Function> {
        Function::import(&path.as_ref().to_string_lossy(), &super::read(path.as_ref())?)
    }

    /// As [`load`](Function::load), for text in memory.
    pub fn parse(text: &str) -> Result<Function> {
        Function::import("<text>", text.as_bytes())
    }

    /// As [`load`](Function::load), for a file's contents in memory: text, a portable artifact of MLIR bytecode, or what
    /// `jax.export.Exported.serialize` gives.
    pub fn from_bytes(bytes: &[u8]) -> Result<Function> {
        Function::import("<bytes>", bytes)
    }

    /// The arguments' types, as the text has them.
    pub fn argument_types(&self) -> &[ValueType] {
        &self.arguments
    }

    /// The results' types, as the text has them.
    pub fn result_types(&self) -> &[ValueType] {
        &self.results
    }

    /// Runs the function. Within a transform, it becomes part of that one's program, and so can be differentiated
    /// and mapped.
    pub fn call(&self, arguments: impl AsTensors) -> Result<Vec<Tensor>> {
        let arguments = &*arguments.as_tensors();
        if TraceId::current().is_some() || arguments.iter().any(Tensor::is_tracked) {
            self.check(arguments)?;
            return Ok(replay(&self.program, arguments.to_vec()));
        }
        let mut arrays = self.arrays(arguments)?;
        let target = target(arguments)?;
        Ok(target.run(&*self.executable(target)?, &mut arrays)?.into_iter().map(Tensor::from_array).collect())
    }

    /// Runs the function on memory that another runtime owns, without a copy. Each buffer holds one array, row by row,
    /// and is aligned as its elements are. A bool is a byte of zero or one.
    ///
    /// The value of an argument in [`aliases`](Function::aliases) is taken from its result's buffer, where it is updated
    /// in place. Its own buffer is not read, and may be empty.
    pub fn call_into(&self, arguments: &[&[u8]], results: &mut [&mut [u8]]) -> Result<()> {
        backend::run_into(&*self.executable(Target::current()?)?, arguments, results)
    }

    /// Runs the function on arrays wherever they are. One in [`aliases`](Function::aliases) is used up, and is updated in
    /// place unless something else holds it.
    #[doc(hidden)]
    pub fn call_on_arrays(&self, arguments: &mut [Array]) -> Result<Vec<Array>> {
        let target = Target::current()?;
        target.run(&*self.executable(target)?, arguments)
    }

    /// The position of each argument that `tf.aliasing_output` lets a result overwrite, with that result's.
    pub fn aliases(&self) -> impl Iterator<Item = (usize, usize)> {
        self.aliases.iter().map(|alias| (alias.input, alias.output))
    }

    /// The function from the same arguments to the gradient of the first result, which must be a float scalar, with
    /// respect to each argument that holds floats, real or complex.
    pub fn gradient(&self) -> Result<Function> {
        let (start, program) = (Instant::now(), &self.program);
        let refused = |cause: String| Error::new(ErrorKind::Type, format_args!("cannot take the gradient: {cause}"));
        let seed = match program.output_types().next() {
            Some(ty) if ty.shape.rank() == 0 && ty.dtype.is_float() => Scalar::one(ty.dtype),
            Some(ty) => return Err(refused(format!("the first result must be a float scalar, not {ty}"))),
            None => return Err(refused("there is no result".into())),
        };
        let active = Vec::from_iter(program.input_types().map(|ty| ty.dtype.real().is_float()));
        let wanted = Vec::from_iter((0..program.outputs().len()).map(|output| output == 0));
        let reverse = autodiff::vjp(program, &active, &wanted).map_err(|cause| refused(cause.to_string()))?;

        let mut builder = Builder::new();
        let mut inputs = Vec::from_iter(program.input_types().map(|ty| builder.input(ty.clone())));
        inputs.push(builder.constant(seed));
        let outputs = builder.inline(&reverse, &inputs).expect("the reverse program takes the inputs and a cotangent");
        let gradient = einloom_graph::rewrite::simplify(&builder.finish(&outputs[wanted.len()..]));
        Ok(Function {
            results: gradient.output_types().cloned().map(ValueType::Array).collect(),
            program: gradient,
            aliases: Vec::new(),
            arguments: self.arguments.clone(),
            hoisted_constants: self.hoisted_constants,
            import_time: self.import_time + start.elapsed(),
            compiled: Mutex::default(),
        })
    }

    /// How many kernels a call runs.
    pub fn kernel_count(&self) -> Result<usize> {
        Ok(self.executable(Target::current()?)?.kernel_count())
    }

    /// The text of the program at one stage of compiling.
    pub fn describe(&self, stage: Stage) -> Result<String> {
        Target::current()?.describe(&self.program, &self.aliases, 0, stage)
    }

    /// The function as StableHLO text again, with its calls inlined and its tuples flattened.
    pub fn to_stablehlo(&self) -> Result<String> {
        super::export(&self.program, &self.aliases)
    }

    fn import(file: &str, source: &[u8]) -> Result<Function> {
        Function::with_callbacks(file, source, &|_| None)
    }

    /// Reads a module that goes by `name` in errors, and may call back into JAX. `callbacks` finds each by its index.
    #[doc(hidden)]
    pub fn with_callbacks(name: &str, source: &[u8], callbacks: Callbacks) -> Result<Function> {
        let start = Instant::now();
        let imported = einloom_stablehlo::import_with_callbacks(name, source, callbacks)
            .map_err(|cause| Error::new(ErrorKind::Format, cause))?;
        Ok(Function {
            program: imported.program,
            aliases: imported.aliases.into_iter().map(|(input, output)| Alias { input, output }).collect(),
            arguments: imported.arguments,
            results: imported.results,
            hoisted_constants: imported.hoisted_constants,
            import_time: start.elapsed(),
            compiled: Mutex::default(),
        })
    }

    pub(super) fn compile(&self, target: Target) -> Result<Executable> {
        target.compile(&self.program, &self.aliases, &[])
    }

    fn executable(&self, target: Target) -> Result<Arc<Executable>> {
        let mut compiled = self.compiled.lock().unwrap_or_else(PoisonError::into_inner);
        match &*compiled {
            Some((last, executable)) if *last == target => Ok(executable.clone()),
            _ => Ok(compiled.insert((target, Arc::new(self.compile(target)?))).1.clone()),
        }
    }

    /// The values of the arguments, if they are what the function takes.
    pub(super) fn arrays(&self, arguments: &[Tensor]) -> Result<Vec<Array>> {
        self.check(arguments)?;
        evaluate(&Vec::from_iter(arguments))?;
        arguments.iter().map(|argument| argument.array().cloned()).collect()
    }

    fn check(&self, arguments: &[Tensor]) -> Result<()> {
        let expected: Vec<&ArrayType> = self.program.input_types().collect();
        let given: Vec<&ArrayType> = arguments.iter().map(Tensor::ty).collect();
        let cause = match expected.iter().zip(&given).position(|(expected, given)| expected != given) {
            _ if self.hoisted_constants > 0 && expected.len() == self.hoisted_constants + given.len() => format!(
                "JAX left the constants {:?} out of the text, and made them its first arguments; write it with \
                 `jax.export.export(f)(*arguments).mlir_module()`, which keeps them",
                &expected[..self.hoisted_constants]
            ),
            _ if expected.len() != given.len() => format!("the function takes {expected:?}, but was given {given:?}"),
            Some(at) => format!("argument {at} must be {}, but is {}", expected[at], given[at]),
            None => return Ok(()),
        };
        Err(Error::new(ErrorKind::Type, cause))
    }
}

pub(super) fn target(arguments: &[Tensor]) -> Result<Target> {
    Target::following(arguments.iter().map(Tensor::commitment).collect())
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Function").field("arguments", &self.arguments).field("results", &self.results).finish()
    }
}
