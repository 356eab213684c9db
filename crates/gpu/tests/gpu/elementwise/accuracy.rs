//! Maths functions keep the bounds that `docs/reference/maths.md` gives for GPUs.
//! `--nocapture` shows the errors that were found.

use std::f64::consts::FRAC_PI_2;

use einloom_core::{DType, Scalar};
use einloom_graph::{Binary, Unary};
use einloom_testing::Dice;

use super::{Function, apply, crossed};
use crate::driver;
use crate::latitude::{QUOTIENT, ROOT, allows, is_loose, least_normal, may_vanish};

fn float_dtypes() -> impl Iterator<Item = DType> {
    [DType::F32, DType::F64].into_iter().filter(|dtype| driver().description().dtypes.contains(dtype))
}

fn scalars(dtype: DType, numbers: impl IntoIterator<Item = f64>) -> Vec<Scalar> {
    numbers.into_iter().map(|number| Scalar::from_f64(dtype, number)).collect()
}

fn special_values(dtype: DType) -> Vec<Scalar> {
    // The last two are the floats of each type that are nearest to a multiple of π/2.
    let sizes =
        [0.0, 0.5, 1.0, 2.0, 3.0, 8.0, 1e-30, 1e30, f64::INFINITY, f64::NAN, 7.729179e28, 5.319372648326541e255];
    scalars(dtype, sizes.into_iter().flat_map(|size| [size, -size]))
}

/// Floats with random bits, and more at the scales where functions change their method.
fn sample(dtype: DType, seed: u64) -> Vec<Scalar> {
    let (mut dice, mut values) = (Dice(seed), special_values(dtype));
    for _ in 0..std::env::var("EINLOOM_TEST_SAMPLES").map_or(1000, |rounds| rounds.parse().unwrap()) {
        values.push(Scalar::from_bits(dtype, dice.below(usize::MAX) as u128));
        let [a, b, c] = [(); 3].map(|()| dice.below(1 << 54) as f64 / (1_u64 << 53) as f64 - 1.0);
        let near_one = 1.0 + a * (-24.0 * b.abs()).exp2();
        let near_quarter_turn = (20.0 * a.abs()).exp2().round() * FRAC_PI_2;
        values.extend(scalars(
            dtype,
            [a, 4.0 * b, 25.0 * c, 100.0 * a, b * (42.0 * c).exp2(), near_one, near_quarter_turn],
        ));
    }
    values
}

/// How far a result is from the function in `f64`, in units in the last place of that or of `floor`, whichever is greater.
fn error(function: Function, pair: [Scalar; 2], given: Scalar, floor: f64) -> f64 {
    let exact = match (function, pair.map(Scalar::to_f64)) {
        // The interpreter's power is itself far off for huge exponents.
        (Function::Binary(Binary::Pow), [x, y]) => x.powf(y),
        _ => function.interpret(pair.map(|operand| operand.convert(DType::F64))).to_f64(),
    };
    let (dtype, found) = (given.dtype(), given.to_f64());
    let nearest = Scalar::from_f64(dtype, exact).to_f64();
    if !found.is_finite() || !nearest.is_finite() || found == 0.0 && exact == 0.0 {
        return if found.to_bits() == nearest.to_bits() || found.is_nan() && exact.is_nan() {
            0.0
        } else {
            f64::INFINITY
        };
    }
    let size = Scalar::from_f64(dtype, exact.abs().max(floor));
    (found - exact).abs() / (Scalar::from_bits(dtype, size.bits() + 1).to_f64() - size.to_f64())
}

/// Asserts that each function keeps its bound. The `f64` reference has no bits to spare, so it is allowed two units. A loose
/// device is allowed the errors of a quotient and a root, and to lose what is subnormal.
fn check(bounds: &[(Function, f64)], pairs: &[[Scalar; 2]], floor: f64) {
    let (dtype, functions) = (pairs[0][0].dtype(), Vec::from_iter(bounds.iter().map(|&(function, _)| function)));
    let (reference, epsilon) = if dtype == DType::F64 { (2.0, f64::EPSILON) } else { (0.0, f32::EPSILON.into()) };
    let (latitude, floor) =
        if is_loose() { (QUOTIENT + ROOT, floor.max(least_normal(dtype) / epsilon)) } else { (0.0, floor) };
    let pairs = &Vec::from_iter(pairs.iter().copied().filter(|pair| !pair.iter().copied().any(may_vanish)));
    let mut broken = Vec::new();
    for (&(function, bound), results) in bounds.iter().zip(apply(&functions, pairs)) {
        let errors = pairs.iter().zip(results).map(|(&pair, given)| (error(function, pair, given, floor), pair, given));
        let (worst, pair, given) = errors.max_by(|one, other| one.0.total_cmp(&other.0)).unwrap();
        println!(
            "{function:?} {dtype}: {worst:.2} at {:?}, which gives {:?}",
            pair.map(Scalar::to_f64),
            given.to_f64()
        );
        broken.extend((worst > bound + reference + latitude).then_some(function));
    }
    assert!(broken.is_empty(), "{broken:?} of {dtype}");
}

