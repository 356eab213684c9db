//! Factorisations of matrices that are large, degenerate, empty, extreme or not numbers at all.

use einloom::linalg::*;
use einloom::prelude::*;

use crate::checks::*;
use crate::finite_differences::{Dice, Draw};
use crate::misuse::panics;

fn random(dice: &mut Dice, rows: usize, columns: usize, dtype: DType) -> Tensor {
    let mut part = || dice.tensor(&[rows, columns]) - 0.5;
    Tensor::complex(part(), part()).cast(dtype).contiguous().unwrap()
}

#[track_caller]
fn assert_near(found: &Tensor, expected: &Tensor, what: &str) {
    let size = |x: &Tensor| vector_norm(x, f64::INFINITY, ..).item::<f64>().unwrap();
    let error = size(&(found - expected));
    assert!(error <= 1e-12 * size(expected), "{what} of {} is off by {error:e}", expected.ty());
}

#[track_caller]
fn assert_orthonormal(q: &Tensor, what: &str) {
    assert_near(&q.adjoint().matmul(q), &Tensor::eye(q.size(-1), q.dtype()), what);
}

/// Each factorisation multiplies back to the matrix, and its bases are orthonormal.
fn assert_factors_hold(a: &Tensor) {
    let (rows, l, u) = lu(a);
    assert_near(&l.matmul(&u), &a.take(&rows, 0), "lu");
    for (q, r) in [qr(a), qr_full(a)] {
        assert_near(&q.matmul(&r.triu(0)), a, "qr");
        assert_orthonormal(&q, "q");
    }
    for (u, s, vh) in [svd(a), svd_full(a)] {
        assert_near(&(u.narrow(1, 0, s.size(0)) * &s).matmul(&vh.narrow(0, 0, s.size(0))), a, "svd");
        assert_near(&svdvals(a), &s, "svdvals");
        assert_orthonormal(&u, "u");
        assert_orthonormal(&vh.adjoint(), "v");
    }
    assert_near(&a.matmul(&pinv_with(a, 1e-10)).matmul(a), a, "pinv");
    if a.size(0) == a.size(1) {
        let hermitian = a + a.adjoint();
        let (values, vectors) = eigh(&hermitian);
        assert_near(&(&vectors * &values).matmul(&vectors.adjoint()), &hermitian, "eigh");
        assert_near(&eigvalsh(&hermitian), &values, "eigvalsh");
        assert_orthonormal(&vectors, "eigh's basis");
        let (values, vectors) = eig(a);
        assert_near(&(a + a.matmul(&vectors) - &vectors * &values), a, "eig");
        assert_near(&vectors.norm(0), &values.real().ones_like(), "the eigenvectors' length");
    }
}

#[test]
fn matrices_of_several_panels_are_factorised() {
    let mut dice = Dice(1);
    for (rows, columns, dtype) in
        [(53, 53, DType::F64), (70, 9, DType::C128), (10, 37, DType::F64), (19, 19, DType::C128)]
    {
        assert_factors_hold(&random(&mut dice, rows, columns, dtype));
    }
}

#[test]
fn large_hermitian_matrices_have_orthonormal_bases_however_their_values_crowd() {
    const SIZE: usize = 67;
    let (mut dice, steps) = (Dice(2), Tensor::arange(SIZE, DType::F64));
    let (apart, eye) = ((steps.unsqueeze(1) - &steps).abs(), Tensor::eye(SIZE, DType::F64));
    let tridiagonal = |diagonal: Tensor, beside: Tensor| &eye * diagonal + apart.eq(1).select(beside, 0.0);
    let basis = qr(&random(&mut dice, SIZE, SIZE, DType::F64)).0;
    let with_values = |values: Tensor| (&basis * values).matmul(&basis.t());
    let breaks = (steps.unsqueeze(1).maximum(&steps) % 11).eq(0);
    for a in [
        random(&mut dice, SIZE, SIZE, DType::F64),
        random(&mut dice, SIZE, SIZE, DType::C128),
        eye.ones_like(),
        eye.clone(),
        // Wilkinson's, whose values come in pairs, and copies of it that barely touch.
        tridiagonal((&steps - 33).abs(), eye.ones_like()),
        tridiagonal((&steps % 11 - 5).abs(), breaks.select(eye.full_like(1e-9), 1.0)),
        tridiagonal((&steps * -10).exp(), ((steps.unsqueeze(1) + &steps) * -5).exp()),
        with_values(&steps * 1e-15 + 1),
        with_values((-&steps).exp()),
    ] {
        let hermitian = &a + a.adjoint();
        let (values, vectors) = eigh(&hermitian);
        assert_near(&(&vectors * &values).matmul(&vectors.adjoint()), &hermitian, "eigh");
        assert_near(&eigvalsh(&hermitian), &values.sort(0), "eigvalsh");
        assert_near(&values, &values.sort(0), "the order");
        assert_orthonormal(&vectors, "eigh's basis");
    }
}

