//! The values at which processors' own instructions disagree, or at which a back end does an instruction's work by hand.

use einloom_core::{Array, ArrayType, DType, Scalar, f16};
use einloom_graph::{Binary, Builder, Op, Program, Unary, WindowAxis, interpret, scalar};
use einloom_runtime::Executable;

use crate::run;

/// Holds `op` of some columns against `expected` of each row: bit for bit, but that any NaN will do for another.
fn check(op: Op, columns: &[&[Scalar]], expected: impl Fn(&[Scalar]) -> Scalar) {
    let array = |column: &&[Scalar]| {
        Array::from_fn(ArrayType::new(column[0].dtype(), [column.len()]), |index| column[index[0]]).unwrap()
    };
    let is_nan = |value: Scalar| value.to_f64().is_nan();
    for (name, results) in run(op.clone(), &Vec::from_iter(columns.iter().map(array))) {
        for (position, found) in results.elements().enumerate() {
            let row = Vec::from_iter(columns.iter().map(|column| column[position]));
            let expected = expected(&row);
            assert!(
                found.bits() == expected.bits() || is_nan(found) && is_nan(expected),
                "{op:?} of {row:?} is {expected:?}, but {found:?} on {name}"
            );
        }
    }
}

fn check_conversion(values: &[Scalar], to: DType) {
    check(Op::Convert(to), &[values], |row| row[0].convert(to));
}

fn check_every_pair(function: Binary, xs: &[Scalar], ys: &[Scalar]) {
    let (xs, ys): (Vec<_>, Vec<_>) = xs.iter().flat_map(|&x| ys.iter().map(move |&y| (x, y))).unzip();
    check(Op::Binary(function), &[&xs, &ys], |row| scalar::binary(function, row[0], row[1]));
}

/// Special values, and those on either side of halves and of the ends of each integer type.
fn floats(dtype: DType) -> Vec<Scalar> {
    let ends = [0, 1, 7, 8, 15, 16, 23, 24, 31, 32, 52, 53, 63, 64].map(|bits| f64::from(bits).exp2());
    let near = ends.into_iter().flat_map(|end| [end - 1.0, end - 0.5, end, end + 0.5]);
    let sizes = near.chain([f64::INFINITY, f64::NAN]).map(|size| Scalar::from_f64(dtype, size).bits());
    let neighbours = sizes.flat_map(|bits| [bits.saturating_sub(1), bits, bits + 1]);
    let sign = 1 << (8 * dtype.size() - 1);
    neighbours.flat_map(|bits| [bits, bits | sign]).map(|bits| Scalar::from_bits(dtype, bits)).collect()
}

const INTEGERS: [DType; 8] =
    [DType::I8, DType::U8, DType::I16, DType::U16, DType::I32, DType::U32, DType::I64, DType::U64];

#[test]
fn every_f16_widens_exactly() {
    check_conversion(&Vec::from_iter((0..=u16::MAX).map(|bits| Scalar::new(f16::from_bits(bits)))), DType::F32);
}

#[test]
fn f16_rounds_ties_to_even_and_overflows_to_infinity() {
    let value = |bits: u16| if bits == f16::INFINITY.to_bits() { 65536.0 } else { f16::from_bits(bits).to_f32() };
    let ties = (0..f16::INFINITY.to_bits()).map(|bits| value(bits).midpoint(value(bits + 1)));
    let near = ties.flat_map(|tie| [tie.next_down(), tie, -tie.next_up()]).map(Scalar::new);
    check_conversion(&Vec::from_iter(near.chain(floats(DType::F32))), DType::F16);
}

#[test]
fn floats_saturate_to_integers() {
    for from in [DType::F32, DType::F64] {
        INTEGERS.into_iter().for_each(|to| check_conversion(&floats(from), to));
    }
}

#[test]
fn rounding_and_extremes_keep_special_values() {
    for dtype in [DType::F32, DType::F64] {
        for function in [Unary::Floor, Unary::Ceil, Unary::RoundEven, Unary::RoundAway, Unary::Sqrt, Unary::Sign] {
            check(Op::Unary(function), &[&floats(dtype)], |row| scalar::unary(function, row[0]));
        }
        let special = [-0.0, 1.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN].map(|x| Scalar::from_f64(dtype, x));
        [Binary::Min, Binary::Max].into_iter().for_each(|function| check_every_pair(function, &special, &special));
    }
}

#[test]
fn a_count_from_the_width_on_shifts_everything_out() {
    for dtype in INTEGERS {
        let integers = |values: &[i128]| Vec::from_iter(values.iter().map(|&x| Scalar::from_integer(dtype, x)));
        let values = integers(&[1, -1, 0x5a5a_5a5a_5a5a_5a5a, -0x5a5a_5a5a_5a5a_5a5a]);
        let counts = integers(&[0, 1, 7, 8, 15, 16, 31, 32, 33, 63, 64, 65, 256, 1 << 32, -1]);
        for function in [Binary::ShiftLeft, Binary::ShiftRightLogical, Binary::ShiftRightArithmetic] {
            check_every_pair(function, &values, &counts);
        }
    }
}

