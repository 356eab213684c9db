//! Shorthands for saying one op in terms of others, which both directions do.

use einloom_core::{Array, ArrayType, Axes, DType, Kind, Scalar, Shape};
use einloom_graph::{Binary, Builder, Collective, Comparison, Groups, Op, Pattern, Program, Unary, ValueId, Values};

use crate::error::{Result, require};

/// Somewhere that primitives can be applied. The shorthands leave out steps that would change nothing.
pub(crate) trait Emit {
    fn apply_many(&mut self, op: Op, operands: &[ValueId]) -> Result<Values>;

    fn ty(&self, value: ValueId) -> &ArrayType;

    fn apply(&mut self, op: Op, operands: &[ValueId]) -> Result<ValueId> {
        Ok(self.apply_many(op, operands)?[0])
    }

    /// Applies each instruction of `program`, which must take these arguments, as `step` says.
    fn replay(
        &mut self,
        program: &Program,
        arguments: &[ValueId],
        mut step: impl FnMut(&mut Self, &Op, &[ValueId]) -> Result<Values>,
    ) -> Result<Values> {
        let mut renamed = vec![None; program.value_count()];
        let rename = |renamed: &[Option<ValueId>], values: &[ValueId]| -> Values {
            values.iter().map(|value| renamed[value.index()].expect("a value is defined before its uses")).collect()
        };
        program.inputs().iter().zip(arguments).for_each(|(input, &copy)| renamed[input.index()] = Some(copy));
        for instruction in program.instructions() {
            let copies = step(self, &instruction.op, &rename(&renamed, &instruction.operands))?;
            instruction.results.iter().zip(copies).for_each(|(result, copy)| renamed[result.index()] = Some(copy));
        }
        Ok(rename(&renamed, program.outputs()))
    }

    fn inline(&mut self, program: &Program, arguments: &[ValueId]) -> Result<Values> {
        program.check_arguments(&arguments.iter().map(|&value| self.ty(value)).collect::<Vec<_>>())?;
        self.replay(program, arguments, |this, op, operands| this.apply_many(op.clone(), operands))
    }

    /// Applies a program of elementwise ops on scalars to each element of arrays of this shape.
    fn map(&mut self, program: &Program, arrays: &[ValueId], shape: &Shape) -> Result<Values> {
        self.replay(program, arrays, |this, op, operands| match op {
            Op::Constant(value) => this.apply_many(Op::Constant(Array::splat(value.get(&[]), shape)), &[]),
            _ => this.apply_many(op.clone(), operands),
        })
    }

    fn shape(&self, x: ValueId) -> Shape {
        self.ty(x).shape.clone()
    }

    fn rank(&self, x: ValueId) -> usize {
        self.ty(x).shape.rank()
    }

    fn dtype(&self, x: ValueId) -> DType {
        self.ty(x).dtype
    }

    fn splat(&mut self, value: Scalar, shape: impl Into<Shape>) -> Result<ValueId> {
        self.apply(Op::Constant(Array::splat(value, shape)), &[])
    }

    /// An array of the type of `x` that holds this integer.
    fn like(&mut self, x: ValueId, value: i128) -> Result<ValueId> {
        self.splat(Scalar::from_integer(self.dtype(x), value), self.shape(x))
    }

    /// An array of the type of `x` that holds this real number.
    fn real_like(&mut self, x: ValueId, value: f64) -> Result<ValueId> {
        self.splat(Scalar::from_f64(self.dtype(x), value), self.shape(x))
    }

    fn iota(&mut self, dtype: DType, shape: impl Into<Shape>, axis: usize) -> Result<ValueId> {
        self.apply(Op::Iota { ty: ArrayType::new(dtype, shape), axis }, &[])
    }

    fn unary(&mut self, function: Unary, x: ValueId) -> Result<ValueId> {
        self.apply(Op::Unary(function), &[x])
    }

    fn binary(&mut self, function: Binary, x: ValueId, y: ValueId) -> Result<ValueId> {
        self.apply(Op::Binary(function), &[x, y])
    }

    /// `function(x, integer)`.
    fn with(&mut self, function: Binary, x: ValueId, integer: i128) -> Result<ValueId> {
        let y = self.like(x, integer)?;
        self.binary(function, x, y)
    }

    fn compare(&mut self, comparison: Comparison, x: ValueId, y: ValueId) -> Result<ValueId> {
        self.apply(Op::Compare(comparison), &[x, y])
    }

