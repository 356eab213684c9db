//! The stages from a program to a plan, and each as text.

use einloom_core::{ArrayType, settings};
use einloom_graph::{Program, rewrite};
use einloom_loops::{Alias, Kernel, Plan, Processor};
use einloom_schedule::gpu::Limits;
use einloom_schedule::{Offer, Placer, assignments, cpu_plan};

use crate::tuning::Tuner;
use crate::{Backend, RuntimeError, Tuning};

/// A form that a program takes on its way to code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Primitives, simplified.
    Graph,
    /// Assignments, fused into registers.
    Assignments,
    /// Kernels of scheduled loop nests.
    Loops,
    /// Machine code.
    Asm,
}

/// One stage of a program whose last `fixed` inputs never change, for people to read.
pub fn describe(
    program: &Program,
    aliases: &[Alias],
    fixed: usize,
    backend: Option<&dyn Backend>,
    tuning: &Tuning<'_>,
    stage: Stage,
) -> Result<String, RuntimeError> {
    check_aliases(program, aliases)?;
    let explained = |backend| placed(program, aliases, fixed, backend, Some(tuning), true);
    Ok(match (stage, backend) {
        (Stage::Graph, _) => rewrite::simplify(program).to_string(),
        (Stage::Assignments, _) => {
            let processor = backend.map_or_else(Processor::default, |backend| backend.target().processor());
            assignments(program, aliases, fixed, processor)?.to_string()
        }
        (Stage::Loops, Some(backend)) => explained(backend)?.to_string(),
        (Stage::Asm, Some(backend)) => listing(&explained(backend)?, &|kernel, _| backend.disassemble(kernel)),
        (Stage::Loops | Stage::Asm, None) => return Err(RuntimeError::NoCode),
    })
}

pub(crate) fn check_aliases(program: &Program, aliases: &[Alias]) -> Result<(), RuntimeError> {
    let mut inputs: Vec<_> = program.input_types().map(Some).collect();
    let mut outputs: Vec<_> = program.output_types().map(Some).collect();
    for &alias in aliases {
        let input = inputs.get_mut(alias.input).and_then(Option::take);
        if input.is_none() || input != outputs.get_mut(alias.output).and_then(Option::take) {
            return Err(RuntimeError::Alias(alias));
        }
    }
    Ok(())
}

pub(crate) fn plan(
    program: &Program,
    aliases: &[Alias],
    fixed: usize,
    backend: &dyn Backend,
    tuning: Option<&Tuning<'_>>,
) -> Result<Plan, RuntimeError> {
    placed(program, aliases, fixed, backend, tuning, false)
}

fn placed(
    program: &Program,
    aliases: &[Alias],
    fixed: usize,
    backend: &dyn Backend,
    tuning: Option<&Tuning<'_>>,
    explains: bool,
) -> Result<Plan, RuntimeError> {
    let threads = tuning.map_or_else(|| settings::threads().unwrap_or(1), |tuning| tuning.threads);
    let (machine, tuner) = (backend.machine(threads), tuning.map(Tuner::new));
    let chooser = |offer: &mut Offer<'_>| tuner.as_ref().map_or(0, |tuner| tuner.choose(offer, backend));
    let placer = Placer { machine: &machine, chooser: &chooser, explains };
    let target = backend.target();
    Ok(cpu_plan(assignments(program, aliases, fixed, target.processor())?, &target, placer))
}

/// The kernels and buffers of a program on a GPU.
pub fn gpu_plan(program: &Program, aliases: &[Alias], limits: &Limits) -> Result<Plan, RuntimeError> {
    check_aliases(program, aliases)?;
    Ok(einloom_schedule::gpu_plan(assignments(program, aliases, 0, Processor::Gpu(limits.arguments))?, limits))
}

/// As [`describe`], for a GPU. `code` gives that of a launch, from the types of its arguments.
pub fn describe_gpu(
    program: &Program,
    aliases: &[Alias],
    limits: &Limits,
    stage: Stage,
    code: &dyn Fn(&Kernel, &[ArrayType]) -> String,
) -> Result<String, RuntimeError> {
    Ok(match stage {
        Stage::Graph => rewrite::simplify(program).to_string(),
        Stage::Assignments => assignments(program, aliases, 0, Processor::Gpu(limits.arguments))?.to_string(),
        Stage::Loops => gpu_plan(program, aliases, limits)?.to_string(),
        Stage::Asm => listing(&gpu_plan(program, aliases, limits)?, code),
    })
}

fn listing(plan: &Plan, code: &dyn Fn(&Kernel, &[ArrayType]) -> String) -> String {
    let listings = plan.launches().into_iter().map(|(kernel, arguments)| code(kernel, &arguments));
    listings.enumerate().map(|(position, listing)| format!("kernel {position}:\n{listing}\n")).collect()
}
