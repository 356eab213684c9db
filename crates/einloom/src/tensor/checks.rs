//! Ops report stray indices, and in the checked mode NaNs, with the line that called them.
//!
//! A check is a primitive, so it follows its op into compiled programs, loops and derivatives.

use std::ops::RangeInclusive;

use einloom_core::{Integer, settings};
use einloom_graph::{Check, Fault, Op, TypeError};

use super::Tensor;
use super::node::{Tensors, is_view};
use super::tracing::TraceId;
use crate::Error;
use crate::error::{CallerLine, misuse, raise_if_caught, require};

/// Whether an op computes floats itself. The others pass on or compare elements, or run regions that have checks.
fn may_make_nans(op: &Op) -> bool {
    let picks = matches!(op, Op::Select | Op::Gather { .. } | Op::Concatenate(_) | Op::Pad { .. } | Op::Sort { .. });
    let relabels = is_view(op) || matches!(op, Op::Convert(_) | Op::Bitcast(_) | Op::StopGradient);
    !(picks || relabels || op.is_control() || matches!(op, Op::Constant(_) | Op::Iota { .. } | Op::Compare(_)))
}

impl Tensor {
    /// Applies a primitive lazily, as part of the caller's op `name`.
    #[track_caller]
    pub(super) fn apply_as(name: Option<&str>, op: Op, operands: &[&Tensor]) -> Result<Tensors, TypeError> {
        if !settings::check() || !may_make_nans(&op) {
            return Tensor::record(op, operands);
        }
        let (name, location) = (name.unwrap_or(op.name()).to_owned(), CallerLine::current());
        let watch = |tensor: &Tensor, fault| match tensor.dtype().real().is_float() {
            true => tensor.watched(Check::new(&name, location, fault)),
            false => tensor.clone(),
        };
        let operands = Vec::from_iter(operands.iter().map(|operand| watch(operand, Fault::NanOnTheWayBack)));
        let results = Tensor::record(op, &Vec::from_iter(&operands))?;
        Ok(results.iter().map(|result| watch(result, Fault::Nan)).collect())
    }

    /// These indices, which fail where they are computed unless they lie in `valid`. An op with no valid index must
    /// itself refuse to use any.
    #[track_caller]
    pub(crate) fn bounded(&self, op: &str, valid: RangeInclusive<i64>) -> Tensor {
        if valid.is_empty() || settings::check() {
            return self.checked_indices(op, valid);
        }
        self.passing(Check::new(op, CallerLine::current(), Fault::OutOfBounds(valid)))
    }

    /// These integers, which fail where they are computed unless they lie in `valid`. The error is of the kind
    /// [`Misuse`](crate::ErrorKind::Misuse), and starts with `subject`. The check costs what that of an index does.
    ///
    /// ```
    /// # use einloom::prelude::*;
    /// let error = Tensor::from([7, 13]).within("the month", 1..=12).evaluate().unwrap_err();
    /// assert!(error.to_string().starts_with("the month: 13 is outside 1..=12"));
    /// ```
    #[track_caller]
    pub fn within(&self, subject: &str, valid: RangeInclusive<impl Integer>) -> Tensor {
        let (first, last) = (valid.start().to_wide(), valid.end().to_wide());
        let (Ok(first), Ok(last)) = (i64::try_from(first), i64::try_from(last)) else {
            misuse("within", format_args!("the bounds of {first}..={last} must fit in an i64"))
        };
        let valid = first..=last;
        require!("within", self.dtype().is_integer(), "is not defined on {}", self.ty());
        require!("within", !valid.is_empty(), "no integer lies in {valid:?}");
        self.passing(Check::new(subject, CallerLine::current(), Fault::OutOfDomain(valid)))
    }

    /// This tensor, inspected now if it can be, and otherwise when it is computed.
    fn passing(&self, check: Check) -> Tensor {
        match self.evaluated().filter(|_| self.has_host_storage()).map(|indices| check.inspect(indices)) {
            Some(Ok(())) => return self.clone(),
            // What is being traced may never run.
            Some(Err(fault)) if TraceId::current().is_none() => raise_if_caught(Error::execution(fault)),
            _ => {}
        }
        self.watched(check)
    }

    /// These indices, which in the checked mode must lie in `valid`.
    #[track_caller]
    pub(crate) fn checked_indices(&self, op: &str, valid: RangeInclusive<i64>) -> Tensor {
        match settings::check() {
            true => self.watched(Check::new(op, CallerLine::current(), Fault::IndexOutside(valid))),
            false => self.clone(),
        }
    }

    fn watched(&self, check: Check) -> Tensor {
        Tensor::record(Op::Check(check.into()), &[self]).expect("a check takes any operand").remove(0)
    }
}
