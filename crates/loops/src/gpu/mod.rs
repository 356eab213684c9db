//! Plans a routine for a GPU.
//!
//! A kernel of one nest is spread over many workgroups. A kernel of several is fused as on a CPU: each task of its grid
//! is a workgroup, whose scratch is the memory that its threads share.

mod passes;
mod product;
mod scatter;
mod schedule;
mod spread;
mod tile;

use einloom_core::{ArrayType, DType, Layout};
pub use product::{Matrices, Product};
pub use spread::{Blocks, Manner, Spread};

use crate::assignment::{Composer, linear};
use crate::fusion::group::group;
use crate::plan::arena;
use crate::routine::writer_counts;
use crate::schedule::nest::flattened;
use crate::schedule::replace_assignments;
use crate::{Access, ArrayId, Index, Kernel, Launch, Location, LoopKind, Node, Place, Plan, Routine, Statement};

/// Shared memory is an array of words, and no element takes less than one.
pub const WORD_BYTES: usize = 4;

/// The sizes that a GPU's kernels are fitted to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Limits {
    /// The threads in a workgroup: a power of two, from 64 to 256.
    pub threads: usize,
    /// The memory that a workgroup's threads share.
    pub shared_bytes: usize,
    /// The most arrays that a kernel should take.
    pub arguments: usize,
    /// How many workgroups keep the device busy.
    pub workgroups: usize,
    /// The most turns that a thread may make in one launch, in all its loops together.
    pub turns: usize,
    /// Whether a library is there to take large matrix products.
    pub has_library: bool,
}

/// Schedules the assignments of `routine`, groups them into kernels, and assigns buffers. Arrays at different offsets of
/// the arena never overlap, and a kernel that works in place takes that buffer once.
pub fn plan(routine: Routine, limits: &Limits) -> Plan {
    let schedule = |assignment, arrays: &mut _, _: &_| schedule::schedule(assignment, arrays, limits);
    of_scheduled(replace_assignments(routine, &schedule), limits)
}

fn of_scheduled(mut routine: Routine, limits: &Limits) -> Plan {
    let (statements, arrays) = (std::mem::take(&mut routine.statements), &mut routine.arrays);
    let stored = writer_counts(arrays, &statements);
    let steps = group(statements, arrays, &|group| tile::choose(group, arrays, limits)).into_iter().map(|statement| {
        statement.map(
            |group| Launch::with(&group, &group.tiling, arrays, &stored, flattened, WORD_BYTES),
            |body| of_scheduled(body, limits),
        )
    });
    let steps = steps.collect();
    let mut plan = Plan::of_steps(routine, steps, arena::allocate_slots);
    for step in &mut plan.steps {
        if let Statement::Compute(launch) = step {
            take_buffers_once(launch, &plan.arrays);
        }
    }
    plan
}

/// Gives the arrays that share an input's buffer, and a dtype, one argument.
fn take_buffers_once(launch: &mut Launch, arrays: &[(ArrayType, Location)]) {
    let same = |one: ArrayId, other: ArrayId| match [one, other].map(|array| &arrays[array.0]) {
        [(one, Location::Input(first)), (other, Location::Input(second))] => {
            (one.dtype, first) == (other.dtype, second)
        }
        _ => false,
    };
    let given = std::mem::take(&mut launch.arguments);
    for place in &mut launch.kernel.places {
        let (Place::Argument(position) | Place::Temporary(position)) = *place else { continue };
        let known = launch.arguments.iter().position(|&array| same(array, given[position]));
        *place = Place::Argument(known.unwrap_or(launch.arguments.len()));
        launch.arguments.extend(known.is_none().then_some(given[position]));
    }
}

/// The kernel that copies a view of its first argument to its second, in row-major order. The view has elements, and
/// they are real. It lies further on by the third argument, an `i32` of at most `max_shift`.
pub fn dense_copy(ty: &ArrayType, layout: &Layout, max_shift: usize) -> Kernel {
    let mut composer = Composer::default();
    let cell = composer.counters(&ty.shape, LoopKind::Independent);
    let steps = cell.iter().zip(&layout.strides).map(|(index, &stride)| index.clone() * stride as i64);
    let shift = composer.add(Node::Load(Access::new(ArrayId(2), vec![Index::default()])), DType::I32);
    let start = composer.clamped(shift, max_shift as i64) + Index::from(layout.offset as i64);
    let position = steps.fold(start, |sum, step| sum + step);
    let value = composer.add(Node::Load(Access::new(ArrayId(0), vec![position])), ty.dtype);
    composer.write(Access::new(ArrayId(1), vec![linear(&cell, &ty.shape)]), value);
    let (places, nests) = (Vec::from_iter((0..3).map(Place::Argument)), vec![composer.finish()]);
    Kernel { grid: Vec::new(), places, scratch_bytes: 0, nests, repeats_while: None }
}
