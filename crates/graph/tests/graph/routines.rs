//! Sorting, Fourier transforms, factorisations and users' routines.

use std::error::Error;
use std::f64::consts::TAU;
use std::sync::Arc;

use einloom_core::{Array, ArrayType, Complex64, DType, Scalar};
use einloom_graph::{Binary, Comparison, CustomOp, CustomRoutine, Factorization, Fft, Op, Triangle, Unary, evaluate};

use crate::arrays::{apply, apply_many, array, comparator, f32s, floats, program, range, vector};

#[track_caller]
fn assert_close(actual: &Array, expected: &Array) {
    let close =
        actual.elements().zip(expected.elements()).all(|(x, y)| (x.to_complex() - y.to_complex()).norm() < 1e-11);
    assert!(actual.ty() == expected.ty() && close, "{actual:?} is not {expected:?}");
}

#[test]
fn sorting_is_stable_and_can_put_nans_last() {
    let scalars = [DType::F32, DType::F32, DType::I32, DType::I32].map(ArrayType::scalar);
    let less = program(&scalars, |p, inputs| {
        let below = p.op(Op::Compare(Comparison::Lt), &inputs[..2]);
        let [left, right] = [0, 1].map(|side| p.op(Op::Compare(Comparison::Eq), &[inputs[side]; 2]));
        let only_left_is_a_number = p.op(Op::Compare(Comparison::Gt), &[left, right]);
        vec![p.op(Op::Binary(Binary::Or), &[below, only_left_is_a_number])]
    });
    let keys = vector(&[3.0, f32::NAN, f32::NEG_INFINITY, -f32::NAN, f32::INFINITY, 1.0]);
    let sorted = apply_many(Op::Sort { axis: 0, less }, &[&keys, &vector(&[0, 1, 2, 3, 4, 5])]);
    assert_eq!(sorted[1], vector(&[2, 5, 0, 4, 1, 3]));
}

#[test]
fn sorting_takes_any_axis() {
    let descending = Op::Sort { axis: 0, less: comparator(Comparison::Gt, &[DType::F32; 2]) };
    assert_eq!(apply(descending, &[&floats([3, 2], &[1, 6, 5, 2, 3, 4])]), floats([3, 2], &[5, 6, 3, 4, 1, 2]));
}

#[test]
fn sorting_by_keys_agrees_with_running_the_comparator_on_each_pair() {
    let numbers = [2.0, -0.0, f64::INFINITY, 0.0, -3.5, f64::NAN, 200.0, -0.0, f64::NEG_INFINITY, 1.0, 2.0];
    for &dtype in DType::ALL {
        let x = apply(Op::Convert(dtype), &[&vector(&numbers)]);
        for (comparison, sides) in [Comparison::Lt, Comparison::Gt].into_iter().flat_map(|c| [(c, [0, 1]), (c, [1, 0])])
        {
            let [keyed, opaque] = [0, 2].map(|negations| {
                let less = program(&[dtype; 2].map(ArrayType::scalar), |p, inputs| {
                    let holds = p.op(Op::Compare(comparison), &sides.map(|side| inputs[side]));
                    vec![(0..negations).fold(holds, |holds, _| p.op(Op::Unary(Unary::Not), &[holds]))]
                });
                apply(Op::Sort { axis: 0, less }, &[&x])
            });
            assert_eq!(keyed, opaque);
        }
    }
}

#[test]
fn a_comparator_that_is_no_order_still_gives_a_permutation() {
    let sort =
        |comparison, x: &Array| apply(Op::Sort { axis: 0, less: comparator(comparison, &[DType::F32; 2]) }, &[x]);
    assert_eq!(sort(Comparison::Lt, &sort(Comparison::Ne, &range([100]))), range([100]));
}

