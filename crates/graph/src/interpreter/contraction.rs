//! Products and convolutions. They are summed in the widest dtype of their kind, and then rounded or wrapped.

use std::num::Wrapping;
use std::ops::{Add, Mul};

use bytemuck::Pod;
use einloom_core::{Array, ArrayType, Complex64, DType, Kind, Shape};

use super::elements::{convert, dense, dense_mut, scratch, zeros};
use super::{Allocated, views};
use crate::{Convolution, Dot, Part};

trait Number: Pod + PartialEq + Add<Output = Self> + Mul<Output = Self> {}

impl<T: Pod + PartialEq + Add<Output = T> + Mul<Output = T>> Number for T {}

/// A loop nest that adds products of two dense operands to a dense result. None of the three is empty.
trait Contraction {
    fn accumulate<T: Number>(&self, left: &[T], right: &[T], result: &mut [T]) -> Allocated<()>;
}

fn contract(contraction: &impl Contraction, left: &Array, right: &Array, ty: &ArrayType) -> Allocated {
    if [left.shape(), right.shape(), &ty.shape].iter().any(|shape| shape.contains(&0)) {
        return zeros(ty);
    }
    let wide = match ty.dtype.kind() {
        Kind::Float => DType::F64,
        Kind::Complex => DType::C128,
        _ => DType::U64,
    };
    let (left, right, mut sums) = (convert(left, wide)?, convert(right, wide)?, zeros(&ty.with_dtype(wide))?);
    match wide {
        DType::F64 => contraction.accumulate::<f64>(dense(&left)?, dense(&right)?, dense_mut(&mut sums)?),
        DType::C128 => contraction.accumulate::<Complex64>(dense(&left)?, dense(&right)?, dense_mut(&mut sums)?),
        _ => contraction.accumulate::<Wrapping<u64>>(dense(&left)?, dense(&right)?, dense_mut(&mut sums)?),
    }?;
    convert(&sums, ty.dtype)
}

fn add_scaled<T: Number>(sums: &mut [T], scale: T, row: &[T]) {
    for (sum, &element) in sums.iter_mut().zip(row) {
        *sum = *sum + scale * element;
    }
}

fn add_present<T: Number>(sums: &mut [T], scale: T, row: impl Iterator<Item = Option<T>>) {
    for (sum, element) in sums.iter_mut().zip(row) {
        *sum = element.map_or(*sum, |element| *sum + scale * element);
    }
}

pub(super) fn dot(x: &Array, y: &Array, axes: &Dot, ty: &ArrayType) -> Allocated {
    let (left_batch, right_batch): (Vec<_>, Vec<_>) = axes.batch.iter().copied().unzip();
    let (left_inner, right_inner): (Vec<_>, Vec<_>) = axes.contracted.iter().copied().unzip();
    let (rows, columns) = (axes.left_free(x.shape().rank()), axes.right_free(y.shape().rank()));
    let count = |array: &Array, axes: &[usize]| axes.iter().map(|&axis| array.shape()[axis]).product();
    let (inner, sparse) = (count(x, &left_inner), axes.sparse);
    let product = MatrixProduct { rows: count(x, &rows), inner, columns: count(y, &columns), sparse };
    let left = views::transpose(x, &[&left_batch[..], &rows, &left_inner].concat());
    let right = views::transpose(y, &[&right_batch[..], &right_inner, &columns].concat());
    contract(&product, &left, &right, ty)
}

/// `(batch, rows, inner)` times `(batch, inner, columns)`.
struct MatrixProduct {
    rows: usize,
    inner: usize,
    columns: usize,
    sparse: Option<Part>,
}

impl Contraction for MatrixProduct {
    fn accumulate<T: Number>(&self, left: &[T], right: &[T], result: &mut [T]) -> Allocated<()> {
        let &MatrixProduct { rows, inner, columns, sparse } = self;
        for (count, (sums, scales)) in result.chunks_exact_mut(columns).zip(left.chunks_exact(inner)).enumerate() {
            let matrix = &right[count / rows * inner * columns..];
            for (&scale, row) in scales.iter().zip(matrix.chunks_exact(columns)) {
                match sparse {
                    Some(Part::Left) if scale == T::zeroed() => {}
                    Some(Part::Right) => add_present(sums, scale, row.iter().map(|&x| (x != T::zeroed()).then_some(x))),
                    _ => add_scaled(sums, scale, row),
                }
            }
        }
        Ok(())
    }
}

pub(super) fn convolution(x: &Array, filter: &Array, how: &Convolution, ty: &ArrayType) -> Allocated {
    let shapes = Sliding { input: x.shape(), filter: filter.shape(), output: &ty.shape, how };
    contract(&shapes, x, filter, ty)
}

struct Sliding<'a> {
    input: &'a Shape,
    filter: &'a Shape,
    output: &'a Shape,
    how: &'a Convolution,
}

impl Contraction for Sliding<'_> {
    fn accumulate<T: Number>(&self, input: &[T], filter: &[T], result: &mut [T]) -> Allocated<()> {
        let [image, taps, places] = [self.input, self.filter, self.output].map(|shape| Shape::from(&shape[2..]));
        let (strides, tap_count, place_count) = (image.strides(), taps.numel(), places.numel());
        let (features, outputs) = (self.filter[1], self.filter[0] / self.how.groups);
        let (mut sources, mut seen) = (scratch(None, place_count)?, scratch(None, place_count)?);
        let gap = (!self.how.skips_gaps()).then(T::zeroed);
        for (tap, cell) in taps.indices().enumerate() {
            // Where in an image this tap reads, for each place in the output.
            for (source, place) in sources.iter_mut().zip(places.indices()) {
                let index = |axis: usize| self.how.window[axis].source(place[axis], cell[axis], image[axis]);
                *source = (0..image.rank()).map(|axis| Some(index(axis)? * strides[axis])).sum::<Option<usize>>();
            }
            for (count, pixels) in input.chunks_exact(image.numel()).enumerate() {
                for (pixel, source) in seen.iter_mut().zip(&sources) {
                    *pixel = source.map(|position| pixels[position]).or(gap);
                }
                // Groups are counted across the batch, as they lie in both the input and the result.
                let (group, feature) = (count / features, count % features);
                for output in 0..outputs {
                    let weight = ((group % self.how.groups * outputs + output) * features + feature) * tap_count + tap;
                    let sums = &mut result[(group * outputs + output) * place_count..];
                    add_present(sums, filter[weight], seen.iter().copied());
                }
            }
        }
        Ok(())
    }
}