fn check_unary(bound: f64, functions: &[Unary], floor: f64, keep: impl Fn(f64) -> bool) {
    let bounds = Vec::from_iter(functions.iter().map(|&function| (Function::Unary(function), bound)));
    for dtype in float_dtypes() {
        let kept = sample(dtype, 1).into_iter().filter(|x| keep(x.to_f64()));
        check(&bounds, &Vec::from_iter(kept.map(|x| [x; 2])), floor);
    }
}

#[test]
pub fn the_functions_that_the_cpu_shares_keep_their_bounds() {
    use Unary::*;
    check_unary(2.0, &[Exp, Expm1, Logistic, Sinh, Cosh, Tanh, Log, Log1p, Asinh, Acosh, Atanh], 0.0, |_| true);
    check_unary(2.0, &[Sin, Cos, Asin, Acos, Atan, Erf, Erfc, ErfInv], 0.0, |_| true);
    check_unary(3.0, &[Tan], 0.0, |_| true);
}

#[test]
pub fn powers_and_angles_of_points_keep_their_bounds() {
    for dtype in float_dtypes() {
        let mut pairs = crossed(&special_values(dtype), &special_values(dtype));
        pairs.extend(sample(dtype, 2).into_iter().zip(sample(dtype, 3).into_iter().rev()).map(<[_; 2]>::from));
        // These powers span the range of `f32`.
        let spanning = |(x, y): (Scalar, Scalar)| [x, Scalar::from_f64(dtype, y.to_f64() % 128.0 / x.to_f64().log2())];
        pairs.extend(sample(dtype, 4).into_iter().zip(sample(dtype, 5).into_iter().rev()).map(spanning));
        check(&[(Function::Binary(Binary::Pow), 1.0), (Function::Binary(Binary::Atan2), 2.0)], &pairs, 0.0);
    }
}

#[test]
fn whole_powers_and_roots_are_exact() {
    for dtype in float_dtypes() {
        let (bases, exponents) = (scalars(dtype, (-40..40).map(f64::from)), scalars(dtype, (0..5).map(f64::from)));
        let powers = crossed(&bases, &exponents);
        let due = scalars(dtype, powers.iter().map(|[x, y]| x.to_f64().powi(y.to_f64() as i32)));
        assert_eq!(apply(&[Function::Binary(Binary::Pow)], &powers), [due]);
        let cubes = scalars(dtype, bases.iter().map(|base| base.to_f64().powi(3)));
        let roots = apply(&[Function::Unary(Unary::Cbrt)], &crossed(&cubes, &cubes[..1])).remove(0);
        assert!(roots.iter().zip(bases).all(|(&root, base)| root == base || allows(QUOTIENT, root, base)), "{roots:?}");
    }
}

#[test]
fn special_functions_keep_their_bounds() {
    check_unary(1.0, &[Unary::Cbrt], 0.0, |_| true);
    check_unary(16.0, &[Unary::BesselI1e], 0.0, |_| true);
    check_unary(8.0, &[Unary::Lgamma, Unary::Digamma], 0.0, |x| x.is_sign_positive());
    // Reflection cancels near each negative root.
    check_unary(8.0, &[Unary::Lgamma, Unary::Digamma], 8.0, |x| x.is_sign_negative());
}

#[test]
fn zeta_and_polygamma_keep_their_bounds() {
    for dtype in float_dtypes() {
        let orders = scalars(dtype, [-1.0, 0.0, 0.5, 1.0, 1.001, 1.5, 2.0, 3.0, 4.0, 7.0, f64::NAN]);
        let far = [1e-3, 50.5, 1e4, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
        let starts = scalars(dtype, (-24..100).map(|eighths| f64::from(eighths) * 0.125).chain(far));
        // For a negative start and an odd exponent, sums as large as `2^8` cancel.
        let (negative, positive) = crossed(&orders, &starts).into_iter().partition(|[_, start]| start.to_f64() < 0.0);
        let bounds = [Binary::Zeta, Binary::Polygamma].map(|function| (Function::Binary(function), 8.0));
        for (pairs, floor) in [(positive, 0.0), (negative, 256.0)] as [(Vec<_>, _); 2] {
            check(&bounds, &pairs, floor);
        }
    }
}
