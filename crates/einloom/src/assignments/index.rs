//! Loops, symbols, and the affine indices that are made of them.

use std::collections::BTreeMap;
use std::ops::{Add, Mul, Neg, RangeInclusive, Sub};

use super::Id;
use crate::error::{misuse, require};

/// No index may reach further from zero, which keeps the proofs and the generated code clear of overflow.
const REACH: i128 = 1 << 48;

/// A bounded integer that is set at each run, without compiling again. It may be in an index or in a loop's extent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Symbol {
    pub(super) id: Id,
    pub(super) name: &'static str,
    pub(super) greatest: i32,
}

impl Symbol {
    /// A symbol whose values are `0..=greatest`, which must fit in an `i32`.
    #[track_caller]
    pub fn up_to(name: &'static str, greatest: usize) -> Symbol {
        let Ok(greatest) = greatest.try_into() else {
            misuse("Symbol::up_to", format_args!("the bound {greatest} does not fit in an i32"))
        };
        Symbol { id: Id::new(), name, greatest }
    }
}

/// A counter over `0..extent`. A statement runs over the loops that it mentions, nested in the order of their making.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Loop {
    pub(super) id: Id,
    pub(super) name: &'static str,
    /// The extent is this multiple of a symbol, plus the offset.
    scaled: Option<(Symbol, i64)>,
    offset: i64,
}

impl Loop {
    /// A loop whose extent is a number, or an index in one symbol, such as `position + 1`.
    #[track_caller]
    pub fn new(name: &'static str, extent: impl Into<Index>) -> Loop {
        let extent = extent.into().checked("Loop::new");
        let scaled = match Vec::from_iter(&extent.terms)[..] {
            [] => None,
            [(&Variable::Symbol(symbol), &coefficient)] => Some((symbol, coefficient as i64)),
            _ => misuse("Loop::new", "an extent may depend on one symbol, and on no loop"),
        };
        Loop { id: Id::new(), name, scaled, offset: extent.offset as i64 }
    }

    pub(super) fn extent(self) -> Index {
        let terms = self.scaled.map(|(symbol, coefficient)| (Variable::Symbol(symbol), coefficient.into()));
        Index { terms: terms.into_iter().collect(), offset: self.offset.into() }
    }

