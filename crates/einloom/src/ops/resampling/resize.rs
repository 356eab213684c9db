//! Giving axes other extents, one after another.

use einloom_core::{Axes, Shape};

use super::taps::{Edges, Filter, pick};
use super::{Interpolation, SHARP_CUBIC};
use crate::error::{CallerLine, OrMisuse, require};
use crate::{Over, Tensor};

/// The slope of the cubic filter at a distance of one cell, in Pillow and in PyTorch's antialiasing.
const SMOOTH_CUBIC: f64 = -0.5;

/// Where the cells of a resized axis lie among the old ones.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Alignment {
    /// Cells are areas, and the old and the new ones cover the same span. This is PyTorch's `align_corners=False`, and
    /// its `nearest-exact`.
    Areas,
    /// The first cells coincide, and so do the last: PyTorch's `align_corners=True`.
    Corners,
    /// The first cells coincide, and the nearest cell is the one before. This is PyTorch's `nearest`.
    Starts,
    /// For each axis, the position of each new cell, where old cell `i` is at `i`.
    At(Vec<Vec<f64>>),
}

/// How [`Tensor::resize`] makes the new cells.
#[derive(Clone, Debug, PartialEq)]
pub struct ResizeOptions {
    interpolation: Interpolation,
    alignment: Alignment,
    axes: Option<Axes<isize>>,
    scales: Option<Vec<f64>>,
    antialias: bool,
    cubic_slope: Option<f64>,
    edges: Option<Edges>,
}

impl ResizeOptions {
    /// Resizes the last axes, aligned by [`Alignment::Areas`], without antialiasing.
    pub fn new(interpolation: Interpolation) -> ResizeOptions {
        ResizeOptions {
            interpolation,
            alignment: Alignment::Areas,
            axes: None,
            scales: None,
            antialias: false,
            cubic_slope: None,
            edges: None,
        }
    }

    /// Sets the axis that each of the extents is for.
    pub fn axes(self, axes: &[isize]) -> ResizeOptions {
        ResizeOptions { axes: Some(axes.into()), ..self }
    }

    /// Sets where the new cells lie.
    pub fn alignment(self, alignment: Alignment) -> ResizeOptions {
        ResizeOptions { alignment, ..self }
    }

    /// Sets how many new cells there are to an old one along each axis, where the extents were rounded from that:
    /// PyTorch's `scale_factor`. [`Alignment::Corners`] has no use for it.
    pub fn scales(self, scales: &[f64]) -> ResizeOptions {
        ResizeOptions { scales: Some(scales.into()), ..self }
    }

    /// Widens a linear or cubic filter along an axis that shrinks, so that every old cell counts. As in PyTorch and
    /// Pillow, the defaults are then [`Edges::Exclude`] and a [`cubic_slope`](Self::cubic_slope) of -0.5.
    pub fn antialias(self) -> ResizeOptions {
        ResizeOptions { antialias: true, ..self }
    }

    /// Sets the slope of the cubic filter at a distance of one cell, which is Keys' `a`. The default is -0.75.
    pub fn cubic_slope(self, slope: f64) -> ResizeOptions {
        ResizeOptions { cubic_slope: Some(slope), ..self }
    }

    /// Sets what a filter does at the ends. The default is [`Edges::Repeat`].
    pub fn edges(self, edges: Edges) -> ResizeOptions {
        ResizeOptions { edges: Some(edges), ..self }
    }

    /// The positions of `count` new cells along the `nth` resized axis, and the old cells from one to the next.
    fn placement(&self, nth: usize, extent: usize, count: usize) -> (Vec<f64>, f64) {
        // The step stays a fraction until the end, so that a position that should be whole is so.
        let (old, new) = match (&self.alignment, &self.scales) {
            (Alignment::Corners, _) if count == 1 => (0.0, 1.0),
            (Alignment::Corners, _) => ((extent - 1) as f64, (count - 1) as f64),
            (_, Some(scales)) => (1.0, scales[nth]),
            (_, None) => (extent as f64, count as f64),
        };
        let cells = (0..count).map(|cell| cell as f64);
        let positions = match &self.alignment {
            Alignment::Areas => cells.map(|cell| (cell + 0.5) * old / new - 0.5).collect(),
            Alignment::Corners | Alignment::Starts => cells.map(|cell| cell * old / new).collect(),
            Alignment::At(positions) => positions[nth].clone(),
        };
        (positions, old / new)
    }

