//! The axes along which an instruction can be done a block at a time.

use einloom_core::settings::Precision;
use einloom_core::{Array, Axes, Shape};

use crate::{Binary, Instruction, Op, Program};

/// An axis that runs through an instruction.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Cut {
    /// Which axis it is of each operand. Every block reads the whole of an operand that lacks it.
    pub operands: Axes<Option<usize>>,
    /// Which axis it is of the results. If they lack it, the blocks' results are [folded](fold) together.
    pub result: Option<usize>,
}

pub(super) fn cuts(program: &Program, Instruction { op, operands, results }: &Instruction) -> Vec<Cut> {
    let Some(&result) = results.first() else { return Vec::new() };
    let (shape, to) = (|operand: usize| &program.ty(operands[operand]).shape, &program.ty(result).shape);
    // A cut along `axis` of these operands.
    let of = |which: std::ops::Range<usize>, axis: usize, result: Option<usize>| Cut {
        operands: (0..operands.len()).map(|operand| which.contains(&operand).then_some(axis)).collect(),
        result,
    };
    let along = |source: &dyn Fn(usize) -> Option<usize>| {
        Vec::from_iter((0..to.rank()).filter_map(|axis| Some(of(0..1, source(axis)?, Some(axis)))))
    };
    let alike = |arrays: usize, is_free: &dyn Fn(usize) -> bool| {
        Vec::from_iter((0..to.rank()).filter(|&axis| is_free(axis)).map(|axis| of(0..arrays, axis, Some(axis))))
    };
    let mut cuts = match op {
        _ if op.is_elementwise() => alike(operands.len(), &|_| true),
        Op::Iota { .. } => alike(0, &|_| true),
        Op::Constant(array) => alike(0, &|_| array.as_splat().is_some()),
        Op::Bitcast(_) => alike(1, &|axis| axis < shape(0).rank()),
        Op::Reverse(axes) => alike(1, &|axis| !axes.contains(&axis)),
        Op::Slice { .. } => alike(1, &|axis| shape(0)[axis] == to[axis]),
        Op::Pad { low, high, interior } => alike(1, &|axis| (low[axis], high[axis], interior[axis]) == (0, 0, 0)),
        Op::Concatenate(along) | Op::Sort { axis: along, .. } => alike(operands.len(), &|axis| axis != *along),
        Op::Cumulative { axis: along, .. } => alike(results.len(), &|axis| axis != *along),
        Op::Transpose(permutation) => along(&|axis| Some(permutation[axis])),
        Op::Reshape(_) => along(&|axis| {
            let place = |shape: &Shape, axis: usize| (shape[..axis].iter().product::<usize>(), shape[axis]);
            (0..shape(0).rank()).find(|&source| place(shape(0), source) == place(to, axis))
        }),
        Op::Broadcast { axes, .. } => Vec::from_iter((0..to.rank()).map(|axis| {
            let source = axes.iter().position(|&own| own == axis).filter(|&source| shape(0)[source] == to[axis]);
            Cut { operands: Axes::from_elem(source, 1), result: Some(axis) }
        })),
        Op::Gather { sizes, .. } => {
            Vec::from_iter((0..to.rank() - sizes.rank()).map(|axis| of(1..operands.len(), axis, Some(axis))))
        }
        Op::Scatter { .. } => {
            let batch = shape(operands.len() - 1).rank() - to.rank();
            Vec::from_iter((0..batch).map(|axis| of(1..operands.len(), axis, None)))
        }
        Op::Reduce { axes, .. } => Vec::from_iter((0..shape(0).rank()).map(|axis| {
            let kept = (!axes.contains(&axis)).then(|| axis - axes.iter().filter(|&&folded| folded < axis).count());
            of(0..results.len(), axis, kept)
        })),
        Op::Dot(dot) => {
            let both = |&(left, right): &(usize, usize)| [Some(left), Some(right)];
            let left = dot.left_free(shape(0).rank()).into_iter().map(|axis| [Some(axis), None]);
            let right = dot.right_free(shape(1).rank()).into_iter().map(|axis| [None, Some(axis)]);
            let kept = dot.batch.iter().map(both).chain(left).chain(right).zip((0..).map(Some));
            let all = kept.chain(dot.contracted.iter().map(|pair| (both(pair), None)));
            all.map(|(operands, result)| Cut { operands: operands[..].into(), result }).collect()
        }
        _ => Vec::new(),
    };
    cuts.retain(|cut| cut.result.is_some() || fold(op).is_some());
    cuts
}

/// The function that joins the results of blocks in any order, and the operand that it starts from, if any.
pub(super) fn fold(op: &Op) -> Option<(Binary, Option<usize>)> {
    let function = |combiner: &Program| {
        combiner.as_binary().filter(|function| function.neutral(combiner.ty(combiner.inputs()[0]).dtype).is_some())
    };
    match op {
        Op::Dot(dot) => (dot.precision != Precision::Ordered).then_some((Binary::Add, None)),
        Op::Reduce { combiner, .. } => Some((function(combiner)?, Some(1))),
        Op::Scatter { combiner, .. } => Some((function(combiner)?, Some(0))),
        _ => None,
    }
}

/// The op that gives a result with so many `rows` along the `axis` of one of its cuts.
pub(super) fn resized(op: &Op, axis: usize, rows: usize) -> Op {
    let mut op = op.clone();
    match &mut op {
        Op::Constant(array) => {
            *array = Array::splat(array.as_splat().expect("only a splat is cut"), with_rows(array.shape(), axis, rows));
        }
        Op::Iota { ty, .. } => ty.shape = with_rows(&ty.shape, axis, rows),
        Op::Broadcast { shape, .. } | Op::Reshape(shape) => *shape = with_rows(shape, axis, rows),
        Op::Slice { limit, .. } => limit[axis] = rows,
        _ => {}
    }
    op
}

pub(super) fn with_rows(shape: &Shape, axis: usize, rows: usize) -> Shape {
    (0..shape.rank()).map(|each| if each == axis { rows } else { shape[each] }).collect()
}
