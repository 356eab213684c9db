//! Matrix products.

use einloom_core::{Axes, Shape};
use einloom_graph::{Dot, Op};

use super::promotion::promote;
use crate::Tensor;
use crate::error::{misuse, require};

/// Products.
impl Tensor {
    /// The matrix product, as NumPy has it: the last two axes are matrices, any before them broadcast, and an operand
    /// of rank one is a vector.
    #[track_caller]
    pub fn matmul(&self, other: &Tensor) -> Tensor {
        let (left, right) = (self.shape(), other.shape());
        let cannot = format_args!("cannot contract {left} with {right}");
        require!("matmul", left.rank() > 0 && right.rank() > 0, "{cannot}: a scalar has no axis to contract");
        let (a, b) = (left[left.rank() - 1], right[right.rank().saturating_sub(2)]);
        require!("matmul", a == b, "{cannot}: the inner extents {a} and {b} differ");
        // With a single matrix or vector on the right, the left's batch axes are just more rows.
        if right.rank() <= 2 || left.rank() == 1 {
            return self.contract("matmul", other, 0, right.rank().saturating_sub(2));
        }
        let ((left_batch, left_matrix), (right_batch, right_matrix)) =
            (left.split_at(left.rank() - 2), right.split_at(right.rank() - 2));
        let Ok(batch) = Shape::from(left_batch).broadcast(&right_batch.into()) else {
            misuse("matmul", format_args!("{cannot}: their batch axes do not broadcast"));
        };
        let x = self.stretch("matmul", &[&batch, left_matrix].concat().into());
        x.contract(
            "matmul",
            &other.stretch("matmul", &[&batch, right_matrix].concat().into()),
            batch.rank(),
            batch.rank(),
        )
    }

    /// Sums over this tensor's last axis and axis `inner` of `other`. The first `batch` axes of both pair up.
    #[track_caller]
    pub(crate) fn contract(&self, name: &str, other: &Tensor, batch: usize, inner: usize) -> Tensor {
        let contracted = Axes::from_elem((self.axis(name, -1), inner), 1);
        let dot = Dot { batch: (0..batch).map(|axis| (axis, axis)).collect(), contracted };
        self.product(name, Op::Dot(dot), other)
    }

    /// Applies a product in the operands' common dtype. If they have none, the shape rule reports it.
    #[track_caller]
    pub(super) fn product(&self, name: &str, op: Op, other: &Tensor) -> Tensor {
        match promote(self.dtype(), other.dtype()) {
            Some(dtype) => self.cast(dtype).apply(name, op, &[&other.cast(dtype)]),
            None => self.apply(name, op, &[other]),
        }
    }
}
