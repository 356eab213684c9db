//! `RoiAlign` and `MaxRoiPool`, which cut boxes into bins. As in PyTorch, the boxes get no gradient.

use einloom::{DType, Tensor};

use super::bins::{Boxes, Fold, Taps, pool, with_room};
use crate::evaluate::Call;
use crate::fault::require;
use crate::ops::wide;

/// Samples lie nearly a cell apart wherever there are many, so this many more than an axis has cells cover it and
/// reach outside at both ends.
const OVERHANG: usize = 7;

/// The images, with their channels last so that a tap reads them in a run, and their height and width.
fn images(call: &Call) -> (Tensor, [usize; 2]) {
    let x = call.input(0);
    require!(x.rank() == 4 && x.dtype().is_float(), "{} must be floats of (batch, channels, height, width)", x.ty());
    (wide(x).moveaxis(1, -1), [x.size(2), x.size(3)])
}

/// The first and the last corner of each box, as a row and a column. They are the last of its `width` numbers.
fn corners(call: &Call, width: usize) -> [Tensor; 2] {
    let boxes = call.input(1);
    require!(boxes.rank() == 2 && boxes.size(1) == width, "the boxes must be (count, {width}), not {}", boxes.shape());
    let scaled = wide(&boxes.detach()).slice(1, -4..) * call.or("spatial_scale", 1.0);
    scaled.chunk(1).map(|corner| corner.flip(1))
}

/// Boxes of these `sizes`, cut into so many bins along each axis.
fn binned(images: &Tensor, starts: Tensor, sizes: &Tensor, counts: [usize; 2]) -> Boxes {
    require!(!counts.contains(&0), "a box cannot be cut into {counts:?} bins");
    require!(images.has_shape([sizes.size(0)]), "{} boxes cannot be in the images {}", sizes.size(0), images.shape());
    Boxes { images: images.clone(), starts, bins: sizes / Tensor::from(counts.map(|count| count as f32)) }
}

pub(super) fn align(call: &Call) -> Tensor {
    let ((x, extents), [first, last]) = (images(call), corners(call, 4));
    let fold = call.choice("mode", &[("avg", Fold::Sum), ("max", Fold::Max)]);
    let counts = ["output_height", "output_width"].map(|name| call.or(name, 1));
    let mut modes = [("half_pixel", true), ("output_half_pixel", false)];
    modes.rotate_left(usize::from(call.opset() < 16));
    let boxes = if call.choice("coordinate_transformation_mode", &modes) {
        let (first, last) = (first - 0.5, last - 0.5);
        binned(call.input(2), first.clone(), &(last - first), counts)
    } else {
        binned(call.input(2), first.clone(), &(last - first).maximum(1), counts)
    };
    let ratio = Some(call.or::<usize>("sampling_ratio", 0)).filter(|&ratio| ratio > 0);
    let aligned = |boxes: &Boxes, room: usize| {
        let taps = |axis: usize| {
            let room = ratio.unwrap_or(room.min(extents[axis] + OVERHANG));
            Sampling { bins: counts[axis], extent: extents[axis], ratio, room, fold }.taps(boxes.along(axis))
        };
        pool(&x, boxes, [0, 1].map(taps), fold)
    };
    let pooled = match ratio {
        Some(ratio) => aligned(&boxes, ratio),
        None => with_room(&boxes, 0.0, extents[0].max(extents[1]) + OVERHANG, aligned),
    };
    pooled.cast(call.input(0).dtype())
}

/// How `RoiAlign` samples one axis.
struct Sampling {
    bins: usize,
    extent: usize,
    /// The samples of each bin. Without it, there is one for each cell that the bin spans.
    ratio: Option<usize>,
    /// How many of them are taken.
    room: usize,
    fold: Fold,
}

impl Sampling {
    /// Two taps for each sample, which interpolate linearly.
    fn taps(&self, [start, bin]: [Tensor; 2]) -> Taps {
        let (dtype, extent, room) = (bin.dtype(), self.extent as f64, self.room as f64);
        let count = self.ratio.map_or_else(|| bin.ceil(), |ratio| bin.full_like(ratio as f64));
        let starts = start + Tensor::arange(self.bins, dtype).unsqueeze(1) * &bin;
        let mut samples = Tensor::arange(self.room, dtype).repeat(2, 0).unsqueeze([0, 1]);
        if self.ratio.is_none() {
            // Only a bin that is larger than the image lacks room. It skips samples that lie before the image.
            let skipped = (((-1 - &starts) * &count / &bin).floor() - 2).clamp(0, &count - room);
            samples += count.gt(room).select(skipped, 0);
        }
        let positions = starts + (&samples + 0.5) * bin / &count;
        let is_inside = positions.ge(-1) & positions.le(extent);
        let positions = positions.clamp(0, extent - 1.0);
        let cells = positions.floor() + Tensor::arange(2, dtype).tile(&[self.room]);
        let weights = is_inside.select(1 - (positions - &cells).abs(), 0);
        let weights = if self.fold == Fold::Sum { weights / count.maximum(1) } else { weights };
        Taps { cells, weights, is_used: samples.lt(count) }
    }
}

pub(super) fn max_pool(call: &Call) -> Tensor {
    let ((x, extents), counts) = (images(call), call.required::<[usize; 2]>("pooled_shape"));
    let [first, last] = corners(call, 5).map(|corner| (corner.abs() + 0.5).floor().copysign(corner));
    let images = call.input(1).narrow(1, 0, 1).squeeze(1).cast(DType::I32);
    let boxes = binned(&images, first.clone(), &(last - first + 1).maximum(1), counts);
    // Rounding both ends of a bin outwards adds less than two cells.
    let pooled = with_room(&boxes, 2.0, extents[0].max(extents[1]), |boxes, room| {
        let taps = |axis: usize| {
            let ([start, bin], extent) = (boxes.along(axis), extents[axis]);
            let bins = Tensor::arange(counts[axis], bin.dtype()).unsqueeze(1);
            let low = ((&bins * &bin).floor() + &start).maximum(0);
            let high = (((bins + 1) * &bin).ceil() + start).minimum(extent as f64);
            let cells = low + Tensor::arange(room.min(extent), bin.dtype());
            Taps { is_used: cells.lt(high), weights: bin.ones_like(), cells }
        };
        pool(&x, boxes, [0, 1].map(taps), Fold::Max)
    });
    pooled.cast(call.input(0).dtype())
}
