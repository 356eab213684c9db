//! An index, resolved against a tensor: a window of it for each position of the index tensors.

use einloom_core::{Axes, DType, Scalar, Shape};
use einloom_graph::{Op, Region};

use super::index::{Entry, Index, Run};
use super::indices::{Outside, clamp};
use super::{AsIndices, Indices, index_dtype};
use crate::Tensor;
use crate::error::{OrMisuse, misuse, require};

/// What is selected of a tensor. Its *windows* have the batch's axes and then one for each of the tensor's, as those
/// of a gather or a scatter do; its [`shape`](Selection::shape) is what the user sees.
pub(super) struct Selection<'a> {
    op: &'a str,
    tensor: &'a Tensor,
    /// One for each axis of the tensor.
    picks: Vec<Pick>,
    /// The shape that the index tensors broadcast to.
    batch: Shape,
    /// The other extents that the user sees: those of slices and new axes.
    sliced: Axes,
    /// How many of those come before the batch.
    batch_at: usize,
}

enum Pick {
    Run(Run),
    Gathered { starts: Indices, len: usize },
}

impl<'a> Selection<'a> {
    #[track_caller]
    pub(super) fn new(op: &'a str, tensor: &'a Tensor, index: &Index) -> Selection<'a> {
        let mut selection =
            Selection { op, tensor, picks: Vec::new(), batch: Shape::scalar(), sliced: Axes::new(), batch_at: 0 };
        let whole = index.unmentioned_axes(op, tensor);
        // NumPy's rule: the batch stands where the advanced entries do if they are adjacent, and otherwise first.
        let (mut groups, mut follows_advanced) = (0, false);
        for entry in &index.0 {
            let advanced = matches!(entry, Entry::Position(_) | Entry::Tensor(_));
            if advanced && !follows_advanced {
                groups += 1;
                selection.batch_at = if groups == 1 { selection.sliced.len() } else { 0 };
            }
            follows_advanced = advanced;
            selection.push(entry, whole);
        }
        selection.push_whole(tensor.rank() - selection.picks.len());
        selection
    }

    /// The shape of what is selected.
    pub(super) fn shape(&self) -> Shape {
        let (before, after) = self.sliced.split_at(self.batch_at);
        [before, &self.batch, after].concat().into()
    }

    /// Whether an element may be selected more than once.
    pub(super) fn may_repeat(&self) -> bool {
        self.batch.iter().any(|&extent| extent > 1)
    }

    /// The selected elements, for a caller who reads each of them.
    #[track_caller]
    pub(super) fn picked(&self) -> Tensor {
        for starts in self.gathered() {
            starts.require_readable(self.op);
        }
        self.read()
    }

    /// Whether a write has no effect, since it selects nothing, or may skip all that it does.
    pub(super) fn is_void(&self) -> bool {
        let skips = || self.gathered().any(|starts| starts.outside == Outside::Skip);
        self.shape().contains(&0) || self.tensor.numel() == 0 && skips()
    }

    /// The selected elements. One that a write would skip is some other.
    #[track_caller]
    pub(super) fn read(&self) -> Tensor {
        let (op, shape) = (self.op, self.shape());
        self.tensor.ty().with_shape(&shape).checked_bytes().or_misuse(op);
        if shape.contains(&0) {
            return Tensor::zeros(shape, self.tensor.dtype());
        }
        let mut windows = self.flipped(self.cropped());
        let (mut axes, mut starts) = (Axes::new(), Vec::new());
        for (axis, pick) in self.picks.iter().enumerate() {
            if let Pick::Gathered { starts: along, .. } = pick {
                require!(op, windows.shape()[axis] > 0, "axis {axis} of {} has nothing to take", self.tensor.shape());
                axes.push(axis);
                starts.push(along.tensor.broadcast_to(&self.batch));
            }
        }
        if !axes.is_empty() {
            windows = windows.apply(op, Op::Gather { axes, sizes: self.sizes() }, &Vec::from_iter(&starts));
        }
        rotate_axes(&windows.reshape([&self.batch[..], &self.sliced].concat()), self.batch.rank(), self.batch_at)
    }

    /// The tensor with `values`, of the selection's shape, combined into the selected elements.
    #[track_caller]
    pub(super) fn write(&self, values: &Tensor, combiner: Region) -> Tensor {
        if self.is_void() {
            return self.tensor.clone();
        }
        require!(self.op, self.tensor.numel() > 0, "{} has no element to update", self.tensor.shape());
        let windows = rotate_axes(values, self.batch_at, self.batch.rank());
        let mut windows = self.flipped(windows.reshape([&self.batch[..], &self.sizes()].concat()));

        // A window has no stride, so each strided run becomes one more axis of the batch.
        let strided = |pick: &Pick| matches!(pick, Pick::Run(run) if run.stride > 1);
        let mut batch = self.batch.to_vec();
        let (mut axes, mut starts) = (Axes::new(), Vec::<Tensor>::new());
        for (axis, pick) in self.picks.iter().enumerate().filter(|(_, pick)| !strided(pick)) {
            let extent = self.tensor.shape()[axis];
            starts.push(match pick {
                Pick::Run(run) if run.len == extent => continue,
                Pick::Run(run) => position(run.first, extent),
                Pick::Gathered { starts: Indices { tensor, outside: Outside::Clamp }, len } => {
                    clamp(tensor, 0..=(extent - len) as i64)
                }
                Pick::Gathered { starts, .. } => starts.tensor.clone(),
            });
            axes.push(axis);
        }
        for (axis, pick) in self.picks.iter().enumerate() {
            let (Pick::Run(run), true) = (pick, strided(pick)) else { continue };
            let (extent, end) = (self.tensor.shape()[axis], batch.len());
            windows = windows.unsqueeze(end as isize).transpose(end as isize, (end + 1 + axis) as isize);
            batch.push(run.len);
            starts = Vec::from_iter(starts.iter().map(|start| start.unsqueeze(-1)));
            let steps = Tensor::arange(run.len, index_dtype(extent)) * position(run.stride, extent);
            starts.push(steps + position(run.first, extent));
            axes.push(axis);
        }
        if axes.is_empty() {
            windows = windows.reshape(self.tensor.shape());
        }
        let starts = Vec::from_iter(starts.iter().map(|start| start.broadcast_to(&batch[..])));
        self.tensor.apply(self.op, Op::Scatter { axes, combiner }, &Vec::from_iter(starts.iter().chain([&windows])))
    }

    /// Whether every element is selected once, in order.
    pub(super) fn is_everything(&self) -> bool {
        let whole = |(pick, &extent): (&Pick, _)| matches!(pick, Pick::Run(run) if *run == Run::dense(0, extent));
        self.batch.is_empty() && self.picks.iter().zip(self.tensor.shape().iter()).all(whole)
    }

    /// The extents of one window.
    pub(super) fn sizes(&self) -> Shape {
        self.picks.iter().map(|(Pick::Run(Run { len, .. }) | Pick::Gathered { len, .. })| *len).collect()
    }

    fn gathered(&self) -> impl Iterator<Item = &Indices> {
        self.picks.iter().filter_map(|pick| if let Pick::Gathered { starts, .. } = pick { Some(starts) } else { None })
    }

    #[track_caller]
    fn push(&mut self, entry: &Entry, whole: usize) {
        let (op, axis, shape) = (self.op, self.picks.len(), self.tensor.shape());
        match entry {
            Entry::NewAxis => self.sliced.push(1),
            Entry::Ellipsis => self.push_whole(whole),
            Entry::Slice(slice) => self.push_run(slice.along(shape[axis])),
            &Entry::Position(given) => {
                let extent = shape[axis] as i128;
                require!(op, (-extent..extent).contains(&given), "{given} is outside axis {axis} of {shape}");
                self.picks.push(Pick::Run(Run::dense(given.rem_euclid(extent) as usize, 1)));
            }
            &Entry::Span { ref start, len } => {
                self.picks.push(Pick::Gathered { starts: self.tensor.starts(op, start, axis, len), len });
                self.sliced.push(len);
            }
            Entry::Tensor(Indices { tensor: mask, .. }) if mask.dtype() == DType::Bool => {
                self.tensor.check_mask(op, mask, axis);
                let (count, coordinates) = where_true(op, mask);
                self.widen_batch(&[count].into());
                self.picks
                    .extend(coordinates.iter().map(|starts| Pick::Gathered { starts: starts.to_indices(), len: 1 }));
            }
            Entry::Tensor(indices) => {
                self.picks.push(Pick::Gathered { starts: self.tensor.starts(op, indices, axis, 1), len: 1 });
                self.widen_batch(indices.tensor.shape());
            }
        }
    }

    fn push_run(&mut self, run: Run) {
        self.picks.push(Pick::Run(run));
        self.sliced.push(run.len);
    }

    fn push_whole(&mut self, axes: usize) {
        (0..axes).for_each(|_| self.push_run(Run::dense(0, self.tensor.shape()[self.picks.len()])));
    }

    #[track_caller]
    fn widen_batch(&mut self, shape: &Shape) {
        match self.batch.broadcast(shape) {
            Ok(batch) => self.batch = batch,
            Err(_) => misuse(self.op, format_args!("indices of {} and {shape} do not broadcast together", self.batch)),
        }
    }

    /// The tensor, cut to its runs.
    fn cropped(&self) -> Tensor {
        let run = |(pick, &extent): (&Pick, _)| if let Pick::Run(run) = pick { *run } else { Run::dense(0, extent) };
        let runs: Axes<Run> = self.picks.iter().zip(self.tensor.shape().iter()).map(run).collect();
        if runs.iter().map(|run| &run.len).eq(self.tensor.shape().iter()) {
            return self.tensor.clone();
        }
        let each = |field: fn(&Run) -> usize| runs.iter().map(field).collect();
        let slice =
            Op::Slice { start: each(|run| run.first), limit: each(|run| run.limit()), stride: each(|run| run.stride) };
        self.tensor.apply(self.op, slice, &[])
    }

    /// Turns round those of the last axes whose runs are reversed.
    fn flipped(&self, windows: Tensor) -> Tensor {
        let axes = (windows.rank() - self.picks.len()..).zip(&self.picks);
        let reversed: Axes =
            axes.filter(|(_, pick)| matches!(pick, Pick::Run(run) if run.reversed)).map(|(axis, _)| axis).collect();
        if reversed.is_empty() { windows } else { windows.apply(self.op, Op::Reverse(reversed), &[]) }
    }
}

