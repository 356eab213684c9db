//! Plans a routine for a GPU.
//!
//! A kernel of one nest is spread over many workgroups. A kernel of several is fused as on a CPU: each task of its grid
//! is a workgroup, whose scratch is the memory that its threads share. Only those that `sweeps` makes have a loop.

mod passes;
mod product;
mod scatter;
mod schedule;
mod spread;
mod sweeps;
mod tile;

use einloom_core::{ArrayType, DType, Layout};
use einloom_loops::{
    Access, ArrayId, Composer, Index, Kernel, Launch, LoopKind, Node, Place, Plan, Routine, Step, Tree, linear,
    writer_counts,
};
pub use product::{Matrices, Product};
pub use spread::{Blocks, Manner, Spread};

use crate::arithmetic::replace_assignments;
use crate::memory::arena::allocate;
use crate::placement::group::{Group, regroup};
use crate::placement::launch::{launch_with, work};
use crate::placement::nest::flattened;

/// Shared memory is an array of words, and no element takes less than one.
pub const WORD_BYTES: usize = 4;

/// So many neighbouring elements, of a word or less each, can be loaded at once.
pub const VECTOR: usize = 4;

/// The sizes that a GPU's kernels are fitted to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Limits {
    /// The threads in a workgroup: a power of two, from 64 to 256.
    pub threads: usize,
    /// The neighbouring threads that can pass values in registers: a power of two, which is one if none can.
    pub subgroup: usize,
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

/// Prepares each assignment of a routine.
pub(crate) fn schedule(routine: Routine, limits: &Limits) -> Routine {
    replace_assignments(routine, &|assignment, arrays, _| schedule::schedule(assignment, arrays, limits))
}

/// Gathers the assignments of a scheduled routine, and of those inside it, into kernels.
pub(crate) fn kernels(routine: Routine, limits: &Limits) -> Routine<Launch> {
    routine.map(|statements, arrays| {
        let groups = sweeps::with_sweeps(statements, arrays, limits);
        let stored = writer_counts(arrays, &groups);
        let groups = regroup(groups, arrays, &|group| tile::choose(group, arrays, limits));
        let nest = |stage, _: &_, arrays: &_| flattened(stage, arrays);
        let mut launch = |mut group: Group| match group.kernel.take() {
            Some((kernel, arguments)) => {
                let work = work(&group, &arguments, arrays, &stored);
                Launch { kernel, arguments, useful_threads: 1, cycles: group.cycles(), work }
            }
            None => launch_with(&group, &group.tiling, arrays, &stored, nest, allocate, WORD_BYTES),
        };
        Vec::from_iter(groups.into_iter().map(|statement| statement.map(&mut launch, |body| kernels(body, limits))))
    })
}

/// Gives the arrays of a kernel that share a buffer, and a dtype, one argument.
pub(crate) fn take_buffers_once(Plan { steps, arrays, .. }: &mut Plan) {
    let view = |array: ArrayId| (arrays[array.0].0.dtype, arrays[array.0].1);
    Tree::visit_mut(steps, &mut |node| {
        let Tree::Leaf(Step::Launch(Launch { kernel, arguments, .. })) = node else { return };
        let given = std::mem::take(arguments);
        for place in &mut kernel.places {
            let Some(array) = place.argument().map(|position| given[position]) else { continue };
            let known = arguments.iter().position(|&other| view(other) == view(array));
            *place = Place::Argument(known.unwrap_or(arguments.len()));
            arguments.extend(known.is_none().then_some(array));
        }
    });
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
    let (places, body) = (Vec::from_iter((0..3).map(Place::Argument)), vec![Tree::Leaf(composer.finish())]);
    Kernel { grid: Vec::new(), places, scratch_bytes: 0, body }
}
