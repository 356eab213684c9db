//! What a program looks for in a value, and whose line it blames.

use std::fmt;
use std::ops::RangeInclusive;
use std::panic::Location;

use einloom_core::{Array, DType, Scalar};

use crate::{Comparison, EvalError, scalar};

/// A fault to look for, and the use of an op that it would be due to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Check {
    op: String,
    location: &'static Location<'static>,
    fault: Fault,
}

/// What a [`Check`] looks for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Fault {
    /// A NaN in the op's result.
    Nan,
    /// A NaN in the tangent of the op's result, or in the cotangent of its operand.
    NanInDerivative,
    /// Nothing yet: it marks an operand, whose cotangent is checked once the program is transposed.
    NanOnTheWayBack,
    /// An integer outside this range, which the checked mode finds at once, with its place.
    IndexOutside(RangeInclusive<i64>),
    /// An integer outside this range, which must not be empty. A compiled program may find it sooner or later than it
    /// is used: see [`hoist_bounds_checks`](crate::rewrite::hoist_bounds_checks).
    OutOfBounds(RangeInclusive<i64>),
    /// As [`OutOfBounds`](Fault::OutOfBounds), for an integer that is no index.
    OutOfDomain(RangeInclusive<i64>),
}

impl Check {
    /// A check for `fault`, on behalf of the call of `op` at `location`.
    pub fn new(op: &str, location: &'static Location<'static>, fault: Fault) -> Check {
        Check { op: op.into(), location, fault }
    }

    /// The check on the tangent of the checked value.
    pub(crate) fn differentiated(&self) -> Check {
        let fault = if self.fault == Fault::Nan { Fault::NanInDerivative } else { self.fault.clone() };
        Check { fault, ..self.clone() }
    }

    /// The check on the cotangent of the checked tangent. Operands and results swap their parts.
    pub(crate) fn transposed(&self) -> Check {
        let fault = if self.fault == Fault::NanOnTheWayBack { Fault::NanInDerivative } else { Fault::NanOnTheWayBack };
        Check { fault, ..self.clone() }
    }

    pub(crate) fn is_of_indices(&self) -> bool {
        matches!(self.fault, Fault::IndexOutside(_) | Fault::OutOfBounds(_) | Fault::OutOfDomain(_))
    }

    /// The valid integers, if it looks for [`Fault::OutOfBounds`] or [`Fault::OutOfDomain`].
    pub fn bounds(&self) -> Option<&RangeInclusive<i64>> {
        if let Fault::OutOfBounds(valid) | Fault::OutOfDomain(valid) = &self.fault { Some(valid) } else { None }
    }

    /// Fails at the first faulty element.
    pub fn inspect(&self, array: &Array) -> Result<(), EvalError> {
        let (Check { op, location, fault }, ty, array) = (self, array.ty(), &without_repeats(array));
        let first_nan = || array.elements().position(|x| scalar::compare(Comparison::Ne, x, x));
        let found = match fault {
            Fault::Nan => first_nan().map(|at| (at, "the result has a NaN".into())),
            Fault::NanInDerivative => first_nan().map(|at| (at, "the derivative has a NaN".into())),
            Fault::NanOnTheWayBack => None,
            Fault::IndexOutside(valid) => {
                first_outside(array, valid)?.map(|(at, x)| (at, format!("the index {x} is outside {valid:?},")))
            }
            Fault::OutOfBounds(valid) => {
                let fault =
                    |(_, x)| EvalError::Index(format!("{op}: the index {x} is outside {valid:?}\n  at {location}"));
                return first_outside(array, valid)?.map(fault).map_or(Ok(()), Err);
            }
            Fault::OutOfDomain(valid) => {
                let fault = |(_, x)| EvalError::Domain(format!("{op}: {x} is outside {valid:?}\n  at {location}"));
                return first_outside(array, valid)?.map(fault).map_or(Ok(()), Err);
            }
        };
        let Some((position, fault)): Option<(usize, String)> = found else { return Ok(()) };
        let index = array.shape().indices().nth(position).expect("the element is in the array");
        Err(EvalError::Check(format!("{op}: {fault} at {index:?} of {ty}\n  at {location}")))
    }
}

/// The array with each axis along which it is broadcast cut to one element.
fn without_repeats(array: &Array) -> Array {
    let mut layout = array.layout().clone();
    if array.storage().is_lazy_zeros() {
        layout.strides.fill(0);
    }
    let extent = |(&extent, &stride): (&usize, &isize)| if stride == 0 { extent.min(1) } else { extent };
    array.view(array.shape().iter().zip(&layout.strides).map(extent).collect(), layout)
}

/// The row-major position and the value of the first integer that is not `valid`.
fn first_outside(array: &Array, valid: &RangeInclusive<i64>) -> Result<Option<(usize, i128)>, EvalError> {
    fn find<T: Into<i128>>(indices: impl Iterator<Item = T>, valid: &RangeInclusive<i64>) -> Option<(usize, i128)> {
        indices.map(T::into).enumerate().find(|&(_, x)| !i64::try_from(x).is_ok_and(|x| valid.contains(&x)))
    }
    let bytes = if array.storage().is_lazy_zeros() { None } else { array.contiguous_bytes()? };
    Ok(match (array.dtype(), bytes) {
        (DType::I32, Some(bytes)) => find(bytes.as_chunks().0.iter().copied().map(i32::from_ne_bytes), valid),
        (DType::I64, Some(bytes)) => find(bytes.as_chunks().0.iter().copied().map(i64::from_ne_bytes), valid),
        _ => find(array.elements().map(Scalar::to_integer), valid),
    })
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} for {} at {}", self.fault, self.op, self.location)
    }
}
