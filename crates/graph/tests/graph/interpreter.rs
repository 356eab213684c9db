//! The structured primitives on the reference interpreter.

use einloom_core::{Array, ArrayType, Axes, DType, Scalar, Shape};
use einloom_graph::{
    Binary, Comparison, Convolution, Direction, Dot, EvalError, Op, Program, Unary, WindowAxis, evaluate, interpret,
};

use crate::arrays::{apply, apply_many, array, comparator, f32s, floats, program, range, scalar, vector, window};

fn reduce(function: Binary, x: &Array, axes: &[usize]) -> Array {
    let op = Op::Reduce { axes: axes.into(), combiner: Program::combiner(function, x.dtype()) };
    apply(op, &[x, &function.neutral(x.dtype()).unwrap().into()])
}

fn dot(batch: &[(usize, usize)], contracted: &[(usize, usize)]) -> Op {
    Op::Dot(Dot { batch: batch.into(), contracted: contracted.into(), ..Dot::default() })
}

fn transposed(x: &Array) -> Array {
    apply(Op::Transpose([1, 0][..].into()), &[x])
}

#[test]
fn products_read_broadcast_and_empty_operands() {
    let matrix = floats([2, 2], &[1, 2, 3, 4]);
    let stack = apply(Op::Broadcast { shape: [2, 2, 2].into(), axes: [1, 2][..].into() }, &[&matrix]);
    let product = apply(dot(&[(0, 0)], &[(2, 1)]), &[&stack, &range([2, 2, 2])]);
    assert_eq!(product, floats([2, 2, 2], &[4, 7, 8, 15, 16, 19, 36, 43]));
    assert_eq!(apply(dot(&[], &[(1, 0)]), &[&range([2, 0]), &range([0, 3])]), floats([2, 3], &[0; 6]));
    let bytes = vector(&[-100_i8, 100, 3]);
    assert_eq!(apply(dot(&[], &[(0, 0)]), &[&bytes, &bytes]), scalar(20009_i32 as i8));
}

#[test]
fn reductions_read_views_and_empty_axes() {
    let slice = Op::Slice { start: [0, 0][..].into(), limit: [3, 4][..].into(), stride: [1, 2][..].into() };
    assert_eq!(reduce(Binary::Add, &transposed(&apply(slice, &[&range([3, 4])])), &[0, 1]), scalar(30.0_f32));
    assert_eq!(reduce(Binary::Add, &range([2, 0]), &[1]), floats([2], &[0, 0]));
    assert_eq!(reduce(Binary::Mul, &range([2, 0]), &[1]), floats([2], &[1, 1]));
    assert!(reduce(Binary::Max, &vector(&[3.0, f32::NAN, 5.0]), &[0]).get(&[]).to_f64().is_nan());
}

#[test]
fn a_variadic_reduction_goes_in_row_major_order_however_its_axes_are_listed() {
    let scalars = [DType::F32, DType::I32, DType::F32, DType::I32].map(ArrayType::scalar);
    let combiner = program(&scalars, |p, inputs| {
        let keep = p.op(Op::Compare(Comparison::Ge), &[inputs[0], inputs[2]]);
        vec![p.op(Op::Select, &[keep, inputs[0], inputs[2]]), p.op(Op::Select, &[keep, inputs[1], inputs[3]])]
    });
    let (x, indices) = (transposed(&floats([2, 3], &[1, 2, 9, 3, 9, 5])), array([3, 2], &[0, 1, 2, 3, 4, 5]));
    let argmax = Op::Reduce { axes: [1, 0][..].into(), combiner };
    assert_eq!(apply_many(argmax, &[&x, &indices, &scalar(0.0_f32), &scalar(-1)]), [scalar(9.0_f32), scalar(3)]);
}

