//! The static attributes of the structured primitives.

use einloom_core::Axes;
use einloom_core::settings::Precision;

/// How a window slides along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WindowAxis {
    /// The number of cells that it reads.
    pub size: usize,
    /// The step from one window to the next.
    pub stride: usize,
    /// Padding before the first element; a negative amount cuts.
    pub low: isize,
    /// Padding after the last element; a negative amount cuts.
    pub high: isize,
    /// The step between the cells that it reads.
    pub dilation: usize,
    /// The step between the operand's elements, with holes in between, before it is padded.
    pub base_dilation: usize,
}

impl WindowAxis {
    /// The window that takes each element alone.
    pub const UNIT: WindowAxis = WindowAxis { size: 1, stride: 1, low: 0, high: 0, dilation: 1, base_dilation: 1 };

    /// How many windows fit along an axis of this extent, or `None` if a step is zero or the count overflows.
    pub fn positions(&self, extent: usize) -> Option<usize> {
        if self.stride == 0 || self.dilation == 0 || self.base_dilation == 0 {
            return None;
        }
        let span = |count: usize, step: usize| match count {
            0 => Some(0),
            _ => isize::try_from((count - 1).checked_mul(step)?).ok()?.checked_add(1),
        };
        let padded = span(extent, self.base_dilation)?.checked_add(self.low)?.checked_add(self.high)?;
        let slack = padded.checked_sub(span(self.size, self.dilation)?)?;
        Some(if padded <= 0 || slack < 0 { 0 } else { slack as usize / self.stride + 1 })
    }

    /// The element of an axis of this extent that a cell of the window at `position` reads: `None` in padding or a hole.
    pub fn source(&self, position: usize, cell: usize, extent: usize) -> Option<usize> {
        let dilated = (position * self.stride + cell * self.dilation).checked_add_signed(self.low.checked_neg()?)?;
        Some(dilated / self.base_dilation).filter(|&index| dilated.is_multiple_of(self.base_dilation) && index < extent)
    }
}

/// How filters slide over an image.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Convolution {
    /// The window along each spatial axis; its sizes are the filter's.
    pub window: Vec<WindowAxis>,
    /// How many runs the features and the outputs are cut into; each run of outputs sees only its own features.
    pub groups: usize,
    /// Whether the image is spread out, as in a transposed convolution, even if it has no holes.
    pub transposed: bool,
    /// How much rounding it may add.
    pub precision: Precision,
}

impl Convolution {
    /// The convolution with this window and these groups, at the default precision.
    pub fn new(window: Vec<WindowAxis>, groups: usize) -> Convolution {
        Convolution { window, groups, transposed: false, precision: Precision::Default }
    }

    /// Whether the taps that fall on padding or holes add no term at all. Otherwise padding is zeros, which a weight
    /// that is not finite turns into NaN.
    pub fn skips_gaps(&self) -> bool {
        self.transposed || self.window.iter().any(|axis| axis.base_dilation > 1)
    }
}

/// One of the three arrays of a product.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    /// The first operand.
    Left,
    /// The second.
    Right,
    /// The result.
    Result,
}

impl Part {
    /// Its position among the operands, unless it is the result.
    pub fn operand(self) -> Option<usize> {
        [Part::Left, Part::Right].iter().position(|&part| part == self)
    }
}

/// Which axes of a product's two operands pair up. Each list holds `(left axis, right axis)`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Dot {
    /// Axes that both operands and the result share.
    pub batch: Axes<(usize, usize)>,
    /// Axes that are summed over.
    pub contracted: Axes<(usize, usize)>,
    /// The array whose zeros stand for entries that are not there, as those that attention masks. A term with such a
    /// factor is left out, whatever its other factor is. In the result they matter only once the product is transposed.
    pub sparse: Option<Part>,
    /// How much rounding it may add.
    pub precision: Precision,
}

impl Dot {
    /// The dense product over these axes, at the default precision.
    pub fn new(batch: Axes<(usize, usize)>, contracted: Axes<(usize, usize)>) -> Dot {
        Dot { batch, contracted, ..Dot::default() }
    }

    /// The axes of a left operand of this rank that pair with none.
    pub fn left_free(&self, rank: usize) -> Axes {
        (0..rank).filter(|&axis| self.pairs().all(|(left, _)| left != axis)).collect()
    }

    /// The axes of a right operand of this rank that pair with none.
    pub fn right_free(&self, rank: usize) -> Axes {
        (0..rank).filter(|&axis| self.pairs().all(|(_, right)| right != axis)).collect()
    }

    /// The batch pairs, then the contracted ones.
    pub fn pairs(&self) -> impl Iterator<Item = (usize, usize)> {
        self.batch.iter().chain(&self.contracted).copied()
    }
}

/// The order in which an axis is walked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    /// From the first index to the last.
    Forward,
    /// From the last index to the first.
    Backward,
}

/// One half of a square matrix, with the diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Triangle {
    /// On and below the diagonal.
    Lower,
    /// On and above the diagonal.
    Upper,
}

/// A kind of Fourier transform. The inverse ones divide by the number of points.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fft {
    /// Complex to complex.
    Forward,
    /// The inverse of `Forward`.
    Inverse,
    /// Real to the first `n / 2 + 1` frequencies of the last axis.
    Real,
    /// The inverse of `Real`.
    InverseReal,
}
