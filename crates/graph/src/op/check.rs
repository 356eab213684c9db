//! What the checked mode looks for in a value, and whose line it blames.

use std::fmt;
use std::ops::RangeInclusive;
use std::panic::Location;

use einloom_core::{Array, Scalar};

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
    /// An integer outside this range.
    IndexOutside(RangeInclusive<i64>),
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

    /// Fails at the first faulty element.
    pub(crate) fn inspect(&self, array: &Array) -> Result<(), EvalError> {
        let is_nan = |x| scalar::compare(Comparison::Ne, x, x);
        let describe = |x: Scalar| match &self.fault {
            Fault::Nan if is_nan(x) => Some("the result has a NaN".into()),
            Fault::NanInDerivative if is_nan(x) => Some("the derivative has a NaN".into()),
            Fault::IndexOutside(valid) if !i64::try_from(x.to_integer()).is_ok_and(|x| valid.contains(&x)) => {
                Some(format!("the index {x} is outside {valid:?},"))
            }
            _ => None,
        };
        if self.fault == Fault::NanOnTheWayBack {
            return Ok(());
        }
        match array.shape().indices().zip(array.elements()).find_map(|(index, x)| Some((index, describe(x)?))) {
            Some((index, fault)) => {
                let Check { op, location, .. } = self;
                Err(EvalError::Check(format!("{op}: {fault} at {index:?} of {}\n  at {location}", array.ty())))
            }
            None => Ok(()),
        }
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} for {} at {}", self.fault, self.op, self.location)
    }
}