    fn compare_with(&mut self, comparison: Comparison, x: ValueId, integer: i128) -> Result<ValueId> {
        let y = self.like(x, integer)?;
        self.compare(comparison, x, y)
    }

    fn times(&mut self, x: ValueId, factor: f64) -> Result<ValueId> {
        let y = self.real_like(x, factor)?;
        self.binary(Binary::Mul, x, y)
    }

    /// Where `|x|` is in this relation to `bound`.
    fn magnitude_is(&mut self, x: ValueId, relation: Comparison, bound: f64) -> Result<ValueId> {
        // A narrow float may not hold the bound.
        let x = self.convert(x, self.dtype(x).native())?;
        let (magnitude, bound) = (self.unary(Unary::Abs, x)?, self.real_like(x, bound)?);
        self.compare(relation, magnitude, bound)
    }

    /// Where, in the matrices of `x`, the row's number is in this relation to the column's.
    fn mask(&mut self, relation: Comparison, x: ValueId) -> Result<ValueId> {
        let (shape, rank) = (self.shape(x), self.rank(x));
        let (row, column) = (self.iota(DType::I32, &shape, rank - 2)?, self.iota(DType::I32, &shape, rank - 1)?);
        self.compare(relation, row, column)
    }

    fn select(&mut self, condition: ValueId, on_true: ValueId, on_false: ValueId) -> Result<ValueId> {
        self.apply(Op::Select, &[condition, on_true, on_false])
    }

    fn convert(&mut self, x: ValueId, dtype: DType) -> Result<ValueId> {
        if self.dtype(x) == dtype { Ok(x) } else { self.apply(Op::Convert(dtype), &[x]) }
    }

    fn bitcast(&mut self, x: ValueId, dtype: DType) -> Result<ValueId> {
        if self.dtype(x) == dtype { Ok(x) } else { self.apply(Op::Bitcast(dtype), &[x]) }
    }

    /// The real and the imaginary part.
    fn parts(&mut self, z: ValueId) -> Result<[ValueId; 2]> {
        Ok([self.unary(Unary::Real, z)?, self.unary(Unary::Imag, z)?])
    }

    fn conjugate(&mut self, z: ValueId) -> Result<ValueId> {
        if !self.dtype(z).is_complex() {
            return Ok(z);
        }
        let [real, imaginary] = self.parts(z)?;
        let negated = self.unary(Unary::Neg, imaginary)?;
        self.binary(Binary::Complex, real, negated)
    }

    fn reshape(&mut self, x: ValueId, shape: impl Into<Shape>) -> Result<ValueId> {
        let shape = shape.into();
        if self.ty(x).shape == shape { Ok(x) } else { self.apply(Op::Reshape(shape), &[x]) }
    }

    fn transpose(&mut self, x: ValueId, permutation: &[usize]) -> Result<ValueId> {
        let identity = permutation.iter().copied().eq(0..self.rank(x));
        if identity { Ok(x) } else { self.apply(Op::Transpose(permutation.into()), &[x]) }
    }

    /// Undoes [`transpose`](Self::transpose): axis `i` of `x` moves to `destinations[i]`.
    fn move_axes(&mut self, x: ValueId, destinations: &[usize]) -> Result<ValueId> {
        let source = |axis| destinations.iter().position(|&destination| destination == axis);
        let permutation: Axes = (0..destinations.len()).filter_map(source).collect();
        require!(permutation.len() == destinations.len(), "the axes {destinations:?} are not a permutation");
        self.transpose(x, &permutation)
    }

    fn broadcast(&mut self, x: ValueId, shape: impl Into<Shape>, axes: &[usize]) -> Result<ValueId> {
        let shape = shape.into();
        let identity = self.ty(x).shape == shape && axes.iter().copied().eq(0..shape.rank());
        if identity { Ok(x) } else { self.apply(Op::Broadcast { shape, axes: axes.into() }, &[x]) }
    }

    /// `x` in the shape of `other` if it is a scalar, and otherwise as it is.
    fn spread(&mut self, x: ValueId, other: ValueId) -> Result<ValueId> {
        if self.rank(x) == 0 { self.broadcast(x, self.shape(other), &[]) } else { Ok(x) }
    }

    /// `start..limit` of one axis.
    fn narrow(&mut self, x: ValueId, axis: usize, start: usize, limit: usize) -> Result<ValueId> {
        let shape = self.shape(x);
        require!(axis < shape.rank(), "{shape} has no axis {axis}");
        let (mut starts, mut limits) = (Axes::from_elem(0, shape.rank()), Axes::from_slice(&shape));
        (starts[axis], limits[axis]) = (start, limit);
        let slice = Op::Slice { start: starts, limit: limits, stride: Axes::from_elem(1, shape.rank()) };
        if (start, limit) == (0, shape[axis]) { Ok(x) } else { self.apply(slice, &[x]) }
    }

