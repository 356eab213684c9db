//! Dynamic slices, and gather and scatter in full, as the primitives' plain windows between transposes and reshapes.

use einloom_core::{Axes, DType, Scalar, Shape};
use einloom_graph::{Binary, Op, Program, ValueId, Values};

use super::site::Site;
use crate::compose::{Emit, other_axes, without};
use crate::error::{Result, require};

pub(super) fn dynamic_slice(site: &mut Site) -> Result<ValueId> {
    let ([x], starts) = site.leading_operands()?;
    let sizes: Shape = site.attributes().list("slice_sizes")?.into_iter().collect();
    let axes = sliding_axes(site, x, &starts, &sizes)?;
    let operands: Values = [x].into_iter().chain(axes.iter().map(|&axis| starts[axis])).collect();
    site.apply(Op::Gather { axes, sizes }, &operands)
}

pub(super) fn dynamic_update_slice(site: &mut Site) -> Result<ValueId> {
    let ([x, update], starts) = site.leading_operands()?;
    let (shape, sizes) = (site.shape(x), site.shape(update));
    let axes = sliding_axes(site, x, &starts, &sizes)?;
    let mut operands = vec![x];
    // A scatter would skip the window that this operation moves inside.
    for &axis in &axes {
        let last = Scalar::highest(site.dtype(starts[axis])).to_integer().min((shape[axis] - sizes[axis]) as i128);
        let raised = site.with(Binary::Max, starts[axis], 0)?;
        operands.push(site.with(Binary::Min, raised, last)?);
    }
    operands.push(update);
    site.apply(Op::Scatter { axes, combiner: Program::replacement(site.dtype(x)) }, &operands)
}

/// The axes of `x` along which a window of `sizes` has room to move.
fn sliding_axes(site: &Site, x: ValueId, starts: &[ValueId], sizes: &Shape) -> Result<Axes> {
    let shape = site.shape(x);
    let scalars = starts.iter().all(|&start| site.rank(start) == 0 && site.dtype(start).is_integer());
    require!(scalars && starts.len() == shape.rank(), "{shape} needs {} starts, all integer scalars", shape.rank());
    require!(sizes.rank() == shape.rank(), "a window of {sizes} does not fit in {shape}");
    Ok((0..shape.rank()).filter(|&axis| sizes[axis] < shape[axis]).collect())
}

/// The names of the same dimension numbers in a gather and in a scatter.
struct Spelling {
    window: &'static str,
    collapsed: &'static str,
    operand_batch: &'static str,
    index_batch: &'static str,
    indexed: &'static str,
}

const GATHER: Spelling = Spelling {
    window: "offset_dims",
    collapsed: "collapsed_slice_dims",
    operand_batch: "operand_batching_dims",
    index_batch: "start_indices_batching_dims",
    indexed: "start_index_map",
};

const SCATTER: Spelling = Spelling {
    window: "update_window_dims",
    collapsed: "inserted_window_dims",
    operand_batch: "input_batching_dims",
    index_batch: "scatter_indices_batching_dims",
    indexed: "scatter_dims_to_operand_dims",
};

/// Where the windows of a gather or a scatter are, and how the array that holds them all is laid out.
struct Windows {
    /// The operand's axes that `starts` index.
    axes: Axes,
    starts: Values,
    /// The shape of each array of starts.
    batch: Shape,
    /// The operand's axes along which a window has one element and no axis of its own.
    collapsed: Axes,
    /// The batch axes of the array of windows, then its others.
    layout: Axes,
}

