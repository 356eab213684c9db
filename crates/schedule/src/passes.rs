//! Every pass from a program to a plan, in order.

use std::borrow::Cow;

use einloom_core::DType;
use einloom_graph::Program;
use einloom_graph::rewrite::{self, AwkwardLengths};
use einloom_loops::{Alias, Plan, Processor, Routine, SMALL_EXTENT, TooMuchWork};

use crate::memory::{self, arena};
use crate::placement::{self, Placer};
use crate::{Target, arithmetic, gpu};

/// Up to this many indices are checked as they are, and not by a kernel.
const FEW_INDICES: usize = 1024;
/// The same on a GPU, where the host would have to wait for that kernel.
const FEW_INDICES_ON_GPU: usize = 1 << 17;

type Rewrite<'a> = &'a dyn Fn(&Program) -> Cow<'_, Program>;

/// A program as assignments that are fused into registers. Its last `fixed` inputs are the same on every call.
pub fn assignments(
    program: &Program,
    aliases: &[Alias],
    fixed: usize,
    processor: Processor,
) -> Result<Routine, TooMuchWork> {
    let (simplified, widest) = (rewrite::simplify(program), processor.at_most(DType::F64));
    let on_cpu = |rewrite: Rewrite<'static>| if processor.is_cpu() { rewrite } else { &unchanged };
    let awkward = if processor.is_cpu() { AwkwardLengths::Called } else { AwkwardLengths::Convolved };
    let rewrites: &[Rewrite] = &[
        if processor.is_cpu() { &unchanged } else { &rewrite::expand_block_dots },
        &rewrite::widen_narrow,
        &rewrite::carry_masks,
        &rewrite::scan_to_while,
        &rewrite::unroll_short_loops,
        &rewrite::scatter_sparse_sums,
        &rewrite::confine_selects,
        &rewrite::hoist_invariants,
        &|program| rewrite::block_vast_arrays(program, &rewrite::Blocking { widest, ..Default::default() }),
        &rewrite::stage_collectives,
        &|program| rewrite::expand_transforms(program, awkward),
        &|program| rewrite::expand_small_spectra(program, widest),
        if processor.is_cpu() { &unchanged } else { &|program| rewrite::factorise_in_steps(program, SMALL_EXTENT) },
        &rewrite::split_complex,
        on_cpu(&rewrite::sort_by_keys),
    ];
    let program = rewritten(&simplified, rewrites).map(|program| rewrite::simplify(&program)).unwrap_or(simplified);
    let few = if processor.is_cpu() { FEW_INDICES } else { FEW_INDICES_ON_GPU };
    let last: &[Rewrite] = &[&|program| rewrite::hoist_bounds_checks(program, few), on_cpu(&rewrite::bound_masks)];
    let program = rewritten(&program, last).unwrap_or(program);

    let routine = einloom_loops::lower(&program, aliases, fixed, processor)?;
    let routine = einloom_loops::inline(routine);
    let routine = einloom_loops::read_before_updating(routine);
    if cfg!(debug_assertions) {
        routine.verify().unwrap_or_else(|fault| panic!("{fault}"));
    }
    Ok(routine)
}

/// The kernels and buffers of a routine on a CPU.
pub fn cpu_plan(routine: Routine, target: &Target, placer: Placer<'_>) -> Plan {
    let routine = arithmetic::tile_batched_loops(routine);
    let mut routine = arithmetic::schedule(routine, target);
    let prelude = placement::prelude(&mut routine).map(Box::new);
    Plan { prelude, ..place(routine, target, placer) }
}

/// The second half of [`cpu_plan`], for a routine that is scheduled already, as a prelude is.
pub fn place(routine: Routine, target: &Target, placer: Placer<'_>) -> Plan {
    let kernels = placement::kernels(routine, &placer);
    let mut plan = memory::assign_buffers(kernels);
    placement::compile_small_steps_whole(&mut plan, target);
    memory::pack_arena(&mut plan, arena::allocate_staggered);
    verified(plan, target.processor())
}

/// The kernels and buffers of a routine on a GPU. Buffers at different offsets of the arena never overlap, and a kernel
/// that works in place takes that buffer once.
pub fn gpu_plan(routine: Routine, limits: &gpu::Limits) -> Plan {
    let routine = gpu::schedule(routine, limits);
    let kernels = gpu::kernels(routine, limits);
    let mut plan = memory::assign_buffers(kernels);
    gpu::take_buffers_once(&mut plan);
    memory::pack_arena(&mut plan, arena::allocate_slots);
    verified(plan, Processor::Gpu(limits.arguments))
}

/// What some rewrites make of a program, in turn, if any changes it.
fn rewritten(program: &Program, rewrites: &[Rewrite<'_>]) -> Option<Program> {
    rewrites.iter().fold(None, |latest, rewrite| match rewrite(latest.as_ref().unwrap_or(program)) {
        Cow::Owned(next) => Some(next),
        Cow::Borrowed(_) => latest,
    })
}

fn unchanged(program: &Program) -> Cow<'_, Program> {
    Cow::Borrowed(program)
}

fn verified(plan: Plan, processor: Processor) -> Plan {
    if cfg!(debug_assertions) {
        plan.verify(processor).unwrap_or_else(|fault| panic!("{fault}"));
    }
    plan
}
