//! A plan's steps, made ready to run.

use einloom_loops::{BufferId, Plan, Step, Work};

use super::call::Call;
use super::kernel::Compiled;
use crate::{Backend, RuntimeError};

pub(super) enum Action {
    Launch(Compiled),
    Copy { source: BufferId, target: BufferId },
    Call(Call),
}

/// Totals over a plan.
#[derive(Default)]
pub(super) struct Needs {
    pub arena_bytes: usize,
    pub scratch_bytes: usize,
    pub threads: usize,
    pub kernels: Vec<Work>,
    pub footprint: usize,
}

impl Action {
    pub fn new(step: Step, plan: &Plan, backend: &dyn Backend, needs: &mut Needs) -> Result<Action, RuntimeError> {
        Ok(match step {
            Step::Launch(launch) => Action::Launch(Compiled::new(launch, plan, backend, needs)?),
            Step::Copy { source, target } => Action::Copy { source: plan.buffer(source), target: plan.buffer(target) },
            Step::Call { op, operands, results } => Action::Call(Call::new(op, &operands, &results, plan)),
        })
    }
}
