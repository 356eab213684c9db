//! Small factorisations and solves are generated code, and give what the routines for larger ones do.

use std::sync::Arc;

use einloom_core::{Array, ArrayType, DType, Scalar};
use einloom_graph::{Basis, Builder, Direction, Factorization, Op, Program, Triangle, interpret};
use einloom_loops::{Processor, Statement};
use einloom_runtime::{Executable, gpu_plan};
use einloom_schedule::gpu::Limits;
use einloom_testing::Dice;

const LU: Op = Op::Factor(Factorization::Lu);
const CHOLESKY: Op = Op::Factor(Factorization::Cholesky);

/// Batches and dtypes, which the sizes take in turn.
const KINDS: [(&[usize], DType); 7] = [
    (&[], DType::F64),
    (&[19], DType::F32),
    (&[3], DType::F16),
    (&[2, 9], DType::F64),
    (&[], DType::F32),
    (&[8, 1], DType::BF16),
    (&[37], DType::F64),
];

fn program(op: &Op, operands: &[Array]) -> Program {
    let mut builder = Builder::new();
    let inputs = Vec::from_iter(operands.iter().map(|operand| builder.input(operand.ty().clone())));
    let outputs = builder.apply_many(op.clone(), &inputs).unwrap();
    builder.finish(&outputs)
}

fn calls_a_routine(program: &Program, processor: Processor) -> bool {
    let routine = einloom_schedule::assignments(program, &[], 0, processor).unwrap();
    routine.statements.iter().any(|statement| matches!(statement, Statement::Opaque { .. }))
}

fn assert_fits_a_gpu(program: &Program) {
    let limits = Limits {
        threads: 64,
        subgroup: 1,
        shared_bytes: 16 << 10,
        arguments: 5,
        workgroups: 2,
        turns: 1 << 10,
        has_library: false,
    };
    let processor = Processor::Gpu(limits.arguments);
    assert!(!calls_a_routine(program, processor));
    let plan = gpu_plan(program, &[], &limits).unwrap();
    assert_eq!(plan.verify(processor), Ok(()));
    let is_wide = |ty: &ArrayType| ty.dtype == DType::F64;
    assert!(program.input_types().any(is_wide) || !plan.arrays.iter().any(|(ty, _)| is_wide(ty)));
    assert!(plan.launches().iter().all(|(_, arguments)| arguments.len() <= limits.arguments));
}

/// Elements between -1 and 1, with `diagonal` more on the diagonal.
fn matrices(dice: &mut Dice, (batch, dtype): (&[usize], DType), extents: [usize; 2], diagonal: f64) -> Array {
    let element = |index: &[usize]| {
        let is_diagonal = index[batch.len()] == index[batch.len() + 1];
        Scalar::new(dice.below(1 << 20) as f64 / f64::from(1 << 19) - 1.0 + if is_diagonal { diagonal } else { 0.0 })
    };
    Array::from_fn(ArrayType::new(dtype, [batch, &extents].concat()), element).unwrap()
}

/// Results differ only by the order of sums in `f64`, and then one rounding. In a solution, that order may decide between
/// an infinity and a NaN.
#[track_caller]
fn assert_as_the_routine(op: &Op, operands: &[Array]) {
    let program = program(op, operands);
    assert!(!calls_a_routine(&program, Processor::default()));
    assert_fits_a_gpu(&program);
    let expected = interpret(&program, operands).unwrap();
    for (name, backend) in einloom_cpu::backends() {
        let found = Executable::new(&program, &[], Some(backend)).unwrap().run(&mut operands.to_vec(), 2).unwrap();
        for (found, expected) in found.iter().zip(&expected) {
            let rounding = match found.dtype() {
                DType::BF16 => 2f64.powi(-7),
                DType::F16 => 2f64.powi(-10),
                DType::F32 => f32::EPSILON.into(),
                _ => 0.0,
            };
            for (at, (x, y)) in found.to_vec::<f64>().into_iter().zip(expected.to_vec::<f64>()).enumerate() {
                let are_lost = match op {
                    Op::Factor(_) => x.is_nan() && y.is_nan(),
                    _ => !x.is_finite() && !y.is_finite(),
                };
                let agree = x == y || are_lost || (x - y).abs() <= 1e-12 + rounding * y.abs().min(x.abs());
                assert!(agree, "{op:?} of {} on {name}: element {at} is {x}, not {y}", operands[0].ty());
            }
        }
    }
}

