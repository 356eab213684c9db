//! Straight lines between points.

use super::Side;
use super::trailed;
use crate::error::{CallerLine, misuse, require};
use crate::{DType, Tensor, result_type};

/// Interpolation. [`resize`](Tensor::resize) and [`grid_sample`](Tensor::grid_sample) do the same on even grids of any rank.
impl Tensor {
    /// At each element, the function that runs straight between `values` at `knots`, and is level beyond the first and the last.
    ///
    /// The knots are an ascending vector; where two are equal, the function jumps. Values of `(knots, ...)` give a result with
    /// this tensor's axes and then the `...`. All three have derivatives.
    ///
    /// ```
    /// # use einloom::prelude::*;
    /// let (knots, values) = (Tensor::from([0f32, 2., 3.]), Tensor::from([0f32, 10., 0.]));
    /// assert_eq!(Tensor::from([-1f32, 1., 2.5]).interpolate(&knots, &values).to_vec::<f32>()?, [0., 5., 5.]);
    /// # Ok::<(), einloom::Error>(())
    /// ```
    #[doc(alias = "interp")]
    #[track_caller]
    pub fn interpolate(&self, knots: &Tensor, values: &Tensor) -> Tensor {
        const OP: &str = "interpolate";
        let (_line, count) = (CallerLine::hold(), knots.numel());
        require!(
            OP,
            knots.rank() == 1 && count > 0,
            "the knots must be a vector of at least one, not {}",
            knots.shape()
        );
        require!(OP, values.shape().first() == Some(&count), "{count} knots cannot have values of {}", values.shape());
        let [x, knots] = self.measured_with(OP, knots);
        let Some(dtype) = result_type([self, values].map(|it| it.measured().1)) else {
            misuse(OP, format_args!("{} and {} have no common dtype", self.ty(), values.ty()));
        };
        let passed = knots.detach().bisect(OP, &x.detach(), Side::Right);
        let ends = [(&passed - 1).maximum(0), passed].map(|index| index.clamped());
        let ([start, end], [first, last]) =
            [&knots, values].map(|it| ends.each_ref().map(|index| it.take(index, 0))).into();
        // Only beyond the knots are both ends the same.
        let is_beyond = start.eq(&end);
        let share = (is_beyond.select(&start, &x) - &start) / is_beyond.select(1, end - start);
        let share = trailed(&x.is_nan().select(&x, share), first.rank()).cast(dtype.accumulator().real());
        between(&first.cast(dtype.accumulator()), &last.cast(dtype.accumulator()), &share).cast(dtype)
    }

    /// Two real tensors as floats of one dtype, in which they can be compared.
    #[track_caller]
    pub(super) fn measured_with(&self, name: &str, other: &Tensor) -> [Tensor; 2] {
        // An `f32` has too few digits for integers of its own width, such as times.
        let is_long = |it: &Tensor| it.dtype().is_integer() && it.dtype().size() >= size_of::<f32>();
        let both = [self, other].map(|it| if is_long(it) { it.cast(DType::F64) } else { it.measured().0 });
        require!(
            name,
            both.iter().all(|it| it.dtype().is_float()),
            "is not defined on {} and {}",
            self.ty(),
            other.ty()
        );
        let dtype = result_type(both.each_ref().map(Tensor::dtype)).expect("floats have a common dtype");
        both.map(|it| it.cast(dtype))
    }
}

/// What lies this `share` of the way, from 0 up to 1, from `start` to `end`. It is `start` itself at 0 and between equals,
/// whatever the size of either.
pub(super) fn between(start: &Tensor, end: &Tensor, share: &Tensor) -> Tensor {
    let is_plain = (end - start).is_finite();
    let [plain_start, plain_end] = [start, end].map(|it| is_plain.select(it, 0));
    let blended = share.eq(0).select(start, start * (1 - share) + end * share);
    is_plain.select(&plain_start + (plain_end - &plain_start) * share, blended.detach())
}
