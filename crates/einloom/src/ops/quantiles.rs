//! Quantiles and medians.

use super::interpolation::between;
use super::{Over, index_dtype};
use crate::Tensor;
use crate::error::{CallerLine, require};

/// What a quantile is where it falls between two elements. The names are NumPy's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum QuantileMethod {
    /// On the line between them.
    #[default]
    Linear,
    /// The lesser.
    Lower,
    /// The greater.
    Higher,
    /// The nearer, or the one of even rank.
    Nearest,
    /// Their mean.
    Midpoint,
}

impl QuantileMethod {
    /// The rank that stands for this one.
    fn rank(self, rank: f64) -> f64 {
        match self {
            QuantileMethod::Linear => rank,
            QuantileMethod::Lower => rank.floor(),
            QuantileMethod::Higher => rank.ceil(),
            QuantileMethod::Nearest => rank.round_ties_even(),
            QuantileMethod::Midpoint => rank.floor().midpoint(rank.ceil()),
        }
    }
}

/// Quantiles, in the dtype of a [`mean`](Tensor::mean). They are NaN if any element is, or if there is none.
impl Tensor {
    /// The middle element, or the mean of the two there.
    #[track_caller]
    pub fn median(&self, axes: impl Into<Over>) -> Tensor {
        self.ranked("median", &[0.5], &axes.into(), QuantileMethod::Linear).squeeze(0)
    }

    /// The value that this `fraction` of the way, from 0 to 1, through the sorted elements has.
    ///
    /// ```
    /// # use einloom::prelude::*;
    /// assert_eq!(Tensor::from([40f32, 10., 20.]).quantile(0.75, 0).item::<f32>()?, 30.0);
    /// # Ok::<(), einloom::Error>(())
    /// ```
    #[doc(alias = "percentile")]
    #[track_caller]
    pub fn quantile(&self, fraction: f64, axes: impl Into<Over>) -> Tensor {
        self.ranked("quantile", &[fraction], &axes.into(), QuantileMethod::Linear).squeeze(0)
    }

    /// A [`quantile`](Tensor::quantile) for each of `fractions`, along a new first axis, from one sort.
    #[track_caller]
    pub fn quantiles(&self, fractions: &[f64], axes: impl Into<Over>, method: QuantileMethod) -> Tensor {
        self.ranked("quantiles", fractions, &axes.into(), method)
    }

    #[track_caller]
    fn ranked(&self, name: &str, fractions: &[f64], over: &Over, method: QuantileMethod) -> Tensor {
        require!(name, !self.dtype().is_complex(), "is not defined on {}", self.ty());
        for fraction in fractions {
            require!(name, (0.0..=1.0).contains(fraction), "a fraction must be from 0 to 1, not {fraction}");
        }
        let (_line, axes, (x, dtype)) = (CallerLine::hold(), over.resolve(name, self), self.measured());
        let (count, shape) = (over.count(name, self), [&[fractions.len()], &x.sum(over.clone()).shape()[..]].concat());
        if count == 0 || shape.contains(&0) {
            return Tensor::full(shape, f32::NAN).cast(dtype);
        }
        let order = (0..x.rank()).filter(|axis| !axes.contains(axis)).chain(axes.iter().copied());
        let lines = x.permute(&Vec::from_iter(order.map(|axis| axis as isize))).reshape([x.numel() / count, count]);

        let ranks = Vec::from_iter(fractions.iter().map(|fraction| method.rank(fraction * (count - 1) as f64)));
        let for_each = |of: fn(f64) -> f64| Tensor::from(Vec::from_iter(ranks.iter().copied().map(of)));
        let sorted = lines.sort(1);
        let [below, above] =
            [f64::floor, f64::ceil].map(|end| sorted.take(&for_each(end).cast(index_dtype(count)).clamped(), 1));
        let quantiles = between(&below, &above, &for_each(f64::fract).cast(x.dtype()));
        // NaN is sorted last.
        sorted.narrow(1, count - 1, 1).is_nan().select(f64::NAN, quantiles).t().reshape(shape).cast(dtype)
    }
}
