//! The custom calls whose meaning is known, and the assertions of self-checking programs.

use einloom_graph::{Op, Unary, Values};
use smallvec::smallvec;

use super::site::Site;
use super::{callbacks, elementwise, folds, lapack, limits, sparse, tridiagonal};
use crate::assertion::{Assertion, Tolerance};
use crate::compose::Emit;
use crate::error::{Result, fault, require};

pub(super) fn custom_call(site: &mut Site) -> Result<Values> {
    let target = site.attributes().name("call_target_name")?;
    if let Some(routine) = lapack::routine(target) {
        return routine(site);
    }
    match target {
        "Sharding" | "LayoutConstraint" | "annotate_device_placement" => Ok(site.operands.clone()),
        "dce_sink" => Ok(Values::new()),
        "cpu_csr_sparse_dense_ffi" => sparse::product(site),
        "tridiagonal_solve_perturbed_ffi" => tridiagonal::perturbed_solve(site),
        "cpu_digamma_ffi" => Ok(smallvec![elementwise::signed_digamma(site)?]),
        "cpu_lgamma_ffi" => site.apply_many(Op::Unary(Unary::Lgamma), &site.operands::<1>()?),
        "mhlo.erf" => site.apply_many(Op::Unary(Unary::Erf), &site.operands::<1>()?),
        "mhlo.tan" => site.apply_many(Op::Unary(Unary::Tan), &site.operands::<1>()?),
        "mhlo.topk" => folds::top_k(site),
        "ApproxTopK" => approximate_top_k(site),
        "check.expect_eq" => assert(site, Tolerance::Exact),
        "check.expect_close" => assert(site, Tolerance::Ulps(0..=3)),
        "check.expect_almost_eq" => assert(site, Tolerance::Absolute(0.001)),
        _ if target.contains("python") => callbacks::callback(site),
        _ => Err(fault!("the target `@{target:.80}` is not supported")),
    }
}

/// An operation of the `check` dialect.
pub(super) fn check(site: &mut Site) -> Result<Values> {
    let attributes = site.attributes();
    let ulps = |name, default| attributes.or(name, default, |all, name| all.number(name));
    let tolerance = match site.operation.name.trim_end_matches("_const") {
        "check.expect_eq" => Tolerance::Exact,
        "check.expect_close" => Tolerance::Ulps(ulps("min_ulp_difference", 0)?..=ulps("max_ulp_difference", 1)?),
        "check.expect_almost_eq" => {
            Tolerance::Absolute(attributes.or("tolerance", 0.0001, |all, name| all.number(name))?)
        }
        _ => return Err("this check is not supported".into()),
    };
    if site.operation.name.ends_with("_const") {
        let expected = site.apply(Op::Constant(attributes.dense("value")?), &[])?;
        site.operands.push(expected);
    }
    assert(site, tolerance)
}

fn assert(site: &mut Site, tolerance: Tolerance) -> Result<Values> {
    let sides @ [actual, expected] = site.operands()?;
    require!(site.ty(actual) == site.ty(expected), "cannot compare {} with {}", site.ty(actual), site.ty(expected));
    require!(!site.importer.is_inside_region(), "a check cannot stand inside a loop or a branch");
    site.importer.assertions.push(Assertion { sides, tolerance, offset: site.operation.offset });
    Ok(Values::new())
}

/// The exact answer is the best approximation.
fn approximate_top_k(site: &mut Site) -> Result<Values> {
    let [values, indices, _, _] = site.operands()?;
    let axis: usize = site.attributes().number("reduction_dim")?;
    let count = *site.declared(0)?.fixed()?.shape.get(axis).ok_or_else(|| fault!("there is no axis {axis}"))?;
    let comparator = *limits::callees(site.operation).first().ok_or("there is no comparator")?;
    let (less, _) = site.scalar_region(&site.importer.module.function(comparator)?.body)?;
    let sorted = site.apply_many(Op::Sort { axis, less }, &[values, indices])?;
    site.each(&sorted, |site, array| site.narrow(array, axis, 0, count))
}
