//! The shape rule of each primitive, written once for tensors, importers and transforms alike.

use einloom_core::{ArrayType, DType, Shape};

use self::regions::{combines, scalar_region};
use crate::{Dot, Fft, Op, Program, WindowAxis};

/// Operands that a primitive does not take.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{op}: {rule}")]
pub struct TypeError {
    /// The name of the op.
    pub op: String,
    /// The broken rule, with the shapes that break it.
    pub rule: String,
}

type Rule<T = ArrayType> = Result<T, String>;

macro_rules! require {
    ($holds:expr, $($rule:tt)*) => {
        let holds: bool = $holds;
        if !holds {
            return Err(format!($($rule)*));
        }
    };
}

// After the macro, which it uses.
mod regions;

impl Op {
    /// The results' types for operands of these types.
    pub fn result_types(&self, operands: &[&ArrayType]) -> Result<Vec<ArrayType>, TypeError> {
        let addressable = |types: Vec<ArrayType>| match types.iter().find_map(|ty| ty.checked_bytes().err()) {
            Some(error) => Err(error.to_string()),
            None => Ok(types),
        };
        results(self, operands).and_then(addressable).map_err(|rule| TypeError { op: self.name().into(), rule })
    }
}

impl Program {
    /// Checks that the program takes arguments of these types.
    pub fn check_arguments(&self, given: &[&ArrayType]) -> Result<(), TypeError> {
        check_arguments(self.input_types(), given.iter().copied())
    }
}

/// Checks that the types given to a call are the expected ones.
pub fn check_arguments<'a>(
    expected: impl Iterator<Item = &'a ArrayType> + Clone,
    given: impl Iterator<Item = &'a ArrayType> + Clone,
) -> Result<(), TypeError> {
    same_types("the arguments", expected, given).map_err(|rule| TypeError { op: "call".into(), rule })
}

fn results(op: &Op, operands: &[&ArrayType]) -> Rule<Vec<ArrayType>> {
    match op {
        Op::Scatter { axes, combiner } => scatter(operands, axes, combiner),
        Op::Reduce { axes, combiner } => fold(operands, combiner, |shape| {
            distinct_axes(axes, shape)?;
            Ok((0..shape.rank()).filter(|axis| !axes.contains(axis)).map(|axis| shape[axis]).collect())
        }),
        Op::ReduceWindow { window, combiner } => fold(operands, combiner, |shape| positions(window, shape)),
        Op::Cumulative { axis, combiner, .. } => {
            fold(operands, combiner, |shape| distinct_axes(&[*axis], shape).map(|()| shape.clone()))
        }
        Op::Sort { axis, less } => {
            distinct_axes(&[*axis], common_shape(operands)?)?;
            scalar_region("comparator", less, operands.iter().flat_map(|ty| [ty.dtype; 2]), [DType::Bool])?;
            Ok(owned(operands))
        }
        Op::Factor(factorization) => factorization.result_types(operands),
        Op::BlockDot(format) => Ok(vec![format.result_type(operands)?]),
        Op::Custom(routine) => routine.result_types(operands),
        Op::Collective(collective) => Ok(vec![collective.result_type(operands)?]),
        Op::While { condition, body } => regions::repeat(operands, condition, body),
        Op::Case(branches) => regions::case(operands, branches),
        Op::Scan { body, length, constants, carries, .. } => {
            regions::scan(operands, body, *length, *constants, *carries)
        }
        Op::Call { body, derivative } => regions::call(operands, body, derivative),
        _ => Ok(vec![result(op, operands)?]),
    }
}

