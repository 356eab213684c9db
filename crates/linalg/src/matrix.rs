//! Plain slices as matrices of real or complex numbers.

use bytemuck::Pod;
use faer::linalg::matmul::matmul;
use faer::traits::ComplexField;
use faer::{Accum, Mat, MatRef, Par};
use num_complex::{Complex64, ComplexFloat};

/// An operand.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a> {
    /// The number of rows.
    pub rows: usize,
    /// The number of columns.
    pub columns: usize,
    /// Whether each element is a real part and an imaginary one.
    pub is_complex: bool,
    /// The elements, row by row.
    pub parts: &'a [f64],
}

impl Matrix<'_> {
    /// A copy that lies column by column, as `faer` likes it.
    pub(crate) fn read<T: Number>(&self) -> Mat<T> {
        let elements: &[T] = bytemuck::cast_slice(self.parts);
        Mat::from_fn(self.rows, self.columns, |i, j| elements[i * self.columns + j])
    }
}

/// Writes a result's elements in order.
pub(crate) fn write<T: Pod>(result: &mut [f64], elements: impl IntoIterator<Item = T>) {
    bytemuck::cast_slice_mut(result).iter_mut().zip(elements).for_each(|(cell, element)| *cell = element);
}

/// Writes a result row by row.
pub(crate) fn write_matrix<T: Number>(result: &mut [f64], matrix: MatRef<'_, T>) {
    write(result, matrix.row_iter().flat_map(|row| row.iter().copied()));
}

/// How many elements a result has room for.
pub(crate) fn capacity<T: Number>(result: &[f64]) -> usize {
    size_of_val(result) / size_of::<T>()
}

pub(crate) fn complexified<T: Number>(a: &Mat<T>) -> Mat<Complex64> {
    Mat::from_fn(a.nrows(), a.ncols(), |i, j| Complex64::new(a[(i, j)].re(), a[(i, j)].im()))
}

pub(crate) fn product<T: Number>(a: MatRef<'_, T>, b: MatRef<'_, T>) -> Mat<T> {
    let mut product = Mat::zeros(a.nrows(), b.ncols());
    matmul(product.as_mut(), Accum::Replace, a, b, T::one(), Par::Seq);
    product
}

/// `f64` or its complex numbers.
pub(crate) trait Number: Pod + From<f64> + ComplexFloat<Real = f64> + ComplexField<Real = f64> {
    fn real(value: f64) -> Self {
        value.into()
    }

    /// Division that squares nothing, so that it holds over the whole range.
    fn over(self, divisor: Self) -> Self;

    /// This number times `2^exponent`, which is exact while it stays in range.
    fn shifted(mut self, exponent: i32) -> Self {
        let parts: &mut [f64] = bytemuck::cast_slice_mut(std::slice::from_mut(&mut self));
        parts.iter_mut().for_each(|part| *part = libm::ldexp(*part, exponent));
        self
    }

    /// The power of two that the larger part is just under.
    fn exponent(self) -> i32 {
        libm::frexp(self.re().abs().max(self.im().abs())).1
    }
}

impl Number for f64 {
    fn over(self, divisor: f64) -> f64 {
        self / divisor
    }
}

impl Number for Complex64 {
    fn over(self, divisor: Complex64) -> Complex64 {
        self.fdiv(divisor)
    }
}