#[test]
fn degenerate_and_extreme_matrices_are_factorised() {
    let mut dice = Dice(2);
    for dtype in [DType::F64, DType::C128] {
        let a = random(&mut dice, 6, 6, dtype);
        let shift = |offset| Tensor::eye_offset(6, 6, offset, dtype);
        let low_rank = a.narrow(1, 0, 2).matmul(&a.narrow(0, 0, 2));
        let (jordan, cycle) = (shift(0) + shift(1), shift(1) + shift(-5));
        let turns = shift(1) * floats([0., 1., 0., 1., 0., 1.]);
        assert_factors_hold(&(&turns - turns.t()));
        for a in [
            a.zeros_like(),
            a.ones_like(),
            shift(0),
            shift(1),
            shift(-1),
            jordan,
            cycle,
            low_rank,
            &a * 1e200,
            &a * 1e-200,
        ] {
            assert_factors_hold(&a.contiguous().unwrap());
        }
    }
}

#[test]
fn long_jordan_blocks_have_eigenvectors() {
    for dtype in [DType::F64, DType::C128] {
        let shift = |offset| Tensor::eye_offset(30, 30, offset, dtype);
        for a in [shift(1), shift(-1), shift(0) * 3.0 + shift(1), shift(0) + shift(-1) + shift(-2)] {
            let (values, vectors) = eig(&a);
            assert_near(&(&a + a.matmul(&vectors) - &vectors * &values), &a, "eig");
            assert_near(&vectors.norm(0), &values.real().ones_like(), "the eigenvectors' length");
        }
    }
}

#[test]
fn empty_matrices_and_batches_have_factors() {
    on_each_device(|| {
        for shape in [[0, 0], [3, 0], [0, 3], [1, 1]] {
            assert_factors_hold(&Tensor::ones(shape, DType::F64));
        }
        let (none, no_batch) = (Tensor::zeros([2, 0, 0], DType::F32), Tensor::zeros([0, 2, 2], DType::F32));
        assert_close(&Tensor::stack([&det(&none), &slogdet(&none).0, &slogdet(&none).1], 0), &[1, 1, 1, 1, 0, 0]);
        assert_close(&matrix_rank(&none), &[0, 0]);
        assert_close(&matrix_norm(&none, MatrixNorm::Spectral), &[0, 0]);
        for a in [none, no_batch] {
            for result in [inv(&a), cholesky(&a), grad(|a: &Tensor| det(a).sum(..))(&a)] {
                assert!(result.has_same_shape(&a) && elements(&result).is_empty());
            }
        }
    });
}

