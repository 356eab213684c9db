//! A plan with its kernels compiled, its constants uploaded, and a slot of the workspace for each offset of its arena.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use einloom_core::ArrayType;
use einloom_graph::Op;
use einloom_loops::{Alias, ArrayId, Effects, Launch, Location, Plan, Statement, Work};
use einloom_runtime::{RuntimeError, Tuning};

use crate::compile::compile;
use crate::{Allocation, Code, Gpu, GpuError};

pub(super) struct Block {
    pub steps: Vec<Statement<Compiled, Block>>,
    /// The arrays that the steps touch.
    pub arrays: Vec<Option<(ArrayType, Home)>>,
    /// In a loop's body: the carries that alternate between their own buffer and a spare one, in this slot.
    pub spares: Vec<(Alias, usize)>,
}

/// Which buffer an array starts.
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
}

/// Totals over a plan and those inside it.
#[derive(Default)]
pub(super) struct Needs {
    /// The size of each buffer of the workspace.
    pub slots: Vec<usize>,
    /// The sizes and positions of the slots that only finished blocks have used.
    vacant: BTreeSet<(usize, usize)>,
    pub kernels: Vec<Work>,
    pub footprint: usize,
}

impl Needs {
    fn occupy(&mut self, bytes: usize) -> usize {
        let vacant = self.vacant.extract_if((bytes, 0).., |_| true).next();
        vacant.map(|(_, slot)| slot).unwrap_or_else(|| {
            self.slots.push(bytes);
            self.slots.len() - 1
        })
    }

    fn vacate(&mut self, slots: impl IntoIterator<Item = usize>) {
        self.vacant.extend(slots.into_iter().map(|slot| (self.slots[slot], slot)));
    }
}

/// The arrays of an arena that share a buffer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tenants {
    At(usize),
    /// An empty array has no offset of its own, but a kernel may not take one buffer twice.
    Empty(ArrayId),
}

impl Block {
    pub fn new(plan: Plan, gpu: &Gpu, tuning: Option<&Tuning<'_>>, needs: &mut Needs) -> Result<Block, RuntimeError> {
        let touched = BTreeSet::from_iter(plan.steps.iter().flat_map(|step| match step {
            Statement::Compute(launch) => launch.arguments.clone(),
            step => [step.reads(), step.writes()].concat(),
        }));
        let ty = |array: ArrayId| &plan.arrays[array.0].0;
        let tenants = |array, offset| if ty(array).bytes() == 0 { Tenants::Empty(array) } else { Tenants::At(offset) };
        let mut sizes = BTreeMap::new();
        for &array in &touched {
            if let Location::Arena(offset) = plan.arrays[array.0].1 {
                let size = sizes.entry(tenants(array, offset)).or_insert(0);
                *size = ty(array).bytes().max(*size);
            }
        }
        let slots = BTreeMap::from_iter(sizes.into_iter().map(|(tenants, bytes)| (tenants, needs.occupy(bytes))));

        let mut arrays = Vec::from_iter(plan.arrays.iter().map(|_| None));
        for &array in &touched {
            let home = match &plan.arrays[array.0].1 {
                &Location::Input(position) => Home::Input(position),
                &Location::Output(position) => Home::Output(position),
                &Location::Arena(offset) => Home::Slot(slots[&tenants(array, offset)]),
                Location::Constant(value) => {
                    needs.footprint += value.ty().bytes();
                    Home::Constant(gpu.readable(value)?)
                }
            };
            arrays[array.0] = Some((ty(array).clone(), home));
        }
        needs.footprint += size_of_val(&arrays[..]);

        let mut steps = Vec::with_capacity(plan.steps.len());
        for step in plan.steps {
            let mut spares = Vec::new();
            if let Statement::While { body, operands, .. } = &step {
                let spare = |&alias: &Alias| (alias, needs.occupy(ty(operands[alias.input]).bytes()));
                spares.extend(body.displaced.iter().map(spare));
            }
            let compiled = |Launch { kernel, arguments, work, .. }| {
                let types = Vec::from_iter(arguments.iter().map(|&array| ty(array).clone()));
                let code = compile(gpu, &kernel, &types, tuning)?;
                needs.footprint += code.bytes();
                needs.kernels.push(work);
                Ok::<_, GpuError>(Compiled { code, arguments, number: needs.kernels.len() - 1 })
            };
            let mut step = step.try_map(compiled, Ok)?.try_map(Ok, |body| Block::new(body, gpu, tuning, needs))?;
            needs.vacate(spares.iter().map(|&(_, slot)| slot));
            if let Statement::While { body, .. } = &mut step {
                body.spares = spares;
            }
            steps.push(step);
        }
        needs.vacate(slots.into_values());
        Ok(Block { steps, arrays, spares: Vec::new() })
    }
}

/// Refuses the library's routines that have no kernels. Those of users, and dealings with other ranks, are the
/// host's by definition, and run there.
pub(super) fn check_routines(gpu: &Gpu, plan: &Plan) -> Result<(), GpuError> {
    plan.steps.iter().try_for_each(|step| match step {
        Statement::Opaque { op: Op::Custom(_) | Op::Check(_) | Op::Collective(_), .. } => Ok(()),
        Statement::Opaque { op, .. } => Err(GpuError::Unsupported(format!(
            "{} does not run on {}: compute it on the cpu, from operands that are moved there",
            op.name(),
            gpu.description().device
        ))),
        step => step.bodies().into_iter().try_for_each(|body| check_routines(gpu, body)),
    })
}
