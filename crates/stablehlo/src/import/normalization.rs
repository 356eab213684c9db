//! Batch normalisation, as the arithmetic that defines it.

use einloom_core::{Axes, Shape};
use einloom_graph::Binary::{self, Add, Div, Mul, Sub};
use einloom_graph::{Unary, ValueId, Values};
use smallvec::smallvec;

use super::site::Site;
use crate::compose::{Emit, other_axes, without};
use crate::error::{Result, require};

/// An array's axis of features, against which it is a batch along all others.
struct Features {
    shape: Shape,
    axis: usize,
    batch_axes: Axes,
}

impl Features {
    fn of(site: &Site, x: ValueId) -> Result<Features> {
        let (shape, axis) = (site.shape(x), site.attributes().number("feature_index")?);
        require!(site.dtype(x).is_float() && axis < shape.rank(), "cannot normalise axis {axis} of {}", site.ty(x));
        Ok(Features { batch_axes: other_axes(shape.rank(), &[axis]), shape, axis })
    }

    /// `function` of each element of `x` and its feature's element of `per_feature`.
    fn apply(&self, site: &mut Site, function: Binary, x: ValueId, per_feature: ValueId) -> Result<ValueId> {
        let spread = site.broadcast(per_feature, &self.shape, &[self.axis])?;
        site.binary(function, x, spread)
    }

    fn sum(&self, site: &mut Site, x: ValueId) -> Result<ValueId> {
        site.reduce(Add, x, &self.batch_axes)
    }

    /// The mean, which is taken in a dtype where the sum and the count cannot overflow.
    fn mean(&self, site: &mut Site, x: ValueId) -> Result<ValueId> {
        let wide = site.convert(x, site.dtype(x).accumulator())?;
        let sum = self.sum(site, wide)?;
        let mean = site.with(Div, sum, without(&self.shape, &[self.axis]).numel() as i128)?;
        site.convert(mean, site.dtype(x))
    }

    /// `x` with a mean of zero and a variance of one, and the deviation that it was divided by.
    fn standardize(&self, site: &mut Site, [x, mean, variance]: [ValueId; 3]) -> Result<(ValueId, ValueId)> {
        let epsilon = site.real_like(variance, site.attributes().number("epsilon")?)?;
        let padded = site.binary(Add, variance, epsilon)?;
        let (deviation, centred) = (site.unary(Unary::Sqrt, padded)?, self.apply(site, Sub, x, mean)?);
        Ok((self.apply(site, Div, centred, deviation)?, deviation))
    }

    fn normalize(&self, site: &mut Site, [x, scale, offset, mean, variance]: [ValueId; 5]) -> Result<ValueId> {
        let (standard, _) = self.standardize(site, [x, mean, variance])?;
        let scaled = self.apply(site, Mul, standard, scale)?;
        self.apply(site, Add, scaled, offset)
    }
}

pub(super) fn inference(site: &mut Site) -> Result<ValueId> {
    let operands = site.operands()?;
    Features::of(site, operands[0])?.normalize(site, operands)
}

pub(super) fn training(site: &mut Site) -> Result<Values> {
    let [x, scale, offset] = site.operands()?;
    let features = Features::of(site, x)?;
    let mean = features.mean(site, x)?;
    let centred = features.apply(site, Sub, x, mean)?;
    let squares = site.binary(Mul, centred, centred)?;
    let variance = features.mean(site, squares)?;
    Ok(smallvec![features.normalize(site, [x, scale, offset, mean, variance])?, mean, variance])
}

pub(super) fn gradient(site: &mut Site) -> Result<Values> {
    let [x, scale, mean, variance, cotangent] = site.operands()?;
    let features = Features::of(site, x)?;
    let (standard, deviation) = features.standardize(site, [x, mean, variance])?;
    let weighted = site.binary(Mul, cotangent, standard)?;
    // Take out what the mean and the variance would undo.
    let (shift, stretch) = (features.mean(site, cotangent)?, features.mean(site, weighted)?);
    let (centred, stretched) =
        (features.apply(site, Sub, cotangent, shift)?, features.apply(site, Mul, standard, stretch)?);
    let (projected, gain) = (site.binary(Sub, centred, stretched)?, site.binary(Div, scale, deviation)?);
    Ok(smallvec![
        features.apply(site, Mul, projected, gain)?,
        features.sum(site, weighted)?,
        features.sum(site, cotangent)?
    ])
}
