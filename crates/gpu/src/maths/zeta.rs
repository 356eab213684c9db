//! Hurwitz's zeta function, and the polygamma functions, which are made of it. At their poles they agree with the
//! interpreter's.

use einloom_graph::{Binary, Unary};
use einloom_maths::Bernoulli;

use super::shared::zeta_tail;
use super::{binary, unary};
use crate::shader::{Type, Value};

/// More terms than any sum needs: they shrink at least as fast as `e^-k` while the base is less than the exponent.
const MAX_TERMS: i64 = 64;

/// `Σ (q + k)^-s`. For a negative `q`, that is the sum from its fraction up, and the difference of two that run down.
pub(super) fn zeta<'b>(s: Value<'b>, q: Value<'b>) -> Value<'b> {
    let (builder, fraction) = (s.builder, q - q.floor());
    let (is_whole, is_even) = (s.eq(s.floor()) & s.lt(f64::INFINITY), (s * 0.5).eq((s * 0.5).floor()));
    let (total, zero) = (builder.variable(s.splat(0.0)), builder.bits(Type::I32, 0));
    builder.count(zero, q.gt(0.0).select(zero.splat(1), 3), |part| {
        let start = part.eq(0).select(fraction, part.eq(1).select(-(-q).floor() - q, 1.0 - q));
        let sum = of_positive(s, q.gt(0.0).select(q, start));
        total.set(total.get() + (part.eq(0) | (part.eq(1) ^ !is_even)).select(sum, -sum));
    });
    let at_pole = (is_whole & is_even).select(s.splat(f64::INFINITY), f64::NAN);
    let negative = fraction.eq(0.0).select(at_pole, is_whole.select(total.get(), f64::NAN));
    let defined = (s.gt(1.0) & !q.is_nan()).select(q.gt(0.0).select(total.get(), negative), f64::NAN);
    s.eq(1.0).select(s.splat(f64::INFINITY), defined)
}

/// The Euler–Maclaurin formula, after as many terms as make it converge.
fn of_positive<'b>(s: Value<'b>, q: Value<'b>) -> Value<'b> {
    let builder = s.builder;
    let (sum, count) = (builder.variable(s.splat(0.0)), builder.variable(builder.bits(Type::I32, 0)));
    builder.repeat(|| {
        let base = q + count.get().convert(s.ty());
        let is_last = base.ge(s + Bernoulli::of(&s).asymptotic);
        // The last power is the integral of the rest, which may be a normal number where the term itself is not.
        let power = binary(Binary::Pow, base, is_last.select(1.0 - s, -s));
        sum.set(sum.get() + (is_last & power.gt(0.0)).select(zeta_tail([s, base, power]), power));
        count.set(count.get() + 1);
        !is_last & power.gt(sum.get() * (s.ty().epsilon() / 16.0)) & count.get().lt(MAX_TERMS)
    });
    sum.get()
}

/// `(-1)^(n+1) n! ζ(n + 1, x)`.
pub(super) fn polygamma<'b>(n: Value<'b>, x: Value<'b>) -> Value<'b> {
    let (builder, sum) = (n.builder, zeta(n + 1.0, x));
    let sum = (n * 0.5).eq((n * 0.5).floor()).select(-sum, sum);
    // Growing the sum by one factor at a time overflows only if the result does.
    let (scaled, factor) = (builder.variable(sum), builder.variable(n.splat(1.0)));
    builder.repeat(|| {
        scaled.set(scaled.get() * factor.get());
        factor.set(factor.get() + 1.0);
        factor.get().le(n) & scaled.get().ne(0.0) & scaled.get().abs().lt(f64::INFINITY)
    });
    let is_defined = n.gt(0.0) & n.eq(n.floor()) & n.lt(f64::INFINITY);
    n.eq(0.0).select(unary(Unary::Digamma, x), is_defined.select(scaled.get(), f64::NAN))
}
