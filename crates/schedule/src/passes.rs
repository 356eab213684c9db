//! Every pass from a program to a plan, in order.

use std::borrow::Cow;

use einloom_core::DType;
use einloom_graph::{Program, rewrite};
use einloom_loops::{Alias, Plan, Processor, Routine, TooMuchWork};

use crate::memory::{self, arena};
use crate::placement::{self, Placer};
use crate::{Target, arithmetic, gpu};

/// A program as assignments that are fused into registers. Its last `fixed` inputs are the same on every call.
pub fn assignments(
    program: &Program,
    aliases: &[Alias],
    fixed: usize,
    processor: Processor,
) -> Result<Routine, TooMuchWork> {
    let program = rewrite::simplify(program);
    let program = rewrite::carry_masks(&program);
    let program = rewrite::scan_to_while(&program);
    let program = rewrite::unroll_short_loops(&program);
    let program = rewrite::scatter_sparse_sums(&program);
    let program = rewrite::confine_selects(&program);
    let blocking = rewrite::Blocking { widest: processor.at_most(DType::F64), ..Default::default() };
    let program = rewrite::block_vast_arrays(&program, &blocking);
    let program = rewrite::stage_collectives(&program);
    let program = rewrite::expand_transforms(&program);
    let program = rewrite::expand_small_spectra(&program, processor.at_most(DType::F64));
    let program = rewrite::split_complex(&program);
    let program = if processor == Processor::Cpu { rewrite::sort_by_keys(&program) } else { Cow::Borrowed(&program) };
    let program = rewrite::simplify(&program);
    let program = rewrite::hoist_bounds_checks(&program);
    let program = if processor == Processor::Cpu { rewrite::bound_masks(&program) } else { Cow::Borrowed(&*program) };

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
    memory::pack_arena(&mut plan, arena::allocate);
    verified(plan, Processor::Cpu)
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

fn verified(plan: Plan, processor: Processor) -> Plan {
    if cfg!(debug_assertions) {
        plan.verify(processor).unwrap_or_else(|fault| panic!("{fault}"));
    }
    plan
}
