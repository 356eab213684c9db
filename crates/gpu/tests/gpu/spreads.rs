//! Each way to spread work over threads is taken where it should be, and is exact on integers.

use einloom_core::{Array, ArrayType, DType, Scalar, Shape};
use einloom_gpu::{Description, Gpu};
use einloom_graph::{Binary, BlockDot, Builder, Comparison, Direction, Dot, Op, Program, interpret};
use einloom_runtime::{Accelerator, Decisions, Stage, Tuning};

use crate::driver;
use crate::refitted::{cramped, narrow, plain, wide};

/// Integers in `-spread..=spread`, in no simple pattern.
fn integers(dtype: DType, shape: impl Into<Shape>, spread: i128) -> Array {
    let mut state = 1_u64;
    let next = |_: &[usize]| {
        state = state.wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(1);
        Scalar::from_integer(dtype, i128::from(state >> 33) % (2 * spread + 1) - spread)
    };
    Array::from_fn(ArrayType::new(dtype, shape.into()), next).unwrap()
}

fn program(op: Op, arguments: &[Array]) -> Program {
    let mut builder = Builder::new();
    let inputs = Vec::from_iter(arguments.iter().map(|argument| builder.input(argument.ty().clone())));
    let outputs = builder.apply_many(op, &inputs).unwrap();
    builder.finish(&outputs)
}

/// Runs an op on each device, and gives its loops on a large one.
#[track_caller]
fn checked(op: Op, arguments: &[Array]) -> String {
    let program = program(op, arguments);
    check(&program, arguments);
    loops(&wide(), &program)
}

#[track_caller]
fn check(program: &Program, arguments: &[Array]) {
    let expected = interpret(program, arguments).unwrap();
    for gpu in [plain(), cramped(), narrow(), wide()] {
        let results = gpu.compile(program, &[], None).unwrap().run(&mut arguments.to_vec(), 1).unwrap();
        assert!(results == expected, "under {:?}:\n{}", gpu.description().limits, loops(&gpu, program));
    }
}

fn loops(gpu: &Gpu, program: &Program) -> String {
    gpu.describe(program, &[], Stage::Loops).unwrap()
}

fn code(gpu: &Gpu, program: &Program) -> String {
    gpu.describe(program, &[], Stage::Asm).unwrap()
}

fn matmul() -> Op {
    Op::Dot(Dot { batch: Default::default(), contracted: [(1, 0)].into_iter().collect(), ..Dot::default() })
}

/// Mesa's software driver silently ends a thread's loops after 65,535 turns.
#[test]
fn a_long_fold_that_must_keep_its_order_takes_all_its_terms() {
    let arguments = [integers(DType::I32, [70_001], 9), Scalar::new(5).into()];
    let op = Op::Reduce { axes: [0].into_iter().collect(), combiner: Program::combiner(Binary::Sub, DType::I32) };
    let program = program(op, &arguments);
    let results = plain().compile(&program, &[], None).unwrap().run(&mut arguments.to_vec(), 1).unwrap();
    assert_eq!(results, interpret(&program, &arguments).unwrap());
}

#[test]
fn a_long_sum_is_folded_in_chunks() {
    let op = Op::Reduce { axes: [0].into_iter().collect(), combiner: Program::combiner(Binary::Add, DType::F32) };
    let loops = checked(op, &[integers(DType::F32, [100_003], 9), Scalar::new(5_f32).into()]);
    assert_eq!(loops.matches("for (").count(), 2, "{loops}");
}

#[test]
pub fn lanes_meet_in_subgroups_where_there_are_any() {
    let Description { dtypes, limits, .. } = driver().description();
    let cases = [
        (Binary::Add, DType::F32, [37, 1000], 1),
        (Binary::Max, DType::F16, [300, 24], 1),
        (Binary::Add, DType::I64, [3, 700], 1),
        (Binary::Xor, DType::Bool, [5, 333], 1),
        (Binary::Add, DType::I32, [900, 2], 0),
    ];
    for (function, dtype, shape, axis) in cases.into_iter().filter(|case| dtypes.contains(&case.1)) {
        let arguments = [integers(dtype, shape, 999), Scalar::one(dtype).into()];
        let op = Op::Reduce { axes: [axis].into_iter().collect(), combiner: Program::combiner(function, dtype) };
        let program = program(op, &arguments);
        check(&program, &arguments);
        let shuffles = ["subgroupShuffleXor", "__shfl_xor_sync"].map(|name| code(&wide(), &program).contains(name));
        assert!(axis == 0 || shuffles.contains(&true) == (limits.subgroup > 1), "{}", code(&wide(), &program));
    }
}

#[test]
fn a_long_prefix_sum_goes_in_blocks() {
    for (axis, shape, direction) in [(1, [3, 4099], Direction::Forward), (0, [1031, 5], Direction::Backward)] {
        let op = Op::Cumulative { axis, direction, combiner: Program::combiner(Binary::Add, DType::F32) };
        let loops = checked(op, &[integers(DType::F32, shape, 9), Scalar::new(5_f32).into()]);
        assert!(loops.contains("< 16 reduced") && !loops.contains(&format!("< {} reduced", shape[axis])), "{loops}");
    }
}

/// A scatter whose result tells the order of its updates: each triples what is there, and adds itself.
fn telling_scatter(axes: &[usize]) -> Op {
    let mut step = Builder::new();
    let [old, new] = [(); 2].map(|()| step.input(ArrayType::scalar(DType::I32)));
    let next = [old, old, new].into_iter().fold(old, |sum, x| step.apply(Op::Binary(Binary::Add), &[sum, x]).unwrap());
    Op::Scatter { axes: axes.into(), combiner: step.finish(&[next]).into() }
}

