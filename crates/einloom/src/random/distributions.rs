//! Distributions, each a function of uniform bits.

use std::f64::consts::SQRT_2;
use std::ops::{Bound, RangeBounds};

use einloom_core::{DType, Integer, Scalar, Shape};
use einloom_graph::{Binary, Op};

use super::{Key, unsigned};
use crate::error::{CallerLine, require};
use crate::ops::index_dtype;
use crate::{Operand, Side, Tensor};

/// Distributions. A parameter is a Rust scalar, or a tensor that broadcasts to the shape.
impl Key {
    /// Floats that are uniform in `[0, 1)`.
    #[track_caller]
    pub fn uniform(&self, shape: impl Into<Shape>, dtype: DType) -> Tensor {
        self.unit_interval("uniform", shape.into(), dtype)
    }

    /// Floats from the standard normal distribution.
    #[track_caller]
    pub fn normal(&self, shape: impl Into<Shape>, dtype: DType) -> Tensor {
        let unit = self.unit_interval("normal", shape.into(), dtype);
        // Starting just above -1 keeps the inverse finite.
        let low = Tensor::constant(Scalar::from_bits(dtype, Scalar::from_f64(dtype, -1.0).bits() - 1));
        (&unit * unit.literal(2.0) + low).erf_inv() * unit.literal(SQRT_2)
    }

    /// Floats from the part of the standard normal distribution that is strictly between `low` and `high`.
    ///
    /// It inverts the distribution function, so draws grow coarse for a part beyond about 4 in `f32`, or 7 in `f64`.
    #[track_caller]
    pub fn truncated_normal(
        &self,
        shape: impl Into<Shape>,
        dtype: DType,
        low: impl Operand,
        high: impl Operand,
    ) -> Tensor {
        const OP: &str = "truncated_normal";
        let _line = CallerLine::hold();
        let unit = self.unit_interval(OP, shape.into(), dtype);
        let low = parameter(OP, low, dtype, unit.shape()).cast(dtype);
        let high = parameter(OP, high, dtype, unit.shape()).cast(dtype);
        let [from, to] = [&low, &high].map(|bound| (bound / unit.literal(SQRT_2)).erf());
        let draws = (&unit * (to - &from) + from).erf_inv() * unit.literal(SQRT_2);
        let beside = |bound: &Tensor, towards: f64| {
            let towards = bound.literal(towards).broadcast_to(bound.shape());
            bound.detach().apply(OP, Op::Binary(Binary::NextAfter), &[&towards])
        };
        draws.clamp(beside(&low, f64::INFINITY), beside(&high, f64::NEG_INFINITY))
    }

    /// Floats from the exponential distribution with a mean of one.
    #[track_caller]
    pub fn exponential(&self, shape: impl Into<Shape>, dtype: DType) -> Tensor {
        -(-self.unit_interval("exponential", shape.into(), dtype)).log1p()
    }

    /// Floats from the standard Gumbel distribution.
    #[track_caller]
    pub fn gumbel(&self, shape: impl Into<Shape>, dtype: DType) -> Tensor {
        let unit = self.unit_interval("gumbel", shape.into(), dtype);
        // The least normal number keeps the logarithm finite.
        let tiny = Tensor::constant(Scalar::from_bits(dtype, 1 << fraction_bits(dtype)));
        -(-(unit + tiny).log()).log()
    }

    /// Bools, each true with the given `probability`. A Rust scalar counts as an `f32`.
    #[track_caller]
    pub fn bernoulli(&self, shape: impl Into<Shape>, probability: impl Operand) -> Tensor {
        let shape = shape.into();
        let probability = parameter("bernoulli", probability, DType::Bool, &shape).inexact();
        self.unit_interval("bernoulli", shape, probability.dtype()).lt(probability)
    }

    /// Integers that are uniform in `range`, whose type gives the dtype: `0..10` gives `i32`, and `0..=u8::MAX` `u8`.
    /// A range of `usize` gives `i32` too, unless it goes past that.
    ///
    /// As in JAX, the chances within a range of more than 65,536 values differ by up to its length over `2^32`, unless
    /// its type has 64 bits.
    #[track_caller]
    pub fn integers<T: Integer>(&self, shape: impl Into<Shape>, range: impl RangeBounds<T>) -> Tensor {
        let bound = |bound: Bound<&T>, inwards: i128, extreme: i128| match bound {
            Bound::Included(value) => value.to_wide(),
            Bound::Excluded(value) => value.to_wide() + inwards,
            Bound::Unbounded => extreme,
        };
        let (first, last) =
            (bound(range.start_bound(), 1, T::extremes()[0]), bound(range.end_bound(), -1, T::extremes()[1]));
        self.integers_between(shape.into(), T::dtype_for(&[first, last]), first, last)
    }

    /// For each run of `logits` along `axis`, an index whose chance is its share of their softmax. Broadcast the logits
    /// to draw several.
    #[track_caller]
    pub fn categorical(&self, logits: &Tensor, axis: isize) -> Tensor {
        let classes = logits.shape()[logits.axis("categorical", axis)];
        require!("categorical", logits.dtype().is_float(), "the logits must be floats, not {}", logits.ty());
        require!("categorical", classes > 0, "axis {axis} of {} has no class to choose", logits.shape());
        // Noise of 16 bits has too short a tail ever to choose a rare class.
        (self.gumbel(logits.shape(), logits.dtype().accumulator()) + logits.native()).argmax(axis)
    }

