//! Narrow dtypes have few enough values to try them all, compiled against the interpreter.

use std::sync::Arc;

use einloom_core::{Array, ArrayType, Axes, DType, Scalar, Shape};
use einloom_graph::{
    Binary, Builder, Comparison, Convolution, Direction, Dot, Factorization, Op, Program, Region, Unary, ValueId,
    WindowAxis, interpret,
};
use einloom_loops::{Alias, Processor, Step, Tree};
use einloom_runtime::Executable;
use einloom_schedule::{Placer, assignments, cpu_plan};

fn narrow() -> impl Iterator<Item = DType> {
    DType::ALL.iter().copied().filter(|dtype| dtype.is_narrow())
}

fn vector(values: &[Scalar]) -> Array {
    Array::from_fn(ArrayType::new(values[0].dtype(), [values.len()]), |index| values[index[0]]).unwrap()
}

/// Elements with these bytes, whose unused bits stay as they are.
fn from_bytes(dtype: DType, bytes: impl IntoIterator<Item = u8>) -> Array {
    let bytes = Vec::from_iter(bytes);
    Array::from_slice([bytes.len()], &bytes).unwrap().relabelled(dtype)
}

/// Each of the values with each, under unused bits that are all set.
fn every_pair(dtype: DType) -> [Array; 2] {
    let (count, unused) = (1_u32 << dtype.bits(), (0xff_u32 << dtype.bits()) as u8);
    [count, 1].map(|step| from_bytes(dtype, (0..count * count).map(|at| (at / step % count) as u8 | unused)))
}

/// Small multiples of a half, whose sums are exact in `f32` in any order.
fn small(dtype: DType, shape: impl Into<Shape>) -> Array {
    let mut count = 0_u32;
    let element = |_: &[usize]| {
        count += 1;
        let drawn = f64::from(count.wrapping_mul(0x9e37_79b9) >> 29);
        let is_signed = Scalar::lowest(dtype).to_f64() < 0.0;
        Scalar::from_f64(dtype, if is_signed { drawn / 2.0 - 1.75 } else { drawn / 2.0 + 0.5 })
    };
    Array::from_fn(ArrayType::new(dtype, shape), element).unwrap()
}

fn program(types: &[ArrayType], body: impl FnOnce(&mut Builder, &[ValueId]) -> Vec<ValueId>) -> Program {
    let mut builder = Builder::new();
    let inputs = Vec::from_iter(types.iter().map(|ty| builder.input(ty.clone())));
    let outputs = body(&mut builder, &inputs);
    builder.finish(&outputs)
}

/// Applies each op that takes these operands, and asks for the interpreter's bits.
fn check(ops: impl IntoIterator<Item = Op>, operands: &[Array]) {
    let (types, mut applied) = (Vec::from_iter(operands.iter().map(|x| x.ty().clone())), Vec::new());
    let all = program(&types, |builder, inputs| {
        let results = ops.into_iter().filter_map(|op| Some((builder.apply_many(op.clone(), inputs).ok()?, op)));
        results
            .flat_map(|(values, op)| values.into_iter().map(move |value| (value, op.clone())))
            .for_each(|it| applied.push(it));
        applied.iter().map(|(value, _)| *value).collect()
    });
    assert!(!applied.is_empty(), "no op takes {types:?}");
    let expected = interpret(&all, operands).unwrap();
    for (name, backend) in einloom_cpu::backends() {
        let found = Executable::new(&all, &[], Some(backend)).unwrap().run(&mut operands.to_vec(), 1).unwrap();
        for ((found, expected), (_, op)) in found.iter().zip(&expected).zip(&applied) {
            // The sign of a zero that these pick is not fixed.
            let picks = matches!(op, Op::Binary(Binary::Max | Binary::Min));
            let differs = |(x, y): &(Scalar, Scalar)| x != y && !(picks && x.to_f64() == 0.0 && y.to_f64() == 0.0);
            assert_eq!(found.ty(), expected.ty());
            if let Some((at, (x, y))) =
                found.elements().zip(expected.elements()).enumerate().find(|(_, it)| differs(it))
            {
                let row = Vec::from_iter(operands.iter().map(|operand| operand.elements().nth(at)));
                panic!("{op:?} of {types:?} is {y:?} at {at}, but {x:?} on {name}; there they hold {row:?}");
            }
        }
    }
}

#[test]
fn every_byte_converts_to_every_dtype() {
    narrow().for_each(|dtype| check(DType::ALL.iter().copied().map(Op::Convert), &[from_bytes(dtype, 0..=255)]));
}

