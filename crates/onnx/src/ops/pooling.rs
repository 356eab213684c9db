//! Pools, and putting their cells back.

use einloom::{DType, Tensor, keep, linalg};

use super::window::{Sliding, spatial};
use super::{Op, axes_from, widely};
use crate::evaluate::Call;
use crate::fault::require;

pub(super) const OPS: &[Op] = &[
    Op::many("MaxPool", max_pool),
    Op::one("AveragePool", |call| average_pool(call, call.input(0))),
    Op::one("LpPool", norm_pool).since(2),
    Op::one("GlobalAveragePool", |call| call.input(0).mean(keep(&axes_from(2, call.input(0))[..]))),
    Op::one("GlobalMaxPool", |call| call.input(0).max(keep(&axes_from(2, call.input(0))[..]))),
    Op::one("GlobalLpPool", global_norm).since(2),
    Op::one("MaxUnpool", unpool).reading(&[2]),
    Op::one("Col2Im", fold_columns).reading(&[1, 2]),
];

/// The node's window, and the cells past its pads that `ceil_mode` lets the last window reach along each axis.
fn sliding(call: &Call, x: &Tensor) -> (Sliding, Vec<usize>) {
    let sliding = Sliding::over(call, x, &call.required::<Vec<usize>>("kernel_shape"));
    let overhang = |(axis, &extent): (usize, &usize)| {
        let ((low, high), stride, span) = (sliding.pads[axis], sliding.strides[axis], sliding.span(axis));
        let last = (low + extent + high).saturating_sub(span).next_multiple_of(stride);
        // No window starts in the padding at the end.
        let counts = call.or("ceil_mode", false) && last < low + extent;
        if counts { (last + span).saturating_sub(low + extent + high) } else { 0 }
    };
    let overhangs = spatial(x).iter().enumerate().map(overhang).collect();
    (sliding, overhangs)
}

fn extended(mut sliding: Sliding, overhangs: &[usize]) -> Sliding {
    sliding.pads.iter_mut().zip(overhangs).for_each(|((_, high), overhang)| *high += overhang);
    sliding
}

pub(super) fn average_pool(call: &Call, x: &Tensor) -> Tensor {
    let (mut sliding, overhangs) = sliding(call, x);
    let mut x = x.clone();
    if call.or("count_include_pad", false) {
        x = x.pad(&sliding.pads, 0);
        sliding.pads.fill((0, 0));
    }
    x.avg_pool(&extended(sliding, &overhangs).window())
}

fn norm_pool(call: &Call) -> Tensor {
    let ((sliding, overhangs), order) = (sliding(call, call.input(0)), call.or("p", 2.0));
    let sliding = extended(sliding, &overhangs);
    widely(call.input(0), |x| {
        let powers = x.abs().pow(order).pad(&sliding.pads, 0);
        let cells: f64 = sliding.sizes.iter().map(|&size| size as f64).product();
        let sums = powers.avg_pool(&sliding.window().padding(0)) * cells;
        // A root has no derivative at zero.
        sums.eq(0).select(0, sums.eq(0).select(1, &sums).pow(1.0 / order))
    })
}

fn global_norm(call: &Call) -> Tensor {
    widely(call.input(0), |x| linalg::vector_norm(x, call.or("p", 2.0), keep(&axes_from(2, x)[..])))
}

fn max_pool(call: &Call) -> Vec<Tensor> {
    let (x, (sliding, overhangs)) = (call.input(0), sliding(call, call.input(0)));
    let sliding = extended(sliding, &overhangs);
    let greatest = x.max_pool(&sliding.window());
    if !call.wants(1) {
        return vec![greatest];
    }
    let places = Places::of(&sliding, spatial(x), spatial(&greatest));
    let (cells, planes) = (spatial(x).iter().product::<usize>(), x.size(0) * x.size(1));
    let windows = x.flatten(2).take(&places.flat.clamped(), 2);
    let wins = (windows.eq(greatest.flatten(2).unsqueeze(2)) | windows.is_nan()) & places.is_inside;
    let mut winner = wins.select(places.flat, i64::MAX).min(2);
    if call.or("storage_order", false) {
        let extents = Vec::from_iter(spatial(x).iter().rev().copied());
        let by_columns = Tensor::arange(cells, DType::I64).reshape(extents);
        winner =
            by_columns.permute(&Vec::from_iter((0..x.rank() as isize - 2).rev())).flatten(0).take(&winner.clamped(), 0);
    }
    let starts = Tensor::arange(planes, DType::I64).reshape([x.size(0), x.size(1), 1]) * cells as i64;
    vec![greatest.clone(), (starts + winner).reshape(greatest.shape())]
}

/// Where in a flattened image each cell of each window lies: `(cells of a window, windows)`.
struct Places {
    flat: Tensor,
    is_inside: Tensor,
}

impl Places {
    fn of(sliding: &Sliding, extents: &[usize], windows: &[usize]) -> Places {
        let (mut flat, mut is_inside) = (Tensor::scalar(0_i64), Tensor::scalar(true));
        for (axis, &extent) in extents.iter().enumerate() {
            let place = sliding.places(axis, windows);
            is_inside = is_inside & place.ge(0) & place.lt(extent as i64);
            flat = flat * extent as i64 + place;
        }
        let shape = [sliding.sizes.iter().product(), windows.iter().product()];
        Places { flat: flat.reshape(shape), is_inside: is_inside.reshape(shape) }
    }
}

fn unpool(call: &Call) -> Tensor {
    let [x, places] = call.inputs();
    let sliding = Sliding::over(call, x, &call.required::<Vec<usize>>("kernel_shape"));
    let extent = |(axis, &count): (usize, &usize)| {
        let (low, high) = sliding.pads[axis];
        (count.saturating_sub(1) * sliding.strides[axis] + sliding.sizes[axis]).saturating_sub(low + high)
    };
    let natural = [&x.shape()[..2], &Vec::from_iter(spatial(x).iter().enumerate().map(extent))].concat();
    let zeros = Tensor::zeros(call.read_optional::<Vec<usize>>(2).unwrap_or(natural), x.dtype());
    zeros.flatten(0).at(places).set(x).reshape(zeros.shape())
}

/// Adds each window's cells to their places in an image.
fn fold_columns(call: &Call) -> Tensor {
    let (x, extents, sizes) = (call.input(0), call.read::<Vec<usize>>(1), call.read::<Vec<usize>>(2));
    require!(extents.len() == sizes.len() && x.rank() == 3, "blocks of {sizes:?} do not suit an image of {extents:?}");
    let sliding = Sliding::stated(call, &sizes);
    let count = |(axis, &extent): (usize, &usize)| sliding.count(axis, extent);
    let places = Places::of(&sliding, &extents, &Vec::from_iter(extents.iter().enumerate().map(count)));
    let columns = x.reshape([&[x.size(0), Tensor::INFER], &places.flat.shape()[..]].concat());
    let image = Tensor::zeros([&columns.shape()[..2], &extents].concat(), x.dtype());
    let places = places.is_inside.select(places.flat, i64::MAX).skipping();
    image.flatten(2).at(einloom::ix![.., .., places]).add(columns).reshape(image.shape())
}
