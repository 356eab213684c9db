//! A plan with its kernels compiled, its constants uploaded, and a slot of the workspace for each offset of its arena.

use std::collections::BTreeMap;
use std::sync::Arc;

use einloom_core::ArrayType;
use einloom_graph::Op;
use einloom_loops::{ArrayId, BufferId, Kernel, Launch, Location, Plan, Step, Tree, Work};
use einloom_runtime::{RuntimeError, Tuning};

use crate::compile::compile_all;
use crate::{Allocation, Code, Gpu, GpuError};

pub(super) struct Block {
    pub steps: Vec<Tree<Action>>,
    pub arrays: Vec<(ArrayType, BufferId)>,
    /// Where each buffer that the steps touch is.
    pub homes: Vec<Option<Home>>,
    /// The size of each buffer of the workspace.
    pub slots: Vec<usize>,
    pub kernels: Vec<Work>,
    pub footprint: usize,
}

pub(super) enum Action {
    Launch(Compiled),
    Copy { source: ArrayId, target: ArrayId },
    Call { op: Op, operands: Vec<ArrayId>, results: Vec<ArrayId> },
}

/// Which of the device's buffers one of the plan's starts.
pub(super) enum Home {
    Input(usize),
    Output(usize),
    Slot(usize),
    Constant(Arc<Allocation>),
}

pub(super) struct Compiled {
    pub code: Arc<dyn Code>,
    pub arguments: Vec<ArrayId>,
    /// Its position among the program's kernels.
    pub number: usize,
    /// The most nodes that it evaluates.
    pub work: usize,
}

/// The buffers of the arena that share a slot.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tenants {
    At(usize),
    /// An empty buffer has no offset of its own, but a kernel may not take one slot twice.
    Empty(BufferId),
}

impl Block {
    pub fn new(mut plan: Plan, gpu: &Gpu, tuning: Option<&Tuning<'_>>) -> Result<Block, RuntimeError> {
        let homes = plan.buffers.iter().map(|_| None).collect();
        let mut block = Block {
            steps: Vec::new(),
            arrays: Vec::new(),
            homes,
            slots: Vec::new(),
            kernels: Vec::new(),
            footprint: 0,
        };
        block.find_homes(&plan, gpu)?;
        let codes = compile_all(gpu, &plan.launches(), tuning)?;
        block.steps = Tree::map(std::mem::take(&mut plan.steps), |step| block.action(step, &codes));
        block.footprint += size_of_val(&plan.arrays[..]);
        Ok(Block { arrays: plan.arrays, ..block })
    }

    fn find_homes(&mut self, plan: &Plan, gpu: &Gpu) -> Result<(), RuntimeError> {
        let mut slots = BTreeMap::new();
        for array in Tree::nodes(&plan.steps).flat_map(Tree::own_arrays) {
            let (buffer, bytes) = (plan.buffer(array), plan.ty(array).bytes());
            self.homes[buffer.0] = Some(match plan.location(array) {
                _ if self.homes[buffer.0].is_some() => continue,
                &Location::Input(position) => Home::Input(position),
                &Location::Output(position) => Home::Output(position),
                &Location::Arena(offset) => {
                    let tenants = if bytes == 0 { Tenants::Empty(buffer) } else { Tenants::At(offset) };
                    let slot = *slots.entry(tenants).or_insert(self.slots.len());
                    self.slots.resize(slots.len(), 0);
                    self.slots[slot] = self.slots[slot].max(bytes);
                    Home::Slot(slot)
                }
                Location::Constant(value) => {
                    self.footprint += bytes;
                    Home::Constant(gpu.readable(value)?)
                }
            });
        }
        Ok(())
    }

    /// `codes` are those of all the plan's launches, in order.
    fn action(&mut self, step: Step, codes: &[Arc<dyn Code>]) -> Action {
        match step {
            Step::Launch(Launch { kernel, arguments, work, .. }) => {
                let number = self.kernels.len();
                self.footprint += codes[number].bytes();
                self.kernels.push(work);
                Action::Launch(Compiled { code: codes[number].clone(), arguments, number, work: evaluations(&kernel) })
            }
            Step::Copy { source, target } => Action::Copy { source, target },
            Step::Reserve(_) => unreachable!("only a CPU runs errands"),
            Step::Call { op, operands, results } => Action::Call { op, operands, results },
        }
    }
}

/// The nodes that a kernel would evaluate if it did so for each of them at every point.
fn evaluations(kernel: &Kernel) -> usize {
    let nests = kernel.nests().map(|nest| nest.points(nest.all_loops()).saturating_mul(nest.nodes.len()));
    nests.fold(0, usize::saturating_add)
}

/// Refuses the library's routines that have no kernels. Those of users, and dealings with other ranks, are the
/// host's by definition, and run there.
pub(super) fn check_routines(gpu: &Gpu, plan: &Plan) -> Result<(), GpuError> {
    Tree::leaves(&plan.steps).try_for_each(|step| match step {
        Step::Call { op: Op::Custom(_) | Op::Check(_) | Op::Collective(_), .. } => Ok(()),
        Step::Call { op, .. } => Err(GpuError::Unsupported(format!(
            "{} does not run on {}: compute it on the cpu, from operands that are moved there",
            op.name(),
            gpu.description().device
        ))),
        Step::Launch(_) | Step::Copy { .. } | Step::Reserve(_) => Ok(()),
    })
}