fn result(op: &Op, operands: &[&ArrayType]) -> Rule {
    let elementwise = |x: &ArrayType, dtype: Option<DType>| {
        dtype.map(|dtype| x.with_dtype(dtype)).ok_or_else(|| format!("is not defined on {x}"))
    };
    match (op, operands) {
        (Op::Constant(array), []) => Ok(array.ty().clone()),
        (Op::Iota { ty, axis }, []) => distinct_axes(&[*axis], &ty.shape).map(|()| ty.clone()),
        (Op::Unary(function), [x]) => elementwise(x, function.result(x.dtype)),
        (Op::Binary(function), [x, y]) => elementwise(same(x, y)?, function.result(x.dtype)),
        (Op::Compare(comparison), [x, y]) => elementwise(same(x, y)?, comparison.result(x.dtype)),
        (Op::Select, [condition, x, y]) => {
            let expected = same(x, y)?.with_dtype(DType::Bool);
            require!(**condition == expected, "the condition for {x} must be {expected}, not {condition}");
            Ok((*x).clone())
        }
        (Op::Convert(dtype), [x]) => Ok(x.with_dtype(*dtype)),
        (Op::Bitcast(dtype), [x]) => bitcast(x, *dtype),
        (Op::StopGradient | Op::Check(_), [x]) => Ok((*x).clone()),
        (Op::Broadcast { shape, axes }, [x]) => {
            distinct_axes(axes, shape)?;
            let fits = x.shape.iter().zip(axes).all(|(&extent, &axis)| extent == 1 || extent == shape[axis]);
            require!(fits && axes.len() == x.shape.rank(), "cannot lay {} along axes {axes:?} of {shape}", x.shape);
            Ok(x.with_shape(shape))
        }
        (Op::Reshape(shape), [x]) => {
            let (from, to) = (x.shape.numel(), shape.checked_numel().map_err(|error| error.to_string())?);
            require!(from == to, "cannot turn {} into {shape}: they hold {from} and {to} elements", x.shape);
            Ok(x.with_shape(shape))
        }
        (Op::Transpose(permutation), [x]) => {
            distinct_axes(permutation, &x.shape)?;
            one_per_axis("axes", permutation.len(), &x.shape)?;
            Ok(x.with_shape(permutation.iter().map(|&axis| x.shape[axis]).collect::<Shape>()))
        }
        (Op::Reverse(axes), [x]) => distinct_axes(axes, &x.shape).map(|()| (*x).clone()),
        (Op::Slice { start, limit, stride }, [x]) => slice(x, start, limit, stride),
        (Op::Pad { low, high, interior }, [x, value]) => pad(x, value, low, high, interior),
        (Op::Concatenate(axis), [first, ..]) => concatenate(first, operands, *axis),
        (Op::Gather { axes, sizes }, [x, starts @ ..]) => {
            let batch = windows(&x.shape, axes, starts, sizes)?;
            Ok(x.with_shape([&batch[..], sizes].concat()))
        }
        (Op::SelectAndGather { window, select }, [x, values]) => {
            common_shape(operands)?;
            Ok(values.with_shape(selection(x, window, select)?))
        }
        (Op::SelectAndScatter { window, select, combiner }, [x, source, initial]) => {
            let shape = selection(x, window, select)?;
            require!(source.shape == shape, "{} has {shape} windows, but the source is {}", x.shape, source.shape);
            same(initial, &ArrayType::scalar(source.dtype))?;
            scalar_region("combiner", combiner, [source.dtype; 2], [source.dtype])?;
            Ok(x.with_dtype(source.dtype))
        }
        (Op::Dot(axes), [x, y]) => dot(x, y, axes),
        (Op::Convolution(how), [x, filter]) => convolution(x, filter, &how.window, how.groups),
        (Op::Fft { kind, lengths }, [x]) => fft(x, *kind, lengths),
        (Op::TriangularSolve { .. }, [a, b]) => {
            square_matrices(a)?;
            let rows = a.shape.rank() - 1;
            let fits = a.dtype == b.dtype && b.shape.rank() == rows + 1 && a.shape[..rows] == b.shape[..rows];
            require!(fits, "cannot solve {a} for {b}: the dtypes, the batches and the rows must match");
            Ok((*b).clone())
        }
        _ => Err(format!("does not take {} operands", operands.len())),
    }
}

fn bitcast(x: &ArrayType, dtype: DType) -> Rule {
    require!(x.dtype == dtype || ![x.dtype, dtype].contains(&DType::Bool), "cannot read {x} as {dtype}");
    let (from, to) = (x.dtype.bits() as usize, dtype.bits() as usize);
    require!(from.max(to) % from.min(to) == 0, "cannot read {x} as {dtype}: neither width divides the other");
    let mut extents = x.shape.to_vec();
    if from > to {
        extents.push(from / to);
    } else if from < to {
        require!(extents.pop() == Some(to / from), "to be read as {dtype}, {x} needs a last extent of {}", to / from);
    }
    Ok(ArrayType::new(dtype, extents))
}

fn slice(x: &ArrayType, start: &[usize], limit: &[usize], stride: &[usize]) -> Rule {
    [start, limit, stride].iter().try_for_each(|list| one_per_axis("bounds", list.len(), &x.shape))?;
    let extent = |axis: usize| {
        let (start, limit, stride) = (start[axis], limit[axis], stride[axis]);
        require!(start <= limit && limit <= x.shape[axis], "{start}..{limit} is outside axis {axis} of {}", x.shape);
        require!(stride > 0, "the stride along axis {axis} of {} is zero", x.shape);
        Ok((limit - start).div_ceil(stride))
    };
    Ok(x.with_shape((0..x.shape.rank()).map(extent).collect::<Rule<Shape>>()?))
}

