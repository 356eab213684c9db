//! Generated Fourier transforms, in each of their layouts, against the interpreter's in double precision.

use einloom_core::{Array, ArrayType, Complex64, DType, Scalar};
use einloom_graph::elements::walk;
use einloom_graph::{Builder, Fft, Op, evaluate, interpret};
use einloom_runtime::Executable;
use einloom_testing::Dice;

use crate::run;

fn check(kind: Fft, dtype: DType, batch: &[usize], lengths: &[usize]) {
    let mut shape = [batch, lengths].concat();
    if let (Fft::InverseReal, Some(last)) = (kind, shape.last_mut()) {
        *last = *last / 2 + 1;
    }
    let typed = |real: DType| if kind == Fft::Real { real } else { real.complex().unwrap() };
    let mut dice = Dice(shape.iter().product::<usize>() as u64);
    let mut part = || dice.below(2001) as f64 / 8.0 - 125.0;
    let x =
        Array::from_fn(ArrayType::new(typed(dtype), shape), |_| Scalar::new(Complex64::new(part(), part()))).unwrap();
    let op = Op::Fft { kind, lengths: lengths.into() };
    let exact = evaluate(&op, &evaluate(&Op::Convert(typed(DType::F64)), std::slice::from_ref(&x)).unwrap()).unwrap();

    let norm = |parts: &mut dyn Iterator<Item = Complex64>| parts.map(|z| z.norm_sqr()).sum::<f64>().sqrt();
    let epsilon = if dtype == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON };
    let bound = 4.0 * epsilon * norm(&mut walk(&exact[0]).map(Scalar::to_complex));
    for (name, actual) in run(op, &[x]) {
        assert_eq!(actual.shape(), exact[0].shape());
        let error = norm(&mut walk(&actual).zip(walk(&exact[0])).map(|(x, y)| x.to_complex() - y.to_complex()));
        assert!(error <= bound, "{kind:?} of {batch:?} {lengths:?} in {dtype} on {name}: {error:e} > {bound:e}");
    }
}

const KINDS: [Fft; 4] = [Fft::Forward, Fft::Inverse, Fft::Real, Fft::InverseReal];

#[test]
fn every_short_length_is_right_alone_and_across_lanes() {
    for len in 1..=40 {
        check(KINDS[len % 4], DType::F32, &[19], &[len]);
        check(KINDS[len / 2 % 4], DType::F64, &[], &[len]);
    }
}

#[test]
fn long_lines_and_several_axes_are_right() {
    let shapes: [(&[usize], &[usize]); 7] = [
        (&[3], &[400]),
        (&[2, 9], &[250]),
        (&[], &[3 * 5 * 7 * 11]),
        (&[2], &[24, 18]),
        (&[], &[6, 20, 4]),
        (&[2], &[37, 32]),
        (&[], &[32, 74]),
    ];
    for (number, (batch, lengths)) in shapes.into_iter().enumerate() {
        for (own, kind) in KINDS.into_iter().enumerate() {
            check(kind, [DType::F32, DType::F64][(number + own / 2) % 2], batch, lengths);
        }
    }
}

#[test]
fn roots_that_are_too_many_for_one_table_are_right() {
    check(Fft::Forward, DType::F64, &[], &[3 << 12]);
    check(Fft::Real, DType::F32, &[], &[9 << 14]);
    check(Fft::InverseReal, DType::F64, &[], &[9 << 14]);
}

#[test]
fn a_transform_that_is_transposed_afterwards_runs_along_an_outer_axis() {
    for (kind, (len, lines)) in KINDS.into_iter().flat_map(|kind| [(24, 19), (15, 8), (12, 3)].map(|it| (kind, it))) {
        let given = if kind == Fft::InverseReal { len / 2 + 1 } else { len };
        let ty = ArrayType::new(if kind == Fft::Real { DType::F64 } else { DType::C128 }, [2, lines, given]);
        let mut dice = Dice(0);
        let mut part = || dice.below(17) as f64 - 8.0;
        let arguments = [Array::from_fn(ty.clone(), |_| Scalar::new(Complex64::new(part(), part()))).unwrap()];
        let mut builder = Builder::new();
        let input = builder.input(ty);
        let spectrum = builder.apply(Op::Fft { kind, lengths: [len].into() }, &[input]).unwrap();
        let moved = builder.apply(Op::Transpose([2, 0, 1][..].into()), &[spectrum]).unwrap();
        let program = builder.finish(&[moved, spectrum]);
        let expected = interpret(&program, &arguments).unwrap();
        for (name, backend) in einloom_cpu::backends() {
            let actual = Executable::new(&program, &[], Some(backend)).unwrap().run(&mut arguments.clone(), 1).unwrap();
            let mut pairs = actual.iter().flat_map(walk).zip(expected.iter().flat_map(walk));
            let is_close = pairs.all(|(x, y)| (x.to_complex() - y.to_complex()).norm() < 1e-12);
            assert!(is_close, "{kind:?} of {lines} lines of {len} on {name}");
        }
    }
}

#[test]
fn a_real_spectrum_that_fits_does_not_overflow() {
    let impulse = Array::from_slice([4], &[2e38_f32, 0.0, 0.0, 0.0]).unwrap();
    for (name, spectrum) in run(Op::Fft { kind: Fft::Real, lengths: [4].into() }, &[impulse]) {
        assert!(walk(&spectrum).all(|z| z.to_complex() == f64::from(2e38_f32).into()), "{spectrum:?} on {name}");
    }
}
