//! Cholesky factors and triangular solves, in double precision.

use bytemuck::Pod;
use einloom_core::{Array, Complex64, DType};
use num_complex::ComplexFloat;

use crate::Triangle;
use crate::interpreter::elements::{convert, dense, dense_mut};
use crate::interpreter::{Allocated, views};

trait Field: Pod + ComplexFloat<Real = f64> + From<f64> {
    /// Division that squares nothing, so that it holds over the whole range.
    fn over(self, divisor: Self) -> Self;
}

impl Field for f64 {
    fn over(self, divisor: f64) -> f64 {
        self / divisor
    }
}

impl Field for Complex64 {
    fn over(self, divisor: Complex64) -> Complex64 {
        self.fdiv(divisor)
    }
}

fn widen(x: &Array) -> Allocated {
    convert(x, if x.dtype().is_complex() { DType::C128 } else { DType::F64 })
}

pub(crate) fn cholesky(a: &Array) -> Allocated {
    if a.shape().contains(&0) {
        return Ok(a.clone());
    }
    let last = a.shape().rank() - 1;
    let mut matrices = widen(a)?;
    if a.dtype().is_complex() {
        factorise::<Complex64>(dense_mut(&mut matrices)?, a.shape()[last]);
    } else {
        factorise::<f64>(dense_mut(&mut matrices)?, a.shape()[last]);
    }
    convert(&matrices, a.dtype())
}

fn factorise<T: Field>(matrices: &mut [T], order: usize) {
    let inner = |left: &[T], right: &[T]| left.iter().zip(right).fold(T::zero(), |sum, (&x, y)| sum + x * y.conj());
    for matrix in matrices.chunks_exact_mut(order * order) {
        let mut definite = true;
        for i in 0..order {
            let (above, row) = matrix[..(i + 1) * order].split_at_mut(i * order);
            for (j, earlier) in above.chunks_exact(order).enumerate() {
                row[j] = (row[j] - inner(&row[..j], earlier)).over(earlier[j]);
            }
            let pivot = (row[i] - inner(&row[..i], row)).re();
            definite &= pivot > 0.0;
            row[i] = pivot.sqrt().into();
            row[i + 1..].fill(T::zero());
        }
        if !definite {
            let nan = T::zero() * f64::NAN.into();
            matrix.chunks_exact_mut(order).enumerate().for_each(|(i, row)| row[..=i].fill(nan));
        }
    }
}

pub(crate) fn triangular_solve(a: &Array, b: &Array, triangle: Triangle, unit_diagonal: bool) -> Allocated {
    let &[.., order, columns] = &b.shape()[..] else { unreachable!("the shape rule asks for matrices") };
    if b.shape().contains(&0) {
        return Ok(b.clone());
    }
    let rows = b.shape().rank() - 2;
    // Read from the far corner, an upper triangle is a lower one.
    let as_lower = |x, axes: &[usize]| views::reverse(x, if triangle == Triangle::Lower { &[] } else { axes });
    let (matrices, mut solutions) = (widen(&as_lower(a, &[rows, rows + 1]))?, widen(&as_lower(b, &[rows]))?);
    if a.dtype().is_complex() {
        substitute::<Complex64>(dense(&matrices)?, dense_mut(&mut solutions)?, order, columns, unit_diagonal);
    } else {
        substitute::<f64>(dense(&matrices)?, dense_mut(&mut solutions)?, order, columns, unit_diagonal);
    }
    convert(&as_lower(&solutions, &[rows]), b.dtype())
}

fn substitute<T: Field>(matrices: &[T], solutions: &mut [T], order: usize, columns: usize, unit_diagonal: bool) {
    for (matrix, solution) in matrices.chunks_exact(order * order).zip(solutions.chunks_exact_mut(order * columns)) {
        for (i, coefficients) in matrix.chunks_exact(order).enumerate() {
            let (solved, row) = solution[..(i + 1) * columns].split_at_mut(i * columns);
            for (&coefficient, earlier) in coefficients.iter().zip(solved.chunks_exact(columns)) {
                row.iter_mut().zip(earlier).for_each(|(x, &known)| *x = *x - coefficient * known);
            }
            if !unit_diagonal {
                row.iter_mut().for_each(|x| *x = x.over(coefficients[i]));
            }
        }
    }
}