fn pad(x: &ArrayType, value: &ArrayType, low: &[isize], high: &[isize], interior: &[usize]) -> Rule {
    same(value, &ArrayType::scalar(x.dtype))?;
    [low.len(), high.len(), interior.len()].iter().try_for_each(|&len| one_per_axis("amounts", len, &x.shape))?;
    let extent = |axis: usize| {
        let (low, high, extent) = (low[axis], high[axis], x.shape[axis] as i128);
        let padded = extent + (extent - 1).max(0) * interior[axis] as i128 + low as i128 + high as i128;
        usize::try_from(padded).map_err(|_| format!("({low}, {high}) leaves axis {axis} of {} at {padded}", x.shape))
    };
    Ok(x.with_shape((0..x.shape.rank()).map(extent).collect::<Rule<Shape>>()?))
}

fn concatenate(first: &ArrayType, operands: &[&ArrayType], axis: usize) -> Rule {
    distinct_axes(&[axis], &first.shape)?;
    let mut extents = first.shape.to_vec();
    for next in &operands[1..] {
        let agree = |other: usize| other == axis || next.shape[other] == first.shape[other];
        let fits = next.dtype == first.dtype && next.shape.rank() == extents.len() && (0..extents.len()).all(agree);
        require!(fits, "cannot join {first} and {next} along axis {axis}: all else must match");
        extents[axis] = extents[axis].saturating_add(next.shape[axis]);
    }
    Ok(first.with_shape(extents))
}

/// Checks the windows of a gather or a scatter, and gives the shape of their starts.
fn windows(shape: &Shape, axes: &[usize], starts: &[&ArrayType], sizes: &Shape) -> Rule<Shape> {
    distinct_axes(axes, shape)?;
    require!(starts.len() == axes.len(), "{} axes are indexed by {} arrays", axes.len(), starts.len());
    require!(starts.iter().all(|ty| ty.dtype.is_integer()), "the indices must be integers, not {starts:?}");
    let fits = sizes.rank() == shape.rank() && sizes.iter().zip(shape.iter()).all(|(size, extent)| size <= extent);
    require!(fits, "a window of {sizes} does not fit in {shape}");
    if starts.is_empty() { Ok(Shape::scalar()) } else { common_shape(starts).cloned() }
}

fn scatter(operands: &[&ArrayType], axes: &[usize], combiner: &Program) -> Rule<Vec<ArrayType>> {
    let count = combiner.outputs().len();
    require!(operands.len() == 2 * count + axes.len(), "does not take {} operands", operands.len());
    let (targets, rest) = operands.split_at(count);
    let (starts, updates) = rest.split_at(axes.len());
    let (shape, given) = (common_shape(targets)?, common_shape(updates)?);
    let (batch, sizes) = given.split_at(given.rank().saturating_sub(shape.rank()));
    let expected = windows(shape, axes, starts, &sizes.into())?;
    require!(*batch == *expected, "updates of {given} do not hold a window of {shape} for each of {expected} starts");
    combines(combiner, targets)?;
    combines(combiner, updates)?;
    Ok(owned(targets))
}

fn fold(operands: &[&ArrayType], combiner: &Program, shape: impl Fn(&Shape) -> Rule<Shape>) -> Rule<Vec<ArrayType>> {
    let (arrays, initial) = operands.split_at(operands.len() / 2);
    let shape = shape(common_shape(arrays)?)?;
    let scalars: Vec<_> = arrays.iter().map(|ty| ArrayType::scalar(ty.dtype)).collect();
    same_types("the initial values", scalars.iter(), initial.iter().copied())?;
    combines(combiner, arrays)?;
    Ok(arrays.iter().map(|ty| ty.with_shape(&shape)).collect())
}

fn selection(x: &ArrayType, window: &[WindowAxis], select: &Program) -> Rule<Shape> {
    require!(window.iter().all(|axis| axis.base_dilation == 1), "the operand cannot be dilated");
    scalar_region("selector", select, [x.dtype; 2], [DType::Bool])?;
    positions(window, &x.shape)
}

fn positions(window: &[WindowAxis], shape: &Shape) -> Rule<Shape> {
    one_per_axis("window axes", window.len(), shape)?;
    let count = |(axis, &extent): (&WindowAxis, &usize)| {
        axis.positions(extent).ok_or_else(|| format!("cannot slide {axis:?} over {shape}: a step is zero or too large"))
    };
    window.iter().zip(shape.iter()).map(count).collect()
}

