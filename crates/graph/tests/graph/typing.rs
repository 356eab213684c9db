//! What the shape rules refuse, and how they say so.

use einloom_core::{ArrayType, DType};
use einloom_graph::{Binary, Convolution, Direction, Dot, Factorization, Fft, Op, Program, Unary};

use crate::arrays::{f32s, program, window};

#[track_caller]
fn assert_refused(op: Op, operands: &[ArrayType], message: &str) {
    assert_eq!(op.result_types(&Vec::from_iter(operands)).unwrap_err().to_string(), message);
}

#[test]
fn elementwise_ops_neither_broadcast_nor_promote() {
    let (add, integers) = (Op::Binary(Binary::Add), ArrayType::new(DType::I32, [2]));
    assert_refused(add.clone(), &[f32s([2]), f32s([1])], "add: the operands must have one type, not f32(2) and f32(1)");
    assert_refused(add, &[f32s([2])], "add: does not take 1 operands");
    assert_refused(Op::Unary(Unary::Exp), &[integers], "exp: is not defined on i32(2)");
    assert_refused(
        Op::Select,
        &[f32s([2]), f32s([2]), f32s([2])],
        "select: the condition for f32(2) must be bool(2), not f32(2)",
    );
    assert_refused(
        Op::Bitcast(DType::F64),
        &[f32s([3])],
        "bitcast: to be read as f64, f32(3) needs a last extent of 2",
    );
}

#[test]
fn movements_name_the_axis_at_fault() {
    let x = [f32s([2, 3])];
    let slice = Op::Slice { start: [0, 1][..].into(), limit: [2, 4][..].into(), stride: [1, 1][..].into() };
    let gather = Op::Gather { axes: [][..].into(), sizes: [2, 4].into() };
    assert_refused(slice, &x, "slice: 1..4 is outside axis 1 of (2, 3)");
    assert_refused(gather, &x, "gather: a window of (2, 4) does not fit in (2, 3)");
    assert_refused(Op::Reshape([4].into()), &x, "reshape: cannot turn (2, 3) into (4): they hold 6 and 4 elements");
    assert_refused(Op::Transpose([1, 1][..].into()), &x, "transpose: axis 1 of (2, 3) is named twice");
    assert_refused(Op::Reverse([2][..].into()), &x, "reverse: (2, 3) has no axis 2");
    let message = "concatenate: cannot join f32(2, 3) and f32(2, 4) along axis 0: all else must match";
    assert_refused(Op::Concatenate(0), &[f32s([2, 3]), f32s([2, 4])], message);
}

#[test]
fn results_too_large_to_address_are_refused() {
    let broadcast = Op::Broadcast { shape: [1 << 32, 1 << 32].into(), axes: [][..].into() };
    let message = "broadcast: the shape (4294967296, 4294967296) has too many elements to address";
    assert_refused(broadcast, &[f32s([])], message);
}

#[test]
fn contractions_and_routines_show_their_operands() {
    let product = Op::Dot(Dot { contracted: [(1, 0)][..].into(), ..Dot::default() });
    let message = "dot: cannot contract (32, 784) with (512, 10): the inner extents 784 and 512 differ";
    assert_refused(product, &[f32s([32, 784]), f32s([512, 10])], message);
    let convolution = Op::Convolution(Convolution::new(vec![window(3, 1, (0, 0))], 1));
    let message = "convolution: cannot apply filters of f32(4, 2, 3) to f32(1, 3, 8): they take 2 channels, not 3";
    assert_refused(convolution, &[f32s([1, 3, 8]), f32s([4, 2, 3])], message);
    let fft = Op::Fft { kind: Fft::Real, lengths: [8].into() };
    assert_refused(fft, &[f32s([6])], "fft: a transform of (8) points takes f32(8), not f32(6)");
    assert_refused(
        Op::Factor(Factorization::Cholesky),
        &[f32s([2, 3])],
        "cholesky: f32(2, 3) does not end in square matrices",
    );
}

#[test]
fn regions_must_fit_their_operands() {
    let sum = Op::Reduce { axes: [0][..].into(), combiner: Program::combiner(Binary::Add, DType::I32) };
    let message = "reduce: the combiner's inputs must be [f32(), f32()], not [i32(), i32()]";
    assert_refused(sum, &[f32s([2]), f32s([])], message);
    let identity = program(&[f32s([])], |_, inputs| inputs.to_vec());
    let repeat = Op::While { condition: identity.clone(), body: identity.clone() };
    assert_refused(repeat, &[f32s([])], "while: the condition's results must be [bool()], not [f32()]");
    let scan = Op::Scan { body: identity, length: 3, constants: 0, carries: 0, direction: Direction::Forward };
    assert_refused(scan, &[f32s([2])], "scan: cannot take 3 steps along f32(2)");
}
