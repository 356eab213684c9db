//! Division that rounds down or up, where `/` and `%` truncate as in Rust.

use einloom_core::CeilingDivision;
use einloom_graph::{Binary, Op};

use super::promotion::sealed::{Sealed, Value};
use super::promotion::{Operand, unify};
use crate::Tensor;
use crate::error::require;

/// Division as in Python.
impl Tensor {
    /// The quotient, rounded down: Python's `//`.
    #[track_caller]
    pub fn floor_div(&self, divisor: impl Operand) -> Tensor {
        floor_divmod("floor_div", self, divisor.value()).0
    }

    /// The remainder with the divisor's sign: Python's `%`.
    #[track_caller]
    pub fn floor_mod(&self, divisor: impl Operand) -> Tensor {
        floor_divmod("floor_mod", self, divisor.value()).1
    }
}

#[track_caller]
fn floor_divmod(name: &str, dividend: &Tensor, divisor: Value) -> (Tensor, Tensor) {
    let [x, y] = unify(name, dividend.value(), divisor);
    let (truncated, zero) = (x.apply(name, Op::Binary(Binary::Rem), &[&y]), x.literal(0.0));
    let overshot = truncated.ne(&zero) & y.ne(&zero) & truncated.lt(&zero).ne(y.lt(&zero));
    let remainder = overshot.select(&truncated + &y, &truncated);
    if !x.dtype().is_float() {
        return (&x / &y - &overshot, remainder);
    }
    // A rounded `x / y` may reach a whole number that the true quotient is just short of, so the remainder decides.
    let [(x, dtype), (y, _), (truncated, _)] = [&x, &y, &truncated].map(Tensor::widened);
    let (ratio, whole) = (&x / &y, ((&x - &truncated) / &y).round() - &overshot);
    let quotient = (truncated.is_finite() & y.is_finite()).select(whole.copysign(&ratio), ratio.floor());
    // Adding zero turns `-0.0` into `0.0`, and keeps the gradient.
    (quotient.cast(dtype), y.lt(&zero).select(-(-&remainder + &zero), &remainder + &zero))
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
