//! Shapes, and the ops that only rearrange elements.

use einloom::{Shape, Tensor};

use super::{Nature, Op, axes_from};
use crate::evaluate::Call;
use crate::fault::{refuse, require};

pub(super) const OPS: &[Op] = &[
    Op::one("Shape", shape).that(Nature::Measures),
    Op::one("Size", |call| Tensor::scalar(call.input(0).numel() as i64)).that(Nature::Measures),
    Op::one("Reshape", reshape).reading(&[1]).since(5),
    Op::one("Flatten", |call| as_matrix(call.input(0), call.or("axis", 1))),
    Op::one("Squeeze", squeeze).reading(&[1]),
    Op::one("Unsqueeze", unsqueeze).reading(&[1]),
    Op::one("Transpose", transpose),
    Op::one("Expand", expand).reading(&[1]),
    Op::one("Tile", tile).reading(&[1]).since(6),
    Op::one("DepthToSpace", |call| in_blocks(call, |deep, wide| format!("{deep} -> {wide}"))),
    Op::one("SpaceToDepth", |call| in_blocks(call, |deep, wide| format!("{wide} -> {deep}"))),
];

fn shape(call: &Call) -> Tensor {
    let (shape, rank) = (call.input(0).shape(), call.input(0).rank() as isize);
    let bound = |name, default| {
        let given: isize = call.or(name, default);
        (if given < 0 { given + rank } else { given }).clamp(0, rank) as usize
    };
    let extents = shape.get(bound("start", 0)..bound("end", rank)).unwrap_or_default();
    Vec::from_iter(extents.iter().map(|&extent| extent as i64)).into()
}

fn reshape(call: &Call) -> Tensor {
    let (x, asked) = (call.input(0), call.read::<Vec<i64>>(1));
    let extent = |(axis, &extent): (usize, &i64)| match extent {
        -1 => Some(Tensor::INFER),
        0 if !call.or("allowzero", false) => x.shape().get(axis).copied(),
        _ => extent.try_into().ok(),
    };
    let shape = asked.iter().enumerate().map(extent).collect::<Option<Shape>>();
    x.reshape(shape.unwrap_or_else(|| refuse!("cannot reshape {} to {asked:?}", x.shape())))
}

/// The axes before `axis` as rows, and the rest as columns.
pub(super) fn as_matrix(x: &Tensor, axis: isize) -> Tensor {
    let rank = x.rank() as isize;
    require!((-rank..=rank).contains(&axis), "axis {axis} is out of range for {}", x.shape());
    let (rows, columns) = x.shape().split_at(if axis < 0 { axis + rank } else { axis } as usize);
    x.reshape([rows.iter().product(), columns.iter().product()])
}

fn squeeze(call: &Call) -> Tensor {
    let x = call.input(0);
    let units = || axes_from(0, x).into_iter().filter(|&axis| x.size(axis) == 1).collect();
    x.squeeze(&call.setting::<Vec<isize>>("axes", 1).filter(|axes| !axes.is_empty()).unwrap_or_else(units)[..])
}

fn unsqueeze(call: &Call) -> Tensor {
    call.input(0).unsqueeze(&call.get::<Vec<isize>>("axes").unwrap_or_else(|| call.read(1))[..])
}

fn transpose(call: &Call) -> Tensor {
    let x = call.input(0);
    x.permute(&call.get::<Vec<isize>>("perm").unwrap_or_else(|| axes_from(0, x).into_iter().rev().collect()))
}

fn expand(call: &Call) -> Tensor {
    let (x, asked) = (call.input(0), Shape::from(call.read::<Vec<usize>>(1)));
    x.broadcast_to(x.shape().broadcast(&asked).unwrap_or_else(|cause| refuse!("{cause}")))
}

fn tile(call: &Call) -> Tensor {
    let (x, times) = (call.input(0), call.read::<Vec<usize>>(1));
    require!(times.len() == x.rank(), "{times:?} has no count for each axis of {}", x.shape());
    x.tile(&times)
}

/// Moves square blocks between the channels and the image, by the `pattern` of the two layouts.
fn in_blocks(call: &Call, pattern: fn(&str, &str) -> String) -> Tensor {
    let deep = call.choice("mode", &[("DCR", "n (i j c) h w"), ("CRD", "n (c i j) h w")]);
    let size = call.required("blocksize");
    call.input(0).rearrange(&pattern(deep, "n c (h i) (w j)"), &[("i", size), ("j", size)])
}
