//! Means, spreads and lengths.

use einloom_graph::Binary;

use super::{Over, keep};
use crate::Tensor;

/// Statistics. They take bools and integers as `f32`, and work on 16-bit floats in `f32`.
impl Tensor {
    /// The mean, which is NaN over no elements.
    #[track_caller]
    pub fn mean(&self, axes: impl Into<Over>) -> Tensor {
        let (x, dtype) = self.widened();
        x.average("mean", &axes.into(), 0.0).cast(dtype)
    }

    /// The mean square distance from the mean.
    #[doc(alias = "var")]
    #[track_caller]
    pub fn variance(&self, axes: impl Into<Over>) -> Tensor {
        self.variance_corrected(axes, 0.0)
    }

    /// The summed square distance from the mean, over the count less `correction`, or NaN unless that is positive. A
    /// correction of one gives a sample's unbiased variance, which is PyTorch's default.
    #[track_caller]
    pub fn variance_corrected(&self, axes: impl Into<Over>, correction: f64) -> Tensor {
        let (x, dtype) = self.widened();
        x.spread("variance", &axes.into(), correction).cast(dtype.real())
    }

    /// The square root of [`variance`](Tensor::variance). Its gradient is zero where all elements are equal.
    #[track_caller]
    pub fn std(&self, axes: impl Into<Over>) -> Tensor {
        self.std_corrected(axes, 0.0)
    }

    /// The square root of [`variance_corrected`](Tensor::variance_corrected).
    #[track_caller]
    pub fn std_corrected(&self, axes: impl Into<Over>, correction: f64) -> Tensor {
        let (x, dtype) = self.widened();
        x.spread("std", &axes.into(), correction).length_from_square().cast(dtype.real())
    }

    /// The Euclidean length. Its gradient at zero is zero.
    #[track_caller]
    pub fn norm(&self, axes: impl Into<Over>) -> Tensor {
        let (x, dtype) = self.widened();
        x.squared_magnitude().reduce("norm", Binary::Add, &axes.into()).length_from_square().cast(dtype.real())
    }

    #[track_caller]
    fn average(&self, name: &str, over: &Over, correction: f64) -> Tensor {
        let count = over.count(name, self) as f64 - correction;
        let sum = self.reduce(name, Binary::Add, over);
        sum.map_parts(|part| part / part.literal(if count > 0.0 { count } else { f64::NAN }))
    }

    #[track_caller]
    fn spread(&self, name: &str, over: &Over, correction: f64) -> Tensor {
        (self - self.average(name, &keep(over.clone()), 0.0)).squared_magnitude().average(name, over, correction)
    }

    #[track_caller]
    fn squared_magnitude(&self) -> Tensor {
        if self.dtype().is_complex() { self.real().square() + self.imag().square() } else { self.square() }
    }

    /// The square root, with a gradient of zero rather than infinity at zero.
    #[track_caller]
    pub(super) fn length_from_square(&self) -> Tensor {
        let vanishes = self.eq(self.literal(0.0));
        vanishes.select(self.literal(0.0), vanishes.select(self.literal(1.0), self).sqrt())
    }
}
