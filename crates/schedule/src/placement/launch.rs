//! Makes a kernel of a tiled group: its nests, its scratch and its arguments.

use std::collections::BTreeSet;

use einloom_loops::{ArrayId, Arrays, Assignment, Effects, Kernel, Launch, Origin, Place, Table, Tree, Work};

use super::Placer;
use super::cost::Model;
use super::group::Group;
use super::nest::nest;
use super::reasons::reasons;
use super::tile::Tiling;
use crate::memory::arena::{self, Allocator, Lifetime};

/// The ops that say nothing of what a kernel does.
pub(super) const VIEWS: [&str; 7] = ["", "constant", "broadcast", "reshape", "transpose", "reverse", "slice"];

/// The kernel of a group on a CPU.
pub(crate) fn launch(
    group: &Group,
    tiling: &Tiling,
    arrays: &mut Arrays,
    stored: &Table<usize>,
    placer: &Placer<'_>,
) -> Launch {
    let finish = |stage, whole: &Assignment, arrays: &Arrays| nest(stage, whole, arrays, placer.machine);
    let mut launch = launch_with(group, tiling, arrays, stored, finish, arena::allocate_staggered, 1);
    launch.useful_threads = Model::new(group, arrays, placer.machine).useful_threads;
    if placer.explains {
        launch.work.reasons = reasons(group, tiling, arrays, placer);
    }
    launch
}

/// `nest` finishes each stage, given the assignment that it is a tile of. `allocate` lays out the scratch, of which an
/// element takes at least `cell_bytes`.
pub(crate) fn launch_with(
    group: &Group,
    tiling: &Tiling,
    arrays: &mut Arrays,
    stored: &Table<usize>,
    nest: impl Fn(Assignment, &Assignment, &Arrays) -> Assignment,
    allocate: Allocator,
    cell_bytes: usize,
) -> Launch {
    let (grid, stages, scratch) = tiling.apply(group, arrays);
    let stages = stages.into_iter().zip(group.members.iter().rev());
    let nests = Vec::from_iter(stages.map(|(stage, member)| nest(stage, &member.assignment, arrays)));
    let (kernel, arguments) = kernel_of(grid, nests, &scratch, arrays, allocate, cell_bytes);
    let work = work(group, &arguments, arrays, stored);
    Launch { kernel, arguments, useful_threads: 1, cycles: group.cycles(), work }
}

/// The kernel in which each task runs some nests in turn, and its arguments.
pub(crate) fn kernel_of(
    grid: Vec<usize>,
    mut nests: Vec<Assignment>,
    scratch: &[ArrayId],
    arrays: &Arrays,
    allocate: Allocator,
    cell_bytes: usize,
) -> (Kernel, Vec<ArrayId>) {
    let lifetimes: Vec<Lifetime> = (scratch.iter())
        .map(|&array| {
            let uses = |nest: &Assignment| nest.accesses().any(|access| access.array == array);
            let first = nests.iter().position(uses).unwrap_or_default();
            Lifetime {
                first,
                last: nests.iter().rposition(uses).unwrap_or_default(),
                bytes: arrays[array].ty.bytes().max(arrays[array].len() * cell_bytes),
            }
        })
        .collect();
    let (offsets, scratch_bytes) = allocate(&lifetimes);

    let (mut known, mut places, mut arguments) = (Vec::new(), Vec::new(), Vec::new());
    for nest in &mut nests {
        nest.map_accesses(|access| {
            let local = known.iter().position(|&array| array == access.array).unwrap_or_else(|| {
                known.push(access.array);
                places.push(match scratch.iter().position(|&array| array == access.array) {
                    Some(position) => Place::Scratch { offset: offsets[position], bytes: lifetimes[position].bytes },
                    None => {
                        arguments.push(access.array);
                        let temporary = arrays[access.array].origin == Origin::Temporary;
                        (if temporary { Place::Temporary } else { Place::Argument })(arguments.len() - 1)
                    }
                });
                known.len() - 1
            });
            access.array = ArrayId(local);
        });
    }
    (Kernel { grid, places, scratch_bytes, body: nests.into_iter().map(Tree::Leaf).collect() }, arguments)
}

/// `stored` are the arrays that some assignment of the routine writes.
pub(crate) fn work(group: &Group, arguments: &[ArrayId], arrays: &Arrays, stored: &Table<usize>) -> Work {
    const MAX_OPERANDS: usize = 8;
    let mut pending: Vec<ArrayId> = group.members.iter().rev().flat_map(|member| member.assignment.writes()).collect();
    let (mut seen, mut ops) = (BTreeSet::from_iter(pending.iter().copied()), Vec::<String>::new());
    while let Some(array) = pending.pop() {
        let (op, operands) = &arrays[array].lineage;
        if !VIEWS.contains(&&**op) && !ops.iter().any(|known| known == op) {
            ops.push(op.to_string());
        }
        // Each part of a long join is a kernel of its own, which must not walk all the others.
        pending.extend(
            operands.iter().take(MAX_OPERANDS).filter(|&&operand| stored[operand] == 0 && seen.insert(operand)),
        );
    }
    ops.reverse();
    let flops = group.members.iter().map(|member| member.assignment.flops()).sum();
    let bytes = arguments.iter().map(|&array| arrays[array].ty.bytes() as f64).sum();
    Work { ops, flops, bytes, reasons: Vec::new() }
}
