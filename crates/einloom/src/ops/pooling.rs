//! Pooling, over `(batch, channels, spatial...)`.

use einloom_core::{DType, PerAxis, Window};
use einloom_graph::{Binary, Op, Program, WindowAxis};

use super::{Over, index_dtype};
use crate::Tensor;
use crate::error::{OrMisuse, require};

/// Pooling of a tensor of `(batch, channels, spatial...)`, in any number of dimensions.
impl Tensor {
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

    /// The means of as many windows as give these spatial `extents`. As in PyTorch, window `i` of `m` along an extent
    /// of `n` reaches from `i n / m`, rounded down, to `(i + 1) n / m`, rounded up.
    #[track_caller]
    pub fn adaptive_avg_pool(&self, extents: impl Into<PerAxis<usize>>) -> Tensor {
        let (x, dtype) = self.widened();
        x.adaptive_pool("adaptive_avg_pool", Binary::Add, &extents.into()).cast(dtype)
    }

    /// The maxima of the windows of [`adaptive_avg_pool`](Tensor::adaptive_avg_pool). Ties share the gradient.
    #[track_caller]
    pub fn adaptive_max_pool(&self, extents: impl Into<PerAxis<usize>>) -> Tensor {
        self.adaptive_pool("adaptive_max_pool", Binary::Max, &extents.into())
    }

    #[track_caller]
    fn pool(&self, name: &str, function: Binary, window: &Window) -> Tensor {
        let window = [&[WindowAxis::UNIT; 2], &self.slide(name, window)[..]].concat();
        let combiner = Program::combiner(function, self.dtype());
        self.apply(name, Op::ReduceWindow { window, combiner }, &[&self.neutral(function)])
    }

    /// Pools one axis after another. A sum is divided by its window's length.
    #[track_caller]
    fn adaptive_pool(&self, name: &str, function: Binary, extents: &PerAxis<usize>) -> Tensor {
        let spatial = self.spatial_extents(name);
        let extents = extents.expand("output size", spatial.len()).or_misuse(name);
        let fits = !spatial.contains(&0) && !extents.contains(&0);
        require!(name, fits, "cannot pool {} to {extents:?}: no spatial extent may be zero", self.shape());
        let mut pooled = self.clone();
        for (axis, count) in (2..).zip(extents) {
            let (windows, lengths) = pooled.adaptive_windows(axis, count, function);
            pooled = windows.reduce(name, function, &Over::from(axis as isize + 1));
            if function == Binary::Add {
                pooled /= lengths;
            }
        }
        pooled
    }

    /// `axis` as `count` windows by their cells, filled up with what `function` ignores, and the windows' lengths.
    fn adaptive_windows(&self, axis: usize, count: usize, function: Binary) -> (Tensor, Tensor) {
        let (before, extent, after) = (&self.shape()[..axis], self.shape()[axis], &self.shape()[axis + 1..]);
        if extent.is_multiple_of(count) {
            let length = extent / count;
            return (self.reshape([before, &[count, length], after].concat()), self.literal(length as f64));
        }
        let bounds = (0..count).map(|index| (index * extent / count, ((index + 1) * extent).div_ceil(count)));
        let (starts, lengths): (Vec<_>, Vec<_>) =
            bounds.map(|(start, end)| (start as i64, (end - start) as i64)).unzip();
        let cells = Tensor::arange(lengths.iter().copied().fold(0, i64::max) as usize, DType::I64);
        let indices = (Tensor::from(starts).unsqueeze(1) + &cells).minimum(extent as i64 - 1).cast(index_dtype(extent));
        let (lengths, units) = (Tensor::from(lengths), vec![1; after.len()]);
        let aligned = |x: Tensor| x.reshape([x.shape(), &units[..]].concat());
        let inside = aligned(cells.lt(lengths.unsqueeze(1)));
        (inside.select(self.take(&indices.clamped(), axis as isize), self.neutral(function)), aligned(lengths))
    }
}
