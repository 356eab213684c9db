//! Elementwise ops of two or three operands, which broadcast and promote.

use einloom_core::{CeilingDivision, DType};
use einloom_graph::{Binary, Comparison, Op};

use super::promotion::sealed::{Sealed, Value};
use super::promotion::{Operand, unify};
use crate::Tensor;
use crate::error::{OrMisuse, require};

#[track_caller]
fn binary(name: &str, op: Op, left: Value, right: Value) -> Tensor {
    let [left, right] = unify(name, left, right);
    left.apply(name, op, &[&right])
}

macro_rules! binary_methods {
    ($($method:ident $op:expr, $doc:literal;)*) => {$(
        #[doc = $doc]
        #[track_caller]
        pub fn $method(&self, other: impl Operand) -> Tensor {
            binary(stringify!($method), $op, self.value(), other.value())
        }
    )*};
}

/// Elementwise ops with a second [`Operand`]. The operators `+ - * / % & | ^ << >>` are such ops too.
impl Tensor {
    binary_methods! {
        pow Op::Binary(Binary::Pow), "Each element to the power of `other`.";
        maximum Op::Binary(Binary::Max), "The greater of each pair, or NaN if either is. A tie shares the gradient.";
        minimum Op::Binary(Binary::Min), "The lesser of each pair, or NaN if either is. A tie shares the gradient.";
        eq Op::Compare(Comparison::Eq), "Where `self == other`.";
        ne Op::Compare(Comparison::Ne), "Where `self != other`.";
        lt Op::Compare(Comparison::Lt), "Where `self < other`.";
        le Op::Compare(Comparison::Le), "Where `self <= other`.";
        gt Op::Compare(Comparison::Gt), "Where `self > other`.";
        ge Op::Compare(Comparison::Ge), "Where `self >= other`.";
    }

    /// The angle of each point whose ordinate is `self` and whose abscissa is `other`.
    #[track_caller]
    pub fn atan2(&self, other: impl Operand) -> Tensor {
        binary("atan2", Op::Binary(Binary::Atan2), self.inexact().value(), other.value())
    }

    /// Each element, moved into `low..=high`.
    #[track_caller]
    pub fn clamp(&self, low: impl Operand, high: impl Operand) -> Tensor {
        let raised = binary("clamp", Op::Binary(Binary::Max), self.value(), low.value());
        binary("clamp", Op::Binary(Binary::Min), raised.value(), high.value())
    }

    /// `on_true` where this tensor of bools is true, and `on_false` elsewhere.
    #[track_caller]
    pub fn select(&self, on_true: impl Operand, on_false: impl Operand) -> Tensor {
        select(self, on_true.value(), on_false.value())
    }

    /// The quotient rounded down, and the remainder with the divisor's sign, as in Python. `/` and `%` are Rust's.
    #[track_caller]
    pub fn floor_divmod(&self, divisor: impl Operand) -> (Tensor, Tensor) {
        floor_divmod(self, divisor.value())
    }

    /// Each element converted to `dtype`. Floats truncate and saturate into integers, with NaN as zero; integers wrap.
    #[track_caller]
    pub fn cast(&self, dtype: DType) -> Tensor {
        if self.dtype() == dtype { self.clone() } else { self.apply("cast", Op::Convert(dtype), &[]) }
    }

    /// The same bytes, read as `dtype`. A narrower one adds a last axis, and a wider one consumes it.
    #[track_caller]
    pub fn bitcast(&self, dtype: DType) -> Tensor {
        self.apply("bitcast", Op::Bitcast(dtype), &[])
    }

    /// The same values, through which no gradient flows.
    pub fn stop_gradient(&self) -> Tensor {
        self.apply("stop_gradient", Op::StopGradient, &[])
    }
}

#[track_caller]
fn select(condition: &Tensor, on_true: Value, on_false: Value) -> Tensor {
    require!("select", condition.dtype() == DType::Bool, "the condition must hold bools, not be {}", condition.ty());
    let [on_true, on_false] = unify("select", on_true, on_false);
    let shape = condition.shape().broadcast(on_true.shape()).or_misuse("select");
    let choices = [&on_true.stretch("select", &shape), &on_false.stretch("select", &shape)];
    condition.stretch("select", &shape).apply("select", Op::Select, &choices)
}

#[track_caller]
fn floor_divmod(dividend: &Tensor, divisor: Value) -> (Tensor, Tensor) {
    let [x, y] = unify("floor_divmod", dividend.value(), divisor);
    let (remainder, zero) = (x.apply("floor_divmod", Op::Binary(Binary::Rem), &[&y]), x.literal(0.0));
    let quotient = if x.dtype().is_float() { ((&x - &remainder) / &y).round() } else { &x / &y };
    let overshot = remainder.ne(&zero) & y.ne(&zero) & remainder.lt(&zero).ne(y.lt(&zero));
    (overshot.select(&quotient - x.literal(1.0), &quotient), overshot.select(&remainder + y, &remainder))
}

#[track_caller]
fn cdiv(dividend: &Tensor, divisor: Value) -> Tensor {
    let [x, y] = unify("cdiv", dividend.value(), divisor);
    require!("cdiv", x.dtype().is_integer(), "is not defined on {}", x.ty());
    &x / &y + (&x % &y).gt(x.literal(0.0))
}

impl<T: Operand> CeilingDivision<T> for &Tensor {
    type Output = Tensor;

    #[track_caller]
    fn cdiv(self, divisor: T) -> Tensor {
        cdiv(self, divisor.value())
    }
}
