//! Every exact op, on every pair of edge values of every dtype.

use einloom_core::{DType, Scalar};
use einloom_gpu::elementwise::{constant, convert};
use einloom_gpu::shader::Memory;
use einloom_graph::{Binary, Comparison, Unary};
use einloom_testing::Dice;

use super::{Function, apply, crossed};
use crate::by_hand::{for_each_position, run};
use crate::driver;
use crate::latitude::{QUOTIENT, ROOT, allows, is_loose, least_normal, may_vanish};

fn functions(dtype: DType, offered: &[DType]) -> Vec<Function> {
    use Binary::*;
    use Unary::*;
    let unary = [Neg, Abs, Sign, Floor, Ceil, RoundEven, RoundAway, Sqrt, Not, Popcount, LeadingZeros, Real, Imag];
    let is_exact = |function| !matches!(function, Atan2 | Zeta | Polygamma | Complex | Pow if dtype.is_float());
    let binary = Binary::ALL.iter().copied().filter(|&function| is_exact(function) && function.result(dtype).is_some());
    let alike = offered.iter().filter(|&&to| to.size() == dtype.size() && ![to, dtype].contains(&DType::Bool));
    (unary.into_iter().filter(|function| function.result(dtype).is_some()).map(Function::Unary))
        .chain(binary.map(Function::Binary))
        .chain(Comparison::ALL.iter().copied().map(Function::Compare))
        .chain(offered.iter().copied().map(Function::Convert))
        .chain(alike.copied().map(Function::Bitcast))
        .collect()
}

fn values(dtype: DType) -> Vec<Scalar> {
    let (width, mut dice) = (8 * dtype.size(), Dice(1));
    let (top, power) = (1_u128 << (width - 1), |n| 2_f64.powi(n));
    let floats = [
        0.5,
        1.5,
        2.5,
        0.1,
        127.5,
        65_519.0,
        65_520.0,
        4_655_167_975.5,
        3e-8,
        6.1e-5,
        power(31),
        power(32),
        power(63),
        power(64),
    ];
    let mut values = vec![Scalar::lowest(dtype), Scalar::highest(dtype), Scalar::from_f64(dtype, f64::NAN)];
    values.extend([0, 1, 3, top, top + 1, top - 1].map(|bits| Scalar::from_bits(dtype, bits)));
    values.extend([1, -1, 2, -2, 7, width as i128 - 1, width as i128].map(|n| Scalar::from_integer(dtype, n)));
    if dtype.is_float() {
        values.extend(floats.into_iter().flat_map(|x| [x, -x]).map(|x| Scalar::from_f64(dtype, x)));
    }
    values.resize_with(64, || Scalar::from_bits(dtype, dice.below(usize::MAX) as u128));
    values
}

/// Whether a function of a pair may give this.
fn is_right(function: Function, pair: [Scalar; 2], given: Scalar, due: Scalar) -> bool {
    let is_allowed = match function {
        // WGSL promises nothing of a divisor whose reciprocal is subnormal.
        Function::Binary(Binary::Div) if is_loose() && pair[1].dtype().is_float() => {
            let divisor = pair[1].to_f64();
            allows(QUOTIENT, given, due) || divisor.is_finite() && divisor.abs() * least_normal(due.dtype()) > 1.0
        }
        Function::Unary(Unary::Sqrt) => allows(ROOT, given, due),
        _ => false,
    };
    let is_same = given == due || given.to_f64().is_nan() && due.to_f64().is_nan();
    is_same || is_allowed || pair.into_iter().chain([due]).any(may_vanish)
}

/// The first pair that each function gets wrong.
fn faults(functions: &[Function], pairs: &[[Scalar; 2]]) -> Vec<String> {
    let first_fault = |(function, results): (&Function, Vec<Scalar>)| {
        pairs.iter().zip(results).find_map(|(&pair, given)| {
            let due = function.interpret(pair);
            (!is_right(*function, pair, given, due))
                .then(|| format!("{function:?} of {pair:?} is {given:?}, not {due:?}"))
        })
    };
    functions.iter().zip(apply(functions, pairs)).filter_map(first_fault).collect()
}

#[test]
fn exact_ops_agree_with_the_interpreter() {
    // The others are rewritten before there are shaders.
    let is_in_shaders = |dtype: &DType| !dtype.is_complex() && !dtype.is_narrow();
    let offered = Vec::from_iter(driver().description().dtypes.iter().copied().filter(is_in_shaders));
    let of_dtype = |&dtype: &DType| faults(&functions(dtype, &offered), &crossed(&values(dtype), &values(dtype)));
    let faults = Vec::from_iter(offered.iter().flat_map(of_dtype));
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
pub fn floats_at_and_between_all_16_bit_floats_round_to_them() {
    for narrow in [DType::F16, DType::BF16] {
        let all = Vec::from_iter((0..1 << 16).map(|bits| [Scalar::from_bits(narrow, bits); 2]));
        assert_eq!(faults(&[Function::Convert(DType::F32)], &all), [""; 0]);
        let halfway = all.windows(2).map(|two| (two[0][0].to_f64() + two[1][0].to_f64()) as f32 / 2.0);
        let around = halfway.flat_map(|x| [x.next_down(), x, x.next_up()]).map(|x| [Scalar::new(x); 2]);
        assert_eq!(faults(&[Function::Convert(narrow)], &Vec::from_iter(around)), [""; 0]);
    }
}

/// A driver's optimiser sees both the conversion and the constant, and has rules for them.
#[test]
fn a_converted_operand_and_a_constant_agree_with_the_interpreter() {
    use DType::*;
    let offered = |dtypes: &(DType, DType)| driver().description().dtypes.contains(&dtypes.1);
    let conversions = [(I32, I64), (U32, U64), (I8, I32), (Bool, F32), (Bool, BF16), (F32, F16), (F32, F64)];
    let mut functions = [Binary::Add, Binary::Sub, Binary::Mul, Binary::Max].map(Function::Binary).to_vec();
    functions.extend([Comparison::Gt, Comparison::Le, Comparison::Eq].map(Function::Compare));
    for (from, to) in conversions.into_iter().filter(offered) {
        let constants = [0.0, -1.0, f64::INFINITY].map(|number| Scalar::from_f64(to, number));
        let cases = Vec::from_iter(functions.iter().flat_map(|&function| constants.map(|y| (function, y))));
        let inputs = values(from);
        let due = |&(function, y): &(Function, Scalar)| {
            Vec::from_iter(inputs.iter().map(|x| function.interpret([x.convert(to), y]).convert(to)))
        };
        let due = Vec::from_iter(cases.iter().flat_map(due));
        let arrays = [inputs.clone(), vec![Scalar::one(to); due.len()]];
        let shader = for_each_position(driver(), &arrays, 1, inputs.len(), |at| {
            let x = convert(at.builder.load(Memory::Global(0), at), from, to);
            for (&(function, y), row) in cases.iter().zip(0..) {
                let result = function.write(to, [x, constant(at.builder, y)]);
                let result = convert(result, function.interpret([y, y]).dtype(), to);
                at.builder.store(Memory::Global(1), at + row * inputs.len() as i64, result);
            }
        });
        for (at, (&given, due)) in run(driver(), &shader, &arrays)[1].iter().zip(due).enumerate() {
            let ((function, y), x) = (cases[at / inputs.len()], inputs[at % inputs.len()]);
            assert!(
                is_right(function, [x, y], given, due),
                "{function:?} of {x:?} and {y:?} is {given:?}, not {due:?}"
            );
        }
    }
}