#[test]
fn conversions_round_alike_on_either_side_of_every_tie() {
    let mut sizes = vec![0.0, 1e-300, 1e-40, 1e300, 3e38, f64::INFINITY, f64::NAN];
    for dtype in narrow() {
        let values = from_bytes(dtype, 0..=255).elements().map(Scalar::to_f64).collect::<Vec<_>>();
        // The last is the tie with what would come next, were there room for it.
        sizes.extend(values.windows(2).flat_map(|it| [it[0], it[0].midpoint(it[1]), 1.5 * it[1] - 0.5 * it[0]]));
    }
    for &from in DType::NATIVE {
        let beside = |size: f64| match from.real() {
            DType::F64 => [size.next_down(), size, size.next_up()],
            _ => [(size as f32).next_down(), size as f32, (size as f32).next_up()].map(f64::from),
        };
        let values = sizes.iter().flat_map(|&size| beside(size)).flat_map(|value| [value, -value]);
        let values = Vec::from_iter(values.map(|value| Scalar::from_f64(from, value)));
        check(narrow().map(Op::Convert), &[vector(&values)]);
    }
}

#[test]
fn every_function_of_every_value_has_the_interpreters_bits() {
    narrow().for_each(|dtype| check(Unary::ALL.iter().copied().map(Op::Unary), &[from_bytes(dtype, 0..=255)]));
}

#[test]
fn every_function_of_every_pair_has_the_interpreters_bits() {
    // These call back into the interpreter's own functions, and take long.
    let functions = Binary::ALL.iter().filter(|function| !matches!(function, Binary::Zeta | Binary::Polygamma));
    let ops = functions.copied().map(Op::Binary).chain([Comparison::Lt, Comparison::Eq].map(Op::Compare));
    narrow().for_each(|dtype| check(ops.clone(), &every_pair(dtype)));
}

#[test]
fn bitcasts_count_the_bits_in_use() {
    let bitcasts = || DType::ALL.iter().copied().map(Op::Bitcast);
    for &dtype in DType::ALL.iter().filter(|dtype| dtype.is_narrow() || dtype.is_integer()) {
        for last in [2, 4, 16] {
            let bytes = Vec::from_iter((0..3 * last * dtype.size()).map(|at| (at * 37 + 11) as u8));
            let x = Array::from_bytes(ArrayType::new(dtype, [3, last]), &bytes).unwrap();
            check(bitcasts().filter(|op| dtype.is_narrow() || matches!(op, Op::Bitcast(to) if to.is_narrow())), &[x]);
        }
    }
    for (name, bytes) in crate::run(Op::Bitcast(DType::U8), &[from_bytes(DType::U4, [0xf1, 0x72])]) {
        assert_eq!(bytes.get(&[]), Scalar::new(0x21_u8), "on {name}");
    }
}

fn scalar_region(dtype: DType, body: impl FnOnce(&mut Builder, &[ValueId]) -> ValueId) -> Region {
    Arc::new(program(&[dtype; 2].map(ArrayType::scalar), |builder, inputs| vec![body(builder, inputs)]))
}

/// Sums, extremes, one that rounds at each term, and a sum that is not a plain one.
fn combiners(dtype: DType) -> Vec<Region> {
    let roundabout = scalar_region(dtype, |builder, inputs| {
        let sum = builder.apply(Op::Binary(Binary::Add), inputs).unwrap();
        builder.apply(Op::Unary(Unary::Abs), &[sum]).unwrap()
    });
    let plain = [Binary::Add, Binary::Max].map(|function| Program::combiner(function, dtype));
    plain.into_iter().chain([Program::replacement(dtype), roundabout]).collect()
}

#[test]
fn folds_and_products_round_as_the_interpreters_do() {
    let window = |size| WindowAxis { size, low: 1, ..WindowAxis::UNIT };
    for dtype in narrow() {
        let folds = combiners(dtype).into_iter().flat_map(|combiner| {
            [
                Op::Reduce { axes: Axes::from_elem(0, 1), combiner: combiner.clone() },
                Op::Reduce { axes: Axes::from_elem(1, 1), combiner: combiner.clone() },
                Op::Cumulative { axis: 1, direction: Direction::Backward, combiner: combiner.clone() },
                Op::ReduceWindow { window: vec![window(2), window(3)], combiner },
            ]
        });
        check(folds, &[small(dtype, [5, 40]), Scalar::one(dtype).into()]);

        let dot = Op::Dot(Dot::new(Axes::from_elem((0, 0), 1), Axes::from_elem((2, 2), 1)));
        check(
            [dot, Op::Convolution(Convolution::new(vec![window(9)], 1))],
            &[small(dtype, [3, 2, 9]), small(dtype, [3, 2, 9])],
        );
    }
    let sum = Op::Reduce { axes: Axes::from_elem(0, 1), combiner: Program::combiner(Binary::Add, DType::F8E4M3FN) };
    let ones = Array::splat(Scalar::one(DType::F8E4M3FN), [320]);
    for (name, total) in crate::run(sum, &[ones, Scalar::zero(DType::F8E4M3FN).into()]) {
        assert_eq!(total.get(&[]).to_f64(), 320.0, "on {name}");
    }
}