#[test]
fn a_matrix_without_an_answer_spoils_only_its_own_results() {
    let functions: [fn(&Tensor) -> Tensor; 11] =
        [cholesky, inv, pinv, det, eigvals, eigvalsh, svdvals, |a| qr(a).1, |a| eig(a).1, |a| eigh(a).1, |a| svd(a).0];
    for (bad, dtype) in [(NAN, DType::F32), (NAN, DType::C64)] {
        let batch = Tensor::from_slice([2, 2, 2], &[2., bad, bad, 2., 2., 1., 1., 2.]).cast(dtype);
        for function in functions {
            assert_close(&function(&batch).is_finite().reshape([2, Tensor::INFER]).all(1), &[0, 1]);
        }
    }
    let infinite = Tensor::from_slice([2, 2], &[2., INF, INF, 2.]);
    for spectrum in [eigvals, eigvalsh, svdvals] {
        assert_close(&spectrum(&infinite).is_nan(), &[1, 1]);
    }
    let singular = Tensor::from_slice([2, 2], &[1f32, 2., 2., 4.]);
    check(singular.clone(), |a| inv(a).is_finite().any(..), &[0]);
    check(singular, |a| cholesky(&-a), &[NAN, 0., NAN, NAN]);
}

#[test]
fn a_determinant_overflows_only_if_its_value_does() {
    let a = Tensor::eye(4, DType::F64) * Tensor::from([1e200, 1e200, 1e-200, -2e-200]);
    check(a, det, &[-2]);
}

#[test]
fn the_gradient_of_a_singular_determinant_is_the_cofactors() {
    let cofactors = |elements: [f32; 9], expected: [f32; 9]| {
        let error = grad(det)(&floats(elements).reshape([3, 3])).flatten(0) - floats(expected);
        assert!(error.abs().max(..).item::<f32>().unwrap() < 1e-6, "{elements:?}");
    };
    cofactors([1., 2., 3., 4., 5., 6., 7., 8., 9.], [-3., 6., -3., 6., -12., 6., -3., 6., -3.]);
    cofactors([0., 2., 0., 0., 0., 3., 0., 0., 0.], [0., 0., 0., 0., 0., 0., 6., 0., 0.]);
    cofactors([1.; 9], [0.; 9]);
}

#[test]
fn functions_of_repeated_values_have_gradients() {
    let identity = Tensor::eye(2, DType::F32);
    check(identity.clone(), |a| grad(|a: &Tensor| eigh(a).0.sum(..))(a), &[1, 0, 0, 1]);
    check(identity, |a| grad(|a: &Tensor| svd(a).1.sum(..))(a), &[1, 0, 0, 1]);
}

#[test]
fn misuse_names_the_function_and_the_shapes() {
    let (wide, square) = (counting([2, 3]), counting([3, 2, 2]));
    panics("inv: f32(2, 3) does not end in square matrices", || inv(&wide));
    panics("det: f32(2, 3) does not end in square matrices", || det(&wide));
    panics("svd: f32(3) does not end in matrices", || svd(&counting([3])));
    panics("solve: cannot solve (3, 2, 2) for (3): both must have 2 rows", || solve(&square, &counting([3])));
    panics("solve: cannot solve (3, 2, 2) for (2, 2, 2): their batch", || solve(&square, &counting([2, 2, 2])));
    panics("pinv: cannot broadcast (2) to (3)", || pinv_with(&square, counting([2])));
    panics("grad: cannot differentiate svd_full", || grad(|a: &Tensor| svd_full(a).2.sum(..))(&wide));
}

#[test]
fn a_tall_matrix_of_narrow_floats_keeps_its_rank() {
    let tall = Tensor::eye(2, DType::BF16).tile(&[128, 1]);
    assert_close(&matrix_rank(&tall), &[2]);
    assert_close(&lstsq(&tall, &Tensor::from([3, 5]).tile(&[128])), &[3, 5]);
    // Rounding alone gives this product further singular values.
    let line = Tensor::linspace(1.0..=2.0, 9, DType::BF16);
    assert_close(&matrix_rank(&line.outer(&line.sqrt())), &[1]);
}

#[test]
fn factorisations_fit_a_small_stack() {
    let a = normal(0, [200, 200]);
    let results = move || {
        let parts = [svdvals(&a), eigvalsh(&a), qr(&a).1.diagonal(0), solve(&a, &a).diagonal(0)];
        parts.map(|part| part.to_vec::<f32>().unwrap())
    };
    // This compiles the programs too, which in a debug build takes more of the stack.
    let expected = results();
    assert_eq!(std::thread::Builder::new().stack_size(64 << 10).spawn(results).unwrap().join().unwrap(), expected);
}