    /// The slice at `index` of one axis, without that axis.
    fn pick(&mut self, x: ValueId, axis: usize, index: usize) -> Result<ValueId> {
        let slice = self.narrow(x, axis, index, index + 1)?;
        self.reshape(slice, without(&self.shape(x), &[axis]))
    }

    /// Joins arrays of one shape along a new axis.
    fn stack(&mut self, arrays: &[ValueId], axis: usize) -> Result<ValueId> {
        let mut extents = self.shape(arrays[0]).to_vec();
        extents.insert(axis, 1);
        let layers = self.each(arrays, |this, x| this.reshape(x, &extents[..]))?;
        if let [only] = layers[..] { Ok(only) } else { self.apply(Op::Concatenate(axis), &layers) }
    }

    /// Folds `axes` away with a function that has a neutral element.
    fn reduce(&mut self, function: Binary, x: ValueId, axes: &[usize]) -> Result<ValueId> {
        let dtype = self.dtype(x);
        let initial = self.splat(function.neutral(dtype).expect("the function has a neutral element"), [])?;
        self.apply(Op::Reduce { axes: axes.into(), combiner: Program::combiner(function, dtype) }, &[x, initial])
    }

    /// `step` of each value.
    fn each(
        &mut self,
        values: &[ValueId],
        mut step: impl FnMut(&mut Self, ValueId) -> Result<ValueId>,
    ) -> Result<Values> {
        values.iter().map(|&value| step(self, value)).collect()
    }

    fn types(&self, values: &[ValueId]) -> Vec<ArrayType> {
        values.iter().map(|&value| self.ty(value).clone()).collect()
    }
}

impl Emit for Builder {
    fn apply_many(&mut self, op: Op, operands: &[ValueId]) -> Result<Values> {
        Ok(Builder::apply_many(self, op, operands)?)
    }

    fn ty(&self, value: ValueId) -> &ArrayType {
        Builder::ty(self, value)
    }
}

/// The program that `body` builds from arguments of these types.
pub(crate) fn program(
    inputs: impl IntoIterator<Item = ArrayType>,
    body: impl FnOnce(&mut Builder, &[ValueId]) -> Result<Values>,
) -> Result<Program> {
    let mut builder = Builder::new();
    let inputs: Values = inputs.into_iter().map(|ty| builder.input(ty)).collect();
    let outputs = body(&mut builder, &inputs)?;
    Ok(builder.finish(&outputs))
}

/// The integer dtype of this kind whose elements take `size` bytes, which is 1, 2, 4 or 8.
pub(crate) fn integer(kind: Kind, size: usize) -> DType {
    let found = DType::NATIVE.iter().find(|dtype| dtype.kind() == kind && dtype.size() == size);
    *found.expect("there is an integer as wide as any real dtype")
}

/// The unsigned integer dtype with as many bits as a real one.
pub(crate) fn word(dtype: DType) -> Result<DType> {
    let found = DType::ALL.iter().find(|word| word.kind() == Kind::Unsigned && word.bits() == dtype.bits());
    found.copied().ok_or_else(|| crate::error::fault!("no integer is as wide as {dtype}"))
}

/// The axes of an array of this rank that are not among `axes`.
pub(crate) fn other_axes(rank: usize, axes: &[usize]) -> Axes {
    (0..rank).filter(|axis| !axes.contains(axis)).collect()
}

/// The extents of all axes but these.
pub(crate) fn without(extents: &[usize], axes: &[usize]) -> Shape {
    other_axes(extents.len(), axes).iter().map(|&axis| extents[axis]).collect()
}

/// The running rank's entry of a table that has one for each.
pub(crate) fn by_rank(emit: &mut impl Emit, table: &[u32]) -> Result<ValueId> {
    let rank = Collective { pattern: Pattern::Position, groups: Groups::whole(table.len()) };
    let table = Array::from_slice([table.len()], table).map_err(|error| error.to_string())?;
    let operands = [emit.apply(Op::Constant(table), &[])?, emit.apply(Op::Collective(rank), &[])?];
    let entry = emit.apply(Op::Gather { axes: [0][..].into(), sizes: [1].into() }, &operands)?;
    emit.reshape(entry, [])
}
