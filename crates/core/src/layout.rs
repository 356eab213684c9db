//! Where each element of an array lies in its storage.

use crate::{Axes, Shape};

/// Strides and an offset, both in elements: index `i` lies at `offset + Σ i[axis] * strides[axis]`.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// The step along each axis: zero where it is broadcast, negative where it is reversed.
    pub strides: Axes<isize>,
    /// The position of the first element.
    pub offset: usize,
}

/// By hand, for the reason that a [`Shape`]'s is.
impl Clone for Layout {
    #[inline]
    fn clone(&self) -> Layout {
        Layout { strides: Axes::from_slice(&self.strides), offset: self.offset }
    }
}

impl Layout {
    /// The dense layout whose last axis is innermost.
    pub fn row_major(shape: &Shape) -> Layout {
        let mut strides = Axes::from_elem(1, shape.rank());
        for axis in (1..shape.rank()).rev() {
            strides[axis - 1] = strides[axis] * shape[axis].max(1) as isize;
        }
        Layout { strides, offset: 0 }
    }

    /// The position of the element at `index`.
    pub fn position(&self, index: &[usize]) -> usize {
        let step: isize = index.iter().zip(&self.strides).map(|(&index, stride)| index as isize * stride).sum();
        self.offset.wrapping_add_signed(step)
    }

    /// Whether the elements of `shape` follow one another in row-major order.
    pub fn is_contiguous(&self, shape: &Shape) -> bool {
        let mut dense = 1;
        shape.contains(&0)
            || shape.iter().zip(&self.strides).rev().all(|(&extent, &stride)| {
                let follows = extent == 1 || stride == dense;
                dense *= extent as isize;
                follows
            })
    }

    /// Whether every element of `shape` lies among the first `len` positions.
    pub fn fits(&self, shape: &Shape, len: usize) -> bool {
        let reaches = shape.iter().zip(&self.strides).map(|(&extent, &stride)| (extent as i128 - 1) * stride as i128);
        let first = self.offset as i128 + reaches.clone().filter(|&reach| reach < 0).sum::<i128>();
        let last = self.offset as i128 + reaches.filter(|&reach| reach > 0).sum::<i128>();
        self.strides.len() == shape.rank() && (shape.contains(&0) || (first >= 0 && last < len as i128))
    }
}
