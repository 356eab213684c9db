//! Convolution and pooling, over `(batch, channels, spatial...)`.

use einloom_core::{Padding, PerAxis, Sliding, Window};
use einloom_graph::{Binary, Op, Program, WindowAxis};

use crate::Tensor;
use crate::error::{OrMisuse, require};

/// How a convolution's filters slide. By default they move one cell at a time, without padding, over every channel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConvOptions {
    /// Its size is the filters' own.
    window: Window,
    groups: usize,
}

impl ConvOptions {
    /// The defaults.
    pub fn new() -> ConvOptions {
        ConvOptions { window: Window::new(1), groups: 1 }
    }

    /// Sets the step from one window to the next.
    pub fn stride(self, stride: impl Into<PerAxis<usize>>) -> ConvOptions {
        ConvOptions { window: self.window.stride(stride), ..self }
    }

    /// Sets the step between the cells that a filter reads.
    pub fn dilation(self, dilation: impl Into<PerAxis<usize>>) -> ConvOptions {
        ConvOptions { window: self.window.dilation(dilation), ..self }
    }

    /// Sets the zeros around the input.
    pub fn padding(self, padding: impl Into<PerAxis<Padding>>) -> ConvOptions {
        ConvOptions { window: self.window.padding(padding), ..self }
    }

    /// Cuts the channels and the filters into runs, and shows each run of filters only its own channels.
    pub fn groups(self, groups: usize) -> ConvOptions {
        ConvOptions { groups, ..self }
    }

    pub(crate) fn group_count(&self) -> usize {
        self.groups
    }
}

impl Default for ConvOptions {
    fn default() -> ConvOptions {
        ConvOptions::new()
    }
}

/// Sliding windows, over a tensor of `(batch, channels, spatial...)`.
impl Tensor {
    /// Correlates with filters of `(outputs, channels / groups, spatial...)`, in any number of dimensions.
    #[track_caller]
    pub fn conv(&self, filters: &Tensor, options: &ConvOptions) -> Tensor {
        let fits = self.rank() == filters.rank();
        require!("conv", fits, "cannot apply filters of {} to {}: the ranks differ", filters.shape(), self.shape());
        let window = options.window.clone().size(filters.shape().get(2..).unwrap_or_default());
        self.product("conv", Op::Convolution { window: self.slide("conv", &window), groups: options.groups }, filters)
    }

    /// The greatest element of each window, padding aside. The gradient goes to the first of equals.
    #[track_caller]
    pub fn max_pool(&self, window: &Window) -> Tensor {
        self.pool("max_pool", Binary::Max, window)
    }

    /// The mean of each window, in which padding does not count.
    #[track_caller]
    pub fn avg_pool(&self, window: &Window) -> Tensor {
        let (x, dtype) = self.widened();
        let (sums, axes) = (x.pool("avg_pool", Binary::Add, window), x.slide("avg_pool", window));
        let counts = if axes.iter().all(|axis| axis.low == 0 && axis.high == 0) {
            x.literal(axes.iter().map(|axis| axis.size as f64).product())
        } else {
            x.literal(1.0).broadcast_to([&[1, 1], &x.shape()[2..]].concat()).pool("avg_pool", Binary::Add, window)
        };
        (sums / counts).cast(dtype)
    }

    #[track_caller]
    fn pool(&self, name: &str, function: Binary, window: &Window) -> Tensor {
        let window = [&[WindowAxis::UNIT; 2], &self.slide(name, window)[..]].concat();
        let combiner = Program::combiner(function, self.dtype());
        self.apply(name, Op::ReduceWindow { window, combiner }, &[&self.neutral(function)])
    }

    /// The window along each spatial axis.
    #[track_caller]
    fn slide(&self, name: &str, window: &Window) -> Vec<WindowAxis> {
        require!(name, self.rank() > 2, "{} must be (batch, channels, spatial...)", self.shape());
        let extents = &self.shape()[2..];
        let slidings = window.along(extents).map_err(|error| format!("{error} for {}", self.shape())).or_misuse(name);
        let mut axes = Vec::new();
        for (Sliding { size, stride, dilation, padding: (low, high), .. }, &extent) in slidings.into_iter().zip(extents)
        {
            let axis = WindowAxis { size, stride, low: low as isize, high: high as isize, dilation, base_dilation: 1 };
            let fits = extent == 0 || axis.positions(extent) != Some(0);
            require!(name, fits, "a window of {size} does not fit along an extent of {extent} in {}", self.shape());
            axes.push(axis);
        }
        axes
    }
}
