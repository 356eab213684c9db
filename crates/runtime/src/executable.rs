//! A program that is ready to be called.

use std::sync::Arc;

use einloom_core::{Array, ArrayType};
use einloom_graph::{Instruction, Op, Program, check_arguments, interpret};
use einloom_loops::{Alias, Plan, Routine, Step, Tree, Work};
use rustc_hash::FxHashSet;

use crate::convention::nothing;
use crate::executor::Executor;
use crate::pipeline::{check_aliases, plan};
use crate::prelude::Prelude;
use crate::profile::{KernelProfile, Tally};
use crate::{Backend, Offloaded, RuntimeError, Tuning, pool};

/// Compiling no more kernels than this is not worth waking the pool.
const FEW_KERNELS: usize = 3;

/// A compiled program, or one that runs on the reference interpreter.
pub struct Executable {
    code: Arc<Code>,
    prelude: Prelude,
    /// Whether another had the code first.
    is_borrowed: bool,
}

/// All that does not depend on the values of the fixed inputs.
struct Code {
    inputs: Vec<ArrayType>,
    outputs: Vec<ArrayType>,
    /// In the order of their inputs.
    aliases: Vec<Alias>,
    engine: Engine,
}

enum Engine {
    Reference(Program),
    /// With the plan's prelude.
    Compiled(Executor, Option<Box<Routine>>),
    Offloaded(Box<dyn Offloaded>),
}

impl Executable {
    /// Compiles `program` with the heuristic's schedules, or with no back end, prepares to interpret it.
    pub fn new(
        program: &Program,
        aliases: &[Alias],
        backend: Option<&dyn Backend>,
    ) -> Result<Executable, RuntimeError> {
        Executable::build(program, aliases, &[], backend, None)
    }

    /// As [`new`](Self::new), with the schedules that `tuning` leads to. Every call must pass `fixed` as its last
    /// arguments, since what follows from them alone is computed now, unless another program has it.
    pub fn tuned(
        program: &Program,
        aliases: &[Alias],
        fixed: &[Array],
        backend: Option<&dyn Backend>,
        tuning: &Tuning<'_>,
    ) -> Result<Executable, RuntimeError> {
        Executable::build(program, aliases, fixed, backend, Some(tuning))
    }

    /// The same code for other `fixed` arguments of the same types. `backend` is the one that it was compiled for.
    pub fn with_fixed(
        &self,
        fixed: &[Array],
        backend: Option<&dyn Backend>,
        threads: usize,
    ) -> Result<Executable, RuntimeError> {
        let prelude = self.code.prelude(fixed, backend, threads)?;
        Ok(Executable { code: self.code.clone(), prelude, is_borrowed: true })
    }

    /// A program that an accelerator has compiled with these aliases.
    pub fn offloaded(program: &Program, aliases: &[Alias], code: impl Offloaded + 'static) -> Executable {
        Executable::with_engine(program, aliases, Engine::Offloaded(Box::new(code)))
    }

    fn build(
        program: &Program,
        aliases: &[Alias],
        fixed: &[Array],
        backend: Option<&dyn Backend>,
        tuning: Option<&Tuning<'_>>,
    ) -> Result<Executable, RuntimeError> {
        check_aliases(program, aliases)?;
        let threads = tuning.map_or(1, |tuning| tuning.threads);
        let engine = match backend {
            Some(backend) => {
                let mut plan = plan(program, aliases, fixed.len(), backend, tuning)?;
                let prelude = plan.prelude.take();
                compile_side_by_side(&plan, backend, threads);
                Engine::Compiled(Executor::new(plan, backend)?, prelude)
            }
            None => Engine::Reference(program.clone()),
        };
        let built = Executable::with_engine(program, aliases, engine);
        Ok(Executable { prelude: built.code.prelude(fixed, backend, threads)?, ..built })
    }

    fn with_engine(program: &Program, aliases: &[Alias], engine: Engine) -> Executable {
        let (inputs, outputs) = (program.input_types().cloned().collect(), program.output_types().cloned().collect());
        let mut aliases = aliases.to_vec();
        aliases.sort_unstable_by_key(|alias| alias.input);
        let code = Arc::new(Code { inputs, outputs, aliases, engine });
        Executable { code, prelude: Prelude::default(), is_borrowed: false }
    }

    /// Runs the program on up to `threads` threads, which do not change its results.
    ///
    /// An aliased argument is updated in place if nothing else shares its storage. On success it has become its result,
    /// and an empty array is left. On failure an argument keeps its value, unless it may be half written: then too an
    /// empty array is left.
    pub fn run(&self, arguments: &mut [Array], threads: usize) -> Result<Vec<Array>, RuntimeError> {
        self.run_with(arguments, threads, &[])
    }