#[test]
fn factors_are_those_of_the_routines() {
    let mut dice = Dice(1);
    let extents =
        [[1, 1], [2, 2], [3, 3], [6, 6], [1, 5], [5, 1], [16, 3], [3, 16], [7, 7], [9, 12], [11, 8], [16, 16]];
    for ([m, n], kind) in extents.into_iter().zip(KINDS.into_iter().cycle()) {
        assert_as_the_routine(&LU, &[matrices(&mut dice, kind, [m, n], 0.0)]);
        assert_as_the_routine(&CHOLESKY, &[matrices(&mut dice, kind, [m, m], m as f64 + 1.0)]);
    }
}

#[test]
fn reflectors_are_those_of_the_routines_at_any_scale_and_rank() {
    let mut dice = Dice(5);
    let ops =
        [Factorization::Reflectors, Factorization::Qr(Basis::Thin), Factorization::Qr(Basis::Full)].map(Op::Factor);
    let extents = [[1, 1], [2, 2], [3, 3], [5, 6], [1, 5], [5, 1], [16, 3], [3, 16], [9, 9], [12, 7]];
    for (extents, kind) in extents.into_iter().zip(KINDS.into_iter().cycle()) {
        ops.iter().for_each(|op| assert_as_the_routine(op, &[matrices(&mut dice, kind, extents, 0.0)]));
    }
    let columns = [[0.0, 0.0, 0.0], [-3.0, 0.0, 0.0], [0.0, 3.0, 4.0], [-0.0, 3.0, 4.0], [0.0, 3e-200, 4e-200]];
    let large = [[0.0, 2_f64.powi(900), 0.0]];
    let cell = |at: &[usize]| Scalar::new([&columns[..], &large].concat()[at[0]][at[1]]);
    let a = [Array::from_fn(ArrayType::new(DType::F64, [6, 3, 1]), cell).unwrap()];
    ops.iter().for_each(|op| assert_as_the_routine(op, &a));
}

/// Matrices of each rank and scale, with repeated values and with a stray, among random ones.
fn spectral_cases(n: usize, is_symmetric: bool) -> Array {
    let random = matrices(&mut Dice(6), (&[60], DType::F64), [n, n], 0.0);
    let element = |at: &[usize]| {
        let (i, j) = if is_symmetric { (at[1].max(at[2]), at[1].min(at[2])) } else { (at[1], at[2]) };
        let x = random.get(&[at[0], i, j]).to_f64();
        let special = [
            0.0,
            1.0,
            f64::from(i == j),
            f64::from(i + j == n - 1),
            f64::from(i > j) - f64::from(i < j),
            ((i + 1) * (j + 2)) as f64,
            x * 1e307,
            x * 1e-300,
            x * 1e-40_f64.powi((i + j) as i32),
            if i == j { -1.0 } else { x * 1e-9 },
            if i > j { f64::INFINITY } else { x },
        ];
        Scalar::new(special.get(at[0]).copied().unwrap_or(x))
    };
    Array::from_fn(random.ty().clone(), element).unwrap()
}

#[test]
fn tiny_spectra_have_the_routines_values_and_orthonormal_vectors_that_give_the_matrix() {
    let kinds = [(Factorization::Eigh { vectors: true }, true), (Factorization::Svd(Some(Basis::Thin)), false)];
    for ((factorization, is_symmetric), n) in kinds.into_iter().flat_map(|kind| [2, 3, 4].map(|n| (kind, n))) {
        let a = [spectral_cases(n, is_symmetric)];
        let program = program(&Op::Factor(factorization), &a);
        assert!(!calls_a_routine(&program, Processor::default()));
        assert_fits_a_gpu(&program);
        let expected = interpret(&program, &a).unwrap().remove(0).to_vec::<f64>();
        for (name, backend) in einloom_cpu::backends() {
            let found = Executable::new(&program, &[], Some(backend)).unwrap().run(&mut a.clone(), 2).unwrap();
            for (matrix, expected) in expected.chunks(n).enumerate() {
                let value = |k: usize| found[0].get(&[matrix, k]).to_f64();
                let u = |i: usize, k: usize| found[1].get(&[matrix, i, k]).to_f64();
                let v = |j: usize, k: usize| found.get(2).map_or(u(j, k), |v| v.get(&[matrix, k, j]).to_f64());
                let size = expected.iter().fold(0.0, |size: f64, x| size.max(x.abs()));
                let check = |x: f64, y: f64, size: f64| {
                    let agree = if expected[0].is_nan() { x.is_nan() } else { (x - y).abs() <= 4e-15 * size };
                    assert!(agree, "{factorization:?} of matrix {matrix} of order {n} on {name}: {x} is not {y}");
                };
                for (i, j) in (0..n).flat_map(|i| (0..n).map(move |j| (i, j))) {
                    check(value(i), expected[i], size);
                    check((0..n).map(|k| u(i, k) * value(k) * v(j, k)).sum(), a[0].get(&[matrix, i, j]).to_f64(), size);
                    check((0..n).map(|k| u(k, i) * u(k, j)).sum(), f64::from(i == j), 1.0);
                    check((0..n).map(|k| v(k, i) * v(k, j)).sum(), f64::from(i == j), 1.0);
                }
            }
        }
    }
}