#[test]
fn a_scatter_keeps_its_order() {
    let whole = |shape: &[usize], spread| integers(DType::I32, shape, spread);
    // With windows that overlap, and with all updates in one place.
    for (window, spread) in [(1, 60), (3, 60), (1, 0)] {
        checked(telling_scatter(&[0]), &[whole(&[53, 7], 9), whole(&[401], spread), whole(&[401, window, 7], 9)]);
    }
    let (rows, columns) = (whole(&[19, 23], 30), whole(&[19, 23], 7));
    checked(telling_scatter(&[0, 1]), &[whole(&[31, 8], 9), rows, columns, whole(&[19, 23, 1, 1], 9)]);
}

#[test]
fn each_example_of_a_mapped_scatter_keeps_its_order() {
    let whole = |shape: &[usize], spread| integers(DType::I32, shape, spread);
    let (mut builder, arguments) =
        (Builder::new(), [whole(&[3, 41], 9), whole(&[3, 150], 45), whole(&[3, 150, 1, 1], 9)]);
    let [table, columns, updates] = arguments.each_ref().map(|argument| builder.input(argument.ty().clone()));
    let rows = builder.apply(Op::Iota { ty: arguments[1].ty().clone(), axis: 0 }, &[]).unwrap();
    let result = builder.apply(telling_scatter(&[0, 1]), &[table, rows, columns, updates]).unwrap();
    check(&builder.finish(&[result]), &arguments);
}

/// Were each thread to look at all updates, this would take 2^35 steps.
#[test]
fn a_long_scatter_is_dealt_into_buckets() {
    let arguments = [(1 << 17, 9), (1 << 18, 1 << 17)].map(|(len, spread)| integers(DType::I32, [len], spread));
    let arguments = [&arguments[..], &[integers(DType::I32, [1 << 18, 1], 9)]].concat();
    let program = program(telling_scatter(&[0]), &arguments);
    let results = wide().compile(&program, &[], None).unwrap().run(&mut arguments.clone(), 1).unwrap();
    assert!(results == interpret(&program, &arguments).unwrap());
    assert!(loops(&wide(), &program).contains("for (i0 < 1025"), "{}", loops(&wide(), &program));
}

#[test]
fn a_sort_is_stable_at_any_length() {
    let mut less = Builder::new();
    let scalars = [(); 4].map(|()| less.input(ArrayType::scalar(DType::I32)));
    let verdict = less.apply(Op::Compare(Comparison::Lt), &scalars[..2]).unwrap();
    let op = Op::Sort { axis: 0, less: less.finish(&[verdict]).into() };
    for len in [1, 2, 7, 300] {
        checked(op.clone(), &[integers(DType::I32, [len, 2], 5), integers(DType::I32, [len, 2], 1000)]);
    }
}

#[test]
fn products_with_ragged_blocks_are_exact() {
    for (dtype, [rows, terms, columns]) in
        [(DType::F16, [68, 36, 100]), (DType::F32, [67, 131, 101]), (DType::I32, [13, 517, 19])]
    {
        checked(matmul(), &[integers(dtype, [rows, terms], 4), integers(dtype, [terms, columns], 3)]);
    }
}

#[test]
pub fn blocks_load_aligned_factors_in_vectors_however_they_lie() {
    // Ragged blocks, of many rounds and of one.
    for (dtype, [rows, terms, columns]) in [(DType::F32, [100, 76, 132]), (DType::I32, [72, 12, 68])] {
        for (left, right) in [(1, 0), (0, 1)] {
            let factor = |side, summed| integers(dtype, if summed == 0 { [terms, side] } else { [side, terms] }, 4);
            let arguments = [factor(rows, left), factor(columns, right)];
            let program = program(Op::Dot(Dot::new(Default::default(), [(left, right)][..].into())), &arguments);
            check(&program, &arguments);
            assert!(code(&narrow(), &program).contains("s = vector"), "{}", code(&narrow(), &program));
        }
    }
}

#[test]
fn quantised_weights_are_widened_where_they_are_multiplied() {
    for (rows, bits) in [(1, 4), (40, 4), (9, 5), (40, 8)] {
        let (x, scales) = (integers(DType::F32, [rows, 3, 32], 4), integers(DType::F16, [5, 3, 16], 2));
        let words = integers(DType::I32, [5, 3, bits, 16], 1 << 30);
        let loops = checked(Op::BlockDot(BlockDot { bits, zero: 8 }), &[x, words, scales]);
        assert!(loops.rsplit("for (").next().unwrap().contains("shift_right"), "{loops}");
    }
}

#[test]
fn every_variant_of_a_kernel_gives_the_same_bits() {
    let fractions = |shape| {
        let whole = [integers(DType::F32, shape, 1000)];
        interpret(&program(Op::Unary(einloom_graph::Unary::Sin), &whole), &whole).unwrap().remove(0)
    };
    let (arguments, gpu, memory) = ([fractions([67, 45]), fractions([45, 53])], plain(), &Decisions::default());
    let program = program(matmul(), &arguments);
    let run = |forced| {
        let tuning = Tuning { forced, memory, cache_dir: None, tune: true, isa: String::new(), threads: 1 };
        gpu.compile(&program, &[], Some(&tuning)).unwrap().run(&mut arguments.clone(), 1).unwrap()
    };
    assert!((1..6).all(|variant| run(Some(variant)) == run(Some(0))));
}
