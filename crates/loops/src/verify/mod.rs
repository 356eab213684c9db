//! Proves what the executor's `unsafe` takes on trust: every access of a kernel lies inside its array, no task touches a
//! cell that another writes, and buffers that are used together share no bytes. Debug builds check every plan.

mod system;
mod touch;

use std::ops::Range;

use self::touch::Touch;
use crate::{
    ArrayId, Assignment, BufferId, Index, Launch, Location, LoopId, Place, Plan, Processor, Role, Step, Tree, Turns,
};

impl Plan {
    /// Checks that it is safe to run, or names an access or a buffer that may not be. Its prelude becomes a plan of its own.
    pub fn verify(&self, processor: Processor) -> Result<(), String> {
        let has_slack = self.buffers_with_slack();
        Tree::nodes(&self.steps).try_for_each(|node| {
            let mut checked = self.verify_buffers(&node.own_arrays());
            if let Tree::Leaf(Step::Launch(launch)) = node {
                let overrun = launch.kernel.places.iter().find_map(|place| match *place {
                    Place::Temporary(at) => Some(launch.arguments[at]).filter(|&it| !has_slack[self.buffer(it).0]),
                    _ => None,
                });
                checked = overrun.map_or(checked, |array| Err(format!("{array} may be read past its end")));
                checked = checked.and_then(|()| Verifier { plan: self, launch, processor }.kernel());
            }
            checked.map_err(|fault| format!("{fault}, in\n{node}"))
        })
    }

    /// For each buffer, whether it may be read a little past its end, as a [`Place::Temporary`] is. One that a loop swaps
    /// may come to lie outside the arena.
    pub fn buffers_with_slack(&self) -> Vec<bool> {
        let mut has_slack = Vec::from_iter(self.buffers.iter().map(|it| matches!(it.location, Location::Arena(_))));
        for node in Tree::nodes(&self.steps) {
            let Tree::Loop { swaps, .. } = node else { continue };
            swaps.iter().flat_map(|it| [it.carry, it.spare]).for_each(|it| has_slack[self.buffer(it).0] = false);
        }
        has_slack
    }

    /// Whether the tasks of a CPU's kernel on this plan's arrays are proved never to meet.
    pub fn has_independent_tasks(&self, launch: &Launch) -> bool {
        Verifier { plan: self, launch, processor: Processor::default() }.tasks().is_ok()
    }

    /// Checks the buffers of arrays that one step uses.
    fn verify_buffers(&self, arrays: &[ArrayId]) -> Result<(), String> {
        let mut in_arena = Vec::new();
        for &array in arrays {
            let (id, buffer) = (self.buffer(array), &self.buffers[self.buffer(array).0]);
            if self.ty(array).bytes() > buffer.bytes {
                return Err(format!("{array} is larger than its buffer"));
            }
            if let Location::Arena(offset) = buffer.location {
                in_arena.push((offset..offset.saturating_add(buffer.bytes), id.0, array));
            }
        }
        lie_apart(in_arena, self.arena_bytes, "the arena")
    }
}

/// Checks arrays in a block of memory, each with its bytes and a number that those in one buffer share.
fn lie_apart(mut arrays: Vec<(Range<usize>, usize, ArrayId)>, size: usize, block: &str) -> Result<(), String> {
    arrays.retain(|(bytes, ..)| !bytes.is_empty());
    arrays.sort_by_key(|(bytes, buffer, _)| (bytes.start, *buffer));
    arrays.dedup_by_key(|(_, buffer, _)| *buffer);
    if let Some([(.., first), (.., second)]) = arrays.windows(2).find(|pair| pair[0].0.end > pair[1].0.start) {
        return Err(format!("{first} and {second} overlap in {block}"));
    }
    match arrays.last() {
        Some((bytes, _, array)) if bytes.end > size => Err(format!("{array} reaches past the end of {block}")),
        _ => Ok(()),
    }
}

struct Verifier<'a> {
    plan: &'a Plan,
    launch: &'a Launch,
    processor: Processor,
}

