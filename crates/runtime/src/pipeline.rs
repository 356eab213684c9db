//! The stages from a program to a plan, and each as text.

use einloom_graph::{Program, rewrite};
use einloom_loops::{Alias, Offer, Plan, Routine};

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
    Ok(match (stage, backend) {
        (Stage::Graph, _) => rewrite::simplify(program).to_string(),
        (Stage::Assignments, _) => routine(program, aliases, fixed)?.to_string(),
        (Stage::Loops, Some(backend)) => plan(program, aliases, fixed, backend, Some(tuning))?.to_string(),
        (Stage::Asm, Some(backend)) => {
            let plan = plan(program, aliases, fixed, backend, Some(tuning))?;
            let listings = plan.launches().into_iter().map(|launch| backend.disassemble(&launch.kernel));
            listings.enumerate().map(|(position, listing)| format!("kernel {position}:\n{listing}\n")).collect()
        }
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
    let tuner = tuning.map(Tuner::new);
    let chooser = |offer: &mut Offer<'_>| tuner.as_ref().map_or(0, |tuner| tuner.choose(offer, backend));
    Ok(Plan::new(routine(program, aliases, fixed)?, &backend.target(), &chooser))
}

fn routine(program: &Program, aliases: &[Alias], fixed: usize) -> Result<Routine, RuntimeError> {
    let program = rewrite::scan_to_while(&rewrite::simplify(program));
    let program = rewrite::simplify(&rewrite::split_complex(&rewrite::sorts_to_rankings(&program)));
    let routine = einloom_loops::inline(einloom_loops::lower(&program, aliases, fixed)?);
    if cfg!(debug_assertions) {
        routine.verify().unwrap_or_else(|fault| panic!("{fault}"));
    }
    Ok(routine)
}
