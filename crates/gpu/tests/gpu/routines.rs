//! What the processor calls a routine for, a GPU computes in its own way: large factorisations, solves and awkward FFTs.

use einloom::fft;
use einloom::linalg::{self, Triangle};
use einloom::prelude::*;
use einloom::settings::Settings;

use crate::driver;

fn dtypes() -> impl Iterator<Item = (DType, f64)> + Clone {
    let all = [(DType::F32, 2e-5), (DType::F64, 1e-13)];
    all.into_iter().filter(|(dtype, _)| driver().description().dtypes.contains(dtype))
}

fn on(device: Device, arguments: &[Tensor], function: impl Fn(&Vec<Tensor>) -> Vec<Tensor>) -> Vec<Tensor> {
    let results = Settings::new().device(device).scope(|| jit(function).call(&arguments.to_vec())).unwrap();
    results.to_device(Device::Cpu).unwrap()
}

fn on_the_gpu(arguments: &[Tensor], function: impl Fn(&Vec<Tensor>) -> Vec<Tensor>) -> Vec<Tensor> {
    on(driver().description().device, arguments, function)
}

/// To a share of the largest element that is expected.
#[track_caller]
fn assert_near(found: &Tensor, expected: &Tensor, tolerance: f64) {
    assert_eq!(found.shape(), expected.shape());
    let [found, expected] = [found, expected].map(|x| on_the_processor(|| x.cast(DType::F64).to_vec::<f64>().unwrap()));
    let largest = expected.iter().map(|x| x.abs()).filter(|x| x.is_finite()).fold(0.0, f64::max);
    for (at, (x, y)) in found.into_iter().zip(expected).enumerate() {
        assert!(x == y || (x.is_nan() && y.is_nan()) || (x - y).abs() <= tolerance * largest, "{x} for {y}, at {at}");
    }
}

fn on_the_processor<R>(work: impl FnOnce() -> R) -> R {
    Settings::new().device(Device::Cpu).scope(work)
}

#[track_caller]
fn assert_agrees(arguments: &[Tensor], tolerance: f64, function: impl Fn(&Vec<Tensor>) -> Vec<Tensor>) {
    for (found, expected) in on_the_gpu(arguments, &function).iter().zip(&on(Device::Cpu, arguments, &function)) {
        assert_near(found, expected, tolerance);
    }
}

/// A usual matrix, one of rank two, zeros, a very large one and a very small one.
fn hard([m, n]: [usize; 2], dtype: DType) -> Tensor {
    let normal = |seed, shape: [usize; 2]| Key::new(seed).normal(shape, dtype);
    let usual = normal(0, [m, n]);
    let all =
        [usual.clone(), normal(1, [m, 2]).matmul(&normal(2, [2, n])), usual.zeros_like(), &usual * 1e30, usual * 1e-30];
    on_the_processor(|| Tensor::stack(&all, 0).contiguous().unwrap())
}

/// Holds each matrix of a batch to its own size.
#[track_caller]
fn assert_each_near(found: &Tensor, expected: &Tensor, tolerance: f64) {
    (0..found.size(0)).for_each(|at| assert_near(&found.narrow(0, at, 1), &expected.narrow(0, at, 1), tolerance));
}

#[track_caller]
fn assert_orthonormal(columns: &Tensor, tolerance: f64) {
    let gram = columns.t().matmul(columns);
    assert_near(&gram, &Tensor::eye(gram.size(-1), gram.dtype()).broadcast_to(gram.shape().clone()), tolerance);
}

#[test]
fn cholesky_agrees_and_fails_alike() {
    for (dtype, tolerance) in dtypes() {
        let a = Key::new(0).normal([3, 37, 60], dtype);
        let shifts = Tensor::from([1.0, -30.0, f64::NAN]).cast(dtype).reshape([3, 1, 1]);
        assert_agrees(&[a.matmul(&a.t()) + Tensor::eye(37, dtype) * shifts], tolerance, |x| {
            vec![linalg::cholesky(&x[0])]
        });
    }
}

#[test]
fn elimination_takes_the_same_pivots() {
    for ((dtype, tolerance), shape) in dtypes().cycle().zip([[33, 33], [40, 19], [5, 21]]) {
        // The second has a column of zeros.
        let kept = Tensor::arange(shape[1], DType::I32).ne(Tensor::from([-1, 2]).reshape([2, 1, 1]));
        let a = kept.select(Key::new(0).normal([2, shape[0], shape[1]], dtype), 0);
        assert_agrees(&[a], tolerance, |x| {
            let (p, l, u) = linalg::lu(&x[0]);
            vec![p, l, u]
        });
    }
}

#[test]
fn systems_are_solved_and_differentiated() {
    for (dtype, tolerance) in dtypes() {
        let a = Key::new(0).normal([2, 24, 24], dtype) * 0.2 + Tensor::eye(24, dtype) * 2;
        assert_agrees(&[a, Key::new(1).normal([2, 24, 3], dtype)], tolerance, |x| {
            let slope = grad(|a: &Tensor| linalg::solve(a, &x[1]).square().sum(..))(&x[0]);
            vec![slope, linalg::solve_triangular(&x[0], &x[1], Triangle::Upper), linalg::det(&x[0])]
        });
    }
}

