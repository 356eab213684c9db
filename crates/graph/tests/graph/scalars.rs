//! Elementwise ops on real scalars, at their edges.

use einloom_core::{DType, Element, Scalar, bf16, f16};
use einloom_graph::scalar::{binary, compare, unary};
use einloom_graph::{Binary, Comparison, Unary};

use crate::arrays::within;

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

fn each<T: Element, const N: usize>(function: Binary, left: [T; N], right: [T; N]) -> [T; N] {
    std::array::from_fn(|i| binary(function, Scalar::new(left[i]), Scalar::new(right[i])).to())
}

#[track_caller]
fn assert_unary(function: Unary, dtype: DType, ulps: u128, rows: &[(f64, f64)]) {
    for &(x, expected) in rows {
        let actual = unary(function, Scalar::from_f64(dtype, x)).to_f64();
        assert!(within(ulps, dtype, actual, expected), "{function:?}({x}) is {actual:e}, not {expected:e}");
    }
}

#[track_caller]
fn assert_binary(function: Binary, ulps: u128, rows: &[(f64, f64, f64)]) {
    for &(x, y, expected) in rows {
        let actual = binary(function, Scalar::new(x), Scalar::new(y)).to_f64();
        assert!(within(ulps, DType::F64, actual, expected), "{function:?}({x}, {y}) is {actual:e}, not {expected:e}");
    }
}

#[test]
fn every_function_gives_the_dtype_of_its_rule() {
    for &dtype in DType::ALL {
        for x in [Scalar::zero(dtype), Scalar::one(dtype), Scalar::lowest(dtype), Scalar::highest(dtype)] {
            for &function in Unary::ALL {
                function.result(dtype).inspect(|&result| assert_eq!(unary(function, x).dtype(), result));
            }
            for &function in Binary::ALL {
                function.result(dtype).inspect(|&result| assert_eq!(binary(function, x, x).dtype(), result));
            }
        }
    }
}

#[test]
fn integer_division_truncates_and_never_traps() {
    let (left, right) = ([-9, 9, -9, i32::MIN, 7], [4, -4, -4, -1, 0]);
    assert_eq!(each(Binary::Div, left, right), [-2, -2, 2, i32::MIN, -1]);
    assert_eq!(each(Binary::Rem, left, right), [-1, 1, -1, 0, 7]);
    assert_eq!(each(Binary::Rem, [10, 11, 12, 13, 14], [3, 4, 5, 6, 8]), [1, 3, 2, 1, 6]);
    assert_eq!(each(Binary::Div, [7_u8, 255], [0, 2]), [255, 127]);
}

#[test]
fn integers_wrap_at_their_own_width() {
    assert_eq!(each(Binary::Add, [127_i8], [1]), [-128]);
    assert_eq!(each(Binary::Mul, [u64::MAX], [u64::MAX]), [1]);
    assert_eq!(each(Binary::Pow, [3_i8, 2, 1, -1, -1, 0, 0], [5, -1, -3, -3, -2, 0, -1]), [-13, 0, 1, -1, 1, 1, 0]);
    assert_eq!(each(Binary::Pow, [2, u64::MAX], [1 << 32, u64::MAX]), [0, u64::MAX]);
    assert_eq!(unary(Unary::Abs, Scalar::new(i16::MIN)), Scalar::new(i16::MIN));
    assert_eq!(unary(Unary::Popcount, Scalar::new(-1_i16)), Scalar::new(16_i16));
    assert_eq!(unary(Unary::LeadingZeros, Scalar::new(0_u8)), Scalar::new(8_u8));
    assert_eq!(unary(Unary::Not, Scalar::new(true)), Scalar::new(false));
    assert_eq!(each(Binary::Add, [true, false], [true, false]), [true, false]);
}

#[test]
fn shifts_past_the_width_saturate() {
    let (values, amounts) = ([5, -5, 5, -5, -5], [32, 32, 33, -1, 1]);
    assert_eq!(each(Binary::ShiftLeft, values, amounts), [0, 0, 0, 0, -10]);
    assert_eq!(each(Binary::ShiftRightArithmetic, values, amounts), [0, -1, 0, -1, -3]);
    assert_eq!(each(Binary::ShiftRightLogical, values, amounts), [0, 0, 0, 0, i32::MAX - 2]);
    assert_eq!(each(Binary::ShiftRightArithmetic, [0x80_u8], [1]), [0xc0]);
}

#[test]
fn floats_saturate_into_integers() {
    let converted = [NAN, INF, -INF, 3e9, -2.9].map(|x| Scalar::new(x as f32).to::<i32>());
    assert_eq!(converted, [0, i32::MAX, i32::MIN, i32::MAX, -2]);
    assert_eq!([-1.5_f32, 300.0].map(|x| Scalar::new(x).to::<u8>()), [0, 255]);
}

