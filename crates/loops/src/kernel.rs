//! What a back end compiles: a tree of loop nests that runs once for each point of a grid.

use std::fmt::{self, Display, Formatter};

use crate::routine::{Effects, indented, list};
use crate::{ArrayId, Assignment, Tree};

/// Where one of a kernel's arrays starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// At the pointer that the kernel is given in this position.
    Argument(usize),
    /// The same, for an array in the arena.
    Temporary(usize),
    /// In the running thread's scratch memory.
    Scratch {
        /// How many bytes into that.
        offset: usize,
        /// The array's size.
        bytes: usize,
    },
    /// In as many registers as it has cells. Each access is to a cell that is known when its code is written.
    Registers(usize),
}

impl Place {
    /// How many bytes may be read past the end of the arena and of scratch memory, and so of any array in them.
    pub const SLACK_BYTES: usize = 64;

    /// Its position among the kernel's arguments, if it is one of them.
    pub fn argument(self) -> Option<usize> {
        match self {
            Place::Argument(position) | Place::Temporary(position) => Some(position),
            Place::Scratch { .. } | Place::Registers(_) => None,
        }
    }
}

/// What one task runs. Tasks may run in any order, or at once.
///
/// A nest is an assignment whose accesses are flat positions, and whose loops come in this order: the grid's, any that
/// count the turns of the tree's loops, the serial ones that do not reduce, those that do, the unrolled ones, and at most
/// one vector. Kernels name nothing outside themselves, so equal ones share their code.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Kernel {
    /// The extents of the grid. There is a task for each point.
    pub grid: Vec<usize>,
    /// Where each array of the nests is.
    pub places: Vec<Place>,
    /// The scratch memory that a task needs.
    pub scratch_bytes: usize,
    /// The nests, and the loops and branches around them.
    pub body: Vec<Tree<Assignment>>,
}

impl Kernel {
    /// Every nest, in the order that they are written.
    pub fn nests(&self) -> impl Iterator<Item = &Assignment> + Clone {
        Tree::leaves(&self.body)
    }

    /// The nest, if that is all there is.
    pub fn sole_nest(&self) -> Option<&Assignment> {
        if let [Tree::Leaf(nest)] = &self.body[..] { Some(nest) } else { None }
    }

    /// Whether it has loops around its nests, and so may run for any length of time. Its code then takes one more
    /// argument, the *alarm*: a byte that stops those loops once it is not zero. They set it if they are interrupted.
    pub fn has_loops(&self) -> bool {
        Tree::nodes(&self.body).any(|node| matches!(node, Tree::Loop { .. }))
    }

    /// How many arguments there are, the alarm aside.
    pub fn arity(&self) -> usize {
        self.places.iter().filter_map(|place| place.argument()).max().map_or(0, |last| last + 1)
    }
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
    /// About how long it takes on one core.
    pub cycles: f64,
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
    /// Why it was fused and tiled as it is, if that was asked for.
    pub reasons: Vec<String>,
}

impl Launch {
    /// Whether `written` may lie in the buffer of `read`: each cell of that is loaded only at the point that stores it.
    pub fn can_overwrite(&self, read: ArrayId, written: ArrayId) -> bool {
        self.kernel.nests().all(|nest| {
            let store = nest.targets().find(|target| self.argument(target.array) == Some(written));
            let mut loads = nest.loads().filter(|(_, load)| self.argument(load.array) == Some(read));
            loads.all(|(_, load)| store.is_some_and(|store| store.indices == load.indices))
        })
    }

    /// The argument that one of the kernel's arrays is.
    pub fn argument(&self, local: ArrayId) -> Option<ArrayId> {
        self.kernel.places[local.0].argument().map(|position| self.arguments[position])
    }
}

impl Effects for Launch {
    fn reads(&self) -> Vec<ArrayId> {
        self.kernel.body.iter().flat_map(Effects::reads).filter_map(|local| self.argument(local)).collect()
    }

    fn writes(&self) -> Vec<ArrayId> {
        self.kernel.body.iter().flat_map(Effects::writes).filter_map(|local| self.argument(local)).collect()
    }
}

impl Display for Launch {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Kernel { grid, scratch_bytes, body, places } = &self.kernel;
        writeln!(f, "kernel({}) over {grid:?}, with {scratch_bytes} bytes of scratch", list(&self.arguments))?;
        self.work.reasons.iter().try_for_each(|reason| writeln!(f, "  # {reason}"))?;
        let (mut scratch, mut registers) = (Vec::new(), Vec::new());
        for (local, place) in places.iter().enumerate() {
            match place {
                Place::Scratch { .. } => scratch.push(ArrayId(local)),
                Place::Registers(_) => registers.push(ArrayId(local)),
                Place::Argument(_) | Place::Temporary(_) => {}
            }
        }
        for (level, arrays) in [("scratch", scratch), ("registers", registers)].iter().filter(|it| !it.1.is_empty()) {
            writeln!(f, "  {level}: {}", list(arrays))?;
        }
        body.iter().try_for_each(|tree| indented(f, tree))
    }
}
