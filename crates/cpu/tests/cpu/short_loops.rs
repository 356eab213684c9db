//! A short counted loop of elementwise work fuses into one pass.

use std::sync::Arc;

use einloom_core::{Array, ArrayType, Axes, DType, Scalar};
use einloom_graph::{Binary, Builder, Direction, Op, interpret};
use einloom_runtime::Executable;

#[test]
fn the_rounds_of_a_hash_are_one_kernel() {
    let (ty, mut builder) = (ArrayType::new(DType::U32, [100_000]), Builder::new());
    let [x, y] = [(); 2].map(|()| builder.input(ty.clone()));
    let bits = builder.constant(Array::splat(Scalar::new(13_u32), &ty.shape));
    let shifted = builder.apply(Op::Binary(Binary::ShiftLeft), &[y, bits]).unwrap();
    let sum = builder.apply(Op::Binary(Binary::Add), &[x, y]).unwrap();
    let mixed = builder.apply(Op::Binary(Binary::Xor), &[sum, shifted]).unwrap();
    let body = Arc::new(builder.finish(&[sum, mixed]));

    let mut builder = Builder::new();
    let seed = builder.input(ArrayType::scalar(DType::U32));
    let seeds = builder.apply(Op::Broadcast { shape: ty.shape.clone(), axes: Axes::new() }, &[seed]).unwrap();
    let counters = builder.apply(Op::Iota { ty, axis: 0 }, &[]).unwrap();
    let rounds = Op::Scan { body, length: 5, constants: 0, carries: 2, direction: Direction::Forward };
    let hash = builder.apply_many(rounds, &[seeds, counters]).unwrap()[1];
    let (program, arguments) = (builder.finish(&[hash]), [Array::from(Scalar::new(0xdead_beef_u32))]);
    let expected = interpret(&program, &arguments).unwrap();
    for (name, backend) in einloom_cpu::backends() {
        let executable = Executable::new(&program, &[], Some(backend)).unwrap();
        assert_eq!(executable.kernel_count(), 1, "on {name}");
        assert!(executable.run(&mut arguments.clone(), 2).unwrap() == expected, "on {name}");
    }
}
