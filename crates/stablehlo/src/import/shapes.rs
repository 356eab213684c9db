//! Operations that make arrays or rearrange them. A `dynamic_` one is the same, with operands for its attributes.

use einloom_core::{Axes, Scalar, Shape};
use einloom_graph::{Op, ValueId};

use super::site::Site;
use crate::compose::Emit;
use crate::error::Result;

fn is_dynamic(site: &Site) -> bool {
    site.operation.name.contains("dynamic_")
}

/// The `N` operands that hold data, and the result's shape: declared, or else given by one more operand.
fn shaped<const N: usize>(site: &Site) -> Result<([ValueId; N], Shape)> {
    match site.leading_operands()? {
        (data, rest) if is_dynamic(site) && rest.len() == 1 => Ok((data, site.fold(rest[0])?.into_iter().collect())),
        _ => Ok((site.operands()?, site.declared(0)?.fixed()?.shape)),
    }
}

/// A list that is the attribute `name`, or the operand at `position` of a dynamic operation.
fn list<T: TryFrom<i128>>(site: &Site, name: &str, position: usize) -> Result<Axes<T>> {
    match site.operands.get(position) {
        Some(&operand) if is_dynamic(site) => site.fold(operand),
        _ => site.attributes().list(name),
    }
}

pub(super) fn constant(site: &mut Site) -> Result<ValueId> {
    site.apply(Op::Constant(site.attributes().dense("value")?), &site.operands::<0>()?)
}

pub(super) fn extent(site: &mut Site) -> Result<ValueId> {
    let ([x], axis) = (site.operands()?, site.attributes().number::<usize>("dimension")?);
    let extent = site.shape(x).get(axis).and_then(|&extent| i32::try_from(extent).ok());
    let extent = extent.ok_or_else(|| format!("{} has no axis {axis} whose extent fits an i32", site.ty(x)))?;
    site.splat(Scalar::new(extent), [])
}

pub(super) fn iota(site: &mut Site) -> Result<ValueId> {
    let ([], shape) = shaped(site)?;
    site.iota(site.declared(0)?.dtype, shape, site.attributes().number("iota_dimension")?)
}

pub(super) fn broadcast(site: &mut Site) -> Result<ValueId> {
    let ([x], shape) = shaped(site)?;
    site.broadcast(x, shape, &site.attributes().list("broadcast_dimensions")?)
}

pub(super) fn prepend_axes(site: &mut Site) -> Result<ValueId> {
    let ([x], leading) = (site.operands()?, site.attributes().list("broadcast_sizes")?);
    let shape = [&leading[..], &site.shape(x)].concat();
    let axes: Axes = (leading.len()..shape.len()).collect();
    site.broadcast(x, shape, &axes)
}

pub(super) fn reshape(site: &mut Site) -> Result<ValueId> {
    let ([x], shape) = shaped(site)?;
    site.reshape(x, shape)
}

pub(super) fn transpose(site: &mut Site) -> Result<ValueId> {
    let [x] = site.operands()?;
    site.transpose(x, &site.attributes().list("permutation")?)
}

pub(super) fn reverse(site: &mut Site) -> Result<ValueId> {
    site.apply(Op::Reverse(site.attributes().list("dimensions")?), &site.operands::<1>()?)
}

pub(super) fn slice(site: &mut Site) -> Result<ValueId> {
    let (x, _) = site.leading_operands::<1>()?;
    let (start, limit) = (list(site, "start_indices", 1)?, list(site, "limit_indices", 2)?);
    site.apply(Op::Slice { start, limit, stride: list(site, "strides", 3)? }, &x)
}

pub(super) fn pad(site: &mut Site) -> Result<ValueId> {
    let (operands, _) = site.leading_operands::<2>()?;
    let (low, high) = (list(site, "edge_padding_low", 2)?, list(site, "edge_padding_high", 3)?);
    site.apply(Op::Pad { low, high, interior: list(site, "interior_padding", 4)? }, &operands)
}

pub(super) fn concatenate(site: &mut Site) -> Result<ValueId> {
    site.apply(Op::Concatenate(site.attributes().number("dimension")?), &site.operands.clone())
}
