//! Bytes and shorts stay exact in lanes of their own width, and where products take their terms in pairs.

use einloom_core::{Array, ArrayType, Axes, DType, Scalar};
use einloom_graph::{Binary, Builder, Comparison, Convolution, Dot, Op, Unary, WindowAxis, interpret};
use einloom_runtime::Executable;
use einloom_testing::Dice;

use crate::guarded::{Guarded, Side};

/// Half of the elements are the ends of the dtype's range.
fn numbers(dice: &mut Dice, dtype: DType, shape: &[usize]) -> Array {
    let element = |_: &[usize]| match dice.below(4) {
        0 => Scalar::lowest(dtype),
        1 => Scalar::highest(dtype),
        _ => Scalar::from_integer(dtype, dice.below(1 << 16) as i128),
    };
    Array::from_fn(ArrayType::new(dtype, shape), element).unwrap()
}

#[test]
fn paired_factors_give_the_interpreters_sums() {
    let dot = |contracted| Op::Dot(Dot::new(Axes::new(), Axes::from_slice(contracted)));
    let window = vec![WindowAxis { size: 3, low: 1, high: 2, ..WindowAxis::UNIT }];
    let cases: [(Op, &[usize], &[usize]); 5] = [
        (dot(&[(1, 0)]), &[13, 64], &[64, 41]),
        (dot(&[(0, 1)]), &[37, 9], &[25, 37]),
        (dot(&[(1, 2), (2, 1)]), &[8, 3, 17], &[19, 17, 3]),
        (Op::Convolution(Convolution::new(window.clone(), 1)), &[2, 17, 21], &[9, 17, 3]),
        (Op::Convolution(Convolution::new(window, 2)), &[1, 36, 11], &[16, 18, 3]),
    ];
    let mut dice = Dice(0);
    for ((op, left, right), dtype) in cases.iter().flat_map(|it| [DType::I8, DType::U8, DType::I16].map(|d| (it, d))) {
        for sum in [dtype, DType::I32] {
            let arguments = [left, right].map(|shape| numbers(&mut dice, dtype, shape));
            let mut builder = Builder::new();
            let factors = arguments.each_ref().map(|argument| {
                let input = builder.input(argument.ty().clone());
                builder.apply(Op::Convert(sum), &[input]).unwrap()
            });
            let product = builder.apply(op.clone(), &factors).unwrap();
            let program = builder.finish(&[product]);
            let expected = interpret(&program, &arguments).unwrap();
            for (name, backend) in einloom_cpu::backends() {
                let actual = Executable::new(&program, &[], Some(backend)).unwrap().run(&mut arguments.clone(), 1);
                assert!(actual.unwrap() == expected, "{left:?} by {right:?} in {dtype} and {sum} differ on {name}");
            }
        }
    }
}

#[test]
fn every_op_on_narrow_lanes_gives_the_interpreters_bits() {
    const NARROW: [DType; 5] = [DType::Bool, DType::I8, DType::U8, DType::I16, DType::U16];
    let unary =
        Unary::ALL.iter().map(|&function| (Op::Unary(function), 1)).chain(NARROW.map(|to| (Op::Convert(to), 1)));
    let binary = Binary::ALL.iter().map(|&it| Op::Binary(it)).chain(Comparison::ALL.iter().map(|&it| Op::Compare(it)));
    let ops = Vec::from_iter(unary.chain(binary.map(|op| (op, 2))));
    let mut dice = Dice(1);
    // The second operand is an array, an argument of one element, or a constant. Shorts beside them give bytes wider lanes.
    for (dtype, (op, arity), form) in
        NARROW.iter().flat_map(|&d| ops.iter().flat_map(move |op| (0..4).map(move |n| (d, op, n))))
    {
        let arguments = [(dtype, &[333][..]), (dtype, &[333]), (dtype, &[]), (DType::U16, &[333])];
        let arguments = arguments.map(|(dtype, shape)| numbers(&mut dice, dtype, shape));
        let mut builder = Builder::new();
        let [x, y, one, shorts] = arguments.each_ref().map(|argument| builder.input(argument.ty().clone()));
        let other = match form {
            0 => y,
            1 => builder.apply(Op::Broadcast { shape: [333].into(), axes: Axes::new() }, &[one]).unwrap(),
            _ => builder.constant(Array::splat(Scalar::from_integer(dtype, dice.within(1..=9) as i128), [333])),
        };
        let Ok(mut result) = builder.apply(op.clone(), &[x, other][..*arity]) else { continue };
        if form == 3 {
            let wide = builder.apply(Op::Convert(DType::U16), &[result]).unwrap();
            let is_chosen = builder.apply(Op::Convert(DType::Bool), &[y]).unwrap();
            result = builder.apply(Op::Select, &[is_chosen, wide, shorts]).unwrap();
        }
        let program = builder.finish(&[result]);
        let expected = interpret(&program, &arguments).unwrap();
        for (name, inner) in einloom_cpu::backends() {
            let backend = Guarded { inner, side: Side::End, is_cramped: false, machine: None, seed: 0 };
            let actual = Executable::new(&program, &[], Some(&backend)).unwrap().run(&mut arguments.clone(), 1);
            assert!(actual.unwrap() == expected, "on {name}:\n{program}");
        }
        #[cfg(target_arch = "x86_64")]
        Executable::new(&program, &[], Some(einloom_cpu::avx512_unchecked())).unwrap();
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_sum_of_bytes_fills_its_registers() {
    use einloom_runtime::{Decisions, Stage, Tuning, describe};

    let mut builder = Builder::new();
    let bytes = [(); 2].map(|()| builder.input(ArrayType::new(DType::U8, [4096])));
    let sum = builder.apply(Op::Binary(Binary::Add), &bytes).unwrap();
    let memory = &Decisions::default();
    let tuning = Tuning { forced: None, memory, cache_dir: None, tune: false, isa: String::new(), threads: 1 };
    let backend = Some(einloom_cpu::avx512_unchecked());
    let code = describe(&builder.finish(&[sum]), &[], 0, backend, &tuning, Stage::Asm).unwrap();
    assert!(code.contains("vpaddb") && !code.contains("vpaddd"), "{code}");
}
