//! Building regions out of other programs, as the rules for loops and branches do.

use std::convert::Infallible;
use std::sync::Arc;

use einloom_core::{ArrayType, DType, Shape};

use crate::expression::{Emitter, Expr};
use crate::rewrite::replay;
use crate::{Direction, Op, Program, Region};

/// The region that takes values of these types, and gives what `body` makes of them.
pub(crate) fn region(
    inputs: &[ArrayType],
    body: impl for<'r> FnOnce(&'r Emitter, &[Expr<'r>]) -> Vec<Expr<'r>>,
) -> Region {
    let Ok(region) = try_region::<Infallible>(inputs, |emitter, inputs| Ok(body(emitter, inputs)));
    region
}

/// As [`region`], for a body that may fail.
pub(crate) fn try_region<E>(
    inputs: &[ArrayType],
    body: impl for<'r> FnOnce(&'r Emitter, &[Expr<'r>]) -> Result<Vec<Expr<'r>>, E>,
) -> Result<Region, E> {
    let emitter = Emitter::default();
    let inputs = Vec::from_iter(inputs.iter().map(|ty| emitter.input(ty)));
    Ok(Arc::new(emitter.finish(&body(&emitter, &inputs)?)))
}

pub(crate) fn types(values: &[Expr<'_>]) -> Vec<ArrayType> {
    values.iter().map(|value| value.ty()).collect()
}

/// The types of the slices of `values` along their first axis.
pub(crate) fn row_types(values: &[Expr<'_>]) -> Vec<ArrayType> {
    values.iter().map(|value| value.ty().with_shape(&value.shape()[1..])).collect()
}

/// `shape` with one more axis in front.
pub(crate) fn stacked(extent: usize, shape: &[usize]) -> Shape {
    [&[extent], shape].concat().into()
}

impl Emitter {
    /// Copies in the instructions of `program`, applied to `arguments`, and gives its outputs.
    pub(crate) fn inline<'e>(&'e self, program: &Program, arguments: &[Expr<'e>]) -> Vec<Expr<'e>> {
        replay(program, arguments, |instruction, operands| self.apply_many(instruction.op.clone(), operands))
    }

    /// Each element's index along `axis`.
    pub(crate) fn indices(&self, shape: &Shape, axis: usize) -> Expr<'_> {
        let dtype = if i32::try_from(shape[axis]).is_ok() { DType::I32 } else { DType::I64 };
        self.apply(Op::Iota { ty: ArrayType::new(dtype, shape), axis }, &[])
    }

    /// A scan whose `step` goes from its constants, carries and slices to `(carries..., slices...)`.
    pub(crate) fn scan<'e>(
        &'e self,
        length: usize,
        direction: Direction,
        [constants, carries, sequences]: [&[Expr<'e>]; 3],
        step: impl for<'r> FnOnce(&'r Emitter, [&[Expr<'r>]; 3]) -> Vec<Expr<'r>>,
    ) -> Vec<Expr<'e>> {
        let (inputs, operands) = (
            [types(constants), types(carries), row_types(sequences)].concat(),
            [constants, carries, sequences].concat(),
        );
        let (constants, carries) = (constants.len(), carries.len());
        let body = region(&inputs, |emitter, inputs| step(emitter, scan_groups(inputs, constants, carries)));
        self.apply_many(Op::Scan { body, length, constants, carries, direction }, &operands)
    }
}

/// Parts a list with an item for each operand of a scan into its constants, carries and sequences.
pub(crate) fn scan_groups<T>(items: &[T], constants: usize, carries: usize) -> [&[T]; 3] {
    [&items[..constants], &items[constants..][..carries], &items[constants + carries..]]
}

impl<'e> Expr<'e> {
    /// Moves one axis, and keeps the order of the others.
    pub(crate) fn move_axis(self, from: usize, to: usize) -> Expr<'e> {
        let mut order = Vec::from_iter((0..self.shape().rank()).filter(|&axis| axis != from));
        order.insert(to, from);
        self.permute(order)
    }
}
