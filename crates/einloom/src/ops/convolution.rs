//! Convolution and its transpose, over `(batch, channels, spatial...)`.

use einloom_core::{Padding, PerAxis, Sliding, Window};
use einloom_graph::{Convolution, Op, WindowAxis};

use crate::error::{OrMisuse, misuse, require};
use crate::{Precision, Tensor, backend};

/// How a convolution's filters slide. By default they move one cell at a time, without padding, over every channel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConvOptions {
    stride: PerAxis<usize>,
    dilation: PerAxis<usize>,
    padding: PerAxis<Padding>,
    output_padding: PerAxis<usize>,
    groups: usize,
    precision: Option<Precision>,
}

impl ConvOptions {
    /// The defaults.
    pub fn new() -> ConvOptions {
        ConvOptions {
            stride: 1.into(),
            dilation: 1.into(),
            padding: 0.into(),
            output_padding: 0.into(),
            groups: 1,
            precision: None,
        }
    }

    /// Sets the step from one window to the next.
    pub fn stride(self, stride: impl Into<PerAxis<usize>>) -> ConvOptions {
        ConvOptions { stride: stride.into(), ..self }
    }

    /// Sets the step between the cells that a filter reads.
    pub fn dilation(self, dilation: impl Into<PerAxis<usize>>) -> ConvOptions {
        ConvOptions { dilation: dilation.into(), ..self }
    }

    /// Sets the zeros around the input.
    pub fn padding(self, padding: impl Into<PerAxis<Padding>>) -> ConvOptions {
        ConvOptions { padding: padding.into(), ..self }
    }

    /// Sets the cells that a transposed convolution adds at the high end. With a stride, inputs of several extents
    /// give outputs of the same extent, and this chooses among them.
    pub fn output_padding(self, output_padding: impl Into<PerAxis<usize>>) -> ConvOptions {
        ConvOptions { output_padding: output_padding.into(), ..self }
    }

    /// Cuts the channels and the filters into runs, and shows each run of filters only its own channels.
    pub fn groups(self, groups: usize) -> ConvOptions {
        ConvOptions { groups, ..self }
    }

    /// Sets how much rounding the convolution and its derivatives may add, whatever the setting says.
    pub fn precision(self, precision: Precision) -> ConvOptions {
        ConvOptions { precision: Some(precision), ..self }
    }

    fn op(&self, window: Vec<WindowAxis>, transposed: bool) -> Op {
        let precision = self.precision.unwrap_or_else(backend::precision);
        Op::Convolution(Convolution { window, groups: self.groups, transposed, precision })
    }

    pub(crate) fn group_count(&self) -> usize {
        self.groups
    }

    /// The window of these filters over `input`.
    #[track_caller]
    fn window(&self, name: &str, input: &Tensor, filters: &Tensor) -> Window {
        let (input, filters) = (input.sized(name), filters.sized(name));
        let fits = input.rank() == filters.rank();
        require!(name, fits, "cannot apply filters of {} to {}: the ranks differ", filters.shape(), input.shape());
        let window = Window::new(filters.spatial_extents(name)).padding(self.padding.clone());
        window.stride(self.stride.clone()).dilation(self.dilation.clone())
    }
}

impl Default for ConvOptions {
    fn default() -> ConvOptions {
        ConvOptions::new()
    }
}

/// Convolution of a tensor of `(batch, channels, spatial...)`, with PyTorch's layouts.
impl Tensor {
    /// Correlates with filters of `(outputs, channels / groups, spatial...)`, in any number of dimensions.
    #[track_caller]
    pub fn conv(&self, filters: &Tensor, options: &ConvOptions) -> Tensor {
        if filters.is_open()
            && let Some(channels) = self.known_size(1).and_then(|channels| channels.checked_div(options.groups))
        {
            filters.need("conv", 1, channels);
        }
        let window = self.slide("conv", &options.window("conv", self, filters));
        let plain =
            options.output_padding.expand("output padding", window.len()).or_misuse("conv").iter().all(|&n| n == 0);
        require!("conv", plain, "only `conv_transpose` takes output padding");
        self.product("conv", options.op(window, false), filters)
    }

