//! Elementwise ops of two or three operands, which broadcast and promote.

use einloom_core::DType;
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
        let [y, x] = real_floats("atan2", self.value(), other.value());
        y.apply("atan2", Op::Binary(Binary::Atan2), &[&x])
    }

    /// `sqrt(self² + other²)`, without overflow or underflow on the way. Its gradient at the origin is zero.
    #[track_caller]
    pub fn hypot(&self, other: impl Operand) -> Tensor {
        hypot(real_floats("hypot", self.value(), other.value()))
    }

    /// `log(exp(self) + exp(other))`, without overflow or underflow on the way.
    #[track_caller]
    pub fn logaddexp(&self, other: impl Operand) -> Tensor {
        logaddexp(real_floats("logaddexp", self.value(), other.value()))
    }

    /// Each element, moved into `low..=high`.
    #[doc(alias = "clip")]
    #[track_caller]
    pub fn clamp(&self, low: impl Operand, high: impl Operand) -> Tensor {
        let raised = binary("clamp", Op::Binary(Binary::Max), self.value(), low.value());
        binary("clamp", Op::Binary(Binary::Min), raised.value(), high.value())
    }

    /// `on_true` where this tensor of bools is true, and `on_false` elsewhere.
    #[doc(alias = "where")]
    #[track_caller]
    pub fn select(&self, on_true: impl Operand, on_false: impl Operand) -> Tensor {
        select(self, on_true.value(), on_false.value())
    }

    /// Each element converted to `dtype`. Floats truncate and saturate into integers, with NaN as zero; integers wrap.
    #[doc(alias = "astype")]
    #[track_caller]
    pub fn cast(&self, dtype: DType) -> Tensor {
        if self.dtype() == dtype { self.clone() } else { self.apply("cast", Op::Convert(dtype), &[]) }
    }

    /// The same bits, read as `dtype`. A narrower one adds a last axis, and a wider one consumes it.
    #[track_caller]
    pub fn bitcast(&self, dtype: DType) -> Tensor {
        self.apply("bitcast", Op::Bitcast(dtype), &[])
    }
}

#[track_caller]
fn select(condition: &Tensor, on_true: Value, on_false: Value) -> Tensor {
    require!("select", condition.dtype() == DType::Bool, "the condition must hold bools, not be {}", condition.ty());
    let [on_true, on_false] = unify("select", on_true, on_false);
    condition.pair_broadcast("select", &on_true, 0);
    if [condition, &on_true, &on_false].into_iter().any(Tensor::is_unsized) {
        return condition.apply("select", Op::Select, &[&on_true, &on_false]);
    }
    let shape = condition.shape().broadcast(on_true.shape()).or_misuse("select");
    let choices = [&on_true.stretch("select", &shape), &on_false.stretch("select", &shape)];
    condition.stretch("select", &shape).apply("select", Op::Select, &choices)
}

/// The operands in one shape and one real float dtype, which is `f32` for bools and integers.
#[track_caller]
pub(super) fn real_floats(name: &str, left: Value, right: Value) -> [Tensor; 2] {
    let operands = unify(name, left, right);
    require!(name, !operands[0].dtype().is_complex(), "is not defined on {}", operands[0].ty());
    operands.map(|operand| operand.inexact())
}

#[track_caller]
fn hypot(operands: [Tensor; 2]) -> Tensor {
    let [(x, dtype), (y, _)] = operands.map(|operand| operand.widened());
    // The scale cancels out, and so needs no gradient.
    let greater = x.abs().maximum(y.abs()).detach();
    let scale = (greater.is_finite() & greater.is_nonzero()).select(greater, x.literal(1.0));
    let length = ((&x / &scale).square() + (&y / &scale).square()).length_from_square() * scale;
    (x.is_infinite() | y.is_infinite()).select(x.literal(f64::INFINITY), length).cast(dtype)
}

#[track_caller]
fn logaddexp(operands: [Tensor; 2]) -> Tensor {
    let [(x, dtype), (y, _)] = operands.map(|operand| operand.widened());
    // Unlike `maximum` and `abs`, one choice of order keeps every derivative right at a tie.
    let ordered = x.gt(&y);
    let (high, low) = (ordered.select(&x, &y), ordered.select(&y, &x));
    let (level, zero) = (x.eq(&y) & x.is_infinite(), x.literal(0.0));
    let gap = level.select(&zero, low) - level.select(&zero, &high);
    (high + gap.exp().log1p()).cast(dtype)
}