#[test]
fn fourier_transforms_match_the_defining_sum() {
    for (rows, columns) in [(3, 4), (4, 7), (1, 1)] {
        let element = |index: &[usize]| Scalar::new(((index[0] + 2 * index[1] + 3 * index[2]).pow(2) % 7) as f64);
        let real = Array::from_fn(ArrayType::new(DType::F64, [2, rows, columns]), element).unwrap();
        let frequency = |k: &[usize]| {
            let term = |n: &[usize]| {
                let turns = (k[1] * n[0]) as f64 / rows as f64 + (k[2] * n[1]) as f64 / columns as f64;
                Complex64::from_polar(real.get(&[k[0], n[0], n[1]]).to_f64(), -TAU * turns)
            };
            Scalar::new((0..rows * columns).map(|n| term(&[n / columns, n % columns])).sum::<Complex64>())
        };
        let spectrum = |kept| Array::from_fn(ArrayType::new(DType::C128, [2, rows, kept]), frequency).unwrap();
        let fft = |kind, x: &Array| apply(Op::Fft { kind, lengths: [rows, columns].into() }, &[x]);
        let complex = apply(Op::Convert(DType::C128), &[&real]);
        assert_close(&fft(Fft::Forward, &complex), &spectrum(columns));
        assert_close(&fft(Fft::Inverse, &spectrum(columns)), &complex);
        assert_close(&fft(Fft::Real, &real), &spectrum(columns / 2 + 1));
        assert_close(&fft(Fft::InverseReal, &spectrum(columns / 2 + 1)), &real);
    }
}

#[test]
fn cholesky_reads_one_triangle_and_flags_each_indefinite_matrix() {
    let factors = apply(Op::Factor(Factorization::Cholesky), &[&floats([2, 2, 2], &[4, 99, 2, 10, 1, 99, 2, 1])]);
    let factors = factors.to_vec::<f32>();
    assert_eq!(factors[..4], [2.0, 0.0, 1.0, 3.0]);
    assert_eq!(Vec::from_iter(factors[4..].iter().map(|x| x.is_nan())), [true, false, true, true]);

    let matrix = |parts: [(f64, f64); 4]| array([2, 2], &parts.map(|(re, im)| Complex64::new(re, im)));
    let hermitian = matrix([(4.0, 0.0), (99.0, 99.0), (2.0, 4.0), (14.0, 0.0)]);
    let factor = matrix([(2.0, 0.0), (0.0, 0.0), (1.0, 2.0), (3.0, 0.0)]);
    assert_close(&apply(Op::Factor(Factorization::Cholesky), &[&hermitian]), &factor);
}

#[test]
fn triangular_solves_read_only_their_triangle() {
    let (a, b) = (floats([2, 2], &[2, 3, 1, 4]), floats([2, 2], &[2, 16, 13, 8]));
    let solve = |triangle, unit_diagonal| apply(Op::TriangularSolve { triangle, unit_diagonal }, &[&a, &b]);
    assert_eq!(solve(Triangle::Lower, false), floats([2, 2], &[1, 8, 3, 0]));
    assert_eq!(solve(Triangle::Upper, false), array([2, 2], &[-3.875_f32, 5.0, 3.25, 2.0]));
    assert_eq!(solve(Triangle::Upper, true), floats([2, 2], &[-37, -8, 13, 8]));
}

/// Promises `f32(2)`, and gives its operand.
struct Echo;

impl CustomOp for Echo {
    fn name(&self) -> &str {
        "echo"
    }

    fn result_types(&self, _: &[&ArrayType]) -> Result<Vec<ArrayType>, String> {
        Ok(vec![f32s([2])])
    }

    fn run(&self, operands: &[Array]) -> Result<Vec<Array>, Box<dyn Error + Send + Sync>> {
        Ok(vec![operands.first().ok_or("there is nothing to echo")?.clone()])
    }
}

#[test]
fn a_custom_op_is_held_to_its_promise() {
    let echo = |operands: &[Array]| evaluate(&Op::Custom(CustomRoutine(Arc::new(Echo))), operands);
    assert_eq!(echo(&[range([2])]).unwrap(), [range([2])]);
    assert_eq!(echo(&[range([3])]).unwrap_err().to_string(), "echo: promised [f32(2)], but gave [f32(3)]");
    assert_eq!(echo(&[]).unwrap_err().to_string(), "echo: there is nothing to echo");
}
