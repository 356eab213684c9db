//! A product of an array with itself computes one triangle, and any that only looks like one computes both.

use einloom_core::{Array, ArrayType, Axes, DType, Scalar};
use einloom_graph::{Builder, Dot, Op, interpret};
use einloom_loops::{Processor, Statement};
use einloom_runtime::Executable;
use einloom_testing::Dice;

#[test]
fn only_a_symmetric_product_skips_a_triangle_and_each_is_right() {
    type Pairs = &'static [(usize, usize)];
    type Case = (&'static [usize], &'static [usize], Pairs, Pairs, bool);
    let cases: [Case; 5] = [
        (&[101, 60], &[1, 0], &[], &[(1, 0)], true),
        (&[2, 70, 97], &[0, 1, 2], &[(0, 0)], &[(1, 1)], true),
        (&[99, 99], &[0, 1], &[], &[(1, 0)], false),
        (&[97, 8, 8], &[0, 2, 1], &[], &[(1, 1), (2, 2)], false),
        (&[120, 20], &[0, 1], &[], &[(1, 1)], false),
    ];
    for (shape, order, batch, contracted, is_mirrored) in cases {
        let (mut dice, ty) = (Dice(0), ArrayType::new(DType::F32, shape));
        let arguments = [Array::from_fn(ty.clone(), |_| Scalar::new(dice.below(9) as f64 - 4.0)).unwrap()];
        let mut builder = Builder::new();
        let x = builder.input(ty);
        let y = builder.apply(Op::Transpose(order.into()), &[x]).unwrap();
        let dot = Dot::new(Axes::from_slice(batch), Axes::from_slice(contracted));
        let product = builder.apply(Op::Dot(dot), &[x, y]).unwrap();
        let program = builder.finish(&[product]);

        let statements = einloom_schedule::assignments(&program, &[], 0, Processor::default()).unwrap().statements;
        let skips = statements.iter().any(|it| matches!(it, Statement::Compute(it) if !it.shortcuts.is_empty()));
        assert_eq!(skips, is_mirrored, "{shape:?}");
        let expected = interpret(&program, &arguments).unwrap();
        for (name, backend) in einloom_cpu::backends() {
            let actual = Executable::new(&program, &[], Some(backend)).unwrap().run(&mut arguments.clone(), 2);
            assert!(actual.unwrap() == expected, "{shape:?} differs on {name}");
        }
    }
}
