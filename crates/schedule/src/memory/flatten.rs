//! Turns a routine, and the routines inside it, into one tree over one list of buffers.

use einloom_loops::{
    Alias, ArrayId, Arrays, BufferId, Count, Launch, Location, Origin, Plan, Routine, Statement, Step, Swap, Table,
    Tree, Turns,
};

use super::buffers::Buffers;

/// The plan of a routine of kernels. The buffers of its arena have yet to get their offsets.
pub(crate) fn assign_buffers(routine: Routine<Launch>) -> Plan {
    let mut plan = Plan::default();
    let mut homes = |arrays: &[ArrayId], location: fn(usize) -> Location| {
        let sizes = arrays.iter().map(|&array| routine.arrays[array].ty.bytes());
        Vec::from_iter(sizes.enumerate().map(|(position, bytes)| plan.add_buffer(bytes, location(position))))
    };
    let (inputs, outputs) = (homes(&routine.inputs, Location::Input), homes(&routine.outputs, Location::Output));
    plan.outputs = routine.outputs.iter().map(|&output| routine.arrays[output].ty.clone()).collect();
    let Spliced { steps, in_place, .. } = splice(&mut plan, routine, &inputs, &outputs);
    Plan { steps, in_place, ..plan }
}

/// A routine, in the terms of the plan.
struct Spliced {
    steps: Vec<Tree<Step>>,
    in_place: Vec<Alias>,
    /// The outputs that were meant for their inputs' buffers, but lie in spare ones.
    swaps: Vec<Swap>,
}

/// Adds the arrays of a routine whose inputs and outputs are in these buffers.
fn splice(plan: &mut Plan, routine: Routine<Launch>, inputs: &[BufferId], outputs: &[BufferId]) -> Spliced {
    let sharing = Buffers::of_routine(&routine);
    let Routine { arrays, inputs: given, outputs: made, statements, aliases, .. } = routine;
    let (in_place, displaced): (Vec<Alias>, Vec<Alias>) =
        aliases.into_iter().partition(|alias| sharing.owner(given[alias.input]) == sharing.owner(made[alias.output]));

    let (mut outputs, mut spared) = (outputs.to_vec(), Vec::new());
    for Alias { input, output } in displaced {
        if inputs[input] == outputs[output] {
            outputs[output] = plan.add_buffer(arrays[made[output]].ty.bytes(), Location::Arena(0));
            spared.push((given[input], made[output]));
        }
    }
    let (renamed, buffers) = (arrays.table(None), arrays.table(None));
    let mut scope = Scope { plan, arrays: &arrays, sharing, inputs, outputs: &outputs, renamed, buffers };
    let steps = statements.into_iter().filter_map(|statement| scope.tree(statement)).collect();
    let swaps = spared.into_iter().map(|(carry, spare)| Swap { carry: scope.array(carry), spare: scope.array(spare) });
    Spliced { steps, in_place, swaps: swaps.collect() }
}

/// Where the arrays of one routine are in the plan. Each is added when it is first met.
struct Scope<'a> {
    plan: &'a mut Plan,
    arrays: &'a Arrays,
    sharing: Buffers,
    inputs: &'a [BufferId],
    outputs: &'a [BufferId],
    renamed: Table<Option<ArrayId>>,
    /// For each array that owns one.
    buffers: Table<Option<BufferId>>,
}

impl Scope<'_> {
    /// What a statement becomes, unless that is nothing.
    fn tree(&mut self, statement: Statement<Launch, Routine<Launch>>) -> Option<Tree<Step>> {
        Some(match statement {
            Statement::Compute(launch) => {
                Tree::Leaf(Step::Launch(Launch { arguments: self.all(&launch.arguments), ..launch }))
            }
            Statement::Copy { source, target } if self.buffer(source) == self.buffer(target) => return None,
            Statement::Copy { source, target } => {
                Tree::Leaf(Step::Copy { source: self.array(source), target: self.array(target) })
            }
            Statement::Opaque { op, operands, results } => {
                Tree::Leaf(Step::Call { op, operands: self.all(&operands), results: self.all(&results) })
            }
            Statement::While { count: Some(Count { turns: 0, .. }), .. } => return None,
            Statement::While { condition, body, operands, carried, verdict, count, .. } => {
                let turns = match count {
                    Some(count) => Turns::Counted(Count { counter: self.array(count.counter), ..count }),
                    None => Turns::While {
                        test: self.nested(condition, &operands, &[verdict]).steps,
                        verdict: self.array(verdict),
                    },
                };
                let Spliced { steps, swaps, .. } = self.nested(body, &operands, &carried);
                Tree::Loop { turns, body: steps, swaps }
            }
            Statement::Case { index, branches, operands, results } => {
                let branch = |branch| {
                    let Spliced { mut steps, swaps, .. } = self.nested(branch, &operands, &results);
                    steps.extend(swaps.into_iter().map(copy_back));
                    steps
                };
                Tree::Case { branches: branches.into_iter().map(branch).collect(), index: self.array(index) }
            }
        })
    }

    fn nested(&mut self, routine: Routine<Launch>, operands: &[ArrayId], results: &[ArrayId]) -> Spliced {
        let [inputs, outputs] =
            [operands, results].map(|arrays| Vec::from_iter(arrays.iter().map(|&array| self.buffer(array))));
        splice(self.plan, routine, &inputs, &outputs)
    }

    fn all(&mut self, arrays: &[ArrayId]) -> Vec<ArrayId> {
        arrays.iter().map(|&array| self.array(array)).collect()
    }

    fn array(&mut self, array: ArrayId) -> ArrayId {
        let buffer = self.buffer(array);
        *self.renamed[array].get_or_insert_with(|| self.plan.add_array(self.arrays[array].ty.clone(), buffer))
    }

    fn buffer(&mut self, array: ArrayId) -> BufferId {
        let home = &self.sharing.of(array).home;
        debug_assert!(
            self.arrays[array].origin != Origin::Temporary || home.is_none(),
            "kernels may read past the end of a temporary, so it must be in the arena"
        );
        *self.buffers[self.sharing.owner(array)].get_or_insert_with(|| match *home {
            Some(Location::Input(position)) => self.inputs[position],
            Some(Location::Output(position)) => self.outputs[position],
            _ => self.plan.add_buffer(self.arrays[array].ty.bytes(), home.clone().unwrap_or(Location::Arena(0))),
        })
    }
}

/// The copy that does the work of a swap.
pub(crate) fn copy_back(Swap { carry, spare }: Swap) -> Tree<Step> {
    Tree::Leaf(Step::Copy { source: spare, target: carry })
}
