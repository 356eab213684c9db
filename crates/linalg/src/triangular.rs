//! Cholesky factors and triangular solves, each in the memory of its result.

use einloom_core::Team;
use faer::Side;
use faer::prelude::*;
use faer::traits::math_utils::{from_real, real};

use crate::Failure;
use crate::matrix::{Operands, Results, by_columns, copy_across};
use crate::number::Number;
use crate::products::{solve_columns, subtract_gram};

/// Up to this order, one thread factorises a matrix by itself.
const SMALL_ORDER: usize = 96;

pub(crate) fn cholesky<T: Number>(operands: Operands<T>, results: Results<T>, team: Team) -> Result<(), Failure> {
    let mut a = operands[0].copy_to::<T>(results[0], team);
    // A Hermitian matrix has no imaginary parts there, whatever is stored.
    a.rb_mut().diagonal_mut().column_vector_mut().iter_mut().for_each(|entry| *entry = from_real(&real(entry)));
    let has_failed = factorise(a.rb_mut(), team).is_err();
    for (i, row) in a.row_iter_mut().enumerate() {
        let (mut lower, mut upper) = row.split_at_col_mut(i + 1);
        upper.fill(T::zero());
        if has_failed {
            lower.fill(T::zero() * T::real(f64::NAN));
        }
    }
    Ok(())
}

/// Halves the matrix until it is small, so that nearly all of the work is in large products.
fn factorise<T: Number>(a: MatMut<'_, T>, team: Team) -> Result<(), Failure> {
    if a.nrows() <= SMALL_ORDER {
        let factor = by_columns(a.rb()).llt(Side::Lower).map_err(|_| Failure)?;
        copy_across(a, factor.L());
        return Ok(());
    }
    let half = (a.nrows() / 2).next_multiple_of(16);
    let (mut corner, _, mut below, mut rest) = a.split_at_mut(half, half);
    factorise(corner.rb_mut(), team)?;
    let corner = corner.rb().conjugate();
    solve_columns(below.rb_mut().transpose_mut(), team, |part| corner.solve_lower_triangular_in_place(part));
    subtract_gram(rest.rb_mut(), below.rb(), team);
    factorise(rest, team)
}

macro_rules! solves {
    ($($name:ident $method:ident,)*) => {$(
        pub(crate) fn $name<T: Number>(operands: Operands<T>, results: Results<T>, team: Team) -> Result<(), Failure> {
            let (a, x) = (operands[0].view::<T>(), operands[1].copy_to::<T>(results[0], team));
            solve_columns(x, team, |part| a.$method(part));
            Ok(())
        }
    )*};
}

solves! {
    solve_lower solve_lower_triangular_in_place,
    solve_unit_lower solve_unit_lower_triangular_in_place,
    solve_upper solve_upper_triangular_in_place,
    solve_unit_upper solve_unit_upper_triangular_in_place,
}
