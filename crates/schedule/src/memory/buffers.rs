//! Decides which arrays of a routine share a buffer.

use einloom_loops::{Alias, ArrayId, Effects, Launch, Location, Origin, Routine, Statement, Table, writer_counts};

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

pub(super) struct Buffers {
    /// For each array, the one whose entry in `buffers` it uses.
    owners: Table<ArrayId>,
    buffers: Table<Buffer>,
}

impl Buffers {
    pub fn of_routine(routine: &Routine<Launch>) -> Buffers {
        let mut buffers = Buffers::apart(routine);
        buffers.elide_copies(routine);
        buffers.overwrite_inputs(routine);
        buffers
    }

    /// A buffer for each array.
    fn apart(Routine { arrays, inputs, outputs, statements: steps, .. }: &Routine<Launch>) -> Buffers {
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
        Buffers { owners, buffers }
    }

    pub fn owner(&self, array: ArrayId) -> ArrayId {
        self.owners[array]
    }

    pub fn of(&self, array: ArrayId) -> &Buffer {
        &self.buffers[self.owners[array]]
    }

    /// Gives a copy's source and target one buffer, unless something would then see a write that it should not.
    fn elide_copies(&mut self, Routine { arrays, aliases, statements: steps, .. }: &Routine<Launch>) {
        let writers = writer_counts(arrays, steps);
        for (time, step) in steps.iter().enumerate() {
            let &Statement::Copy { source, target } = step else { continue };
            let (from, to) = (self.of(source), self.of(target));
            let writable = match from.home {
                Some(Location::Input(input)) => aliases.iter().any(|alias| alias.input == input),
                Some(Location::Constant(_)) => false,
                _ => true,
            };
            let harmless = writers[target] == 1 || (writable && from.last == time);
            let one_home = match (&from.home, &to.home) {
                (&Some(Location::Input(input)), &Some(Location::Output(output))) => {
                    aliases.contains(&Alias { input, output })
                }
                (from, to) => from.is_none() || to.is_none(),
            };
            if harmless && one_home {
                self.merge(source, target);
            }
        }
    }

    /// Computes each aliased output in its input's buffer if nothing reads the input afterwards.
    fn overwrite_inputs(
        &mut self,
        Routine { arrays, inputs, outputs, aliases, statements: steps, .. }: &Routine<Launch>,
    ) {
        for alias in aliases {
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
            }
        }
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
