//! What a statement computes at each point of its loops.

use std::ops;

use einloom_core::{ArrayLike, DType, Element, Number, Scalar};

use super::array::Cell;
use super::{Array, Binary, Comparison, Index, Projection, Unary};
use crate::error::{misuse, require};

/// The most terms in an expression. One that doubles at each step would otherwise exhaust memory.
const MAX_TERMS: usize = 4096;

/// A scalar computed from cells, indices and constants. Nothing is promoted: [`cast`](Expression::cast) converts.
#[derive(Clone, Debug)]
#[must_use]
pub struct Expression {
    /// In postfix order, each with its dtype.
    terms: Vec<(Term, DType)>,
}

#[derive(Clone, Debug)]
pub(super) enum Term {
    Constant(Scalar),
    /// A cell, and the value that stands in for it out of bounds.
    Read(Cell, Option<Scalar>),
    Index(Index),
    Unary(Unary),
    Binary(Binary),
    Compare(Comparison),
    Select,
    Cast,
}

impl Term {
    fn arity(&self) -> usize {
        match self {
            Term::Constant(_) | Term::Read(..) | Term::Index(_) => 0,
            Term::Unary(_) | Term::Cast => 1,
            Term::Binary(_) | Term::Compare(_) => 2,
            Term::Select => 3,
        }
    }
}

impl Array {
    /// The cell at `projection`, which must stay in bounds.
    #[track_caller]
    pub fn at(&self, projection: impl Projection) -> Expression {
        Expression::leaf(Term::Read(self.cell("at", projection), None), self.dtype())
    }

    /// The cell at `projection`, or `padding` where that is out of bounds.
    #[track_caller]
    pub fn at_or<T: Element>(&self, projection: impl Projection, padding: T) -> Expression {
        let padding = exactly("at_or", Scalar::new(padding), self.dtype());
        Expression::leaf(Term::Read(self.cell("at_or", projection), Some(padding)), self.dtype())
    }
}

impl Expression {
    /// A constant, with the dtype of `value`.
    #[track_caller]
    pub fn constant<T: Number>(value: T) -> Expression {
        value.of("constant", value.to_scalar().dtype())
    }

    /// The value of a loop, a symbol or any index, as an `i64`.
    #[track_caller]
    pub fn index(index: impl Into<Index>) -> Expression {
        Expression::leaf(Term::Index(index.into().checked("index")), DType::I64)
    }

    /// The type of its value.
    pub fn dtype(&self) -> DType {
        self.terms[self.terms.len() - 1].1
    }

    /// A function of this value.
    #[track_caller]
    pub fn unary(self, function: Unary) -> Expression {
        let dtype = function.result(self.dtype());
        self.apply(function.name(), Term::Unary(function), dtype, [])
    }

    /// A function of this value and another of its dtype. The operators `+ - * /` are such functions too.
    #[track_caller]
    pub fn binary(self, function: Binary, other: impl Value) -> Expression {
        let (other, dtype) = (other.of(function.name(), self.dtype()), function.result(self.dtype()));
        self.apply(function.name(), Term::Binary(function), dtype, [other])
    }

    /// Whether a relation holds between this value and another of its dtype.
    #[track_caller]
    pub fn compare(self, comparison: Comparison, other: impl Value) -> Expression {
        let other = other.of(comparison.name(), self.dtype());
        self.apply(comparison.name(), Term::Compare(comparison), Some(DType::Bool), [other])
    }

    /// `on_true` where this bool holds, and elsewhere `on_false`.
    #[track_caller]
    pub fn select(self, on_true: Expression, on_false: impl Value) -> Expression {
        let (on_false, dtype) = (on_false.of("select", on_true.dtype()), Some(on_true.dtype()));
        self.of("select", DType::Bool).apply("select", Term::Select, dtype, [on_true, on_false])
    }

    /// This value converted, as by [`Tensor::cast`](crate::Tensor::cast).
    #[track_caller]
    pub fn cast(self, dtype: DType) -> Expression {
        if dtype == self.dtype() { self } else { self.apply("cast", Term::Cast, Some(dtype), []) }
    }

    pub(super) fn leaf(term: Term, dtype: DType) -> Expression {
        Expression { terms: vec![(term, dtype)] }
    }

    pub(super) fn terms(&self) -> impl Iterator<Item = &Term> {
        self.terms.iter().map(|(term, _)| term)
    }

    /// Gives each term a result, from its dtype and its operands' results, and returns the last.
    pub(super) fn fold<T>(&self, mut result: impl FnMut(&Term, DType, Vec<T>) -> T) -> T {
        let mut stack = Vec::new();
        for (term, dtype) in &self.terms {
            let operands = stack.split_off(stack.len() - term.arity());
            stack.push(result(term, *dtype, operands));
        }
        stack.pop().expect("an expression has a term")
    }

    #[track_caller]
    fn apply<const N: usize>(mut self, op: &str, term: Term, dtype: Option<DType>, others: [Expression; N]) -> Self {
        let Some(dtype) = dtype else { misuse(op, format_args!("is not defined on {}", self.dtype())) };
        require!(op, !dtype.is_complex(), "an expression cannot be complex");
        require!(op, !dtype.is_narrow(), "an expression cannot be of {dtype}, which is narrow");
        self.terms.extend(others.into_iter().flat_map(|other| other.terms).chain([(term, dtype)]));
        require!(op, self.terms.len() <= MAX_TERMS, "the expression has over {MAX_TERMS} terms: store a part of it");
        self
    }
}

/// An [`Expression`], or a Rust scalar, which takes the dtype of what it meets.
pub trait Value: sealed::Sealed {}

impl<T: sealed::Sealed> Value for T {}

use sealed::Sealed;

mod sealed {
    use super::*;

    pub trait Sealed {
        /// This value, where `op` needs one of `dtype`.
        #[track_caller]
        fn of(self, op: &str, dtype: DType) -> Expression;
    }

    impl Sealed for Expression {
        fn of(self, op: &str, dtype: DType) -> Expression {
            require!(op, self.dtype() == dtype, "needs a value of {dtype}, not {}: `cast` converts it", self.dtype());
            self
        }
    }

    impl<T: Number> Sealed for T {
        fn of(self, op: &str, dtype: DType) -> Expression {
            Expression::leaf(Term::Constant(exactly(op, self.to_scalar(), dtype)), dtype)
        }
    }
}

/// A scalar in `dtype`, which must hold it but for a float's rounding.
#[track_caller]
pub(super) fn exactly(op: &str, given: Scalar, dtype: DType) -> Scalar {
    require!(op, !given.dtype().is_complex(), "an expression cannot be complex");
    let scalar = given.convert(dtype);
    let same = scalar.to_f64() == given.to_f64() && scalar.to_integer() == given.to_integer();
    require!(op, dtype.is_float() || same, "the scalar {given} does not fit in {dtype}");
    scalar
}

macro_rules! operators {
    ($($trait:ident $method:ident,)*) => {$(
        impl<T: Value> ops::$trait<T> for Expression {
            type Output = Expression;

            #[track_caller]
            fn $method(self, other: T) -> Expression {
                self.binary(Binary::$trait, other)
            }
        }

        impl ops::$trait<Expression> for f64 {
            type Output = Expression;

            #[track_caller]
            fn $method(self, other: Expression) -> Expression {
                self.of(stringify!($method), other.dtype()).binary(Binary::$trait, other)
            }
        }
    )*};
}

operators! { Add add, Sub sub, Mul mul, Div div, }

impl ops::Neg for Expression {
    type Output = Expression;

    #[track_caller]
    fn neg(self) -> Expression {
        self.unary(Unary::Neg)
    }
}
