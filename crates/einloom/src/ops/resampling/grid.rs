//! Reading images at points that a tensor gives.

use super::{Interpolation, SHARP_CUBIC, table};
use crate::Tensor;
use crate::error::{CallerLine, require};
use crate::ops::index_dtype;

/// What [`Tensor::grid_sample`] finds outside an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Border {
    /// Zeros.
    Zeros,
    /// The nearest cell inside: PyTorch's `border`.
    Repeat,
    /// The image, mirrored at the coordinates -1 and 1.
    Reflect,
}

/// How [`Tensor::grid_sample`] reads an image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GridSampleOptions {
    interpolation: Interpolation,
    border: Border,
    units: Units,
}

/// What a coordinate means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Units {
    EdgeToEdge,
    CornerToCorner,
    Cells,
}

impl GridSampleOptions {
    /// Coordinates run from -1 to 1 between the outer edges of the image, and there are zeros beyond.
    pub fn new(interpolation: Interpolation) -> GridSampleOptions {
        GridSampleOptions { interpolation, border: Border::Zeros, units: Units::EdgeToEdge }
    }

    /// Sets what lies outside the image.
    pub fn border(self, border: Border) -> GridSampleOptions {
        GridSampleOptions { border, ..self }
    }

    /// Puts -1 and 1 at the centres of the first and the last cell.
    pub fn align_corners(self) -> GridSampleOptions {
        GridSampleOptions { units: Units::CornerToCorner, ..self }
    }

    /// Counts coordinates in cells, with the centre of cell `i` at `i`. Mirrors stand at the first and the last centre.
    pub fn in_cells(self) -> GridSampleOptions {
        GridSampleOptions { units: Units::Cells, ..self }
    }

    /// Coordinates along an axis of this extent, counted in cells.
    fn positions(&self, coordinates: &Tensor, extent: f64) -> Tensor {
        let number = |value| coordinates.literal(value);
        let positions = match self.units {
            Units::EdgeToEdge => ((coordinates + number(1.0)) * number(extent) - number(1.0)) * number(0.5),
            Units::CornerToCorner => (coordinates + number(1.0)) * number((extent - 1.0) / 2.0),
            Units::Cells => coordinates.clone(),
        };
        // No filter reaches the image from further out, and an infinity would have no fraction.
        if self.border == Border::Reflect { positions } else { positions.clamp(number(-3.0), number(extent + 2.0)) }
    }

    /// The cells around positions of `(..., 1, points)`, and their weights, both as `(..., taps, points)`.
    fn taps(&self, positions: &Tensor) -> (Tensor, Option<Tensor>) {
        let pieces = self.interpolation.pieces(SHARP_CUBIC);
        let Some(nearest) = pieces.first() else { return (positions.detach().round(), None) };
        let reach = pieces.len() as isize;
        let each = |value: &dyn Fn(isize) -> f64| table((1 - reach..=reach).map(value), positions).unsqueeze(1);
        let cells = positions.detach().floor() + each(&|tap| tap as f64);
        // A tap keeps its side and its piece, so that even at a cell's centre the gradient is that of one side.
        let distances = (&cells - positions) * each(&|tap| if tap > 0 { 1.0 } else { -1.0 });
        let coefficient = |power: usize| each(&|tap| pieces[(tap - 1).max(-tap) as usize][power]);
        let weights = (1..nearest.len()).fold(coefficient(0), |sum, power| sum * &distances + coefficient(power));
        (cells, Some(weights))
    }

    /// The cells of the image that stand for these.
    fn brought_inside(&self, cells: &Tensor, extent: f64) -> Tensor {
        let mut cells = cells.clone();
        if self.border == Border::Reflect && extent > 1.0 {
            // A mirror at an edge shows the last cell again, and one at its centre does not.
            let repeated = f64::from(self.units == Units::EdgeToEdge);
            let period = 2.0 * (extent - 1.0 + repeated);
            let within = cells.floor_mod(cells.literal(period));
            cells = within.minimum(cells.literal(period - repeated) - &within);
        }
        cells.clamp(cells.literal(0.0), cells.literal(extent - 1.0))
    }
}

