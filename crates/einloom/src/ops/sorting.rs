//! Putting elements in order, and searching among those that are.

use std::sync::Arc;

use einloom_core::{ArrayType, DType, Scalar};
use einloom_graph::{Builder, Comparison, Op};

use super::index_dtype;
use super::promotion::sealed::Sealed;
use super::promotion::{Operand, common_dtype};
use crate::Tensor;
use crate::error::{OrMisuse, require};

/// Where [`searchsorted`](Tensor::searchsorted) puts a value among its equals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// Before them.
    Left,
    /// After them.
    Right,
}

/// Sorting, which is stable. NaN counts as the greatest number, and complex numbers go by their real parts first.
impl Tensor {
    /// Each run along `axis`, in ascending order.
    #[track_caller]
    pub fn sort(&self, axis: isize) -> Tensor {
        self.take_along_axis(&self.order("sort", axis, Comparison::Lt).clamped(), axis)
    }

    /// Each run along `axis`, in descending order.
    #[track_caller]
    pub fn sort_descending(&self, axis: isize) -> Tensor {
        self.take_along_axis(&self.order("sort_descending", axis, Comparison::Gt).clamped(), axis)
    }

    /// The indices that put each run along `axis` in ascending order.
    #[track_caller]
    pub fn argsort(&self, axis: isize) -> Tensor {
        self.order("argsort", axis, Comparison::Lt)
    }

    /// The indices that put each run along `axis` in descending order.
    #[track_caller]
    pub fn argsort_descending(&self, axis: isize) -> Tensor {
        self.order("argsort_descending", axis, Comparison::Gt)
    }

    /// The `k` greatest elements of each run along `axis`, in descending order, and their indices.
    ///
    /// ```
    /// # use einloom::prelude::*;
    /// let (values, indices) = Tensor::from([3, 9, 1, 9]).top_k(3, -1);
    /// assert_eq!((values.to_vec::<i32>()?, indices.to_vec::<i32>()?), (vec![9, 9, 3], vec![1, 3, 0]));
    /// # Ok::<(), einloom::Error>(())
    /// ```
    #[doc(alias = "topk")]
    #[track_caller]
    pub fn top_k(&self, k: usize, axis: isize) -> (Tensor, Tensor) {
        let order = self.order("top_k", axis, Comparison::Gt);
        require!("top_k", k <= self.size(axis), "axis {axis} of {} has fewer than {k} elements", self.shape());
        let indices = order.narrow(axis, 0, k);
        (self.take_along_axis(&indices.clamped(), axis), indices)
    }

    /// For each of `values`, the index at which it would go into this ascending vector to keep it in order.
    #[track_caller]
    pub fn searchsorted(&self, values: impl Operand, side: Side) -> Tensor {
        require!("searchsorted", self.rank() == 1, "{} is not a vector", self.shape());
        let [sorted, values] = common_dtype("searchsorted", self.value(), values.value());
        sorted.bisect("searchsorted", &values, side)
    }

    /// A binary search, which finds each bit of the answer in turn, from the highest.
    #[track_caller]
    pub(super) fn bisect(&self, name: &str, values: &Tensor, side: Side) -> Tensor {
        require!(name, !self.dtype().is_complex(), "is not defined on {}", self.ty());
        let (keys, sought, len) = (self.sort_key(), values.sort_key(), self.numel());
        let dtype = index_dtype(len.saturating_mul(2));
        let index = |value: usize| Tensor::constant(Scalar::from_integer(dtype, value as i128));
        let advance = |passed: Tensor, bit: u32| {
            let further = (&passed + index(1 << bit)).minimum(index(len));
            let last = keys.take(&(&further - index(1)).clamped(), 0);
            if side == Side::Left { last.lt(&sought) } else { last.le(&sought) }.select(further, passed)
        };
        let bits = usize::BITS - len.leading_zeros();
        (0..bits).rev().fold(index(0).broadcast_to(values.shape()), advance).cast(index_dtype(len))
    }

    /// The indices after which, along `axis`, no element is `before` an earlier one.
    #[track_caller]
    fn order(&self, name: &str, axis: isize, before: Comparison) -> Tensor {
        if self.dtype().is_complex() {
            let by_imag = self.imag().order(name, axis, before);
            let by_real = self.real().take_along_axis(&by_imag.clamped(), axis).order(name, axis, before);
            return by_imag.take_along_axis(&by_real.clamped(), axis);
        }
        let (axis, keys) = (self.axis(name, axis), self.sort_key());
        let positions = Tensor::iota(self.ty().with_dtype(index_dtype(self.shape()[axis])), axis);
        let mut builder = Builder::new();
        let [left, right, ..] =
            [&keys, &keys, &positions, &positions].map(|operand| builder.input(ArrayType::scalar(operand.dtype())));
        let less = builder.apply(Op::Compare(before), &[left, right]).or_misuse(name);
        let sort = Op::Sort { axis, less: Arc::new(builder.finish(&[less])) };
        Tensor::apply_many(sort, &[&keys, &positions]).or_misuse(name).remove(1)
    }

    /// Integers in the order of these real numbers. A float's bits, less its sign, rise with its magnitude.
    fn sort_key(&self) -> Tensor {
        if !self.dtype().is_float() {
            return self.clone();
        }
        let bits = self.signed_bits();
        let greatest = Tensor::constant(Scalar::highest(bits.dtype()));
        let magnitude = &bits & &greatest;
        self.is_nan().select(greatest, bits.lt(bits.literal(0.0)).select(-&magnitude, &magnitude))
    }

    /// A float's bits, as the signed integer of its width.
    pub(super) fn signed_bits(&self) -> Tensor {
        self.bitcast(match self.dtype() {
            DType::F64 => DType::I64,
            DType::F32 => DType::I32,
            _ => DType::I16,
        })
    }
}
