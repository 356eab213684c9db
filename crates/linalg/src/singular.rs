//! Singular values, and what is made of them.
//!
//! `faer` would start on an oblong matrix with its own QR, which drops columns that are merely small. So ours makes it square.

use einloom_core::Team;
use faer::prelude::*;

use crate::Failure;
use crate::householder::{multiply, triangularise};
use crate::matrix::{Operands, Results, adjoint, capacity, write, write_matrix, write_reals};
use crate::number::{Double, Number};
use crate::products::product;
use crate::spectral::normalise;

pub(crate) fn svd<T: Double>(operands: Operands<T>, results: Results<T>, team: Team) -> Result<(), Failure> {
    let mut a = operands[0].read::<T>();
    if let [s, left, right] = results {
        let is_full = capacity::<T>(left) == a.nrows().pow(2) && capacity::<T>(right) == a.ncols().pow(2);
        let (u, values, v) = singular_triplets(a, is_full, team)?;
        write_reals::<T>(s, values);
        write_matrix(left, u.as_ref());
        write(right, v.col_iter().flat_map(|vector| vector.iter().map(|x| x.conj())));
        return Ok(());
    }
    if a.nrows() < a.ncols() {
        a = adjoint(&a);
    }
    let exponent = normalise(&mut a)?;
    let triangle = shorten(&mut a, team).map(|(triangle, _)| triangle);
    let mut values = triangle.unwrap_or(a).singular_values().map_err(|_| Failure)?;
    // Without vectors, `faer` may leave repeated values out of order.
    values.sort_by(|x, y| y.total_cmp(x));
    write_reals::<T>(results[0], values.into_iter().map(|value| value.shifted(exponent)));
    Ok(())
}

pub(crate) fn pseudo_inverse<T: Double>(operands: Operands<T>, results: Results<T>, team: Team) -> Result<(), Failure> {
    let (u, values, v) = singular_triplets(operands[0].read::<T>(), false, team)?;
    let cutoff = values[0] * operands[1].parts[0];
    let inverses = Vec::from_iter(values.iter().map(|&value| T::real(if value <= cutoff { 0.0 } else { 1.0 / value })));
    write_matrix(results[0], recombine(v, &inverses, &u, team).as_ref());
    Ok(())
}

/// `u`, `s` and `v`.
type Triplets<T> = (Mat<T>, Vec<f64>, Mat<T>);

pub(crate) fn singular_triplets<T: Double>(mut a: Mat<T>, is_full: bool, team: Team) -> Result<Triplets<T>, Failure> {
    let (rows, columns) = a.shape();
    if rows < columns {
        return singular_triplets(adjoint(&a), is_full, team).map(|(v, values, u)| (u, values, v));
    }
    let exponent = normalise(&mut a)?;
    let shortened = shorten(&mut a, team);
    let square = shortened.as_ref().map_or(&a, |(triangle, _)| triangle);
    let svd = if is_full { square.svd() } else { square.thin_svd() }.map_err(|_| Failure)?;
    let values = svd.S().column_vector().iter().map(|value| value.re().shifted(exponent)).collect();
    let Some((_, scales)) = shortened else { return Ok((svd.U().to_owned(), values, svd.V().to_owned())) };
    let mut u = Mat::identity(rows, if is_full { rows } else { columns });
    u.get_mut(..columns, ..columns).copy_from(svd.U());
    multiply(a.as_ref(), &scales, u.as_mut(), team);
    Ok((u, values, svd.V().to_owned()))
}

/// If `a` is tall, its `r` and the scales of the reflectors that are left in it.
fn shorten<T: Double>(a: &mut Mat<T>, team: Team) -> Option<(Mat<T>, Vec<T>)> {
    let order = a.ncols();
    let mut scales = (2 * a.nrows() > 3 * order).then(|| vec![T::zero(); order])?;
    triangularise(a.as_mut(), &mut scales, team);
    Some((Mat::from_fn(order, order, |i, j| if i <= j { a[(i, j)] } else { T::zero() }), scales))
}

/// `left diag(weights) rightᴴ`.
pub(crate) fn recombine<T: Number>(mut left: Mat<T>, weights: &[T], right: &Mat<T>, team: Team) -> Mat<T> {
    for (column, &weight) in left.col_iter_mut().zip(weights) {
        column.iter_mut().for_each(|x| *x *= weight);
    }
    product(left.as_ref(), right.adjoint(), team)
}
