//! Sorts by integer keys are taken apart in several ways. Each gives the bits of the interpreter's stable sort.

use std::sync::Arc;

use einloom_core::{Array, ArrayType, Axes, DType, Scalar};
use einloom_graph::{Binary, Builder, Comparison, Op, Program, ValueId, interpret};
use einloom_loops::Processor;
use einloom_runtime::Executable;
use einloom_testing::Dice;

/// An integer in the order of a number, and alike for both zeros.
fn key(builder: &mut Builder, x: ValueId) -> ValueId {
    let dtype = builder.ty(x).dtype;
    let Some(signed) = [DType::I16, DType::I32, DType::I64].into_iter().find(|it| it.size() == dtype.size()) else {
        return x;
    };
    if !dtype.is_float() {
        return x;
    }
    let [zero, none, greatest] =
        [Scalar::zero(dtype), Scalar::zero(signed), Scalar::highest(signed)].map(|value| builder.constant(value));
    let mut apply = |op, operands: &[ValueId]| builder.apply(op, operands).unwrap();
    let plain = apply(Op::Binary(Binary::Add), &[x, zero]);
    let bits = apply(Op::Bitcast(signed), &[plain]);
    let (is_negative, flipped) =
        (apply(Op::Compare(Comparison::Lt), &[bits, none]), apply(Op::Binary(Binary::Xor), &[bits, greatest]));
    apply(Op::Select, &[is_negative, flipped, bits])
}

/// Sorts by the first few operands, and gives the first `count` of each along the axis.
fn program(operands: &[Array], orders: &[Comparison], axis: usize, count: usize) -> Program {
    let mut less = Builder::new();
    let pairs = Vec::from_iter(operands.iter().map(|x| [(); 2].map(|()| less.input(ArrayType::scalar(x.dtype())))));
    let verdict = pairs.iter().zip(orders).rev().fold(None, |later, (pair, &order)| {
        let keys = pair.map(|x| key(&mut less, x));
        let [before, tied] = [order, Comparison::Eq].map(|it| less.apply(Op::Compare(it), &keys).unwrap());
        let Some(later) = later else { return Some(before) };
        let by_later = less.apply(Op::Binary(Binary::And), &[tied, later]).unwrap();
        less.apply(Op::Binary(Binary::Or), &[before, by_later]).ok()
    });
    let mut builder = Builder::new();
    let inputs = Vec::from_iter(operands.iter().map(|x| builder.input(x.ty().clone())));
    let sorted = builder.apply_many(Op::Sort { axis, less: Arc::new(less.finish(&[verdict.unwrap()])) }, &inputs);
    let mut limit = Axes::from_slice(operands[0].shape());
    limit[axis] = count;
    let first = Op::Slice { start: Axes::from_elem(0, 2), limit, stride: Axes::from_elem(1, 2) };
    let outputs = Vec::from_iter(sorted.unwrap().into_iter().map(|x| builder.apply(first.clone(), &[x]).unwrap()));
    builder.finish(&outputs)
}

/// Numbers of either sign with many ties. A `signed_zero` has the key of the other zero, but not its bits.
fn numbers(dice: &mut Dice, dtype: DType, shape: [usize; 2], signed_zero: bool) -> Array {
    let element = |_: &[usize]| match dice.below(100) as i128 - 50 {
        1 if signed_zero && dtype.is_float() => Scalar::from_f64(dtype, -0.0),
        number if dtype.is_float() => Scalar::from_f64(dtype, number as f64 / 4.0),
        number => Scalar::from_integer(dtype, number),
    };
    Array::from_fn(ArrayType::new(dtype, shape), element).unwrap()
}

/// Checks the results, and gives the routines that the program calls.
fn check(operands: &[Array], orders: &[Comparison], axis: usize, count: usize) -> Vec<&'static str> {
    let program = program(operands, orders, axis, count);
    let expected = interpret(&program, operands).unwrap();
    for (name, backend) in einloom_cpu::backends() {
        let executable = Executable::new(&program, &[], Some(backend)).unwrap();
        assert!(executable.run(&mut operands.to_vec(), 3).unwrap() == expected, "on {name}:\n{program}");
    }
    let text = einloom_schedule::assignments(&program, &[], 0, Processor::default()).unwrap().to_string();
    ["sort(", "ascending(", "ranking("].into_iter().filter(|name| text.contains(name)).collect()
}

#[test]
fn one_operand_is_sorted_as_its_keys_unless_they_lose_a_zeros_sign() {
    let mut dice = Dice(1);
    for dtype in [DType::F32, DType::F64, DType::BF16, DType::U8, DType::I16, DType::U32, DType::I64, DType::U64] {
        for (order, signed_zero) in [(Comparison::Lt, false), (Comparison::Gt, false), (Comparison::Lt, true)] {
            let x = numbers(&mut dice, dtype, [300, 3], signed_zero);
            assert_eq!(check(&[x], &[order], 0, 300), ["ascending(", "ranking("]);
        }
    }
    check(&[numbers(&mut dice, DType::F32, [1, 30_000], false)], &[Comparison::Lt], 1, 30_000);
}

#[test]
fn several_keys_and_selections_are_rankings_and_short_lines_call_nothing() {
    let mut dice = Dice(2);
    for (shape, count) in [([2, 1500], 1500), ([2, 1500], 7), ([37, 17], 17), ([37, 16], 16), ([37, 9], 5), ([1, 2], 2)]
    {
        let operands = [DType::Bool, DType::F64, DType::I8, DType::F16].map(|it| numbers(&mut dice, it, shape, true));
        for (first, orders) in [(0, &[Comparison::Gt, Comparison::Lt, Comparison::Gt][..]), (1, &[Comparison::Gt])] {
            let expected: &[&str] = if shape[1] > 16 { &["ranking("] } else { &[] };
            assert_eq!(check(&operands[first..], orders, 1, count), expected);
        }
    }
}