impl Entry {
    /// How many of the tensor's axes this applies to, unless it is an ellipsis.
    pub(super) fn axes(&self) -> usize {
        match self {
            Entry::NewAxis | Entry::Ellipsis => 0,
            Entry::Tensor(Indices { tensor: mask, .. }) if mask.dtype() == DType::Bool => mask.rank(),
            _ => 1,
        }
    }
}

impl Index {
    /// How many axes of `tensor` an ellipsis stands for.
    #[track_caller]
    pub(super) fn unmentioned_axes(&self, op: &str, tensor: &Tensor) -> usize {
        let ellipses = self.0.iter().filter(|entry| matches!(entry, Entry::Ellipsis)).count();
        require!(op, ellipses <= 1, "an index may hold only one ellipsis");
        let mentioned: usize = self.0.iter().map(Entry::axes).sum();
        require!(op, mentioned <= tensor.rank(), "an index of {mentioned} axes is too long for {}", tensor.shape());
        tensor.rank() - mentioned
    }
}

impl Tensor {
    #[track_caller]
    pub(super) fn check_mask(&self, op: &str, mask: &Tensor, axis: usize) {
        let fits = self.shape()[axis..].starts_with(mask.shape());
        require!(op, fits, "a mask of {} does not match {} from axis {axis} on", mask.shape(), self.shape());
    }
}

