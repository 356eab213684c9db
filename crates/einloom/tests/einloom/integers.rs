//! Integer arithmetic at the ends of each dtype: it wraps at the dtype's own width, and never traps.

use einloom::prelude::*;
use einloom::{cdiv, iinfo};
use einloom_core::Scalar;

use crate::checks::*;

#[test]
fn a_remainder_is_right_at_every_length() {
    for len in 1..=67 {
        let cycled = |values: [i32; 5]| Vec::from_iter(values.into_iter().cycle().take(len));
        let operands = [[10, 11, 12, 13, 14], [3, 4, 5, 6, 8]].map(|values| Tensor::from(cycled(values)));
        check(operands, |[a, b]| a % b, &cycled([1, 3, 2, 1, 6]));
    }
}

#[test]
fn division_truncates_or_floors() {
    let operands = [[-9, 9, -9, i32::MIN, 7], [4, -4, -4, -1, 0]].map(Tensor::from);
    check_each(operands.clone(), |[a, b]| a / b, &[-2, -2, 2, i32::MIN, -1]);
    check_each(operands.clone(), |[a, b]| a % b, &[-1, 1, -1, 0, 7]);
    check_each(operands.clone(), |[a, b]| a.floor_div(b), &[-3, -3, 2, i32::MIN, -1]);
    check_each(operands, |[a, b]| a.floor_mod(b), &[3, -3, -1, 0, 7]);
    check_each(Tensor::from([127i8]), |a| a.floor_div(-2), &[-64]);
    check_each(Tensor::from([127i8]), |a| a.floor_mod(-2), &[-1]);
    check(Tensor::from([-7, 7, 8, i32::MAX]), |a| cdiv(a, 2), &[-3, 4, 4, 1 << 30]);
}

#[test]
fn a_shift_by_the_width_or_more_leaves_only_the_sign() {
    let operands = [[5, -5, 5, -5], [32, 32, 33, -1]].map(Tensor::from);
    check_each(operands.clone(), |[a, b]| a << b, &[0, 0, 0, 0]);
    check_each(operands, |[a, b]| a >> b, &[0, -1, 0, -1]);
}

#[test]
fn every_dtype_agrees_with_wide_arithmetic_wrapped_to_its_width() {
    let ops =
        |(a, b): &(Tensor, Tensor)| [a + b, a - b, a * b, a / b, a % b, a.floor_div(b), a.floor_mod(b), a << b, a >> b];
    for (dtype, limits) in DType::ALL.iter().filter_map(|&dtype| Some((dtype, iinfo(dtype)?))) {
        let (bits, wrap) = (i128::from(limits.bits), |value| Scalar::from_integer(dtype, value).to_integer());
        let model = |a: i128, b: i128| {
            let (quotient, remainder) = if b == 0 { (-1, a) } else { (a / b, a % b) };
            let over = i128::from(b != 0 && remainder != 0 && (remainder < 0) != (b < 0));
            let shift = if (0..bits).contains(&b) { b } else { bits };
            let (floored, modulus) = (quotient - over, remainder + over * b);
            [a + b, a - b, a.wrapping_mul(b), quotient, remainder, floored, modulus, a << shift, a >> shift]
        };
        let values = [limits.min, limits.max, limits.max - 1, -9, -1, 0, 1, 4, bits - 1, bits, bits + 1].map(wrap);
        let row = Tensor::from(values.map(|value| value as i64)).cast(dtype);
        on_each_device(|| {
            for (which, result) in jit(ops).call(&(row.unsqueeze(1), row.clone())).unwrap().iter().enumerate() {
                let expected = values.map(|a| values.map(|b| wrap(model(a, b)[which]) as i64)).concat();
                assert_eq!(result.cast(DType::I64).to_vec(), Ok(expected), "op {which} on {dtype}");
            }
        });
    }
}

#[test]
fn floats_saturate_into_every_integer_dtype() {
    check_each(floats([NAN, INF, -INF, 3e9, -2.9]), |x| x.cast(DType::I32), &[0, i32::MAX, i32::MIN, i32::MAX, -2]);
    check_each(floats([-1.5, 300.]), |x| x.cast(DType::U8), &[0, 255]);
    let targets = Vec::from_iter(DType::ALL.iter().filter_map(|&dtype| Some((dtype, iinfo(dtype)?))));
    for &from in DType::ALL.iter().filter(|dtype| dtype.is_float()) {
        let x = floats([NAN, INF, -INF, 1e30, -1e30, -2.9, 2.9, 256., 65536., 4294967296., -0.5]).cast(from);
        let saturated = |(_, limits): &(DType, einloom::IntegerInfo)| {
            Vec::from_iter(elements(&x).into_iter().map(|value| (value as i128).clamp(limits.min, limits.max) as f64))
        };
        let casts = |x: &Tensor| Vec::from_iter(targets.iter().map(|&(to, _)| x.cast(to).cast(DType::F64)));
        check(x.clone(), |x| Tensor::stack(casts(x), 0), &Vec::from_iter(targets.iter().flat_map(saturated)));
    }
}

#[test]
fn statistics_tell_large_integers_apart() {
    let times = Tensor::from([1_700_000_001_i64, 1_700_000_003]);
    assert_eq!(times.mean(..).item::<f64>(), Ok(1_700_000_002.0));
    assert_eq!((&times + (1_i64 << 62)).std(..).item::<f64>(), Ok(1.0));
    assert_eq!(times.cast(DType::I32).variance(..).item::<f32>(), Ok(1.0));
    assert_eq!(Tensor::from([i32::MIN, i32::MAX]).std(..).item::<f32>(), Ok(2_f32.powi(31)));
    assert!(times.slice(0, ..0).variance(..).item::<f64>().unwrap().is_nan());
}
