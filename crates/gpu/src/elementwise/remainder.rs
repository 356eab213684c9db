//! The exact remainder of floats, with the sign of the dividend.

use crate::shader::Value;

/// Long division of the significands, by as many bits at a turn as their integer type has to spare: at most 32 turns
/// for `f32` and 186 for `f64`, and one for a quotient below 256.
pub(super) fn remainder<'b>(x: Value<'b>, y: Value<'b>) -> Value<'b> {
    let (builder, ty) = (x.builder, x.ty());
    let fraction_bits = ty.fraction_bits();
    let spare = 8 * ty.size() as i64 - (fraction_bits + 1);
    let [size, step] = [x, y].map(|value| value.abs().to_bits());
    // Each is its significand times the least subnormal, doubled `scale` times.
    let [(dividend, x_scale), (divisor, y_scale)] = [size, step].map(|bits| {
        let scale = (bits >> fraction_bits).max(1) - 1;
        (bits - (scale << fraction_bits), scale)
    });

    let (left, pending) = (builder.variable(dividend), builder.variable(x_scale.max(y_scale) - y_scale));
    builder.repeat(|| {
        let shift = pending.get().min(spare);
        left.set((left.get() << shift) % divisor.max(1));
        pending.set(pending.get() - shift);
        pending.get().ne(0)
    });

    // Converting what is left normalises it, unless it is to be subnormal.
    let left = left.get();
    let normalized = left.convert(ty).to_bits();
    let exponent = (normalized >> fraction_bits) + y_scale;
    let least = x.splat((1_u64 << fraction_bits) as f64).to_bits() >> fraction_bits;
    let normal = normalized + ((y_scale + 1 - least) << fraction_bits);
    let rest = (exponent.ge(least) & left.ne(0)).select(normal, left << y_scale.min(fraction_bits));

    let is_undefined = size.ge(x.splat(f64::INFINITY).to_bits()) | step.eq(0) | y.is_nan();
    is_undefined.select(x.splat(f64::NAN), size.lt(step).select(x, rest.bitcast(ty).with_sign_of(x)))
}
