//! Cholesky factors and triangular solves.

use faer::{Mat, Side};

use crate::matrix::{Number, write_matrix};
use crate::{Failure, Matrix};

pub(crate) fn cholesky<T: Number>(operands: &[Matrix], results: &mut [&mut [f64]]) -> Result<(), Failure> {
    let a = operands[0].read::<T>();
    match a.llt(Side::Lower) {
        Ok(factor) => write_matrix(results[0], factor.L()),
        Err(_) => {
            let element = |i, j| if i >= j { T::zero() * T::real(f64::NAN) } else { T::zero() };
            write_matrix(results[0], Mat::from_fn(a.nrows(), a.ncols(), element).as_ref());
        }
    }
    Ok(())
}

pub(crate) fn solve_lower<T: Number>(operands: &[Matrix], results: &mut [&mut [f64]]) -> Result<(), Failure> {
    let mut x = operands[1].read::<T>();
    operands[0].read::<T>().solve_lower_triangular_in_place(&mut x);
    write_matrix(results[0], x.as_ref());
    Ok(())
}

pub(crate) fn solve_unit_lower<T: Number>(operands: &[Matrix], results: &mut [&mut [f64]]) -> Result<(), Failure> {
    let mut x = operands[1].read::<T>();
    operands[0].read::<T>().solve_unit_lower_triangular_in_place(&mut x);
    write_matrix(results[0], x.as_ref());
    Ok(())
}
