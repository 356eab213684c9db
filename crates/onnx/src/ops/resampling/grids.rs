//! Ops that read images at points which are computed, and that make such points.

use einloom::{Border, ConvOptions, GridSampleOptions, Interpolation, Tensor};

use crate::evaluate::Call;
use crate::fault::require;
use crate::ops::convolution::biased;
use crate::ops::window::{Sliding, spatial};
use crate::ops::{along, wide, widely};

pub(super) fn sample(call: &Call) -> Tensor {
    use {Border::*, Interpolation::*};
    let [x, grid] = call.inputs();
    let modes = [("linear", Linear), ("bilinear", Linear), ("nearest", Nearest), ("cubic", Cubic), ("bicubic", Cubic)];
    let border = call.choice("padding_mode", &[("zeros", Zeros), ("border", Repeat), ("reflection", Reflect)]);
    let options = GridSampleOptions::new(call.choice("mode", &modes)).border(border);
    x.grid_sample(grid, &if call.or("align_corners", false) { options.align_corners() } else { options })
        .cast(x.dtype())
}

pub(super) fn affine(call: &Call) -> Tensor {
    let (matrices, size) = (call.input(0), call.read::<Vec<usize>>(1));
    let rank = size.len().saturating_sub(2);
    let fits = rank > 0 && matrices.has_shape([size[0], rank, rank + 1]);
    require!(fits, "matrices of {} do not suit images of {size:?}", matrices.shape());
    widely(matrices, |matrices| {
        let column = |at| matrices.narrow(2, at, 1).reshape([&[size[0]], &vec![1; rank][..], &[rank]].concat());
        let term = |(axis, &extent): (usize, &usize)| {
            let (cells, extent) = (Tensor::arange(extent, matrices.dtype()), extent as f64);
            let coordinates = match call.or("align_corners", false) {
                true => cells * 2 / (extent - 1.0).max(1.0) - 1,
                false => (cells * 2 + 1) / extent - 1,
            };
            along(&coordinates, axis as isize + 1, rank + 2) * column(rank - 1 - axis)
        };
        size[2..].iter().enumerate().map(term).fold(column(rank), |sum, term| sum + term)
    })
}

/// Samples the cells of each displaced window, which leaves a convolution with filters of one cell.
pub(super) fn deformed_convolution(call: &Call) -> Tensor {
    let [x, filters, offsets] = call.inputs();
    let (sliding, groups) = (Sliding::over(call, x, spatial(filters)), call.or::<usize>("offset_group", 1));
    let (batch, channels, rank) = (x.size(0), x.size(1), sliding.sizes.len());
    require!(groups > 0 && channels.is_multiple_of(groups), "{channels} channels do not make {groups} offset groups");
    let windows = Vec::from_iter(spatial(x).iter().enumerate().map(|(axis, &extent)| sliding.count(axis, extent)));
    let cells: usize = sliding.sizes.iter().product();
    let needed = [&[batch, groups.saturating_mul(cells).saturating_mul(rank)], &windows[..]].concat();
    require!(offsets.has_shape(&needed[..]), "the offsets must be {needed:?}, not {}", offsets.shape());

    let by_group = |inner: &[&[usize]]| [&[batch.saturating_mul(groups)], &inner.concat()[..]].concat();
    let offsets = wide(offsets).reshape(by_group(&[&sliding.sizes, &[rank], &windows]));
    let displaced = |(axis, offsets): (usize, &Tensor)| offsets + sliding.places(axis, &windows).cast(offsets.dtype());
    let coordinates = Vec::from_iter(offsets.unstack(rank as isize + 1).iter().enumerate().map(displaced));
    let options = GridSampleOptions::new(Interpolation::Linear).in_cells();
    widely(x, |x| {
        let images = x.reshape(by_group(&[&[channels / groups], spatial(x)]));
        let mut samples = images.grid_sample(&Tensor::stack(coordinates.iter().rev(), -1), &options);
        if let Some(mask) = call.optional(4) {
            samples *= mask.reshape(by_group(&[&[1], &sliding.sizes, &windows]));
        }
        let columns = samples.reshape([&[batch, channels.saturating_mul(cells)], &windows[..]].concat());
        let filters = filters.reshape([&[filters.size(0), Tensor::INFER], &vec![1; rank][..]].concat());
        biased(columns.conv(&filters, &ConvOptions::new().groups(call.or("group", 1))), call.optional(3))
    })
}