#[test]
fn solutions_are_those_of_the_routines_whatever_is_in_the_other_triangle() {
    let mut dice = Dice(2);
    let extents = [[1, 1], [2, 1], [3, 6], [16, 1], [5, 40], [7, 2], [4, 3], [16, 17]];
    for (case, ([n, sides], kind)) in extents.into_iter().zip(KINDS.into_iter().cycle()).enumerate() {
        let (triangle, unit_diagonal) = ([Triangle::Lower, Triangle::Upper][case % 2], case % 4 < 2);
        let (a, b) = (matrices(&mut dice, kind, [n, n], 3.0), matrices(&mut dice, kind, [n, sides], 0.0));
        let element = |index: &[usize]| {
            let &[.., i, j] = index else { unreachable!() };
            let is_read = if i == j { !unit_diagonal } else { (i > j) == (triangle == Triangle::Lower) };
            if is_read { a.get(index) } else { Scalar::new(f64::NAN) }
        };
        let a = Array::from_fn(a.ty().clone(), element).unwrap();
        assert_as_the_routine(&Op::TriangularSolve { triangle, unit_diagonal }, &[a, b]);
    }
}

#[test]
fn singular_matrices_ties_and_strays_are_treated_as_the_routines_treat_them() {
    let mut dice = Dice(3);
    for n in [3, 8] {
        let mut a = matrices(&mut dice, (&[40], DType::F64), [n, n], n as f64 + 1.0);
        for matrix in 0..32 {
            let stray = [f64::NAN, f64::INFINITY, 0.0, -7.0][matrix % 4];
            let (i, j) = (dice.below(n), dice.below(n));
            a.set(&[matrix, i, if matrix % 3 == 0 { i } else { j }], Scalar::new(stray)).unwrap();
        }
        for (i, j) in (0..n).flat_map(|i| (0..n).map(move |j| (i, j))) {
            let whole = [0.0, 1.0, if i % 2 == 0 { -2.0 } else { 2.0 }, f64::from(i + j == n)];
            (32..).zip(whole).for_each(|(matrix, x)| a.set(&[matrix, i, j], Scalar::new(x)).unwrap());
        }
        let b = matrices(&mut dice, (&[40], DType::F64), [n, 2], 0.0);
        assert_as_the_routine(&LU, std::slice::from_ref(&a));
        assert_as_the_routine(&CHOLESKY, std::slice::from_ref(&a));
        assert_as_the_routine(&Op::TriangularSolve { triangle: Triangle::Lower, unit_diagonal: false }, &[a, b]);
    }
}

#[test]
fn large_and_complex_matrices_go_to_a_routine() {
    for ty in [ArrayType::new(DType::F32, [17, 17]), ArrayType::new(DType::C64, [2, 2])] {
        assert!(calls_a_routine(&program(&CHOLESKY, &[Array::zeros(ty)]), Processor::default()));
    }
}

#[test]
fn a_loop_of_small_solves_is_one_kernel() {
    let a = matrices(&mut Dice(4), (&[], DType::F64), [3, 3], 4.0);
    let mut builder = Builder::new();
    let (matrix, carry) = (builder.input(a.ty().clone()), builder.input(a.ty().clone()));
    let packed = builder.apply_many(LU, &[matrix]).unwrap()[0];
    let solve = Op::TriangularSolve { triangle: Triangle::Upper, unit_diagonal: false };
    let next = builder.apply(solve, &[packed, carry]).unwrap();
    let body = Arc::new(builder.finish(&[next]));
    let scan = Op::Scan { body, length: 20, constants: 1, carries: 1, direction: Direction::Forward };
    let program = program(&scan, &[a.clone(), a]);
    for (name, backend) in einloom_cpu::backends() {
        assert_eq!(Executable::new(&program, &[], Some(backend)).unwrap().kernel_count(), 1, "on {name}");
    }
}
