//! A routine made ready to run: a fixed list of kernels, and a place for every array.

pub(crate) mod arena;
mod buffers;
mod offer;
mod small_loops;

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use einloom_core::{Array, ArrayType};

use self::arena::{Allocator, Lifetime};
use self::buffers::Buffers;
pub use self::offer::{Chooser, Offer};
use self::small_loops::close_small_loop;
use crate::arrays::Origin;
use crate::fusion::group::group;
use crate::fusion::tile::Tiling;
use crate::routine::{indented, writer_counts};
use crate::schedule::{prelude, schedule};
use crate::{Alias, ArrayId, Kernel, Launch, Routine, Statement, Target};

pub(crate) type Step = Statement<Launch, Plan>;

/// Where an array's bytes are while a plan runs.
#[derive(Clone, Debug, PartialEq)]
pub enum Location {
    /// In the input at this position.
    Input(usize),
    /// In the output at this position. Those that are computed in place are in their inputs instead.
    Output(usize),
    /// In this array.
    Constant(Array),
    /// This many bytes into the plan's arena.
    Arena(usize),
}

/// Kernels and control flow over buffers.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The steps, in order.
    pub steps: Vec<Statement<Launch, Plan>>,
    /// The type and the location of each array, by its id.
    pub arrays: Vec<(ArrayType, Location)>,
    /// The size of the arena. Plans inside this one have their own.
    pub arena_bytes: usize,
    /// The outputs that are computed in inputs' buffers.
    pub in_place: Vec<Alias>,
    /// The aliased outputs that need a buffer of their own after all, since their inputs are read too late.
    pub displaced: Vec<Alias>,
    /// What is computed once from the fixed inputs. Its outputs are this plan's last inputs.
    pub prelude: Option<Box<Plan>>,
}

impl Plan {
    /// Schedules the assignments of `routine`, groups them into kernels, and assigns buffers.
    pub fn new(routine: Routine, target: &Target, chooser: Chooser<'_>) -> Plan {
        let mut routine = schedule(routine, target);
        // What runs once is not worth tuning.
        let prelude = prelude(&mut routine).map(|prelude| Box::new(Plan::of_scheduled(prelude, target, &|_| 0)));
        Plan { prelude, ..Plan::of_scheduled(routine, target, chooser) }
    }

    fn of_scheduled(mut routine: Routine, target: &Target, chooser: Chooser<'_>) -> Plan {
        let (statements, arrays) = (std::mem::take(&mut routine.statements), &mut routine.arrays);
        let stored = writer_counts(arrays, &statements);
        let mut steps: Vec<Step> = (group(statements, arrays, &|group| Tiling::choose(group, arrays, target))
            .into_iter())
        .map(|statement| {
            statement.map(
                |group| offer::launch(&group, arrays, &stored, target, chooser),
                |body| Plan::of_scheduled(body, target, chooser),
            )
        })
        .collect();
        for step in &mut steps {
            if let Statement::While { condition, body, .. } = step {
                close_small_loop(condition, body);
            }
        }
        let plan = Plan::of_steps(routine, steps, arena::allocate);
        Plan { steps: join_small_kernels(plan.steps), ..plan }
    }

    /// Assigns buffers to the arrays of a routine whose statements have become `steps`.
    pub(crate) fn of_steps(routine: Routine, mut steps: Vec<Step>, allocate: Allocator) -> Plan {
        let Routine { arrays, inputs, outputs, aliases, .. } = routine;
        let mut buffers = Buffers::new(&arrays, &inputs, &outputs, &aliases, &steps);
        buffers.elide_copies(&arrays, &steps);
        let displaced = buffers.overwrite_inputs(&arrays, &inputs, &outputs, &steps);
        steps.retain(|step| match *step {
            Statement::Copy { source, target } => buffers.owner(source) != buffers.owner(target),
            _ => true,
        });

        debug_assert!(
            arrays.ids().all(|array| arrays[array].origin != Origin::Temporary || buffers.of(array).home.is_none()),
            "kernels may read past the end of a temporary, so it must be in the arena"
        );

        let lifetime = |array: ArrayId| {
            let buffer = buffers.of(array);
            let in_arena = buffers.owner(array) == array && buffer.home.is_none() && buffer.first != usize::MAX;
            Lifetime {
                first: buffer.first,
                last: buffer.last,
                bytes: if in_arena { arrays[array].ty.bytes() } else { 0 },
            }
        };
        let (offsets, arena_bytes) = allocate(&arrays.ids().map(lifetime).collect::<Vec<_>>());
        let location =
            |array| buffers.of(array).home.clone().unwrap_or(Location::Arena(offsets[buffers.owner(array).0]));
        let arrays = arrays.ids().map(|array| (arrays[array].ty.clone(), location(array))).collect();
        let in_place = aliases
            .iter()
            .copied()
            .filter(|alias| buffers.owner(inputs[alias.input]) == buffers.owner(outputs[alias.output]))
            .collect();
        Plan { steps, arrays, arena_bytes, in_place, displaced, prelude: None }
    }

    /// The types of the outputs, if none is computed in place.
    pub fn output_types(&self) -> Vec<ArrayType> {
        let outputs = self.arrays.iter().filter_map(|(ty, location)| match location {
            Location::Output(position) => Some((position, ty.clone())),
            _ => None,
        });
        BTreeMap::from_iter(outputs).into_values().collect()
    }

    /// Every kernel with the types of its arguments, in plans inside this one too.
    pub fn launches(&self) -> Vec<(&Kernel, Vec<ArrayType>)> {
        let within = self.steps.iter().map(|step| match step {
            Statement::Compute(Launch { kernel, arguments, .. }) => {
                vec![(kernel, arguments.iter().map(|array| self.arrays[array.0].0.clone()).collect())]
            }
            step => step.bodies().into_iter().flat_map(Plan::launches).collect(),
        });
        within.flatten().collect()
    }
}

/// Makes one kernel of each run of kernels that have a single task.
fn join_small_kernels(steps: Vec<Step>) -> Vec<Step> {
    let mut joined: Vec<Step> = Vec::with_capacity(steps.len());
    for step in steps {
        match (joined.last_mut(), step) {
            (Some(Statement::Compute(last)), Statement::Compute(next)) if last.can_append(&next) => last.append(next),
            (_, step) => joined.push(step),
        }
    }
    joined
}

impl Display for Plan {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "plan, with an arena of {} bytes", self.arena_bytes)?;
        self.steps.iter().try_for_each(|step| indented(f, step))?;
        self.prelude.iter().try_for_each(|prelude| {
            let bytes: usize = prelude.output_types().iter().map(ArrayType::bytes).sum();
            write!(f, "once beforehand, into {bytes} bytes: {prelude}")
        })
    }
}
