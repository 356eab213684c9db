//! Reductions, sliding windows and sorts: the operations that take a region on scalars.

use std::sync::Arc;

use einloom_core::{ArrayType, Axes, DType};
use einloom_graph::{Comparison, Op, Region, ValueId, Values, WindowAxis};
use smallvec::smallvec;

use super::elementwise::total_order_key;
use super::site::Site;
use crate::compose::{Emit, program};
use crate::error::{Result, fault, require};
use crate::syntax::Attributes;

pub(super) fn reduce(site: &mut Site) -> Result<Values> {
    let (combiner, operands) = fold_operands(site)?;
    site.apply_many(Op::Reduce { axes: site.attributes().list("dimensions")?, combiner }, &operands)
}

pub(super) fn reduce_window(site: &mut Site) -> Result<Values> {
    let (combiner, operands) = fold_operands(site)?;
    let window = pooling_window(site)?;
    site.apply_many(Op::ReduceWindow { window, combiner }, &operands)
}

/// The combiner, and the arrays and initial values in its dtypes.
fn fold_operands(site: &mut Site) -> Result<(Region, Values)> {
    let [block] = site.regions()?;
    let (combiner, dtypes) = site.scalar_region(block)?;
    Ok((combiner, site.promote(&site.operands.clone(), &dtypes)?))
}

pub(super) fn select_and_scatter(site: &mut Site) -> Result<ValueId> {
    let ([x, source, initial], [select, combiner]) = (site.operands()?, site.regions()?);
    let ((select, _), (combiner, dtypes)) = (site.scalar_region(select)?, site.scalar_region(combiner)?);
    let promoted = site.promote(&[source, initial], &dtypes)?;
    let window = pooling_window(site)?;
    site.apply(Op::SelectAndScatter { window, select, combiner }, &[x, promoted[0], promoted[1]])
}

fn pooling_window(site: &Site) -> Result<Vec<WindowAxis>> {
    let (([x], _), attributes) = (site.leading_operands()?, site.attributes());
    let sizes = attributes.list_of("window_dimensions", site.rank(x), 1)?;
    let padding = attributes.list_of("padding", 2 * sizes.len(), 0)?;
    window(attributes, &sizes, &padding, ["base_dilations", "window_dilations"])
}

/// A window of these sizes. `padding` has a low and a high amount for each, and `dilations` names the attributes
/// that dilate the operand and the window.
pub(super) fn window(
    attributes: &Attributes,
    sizes: &[usize],
    padding: &[isize],
    dilations: [&str; 2],
) -> Result<Vec<WindowAxis>> {
    require!(
        padding.len() == 2 * sizes.len(),
        "a window of {} axes needs two amounts of padding for each",
        sizes.len()
    );
    let steps = |name| attributes.list_of(name, sizes.len(), 1);
    let (strides, base_dilations, dilations) = (steps("window_strides")?, steps(dilations[0])?, steps(dilations[1])?);
    let along = |axis: usize| WindowAxis {
        size: sizes[axis],
        stride: strides[axis],
        low: padding[2 * axis],
        high: padding[2 * axis + 1],
        dilation: dilations[axis],
        base_dilation: base_dilations[axis],
    };
    Ok((0..sizes.len()).map(along).collect())
}

pub(super) fn sort(site: &mut Site) -> Result<Values> {
    let (([first], _), [block]) = (site.leading_operands()?, site.regions()?);
    let (axis, rank) =
        (site.attributes().or("dimension", -1, |all, name| all.number::<isize>(name))?, site.rank(first));
    let from_start = if axis < 0 { rank.checked_add_signed(axis) } else { Some(axis.unsigned_abs()) };
    let axis = from_start.ok_or_else(|| fault!("{} has no axis {axis}", site.ty(first)))?;
    let (less, _) = site.scalar_region(block)?;
    site.apply_many(Op::Sort { axis, less }, &site.operands.clone())
}

/// The `k` greatest elements along the last axis, greatest first, and their indices. Ties go to the lower index.
pub(super) fn top_k(site: &mut Site) -> Result<Values> {
    let ([x], k) = (site.operands()?, site.attributes().number("k")?);
    let axis = site.rank(x).checked_sub(1).ok_or("is not defined on a scalar")?;
    let operands = [total_order_key(site, x)?, x, site.iota(DType::I32, site.shape(x), axis)?];
    let pairs: Axes<_> = operands.iter().flat_map(|&operand| [site.dtype(operand); 2]).collect();
    let less = program(pairs.into_iter().map(ArrayType::scalar), |builder, scalars| {
        Ok(smallvec![builder.compare(Comparison::Gt, scalars[0], scalars[1])?])
    })?;
    let sorted = site.apply_many(Op::Sort { axis, less: Arc::new(less) }, &operands)?;
    site.each(&sorted[1..], |site, array| site.narrow(array, axis, 0, k))
}
