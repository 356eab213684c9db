//! The circular functions of angles of any size.

use einloom_core::DType;
use einloom_graph::Unary;

use super::shared;
use crate::elementwise;
use crate::shader::{Type, Value};

/// `2/π`, with the binary point after the first word, to as many bits as the greatest `f64` needs.
#[rustfmt::skip]
const TWO_OVER_PI: [u64; 20] = [
    0x0000_0000_0000_0000, 0xa2f9_836e_4e44_1529, 0xfc27_57d1_f534_ddc0, 0xdb62_9599_3c43_9041,
    0xfe51_63ab_debb_c561, 0xb724_6e3a_424d_d2e0, 0x0649_2eea_09d1_921c, 0xfe1d_eb1c_b129_a73e,
    0xe882_35f5_2ebb_4484, 0xe99c_7026_b45f_7e41, 0x3991_d639_8353_39f4, 0x9c84_5f8b_bdf9_283b,
    0x1ff8_97ff_de05_980f, 0xef2f_118b_5a0a_6d1f, 0x6d36_7ecf_27cb_09b7, 0x4f46_3f66_9e5f_ea2d,
    0x7527_bac7_ebe5_f17b, 0x3d07_39f7_8a52_92ea, 0x6bfb_5fb1_1f8d_5d08, 0x5603_3046_fc7b_6bab,
];

/// `π/4`, with the binary point before it.
const QUARTER_PI: u64 = 0xc90f_daa2_2168_c234;

/// The sine, the cosine or the tangent. Only where an angle is huge does it pay for the exact reduction.
pub(super) fn circular(function: Unary, x: Value) -> Value {
    let builder = x.builder;
    let (quarters, rest) = (builder.variable(x.to_bits().splat(0)), builder.variable(x));
    builder.when(x.abs().gt(einloom_maths::largest_angle(&x)) & x.abs().lt(f64::INFINITY), || {
        let (whole, left) = reduce(x);
        quarters.set(whole);
        rest.set(left);
    });
    let (quarters, rest) = (quarters.get(), rest.get());
    if function == Unary::Tan {
        let tan = shared::unary(function, rest);
        return (quarters & 1).eq(0).select(tan, -1.0 / tan);
    }
    let quarters = quarters + i64::from(function == Unary::Cos);
    let value = (quarters & 1).eq(0).select(shared::unary(Unary::Sin, rest), shared::unary(Unary::Cos, rest));
    (quarters & 2).eq(0).select(value, -value)
}

/// The nearest whole number of quarter turns to a huge angle, modulo four, and the angle that is left.
///
/// This is Payne and Hanek's reduction. Of `2/π`, the bits that give whole turns are skipped, and three words suffice.
fn reduce(x: Value) -> (Value, Value) {
    let (ty, bits) = (x.ty(), x.abs().to_bits());
    let (width, fraction_bits) = (width(bits), ty.fraction_bits());
    let significand = (bits & ((1 << fraction_bits) - 1)) | (1 << fraction_bits);
    let exponent_of_one = x.splat(1.0).to_bits() >> fraction_bits;
    let [first, second, third] = window((bits >> fraction_bits) - exponent_of_one + (64 - 2 - fraction_bits));

    // Turns, as a fraction of two words.
    let lower = significand * second + upper_product(significand, third);
    let carry = lower.lt(significand * second).select(bits.splat(1), 0);
    let upper = significand * first + upper_product(significand, second) + carry;
    let quarters = (upper + (1 << (width - 3))) >> (width - 2);

    // What is left, in quarter turns. No float is so near a multiple of `π/2` that the upper word is zero.
    let (upper, lower) = (shifted(upper, lower, bits.splat(2)), lower << 2);
    let is_negative = (upper >> (width - 1)).ne(0);
    let [upper, lower] = [upper, lower].map(|word| is_negative.select(!word, word));
    let zeros = elementwise::unary(Unary::LeadingZeros, if ty == Type::F32 { DType::U32 } else { DType::U64 }, upper);
    let size = upper_product(shifted(upper, lower, zeros), bits.splat((QUARTER_PI >> (64 - width)) as i64));
    let left = size.convert(ty) * ((exponent_of_one + (1 - width) - zeros) << fraction_bits).bitcast(ty);
    (x.lt(0.0).select(bits.splat(0) - quarters, quarters), (is_negative ^ x.lt(0.0)).select(-left, left))
}

/// Three words of [`TWO_OVER_PI`], from a bit on.
fn window(start: Value) -> [Value; 3] {
    // An `f32` reaches no further than the ninth of its words.
    let words: Vec<u64> = match start.ty() {
        Type::U32 => TWO_OVER_PI.iter().flat_map(|&word| [word >> 32, word]).take(9).collect(),
        _ => TWO_OVER_PI.into(),
    };
    let mut words = Vec::from_iter(words.into_iter().map(|word| start.splat(word as i64)));
    for skip in (0..=(words.len() - 4).ilog2()).rev().map(|bit| 1 << bit) {
        let is_skipped = (start & (skip as i64 * width(start))).ne(0);
        let word = |at: usize| words.get(at + skip).map_or(words[at], |&later| is_skipped.select(later, words[at]));
        words = (0..skip + 3).map(word).collect();
    }
    [0, 1, 2].map(|at| shifted(words[at], words[at + 1], start & (width(start) - 1)))
}

/// The upper of two words, once they are shifted left by less than their width.
fn shifted<'b>(upper: Value<'b>, lower: Value<'b>, count: Value<'b>) -> Value<'b> {
    (upper << count) | ((lower >> 1) >> (count ^ (width(upper) - 1)))
}

/// The upper word of a product.
fn upper_product<'b>(x: Value<'b>, y: Value<'b>) -> Value<'b> {
    let half = width(x) / 2;
    let split = |word: Value<'b>| (word >> half, word & ((1 << half) - 1));
    let ((x_high, x_low), (y_high, y_low)) = (split(x), split(y));
    let (carried, middle) = split(x_high * y_low + ((x_low * y_low) >> half));
    x_high * y_high + carried + ((x_low * y_high + middle) >> half)
}

fn width(word: Value) -> i64 {
    8 * word.ty().size() as i64
}