    /// Indices into the vector `weights`, each with a chance in proportion to its weight. None may be negative, and one
    /// must be positive. [`take`](Tensor::take) turns them into elements; for equal chances, use
    /// [`integers`](Key::integers).
    ///
    /// ```
    /// # use einloom::prelude::*;
    /// assert_eq!(Key::new(0).choice([3], &Tensor::from([0, 5, 0])).to_vec::<i32>()?, [1, 1, 1]);
    /// # Ok::<(), einloom::Error>(())
    /// ```
    #[doc(alias = "multinomial")]
    #[track_caller]
    pub fn choice(&self, shape: impl Into<Shape>, weights: &Tensor) -> Tensor {
        let (_line, shape) = (CallerLine::hold(), shape.into());
        let totals = chances("choice", weights, 1).cumsum(0);
        let unit = self.unit_interval("choice", shape, totals.dtype());
        // A point above zero never falls on a weight of zero.
        totals.searchsorted(totals.index(-1) * (unit.literal(1.0) - unit), Side::Left)
    }

    /// As [`choice`](Key::choice), for `count` indices without replacement. Those with no weight come last.
    #[track_caller]
    pub fn choice_distinct(&self, count: usize, weights: &Tensor) -> Tensor {
        let weights = chances("choice_distinct", weights, count);
        (self.gumbel(weights.shape(), weights.dtype()) + weights.log()).top_k(count, 0).1
    }

    /// `0..count` in a random order, as `i32`. Its first few are a sample without replacement.
    #[track_caller]
    pub fn permutation(&self, count: usize) -> Tensor {
        // Sorting by random words leaves ties in order, so it is repeated until a tie in every round is improbable.
        let rounds = (3.0 * (count.max(1) as f64).ln() / f64::from(u32::MAX).ln()).ceil() as usize;
        let (mut key, mut order) = (self.clone(), Tensor::arange(count, index_dtype(count)));
        for _ in 0..rounds {
            let [next, current] = key.split();
            (key, order) = (next, order.take(&current.bits([count], DType::U32).argsort(0).clamped(), 0));
        }
        order
    }

    /// The slices of `tensor` along `axis`, in the order of [`permutation`](Key::permutation).
    #[track_caller]
    pub fn shuffle(&self, tensor: &Tensor, axis: isize) -> Tensor {
        tensor.take(&self.permutation(tensor.shape()[tensor.axis("shuffle", axis)]).clamped(), axis)
    }

    /// Fills the fraction of a float in `[1, 2)` with random bits, and takes away one.
    #[track_caller]
    fn unit_interval(&self, op: &str, shape: Shape, dtype: DType) -> Tensor {
        require!(op, dtype.is_float(), "the dtype must be a float, not {dtype}");
        require!(op, !dtype.is_narrow(), "{dtype} has too few digits to draw in: draw f32, and cast it");
        let (one, integer, fraction) = (Scalar::one(dtype).bits(), unsigned(dtype.size()), fraction_bits(dtype));
        let drawn = if fraction < 8 { DType::U8 } else { integer };
        let bits = self.bits(shape, drawn).cast(integer);
        let surplus = bits.literal(f64::from(8 * drawn.size() as u32 - fraction));
        let floats = ((bits >> surplus) | Tensor::constant(Scalar::from_bits(integer, one))).bitcast(dtype);
        &floats - floats.literal(1.0)
    }

    /// Takes a number of two random words modulo the range's length, in arithmetic of one word.
    #[track_caller]
    fn integers_between(&self, shape: Shape, dtype: DType, first: i128, last: i128) -> Tensor {
        require!("integers", dtype.is_integer(), "the range must be of integers, not of {dtype}");
        require!("integers", first <= last, "the range {first}..={last} is empty");
        let (word, len) = (unsigned(dtype.size().max(4)), last - first + 1);
        let argument = |value: i128| Tensor::from_array(Scalar::from_integer(word, value).into());
        let half = (1 << (4 * word.size())) % len;
        let weight = Scalar::from_bits(word, (half as u128).pow(2)).to_integer() % len;
        // A range of every word has a length that wraps to zero, and a remainder by zero changes nothing.
        let ([high, low], len) = (self.split(), argument(len));
        let (high, low) = (high.bits(&shape, word) % &len, low.bits(&shape, word) % &len);
        ((high * argument(weight) + low) % len + argument(first)).cast(dtype)
    }
}

/// `value` as a tensor, in which a Rust scalar has at least `dtype`.
#[track_caller]
fn parameter(op: &str, value: impl Operand, dtype: DType, shape: &Shape) -> Tensor {
    let value = Tensor::constant(Scalar::zero(dtype)) + value;
    require!(op, value.broadcasts_to(shape), "a parameter of {} does not broadcast to {shape}", value.shape());
    value
}

/// `weights` as floats that can be summed, of which there must be at least `least`.
#[track_caller]
fn chances(op: &str, weights: &Tensor, least: usize) -> Tensor {
    let fits = weights.rank() == 1 && weights.numel() >= least && !weights.dtype().is_complex();
    require!(op, fits, "the weights must be a real vector of {least} or more, not {}", weights.ty());
    weights.widened().0
}

fn fraction_bits(dtype: DType) -> u32 {
    Scalar::one(dtype).bits().trailing_zeros()
}
