//! Gaussian elimination with partial pivoting, and what is read off it.
//!
//! `faer`'s own LU divides by a pivot of zero, which leaves a singular matrix without factors or a determinant. This one
//! uses its products and solves, and passes such a pivot by.

use einloom_core::Team;
use faer::prelude::*;

use crate::matrix::{Operands, Results, by_columns, cells, copy_across, write, write_matrix, write_reals};
use crate::number::{Double, Number, divide};
use crate::products::{solve_columns, subtract_product};
use crate::{Failure, singular};

/// So many columns of a matrix that lies row by row are eliminated in a copy that lies column by column.
const PANEL: usize = 32;
/// The sizes that are compared at once.
const LANES: usize = 16;

pub(crate) fn lu<T: Number>(operands: Operands<T>, results: Results<T>, team: Team) -> Result<(), Failure> {
    let (rows, mut swaps) = (operands[0].rows, vec![0; operands[0].rows.min(operands[0].columns)]);
    eliminate(operands[0].copy_to::<T>(results[0], team), &mut swaps, team);
    write_reals::<T>(results[1], swaps.iter().map(|&row| row as f64));
    write_reals::<T>(results[2], (0..rows).map(|row| row as f64));
    swaps.iter().enumerate().for_each(|(step, &row)| results[2].swap(step, row));
    Ok(())
}

pub(crate) fn determinant<T: Double>(operands: Operands<T>, results: Results<T>, team: Team) -> Result<(), Failure> {
    write(results[0], [Lu::<T>::new(operands[0].read(), team).determinant()]);
    Ok(())
}

pub(crate) fn adjugate<T: Double>(operands: Operands<T>, results: Results<T>, team: Team) -> Result<(), Failure> {
    let factors = Lu::<T>::new(operands[0].read(), team);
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
    Lu::new(a, Team::ALONE).solve(inverse.as_mut());
    inverse
}

/// The adjugate of each factor of an SVD needs no division.
fn singular_adjugate<T: Double>(a: Mat<T>) -> Result<Mat<T>, Failure> {
    let (u, values, v) = singular::singular_triplets(a, false, Team::ALONE)?;
    let phase = Lu::new(u.clone(), Team::ALONE).determinant() * Lu::new(v.clone(), Team::ALONE).determinant().conj();
    let all_but = |j: usize| product([&values[..j], &values[j + 1..]].into_iter().flatten().copied());
    let cofactors = Vec::from_iter((0..values.len()).map(|j| phase * T::real(all_but(j))));
    Ok(singular::recombine(v, &cofactors, &u, Team::ALONE))
}

struct Lu<T> {
    packed: Mat<T>,
    swaps: Vec<usize>,
}

impl<T: Number> Lu<T> {
    fn new(mut packed: Mat<T>, team: Team) -> Self {
        let mut swaps = vec![0; packed.nrows().min(packed.ncols())];
        eliminate(packed.as_mut(), &mut swaps, team);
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
fn eliminate<T: Number>(mut a: MatMut<'_, T>, swaps: &mut [usize], team: Team) {
    if a.row_stride() != 1 && swaps.len() <= PANEL {
        let mut panel = by_columns(a.rb());
        eliminate(panel.as_mut(), swaps, team);
        return copy_across(a, panel.as_ref());
    } else if swaps.len() <= 1 {
        if let [swap] = swaps {
            *swap = largest(cells(a.rb_mut().col_mut(0)));
            swap_rows(a.rb_mut(), swaps);
            if let [pivot, rest @ ..] = cells(a.col_mut(0))
                && *pivot != T::zero()
            {
                divide(rest, *pivot);
            }
        }
        return;
    }
    let half = if swaps.len() > PANEL { (swaps.len() / 2).next_multiple_of(PANEL) } else { swaps.len() / 2 };
    let ((mut left, mut right), (first, second)) = (a.split_at_col_mut(half), swaps.split_at_mut(half));
    eliminate(left.rb_mut(), first, team);
    swap_rows(right.rb_mut(), first);
    let ((corner, below), (mut beside, mut rest)) = (left.split_at_row_mut(half), right.split_at_row_mut(half));
    solve_columns(beside.rb_mut(), team, |part| corner.solve_unit_lower_triangular_in_place(part));
    subtract_product(rest.rb_mut(), below.rb(), beside.rb(), team);
    eliminate(rest, second, team);
    swap_rows(below, second);
    second.iter_mut().for_each(|row| *row += half);
}

/// The position of the first number that no other is larger than.
fn largest<T: Number>(numbers: &[T]) -> usize {
    pulp::Arch::new().dispatch(
        #[inline(always)]
        || {
            let larger = |best: T::Part, size: T::Part| if size > best { size } else { best };
            let (mut sizes, (runs, rest)) = ([numbers[0].l1_norm(); LANES], numbers.as_chunks::<LANES>());
            for run in runs {
                sizes.iter_mut().zip(run).for_each(|(best, number)| *best = larger(*best, number.l1_norm()));
            }
            let best = sizes.into_iter().chain(rest.iter().map(|number| number.l1_norm())).fold(sizes[0], larger);
            numbers.iter().position(|number| number.l1_norm() == best).unwrap_or(0)
        },
    )
}

fn swap_rows<T: Number>(mut a: MatMut<'_, T>, swaps: &[usize]) {
    if a.row_stride() != 1 {
        return swaps.iter().enumerate().for_each(|(step, &row)| faer::perm::swap_rows_idx(a.rb_mut(), step, row));
    }
    for column in a.col_iter_mut().map(cells) {
        swaps.iter().enumerate().for_each(|(step, &row)| column.swap(step, row));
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