#[test]
fn indexing_and_sorting_move_bytes() {
    let axes = || Axes::from_elem(0, 1);
    for dtype in narrow() {
        let starts = |len: usize| from_bytes(DType::I4, (0..len).map(|at| (at * 7) as u8));
        check([Op::Gather { axes: axes(), sizes: [2].into() }], &[from_bytes(dtype, 0..=255), starts(20)]);
        for len in [9, 50] {
            let scatters = combiners(dtype).into_iter().map(|combiner| Op::Scatter { axes: axes(), combiner });
            check(scatters, &[small(dtype, [6]), starts(len), small(dtype, [len, 1])]);
        }
        let less = scalar_region(dtype, |builder, inputs| builder.apply(Op::Compare(Comparison::Lt), inputs).unwrap());
        check(
            [Op::Sort { axis: 1, less: less.clone() }, Op::Reverse(axes()), Op::Concatenate(1)],
            &[small(dtype, [3, 30])],
        );
        check([Op::Iota { ty: ArrayType::new(dtype, [2, 300]), axis: 1 }, Op::Constant(small(dtype, [7]))], &[]);

        let window = vec![WindowAxis { size: 3, ..WindowAxis::UNIT }];
        let combiner = Program::combiner(Binary::Add, dtype);
        let operands = [small(dtype, [12]), small(dtype, [10]), Scalar::one(dtype).into()];
        check([Op::SelectAndScatter { window, select: less, combiner }], &operands);
    }
}

#[test]
fn a_matrix_is_factorised_in_f32() {
    let matrix = [4.0, 2.0, 2.0, 10.0].map(|value| Scalar::from_f64(DType::F8E4M3FN, value));
    let matrix = Array::from_fn(ArrayType::new(DType::F8E4M3FN, [2, 2]), |at| matrix[2 * at[0] + at[1]]).unwrap();
    check([Op::Factor(Factorization::Cholesky)], &[matrix]);
}

#[test]
fn a_loop_carries_a_donated_argument() {
    for dtype in [DType::F8E5M2, DType::I4] {
        let types = [[4].into(), Shape::from([6, 4])].map(|shape| ArrayType::new(dtype, shape));
        let body = program(&[types[0].clone(), types[0].clone()], |builder, inputs| {
            vec![builder.apply(Op::Binary(Binary::Add), inputs).unwrap(), inputs[0]]
        });
        let scan = Op::Scan { body: body.into(), length: 6, constants: 0, carries: 1, direction: Direction::Forward };
        let whole =
            program(&types, |builder, inputs| [&builder.apply_many(scan, inputs).unwrap(), &inputs[1..]].concat());
        let arguments = || types.clone().map(|ty| small(dtype, ty.shape));
        let expected = interpret(&whole, &arguments()).unwrap();
        for (name, backend) in einloom_cpu::backends() {
            let aliases = [Alias { input: 0, output: 0 }, Alias { input: 1, output: 2 }];
            let executable = Executable::new(&whole, &aliases, Some(backend)).unwrap();
            assert_eq!(executable.run(&mut arguments(), 1).unwrap(), expected, "on {name}");
        }
    }
}

#[test]
fn a_chain_of_arithmetic_is_one_kernel_without_copies() {
    let ty = ArrayType::new(DType::F8E4M3FN, [1 << 20]);
    let chain = program(&[ty.clone(), ty], |builder, inputs| {
        let product = builder.apply(Op::Binary(Binary::Mul), inputs).unwrap();
        vec![builder.apply(Op::Binary(Binary::Add), &[product, inputs[0]]).unwrap()]
    });
    let routine = assignments(&chain, &[], 0, Processor::default()).unwrap();
    let backend = einloom_cpu::backends()[0].1;
    let machine = backend.machine(2);
    let plan = cpu_plan(routine, &backend.target(), Placer { machine: &machine, chooser: &|_| 0, explains: false });
    assert!(matches!(plan.steps[..], [Tree::Leaf(Step::Launch(_))]), "{plan}");
}