fn dot(x: &ArrayType, y: &ArrayType, axes: &Dot) -> Rule {
    let (left, right) = (&x.shape, &y.shape);
    require!(x.dtype == y.dtype, "cannot contract {x} with {y}: the dtypes differ");
    let (left_axes, right_axes): (Vec<_>, Vec<_>) = axes.pairs().unzip();
    distinct_axes(&left_axes, left)?;
    distinct_axes(&right_axes, right)?;
    for (role, pairs) in [("batch", &axes.batch), ("inner", &axes.contracted)] {
        for (a, b) in pairs.iter().map(|&(a, b)| (left[a], right[b])) {
            require!(a == b, "cannot contract {left} with {right}: the {role} extents {a} and {b} differ");
        }
    }
    let from_left = axes.batch.iter().map(|pair| pair.0).chain(axes.left_free(left.rank())).map(|axis| left[axis]);
    let from_right = axes.right_free(right.rank()).into_iter().map(|axis| right[axis]);
    Ok(x.with_shape(from_left.chain(from_right).collect::<Shape>()))
}

fn convolution(x: &ArrayType, filter: &ArrayType, window: &[WindowAxis], groups: usize) -> Rule {
    let cannot = || format!("cannot apply filters of {filter} to {x}");
    require!(x.dtype == filter.dtype, "{}: the dtypes differ", cannot());
    let rank = window.len() + 2;
    require!(x.shape.rank() == rank && filter.shape.rank() == rank, "{}: both must have rank {rank}", cannot());
    let (features, outputs, taken) = (x.shape[1], filter.shape[0], filter.shape[1].saturating_mul(groups));
    require!(groups > 0 && outputs % groups == 0, "{}: {outputs} outputs do not make {groups} groups", cannot());
    require!(features == taken, "{}: they take {taken} channels, not {features}", cannot());
    require!(window.iter().map(|axis| &axis.size).eq(&filter.shape[2..]), "{}: the window's size differs", cannot());
    let spatial = positions(window, &x.shape[2..].into())?;
    Ok(x.with_shape([&[x.shape[0], outputs], &spatial[..]].concat()))
}

fn fft(x: &ArrayType, kind: Fft, lengths: &Shape) -> Rule {
    require!((1..=x.shape.rank()).contains(&lengths.rank()), "cannot transform {lengths} points of {x}");
    let signal = [&x.shape[..x.shape.rank() - lengths.rank()], lengths].concat();
    let complex = x.dtype.real().complex().ok_or_else(|| format!("is not defined on {x}"))?;
    let mut half = signal.clone();
    half[signal.len() - 1] = signal.last().map_or(0, |&points| if points == 0 { 0 } else { points / 2 + 1 });
    let (real, half) = (ArrayType::new(complex.real(), signal), ArrayType::new(complex, half));
    let (from, to) = match kind {
        Fft::Forward | Fft::Inverse => (real.with_dtype(complex), real.with_dtype(complex)),
        Fft::Real => (real, half),
        Fft::InverseReal => (half, real),
    };
    require!(*x == from, "a transform of {lengths} points takes {from}, not {x}");
    Ok(to)
}

fn square_matrices(a: &ArrayType) -> Rule<()> {
    require!(matches!(a.shape[..], [.., rows, columns] if rows == columns), "{a} does not end in square matrices");
    require!(a.dtype.is_float() || a.dtype.is_complex(), "is not defined on {a}");
    Ok(())
}

fn same_types<'a>(
    role: impl std::fmt::Display,
    expected: impl Iterator<Item = &'a ArrayType> + Clone,
    given: impl Iterator<Item = &'a ArrayType> + Clone,
) -> Rule<()> {
    let agree = expected.clone().eq(given.clone());
    require!(agree, "{role} must be {:?}, not {:?}", Vec::from_iter(expected), Vec::from_iter(given));
    Ok(())
}

fn same<'a>(x: &'a ArrayType, y: &ArrayType) -> Rule<&'a ArrayType> {
    require!(x == y, "the operands must have one type, not {x} and {y}");
    Ok(x)
}

fn common_shape<'a>(operands: &[&'a ArrayType]) -> Rule<&'a Shape> {
    let shape = &operands.first().ok_or("there is no operand")?.shape;
    require!(operands.iter().all(|ty| ty.shape == *shape), "the operands must have one shape, not {operands:?}");
    Ok(shape)
}

fn distinct_axes(axes: &[usize], shape: &Shape) -> Rule<()> {
    for (position, axis) in axes.iter().enumerate() {
        require!(*axis < shape.rank(), "{shape} has no axis {axis}");
        require!(!axes[..position].contains(axis), "axis {axis} of {shape} is named twice");
    }
    Ok(())
}

fn one_per_axis(what: &str, count: usize, shape: &Shape) -> Rule<()> {
    require!(count == shape.rank(), "{shape} needs {} {what}, not {count}", shape.rank());
    Ok(())
}

fn owned(types: &[&ArrayType]) -> Vec<ArrayType> {
    types.iter().copied().cloned().collect()
}
