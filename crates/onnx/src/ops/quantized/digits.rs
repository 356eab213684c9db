//! Codes as the digits of larger numbers, the least significant first.

use einloom::{DType, Tensor};

use crate::evaluate::Call;
use crate::fault::{refuse, require};

pub(super) fn pack(call: &Call) -> Tensor {
    let (groups, axis, word) = (Groups::of(call), call.axis(-1), call.or("output_type", DType::U8));
    let bits = digits(&numbers(&call.input(0).moveaxis(axis, -1), groups.radix, groups.size), 2, groups.bits);
    numbers(&bits, 2, word_bits(word)).cast(word).moveaxis(-1, axis)
}

pub(super) fn unpack(call: &Call) -> Tensor {
    let (groups, axis, count) = (Groups::of(call), call.axis(-1), call.read::<usize>(1));
    let (words, width) = (call.input(0).moveaxis(axis, -1), word_bits(call.input(0).dtype()));
    let needed = (count.div_ceil(groups.size) * groups.bits).div_ceil(width);
    require!(words.size(-1) == needed, "{count} codes take {needed} words, not {}", words.size(-1));
    let grouped = match width.is_multiple_of(groups.bits) {
        true => fields(&words, groups.bits).cast(DType::I64),
        false => numbers(&fields(&words, 1), 2, groups.bits),
    };
    digits(&grouped, groups.radix, groups.size).narrow(-1, 0, count).cast(DType::U8).moveaxis(-1, axis)
}

/// So many codes make one number, which takes so many bits.
struct Groups {
    radix: i64,
    size: usize,
    bits: usize,
}

impl Groups {
    fn of(call: &Call) -> Groups {
        let (radix, size) = match (call.get::<usize>("bits"), call.get::<i64>("radix"), call.get("group_size")) {
            (Some(bits @ 1..=8), None, None) => (1 << bits, 1),
            (None, Some(radix @ 2..=256), Some(size @ 1_usize..)) => (radix, size),
            _ => refuse!("it needs `bits` from 1 to 8, or else `radix` from 2 to 256 and a positive `group_size`"),
        };
        let Some(limit) = radix.checked_pow(size as u32) else { refuse!("{size} codes below {radix} overflow i64") };
        Groups { radix, size, bits: (limit - 1).ilog2() as usize + 1 }
    }
}

fn word_bits(dtype: DType) -> usize {
    require!(matches!(dtype, DType::U8 | DType::U32), "the words must be u8 or u32, not {dtype}");
    dtype.bits() as usize
}

/// The runs of so many `bits` that fill the `words` along the last axis.
pub(super) fn fields(words: &Tensor, bits: usize) -> Tensor {
    digits(words, 1 << bits, word_bits(words.dtype()) / bits)
}

/// Replaces each number along the last axis by `count` digits.
fn digits(numbers: &Tensor, radix: i64, count: usize) -> Tensor {
    let numbers = numbers.unsqueeze(-1);
    let digits = match radix.count_ones() {
        1 => (&numbers >> (Tensor::arange(count, numbers.dtype()) * radix.ilog2())) & (radix - 1),
        _ => numbers / powers(radix, count) % radix,
    };
    digits.flatten(-2)
}

/// Replaces each `count` digits along the last axis by their `i64`. The last run is filled with zeros.
fn numbers(digits: &Tensor, radix: i64, count: usize) -> Tensor {
    let (length, leading) = (digits.size(-1), &digits.shape()[..digits.rank() - 1]);
    let filled = digits.cast(DType::I64).pad(&[(0, length.next_multiple_of(count) - length)], 0);
    (filled.reshape([leading, &[length.div_ceil(count), count]].concat()) * powers(radix, count)).sum(-1)
}

fn powers(radix: i64, count: usize) -> Tensor {
    Tensor::from_vec([count], (0..count as u32).map(|place| radix.pow(place)).collect())
}