#[test]
fn nan_passes_through_extrema_and_fails_comparisons() {
    assert_binary(Binary::Max, 0, &[(NAN, 1.0, NAN), (1.0, NAN, NAN), (-INF, 1.0, 1.0)]);
    assert_binary(Binary::Min, 0, &[(NAN, 1.0, NAN), (1.0, NAN, NAN), (-INF, 1.0, -INF)]);
    for &comparison in Comparison::ALL {
        assert_eq!(compare(comparison, Scalar::new(NAN), Scalar::new(NAN)), comparison == Comparison::Ne);
    }
    assert!(compare(Comparison::Eq, Scalar::new(0.0), Scalar::new(-0.0)));
    assert!(compare(Comparison::Gt, Scalar::new(u64::MAX), Scalar::new(u64::MAX - 1)));
}

#[test]
fn rounding_and_signs_keep_zeros_and_ties_apart() {
    assert_unary(Unary::RoundEven, DType::F32, 0, &[(2.5, 2.0), (-0.5, -0.0), (3.5, 4.0)]);
    assert_unary(Unary::RoundAway, DType::F32, 0, &[(2.5, 3.0), (-0.4, -0.0), (-3.5, -4.0)]);
    assert_unary(Unary::Sign, DType::F16, 0, &[(-0.0, -0.0), (NAN, NAN), (-INF, -1.0)]);
    assert_binary(Binary::Rem, 0, &[(-5.5, 2.0, -1.5), (1.0, 0.0, NAN), (1.0, INF, 1.0)]);
}

#[test]
fn maths_functions_hold_over_the_whole_range() {
    assert_unary(Unary::Tanh, DType::F32, 0, &[(60.0, 1.0), (-60.0, -1.0), (1e-6, 1e-6)]);
    assert_unary(Unary::Exp, DType::F32, 1, &[(88.5, 2.723088e38), (95.0, INF), (-120.0, 0.0)]);
    assert_unary(Unary::Logistic, DType::F64, 1, &[(-740.0, 4.2e-322), (800.0, 1.0), (-INF, 0.0), (NAN, NAN)]);
    assert_unary(Unary::Acosh, DType::F64, 0, &[(-1e300, NAN), (0.5, NAN), (1.0, 0.0)]);
}

#[test]
fn next_after_steps_in_the_operands_own_dtype() {
    assert_binary(
        Binary::NextAfter,
        0,
        &[(0.0, -1.0, -5e-324), (INF, 0.0, f64::MAX), (0.0, -0.0, -0.0), (1.0, NAN, NAN)],
    );
    assert_eq!(each(Binary::NextAfter, [f16::ONE], [f16::MAX]), [f16::ONE + f16::EPSILON]);
    assert_eq!(each(Binary::NextAfter, [bf16::NEG_ONE], [bf16::MIN]), [bf16::NEG_ONE - bf16::EPSILON]);
}

#[test]
fn special_functions_have_their_poles_and_limits() {
    assert_unary(Unary::ErfInv, DType::F64, 0, &[(-1.0, -INF), (1.5, NAN), (-0.0, -0.0), (NAN, NAN)]);
    assert_unary(Unary::Digamma, DType::F64, 0, &[(0.0, NAN), (-3.0, NAN), (INF, INF), (-INF, NAN), (NAN, NAN)]);
    assert_unary(Unary::BesselI1e, DType::F64, 0, &[(-0.0, -0.0), (INF, 0.0), (NAN, NAN)]);
    let rows =
        [(1.0, 2.0, INF), (0.5, 2.0, NAN), (2.0, -1.0, INF), (3.0, -1.0, NAN), (2.5, -1.5, NAN), (2.0, INF, 0.0)];
    assert_binary(Binary::Zeta, 0, &rows);
    assert_binary(Binary::Polygamma, 0, &[(0.5, 1.0, NAN), (-1.0, 1.0, NAN), (1.0, 0.0, INF)]);
}

/// The expected values are mpmath's.
#[test]
fn special_functions_are_accurate() {
    let rows = [
        (1e-300, 8.86226925452758e-301),
        (-0.3, -0.2724627147267543),
        (0.9, 1.1630871536766743),
        (0.9999999999999999, 5.8635847487551676),
    ];
    assert_unary(Unary::ErfInv, DType::F64, 6, &rows);
    let rows = [
        (1e-08, -100000000.57721564),
        (1.46, -0.0015805619870834522),
        (1.4616305165836163, -1.5757438976903908e-06),
        (1.4616321449683622, -9.241265521729427e-17),
        (7.5, 1.9467574842460869),
        (10000000000.0, 23.025850929890456),
        (-2.25, 4.158583564657972),
    ];
    assert_unary(Unary::Digamma, DType::F64, 6, &rows);
    let rows = [
        (1e-05, 4.999950000312499e-06),
        (-3.0, -0.19682671329730086),
        (20.5, 0.08647411349408725),
        (21.5, 0.08451467663832556),
        (1000000.0, 0.0003989421307980308),
    ];
    assert_unary(Unary::BesselI1e, DType::F64, 6, &rows);
    let rows = [
        (2.0, 1.0, 1.6449340668482264),
        (1.001, 30.0, 996.6212825747938),
        (40.0, 2.5, 1.2089275466329262e-16),
        (3.0, -100.25, -62.01250410345885),
    ];
    assert_binary(Binary::Zeta, 6, &rows);
    let rows = [(0.0, 2.0, 0.42278433509846713), (1.0, 0.5, 4.934802200544679), (4.0, -2.75, -24481.624740671534)];
    assert_binary(Binary::Polygamma, 6, &rows);
}
