//! Means, spreads and lengths.

use einloom_core::DType;
use einloom_graph::Binary;

use super::{Over, keep};
use crate::Tensor;

/// Statistics. They take 64-bit integers as `f64`, bools and other integers as `f32`, and work on 16-bit floats in `f32`.
impl Tensor {
    /// The mean, which is NaN over no elements.
    #[track_caller]
    pub fn mean(&self, axes: impl Into<Over>) -> Tensor {
        let (x, dtype) = self.measured();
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
        let (variance, dtype) = self.spread("variance", &axes.into(), correction);
        variance.cast(dtype)
    }

    /// The square root of [`variance`](Tensor::variance). Its gradient is zero where all elements are equal.
    #[track_caller]
    pub fn std(&self, axes: impl Into<Over>) -> Tensor {
        self.std_corrected(axes, 0.0)
    }

    /// The square root of [`variance_corrected`](Tensor::variance_corrected).
    #[track_caller]
    pub fn std_corrected(&self, axes: impl Into<Over>, correction: f64) -> Tensor {
        let (variance, dtype) = self.spread("std", &axes.into(), correction);
        variance.length_from_square().cast(dtype)
    }

    /// The Euclidean length. Its gradient at zero is zero.
    #[track_caller]
    pub fn norm(&self, axes: impl Into<Over>) -> Tensor {
        let (x, dtype) = self.measured();
        x.squared_magnitude().reduce("norm", Binary::Add, &axes.into()).length_from_square().cast(dtype.real())
    }

    /// This tensor in the dtype that its statistics are worked out in, and the dtype of those.
    pub(super) fn measured(&self) -> (Tensor, DType) {
        match self.dtype() {
            DType::I64 | DType::U64 => (self.cast(DType::F64), DType::F64),
            _ => self.widened(),
        }
    }

    #[track_caller]
    fn average(&self, name: &str, over: &Over, correction: f64) -> Tensor {
        let count = over.count(name, self) as f64 - correction;
        let sum = self.reduce(name, Binary::Add, over);
        sum.map_parts(|part| part / part.literal(if count > 0.0 { count } else { f64::NAN }))
    }

    /// The variance, and the dtype that it is to be given in.
    #[track_caller]
    fn spread(&self, name: &str, over: &Over, correction: f64) -> (Tensor, DType) {
        let kept = keep(over.clone());
        // Large integers that lie close together would round to one float, but their distances from the least do not.
        let (x, dtype) = match self.dtype() {
            DType::I32 | DType::U32 => (self - self.reduce(name, Binary::Min, &kept)).cast(DType::U32).measured(),
            DType::I64 | DType::U64 => (self - self.reduce(name, Binary::Min, &kept)).cast(DType::U64).measured(),
            _ => self.measured(),
        };
        ((&x - x.average(name, &kept, 0.0)).squared_magnitude().average(name, over, correction), dtype.real())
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
