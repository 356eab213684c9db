//! Values with operators, so that a rule reads like its maths.
//!
//! Rules start from a well-typed program, so a type error here is a bug in a rule, and panics.

use std::cell::RefCell;
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Sub};

use einloom_core::{Array, ArrayType, Axes, DType, Scalar, Shape};
use rustc_hash::FxHashMap;

use crate::{Binary, Builder, Comparison, Op, Program, Unary, ValueId, Values};

/// A program under construction, which its values add to.
#[derive(Default)]
pub(crate) struct Emitter {
    builder: RefCell<Builder>,
    constants: RefCell<FxHashMap<ValueId, Scalar>>,
}

/// A value of an [`Emitter`]'s program.
#[derive(Clone, Copy)]
pub(crate) struct Expr<'e> {
    pub(crate) emitter: &'e Emitter,
    id: ValueId,
}

/// A tangent or a cotangent. `None` is a zero that is never computed.
pub(crate) type Tangent<'e> = Option<Expr<'e>>;

/// The sum of two tangents.
pub(crate) fn plus<'e>(left: Tangent<'e>, right: Tangent<'e>) -> Tangent<'e> {
    left.into_iter().chain(right).reduce(Add::add)
}

impl Emitter {
    pub(crate) fn input(&self, ty: &ArrayType) -> Expr<'_> {
        Expr { emitter: self, id: self.builder.borrow_mut().input(ty.clone()) }
    }

    pub(crate) fn apply_many(&self, op: Op, operands: &[Expr<'_>]) -> Vec<Expr<'_>> {
        let constant = if let Op::Constant(array) = &op { array.as_splat() } else { None };
        let results = self.builder.borrow_mut().apply_many(op, &ids(operands));
        let results = results.unwrap_or_else(|error| panic!("a rule is ill typed: {error}"));
        self.constants.borrow_mut().extend(constant.map(|value| (results[0], value)));
        results.into_iter().map(|id| Expr { emitter: self, id }).collect()
    }

    pub(crate) fn apply(&self, op: Op, operands: &[Expr<'_>]) -> Expr<'_> {
        self.apply_many(op, operands)[0]
    }

    pub(crate) fn scalar(&self, value: Scalar) -> Expr<'_> {
        self.apply(Op::Constant(Array::from(value)), &[])
    }

    pub(crate) fn full(&self, ty: &ArrayType, value: f64) -> Expr<'_> {
        self.scalar(Scalar::from_f64(ty.dtype, value)).spread(&ty.shape, &[])
    }

    pub(crate) fn finish(&self, outputs: &[Expr<'_>]) -> Program {
        self.builder.take().finish(&ids(outputs))
    }
}

fn ids(values: &[Expr<'_>]) -> Values {
    values.iter().map(|value| value.id).collect()
}

/// The second operand of an elementwise op: a value, or a number that takes the type of the first.
pub(crate) trait Operand<'e> {
    fn like(self, other: Expr<'e>) -> Expr<'e>;
}

impl<'e> Operand<'e> for Expr<'e> {
    fn like(self, _: Expr<'e>) -> Expr<'e> {
        self
    }
}

impl<'e> Operand<'e> for f64 {
    fn like(self, other: Expr<'e>) -> Expr<'e> {
        other.emitter.full(&other.ty(), self)
    }
}

impl<'e> Operand<'e> for Tangent<'e> {
    fn like(self, other: Expr<'e>) -> Expr<'e> {
        self.unwrap_or_else(|| 0.0.like(other))
    }
}

impl<'e> Expr<'e> {
    pub(crate) fn ty(self) -> ArrayType {
        self.emitter.builder.borrow().ty(self.id).clone()
    }

    pub(crate) fn dtype(self) -> DType {
        self.ty().dtype
    }

    pub(crate) fn shape(self) -> Shape {
        self.ty().shape
    }

    /// The value of every element, if this is a constant that has just one.
    pub(crate) fn as_constant(self) -> Option<Scalar> {
        self.emitter.constants.borrow().get(&self.id).copied()
    }

    /// A scalar of this value's dtype.
    pub(crate) fn scalar(self, value: f64) -> Expr<'e> {
        self.emitter.scalar(Scalar::from_f64(self.dtype(), value))
    }

    /// Applies `op` to this value and then `others`.
    pub(crate) fn apply(self, op: Op, others: &[Expr<'e>]) -> Expr<'e> {
        self.emitter.apply(op, &[&[self], others].concat())
    }

    pub(crate) fn unary(self, function: Unary) -> Expr<'e> {
        self.apply(Op::Unary(function), &[])
    }

    pub(crate) fn binary(self, function: Binary, other: impl Operand<'e>) -> Expr<'e> {
        self.apply(Op::Binary(function), &[other.like(self)])
    }

    pub(crate) fn is(self, comparison: Comparison, other: impl Operand<'e>) -> Expr<'e> {
        self.apply(Op::Compare(comparison), &[other.like(self)])
    }

    pub(crate) fn select(self, on_true: Expr<'e>, on_false: impl Operand<'e>) -> Expr<'e> {
        self.apply(Op::Select, &[on_true, on_false.like(on_true)])
    }

    /// This value, with `other` in its place where `condition` holds.
    pub(crate) fn unless(self, condition: Expr<'e>, other: impl Operand<'e>) -> Expr<'e> {
        condition.select(other.like(self), self)
    }

    pub(crate) fn convert(self, dtype: DType) -> Expr<'e> {
        if self.dtype() == dtype { self } else { self.apply(Op::Convert(dtype), &[]) }
    }

    pub(crate) fn real(self) -> Expr<'e> {
        if self.dtype().is_complex() { self.unary(Unary::Real) } else { self }
    }

    pub(crate) fn conj(self) -> Expr<'e> {
        if self.dtype().is_complex() { self.real().binary(Binary::Complex, -self.unary(Unary::Imag)) } else { self }
    }

    /// Applies a function to both parts of a complex value.
    pub(crate) fn map_parts(self, function: impl Fn(Expr<'e>) -> Expr<'e>) -> Expr<'e> {
        function(self.real()).binary(Binary::Complex, function(self.unary(Unary::Imag)))
    }

    /// Lays this value's axes along `axes` of `shape`, and repeats it along the others.
    pub(crate) fn spread(self, shape: &Shape, axes: &[usize]) -> Expr<'e> {
        if shape.is_empty() { self } else { self.apply(Op::Broadcast { shape: shape.clone(), axes: axes.into() }, &[]) }
    }

    /// Undoes a reduction over `axes` of `shape`, by repeating.
    pub(crate) fn repeat_along(self, shape: &Shape, axes: &[usize]) -> Expr<'e> {
        self.spread(shape, &other_axes(shape, axes))
    }

    pub(crate) fn reshape(self, shape: impl Into<Shape>) -> Expr<'e> {
        let shape = shape.into();
        if self.shape() == shape { self } else { self.apply(Op::Reshape(shape), &[]) }
    }

    pub(crate) fn permute(self, permutation: impl IntoIterator<Item = usize>) -> Expr<'e> {
        let permutation: Axes = permutation.into_iter().collect();
        if permutation.is_sorted() { self } else { self.apply(Op::Transpose(permutation), &[]) }
    }

    /// Takes `start..limit` of one axis.
    pub(crate) fn slice(self, axis: usize, start: usize, limit: usize) -> Expr<'e> {
        let shape = self.shape();
        let (mut starts, mut limits) = (Axes::from_elem(0, shape.rank()), Axes::from_slice(&shape));
        (starts[axis], limits[axis]) = (start, limit);
        self.apply(Op::Slice { start: starts, limit: limits, stride: Axes::from_elem(1, shape.rank()) }, &[])
    }

    /// Pads the ends of one axis with the scalar `value`.
    pub(crate) fn pad(self, axis: usize, low: isize, high: isize, value: Expr<'e>) -> Expr<'e> {
        let rank = self.shape().rank();
        let only = |amount| (0..rank).map(|other| if other == axis { amount } else { 0 }).collect();
        self.apply(Op::Pad { low: only(low), high: only(high), interior: Axes::from_elem(0, rank) }, &[value])
    }

    /// This value and then `others`, along an axis.
    pub(crate) fn join(self, axis: usize, others: &[Expr<'e>]) -> Expr<'e> {
        self.apply(Op::Concatenate(axis), others)
    }

    pub(crate) fn reverse(self, axis: usize) -> Expr<'e> {
        self.apply(Op::Reverse(Axes::from_elem(axis, 1)), &[])
    }

    pub(crate) fn sum(self, axes: &[usize]) -> Expr<'e> {
        if axes.is_empty() { self } else { self.reduce(Binary::Add, axes, self.scalar(0.0)) }
    }

    /// Folds some axes by a function that has a neutral element.
    pub(crate) fn fold(self, function: Binary, axes: &[usize]) -> Expr<'e> {
        let neutral = function.neutral(self.dtype()).expect("a fold has a neutral element");
        self.reduce(function, axes, self.emitter.scalar(neutral))
    }

    fn reduce(self, function: Binary, axes: &[usize], initial: Expr<'e>) -> Expr<'e> {
        self.apply(Op::Reduce { axes: axes.into(), combiner: Program::combiner(function, self.dtype()) }, &[initial])
    }
}

/// The axes of `shape` that are not among `axes`.
pub(crate) fn other_axes(shape: &Shape, axes: &[usize]) -> Axes {
    (0..shape.rank()).filter(|axis| !axes.contains(axis)).collect()
}

macro_rules! operators {
    ($($trait:ident $method:ident $function:ident,)*) => {$(
        impl<'e, T: Operand<'e>> $trait<T> for Expr<'e> {
            type Output = Expr<'e>;

            fn $method(self, other: T) -> Expr<'e> {
                self.binary(Binary::$function, other)
            }
        }

        impl<'e> $trait<Expr<'e>> for f64 {
            type Output = Expr<'e>;

            fn $method(self, other: Expr<'e>) -> Expr<'e> {
                self.like(other).binary(Binary::$function, other)
            }
        }
    )*};
}

operators! { Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, BitAnd bitand And, BitOr bitor Or, }

impl<'e> Neg for Expr<'e> {
    type Output = Expr<'e>;

    fn neg(self) -> Expr<'e> {
        self.unary(Unary::Neg)
    }
}
