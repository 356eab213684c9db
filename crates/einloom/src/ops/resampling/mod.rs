//! Reading a tensor between its cells.

mod grid;
mod resize;
mod taps;

use einloom_core::DType;
pub use grid::{Border, GridSampleOptions};
pub use resize::{Alignment, ResizeOptions};
pub use taps::Edges;

use crate::Tensor;

/// How a value between cells is made of those around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Interpolation {
    /// One cell, as it is.
    Nearest,
    /// Two cells along each axis: PyTorch's `linear`, `bilinear` and `trilinear`.
    Linear,
    /// Four cells along each axis, by Keys' cubic convolution: PyTorch's `bicubic`.
    Cubic,
}

/// The slope of the cubic filter at a distance of one cell, in PyTorch and OpenCV.
const SHARP_CUBIC: f64 = -0.75;

impl Interpolation {
    /// A cell's weight at each distance, as a polynomial for each whole cell of distance, highest power first.
    fn pieces(self, slope: f64) -> Vec<Vec<f64>> {
        match self {
            Interpolation::Nearest => Vec::new(),
            Interpolation::Linear => vec![vec![-1.0, 1.0]],
            Interpolation::Cubic => {
                vec![vec![slope + 2.0, -slope - 3.0, 0.0, 1.0], vec![slope, -5.0 * slope, 8.0 * slope, -4.0 * slope]]
            }
        }
    }
}

/// A vector for arithmetic with a widened `x`. It is rounded on the host, since not every device has `f64`.
fn table(values: impl Iterator<Item = f64>, x: &Tensor) -> Tensor {
    match x.dtype().real() {
        DType::F64 => Tensor::from(Vec::from_iter(values)),
        _ => Tensor::from(Vec::from_iter(values.map(|value| value as f32))),
    }
}
