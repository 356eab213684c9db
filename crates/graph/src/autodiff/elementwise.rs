//! The tangents of elementwise functions.

use std::f64::consts::FRAC_2_SQRT_PI;

use super::Rule;
use crate::Comparison::{Eq, Gt, Lt};
use crate::expression::{Expr, Operand, Tangent, plus};
use crate::{Binary, Unary};

/// The tangent of `y = function(x)`.
pub(super) fn unary<'e>(function: Unary, x: Expr<'e>, dx: Expr<'e>, y: Expr<'e>) -> Rule<Tangent<'e>> {
    use Unary::*;

    let is_complex = x.dtype().is_complex();
    Ok(Some(match function {
        // Only these few are not holomorphic; the real rules serve for the rest.
        Imag if is_complex => dx.unary(Imag),
        Sign if is_complex => {
            let turn = (dx * y.conj()).unary(Imag) / x.unless(x.is(Eq, 0.0), 1.0).unary(Abs);
            0.0.like(turn).binary(Binary::Complex, turn) * y
        }
        Real => dx.real(),
        Abs => (dx * x.unary(Sign).conj()).real(),

        Sign | Floor | Ceil | RoundEven | RoundAway | Imag | Not | Popcount | LeadingZeros => return Ok(None),
        Neg => -dx,
        Sqrt => dx * (0.5 / y),
        Rsqrt => dx * (-0.5 * (y / x)),
        Cbrt => dx / (3.0 * y * y),
        Exp => dx * y,
        Expm1 => dx * x.unary(Exp),
        Log => dx / x,
        Log1p => dx / (1.0 + x),
        Logistic => dx * (y * (1.0 - y)),
        Sin => dx * x.unary(Cos),
        Cos => dx * -x.unary(Sin),
        Tan => dx * (1.0 + y * y),
        Asin => dx * ((1.0 - x) * (1.0 + x)).unary(Rsqrt),
        Acos => dx * -((1.0 - x) * (1.0 + x)).unary(Rsqrt),
        Atan => dx / (1.0 + x * x),
        Sinh => dx * x.unary(Cosh),
        Cosh => dx * x.unary(Sinh),
        Tanh => dx * ((1.0 - y) * (1.0 + y)),
        Asinh => dx * (x * x + 1.0).unary(Rsqrt),
        Acosh => dx * ((x - 1.0).unary(Rsqrt) * (x + 1.0).unary(Rsqrt)),
        Atanh => dx / ((1.0 - x) * (1.0 + x)),
        Erf => dx * (FRAC_2_SQRT_PI * (-x * x).unary(Exp)),
        Erfc => dx * (-FRAC_2_SQRT_PI * (-x * x).unary(Exp)),
        ErfInv => dx * ((y * y).unary(Exp) / FRAC_2_SQRT_PI),
        Lgamma => dx * x.unary(Digamma),
        Digamma => dx * 1.0.like(x).binary(Binary::Polygamma, x),
        BesselI1e => return Err("its derivative needs the Bessel function of order zero, which is not a primitive"),
    }))
}

/// The tangent of `z = function(x, y)`.
pub(super) fn binary<'e>(
    function: Binary,
    [x, y]: [Expr<'e>; 2],
    [dx, dy]: [Tangent<'e>; 2],
    z: Expr<'e>,
) -> Rule<Tangent<'e>> {
    use Binary::*;

    let (from_x, from_y) = match function {
        Add => (dx, dy),
        Sub => match (dx, dy) {
            (Some(dx), Some(dy)) => (Some(dx - dy), None),
            _ => (dx, dy.map(|dy| -dy)),
        },
        Mul => (dx.map(|dx| dx * y), dy.map(|dy| x * dy)),
        Div => (dx.map(|dx| dx / y), dy.map(|dy| dy * -(z / y))),
        Rem => (dx, dy.map(|dy| dy * ((z - x) / y).unary(Unary::RoundEven))),
        // The guards keep `0 * inf` out of the derivatives at a base of zero.
        Pow => (
            dx.map(|dx| dx * (y * x.binary(Pow, (y - 1.0).unless(x.is(Eq, 0.0) & y.is(Eq, 0.0), 0.0)))),
            dy.map(|dy| dy * (z * x.unless(x.is(Eq, 0.0), 1.0).unary(Unary::Log))),
        ),
        Max | Min => {
            let beats = if function == Max { Gt } else { Lt };
            let share = |d: Expr<'e>, own: Expr<'e>, other| {
                own.is(beats, other).select(d, own.is(Eq, other).select(d * 0.5, 0.0))
            };
            (dx.map(|dx| share(dx, x, y)), dy.map(|dy| share(dy, y, x)))
        }
        Atan2 => {
            let square = x * x + y * y;
            (dx.map(|dx| dx * (y / square)), dy.map(|dy| dy * (-x / square)))
        }
        Zeta | Polygamma if dx.is_some() => return Err("there is a rule only for its second operand"),
        Zeta => (None, dy.map(|dy| dy * (-x * (x + 1.0).binary(Zeta, y)))),
        Polygamma => (None, dy.map(|dy| dy * (x + 1.0).binary(Polygamma, y))),
        // Between the jumps of its second operand, it moves with the first.
        NextAfter => (dx, None),
        Complex => return Ok(Some(dx.like(x).binary(Complex, dy))),
        And | Or | Xor | ShiftLeft | ShiftRightArithmetic | ShiftRightLogical => return Err("it takes only integers"),
    };
    Ok(plus(from_x, from_y))
}
