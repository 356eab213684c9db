//! The checked mode, in which ops report NaNs and stray indices with the line that called them.
//!
//! A check is a primitive, so it follows its op into compiled programs, loops and derivatives.

use std::ops::RangeInclusive;
use std::panic::Location;

use einloom_core::settings;
use einloom_graph::{Check, Fault, Op, TypeError};

use super::Tensor;
use super::node::{Tensors, is_view};

/// Whether an op only passes on elements that are there already.
fn only_moves(op: &Op) -> bool {
    let picks = matches!(op, Op::Select | Op::Gather { .. } | Op::Concatenate(_) | Op::Pad { .. } | Op::Sort { .. });
    picks || is_view(op) || matches!(op, Op::Constant(_) | Op::Convert(_) | Op::Bitcast(_) | Op::StopGradient)
}

impl Tensor {
    /// Applies a primitive lazily, as part of the caller's op `name`.
    #[track_caller]
    pub(super) fn apply_as(name: Option<&str>, op: Op, operands: &[&Tensor]) -> Result<Tensors, TypeError> {
        if !settings::check() || only_moves(&op) {
            return Tensor::record(op, operands);
        }
        let (name, location) = (name.unwrap_or(op.name()).to_owned(), Location::caller());
        let watch = |tensor: &Tensor, fault| match tensor.dtype().real().is_float() {
            true => tensor.watched(Check::new(&name, location, fault)),
            false => tensor.clone(),
        };
        let operands = Vec::from_iter(operands.iter().map(|operand| watch(operand, Fault::NanOnTheWayBack)));
        let results = Tensor::record(op, &Vec::from_iter(&operands))?;
        Ok(results.iter().map(|result| watch(result, Fault::Nan)).collect())
    }

    /// These indices, which in the checked mode must lie in `valid`.
    #[track_caller]
    pub(crate) fn checked_indices(&self, op: &str, valid: RangeInclusive<i64>) -> Tensor {
        match settings::check() {
            true => self.watched(Check::new(op, Location::caller(), Fault::IndexOutside(valid))),
            false => self.clone(),
        }
    }

    fn watched(&self, check: Check) -> Tensor {
        Tensor::record(Op::Check(check.into()), &[self]).expect("a check takes any operand").remove(0)
    }
}
