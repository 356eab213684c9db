//! Which values are vast.

use super::Blocking;
use super::cuts::cuts;
use crate::{Instruction, Op, Program, ValueId};

/// What becomes of a value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    /// It is computed once, and kept.
    Stored,
    /// It is a constant, a broadcast, or a view or integer arithmetic of such values and of inputs. A sweep computes it
    /// afresh whatever its size, so that fusion sees a mask for what it is.
    Formula,
    /// It exists only in blocks.
    Vast,
}

pub(super) struct Roles<'p> {
    pub program: &'p Program,
    pub blocking: &'p Blocking,
    roles: Vec<Role>,
    /// The position of each value's instruction, unless it is an input.
    definitions: Vec<Option<usize>>,
    /// The size of the largest stored array that each value is, or is computed from.
    sources: Vec<usize>,
    /// The values that might have been vast, but have to be stored.
    kept: Vec<bool>,
}

impl<'p> Roles<'p> {
    /// The roles that values would have if every reader could take them in blocks.
    pub fn of(program: &'p Program, blocking: &'p Blocking) -> Roles<'p> {
        let count = program.value_count();
        let mut definitions = vec![None; count];
        for (position, instruction) in program.instructions().iter().enumerate() {
            instruction.results.iter().for_each(|result| definitions[result.index()] = Some(position));
        }
        let (roles, kept) = (vec![Role::Stored; count], vec![false; count]);
        let sources = program.types.iter().map(|ty| ty.shape.numel()).collect();
        let mut roles = Roles { program, blocking, roles, definitions, sources, kept };
        roles.spread();
        roles
    }

    pub fn role(&self, value: ValueId) -> Role {
        self.roles[value.index()]
    }

    pub fn is_vast(&self, value: ValueId) -> bool {
        self.role(value) == Role::Vast
    }

    /// Whether a value is wide, and far larger than its sources.
    pub fn grows(&self, value: ValueId) -> bool {
        let shape = &self.program.ty(value).shape;
        self.blocking.is_wide(shape) && shape.numel() / self.blocking.growth >= self.sources[value.index()]
    }

    pub fn definition(&self, value: ValueId) -> Option<(usize, &'p Instruction)> {
        self.definitions[value.index()].map(|position| (position, &self.program.instructions()[position]))
    }

    /// Whether an instruction makes a stored value of a vast one.
    pub fn is_sink(&self, Instruction { operands, results, .. }: &Instruction) -> bool {
        operands.iter().any(|&operand| self.is_vast(operand)) && !results.iter().any(|&result| self.is_vast(result))
    }

    /// Stores the vast values that something needs whole, or that lead to nothing smaller.
    pub fn settle(&mut self) {
        let program = self.program;
        let mut changed = true;
        while changed {
            changed = self.store(program.outputs().iter().copied());
            for instruction in program.instructions().iter().rev() {
                if self.is_sink(instruction) && !self.shrinks(instruction) {
                    changed |= self.store(instruction.operands.iter().copied());
                }
            }
            changed |= self.spread();
        }
    }

    /// Makes sure that these values are not vast, and tells whether any was.
    pub fn store(&mut self, values: impl IntoIterator<Item = ValueId>) -> bool {
        let vast = Vec::from_iter(values.into_iter().filter(|&value| self.is_vast(value)));
        vast.iter().for_each(|value| (self.kept[value.index()], self.roles[value.index()]) = (true, Role::Stored));
        !vast.is_empty()
    }

    fn size(&self, value: ValueId) -> usize {
        self.program.ty(value).shape.numel()
    }

    fn shrinks(&self, instruction @ Instruction { operands, results, .. }: &Instruction) -> bool {
        let halved = |&operand: &ValueId| !self.is_vast(operand) || self.size(operand) / 2 >= self.size(results[0]);
        !cuts(self.program, instruction).is_empty() && operands.iter().all(halved)
    }

    /// Gives each value its role, from its operands'. Tells whether any has changed.
    fn spread(&mut self) -> bool {
        let before = self.roles.clone();
        for instruction in self.program.instructions() {
            let source = instruction.operands.iter().map(|operand| self.sources[operand.index()]).max().unwrap_or(0);
            let Some(role) = instruction.results.first().map(|_| self.after(instruction, source)) else { continue };
            for &result in &instruction.results {
                self.roles[result.index()] = role;
                self.sources[result.index()] = if role == Role::Stored { self.size(result) } else { source };
            }
        }
        before != self.roles
    }

    fn after(&self, instruction @ Instruction { op, operands, results }: &Instruction, source: usize) -> Role {
        let (ty, size) = (self.program.ty(results[0]), self.size(results[0]));
        let reads_vast = operands.iter().any(|&operand| self.is_vast(operand));
        let stores_nothing = operands.iter().all(|&x| self.role(x) != Role::Stored || self.definition(x).is_none());
        let is_formula = match op {
            Op::Iota { .. } => true,
            Op::Constant(array) => array.as_splat().is_some(),
            Op::Broadcast { .. } => stores_nothing || size > self.size(operands[0]),
            Op::Reshape(_) | Op::Transpose(_) => stores_nothing,
            _ => stores_nothing && op.is_elementwise() && !ty.dtype.real().is_float(),
        };
        // What joins a vast array with an input, as with a bias, stays vast: the input is there in any case.
        let stays_vast = reads_vast && stores_nothing && !matches!(op, Op::Dot(_));
        let grows = size / self.blocking.growth >= source;
        let may_be_vast = self.blocking.is_wide(&ty.shape) && !results.iter().any(|result| self.kept[result.index()]);
        if is_formula && !reads_vast {
            Role::Formula
        } else if may_be_vast && (stays_vast || grows) && !cuts(self.program, instruction).is_empty() {
            Role::Vast
        } else {
            Role::Stored
        }
    }
}
