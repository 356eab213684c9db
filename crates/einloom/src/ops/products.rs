//! Products of vectors, matrices and tensors, and the diagonals of matrices.

use einloom_core::{Axes, Integer, Shape};
use einloom_graph::{Dot, Op, Part};

use super::promotion::promote;
use crate::Tensor;
use crate::backend::precision;
use crate::error::{OrMisuse, misuse, require};

/// Products.
impl Tensor {
    /// The matrix product, as NumPy has it: the last two axes are matrices, any before them broadcast, and an operand
    /// of rank one is a vector.
    #[track_caller]
    pub fn matmul(&self, other: &Tensor) -> Tensor {
        self.pair("matmul", -1, other, if other.rank() == 1 { -1 } else { -2 });
        self.pair_broadcast("matmul", other, 2);
        let (left, right) = (self.sized("matmul").shape(), other.sized("matmul").shape());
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

    /// Sums products over this tensor's last `count` axes and the other's first. Its remaining axes come first.
    #[track_caller]
    pub fn tensordot(&self, other: &Tensor, count: usize) -> Tensor {
        let (left, right) = (self.shape(), other.shape());
        require!("tensordot", count <= left.rank().min(right.rank()), "{left} and {right} lack {count} axes to pair");
        self.tensordot_axes(other, &Vec::from_iter((-(count as isize)..0).zip(0..)))
    }

    /// As [`tensordot`](Tensor::tensordot), over these pairs of an axis of this tensor and one of the other.
    #[track_caller]
    pub fn tensordot_axes(&self, other: &Tensor, pairs: &[(isize, isize)]) -> Tensor {
        let mut dot = Dot { precision: precision(), ..Dot::default() };
        for &(left, right) in pairs {
            self.pair("tensordot", left, other, right);
            dot.contracted.push((self.axis("tensordot", left), other.axis("tensordot", right)));
        }
        self.product("tensordot", Op::Dot(dot), other)
    }

    /// The inner products of vectors along `axis`, with this tensor conjugated. The other axes broadcast.
    #[track_caller]
    pub fn vecdot(&self, other: &Tensor, axis: isize) -> Tensor {
        let [x, y] = self.conj().paired_vectors("vecdot", other, axis);
        x.contract("vecdot", &y, x.rank() - 1, x.rank() - 1)
    }

    /// The cross products of vectors of three along `axis`. The other axes broadcast.
    #[track_caller]
    pub fn cross(&self, other: &Tensor, axis: isize) -> Tensor {
        let [x, y] = self.paired_vectors("cross", other, axis);
        require!("cross", x.size(-1) == 3, "axis {axis} of {} does not have an extent of 3", self.shape());
        (x.roll(-1, -1) * y.roll(1, -1) - x.roll(1, -1) * y.roll(-1, -1)).moveaxis(-1, axis)
    }

    /// The matrix of the products of each element of this vector with each of the other.
    #[track_caller]
    pub fn outer(&self, other: &Tensor) -> Tensor {
        let (left, right) = (self.shape(), other.shape());
        require!("outer", left.rank() == 1 && right.rank() == 1, "{left} and {right} must both be vectors");
        self.unsqueeze(-1) * other
    }

    /// The conjugate transpose of each matrix.
    #[track_caller]
    pub fn adjoint(&self) -> Tensor {
        self.t().conj()
    }

    /// A diagonal of each matrix: the main one for an `offset` of zero, and those above it for positive ones.
    #[track_caller]
    pub fn diagonal(&self, offset: impl Integer) -> Tensor {
        let offset = offset.to_offset();
        require!("diagonal", self.rank() >= 2, "{} does not hold matrices", self.shape());
        let (rows, columns) = (self.size(-2), self.size(-1));
        let (row, column) = (offset.min(0).unsigned_abs(), offset.max(0).unsigned_abs());
        let elements = self.flatten(-2);
        match rows.saturating_sub(row).min(columns.saturating_sub(column)) {
            0 => elements.narrow(-1, 0, 0),
            len => elements.narrow(-1, row * columns + column, (len - 1) * (columns + 1) + 1).step_by(-1, columns + 1),
        }
    }

    /// The sum of a [`diagonal`](Tensor::diagonal) of each matrix.
    #[track_caller]
    pub fn trace(&self, offset: impl Integer) -> Tensor {
        require!("trace", self.rank() >= 2, "{} does not hold matrices", self.shape());
        self.diagonal(offset).sum(-1)
    }

    /// Both tensors with `axis` last, and their other axes broadcast.
    #[track_caller]
    fn paired_vectors(&self, name: &str, other: &Tensor, axis: isize) -> [Tensor; 2] {
        self.pair(name, axis, other, axis);
        let (left, right) = (self.sized(name).shape(), other.sized(name).shape());
        let (a, b) = (left[self.axis(name, axis)], right[other.axis(name, axis)]);
        require!(
            name,
            axis < 0 || left.rank() == right.rank(),
            "{left} and {right} differ in rank: count from the end"
        );
        require!(name, a == b, "cannot pair axis {axis} of {left} and {right}: the extents {a} and {b} differ");
        let (x, y) = (self.moveaxis(axis, -1), other.moveaxis(axis, -1));
        let shape = x.shape().broadcast(y.shape()).or_misuse(name);
        [x.stretch(name, &shape), y.stretch(name, &shape)]
    }

    /// Sums over this tensor's last axis and axis `inner` of `other`. The first `batch` axes of both pair up.
    #[track_caller]
    pub(crate) fn contract(&self, name: &str, other: &Tensor, batch: usize, inner: usize) -> Tensor {
        self.contract_sparse(name, other, batch, inner, None)
    }

    /// The same, where the zeros of one of the three may stand for entries that are not there.
    #[track_caller]
    pub(crate) fn contract_sparse(
        &self,
        name: &str,
        other: &Tensor,
        batch: usize,
        inner: usize,
        sparse: Option<Part>,
    ) -> Tensor {
        let contracted = Axes::from_elem((self.axis(name, -1), inner), 1);
        let dot =
            Dot { batch: (0..batch).map(|axis| (axis, axis)).collect(), contracted, sparse, precision: precision() };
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