    fn resize_axis(&self, x: &Tensor, axis: usize, nth: usize, count: usize) -> Tensor {
        let extent = x.shape()[axis];
        let (positions, step) = self.placement(nth, extent, count);
        if self.interpolation == Interpolation::Nearest {
            let lead = if self.alignment == Alignment::Starts { 0.0 } else { 0.5 };
            return pick(x, axis, positions.iter().map(|position| position + lead));
        }
        let (slope, edges, width) = match self.antialias {
            // No rounding of an extent to one cell hides a longer step than this.
            true => (SMOOTH_CUBIC, Edges::Exclude, step.clamp(1.0, 2.0 * extent as f64)),
            false => (SHARP_CUBIC, Edges::Repeat, 1.0),
        };
        let pieces = self.interpolation.pieces(self.cubic_slope.unwrap_or(slope));
        Filter { pieces, width, edges: self.edges.unwrap_or(edges) }.apply(x, axis, &positions)
    }

    /// The axis of `x` that each of the extents is for, once the options are seen to suit them.
    #[track_caller]
    fn checked_axes(&self, x: &Tensor, extents: &Shape) -> Axes {
        let (shape, count) = (x.shape(), extents.rank());
        require!("resize", count <= x.rank(), "{shape} has fewer axes than the extents {extents}");
        let axes = self.axes.clone().unwrap_or_else(|| (-(count as isize)..0).collect());
        let fits = Over::from(&axes[..]).resolve("resize", x).len() == count;
        require!("resize", fits, "the axes {axes:?} of {shape} do not match the extents {extents}");
        if let Some(scales) = &self.scales {
            let fits = scales.len() == count && scales.iter().all(|scale| scale.is_normal() && *scale > 0.0);
            require!("resize", fits, "each of the extents {extents} needs a positive scale, not {scales:?}");
        }
        if let Alignment::At(positions) = &self.alignment {
            let fits = positions.iter().map(Vec::len).eq(extents.iter().copied());
            let is_finite = positions.iter().flatten().all(|position| position.is_finite());
            require!("resize", fits && is_finite, "each cell along the extents {extents} needs a finite position");
        }
        axes.iter().map(|&axis| x.axis("resize", axis)).collect()
    }
}

/// Resizing.
impl Tensor {
    /// Interpolates to new `extents`, which are for the last axes unless the options name others.
    ///
    /// [`Interpolation::Nearest`] keeps any dtype. The others take bools and integers as `f32`.
    ///
    /// ```
    /// # use einloom::prelude::*;
    /// use einloom::{Interpolation, ResizeOptions};
    ///
    /// let wider = Tensor::from([0f32, 4.]).resize([4], &ResizeOptions::new(Interpolation::Linear));
    /// assert_eq!(wider.to_vec::<f32>()?, [0., 1., 3., 4.]);
    /// # Ok::<(), einloom::Error>(())
    /// ```
    #[doc(alias = "interpolate", alias = "upsample")]
    #[track_caller]
    pub fn resize(&self, extents: impl Into<Shape>, options: &ResizeOptions) -> Tensor {
        self.resize_to(&extents.into(), options)
    }

    #[track_caller]
    fn resize_to(&self, extents: &Shape, options: &ResizeOptions) -> Tensor {
        let _line = CallerLine::hold();
        let (axes, mut shape) = (options.checked_axes(self, extents), self.shape().to_vec());
        axes.iter().zip(extents.iter()).for_each(|(&axis, &extent)| shape[axis] = extent);
        let is_picked = options.interpolation == Interpolation::Nearest;
        let (x, dtype) = if is_picked { (self.clone(), self.dtype()) } else { self.widened() };
        x.ty().with_shape(&shape[..]).checked_bytes().or_misuse("resize");
        if shape.contains(&0) {
            return Tensor::zeros(shape, dtype);
        }
        require!("resize", self.numel() > 0, "{} has no cell to make {extents} of", self.shape());

        // Inner axes cost the most to gather along, so they are resized while the tensor is at its smallest.
        let mut order = Vec::from_iter(axes.into_iter().enumerate());
        order.sort_by_key(|&(_, axis)| if shape[axis] < self.shape()[axis] { axis } else { usize::MAX - axis });
        order.into_iter().fold(x, |x, (nth, axis)| options.resize_axis(&x, axis, nth, shape[axis])).cast(dtype)
    }
}