    /// The most iterations that it can have.
    pub(super) fn bound(self) -> i128 {
        self.extent().greatest().max(0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Variable {
    Loop(Loop),
    Symbol(Symbol),
}

/// A sum of multiples of loops and symbols, and a number: what `+`, `-` and `*` make of those, as in `2 * o + k - 1`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Index {
    /// No coefficient is zero.
    pub(super) terms: BTreeMap<Variable, i128>,
    pub(super) offset: i128,
}

impl Index {
    /// The loops, with their coefficients.
    pub(super) fn loops(&self) -> impl Iterator<Item = (Loop, i128)> + Clone {
        self.terms.iter().filter_map(|(variable, &coefficient)| match variable {
            Variable::Loop(each) => Some((*each, coefficient)),
            Variable::Symbol(_) => None,
        })
    }

    /// Bounds on the index, over every iteration and every value of the symbols.
    pub(super) fn range(&self) -> RangeInclusive<i128> {
        -self.scaled(-1).greatest()..=self.greatest()
    }

    /// The greatest value for each setting of the symbols, as an index in those alone.
    pub(super) fn peak(&self) -> Index {
        self.loops().fold(self.clone(), |peak, (each, coefficient)| {
            let last = if coefficient > 0 { each.extent().plus(&1.into(), -1) } else { 0.into() };
            peak.plus(&each.into(), -coefficient).plus(&last, coefficient)
        })
    }

    pub(super) fn greatest(&self) -> i128 {
        let peak = self.peak();
        let share = |(variable, &coefficient): (&Variable, &i128)| coefficient.max(0) * variable.greatest();
        peak.offset + peak.terms.iter().map(share).sum::<i128>()
    }

    /// `self + factor * other`.
    pub(super) fn plus(mut self, other: &Index, factor: i128) -> Index {
        other.terms.iter().for_each(|(&variable, step)| *self.terms.entry(variable).or_default() += factor * step);
        self.terms.retain(|_, coefficient| *coefficient != 0);
        self.offset += factor * other.offset;
        self
    }

    pub(super) fn scaled(&self, factor: i128) -> Index {
        Index::from(0).plus(self, factor)
    }

    #[track_caller]
    pub(super) fn checked(self, op: &str) -> Index {
        let shares = self.terms.iter().map(|(variable, step)| step.abs().saturating_mul(variable.greatest().max(1)));
        require!(op, shares.fold(self.offset.abs(), i128::saturating_add) <= REACH, "the index may pass 2^48");
        self
    }

    #[track_caller]
    fn times(self, other: Index) -> Index {
        let [left, right] = [self.checked("mul"), other.checked("mul")];
        let (index, factor) = if left.terms.is_empty() { (right, left) } else { (left, right) };
        require!("mul", factor.terms.is_empty(), "an index must be affine, so one factor must be a number");
        index.scaled(factor.offset).checked("mul")
    }
}

impl Variable {
    fn greatest(self) -> i128 {
        match self {
            Variable::Loop(each) => each.bound() - 1,
            Variable::Symbol(symbol) => symbol.greatest.into(),
        }
    }
}

macro_rules! conversions {
    ($($integer:ty),*; $($variable:ident),*) => {
        $(impl From<$integer> for Index {
            fn from(offset: $integer) -> Index {
                Index { terms: BTreeMap::new(), offset: offset as i128 }
            }
        })*
        $(impl From<$variable> for Index {
            fn from(variable: $variable) -> Index {
                Index { terms: [(Variable::$variable(variable), 1)].into(), offset: 0 }
            }
        })*
    };
}

conversions!(i32, i64, isize, usize; Loop, Symbol);

macro_rules! arithmetic {
    ($($operand:ty),*) => {$(
        arithmetic!(@pair [T: Into<Index>] $operand, T);
        // With one type of number on the left, a literal's can be inferred.
        arithmetic!(@pair [] i64, $operand);

        impl Neg for $operand {
            type Output = Index;

            fn neg(self) -> Index {
                Index::from(self).scaled(-1)
            }
        }
    )*};
    (@pair $parameters:tt $left:ty, $right:ty) => {
        arithmetic!(@one $parameters $left, $right, Add add |x, y| x.plus(&y, 1).checked("add"));
        arithmetic!(@one $parameters $left, $right, Sub sub |x, y| x.plus(&y, -1).checked("sub"));
        arithmetic!(@one $parameters $left, $right, Mul mul |x, y| x.times(y));
    };
    (@one [$($parameters:tt)*] $left:ty, $right:ty, $trait:ident $method:ident |$x:ident, $y:ident| $result:expr) => {
        impl<$($parameters)*> $trait<$right> for $left {
            type Output = Index;

            #[track_caller]
            fn $method(self, other: $right) -> Index {
                let ($x, $y): (Index, Index) = (self.into(), other.into());
                $result
            }
        }
    };
}

arithmetic!(Index, Loop, Symbol);

/// An index for each axis of an array: one index, a tuple of up to six, or a `Vec`.
pub trait Projection {
    /// The indices, outermost first.
    fn into_indices(self) -> Vec<Index>;
}

impl<T: Into<Index>> Projection for T {
    fn into_indices(self) -> Vec<Index> {
        vec![self.into()]
    }
}

impl<T: Into<Index>> Projection for Vec<T> {
    fn into_indices(self) -> Vec<Index> {
        self.into_iter().map(Into::into).collect()
    }
}

macro_rules! tuples {
    ($(($($part:ident $position:tt)*))*) => {$(
        impl<$($part: Into<Index>),*> Projection for ($($part,)*) {
            fn into_indices(self) -> Vec<Index> {
                vec![$(self.$position.into()),*]
            }
        }
    )*};
}

tuples! { () (A 0 B 1) (A 0 B 1 C 2) (A 0 B 1 C 2 D 3) (A 0 B 1 C 2 D 3 E 4) (A 0 B 1 C 2 D 3 E 4 F 5) }
