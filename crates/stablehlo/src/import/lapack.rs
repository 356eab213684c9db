//! The LAPACK routines that JAX calls on a CPU. Most end their results with a status for each matrix, zero for success.

use einloom_core::{DType, Scalar};
use einloom_graph::{Basis, Binary, Comparison, Dot, Factorization, Op, Triangle, ValueId, Values};
use smallvec::smallvec;

use super::linear_algebra::{System, cholesky_of, flip};
use super::site::Site;
use crate::compose::Emit;
use crate::error::{Result, require};

/// The rule for a target such as `lapack_spotrf_ffi`, whose first letter gives the dtype.
pub(super) fn routine(target: &str) -> Option<fn(&mut Site) -> Result<Values>> {
    Some(match target.strip_prefix("lapack_")?.strip_suffix("_ffi")?.get(1..)? {
        "potrf" => cholesky,
        "trsm" => triangular_solve,
        "getrf" => lu,
        "geqrf" => |site| site.apply_many(Op::Factor(Factorization::Reflectors), &site.operands::<1>()?),
        "orgqr" | "ungqr" => product_of_reflectors,
        "syevd" | "heevd" => eigh,
        "geev" => eig,
        "gesdd" => svd,
        _ => return None,
    })
}

fn cholesky(site: &mut Site) -> Result<Values> {
    let factor = cholesky_of(site, option_is(site, "uplo", b'L')?)?;
    Ok(smallvec![factor, status(site, factor, 2)?])
}

fn triangular_solve(site: &mut Site) -> Result<Values> {
    let system = System {
        left_side: option_is(site, "side", b'L')?,
        lower: option_is(site, "uplo", b'L')?,
        unit_diagonal: option_is(site, "diag", b'U')?,
        transposed: !option_is(site, "trans_x", b'N')?,
        conjugated: option_is(site, "trans_x", b'C')?,
    };
    Ok(smallvec![system.solve(site)?])
}

/// LAPACK numbers rows from one. Its status is positive if a pivot is zero.
fn lu(site: &mut Site) -> Result<Values> {
    let factors = site.apply_many(Op::Factor(Factorization::Lu), &site.operands::<1>()?)?;
    let (is_pivot, is_zero) =
        (site.mask(Comparison::Eq, factors[0])?, site.compare_with(Comparison::Eq, factors[0], 0)?);
    let is_singular = site.binary(Binary::And, is_pivot, is_zero)?;
    Ok(smallvec![factors[0], site.with(Binary::Add, factors[1], 1)?, any(site, is_singular, 2)?])
}

/// The product of the reflectors `v` with scales `d` is `1 - v (1 + d u)⁻¹ d vᴴ`, where `u` is `vᴴ v` above its diagonal.
fn product_of_reflectors(site: &mut Site) -> Result<Values> {
    let [packed, scales] = site.operands()?;
    let (shape, counts) = (site.shape(packed), site.shape(scales));
    let fits =
        matches!((&shape[..], &counts[..]), ([batch @ .., m, n], [each @ .., k]) if batch == each && m >= n && n >= k);
    require!(fits, "{shape} does not hold {counts} reflectors");
    let (rows, columns) = (shape.rank() - 2, shape.rank() - 1);
    let dot = |site: &mut Site, x, y| {
        let batch = (0..rows).map(|axis| (axis, axis)).collect();
        site.apply(Op::Dot(Dot { batch, contracted: smallvec![(columns, rows)] }), &[x, y])
    };

    let identity = site.mask(Comparison::Eq, packed).and_then(|ones| site.convert(ones, site.dtype(packed)))?;
    let unit_lower = site.mask(Comparison::Gt, packed).and_then(|below| site.select(below, packed, identity))?;
    let vectors = site.narrow(unit_lower, columns, 0, counts[rows])?;
    let adjoint = site.conjugate(vectors).and_then(|conjugate| flip(site, conjugate, true))?;
    let scales = site.broadcast(scales, site.shape(adjoint), &Vec::from_iter(0..columns))?;
    let scaled = site.binary(Binary::Mul, scales, adjoint)?;
    let system = [dot(site, scaled, vectors)?, site.narrow(scaled, columns, 0, shape[columns])?];
    let amounts = site.apply(Op::TriangularSolve { triangle: Triangle::Upper, unit_diagonal: true }, &system)?;
    let removed = dot(site, vectors, amounts)?;
    Ok(smallvec![site.binary(Binary::Sub, identity, removed)?])
}

fn eigh(site: &mut Site) -> Result<Values> {
    let [a] = site.operands()?;
    let lower = match option_is(site, "uplo", b'L')? {
        true => a,
        false => site.conjugate(a).and_then(|conjugate| flip(site, conjugate, true))?,
    };
    let vectors = option_is(site, "mode", b'V')?;
    let found = site.apply_many(Op::Factor(Factorization::Eigh { vectors }), &[lower])?;
    Ok(smallvec![*found.get(1).unwrap_or(&a), found[0], status(site, found[0], 1)?])
}

/// A real matrix's values come as their two parts. The left vectors follow, and then the right ones.
fn eig(site: &mut Site) -> Result<Values> {
    require!(option_is(site, "compute_left", b'N')?, "left eigenvectors are not supported");
    let ([a], vectors) = (site.operands()?, option_is(site, "compute_right", b'V')?);
    let found = site.apply_many(Op::Factor(Factorization::Eig { vectors }), &[a])?;
    let mut results: Values =
        if site.dtype(a).is_complex() { found[..1].into() } else { site.parts(found[0])?[..].into() };
    let unset = site.splat(Scalar::zero(site.dtype(found[0])), site.shape(a))?;
    results.extend([unset, *found.get(1).unwrap_or(&unset), status(site, found[0], 1)?]);
    Ok(results)
}

/// The first result is the operand's buffer, which LAPACK leaves undefined.
fn svd(site: &mut Site) -> Result<Values> {
    let basis = match site.attributes().number::<u8>("mode")? {
        b'A' => Some(Basis::Full),
        b'S' => Some(Basis::Thin),
        b'N' => None,
        _ => return Err("the mode must be `A`, `S` or `N`".into()),
    };
    let mut results = site.operands.clone();
    results.extend(site.apply_many(Op::Factor(Factorization::Svd(basis)), &site.operands::<1>()?)?);
    for unset in results.len()..4 {
        let ty = site.declared(unset)?.fixed()?;
        results.push(site.splat(Scalar::zero(ty.dtype), ty.shape)?);
    }
    results.push(status(site, results[1], 1)?);
    Ok(results)
}

/// Whether one of LAPACK's options, which are letters, is this one.
fn option_is(site: &Site, name: &str, letter: u8) -> Result<bool> {
    Ok(site.attributes().number::<u8>(name)? == letter)
}

/// One for each matrix with a NaN in its result, which has this many axes, and zero for the others.
fn status(site: &mut Site, result: ValueId, axes: usize) -> Result<ValueId> {
    let is_nan = site.compare(Comparison::Ne, result, result)?;
    any(site, is_nan, axes)
}

/// One where a flag is set along the last `axes` axes, and zero elsewhere.
fn any(site: &mut Site, flags: ValueId, axes: usize) -> Result<ValueId> {
    let rank = site.rank(flags);
    let any = site.reduce(Binary::Or, flags, &Vec::from_iter(rank - axes..rank))?;
    site.convert(any, DType::I32)
}
