//! The reference interpreter: slow, and obviously right. It defines what every back end must compute.

mod collective;
mod contraction;
mod control;
pub mod elements;
pub(crate) mod elementwise;
mod fold;
mod movement;
mod routines;
pub(crate) mod views;

use std::error::Error;

use einloom_core::{AllocationError, Array, ArrayType, Scalar};

use crate::{Op, Program, TypeError, ValueId};

/// Why a program gave no results.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum EvalError {
    /// The arguments do not have the types that the program or the op takes.
    #[error(transparent)]
    Arguments(#[from] TypeError),
    /// There is no memory for a value.
    #[error(transparent)]
    Allocation(#[from] AllocationError),
    /// A check found a fault.
    #[error("{0}")]
    Check(String),
    /// An index is out of range.
    #[error("{0}")]
    Index(String),
    /// An integer is not one that its op is defined on.
    #[error("{0}")]
    Domain(String),
    /// The ranks of a job disagree, one has failed, or the program is for another job.
    #[error("{0}")]
    Ranks(String),
    /// A user's routine failed, or gave other types than it promised.
    #[error("{op}: {cause}")]
    Custom {
        /// The routine's name.
        op: String,
        /// What went wrong.
        #[source]
        cause: Box<dyn Error + Send + Sync>,
    },
}

/// The result of a step that only a lack of memory can stop.
pub(crate) type Allocated<T = Array> = Result<T, AllocationError>;

/// Runs a program. Results may be views, and may share storage with the arguments.
pub fn interpret(program: &Program, arguments: &[Array]) -> Result<Vec<Array>, EvalError> {
    program.check_arguments(&arguments.iter().map(Array::ty).collect::<Vec<_>>())?;
    arguments.iter().try_for_each(|argument| argument.storage().fetch().map(drop))?;
    run(program, arguments.to_vec())
}

/// Applies one primitive. Broadcast, transpose, reverse, slice and stop-gradient give views on their operand's storage,
/// and so does a reshape wherever strides can express it.
pub fn evaluate(op: &Op, operands: &[Array]) -> Result<Vec<Array>, EvalError> {
    let types = op.result_types(&operands.iter().map(Array::ty).collect::<Vec<_>>())?;
    apply(op, operands.to_vec(), &types)
}

/// Each value is moved into its last reader, which frees it or updates it in place.
fn run(program: &Program, arguments: Vec<Array>) -> Result<Vec<Array>, EvalError> {
    let mut readers = vec![0_usize; program.value_count()];
    let reads = program.instructions().iter().flat_map(|instruction| &instruction.operands);
    reads.chain(program.outputs()).for_each(|value| readers[value.index()] += 1);
    let mut values = Live { arrays: vec![None; program.value_count()], readers };

    values.define(program.inputs(), arguments);
    for instruction in program.instructions() {
        let types: Vec<_> = instruction.results.iter().map(|&result| program.ty(result).clone()).collect();
        let results = apply(&instruction.op, values.read(&instruction.operands), &types)?;
        values.define(&instruction.results, results);
    }
    Ok(values.read(program.outputs()))
}

/// The values that are still to be read, and how often.
struct Live {
    arrays: Vec<Option<Array>>,
    readers: Vec<usize>,
}

impl Live {
    fn define(&mut self, values: &[ValueId], arrays: Vec<Array>) {
        for (value, array) in values.iter().zip(arrays) {
            self.arrays[value.index()] = (self.readers[value.index()] > 0).then_some(array);
        }
    }

    fn read(&mut self, values: &[ValueId]) -> Vec<Array> {
        let read = |value: &ValueId| {
            let (slot, readers) = (&mut self.arrays[value.index()], &mut self.readers[value.index()]);
            *readers -= 1;
            if *readers == 0 { slot.take() } else { slot.clone() }.expect("a value is defined before it is read")
        };
        values.iter().map(read).collect()
    }
}

fn apply(op: &Op, operands: Vec<Array>, types: &[ArrayType]) -> Result<Vec<Array>, EvalError> {
    Ok(match op {
        Op::While { condition, body } => control::repeat(condition, body, operands)?,
        Op::Case(branches) => control::case(branches, operands)?,
        Op::Scan { body, length, constants, carries, direction } => {
            control::scan(body, *length, *constants, *carries, *direction, operands, types)?
        }
        Op::Check(check) => check.inspect(&operands[0]).map(|()| operands)?,
        Op::Call { body, .. } => run(body, operands)?,
        Op::BlockDot(format) => {
            run(&format.definition(&Vec::from_iter(operands.iter().map(|it| it.ty().clone()))), operands)?
        }
        _ if crate::routines::computes(op) => routines::call(op, operands, types)?,
        Op::Custom(routine) => routine.call(&operands, types)?,
        Op::Collective(op) => vec![collective::collective(op, &operands, &types[0])?],
        Op::Scatter { axes, combiner } => movement::scatter(operands, axes, combiner)?,
        Op::Reduce { axes, combiner } => fold::reduce(&operands, axes, combiner, types)?,
        Op::ReduceWindow { window, combiner } => fold::reduce_window(&operands, window, combiner, types)?,
        Op::Cumulative { axis, direction, combiner } => fold::cumulative(&operands, *axis, *direction, combiner)?,
        _ => vec![apply_single(op, &operands, &types[0])?],
    })
}

fn apply_single(op: &Op, operands: &[Array], ty: &ArrayType) -> Allocated {
    match (op, operands) {
        (Op::Constant(array), []) => Ok(array.clone()),
        (Op::Iota { axis, .. }, []) => {
            Array::from_fn(ty.clone(), |index| Scalar::from_integer(ty.dtype, index[*axis] as i128))
        }
        (Op::StopGradient, [x]) => Ok(x.clone()),
        (Op::Convert(dtype), [x]) if *dtype == x.dtype() => Ok(x.clone()),
        (Op::Bitcast(dtype), [x]) if dtype.bits().min(x.dtype().bits()) < 8 => elementwise::repack(x, ty),
        (Op::Bitcast(_), [x]) => Array::from_bytes(ty.clone(), elements::dense(&x.to_contiguous()?)?),
        (Op::Broadcast { shape, axes }, [x]) => Ok(views::broadcast(x, shape, axes)),
        (Op::Reshape(shape), [x]) => views::reshape(x, shape),
        (Op::Transpose(permutation), [x]) => Ok(views::transpose(x, permutation)),
        (Op::Reverse(axes), [x]) => Ok(views::reverse(x, axes)),
        (Op::Slice { start, stride, .. }, [x]) => Ok(views::slice(x, start, stride, &ty.shape)),
        (Op::Pad { low, interior, .. }, [x, value]) => movement::pad(x, value.get(&[]), low, interior, ty),
        (Op::Concatenate(axis), _) => movement::concatenate(operands, *axis, ty),
        (Op::Gather { axes, sizes }, [x, starts @ ..]) => movement::gather(x, starts, axes, sizes, ty),
        (Op::SelectAndGather { window, select }, [x, values]) => fold::select_and_gather(x, values, window, select, ty),
        (Op::SelectAndScatter { window, select, combiner }, [x, source, initial]) => {
            fold::select_and_scatter(x, source, initial.get(&[]), window, select, combiner)
        }
        (Op::Dot(axes), [x, y]) => contraction::dot(x, y, axes, ty),
        (Op::Convolution(how), [x, filter]) => contraction::convolution(x, filter, how, ty),
        _ => elementwise::map(op, operands, ty),
    }
}