#[test]
fn long_sums_do_not_drift() {
    for (dtype, len) in [(DType::F16, 3000), (DType::BF16, 1000)] {
        let (ones, total) = (Array::splat(Scalar::one(dtype), [len, 2]), Scalar::from_f64(dtype, len as f64));
        let combiner = Program::combiner(Binary::Add, dtype);
        let running = Op::Cumulative { axis: 0, direction: Direction::Backward, combiner };
        assert_eq!(reduce(Binary::Add, &ones, &[0]), Array::splat(total, [2]));
        assert_eq!(apply(running, &[&ones, &Scalar::zero(dtype).into()]).get(&[0, 1]), total);
        assert_eq!(apply(dot(&[], &[(0, 0)]), &[&ones, &ones]), Array::splat(total, [2, 2]));
    }
    // Added one by one in f32, these come to 9998.557.
    let tenths = Array::splat(Scalar::new(0.1_f32), [100_000]);
    assert!((reduce(Binary::Add, &tenths, &[0]).get(&[]).to_f64() - 10_000.0).abs() < 0.01);
}

#[test]
fn padding_cuts_and_separates() {
    let pad = Op::Pad { low: [-1, 1][..].into(), high: [1, -2][..].into(), interior: [0, 1][..].into() };
    assert_eq!(apply(pad, &[&range([2, 3]), &scalar(9.0_f32)]), floats([2, 4], &[9, 3, 9, 4, 9, 9, 9, 9]));
    let joined = apply(Op::Concatenate(1), &[&range([2, 1]), &range([2, 0]), &transposed(&range([2, 2]))]);
    assert_eq!(joined, floats([2, 3], &[0, 0, 2, 1, 1, 3]));
}

#[test]
fn bitcasts_are_little_endian() {
    let bytes = apply(Op::Bitcast(DType::U8), &[&vector(&[0x0102_u16, 0x0304])]);
    assert_eq!(bytes, array([2, 2], &[2_u8, 1, 4, 3]));
    assert_eq!(apply(Op::Bitcast(DType::U16), &[&transposed(&bytes)]), vector(&[0x0402_u16, 0x0301]));
}

#[test]
fn gather_clamps_and_scatter_skips() {
    let (x, axes) = (floats([4], &[4, 5, 6, 7]), Axes::from_elem(0, 1));
    let gather = Op::Gather { axes: axes.clone(), sizes: [1].into() };
    assert_eq!(apply(gather.clone(), &[&x, &vector(&[1, 9, -1, -9])]), floats([4, 1], &[5, 7, 4, 4]));
    assert_eq!(apply(gather, &[&x, &scalar(u64::MAX)]), floats([1], &[7]));

    let (starts, updates) = (vector(&[1, 3, -1, 2]), floats([4, 2], &[10, 20, 1, 1, 1, 1, 30, 40]));
    let scatter = |combiner| apply(Op::Scatter { axes: axes.clone(), combiner }, &[&x, &starts, &updates]);
    assert_eq!(scatter(Program::combiner(Binary::Add, DType::F32)), floats([4], &[4, 15, 56, 47]));
    assert_eq!(scatter(Program::replacement(DType::F32)), floats([4], &[4, 10, 30, 40]));
    assert_eq!(x, floats([4], &[4, 5, 6, 7]));
}

#[test]
fn max_pooling_and_its_derivatives_ignore_padding() {
    let (x, window) = (vector(&[-4, -4, -9]), vec![window(3, 1, (1, 1))]);
    let (select, add) = (comparator(Comparison::Ge, &[DType::I32; 2]), Program::combiner(Binary::Add, DType::F32));
    let pool = Op::ReduceWindow { window: window.clone(), combiner: Program::combiner(Binary::Max, DType::I32) };
    let forward = Op::SelectAndGather { window: window.clone(), select: select.clone() };
    let backward = Op::SelectAndScatter { window, select, combiner: add };
    assert_eq!(apply(pool, &[&x, &scalar(i32::MIN)]), vector(&[-4, -4, -4]));
    assert_eq!(apply(forward, &[&x, &floats([3], &[7, 8, 9])]), floats([3], &[7, 7, 8]));
    assert_eq!(apply(backward, &[&x, &floats([3], &[1, 1, 1]), &scalar(0.0_f32)]), floats([3], &[2, 1, 0]));
}

