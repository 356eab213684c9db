//! Decides which arrays share a buffer, which is where a pure program becomes one that works in place.

use super::{Location, Step};
use crate::arrays::{Arrays, Origin, Table};
use crate::routine::{Effects, writer_counts};
use crate::{Alias, ArrayId, Statement};

/// The arrays that share one buffer.
#[derive(Clone, Debug)]
pub(super) struct Buffer {
    /// Where it is, unless the arena decides.
    pub home: Option<Location>,
    pub members: Vec<ArrayId>,
    /// The first step that writes it, and the last that touches it.
    pub first: usize,
    pub last: usize,
}

pub(super) struct Buffers<'a> {
    aliases: &'a [Alias],
    /// For each array, the one whose entry in `buffers` it uses.
    owners: Table<ArrayId>,
    buffers: Table<Buffer>,
}

impl<'a> Buffers<'a> {
    /// A buffer for each array.
    pub fn new(
        arrays: &Arrays,
        inputs: &[ArrayId],
        outputs: &[ArrayId],
        aliases: &'a [Alias],
        steps: &[Step],
    ) -> Buffers<'a> {
        let mut owners = arrays.table(ArrayId(0));
        let mut buffers = arrays.table(Buffer { home: None, members: Vec::new(), first: usize::MAX, last: 0 });
        for array in arrays.ids() {
            owners[array] = array;
            buffers[array].members.push(array);
            if let Origin::Constant(value) = &arrays[array].origin {
                buffers[array].home = Some(Location::Constant(value.clone()));
            }
        }
        for (time, step) in steps.iter().enumerate() {
            for array in step.reads().into_iter().chain(step.writes()) {
                (buffers[array].first, buffers[array].last) = (buffers[array].first.min(time), time);
            }
        }
        for (position, &output) in outputs.iter().enumerate() {
            (buffers[output].home, buffers[output].last) = (Some(Location::Output(position)), usize::MAX);
        }
        inputs.iter().enumerate().for_each(|(position, &input)| buffers[input].home = Some(Location::Input(position)));
        Buffers { aliases, owners, buffers }
    }

    pub fn owner(&self, array: ArrayId) -> ArrayId {
        self.owners[array]
    }

    pub fn of(&self, array: ArrayId) -> &Buffer {
        &self.buffers[self.owners[array]]
    }

    /// Gives a copy's source and target one buffer, unless something would then see a write that it should not.
    pub fn elide_copies(&mut self, arrays: &Arrays, steps: &[Step]) {
        let writers = writer_counts(arrays, steps);
        for (time, step) in steps.iter().enumerate() {
            let &Statement::Copy { source, target } = step else { continue };
            let (from, to) = (self.of(source), self.of(target));
            let writable = match from.home {
                Some(Location::Input(input)) => self.aliases.iter().any(|alias| alias.input == input),
                Some(Location::Constant(_)) => false,
                _ => true,
            };
            let harmless = writers[target] == 1 || (writable && from.last == time);
            let one_home = match (&from.home, &to.home) {
                (&Some(Location::Input(input)), &Some(Location::Output(output))) => {
                    self.aliases.contains(&Alias { input, output })
                }
                (from, to) => from.is_none() || to.is_none(),
            };
            if harmless && one_home {
                self.merge(source, target);
            }
        }
    }

    /// Computes each aliased output in its input's buffer if nothing reads the input afterwards. Gives the others.
    pub fn overwrite_inputs(
        &mut self,
        arrays: &Arrays,
        inputs: &[ArrayId],
        outputs: &[ArrayId],
        steps: &[Step],
    ) -> Vec<Alias> {
        let mut displaced = Vec::new();
        for alias in self.aliases {
            let (input, output) = (inputs[alias.input], outputs[alias.output]);
            if self.owner(input) == self.owner(output) {
                continue;
            }
            let (old, new) = (self.of(input), self.of(output));
            let in_step = match (steps.get(new.first), &old.members[..]) {
                (Some(Statement::Compute(launch)), &[only]) if old.last == new.first => {
                    let written = launch.writes().into_iter().find(|array| new.members.contains(array));
                    let alike = |&written: &ArrayId| arrays[written].ty.dtype == arrays[only].ty.dtype;
                    written.filter(alike).is_some_and(|written| launch.can_overwrite(only, written))
                }
                _ => false,
            };
            if old.first == usize::MAX || old.last < new.first || in_step {
                self.merge(input, output);
            } else {
                displaced.push(*alias);
            }
        }
        displaced
    }

    /// Moves the arrays in the buffer of `second` to that of `first`, whose home wins.
    fn merge(&mut self, first: ArrayId, second: ArrayId) {
        let (owner, leaving) = (self.owners[first], self.owners[second]);
        let members = std::mem::take(&mut self.buffers[leaving].members);
        let Buffer { home, first, last, .. } = self.buffers[leaving].clone();
        members.iter().for_each(|&member| self.owners[member] = owner);
        let buffer = &mut self.buffers[owner];
        buffer.members.extend(members);
        (buffer.home, buffer.first, buffer.last) =
            (buffer.home.take().or(home), buffer.first.min(first), buffer.last.max(last));
    }
}