    /// Runs the program as [`run`](Self::run) does, on dense buffers that the caller lends for the results too.
    ///
    /// An aliased argument's value is taken from its result's buffer, and is lost if the run fails.
    #[allow(unsafe_code)]
    pub fn run_into(&self, arguments: &[&[u8]], results: &mut [&mut [u8]], threads: usize) -> Result<(), RuntimeError> {
        let is_read = |input| self.code.aliases.binary_search_by_key(&input, |alias| alias.input).is_err();
        check_buffers("argument", &self.code.inputs, arguments, is_read)?;
        check_buffers("result", &self.code.outputs, results, |_| true)?;
        if let Engine::Compiled(executor, _) = &self.code.engine {
            // SAFETY: the plan was made with these aliases, and the buffers were just checked.
            return unsafe {
                executor.run_into(arguments, &self.prelude.results, results, &self.code.aliases, threads)
            };
        }
        let mut sources = arguments.to_vec();
        self.code.aliases.iter().for_each(|alias| sources[alias.input] = results[alias.output]);
        let arrays = self.code.inputs.iter().zip(sources).map(|(ty, bytes)| Array::from_bytes(ty.clone(), bytes));
        let mut arrays = arrays.collect::<Result<Vec<_>, _>>()?;
        for (buffer, value) in results.iter_mut().zip(self.run(&mut arrays, threads)?) {
            buffer.copy_from_slice(value.to_contiguous()?.contiguous_bytes()?.expect("the array is contiguous"));
        }
        Ok(())
    }

    /// Runs the program as [`run`](Self::run) does, and also gives what each kernel took.
    pub fn profile(
        &self,
        arguments: &mut [Array],
        threads: usize,
    ) -> Result<(Vec<Array>, Vec<KernelProfile>), RuntimeError> {
        let tallies = vec![Tally::default(); self.kernel_count()];
        let results = self.run_with(arguments, threads, &tallies)?;
        Ok((results, tallies.iter().zip(self.kernels()).map(|(tally, work)| tally.profile(work)).collect()))
    }

    fn run_with(&self, arguments: &mut [Array], threads: usize, tallies: &[Tally]) -> Result<Vec<Array>, RuntimeError> {
        check_arguments(self.code.inputs.iter(), arguments.iter().map(Array::ty))?;
        let results = match &self.code.engine {
            Engine::Reference(program) => interpret(program, arguments)?,
            Engine::Compiled(executor, _) => executor.run(arguments, &self.prelude.results, threads, tallies)?,
            Engine::Offloaded(code) => code.run(arguments, tallies)?,
        };
        self.code.aliases.iter().for_each(|alias| arguments[alias.input] = nothing());
        Ok(results)
    }

    /// How many kernels the program has, in loops and branches too. The interpreter has none.
    pub fn kernel_count(&self) -> usize {
        self.kernels().len()
    }

    fn kernels(&self) -> &[Work] {
        match &self.code.engine {
            Engine::Reference(_) => &[],
            Engine::Compiled(executor, _) => executor.kernels(),
            Engine::Offloaded(code) => code.kernels(),
        }
    }

    /// About how many bytes this keeps alive, without the code and the packed weights that another program had first.
    pub fn footprint(&self) -> usize {
        let code = match &self.code.engine {
            _ if self.is_borrowed => 0,
            Engine::Reference(program) => footprint(program),
            Engine::Compiled(executor, _) => executor.footprint(),
            Engine::Offloaded(code) => code.footprint(),
        };
        code + self.prelude.own_bytes
    }
}

impl Code {
    fn prelude(&self, fixed: &[Array], backend: Option<&dyn Backend>, threads: usize) -> Result<Prelude, RuntimeError> {
        check_arguments(self.inputs.iter().rev().take(fixed.len()).rev(), fixed.iter().map(Array::ty))?;
        match &self.engine {
            Engine::Compiled(_, Some(routine)) => {
                Prelude::run(routine, fixed, backend.ok_or(RuntimeError::NoCode)?, threads)
            }
            _ => Ok(Prelude::default()),
        }
    }
}

/// Leaves the code of a plan's kernels in the back end's cache, on several threads. Any error comes up again when a
/// kernel is looked for there.
fn compile_side_by_side(plan: &Plan, backend: &dyn Backend, threads: usize) {
    let launches =
        Tree::leaves(&plan.steps).filter_map(|step| if let Step::Launch(it) = step { Some(it) } else { None });
    if threads > 1 && launches.clone().nth(FEW_KERNELS).is_some() {
        let mut seen = FxHashSet::default();
        let distinct = launches.map(|launch| &launch.kernel).filter(|&kernel| seen.insert(kernel));
        let kernels = Vec::from_iter(distinct.take(u16::MAX.into()));
        pool::run(kernels.len() as u16, threads, &|kernel, _| drop(backend.compile(kernels[kernel])), &|| ());
    }
}

fn check_buffers(
    role: &str,
    types: &[ArrayType],
    buffers: &[impl AsRef<[u8]>],
    is_used: impl Fn(usize) -> bool,
) -> Result<(), RuntimeError> {
    if types.len() != buffers.len() {
        return Err(RuntimeError::Buffers(format!("{} buffers cannot hold {} {role}s", buffers.len(), types.len())));
    }
    for position in (0..types.len()).filter(|&position| is_used(position)) {
        let (ty, bytes) = (&types[position], buffers[position].as_ref());
        let (size, alignment) = (ty.bytes(), ty.dtype.real().size());
        if bytes.len() != size || (size > 0 && !bytes.as_ptr().addr().is_multiple_of(alignment)) {
            let needs = format!("{role} {position} is {ty}, which takes {size} bytes aligned to {alignment}");
            return Err(RuntimeError::Buffers(format!("{needs}, not {} at {:p}", bytes.len(), bytes.as_ptr())));
        }
    }
    Ok(())
}

fn footprint(program: &Program) -> usize {
    let held = |instruction: &Instruction| match &instruction.op {
        Op::Constant(value) => value.storage().len(),
        op => op.regions().into_iter().map(|region| footprint(region)).sum(),
    };
    size_of_val(program.instructions()) + program.instructions().iter().map(held).sum::<usize>()
}
