//! What a back end compiles: loop nests that run once for each point of a grid.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};

use crate::arrays::{Arrays, Origin, Table};
use crate::fusion::cost::TASK_CYCLES;
use crate::fusion::group::Group;
use crate::fusion::tile::Tiling;
use crate::plan::arena::{self, Lifetime};
use crate::routine::{Effects, indented, list};
use crate::schedule::nest::nest;
use crate::{Access, ArrayId, Assignment, Target};

/// Where one of a kernel's arrays starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// At the pointer that the kernel is given in this position.
    Argument(usize),
    /// The same, for an array in the arena.
    Temporary(usize),
    /// This many bytes into the running thread's scratch memory.
    Scratch(usize),
}

impl Place {
    /// How many bytes may be read past the end of the arena and of scratch memory, and so of any array in them.
    pub const SLACK_BYTES: usize = 64;
}

/// Loop nests that a task runs one after another. Tasks may run in any order, or at once.
///
/// A nest is an assignment whose accesses are flat positions, and whose loops come in this order: the grid's, the
/// serial ones that do not reduce, those that do, the unrolled ones, and at most one vector. Kernels name nothing
/// outside themselves, so equal ones share their code.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Kernel {
    /// The extents of the grid. There is a task for each point.
    pub grid: Vec<usize>,
    /// Where each array of the nests is.
    pub places: Vec<Place>,
    /// The scratch memory that a task needs.
    pub scratch_bytes: usize,
    /// The nests, in order.
    pub nests: Vec<Assignment>,
    /// In a kernel of one task: the position of a bool argument. While the nests leave it true, they may run again.
    pub repeats_while: Option<usize>,
}

/// A kernel, applied to arrays of a routine.
#[derive(Clone, Debug)]
pub struct Launch {
    /// The kernel.
    pub kernel: Kernel,
    /// Its arguments.
    pub arguments: Vec<ArrayId>,
    /// The most threads that the work is worth.
    pub useful_threads: usize,
    /// What it does, for profiles.
    pub work: Work,
}

/// What a kernel does.
#[derive(Clone, Debug, Default)]
pub struct Work {
    /// The names of the primitives that were fused into it, views aside, and of the steps that scheduling added.
    pub ops: Vec<String>,
    /// Its floating-point operations, counting a maths function as one, and nothing that is recomputed for a tile.
    pub flops: f64,
    /// The size of the arrays that it reads and writes, without its scratch.
    pub bytes: f64,
}

impl Work {
    /// `stored` are the arrays that some assignment of the routine writes.
    fn of(group: &Group, arguments: &[ArrayId], arrays: &Arrays, stored: &Table<usize>) -> Work {
        const MAX_OPERANDS: usize = 8;
        const VIEWS: [&str; 7] = ["", "constant", "broadcast", "reshape", "transpose", "reverse", "slice"];
        let mut pending: Vec<ArrayId> =
            group.members.iter().rev().flat_map(|member| member.assignment.writes()).collect();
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
        Work { ops, flops, bytes: arguments.iter().map(|&array| arrays[array].ty.bytes() as f64).sum() }
    }
}

impl Launch {
    pub(crate) fn new(
        group: &Group,
        tiling: &Tiling,
        arrays: &mut Arrays,
        stored: &Table<usize>,
        target: &Target,
    ) -> Launch {
        Launch::with(group, tiling, arrays, stored, |stage, arrays| nest(stage, arrays, target), 1)
    }

