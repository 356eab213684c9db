//! The ops on evaluated tensors that cost less than putting them off: views, arithmetic on single numbers, and the
//! small ops of an [`at_once`].

use std::cell::Cell;

use einloom_core::{Array, DType, Scalar};
use einloom_graph::{Binary, Op, Unary, scalar};
use smallvec::SmallVec;

use super::Tensor;
use super::node::is_view;

/// The most elements of an operand or a result that [`at_once`] interprets.
const MAX_ELEMENTS: usize = 64;

thread_local!(static IS_HASTY: Cell<bool> = const { Cell::new(false) });

/// Runs `work`, in which an op is interpreted when it is called, even within a trace, if its operands have values and
/// neither they nor its result have more than 64 elements. That compiles nothing, so it suits arithmetic on shapes.
///
/// ```
/// # use einloom::prelude::*;
/// let count = einloom::at_once(|| Tensor::from([2, 3, 4]).prod(0));
/// assert!(count.is_evaluated());
/// ```
pub fn at_once<R>(work: impl FnOnce() -> R) -> R {
    struct Restore(bool);

    impl Drop for Restore {
        fn drop(&mut self) {
            IS_HASTY.set(self.0);
        }
    }

    let _outer = Restore(IS_HASTY.replace(true));
    work()
}

/// The results of an op within [`at_once`], if it is small.
pub(super) fn interpret(op: &Op, operands: &[&Tensor]) -> Option<Vec<Array>> {
    let is_small = |operand: &&Tensor| operand.numel() <= MAX_ELEMENTS;
    if !IS_HASTY.get() || op.is_control() || op.has_effect() || !operands.iter().all(is_small) {
        return None;
    }
    let at_hand = |array: &&Array| array.commitment().is_none() && !array.storage().is_device_only();
    let arrays = operands.iter().map(|operand| operand.evaluated().filter(at_hand).cloned());
    let arrays = arrays.collect::<Option<SmallVec<[Array; 3]>>>()?;
    let types = op.result_types(&arrays.iter().map(Array::ty).collect::<SmallVec<[_; 3]>>()).ok()?;
    types.iter().all(|ty| ty.shape.numel() <= MAX_ELEMENTS).then(|| einloom_graph::evaluate(op, &arrays).ok())?
}

/// The result of a view or of arithmetic on single numbers, if the op is one and its operands suit it.
pub(super) fn apply(op: &Op, operands: &[&Tensor]) -> Option<Array> {
    if let ([operand], true) = (operands, is_view(op)) {
        return einloom_graph::evaluate(op, std::slice::from_ref(operand.evaluated()?)).ok()?.pop();
    }
    let numbers = operands.iter().map(|operand| number(operand)).collect::<Option<SmallVec<[Scalar; 3]>>>()?;
    if !is_exact(op, numbers.first()?.dtype()) {
        return None;
    }
    op.result_types(&operands.iter().map(|operand| operand.ty()).collect::<SmallVec<[_; 3]>>()).ok()?;
    Some(scalar::apply(op, |position| numbers[position]).into())
}

/// The value of a scalar that the host holds, and that is tied to no device.
fn number(tensor: &Tensor) -> Option<Scalar> {
    let array = tensor.evaluated().filter(|array| array.shape().is_empty() && array.commitment().is_none())?;
    array.as_splat()
}

/// Whether compiled code gives just what the interpreter does, so that no result tells which of them ran.
fn is_exact(op: &Op, dtype: DType) -> bool {
    use {Binary::*, Unary::*};
    match op {
        Op::Compare(_) | Op::Select | Op::Convert(_) => true,
        Op::Unary(_) | Op::Binary(_) if !dtype.real().is_float() => true,
        Op::Unary(Neg | Abs | Sqrt | Floor | Ceil) | Op::Binary(Add | Sub | Mul | Div) => dtype.is_float(),
        _ => false,
    }
}
