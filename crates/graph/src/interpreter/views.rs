//! The primitives that only change a layout.

use einloom_core::{Array, Axes, Layout, Shape};

use super::Allocated;

pub(super) fn broadcast(x: &Array, shape: &Shape, axes: &[usize]) -> Array {
    let mut strides = Axes::from_elem(0, shape.rank());
    for (own, &axis) in axes.iter().enumerate().filter(|&(own, _)| x.shape()[own] != 1) {
        strides[axis] = x.layout().strides[own];
    }
    x.view(shape.clone(), Layout { strides, offset: x.layout().offset })
}

pub(crate) fn transpose(x: &Array, permutation: &[usize]) -> Array {
    let strides = permutation.iter().map(|&axis| x.layout().strides[axis]).collect();
    x.view(permutation.iter().map(|&axis| x.shape()[axis]).collect(), Layout { strides, offset: x.layout().offset })
}

/// Exchanges two axes.
pub(crate) fn swap(x: &Array, first: usize, second: usize) -> Array {
    let mut permutation: Axes = (0..x.shape().rank()).collect();
    permutation.swap(first, second);
    transpose(x, &permutation)
}

pub(crate) fn reverse(x: &Array, axes: &[usize]) -> Array {
    let mut layout = x.layout().clone();
    for &axis in axes.iter().filter(|&&axis| x.shape()[axis] > 1) {
        layout.offset = layout.offset.wrapping_add_signed((x.shape()[axis] - 1) as isize * layout.strides[axis]);
        layout.strides[axis] *= -1;
    }
    x.view(x.shape().clone(), layout)
}

pub(crate) fn slice(x: &Array, start: &[usize], step: &[usize], shape: &Shape) -> Array {
    x.view(shape.clone(), sliced(x.layout(), start, step, shape))
}

/// The layout of `shape` elements, taken in steps from `start`.
pub(super) fn sliced(layout: &Layout, start: &[usize], step: &[usize], shape: &Shape) -> Layout {
    // A step that is never taken may be large enough to overflow.
    let stride = |axis: usize| layout.strides[axis] * if shape[axis] > 1 { step[axis] as isize } else { 1 };
    let offset = if shape.contains(&0) { 0 } else { layout.position(start) };
    Layout { strides: (0..shape.rank()).map(stride).collect(), offset }
}

/// The slice at one index of the first axis, without that axis.
pub(super) fn row(x: &Array, index: usize) -> Array {
    let layout = Layout { strides: x.layout().strides[1..].into(), offset: x.layout().position(&[index]) };
    x.view(x.shape()[1..].into(), layout)
}

/// A view where strides can express the new shape, and otherwise a copy.
pub(super) fn reshape(x: &Array, shape: &Shape) -> Allocated {
    let dense = |x: &Array| x.view(shape.clone(), Layout { offset: x.layout().offset, ..Layout::row_major(shape) });
    if x.is_contiguous() {
        return Ok(dense(x));
    }
    Ok(match restride(x, shape) {
        Some(strides) => x.view(shape.clone(), Layout { strides, offset: x.layout().offset }),
        None => dense(&x.to_contiguous()?),
    })
}

/// Cuts the new axes, innermost first, out of evenly spaced runs of the old ones.
fn restride(x: &Array, shape: &Shape) -> Option<Axes<isize>> {
    let mut old = x.shape().iter().zip(&x.layout().strides).rev().filter(|&(&extent, _)| extent != 1);
    let (mut run, mut step) = (1_usize, 0);
    let mut strides = Axes::from_elem(0, shape.rank());
    for (stride, &extent) in strides.iter_mut().zip(shape.iter()).rev() {
        while !run.is_multiple_of(extent) {
            let (&outer, &outer_step) = old.next()?;
            if run == 1 {
                step = outer_step;
            } else if outer_step != step * run as isize {
                return None;
            }
            run *= outer;
        }
        *stride = step;
        (run, step) = (run / extent, step * extent as isize);
    }
    Some(strides)
}