#[test]
fn a_determinant_is_finite_if_only_parts_of_it_are_not() {
    let diagonal = Tensor::from(Vec::from_iter((0..20).map(|at| if at % 2 == 0 { 1e20_f32 } else { -1e-20 })));
    assert_agrees(&[Tensor::eye(20, DType::F32) * diagonal], 1e-4, |x| vec![linalg::det(&x[0])]);
}

#[test]
fn reflectors_have_the_same_signs() {
    for ((dtype, tolerance), shape) in dtypes().cycle().zip([[40, 19], [18, 25]]) {
        let a = Key::new(0).normal(shape, dtype);
        assert_agrees(&[Tensor::stack(&[a.clone(), a.triu(0)], 0)], tolerance, |x| {
            let ((q, r), (full, _)) = (linalg::qr(&x[0]), linalg::qr_full(&x[0]));
            vec![q, r, full]
        });
    }
}

#[test]
fn eigenvectors_are_orthonormal_and_rebuild_their_matrix() {
    for ((dtype, tolerance), n) in dtypes().cycle().zip([37, 20, 1, 5]) {
        let a = hard([n, n], dtype);
        let a = [&a + a.t()];
        let found = on_the_gpu(&a, |x| <[Tensor; 2]>::from(linalg::eigh(&x[0])).into());
        assert_each_near(&found[0], &linalg::eigvalsh(&a[0]), tolerance);
        assert_each_near(&(&found[1] * found[0].unsqueeze(1)).matmul(&found[1].t()), &a[0], tolerance);
        assert_orthonormal(&found[1], tolerance);
    }
}

#[test]
fn small_eigenvalues_are_found_beside_a_huge_one() {
    let mut rows = [[0f32; 5]; 5];
    for (i, j, value) in [(0, 0, 1e8), (1, 1, 2.0), (1, 2, 1.0), (2, 1, 1.0), (2, 2, 2.0), (3, 3, 5.0), (4, 4, 5.0)] {
        rows[i][j] = value;
    }
    let found = on_the_gpu(&[Tensor::from(rows)], |x| vec![linalg::eigvalsh(&x[0]).narrow(0, 0, 4)]);
    assert_near(&found[0], &Tensor::from([1f32, 3., 5., 5.]), 1e-6);
}

#[test]
fn empty_matrices_have_identities_for_factors() {
    assert_agrees(&[Tensor::zeros([2, 3, 0], DType::F32)], 0.0, |x| {
        let square = x[0].narrow(1, 0, 0);
        vec![linalg::det(&square), linalg::qr_full(&x[0]).0, linalg::svd_full(&x[0]).0, linalg::lu(&x[0]).0]
    });
}

#[test]
fn singular_vectors_are_orthonormal_at_any_rank() {
    for ((dtype, tolerance), [m, n]) in dtypes().cycle().zip([[40, 21], [18, 25], [7, 1], [6, 6]]) {
        let a = [hard([m, n], dtype)];
        let found = on_the_gpu(&a, |x| <[Tensor; 3]>::from(linalg::svd_full(&x[0])).into());
        let ([u, s, v], k) = (<[Tensor; 3]>::try_from(found).unwrap(), m.min(n));
        assert_each_near(&s, &linalg::svdvals(&a[0]), tolerance);
        assert_each_near(&(u.narrow(2, 0, k) * s.unsqueeze(1)).matmul(&v.narrow(1, 0, k)), &a[0], tolerance);
        [u, v].iter().for_each(|vectors| assert_orthonormal(vectors, tolerance));
    }
}

#[test]
fn a_matrix_that_is_not_finite_has_no_spectrum() {
    let a = Key::new(0).normal([9, 9], DType::F32);
    let a = Tensor::stack(&[a.clone(), a.gt(1.5).select(f32::INFINITY, &a), a.narrow(1, 0, 1).broadcast_to([9, 9])], 0);
    assert_agrees(&[a], 1e-4, |x| vec![linalg::eigvalsh(&x[0]), linalg::svdvals(&x[0]), linalg::pinv(&x[0])]);
}

#[test]
fn transforms_of_any_length_agree() {
    // The last two take several stores into one array of a workgroup's memory.
    let shapes = [[3, 37], [74, 9], [2, 1009], [64, 4096], [512, 512]];
    for ((dtype, tolerance), shape) in dtypes().cycle().zip(shapes) {
        assert_agrees(&[Key::new(0).normal(shape, dtype)], tolerance, |x| {
            let (half, whole) = (fft::rfft(&x[0], 1), fft::ifft(&x[0], 0));
            vec![half.real(), half.imag(), whole.imag(), fft::irfft(&half, 1)]
        });
    }
}