#[test]
fn eigenvalues_survive_rows_of_very_different_scales() {
    let plain = normal(1, [6, 6]).cast(DType::F64);
    let scales = Tensor::from([1e-40, 1e25, 1.0, 1e-12, 1e40, 1e9]).unsqueeze(1);
    let graded = &plain * &scales / scales.t();
    let (values, vectors) = eig(&graded);
    for values in [&values, &eigvals(&graded)] {
        assert_near(&values.abs().sort(0), &eigvals(&plain).abs().sort(0), "the values");
    }
    let vectors = vectors / &scales;
    let vectors = &vectors / vectors.norm(0);
    assert_near(&plain.matmul(&vectors), &(&vectors * &values), "the vectors");
}

#[test]
fn a_matrix_that_is_not_finite_has_no_rank() {
    for stray in [f32::NAN, f32::INFINITY] {
        let batch = Tensor::from([[[1., 0.], [0., 1.]], [[1., stray], [0., 1.]]]);
        for outcome in [matrix_rank(&batch).evaluate().cloned(), jit(matrix_rank).call(&batch)] {
            let message = outcome.unwrap_err().to_string();
            assert!(message.starts_with("matrix_rank: the number of NaNs and infinities in a matrix: 1"), "{message}");
        }
    }
}

#[test]
fn a_long_matrix_keeps_its_small_singular_values() {
    for (dtype, rows, small) in [(DType::F32, 10_000, 1e-3), (DType::F64, 10_000, 1e-11)] {
        let signs = (Tensor::arange(rows, DType::I32) % 2 * 2 - 1).cast(DType::F64);
        let a = Tensor::stack([&(1.0 + &signs * small), &(1.0 - &signs * small)], 1).cast(dtype);
        let expected = small * (2.0 * rows as f64).sqrt();
        for values in [svdvals(&a), svdvals(&a.t()), svd(&a).1, svd(&a.t()).1] {
            let least: f64 = values.index(1).cast(DType::F64).item().unwrap();
            assert!((least / expected - 1.0).abs() < 1e-2, "{least} is not {expected} in {dtype}");
        }
    }
}

#[test]
fn matrices_of_low_rank_have_orthonormal_bases_and_values_in_order() {
    for (dtype, order) in [(DType::F32, 128), (DType::F64, 128), (DType::F64, 12)] {
        let steps = Tensor::arange(order, DType::I32);
        let board = ((steps.unsqueeze(1) + &steps) % 2).cast(dtype);
        let tiny = if dtype == DType::F32 { 1e-42 } else { 1e-320 };
        for q in [board.ones_like(), &board * tiny, board.clone()].map(|a| qr(&a).0) {
            let error: f64 =
                (q.t().matmul(&q) - Tensor::eye(order, dtype)).abs().max(..).cast(DType::F64).item().unwrap();
            assert!(error < if dtype == DType::F32 { 2e-5 } else { 1e-13 }, "{error} at order {order} in {dtype}");
        }
        let second: f64 = svdvals(&board).index(1).cast(DType::F64).item().unwrap();
        assert!((second - order as f64 / 2.0).abs() < 1e-4, "{second} at order {order} in {dtype}");
    }
}

#[test]
fn choleskys_primitive_ignores_imaginary_parts_on_the_diagonal() {
    use einloom::primitive::{Factorization, Op, try_apply};

    for order in [3, 130] {
        let root = random(&mut Dice(0), order, order, DType::C128);
        let (identity, hermitian) = (Tensor::eye(order, DType::F64), root.matmul(&root.adjoint()));
        let a = Tensor::complex(hermitian.real() + &identity, hermitian.imag() + &identity);
        let factor = try_apply(Op::Factor(Factorization::Cholesky), &[&a]).unwrap().remove(0);
        assert!(elements(&(factor - cholesky(&a)).abs().max(..))[0] < 1e-10, "order {order}");
    }
}