/// Sampling.
impl Tensor {
    /// Reads images of `(batch, channels, spatial...)` at a `grid` of `(batch, points..., coordinates)`, which gives
    /// `(batch, channels, points...)`. As in PyTorch, a point's first coordinate is for the last axis: `x`, then `y`.
    ///
    /// Both operands have gradients. Bools and integers count as `f32`, unless the interpolation is
    /// [`Nearest`](Interpolation::Nearest), which takes the even cell at a tie.
    ///
    /// ```
    /// # use einloom::prelude::*;
    /// use einloom::{GridSampleOptions, Interpolation};
    ///
    /// let image = Tensor::from([0f32, 2., 4., 6.]).reshape([1, 1, 2, 2]);
    /// let points = Tensor::from([0f32, 0., 1., -1.]).reshape([1, 2, 2]);
    /// let options = GridSampleOptions::new(Interpolation::Linear).align_corners();
    /// assert_eq!(image.grid_sample(&points, &options).to_vec::<f32>()?, [3., 2.]);
    /// # Ok::<(), einloom::Error>(())
    /// ```
    #[track_caller]
    pub fn grid_sample(&self, grid: &Tensor, options: &GridSampleOptions) -> Tensor {
        const OP: &str = "grid_sample";
        let _line = CallerLine::hold();
        let (extents, batch) = (self.spatial_extents(OP), self.size(0));
        let rank = extents.len();
        let fits = grid.rank() >= 2 && grid.size(0) == batch && grid.size(-1) == rank;
        require!(OP, fits, "{} needs a grid of ({batch}, points..., {rank}), not {}", self.shape(), grid.shape());
        require!(OP, grid.dtype().is_float(), "the grid must hold real floats, not be {}", grid.ty());
        require!(OP, !extents.contains(&0), "{} has no cell to read", self.shape());
        let is_picked = options.interpolation == Interpolation::Nearest;
        let (x, dtype) = if is_picked { (self.clone(), self.dtype()) } else { self.widened() };
        let (points, area) = (&grid.shape()[1..grid.rank() - 1], extents.iter().product());
        let grid = grid.widened().0.reshape([batch, 1, points.iter().product(), rank]);

        // These broadcast to `(batch, channels, the taps along each axis..., points)`.
        let mut places = Tensor::zeros([], index_dtype(area));
        let (mut factors, mut insides) = (Vec::new(), Vec::new());
        for (axis, &extent) in extents.iter().enumerate() {
            let spread = |taps: &Tensor| {
                let mut shape = [&[batch], &vec![1; rank + 1][..], &[taps.size(2)]].concat();
                shape[axis + 2] = taps.size(1);
                taps.reshape(shape)
            };
            let coordinates = grid.narrow(-1, rank - 1 - axis, 1).squeeze(-1);
            let (cells, weights) = options.taps(&options.positions(&coordinates, extent as f64));
            let inside = options.brought_inside(&cells, extent as f64);
            places = &places * extent as u64 + spread(&inside).cast(places.dtype());
            factors.extend(weights.map(|weights| spread(&weights).cast(x.dtype().real())));
            insides.extend((options.border == Border::Zeros).then(|| spread(&inside.eq(cells))));
        }
        let images = x.reshape([&x.shape()[..2], &vec![1; rank], &[area]].concat());
        let mut values = images.take_along_axis(&places.clamped(), -1);
        if let Some(weights) = factors.into_iter().reduce(|all, more| all * more) {
            values = weights * values;
        }
        if let Some(is_inside) = insides.into_iter().reduce(|all, more| all & more) {
            values = is_inside.select(values, x.literal(0.0));
        }
        let sampled = if is_picked { values } else { values.sum(&Vec::from_iter(2..rank as isize + 2)[..]) };
        sampled.reshape([&x.shape()[..2], points].concat()).cast(dtype)
    }
}
