//! Gaussian elimination with partial pivoting, and what is read off it.
//!
//! `faer`'s own LU divides by a pivot of zero, which leaves a singular matrix without factors or a determinant. This one
//! uses its products and solves, and passes such a pivot by.

use faer::Accum;
use faer::linalg::matmul::matmul;
use faer::prelude::*;

use crate::matrix::{Number, write, write_matrix};
use crate::{Failure, Matrix, spectral};

pub(crate) fn lu<T: Number>(operands: &[Matrix], results: &mut [&mut [f64]]) -> Result<(), Failure> {
    let Lu { packed, swaps } = Lu::<T>::new(operands[0].read());
    write_matrix(results[0], packed.as_ref());
    write(results[1], swaps.iter().map(|&row| row as f64));
    write(results[2], (0..packed.nrows()).map(|row| row as f64));
    swaps.iter().enumerate().for_each(|(step, &row)| results[2].swap(step, row));
    Ok(())
}

pub(crate) fn determinant<T: Number>(operands: &[Matrix], results: &mut [&mut [f64]]) -> Result<(), Failure> {
    write(results[0], [Lu::<T>::new(operands[0].read()).determinant()]);
    Ok(())
}

pub(crate) fn adjugate<T: Number>(operands: &[Matrix], results: &mut [&mut [f64]]) -> Result<(), Failure> {
    let factors = Lu::<T>::new(operands[0].read());
    let (determinant, order) = (factors.determinant(), factors.swaps.len());
    // However poor the inverse, its errors cancel those of a determinant from the same factors.
    let mut adjugate = Mat::from_fn(order, order, |i, j| if i == j { determinant } else { T::zero() });
    factors.solve(adjugate.as_mut());
    if !(determinant.abs().is_normal() && adjugate.is_all_finite()) {
        adjugate = singular_adjugate(operands[0].read())?;
    }
    write_matrix(results[0], adjugate.as_ref());
    Ok(())
}

pub(crate) fn inverse<T: Number>(a: Mat<T>) -> Mat<T> {
    let mut inverse = Mat::identity(a.nrows(), a.ncols());
    Lu::new(a).solve(inverse.as_mut());
    inverse
}

/// The adjugate of each factor of an SVD needs no division.
fn singular_adjugate<T: Number>(a: Mat<T>) -> Result<Mat<T>, Failure> {
    let (u, values, v) = spectral::singular_triplets(a, false)?;
    let phase = Lu::new(u.clone()).determinant() * Lu::new(v.clone()).determinant().conj();
    let all_but = |j: usize| product([&values[..j], &values[j + 1..]].into_iter().flatten().copied());
    let cofactors = Vec::from_iter((0..values.len()).map(|j| phase * T::real(all_but(j))));
    Ok(spectral::recombine(v, &cofactors, &u))
}

struct Lu<T> {
    packed: Mat<T>,
    swaps: Vec<usize>,
}

impl<T: Number> Lu<T> {
    fn new(mut packed: Mat<T>) -> Self {
        let mut swaps = vec![0; packed.nrows().min(packed.ncols())];
        eliminate(packed.as_mut(), &mut swaps);
        Lu { packed, swaps }
    }

    fn determinant(&self) -> T {
        let pivots = self.swaps.iter().enumerate().map(|(step, &row)| (self.packed[(step, step)], row == step));
        // Adding zero leaves no negative one.
        product(pivots.map(|(pivot, stayed)| if stayed { pivot } else { -pivot })) + T::zero()
    }

    fn solve(&self, mut b: MatMut<'_, T>) {
        swap_rows(b.rb_mut(), &self.swaps);
        self.packed.solve_unit_lower_triangular_in_place(b.rb_mut());
        self.packed.solve_upper_triangular_in_place(b);
    }
}

/// Halves the columns until one is left, so that nearly all of the work is in large products.
fn eliminate<T: Number>(mut a: MatMut<'_, T>, swaps: &mut [usize]) {
    if swaps.len() <= 1 {
        if let [swap] = swaps {
            let size = |i: usize| a[(i, 0)].l1_norm();
            *swap = (1..a.nrows()).fold(0, |best, i| if size(i) > size(best) { i } else { best });
            swap_rows(a.rb_mut(), swaps);
            let pivot = a[(0, 0)];
            if pivot != T::zero() {
                a.get_mut(1.., 0).iter_mut().for_each(|x| *x = x.over(pivot));
            }
        }
        return;
    }
    let half = swaps.len() / 2;
    let ((mut left, mut right), (first, second)) = (a.split_at_col_mut(half), swaps.split_at_mut(half));
    eliminate(left.rb_mut(), first);
    swap_rows(right.rb_mut(), first);
    let ((corner, below), (mut beside, mut rest)) = (left.split_at_row_mut(half), right.split_at_row_mut(half));
    corner.solve_unit_lower_triangular_in_place(beside.rb_mut());
    matmul(rest.rb_mut(), Accum::Add, below.rb(), beside.rb(), -T::one(), Par::Seq);
    eliminate(rest, second);
    swap_rows(below, second);
    second.iter_mut().for_each(|row| *row += half);
}

fn swap_rows<T: Number>(a: MatMut<'_, T>, swaps: &[usize]) {
    for mut column in a.col_iter_mut() {
        for (step, &row) in swaps.iter().enumerate() {
            (column[step], column[row]) = (column[row], column[step]);
        }
    }
}

/// A product that overflows or underflows only if its result does.
fn product<T: Number>(factors: impl Iterator<Item = T>) -> T {
    let (fraction, exponent) = factors.fold((T::one(), 0_i32), |(fraction, exponent), factor| {
        let shift = fraction.exponent() + factor.exponent();
        (fraction.shifted(-fraction.exponent()) * factor.shifted(-factor.exponent()), exponent.saturating_add(shift))
    });
    fraction.shifted(exponent)
}