impl Verifier<'_> {
    fn kernel(&self) -> Result<(), String> {
        self.sequence(&self.launch.kernel.body, &[])?;
        if self.launch.kernel.grid.is_empty() { Ok(()) } else { self.tasks() }
    }

    /// `around` has the turns of the loops around the trees, where those are counted.
    fn sequence(&self, trees: &[Tree<Assignment>], around: &[Option<usize>]) -> Result<(), String> {
        trees.iter().try_for_each(|tree| {
            let turns: &[_] = match tree {
                Tree::Leaf(nest) => return self.counters(nest, around).and_then(|()| self.nest(nest)),
                Tree::Loop { turns: Turns::Counted(count), .. } => &[Some(count.turns)],
                Tree::Loop { .. } => &[None],
                Tree::Case { .. } => &[],
            };
            tree.sequences().into_iter().try_for_each(|inside| self.sequence(inside, &[around, turns].concat()))
        })
    }

    /// Checks that the counters which a nest is given stay below the extents that it takes them to have.
    fn counters(&self, nest: &Assignment, around: &[Option<usize>]) -> Result<(), String> {
        let is_wrong = |&id: &LoopId| match nest.loops[id.0].role {
            Role::Grid => self.launch.kernel.grid.get(id.0) != Some(&nest.extent(id)),
            Role::Turn(depth) => match around.get(depth) {
                Some(Some(turns)) => *turns > nest.extent(id),
                Some(None) => nest.accesses().any(|access| access.loops().contains(id)),
                None => true,
            },
            _ => false,
        };
        nest.all_loops().iter().find(is_wrong).map_or(Ok(()), |id| Err(format!("{id} may run past its extent")))
    }

    fn nest(&self, nest: &Assignment) -> Result<(), String> {
        let mut in_scratch = Vec::new();
        for touch in Touch::all_of(nest) {
            let array = touch.access.array;
            let may_escape = match self.launch.kernel.places[array.0] {
                Place::Registers(cells) => !is_known_cell(&touch.access.indices[0], cells, nest),
                Place::Scratch { offset, bytes } => {
                    in_scratch.push((offset..offset.saturating_add(bytes), array.0, array));
                    touch.may_escape(bytes / touch.size)
                }
                Place::Argument(position) | Place::Temporary(position) => {
                    let argument = self.launch.arguments[position];
                    if touch.is_store() && matches!(self.plan.location(argument), Location::Constant(_)) {
                        return Err(format!("{touch} changes a constant"));
                    }
                    touch.may_escape(self.plan.ty(argument).bytes() / touch.size)
                }
            };
            // A GPU's code clamps the position of every load.
            if may_escape && (touch.is_store() || self.processor.is_cpu()) {
                return Err(format!("{touch} may be out of bounds"));
            }
        }
        lie_apart(in_scratch, self.launch.kernel.scratch_bytes, "scratch")
    }

    /// Checks that no task touches a cell that another writes.
    fn tasks(&self) -> Result<(), String> {
        let touches = self.launch.kernel.nests().flat_map(Touch::all_of);
        let shared = Vec::from_iter(touches.filter_map(|touch| Some((self.buffer(touch.access.array)?, touch))));
        let stores = Vec::from_iter(shared.iter().filter(|(_, touch)| touch.is_store()));
        let is_fixed = |array| self.buffer(array).is_some_and(|buffer| stores.iter().all(|store| store.0 != buffer));
        for (written, store) in &stores {
            let mut others = shared.iter().filter(|(buffer, _)| buffer == written).map(|&(_, touch)| touch);
            if let Some(other) = others.find(|&other| store.may_meet(other, &self.launch.kernel.grid, is_fixed)) {
                return Err(format!("{store} may meet {other} in another task"));
            }
        }
        Ok(())
    }

    /// The buffer of one of the kernel's arrays, unless each task has that array to itself.
    fn buffer(&self, local: ArrayId) -> Option<BufferId> {
        self.launch.argument(local).map(|array| self.plan.buffer(array))
    }
}

/// Whether a position is one of so many registers, and known when the code is written. No guard protects it.
fn is_known_cell(position: &Index, cells: usize, nest: &Assignment) -> bool {
    let unrolled = nest.loops_where(|each| matches!(each.role, Role::Unrolled(_)) || each.extent == 1);
    position.without(unrolled).as_constant().is_some() && position.escapes(cells, &nest.loops).next().is_none()
}
