//! The primitives that copy elements to new places.

use einloom_core::{Array, ArrayType, Axes, Layout, Scalar, Shape};

use super::Allocated;
use super::elements::{Writer, collect, convert, positions, read, walk, zeros};
use super::elementwise::ScalarRegion;
use crate::{Program, scatter_carrier};

pub(super) fn pad(x: &Array, value: Scalar, low: &[isize], interior: &[usize], ty: &ArrayType) -> Allocated {
    let mut result = collect(ty, std::iter::repeat(value))?;
    let mut writer = Writer::new(&mut result)?;
    let strides = ty.shape.strides();
    for (index, element) in x.shape().indices().zip(walk(x)) {
        let offset = |axis: usize| {
            let target = low[axis] as i128 + index[axis] as i128 * (interior[axis] as i128 + 1);
            (0..ty.shape[axis] as i128).contains(&target).then(|| target as usize * strides[axis])
        };
        if let Some(position) = (0..index.len()).map(offset).sum() {
            writer.set(position, element);
        }
    }
    Ok(result)
}

pub(super) fn concatenate(operands: &[Array], axis: usize, ty: &ArrayType) -> Allocated {
    let (mut result, mut layout) = (zeros(ty)?, Layout::row_major(&ty.shape));
    let mut writer = Writer::new(&mut result)?;
    for operand in operands {
        writer.place(operand, &layout);
        layout.offset += operand.shape()[axis] * layout.strides[axis] as usize;
    }
    Ok(result)
}

pub(super) fn gather(x: &Array, starts: &[Array], axes: &[usize], sizes: &Shape, ty: &ArrayType) -> Allocated {
    let mut result = zeros(ty)?;
    if ty.shape.contains(&0) {
        return Ok(result);
    }
    let mut writer = Writer::new(&mut result)?;
    let (mut window, len) = (x.layout().clone(), sizes.numel());
    for (count, corner) in corners(starts, axes, sizes.rank()).enumerate() {
        let clamp = |axis: usize| corner[axis].clamp(0, (x.shape()[axis] - sizes[axis]) as i128) as usize;
        window.offset = x.layout().position(&(0..sizes.rank()).map(clamp).collect::<Axes>());
        for (cell, position) in positions(sizes, &window).enumerate() {
            writer.set(count * len + cell, read(x, position));
        }
    }
    Ok(result)
}

pub(super) fn scatter(mut targets: Vec<Array>, axes: &[usize], combiner: &Program) -> Allocated<Vec<Array>> {
    let rest = targets.split_off(combiner.outputs().len());
    let (starts, updates) = rest.split_at(axes.len());
    let (shape, given) = (targets[0].shape().clone(), updates[0].shape());
    if given.contains(&0) {
        return Ok(targets);
    }
    if let Some((function, dtype)) = scatter_carrier(combiner, targets[0].ty(), updates[0].ty()) {
        let operands = [&[convert(&targets[0], dtype)?], starts, &[convert(&updates[0], dtype)?]].concat();
        let sums = scatter(operands, axes, &Program::combiner(function, dtype))?;
        return Ok(vec![convert(&sums[0], targets[0].dtype())?]);
    }
    let sizes = Shape::from(&given[given.rank() - shape.rank()..]);
    let layout = Layout::row_major(&shape);
    let (mut writers, mut combiner) = (Writer::all(&mut targets)?, ScalarRegion::new(combiner));
    let mut updates: Vec<_> = updates.iter().map(walk).collect();
    for corner in corners(starts, axes, shape.rank()) {
        let fitting = |axis: usize| usize::try_from(corner[axis]).ok().filter(|&at| at <= shape[axis] - sizes[axis]);
        let Some(corner) = (0..shape.rank()).map(fitting).collect::<Option<Axes>>() else {
            updates.iter_mut().for_each(|update| update.take(sizes.numel()).for_each(drop));
            continue;
        };
        for position in positions(&sizes, &layout).map(|cell| cell + layout.position(&corner)) {
            let old = writers.iter().map(|writer| writer.get(position));
            let combined = combiner.call(old.chain(updates.iter_mut().filter_map(Iterator::next)));
            writers.iter_mut().enumerate().for_each(|(which, writer)| writer.set(position, combined.output(which)));
        }
    }
    Ok(targets)
}

/// The first index of each window of a gather or a scatter.
fn corners(starts: &[Array], axes: &[usize], rank: usize) -> impl Iterator<Item = Axes<i128>> {
    let count = starts.first().map_or(1, |start| start.shape().numel());
    let mut starts: Vec<_> = starts.iter().map(walk).collect();
    (0..count).map(move |_| {
        let mut corner = Axes::from_elem(0, rank);
        for (&axis, start) in axes.iter().zip(starts.iter_mut().filter_map(Iterator::next)) {
            corner[axis] = start.to_integer();
        }
        corner
    })
}
