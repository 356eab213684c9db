//! Fits scheduled assignments to a machine: what shares a kernel, the size of its tiles, and what runs only once.

mod cost;
pub(crate) mod group;
pub(crate) mod hoist;
pub(crate) mod launch;
pub(crate) mod nest;
mod offer;
mod reasons;
mod span;
pub(crate) mod tile;
mod turns;
mod whole;

use std::cell::RefCell;

use einloom_loops::{Arrays, Assignment, Launch, Loop, LoopKind, Role, Routine, writer_counts};
pub(crate) use hoist::prelude;
pub use offer::{Chooser, Offer};
pub(crate) use whole::{MAX_COPIED, compile_small_steps_whole};

use self::tile::Tiling;
use crate::Machine;
use crate::repeats::Groups;

/// How a routine is placed.
#[derive(Clone, Copy)]
pub struct Placer<'a> {
    /// What it will run on.
    pub machine: &'a Machine,
    /// What picks each kernel's schedule.
    pub chooser: Chooser<'a>,
    /// Whether each kernel comes with the reasons for its form, for people to read.
    pub explains: bool,
}

/// Gathers the assignments of a scheduled routine, and of those inside it, into kernels.
pub(crate) fn kernels(mut routine: Routine, placer: &Placer<'_>) -> Routine<Launch> {
    let input_bytes: usize = routine.inputs.iter().map(|&input| routine.arrays[input].ty.bytes()).sum();
    routine.inputs.iter().for_each(|&input| routine.arrays[input].is_cold = input_bytes > placer.machine.l3_bytes);
    routine.map(|statements, arrays| {
        let statements = statements.into_iter().flat_map(|each| turns::several_at_a_time(each, placer.machine));
        let statements =
            Vec::from_iter(statements.map(|each| each.map(|it| in_pairs(it, placer.machine), |body| body)));
        let stored = writer_counts(arrays, &statements);
        let known = RefCell::new(Groups::default());
        let groups = group::group(statements, arrays, &|group| {
            known.borrow_mut().tiling(group, arrays, || Tiling::choose(group, arrays, placer.machine))
        });
        let mut kernel = |group| {
            let choose = |arrays: &mut Arrays| offer::choose(&group, arrays, &stored, placer);
            // Equal kernels may have come about for different reasons, and from different ops.
            if placer.explains {
                return choose(arrays);
            }
            let launch = known.borrow_mut().launch(&group, arrays, choose);
            Launch { work: launch::work(&group, &launch.arguments, arrays, &stored), ..launch }
        };
        Vec::from_iter(groups.into_iter().map(|statement| statement.map(&mut kernel, |body| kernels(body, placer))))
    })
}

/// A scatter's updates of one cell wait for each other. So a core that has two parts of it to do takes them side by side.
fn in_pairs(mut assignment: Assignment, machine: &Machine) -> Assignment {
    let takes_turns = |each: &Loop| each.kind == LoopKind::Ordered && matches!(each.role, Role::Vector(_));
    if assignment.loops.iter().any(takes_turns)
        && let Some(parts) = assignment.loops.first_mut()
        && (parts.kind, parts.role) == (LoopKind::Independent, Role::Serial)
        && parts.extent >= 2 * machine.cores.max(2)
    {
        parts.role = Role::Unrolled(2);
    }
    assignment
}
