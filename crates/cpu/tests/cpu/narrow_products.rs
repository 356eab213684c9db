//! Products of narrow integers take their terms in pairs, and stay exact.

use einloom_core::{Array, ArrayType, Axes, DType, Scalar};
use einloom_graph::{Builder, Convolution, Dot, Op, WindowAxis, interpret};
use einloom_runtime::Executable;
use einloom_testing::Dice;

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