/// How many elements of `mask` are true, and their indices along each axis.
#[track_caller]
fn where_true(op: &str, mask: &Tensor) -> (usize, Vec<Tensor>) {
    let advice = |error| {
        format!(
            "the shape of what a mask selects depends on its values. Keep the shape with `mask.select(x, other)` or \
             `x.at(mask).set(scalar)`, or index outside the transform ({error})"
        )
    };
    let mask = mask.untraced();
    mask.evaluate().map_err(advice).or_misuse(op);
    // One more axis gives even a scalar something to count along.
    let mut indices = mask.unsqueeze(0).nonzero().or_misuse(op);
    (indices.remove(0).numel(), indices)
}

/// A position along an axis, as an argument of the program, so that a loop over positions compiles once.
fn position(position: usize, extent: usize) -> Tensor {
    Tensor::from_array(Scalar::from_integer(index_dtype(extent), position as i128).into())
}

/// Exchanges the first `leading` axes, as a block, with the `following` ones.
fn rotate_axes(tensor: &Tensor, leading: usize, following: usize) -> Tensor {
    if leading == 0 || following == 0 {
        return tensor.clone();
    }
    let mut order: Axes = (0..tensor.rank()).collect();
    order[..leading + following].rotate_left(leading);
    tensor.apply("index", Op::Transpose(order), &[])
}
