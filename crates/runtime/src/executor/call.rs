//! A call of what the compiler cannot see into.

use std::sync::Arc;

use einloom_core::{Array, ArrayType, Memory, Storage};
use einloom_graph::{Check, CustomRoutine, Groups, Op, ranks, routines};
use einloom_loops::{ArrayId, BufferId, Plan};

use super::action::Needs;
use super::kernel::Workers;
use super::routine::Prepared;
use crate::RuntimeError;

pub(super) struct Call {
    callee: Callee,
    operands: Vec<Argument>,
    results: Vec<Argument>,
}

/// An operand or a result.
pub(super) struct Argument {
    pub ty: ArrayType,
    pub buffer: BufferId,
}

enum Callee {
    Routine(Prepared),
    Check(Arc<Check>),
    /// A user's op, or the start or the end of a transfer, with the types that it has promised.
    Custom(CustomRoutine, Vec<ArrayType>),
    /// This rank's position in its group. All other collectives have become transfers.
    Position(Groups),
}

impl Call {
    pub fn new(op: Op, arrays: [&[ArrayId]; 2], plan: &Plan, needs: &mut Needs) -> Result<Call, RuntimeError> {
        let argument = |&array: &ArrayId| Argument { ty: plan.ty(array).clone(), buffer: plan.buffer(array) };
        let [operands, results] = arrays.map(|arrays| Vec::from_iter(arrays.iter().map(argument)));
        let callee = match op {
            _ if routines::computes(&op) => Callee::Routine(Prepared::new(&op, [&operands, &results], needs)?),
            Op::Check(check) => Callee::Check(check),
            Op::Custom(custom) => Callee::Custom(custom, results.iter().map(|result| result.ty.clone()).collect()),
            Op::Collective(collective) if operands.is_empty() => Callee::Position(collective.groups),
            _ => unreachable!("{} is generated", op.name()),
        };
        Ok(Call { callee, operands, results })
    }

    /// # Safety
    /// `buffers` are the plan's, no result shares one with another argument, and nothing else is running on them. The
    /// workers' scratch is as large as the plan's needs say.
    pub unsafe fn run(&self, buffers: &[*mut u8], workers: Workers) -> Result<(), RuntimeError> {
        // SAFETY: the buffer holds an array of this type, which nothing writes during the call.
        let read = |operand: &Argument| unsafe { bytes(buffers[operand.buffer.0], operand.ty.bytes()) };
        let write = |result: &Argument, value: &[u8]| {
            // SAFETY: the buffer is for an array of this type, and this call's alone.
            unsafe { bytes_mut(buffers[result.buffer.0], result.ty.bytes()) }.copy_from_slice(value)
        };
        match &self.callee {
            // SAFETY: as the caller vouches.
            Callee::Routine(routine) => unsafe { routine.run([&self.operands, &self.results], buffers, workers) },
            Callee::Check(check) => {
                // A check keeps nothing of what it inspects, so the loan ends here.
                let (ty, value) = (self.operands[0].ty.clone(), read(&self.operands[0]));
                check.inspect(&Array::from_storage(ty, Storage::lent(Box::new(Loan(value)))))?;
                write(&self.results[0], value);
            }
            Callee::Custom(custom, promised) => {
                // It may keep its operands, as a transfer does until it ends, so they are copies.
                let copies = self.operands.iter().map(|operand| Array::from_bytes(operand.ty.clone(), read(operand)));
                let values = custom.call(&copies.collect::<Result<Vec<_>, _>>()?, promised)?;
                for (result, value) in self.results.iter().zip(values) {
                    write(result, value.to_contiguous()?.contiguous_bytes()?.expect("the array is contiguous"));
                }
            }
            Callee::Position(groups) => write(&self.results[0], &(ranks::position(groups)? as u32).to_le_bytes()),
        }
        Ok(())
    }
}

/// An operand's bytes, as the storage of an array that does not outlive the call.
struct Loan(&'static [u8]);

impl Memory for Loan {
    fn bytes(&self) -> &[u8] {
        self.0
    }
}

/// # Safety
/// Unless `len` is zero, that many bytes from `start` are initialised, and nothing writes them while the slice is in use.
pub(super) unsafe fn bytes<'a>(start: *const u8, len: usize) -> &'a [u8] {
    // SAFETY: as the caller vouches.
    if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, len) } }
}

/// # Safety
/// As for [`bytes`], and nothing else reads them either.
pub(super) unsafe fn bytes_mut<'a>(start: *mut u8, len: usize) -> &'a mut [u8] {
    // SAFETY: as the caller vouches.
    if len == 0 { &mut [] } else { unsafe { std::slice::from_raw_parts_mut(start, len) } }
}
