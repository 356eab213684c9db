//! What a plan does with the buffers of its arguments and results.

use einloom_core::ArrayType;
use einloom_graph::Op;
use einloom_loops::{ArrayId, Effects, Launch, Location, Plan, Statement};

/// A plan's calling convention.
pub struct Convention {
    /// Each result's type, and the argument whose buffer it takes.
    pub outputs: Vec<(ArrayType, Option<usize>)>,
    /// The arguments whose buffers are written, or become results, in order.
    pub consumed: Vec<usize>,
    /// Whether something can fail once an argument has been overwritten.
    pub may_fail_late: bool,
}

impl Convention {
    /// That of a plan whose results have these types.
    pub fn of(plan: &Plan, outputs: impl IntoIterator<Item = ArrayType>) -> Convention {
        let mut outputs: Vec<_> = outputs.into_iter().map(|ty| (ty, None)).collect();
        plan.in_place.iter().for_each(|alias| outputs[alias.output].1 = Some(alias.input));
        let overwritten = |step: &Statement<Launch, Plan>| {
            let input = |array: ArrayId| {
                if let Location::Input(position) = plan.arrays[array.0].1 { Some(position) } else { None }
            };
            step.writes().into_iter().filter_map(input).collect::<Vec<_>>()
        };
        let may_fail_late = plan.steps.iter().skip_while(|step| overwritten(step).is_empty()).any(can_fail);
        let mut consumed: Vec<usize> =
            plan.steps.iter().flat_map(overwritten).chain(plan.in_place.iter().map(|alias| alias.input)).collect();
        consumed.sort_unstable();
        consumed.dedup();
        Convention { outputs, consumed, may_fail_late }
    }
}

/// A collective does not count: its failure ends the job, and a copy of the state on every step is too dear for that.
fn can_fail(step: &Statement<Launch, Plan>) -> bool {
    let is_collective = |op: &Op| op.communicates() || matches!(op, Op::Collective(_));
    matches!(step, Statement::Opaque { op, .. } if !is_collective(op))
        || step.bodies().iter().any(|plan| plan.steps.iter().any(can_fail))
}
