//! Counts of elements by the bins that they fall in.

use std::ops::RangeInclusive;

use super::{Side, index_dtype};
use crate::Tensor;
use crate::error::{CallerLine, require};

const OP: &str = "histogram";

/// The bins of a [`histogram`](Tensor::histogram). Each holds its lower edge, and the last its upper one too.
#[derive(Clone, Debug)]
pub struct Bins {
    edges: Tensor,
    are_even: bool,
}

impl Bins {
    /// So many bins of one width.
    #[track_caller]
    pub fn even(count: usize, range: RangeInclusive<f64>) -> Bins {
        let (low, high) = range.into_inner();
        require!(OP, low < high && (high - low).is_finite(), "{low}..={high} is not a finite range that ascends");
        require!(OP, count > 0, "there must be a bin");
        let edges = (0..count).map(|edge| low + (high - low) / count as f64 * edge as f64);
        Bins { edges: Vec::from_iter(edges.chain([high])).into(), are_even: true }
    }

    /// So many bins of one width, from the least finite element of `x` to the greatest. If those are equal, it is one wide in all.
    #[track_caller]
    pub fn spanning(count: usize, x: &Tensor) -> Bins {
        require!(OP, count > 0, "there must be a bin");
        let (_line, [x, _]) = (CallerLine::hold(), x.detach().flatten(0).measured_with(OP, x));
        let finite = |filler: f64| x.is_finite().select(&x, filler).pad(&[(0, 1)], filler);
        let (low, high) = (finite(f64::INFINITY).min(0), finite(f64::NEG_INFINITY).max(0));
        let [low, high] = [(&low, 0.0), (&high, 1.0)].map(|(end, otherwise)| low.le(&high).select(end, otherwise));
        let [low, high] = [(&low, -0.5), (&high, 0.5)].map(|(end, margin)| low.eq(&high).select(end + margin, end));
        // In halves, since the whole span may overflow.
        let half_step = (&high / 2 - &low / 2) / count;
        let edges = (Tensor::arange(count, x.dtype()) * half_step + low / 2) * 2;
        Bins { edges: Tensor::concatenate([&edges, &high.unsqueeze(0)], 0), are_even: true }
    }

    /// The bins between the elements of an ascending vector.
    #[track_caller]
    pub fn between(edges: &Tensor) -> Bins {
        require!(
            OP,
            edges.rank() == 1 && edges.numel() > 1,
            "the edges must be a vector of two or more, not {}",
            edges.shape()
        );
        Bins { edges: edges.detach(), are_even: false }
    }

    /// The vector of edges, of which there is one more than of bins.
    pub fn edges(&self) -> &Tensor {
        &self.edges
    }

    /// The bin of each element, or -1 for one that is outside them all, or NaN.
    #[doc(alias = "digitize", alias = "bucketize")]
    #[track_caller]
    pub fn find(&self, x: &Tensor) -> Tensor {
        let (_line, count) = (CallerLine::hold(), self.edges.numel() - 1);
        // A float that is written as an edge is falls on it, so even edges are rounded as it was.
        let edges = if self.are_even && x.dtype().is_float() { self.edges.cast(x.dtype()) } else { self.edges.clone() };
        let [x, edges] = x.detach().measured_with(OP, &edges);
        let bins = edges.narrow(0, 1, count - 1).bisect(OP, &x, Side::Right);
        (x.ge(edges.index(0)) & x.le(edges.index(-1))).select(bins, -1)
    }
}

/// Histograms, of all the elements.
impl Tensor {
    /// How many elements each bin holds.
    ///
    /// ```
    /// # use einloom::{Bins, prelude::*};
    /// let counts = Tensor::from([0.5f32, 1.0, 3.0, 7.0]).histogram(&Bins::even(3, 0.0..=3.0));
    /// assert_eq!(counts.to_vec::<i32>()?, [1, 1, 1]);
    /// # Ok::<(), einloom::Error>(())
    /// ```
    #[doc(alias = "histc")]
    #[track_caller]
    pub fn histogram(&self, bins: &Bins) -> Tensor {
        self.weighted_histogram(bins, &Tensor::ones([], index_dtype(self.numel())))
    }

    /// The sum of the `weights`, which broadcast to this tensor, of the elements that each bin holds. They have a derivative.
    #[track_caller]
    pub fn weighted_histogram(&self, bins: &Bins, weights: &Tensor) -> Tensor {
        weights.stretch(OP, self.shape()).segment_sum(&bins.find(self).skipping(), bins.edges.numel() - 1)
    }

    /// How many of these integers are each of `0..count`. Any other is an error.
    #[track_caller]
    pub fn bincount(&self, count: usize) -> Tensor {
        Tensor::ones(self.shape(), index_dtype(self.numel())).segment_sum(self, count)
    }
}