#[test]
fn an_empty_window_over_nothing_picks_zero() {
    let window = vec![WindowAxis { size: 0, ..WindowAxis::UNIT }, WindowAxis { high: 2, ..WindowAxis::UNIT }];
    let op = Op::SelectAndGather { window, select: Program::combiner(Binary::Or, DType::Bool) };
    let operands = [Array::from_slice::<bool>([2, 0], &[]).unwrap(), Array::from_slice::<f32>([2, 0], &[]).unwrap()];
    for (name, picked) in run(op, &operands) {
        assert_eq!(picked.to_vec::<f32>(), [0.0; 6], "on {name}");
    }
}

/// Each power of two, its neighbours, a number of each length with mixed bits, and their negations.
fn integers(dtype: DType) -> Vec<Scalar> {
    let of_length = |bits: usize| [(1 << bits) - 1, 1 << bits, (1 << bits) + 1, 0xd1b5_4a32_d192_ed03 >> (63 - bits)];
    let sizes = (0..8 * dtype.size()).flat_map(of_length);
    sizes.flat_map(|size: i128| [size, -size]).map(|value| Scalar::from_integer(dtype, value)).collect()
}

#[test]
fn integers_of_every_length_are_counted_divided_and_raised_exactly() {
    for dtype in INTEGERS {
        let values = integers(dtype);
        for function in [Unary::Popcount, Unary::LeadingZeros] {
            check(Op::Unary(function), &[&values], |row| scalar::unary(function, row[0]));
        }
        let some = Vec::from_iter(values.iter().copied().step_by(3));
        [Binary::Div, Binary::Rem].into_iter().for_each(|function| check_every_pair(function, &some, &values));
        check_every_pair(Binary::Pow, &values[..40], &values);
    }
}

#[test]
fn wide_integers_round_once_to_floats() {
    let beside_ties = (25..64).flat_map(|bits| [-1, 0, 1].map(|step| (1_i128 << bits) + (1 << (bits - 24)) + step));
    for from in [DType::I64, DType::U64] {
        let values = beside_ties.clone().flat_map(|size| [size, -size]).map(|it| Scalar::from_integer(from, it));
        let values = Vec::from_iter(values.chain(integers(from)));
        [DType::F32, DType::F64].into_iter().for_each(|to| check_conversion(&values, to));
    }
}

#[test]
fn the_next_float_is_found_across_zero_and_beside_infinity() {
    for dtype in [DType::F16, DType::BF16, DType::F32, DType::F64] {
        let values = Vec::from_iter(floats(dtype).into_iter().map(|value| Scalar::from_bits(dtype, value.bits())));
        check_every_pair(Binary::NextAfter, &values, &[&values[..12], &values[values.len() - 12..]].concat());
    }
}

#[test]
fn a_constant_divides_exactly() {
    for dtype in INTEGERS {
        let values = integers(dtype);
        let x = Array::from_fn(ArrayType::new(dtype, [values.len()]), |at| values[at[0]]).unwrap();
        let extremes = [Scalar::lowest(dtype), Scalar::highest(dtype)];
        let mut builder = Builder::new();
        let (input, mut outputs) = (builder.input(x.ty().clone()), Vec::new());
        for &divisor in values[..16].iter().chain(values.iter().step_by(23)).chain(&extremes) {
            let divisor = builder.constant(Array::splat(divisor, x.shape()));
            outputs
                .extend([Binary::Div, Binary::Rem].map(|it| builder.apply(Op::Binary(it), &[input, divisor]).unwrap()));
        }
        let (program, arguments) = (builder.finish(&outputs), [x]);
        let expected = interpret(&program, &arguments).unwrap();
        for (name, backend) in einloom_cpu::backends() {
            let actual = Executable::new(&program, &[], Some(backend)).unwrap().run(&mut arguments.clone(), 1);
            assert!(actual.unwrap() == expected, "{dtype} on {name}");
        }
    }
}

#[test]
fn a_constant_divides_padding_as_it_does_data() {
    for dtype in [DType::U8, DType::U32, DType::I32, DType::U64] {
        let (number, mut builder) = (|value| Scalar::from_integer(dtype, value), Builder::new());
        let x = builder.input(ArrayType::new(dtype, [8]));
        let (filler, divisor) = (builder.constant(number(100)), builder.constant(Array::splat(number(7), [48])));
        let pad = Op::Pad { low: [0][..].into(), high: [40][..].into(), interior: [0][..].into() };
        let padded = builder.apply(pad, &[x, filler]).unwrap();
        let quotient = builder.apply(Op::Binary(Binary::Div), &[padded, divisor]).unwrap();
        let program = builder.finish(&[quotient]);
        for (name, backend) in einloom_cpu::backends() {
            let executable = Executable::new(&program, &[], Some(backend)).unwrap();
            let results = executable.run(&mut [Array::splat(number(100), [8])], 1).unwrap();
            assert_eq!(results[0].to_vec::<i64>(), [14; 48], "{dtype} on {name}");
        }
    }
}
