//! Which routine computes an op that is not generated. Compiled programs and the interpreter call the same ones.

mod comparator;
mod integers;
#[cfg(feature = "linalg")]
mod matrices;

use comparator::RegionComparator;
use einloom_core::ArrayType;
use einloom_routines::{Routine, Transform};
pub(crate) use integers::Ordering;

use crate::{EvalError, Fft, Op};

/// Whether a routine computes `op`. Once that is prepared, it cannot fail.
pub fn computes(op: &Op) -> bool {
    match op {
        Op::Custom(custom) => custom.downcast::<Ordering>().is_some(),
        _ => matches!(op, Op::Sort { .. } | Op::Fft { .. } | Op::Factor(_) | Op::TriangularSolve { .. }),
    }
}

/// The axes that a sort or a Fourier transform works along, in order. With each goes the op that does that work once the
/// axis is moved to the end, which is where routines find their lines.
pub fn passes(op: &Op, rank: usize) -> Vec<(usize, Op)> {
    let last = rank - 1;
    match op {
        Op::Sort { axis, less } => vec![(*axis, Op::Sort { axis: last, less: less.clone() })],
        Op::Fft { kind, lengths } => {
            let first = rank - lengths.rank();
            let pass = |axis: usize, kind| (axis, Op::Fft { kind, lengths: [lengths[axis - first]].into() });
            let outer = |kind| (first..last).map(move |axis| pass(axis, kind));
            match kind {
                Fft::Forward | Fft::Real => [pass(last, *kind)].into_iter().chain(outer(Fft::Forward)).collect(),
                Fft::Inverse | Fft::InverseReal => outer(Fft::Inverse).chain([pass(last, *kind)]).collect(),
            }
        }
        _ => unreachable!("{} does not work on lines", op.name()),
    }
}

/// The routine that [`computes`] an op, or one of its [`passes`] if it has any. Some result must have elements.
#[cfg_attr(not(feature = "linalg"), expect(unused_variables))]
pub fn prepare(op: &Op, operands: &[&ArrayType], results: &[&ArrayType]) -> Result<Routine, EvalError> {
    match op {
        Op::Sort { less, .. } => Ok(Routine::sort(operands[0], RegionComparator::new(less))),
        Op::Fft { kind, lengths } => {
            let transform = match kind {
                Fft::Forward => Transform::Forward,
                Fft::Inverse => Transform::Inverse,
                Fft::Real => Transform::Real,
                Fft::InverseReal => Transform::InverseReal,
            };
            Ok(Routine::fourier(transform, lengths[0], operands[0])?)
        }
        Op::Custom(custom) => Ok(custom.downcast::<Ordering>().expect("no other is a routine").prepare(operands)),
        #[cfg(feature = "linalg")]
        _ => Ok(matrices::prepare(op, operands, results)),
        #[cfg(not(feature = "linalg"))]
        _ => Err(EvalError::Custom {
            op: op.name().into(),
            cause: "einloom was built without its `linalg` feature".into(),
        }),
    }
}