impl Windows {
    fn read(site: &mut Site, spelling: &Spelling, rank: usize, indices: ValueId) -> Result<Windows> {
        let attributes = site.attributes();
        let (mut axes, window): (Axes, Axes) = (attributes.list(spelling.indexed)?, attributes.list(spelling.window)?);
        let vector_axis = attributes.or("index_vector_dim", 0, |all, name| all.number::<usize>(name))?;
        let shape = site.shape(indices);
        require!(vector_axis <= shape.rank(), "indices of {shape} have no axis {vector_axis}");
        require!(site.dtype(indices).is_integer(), "the indices must be integers, not {}", site.ty(indices));
        let count = shape.get(vector_axis).copied().unwrap_or(1);
        require!(count == axes.len(), "{} axes are indexed by vectors of {count}", axes.len());
        let batch = without(&shape, &[vector_axis]);
        let mut starts = Values::new();
        for index in 0..count {
            starts.push(if vector_axis == shape.rank() { indices } else { site.pick(indices, vector_axis, index)? });
        }

        // A batching axis is one whose start is the window's own position.
        let (ours, theirs): (Axes, Axes) =
            (attributes.list(spelling.operand_batch)?, attributes.list(spelling.index_batch)?);
        require!(ours.len() == theirs.len() && !theirs.contains(&vector_axis), "the batching axes do not pair up");
        for axis in theirs.iter().map(|&axis| axis - usize::from(axis > vector_axis)) {
            let fits = batch.get(axis).is_some_and(|&extent| i32::try_from(extent).is_ok());
            starts.push(site.iota(if fits { DType::I32 } else { DType::I64 }, &batch, axis)?);
        }
        axes.extend_from_slice(&ours);

        let collapsed: Axes = attributes.list(spelling.collapsed)?.into_iter().chain(ours).collect();
        let kept = other_axes(rank, &collapsed).len();
        require!(kept + collapsed.len() == rank, "cannot collapse the axes {collapsed:?} of an array of rank {rank}");
        require!(kept == window.len(), "windows have {kept} axes, but `{}` names {}", spelling.window, window.len());
        let layout = other_axes(batch.rank() + kept, &window).into_iter().chain(window).collect();
        Ok(Windows { axes, starts, batch, collapsed, layout })
    }

    /// The primitives take the batch's shape from the starts, so where there are none, index a new first axis.
    /// Gives the shape of that axis, or of none.
    fn ensure_starts(&mut self, site: &mut Site) -> Result<&'static [usize]> {
        if !self.starts.is_empty() {
            return Ok(&[]);
        }
        self.axes.push(0);
        self.starts.push(site.splat(Scalar::zero(DType::I32), &self.batch)?);
        Ok(&[1])
    }
}

pub(super) fn gather(site: &mut Site) -> Result<ValueId> {
    let ([x, indices], rest) = site.leading_operands()?;
    let sizes: Axes = match rest[..] {
        [sizes] => site.fold(sizes)?,
        _ => site.attributes().list("slice_sizes")?,
    };
    let shape = site.shape(x);
    let mut windows = Windows::read(site, &GATHER, shape.rank(), indices)?;
    require!(sizes.len() == shape.rank(), "{shape} needs {} slice sizes, not {}", shape.rank(), sizes.len());
    let gathered = Shape::from([&windows.batch[..], &without(&sizes, &windows.collapsed)].concat());
    let gathered = if gathered.checked_numel()? == 0 {
        site.splat(Scalar::zero(site.dtype(x)), gathered)?
    } else {
        let extra = windows.ensure_starts(site)?;
        let x = site.reshape(x, [extra, &shape].concat())?;
        let op = Op::Gather { axes: windows.axes, sizes: [extra, &sizes].concat().into() };
        let full = site.apply(op, &[&[x], &windows.starts[..]].concat())?;
        site.reshape(full, gathered)?
    };
    site.move_axes(gathered, &windows.layout)
}

pub(super) fn scatter(site: &mut Site) -> Result<Values> {
    let (operands, count) = (site.operands.clone(), site.operands.len() / 2);
    require!(count > 0 && operands.len() % 2 == 1, "takes arrays, indices, and an update for each array");
    let [block] = site.regions()?;
    let (combiner, dtypes) = site.scalar_region(block)?;
    let (targets, updates) =
        (site.promote(&operands[..count], &dtypes)?, site.promote(&operands[count + 1..], &dtypes)?);
    let shape = site.shape(targets[0]);
    require!(targets.iter().all(|&target| site.shape(target) == shape), "the arrays must have one shape");
    let mut windows = Windows::read(site, &SCATTER, shape.rank(), operands[count])?;
    if shape.contains(&0) {
        return Ok(targets);
    }
    let extra = windows.ensure_starts(site)?;
    let targets = site.each(&targets, |site, target| site.reshape(target, [extra, &shape].concat()))?;
    let updates = site.each(&updates, |site, update| {
        let ordered = site.transpose(update, &windows.layout)?;
        let given = site.shape(ordered);
        let (batch, kept) = given.split_at(windows.batch.rank());
        let mut sizes = vec![1; shape.rank()];
        other_axes(shape.rank(), &windows.collapsed).iter().zip(kept).for_each(|(&axis, &size)| sizes[axis] = size);
        site.reshape(ordered, [batch, extra, &sizes].concat())
    })?;
    let op = Op::Scatter { axes: windows.axes, combiner };
    let results = site.apply_many(op, &[targets, windows.starts, updates].concat())?;
    site.each(&results, |site, result| site.reshape(result, &shape))
}