    /// `nest` finishes each stage. An element of scratch takes at least `cell_bytes`.
    pub(crate) fn with(
        group: &Group,
        tiling: &Tiling,
        arrays: &mut Arrays,
        stored: &Table<usize>,
        nest: impl Fn(Assignment, &Arrays) -> Assignment,
        cell_bytes: usize,
    ) -> Launch {
        let (grid, stages, scratch) = tiling.apply(group, arrays);
        let mut nests: Vec<Assignment> = stages.into_iter().map(|stage| nest(stage, arrays)).collect();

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
        let (offsets, scratch_bytes) = arena::allocate(&lifetimes);

        let (mut known, mut places, mut arguments) = (Vec::new(), Vec::new(), Vec::new());
        for nest in &mut nests {
            nest.map_accesses(|access| {
                let local = known.iter().position(|&array| array == access.array).unwrap_or_else(|| {
                    known.push(access.array);
                    places.push(match scratch.iter().position(|&array| array == access.array) {
                        Some(position) => Place::Scratch(offsets[position]),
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
        let useful_threads = ((group.cycles() / TASK_CYCLES) as usize).max(1);
        let work = Work::of(group, &arguments, arrays, stored);
        let kernel = Kernel { grid, places, scratch_bytes, nests, repeats_while: None };
        Launch { kernel, arguments, useful_threads, work }
    }

    /// Whether both kernels are a single task, and short enough together to compile as one.
    pub(crate) fn can_append(&self, next: &Launch) -> bool {
        const MAX_NESTS: usize = 64;
        let nests = self.kernel.nests.len() + next.kernel.nests.len();
        self.kernel.grid.is_empty() && next.kernel.grid.is_empty() && nests <= MAX_NESTS
    }

    /// Runs `next` after this kernel, in the same call.
    pub(crate) fn append(&mut self, next: Launch) {
        let Launch { kernel: Kernel { places, scratch_bytes, mut nests, .. }, arguments, work, .. } = next;
        let (known_arrays, known_arguments) = (self.kernel.places.len(), self.arguments.len());
        nests.iter_mut().for_each(|nest| nest.map_accesses(|access| access.array.0 += known_arrays));
        self.kernel.nests.extend(nests);
        self.kernel.places.extend(places.into_iter().map(|place| match place {
            Place::Argument(position) => Place::Argument(known_arguments + position),
            Place::Temporary(position) => Place::Temporary(known_arguments + position),
            scratch => scratch,
        }));
        self.kernel.scratch_bytes = self.kernel.scratch_bytes.max(scratch_bytes);
        self.arguments.extend(arguments);
        let Work { ops, flops, bytes } = &mut self.work;
        ops.extend(work.ops.into_iter().filter(|op| !ops.contains(op)).collect::<Vec<_>>());
        (*flops, *bytes) = (*flops + work.flops, *bytes + work.bytes);
    }

    /// Whether `written` may lie in the buffer of `read`: each cell of that is loaded only at the point that stores it.
    pub(crate) fn can_overwrite(&self, read: ArrayId, written: ArrayId) -> bool {
        self.kernel.nests.iter().all(|nest| {
            let store = nest.targets().find(|target| self.argument(target) == Some(written));
            let mut loads = nest.loads().filter(|(_, load)| self.argument(load) == Some(read));
            loads.all(|(_, load)| store.is_some_and(|store| store.indices == load.indices))
        })
    }

    fn argument(&self, access: &Access) -> Option<ArrayId> {
        match self.kernel.places[access.array.0] {
            Place::Argument(position) | Place::Temporary(position) => Some(self.arguments[position]),
            Place::Scratch(_) => None,
        }
    }
}

impl Effects for Launch {
    fn reads(&self) -> Vec<ArrayId> {
        self.kernel.nests.iter().flat_map(Assignment::loads).filter_map(|(_, load)| self.argument(load)).collect()
    }

    fn writes(&self) -> Vec<ArrayId> {
        self.kernel.nests.iter().flat_map(Assignment::targets).filter_map(|target| self.argument(target)).collect()
    }
}

impl Display for Launch {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Kernel { grid, scratch_bytes, nests, places, repeats_while } = &self.kernel;
        writeln!(f, "kernel({}) over {grid:?}, with {scratch_bytes} bytes of scratch", list(&self.arguments))?;
        let scratch = places.iter().enumerate().filter(|(_, place)| matches!(place, Place::Scratch(_)));
        let scratch: Vec<ArrayId> = scratch.map(|(local, _)| ArrayId(local)).collect();
        if !scratch.is_empty() {
            writeln!(f, "  scratch: {}", list(&scratch))?;
        }
        if let Some(position) = repeats_while {
            writeln!(f, "  repeated while {}", self.arguments[*position])?;
        }
        nests.iter().try_for_each(|nest| indented(f, nest))
    }
}
