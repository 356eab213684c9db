//! Running folds along an axis, and the differences that undo a running sum.

use einloom_core::DType;
use einloom_graph::{Binary, Direction, Op, Program};

use crate::Tensor;
use crate::error::{CallerLine, require};

/// Running folds. Each element of the result takes in those up to its own position along `axis`.
impl Tensor {
    /// Every partial sum, in the dtype of [`sum`](Tensor::sum).
    #[track_caller]
    pub fn cumsum(&self, axis: isize) -> Tensor {
        self.counted().cumulative("cumsum", Binary::Add, axis)
    }

    /// Every partial product, in the dtype of [`prod`](Tensor::prod).
    #[track_caller]
    pub fn cumprod(&self, axis: isize) -> Tensor {
        self.counted().cumulative("cumprod", Binary::Mul, axis)
    }

    /// The greatest element so far, or NaN from the first on.
    #[track_caller]
    pub fn cummax(&self, axis: isize) -> Tensor {
        self.cumulative("cummax", Binary::Max, axis)
    }

    /// The least element so far, or NaN from the first on.
    #[track_caller]
    pub fn cummin(&self, axis: isize) -> Tensor {
        self.cumulative("cummin", Binary::Min, axis)
    }

    /// `log(cumsum(exp(x)))`, which neither overflows nor underflows.
    #[track_caller]
    pub fn cumlogsumexp(&self, axis: isize) -> Tensor {
        require!("cumlogsumexp", !self.dtype().is_complex(), "is not defined on {}", self.ty());
        let (extent, (mut partial, dtype)) = (self.shape()[self.axis("cumlogsumexp", axis)], self.widened());
        // No one shift suits every prefix, so pairs are combined, 1, 2, 4, … apart.
        for distance in (0..extent.next_power_of_two().ilog2()).map(|level| 1_isize << level) {
            let later = partial.slice(axis, distance..).logaddexp(partial.slice(axis, ..-distance));
            partial = Tensor::concatenate([&partial.slice(axis, ..distance), &later], axis);
        }
        partial.cast(dtype)
    }

    /// Each slice along `axis` less the one before it, `order` times over. For bools, where they differ.
    #[track_caller]
    pub fn diff(&self, order: usize, axis: isize) -> Tensor {
        let _line = CallerLine::hold();
        let step = |x: Tensor, _| {
            let (later, earlier) = (x.slice(axis, 1..), x.slice(axis, ..-1));
            if x.dtype() == DType::Bool { later ^ earlier } else { later - earlier }
        };
        (0..order.min(self.shape()[self.axis("diff", axis)])).fold(self.clone(), step)
    }

    #[track_caller]
    fn cumulative(&self, name: &str, function: Binary, axis: isize) -> Tensor {
        let (axis, combiner) = (self.axis(name, axis), Program::combiner(function, self.dtype()));
        self.apply(name, Op::Cumulative { axis, direction: Direction::Forward, combiner }, &[&self.neutral(function)])
    }
}