    /// The transpose of [`conv`](Tensor::conv) with the same filters and options: each element adds its multiple of a
    /// filter to the output. The filters are `(channels, outputs / groups, spatial...)`. Padding cuts cells off the
    /// output, and [`Padding::Same`] cuts as many as leave each extent multiplied by the stride.
    ///
    /// ```
    /// # use einloom::prelude::*;
    /// let (x, filter) = (Tensor::from([1, 10]).reshape([1, 1, 2]), Tensor::from([1, 2, 3]).reshape([1, 1, 3]));
    /// assert_eq!(x.conv_transpose(&filter, &ConvOptions::new().stride(2)).to_vec::<i32>()?, [1, 2, 13, 20, 30]);
    /// # Ok::<(), einloom::Error>(())
    /// ```
    #[track_caller]
    pub fn conv_transpose(&self, filters: &Tensor, options: &ConvOptions) -> Tensor {
        const OP: &str = "conv_transpose";
        filters.pair(OP, 0, self, 1);
        let (window, groups) = (self.spread_out(OP, &options.window(OP, self, filters), options), options.groups);
        let (channels, outputs, spatial) = (filters.size(0), filters.size(1), &filters.shape()[2..]);
        let cannot = format_args!("cannot apply filters of {} to {}", filters.shape(), self.shape());
        require!(OP, channels == self.size(1), "{cannot}: their first extent must be the number of channels");
        require!(
            OP,
            groups > 0 && channels.is_multiple_of(groups),
            "{cannot}: the channels do not make {groups} groups"
        );
        let grouped = filters.reshape([&[groups, channels / groups, outputs], spatial].concat());
        let exchanged = grouped.transpose(1, 2).reshape([&[groups * outputs, channels / groups], spatial].concat());
        let mirrored = exchanged.apply(OP, Op::Reverse((2..self.rank()).collect()), &[]);
        self.product(OP, options.op(window, true), &mirrored)
    }

    /// Along each spatial axis, the window that transposes `window`: its stride becomes holes in the operand.
    #[track_caller]
    fn spread_out(&self, name: &str, window: &Window, options: &ConvOptions) -> Vec<WindowAxis> {
        let extents = self.spatial_extents(name);
        let paddings = options.padding.expand("padding", extents.len()).or_misuse(name);
        let extras = options.output_padding.expand("output padding", extents.len()).or_misuse(name);
        let mut axes = Vec::new();
        for (index, Sliding { size, stride, dilation, .. }) in self.slidings(name, window).into_iter().enumerate() {
            let (reach, extra) = ((size - 1) * dilation, extras[index]);
            let limit = stride.max(dilation);
            require!(name, extra < limit, "the output padding {extra} must be less than the stride or the dilation");
            let (low, high) = paddings[index].amounts(stride, reach + 1, stride);
            let gap = if paddings[index] == Padding::Same { stride.saturating_sub(reach + 1) } else { 0 };
            let [low, high] = [(reach, low), (reach.saturating_add(extra + gap), high)]
                .map(|(added, cut)| isize::try_from(added).unwrap_or(isize::MAX) - cut as isize);
            let axis = WindowAxis { size, stride: 1, low, high, dilation, base_dilation: stride };
            if extents[index] == 0 || axis.positions(extents[index]) == Some(0) {
                misuse(name, format_args!("axis {} of {} gives no output with this padding", index + 2, self.shape()));
            }
            axes.push(axis);
        }
        axes
    }

    #[track_caller]
    pub(super) fn spatial_extents(&self, name: &str) -> &[usize] {
        require!(name, self.rank() > 2, "{} must be (batch, channels, spatial...)", self.shape());
        &self.shape()[2..]
    }

    #[track_caller]
    fn slidings(&self, name: &str, window: &Window) -> Vec<Sliding> {
        let slidings = window.along(self.spatial_extents(name));
        slidings.map_err(|error| format!("{error} for {}", self.shape())).or_misuse(name)
    }

    /// The window along each spatial axis.
    #[track_caller]
    pub(super) fn slide(&self, name: &str, window: &Window) -> Vec<WindowAxis> {
        let (extents, slidings) = (self.spatial_extents(name), self.slidings(name, window));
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
