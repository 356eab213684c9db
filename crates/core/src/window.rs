//! The options of a sliding window, as convolution and pooling take them.

use std::fmt;

use crate::{Axes, Integer};

/// The cells added at the two ends of an axis. A number pads both ends, and a pair is `(low, high)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Padding {
    /// So many cells at each end.
    Explicit {
        /// Cells before the first element.
        low: usize,
        /// Cells after the last.
        high: usize,
    },
    /// Enough that the output's extent is the input's over the stride, rounded up. An odd cell goes at the high end.
    Same,
}

impl Padding {
    /// The cells at the low and high ends of an axis, for a window that spans `span` cells and moves by `stride`.
    ///
    /// # Panics
    /// If the stride is zero.
    pub fn amounts(self, extent: usize, span: usize, stride: usize) -> (usize, usize) {
        match self {
            Padding::Explicit { low, high } => (low, high),
            Padding::Same if extent == 0 => (0, 0),
            Padding::Same => {
                let total = span.saturating_sub(extent - (extent.div_ceil(stride) - 1) * stride);
                (total / 2, total - total / 2)
            }
        }
    }
}

impl From<usize> for Padding {
    fn from(both: usize) -> Padding {
        Padding::from((both, both))
    }
}

impl From<(usize, usize)> for Padding {
    fn from((low, high): (usize, usize)) -> Padding {
        Padding::Explicit { low, high }
    }
}

impl fmt::Display for Padding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Padding::Explicit { low, high } => write!(f, "({low}, {high})"),
            Padding::Same => f.write_str("same"),
        }
    }
}

/// One value for all axes, or an array with a value for each.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PerAxis<T>(Axes<T>);

impl<T: Copy> PerAxis<T> {
    /// The value along each of `rank` axes. An error calls the values `option`.
    #[doc(hidden)]
    pub fn expand(&self, option: &'static str, rank: usize) -> Result<Axes<T>, WindowError> {
        match self.0[..] {
            [value] => Ok(Axes::from_elem(value, rank)),
            _ if self.0.len() == rank => Ok(self.0.clone()),
            _ => Err(WindowError::Rank { option, given: self.0.len(), rank }),
        }
    }
}

macro_rules! per_axis {
    ($convert:path: $($given:ty => $held:ty),*) => {$(
        impl From<$given> for PerAxis<$held> {
            fn from(value: $given) -> Self {
                PerAxis::from([value])
            }
        }

        impl<const RANK: usize> From<[$given; RANK]> for PerAxis<$held> {
            fn from(values: [$given; RANK]) -> Self {
                PerAxis::from(&values[..])
            }
        }

        impl From<&[$given]> for PerAxis<$held> {
            fn from(values: &[$given]) -> Self {
                PerAxis(values.iter().copied().map($convert).collect())
            }
        }
    )*};
}

per_axis!(Into::into: usize => usize, usize => Padding, (usize, usize) => Padding, Padding => Padding);
per_axis!(Integer::to_wide: i32 => i128, i64 => i128, isize => i128, usize => i128);

/// Window options that do not suit their operand.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum WindowError {
    /// An option has neither one value nor one for each axis.
    #[error("the window's {option} has {given} values, but must have 1 or {rank}")]
    Rank {
        /// The option's name.
        option: &'static str,
        /// How many values it has.
        given: usize,
        /// How many axes the window slides along.
        rank: usize,
    },
    /// The named option is zero along some axis.
    #[error("the window's {0} must be positive")]
    Zero(&'static str),
    /// The window or the padding spans more cells than can be counted.
    #[error("the window or its padding is too large to address")]
    TooLarge,
}

/// How a window slides over one, two or three axes.
///
/// ```
/// # use einloom_core::{Padding, Window};
/// let window = Window::new([3, 5]).stride(2).padding(Padding::Same);
/// assert_eq!(window.along(&[28, 28]).unwrap()[1].padding, (1, 2));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    size: PerAxis<usize>,
    stride: PerAxis<usize>,
    dilation: PerAxis<usize>,
    padding: PerAxis<Padding>,
}

/// A [`Window`] along one axis of a known extent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sliding {
    /// The number of cells that it reads.
    pub size: usize,
    /// The step from one window to the next.
    pub stride: usize,
    /// The step between the cells that it reads.
    pub dilation: usize,
    /// The cells added at the low and high ends.
    pub padding: (usize, usize),
}

impl Window {
    /// A window of this size that moves one cell at a time, without dilation or padding.
    pub fn new(size: impl Into<PerAxis<usize>>) -> Window {
        Window { size: size.into(), stride: 1.into(), dilation: 1.into(), padding: 0.into() }
    }

    /// A window that moves by its own size, as pooling usually does.
    pub fn tiles(size: impl Into<PerAxis<usize>>) -> Window {
        let size = size.into();
        Window::new(size.clone()).stride(size)
    }

    /// Sets the number of cells that a window reads.
    pub fn size(self, size: impl Into<PerAxis<usize>>) -> Window {
        Window { size: size.into(), ..self }
    }

    /// Sets the step from one window to the next.
    pub fn stride(self, stride: impl Into<PerAxis<usize>>) -> Window {
        Window { stride: stride.into(), ..self }
    }

    /// Sets the step between the cells that a window reads.
    pub fn dilation(self, dilation: impl Into<PerAxis<usize>>) -> Window {
        Window { dilation: dilation.into(), ..self }
    }

    /// Sets the padding.
    pub fn padding(self, padding: impl Into<PerAxis<Padding>>) -> Window {
        Window { padding: padding.into(), ..self }
    }

    /// The window along each axis with these extents.
    pub fn along(&self, extents: &[usize]) -> Result<Vec<Sliding>, WindowError> {
        let rank = extents.len();
        let (sizes, paddings) = (positive(&self.size, "size", rank)?, self.padding.expand("padding", rank)?);
        let (strides, dilations) =
            (positive(&self.stride, "stride", rank)?, positive(&self.dilation, "dilation", rank)?);
        let addressable = |cells: &usize| *cells < isize::MAX as usize;
        let sliding = |axis: usize| {
            let (size, stride, dilation) = (sizes[axis], strides[axis], dilations[axis]);
            let span = (size - 1).checked_mul(dilation).filter(addressable)? + 1;
            let padding = paddings[axis].amounts(extents[axis], span, stride);
            addressable(&padding.0.max(padding.1)).then_some(Sliding { size, stride, dilation, padding })
        };
        (0..rank).map(|axis| sliding(axis).ok_or(WindowError::TooLarge)).collect()
    }
}

fn positive(values: &PerAxis<usize>, option: &'static str, rank: usize) -> Result<Axes, WindowError> {
    let values = values.expand(option, rank)?;
    if values.contains(&0) { Err(WindowError::Zero(option)) } else { Ok(values) }
}