#[test]
fn holes_and_padding_in_a_window_hold_the_initial_value() {
    let window = vec![WindowAxis { base_dilation: 2, dilation: 3, ..window(2, 1, (1, 0)) }];
    let sum = Op::ReduceWindow { window, combiner: Program::combiner(Binary::Add, DType::I32) };
    assert_eq!(apply(sum, &[&vector(&[1, 2, 3]), &scalar(100)]), vector(&[202, 201, 203]));
}

#[test]
fn convolution_has_groups_strides_dilations_and_padding() {
    let grouped = Op::Convolution(Convolution::new(vec![window(2, 2, (0, 0))], 2));
    let expected = floats([2, 2, 2], &[2, 8, 39, 53, 32, 38, 109, 123]);
    assert_eq!(apply(grouped, &[&range([2, 2, 5]), &floats([2, 1, 2], &[1, 2, 3, 4])]), expected);

    let rows = WindowAxis { base_dilation: 2, ..window(2, 1, (0, 0)) };
    let columns = WindowAxis { dilation: 2, ..window(2, 1, (1, -1)) };
    let dilated = Op::Convolution(Convolution::new(vec![rows, columns], 1));
    let filter = floats([1, 1, 2, 2], &[1, 10, 100, 1000]);
    assert_eq!(apply(dilated, &[&range([1, 1, 2, 4]), &filter]), floats([1, 1, 2, 2], &[10, 20, 5000, 6400]));
}

#[test]
fn loops_and_branches_follow_their_regions() {
    let number = [f32s([])];
    let function = |function, constant| {
        program(&number, |p, inputs| {
            let constant = p.full_like(inputs[0], constant);
            vec![p.op(function, &[inputs[0], constant])]
        })
    };
    let (double, halve) = (function(Op::Binary(Binary::Mul), 2.0), function(Op::Binary(Binary::Div), 2.0));
    let repeat = Op::While { condition: function(Op::Compare(Comparison::Lt), 20.0), body: double.clone() };
    assert_eq!(apply(repeat, &[&scalar(3.0_f32)]), scalar(24.0_f32));
    for (index, expected) in [(0, 8.0_f32), (1, 2.0), (-1, 2.0), (7, 2.0)] {
        let case = Op::Case(vec![double.clone(), halve.clone()]);
        assert_eq!(apply(case, &[&scalar(index), &scalar(4.0_f32)]), scalar(expected));
    }
}

#[test]
fn a_backward_scan_stacks_in_the_sequences_order() {
    let body = program(&[f32s([]), f32s([]), f32s([])], |p, inputs| {
        let scaled = p.op(Op::Binary(Binary::Mul), &inputs[..2]);
        vec![p.op(Op::Binary(Binary::Add), &[scaled, inputs[2]]); 2]
    });
    let horner = Op::Scan { body, length: 3, constants: 1, carries: 1, direction: Direction::Backward };
    let results = apply_many(horner, &[&scalar(10.0_f32), &scalar(0.0_f32), &floats([3], &[1, 2, 3])]);
    assert_eq!(results, [scalar(321.0_f32), floats([3], &[321, 32, 3])]);
}

#[test]
fn wrong_arguments_and_a_lack_of_memory_are_errors() {
    let identity = program(&[f32s([2])], |_, inputs| inputs.to_vec());
    let error = interpret(&identity, &[range([3])]).unwrap_err();
    assert_eq!(error.to_string(), "call: the arguments must be [f32(2)], not [f32(3)]");
    let huge = Array::splat(Scalar::new(1.0_f32), Shape::from([1 << 30, 1 << 30]));
    assert!(matches!(evaluate(&Op::Unary(Unary::Neg), &[huge]), Err(EvalError::Allocation(_))));
}
