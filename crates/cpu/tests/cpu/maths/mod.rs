//! Compiled maths functions keep the error bounds of `docs/reference/maths.md`.
//!
//! The reference is the function in `f64`. `--nocapture` shows the errors that were found, and `EINLOOM_TEST_SAMPLES`
//! sets the size of the sample.

mod every_f32;
mod mpmath;

use std::f64::consts::{FRAC_PI_2, PI};

use einloom_core::{Array, DType, Scalar};
use einloom_graph::{Binary, Op, Unary, scalar};

use crate::run;

/// Each function's bound, in units in the last place.
const BOUNDS: &[(Unary, f64)] = &[
    (Unary::Floor, 0.0),
    (Unary::Ceil, 0.0),
    (Unary::RoundEven, 0.0),
    (Unary::RoundAway, 0.0),
    (Unary::Sqrt, 0.5),
    (Unary::Rsqrt, 2.0),
    (Unary::Exp, 1.0),
    (Unary::Log, 1.0),
    (Unary::Expm1, 2.0),
    (Unary::Logistic, 2.0),
    (Unary::Sinh, 2.0),
    (Unary::Cosh, 2.0),
    (Unary::Tanh, 2.0),
    (Unary::Log1p, 2.0),
    (Unary::Asinh, 2.0),
    (Unary::Acosh, 2.0),
    (Unary::Atanh, 2.0),
    (Unary::Sin, 2.0),
    (Unary::Cos, 2.0),
    (Unary::Tan, 2.0),
    (Unary::Asin, 2.0),
    (Unary::Acos, 2.0),
    (Unary::Atan, 2.0),
    (Unary::Erf, 2.0),
    (Unary::Erfc, 2.0),
    (Unary::ErfInv, 2.0),
    (Unary::Cbrt, 1.0),
    (Unary::Lgamma, 4.0),
    (Unary::Digamma, 8.0),
    (Unary::BesselI1e, 16.0),
];

const BINARY_BOUNDS: [(Binary, f64); 2] = [(Binary::Pow, 1.0), (Binary::Atan2, 2.0)];
/// These hold at positive points.
const ZETA_BOUNDS: [(Binary, f64); 2] = [(Binary::Zeta, 16.0), (Binary::Polygamma, 16.0)];

/// The `f64` reference has no bits to spare, and is itself off by up to this much.
fn reference_error(function: Unary) -> f64 {
    match function {
        Unary::Logistic | Unary::Sinh | Unary::Cosh | Unary::Tanh | Unary::Asinh | Unary::Acosh | Unary::Atanh => 2.0,
        Unary::Erfc | Unary::ErfInv | Unary::Lgamma | Unary::Digamma => 3.0,
        Unary::Floor | Unary::Ceil | Unary::RoundEven | Unary::RoundAway | Unary::Sqrt => 0.0,
        _ => 1.0,
    }
}

fn array(dtype: DType, values: &[f64]) -> Array {
    match dtype {
        DType::F32 => Array::from_slice([values.len()], &values.iter().map(|&x| x as f32).collect::<Vec<_>>()),
        _ => Array::from_slice([values.len()], values),
    }
    .unwrap()
}

/// How far `found` is from `exact`, in units in the last place. NaN, infinities and signs must match.
fn error(dtype: DType, found: f64, exact: f64) -> f64 {
    let (epsilon, least_normal, nearest) = match dtype {
        DType::F32 => (f32::EPSILON.into(), f32::MIN_POSITIVE.into(), f64::from(exact as f32)),
        _ => (f64::EPSILON, f64::MIN_POSITIVE, exact),
    };
    if found.is_nan() && exact.is_nan() || found.is_infinite() && found == nearest {
        return 0.0;
    }
    if !found.is_finite() || !exact.is_finite() || found.is_sign_negative() != exact.is_sign_negative() {
        return f64::INFINITY;
    }
    let binade = f64::from_bits(exact.to_bits() & f64::INFINITY.to_bits());
    (found - exact).abs() / (binade.max(least_normal) * epsilon)
}

/// Seeded numbers in `0.0..1.0`.
fn uniform(mut state: u64) -> impl FnMut() -> f64 {
    move || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 1) as f64 / (1_u64 << 63) as f64
    }
}

/// Zeros, infinities, NaN, the ends of the type's ranges, and small integers and halves.
fn special_values(dtype: DType) -> Vec<f64> {
    let ends = match dtype {
        DType::F32 => [f32::from_bits(1), f32::MIN_POSITIVE, 1_f32.next_down(), f32::MAX].map(f64::from),
        _ => [f64::from_bits(1), f64::MIN_POSITIVE, 1_f64.next_down(), f64::MAX],
    };
    let sizes = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 8_388_609.0, 4_503_599_627_370_497.0, f64::INFINITY, f64::NAN];
    sizes.into_iter().chain(ends).flat_map(|x| [x, -x]).collect()
}

/// Numbers of every exponent, and more where functions change method, cancel, overflow or underflow.
fn sample(dtype: DType, seed: u64) -> Vec<f64> {
    let rounds = std::env::var("EINLOOM_TEST_SAMPLES").map_or(2000, |rounds| rounds.parse().unwrap());
    let (exponents, digits) = if dtype == DType::F32 { (150.0, 24.0) } else { (1075.0, 53.0) };
    let mut next = uniform(seed);
    let mut values = special_values(dtype);
    for _ in 0..rounds {
        let sizes = [
            (exponents * (2.0 * next() - 1.0)).exp2(),
            (digits * (2.0 * next() - 1.0)).exp2(),
            1.0 + (-digits * next()).exp2() * (2.0 * next() - 1.0),
            (20.0 * next()).exp2().round() * FRAC_PI_2,
            next(),
            next() * 4.0,
            next() * 30.0,
            next() * exponents * 0.7,
        ];
        values.extend(sizes.map(|size| size.copysign(next() - 0.5)));
    }
    values
}

/// The greatest error of `function` over `inputs`, where it is, and on which back end.
fn worst_error(function: Unary, inputs: Array) -> Option<(f64, f64, &'static str)> {
    let (dtype, xs) = (inputs.dtype(), doubles(&inputs));
    let exact = Vec::from_iter(xs.iter().map(|&x| (x, scalar::unary(function, Scalar::new(x)).to_f64())));
    let errors = run(Op::Unary(function), &[inputs]).into_iter().flat_map(|(name, outputs)| {
        exact.iter().zip(doubles(&outputs)).map(move |(&(x, exact), found)| (error(dtype, found, exact), x, name))
    });
    errors.reduce(|worst, other| if other.0 > worst.0 { other } else { worst })
}

fn doubles(array: &Array) -> Vec<f64> {
    let bytes = array.contiguous_bytes().unwrap().unwrap();
    match array.dtype() {
        DType::F32 => bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes).into()).collect(),
        _ => bytes.as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes)).collect(),
    }
}

#[test]
fn unary_functions_keep_their_bounds() {
    let mut broken = Vec::new();
    for dtype in [DType::F32, DType::F64] {
        let inputs = array(dtype, &sample(dtype, 1));
        for &(function, bound) in BOUNDS {
            let Some((error, x, name)) = worst_error(function, inputs.clone()) else { return };
            println!("{function:?} {dtype}: {error:.3} at {x:e} on {name}");
            if error > bound + if dtype == DType::F64 { reference_error(function) } else { 0.0 } {
                broken.push((function, dtype));
            }
        }
    }
    assert_eq!(broken, []);
}

/// Every pair of special values, pairs from the sample, and pairs whose powers span the type's range.
fn pairs(dtype: DType) -> (Vec<f64>, Vec<f64>) {
    let special = special_values(dtype);
    let crossed = special.iter().flat_map(|&x| special.iter().map(move |&y| (x, y)));
    let (mut next, range) = (uniform(4), if dtype == DType::F32 { 150.0 } else { 1075.0 });
    let spanning = sample(dtype, 5).into_iter().map(|x| {
        let y = range * (2.0 * next() - 1.0) / x.abs().log2();
        (x, if x < 0.0 { y.round() } else { y })
    });
    crossed.chain(sample(dtype, 2).into_iter().zip(sample(dtype, 3))).chain(spanning).unzip()
}

#[test]
fn binary_functions_keep_their_bounds() {
    for dtype in [DType::F32, DType::F64] {
        let operands = <[_; 2]>::from(pairs(dtype)).map(|values| array(dtype, &values));
        let [xs, ys] = operands.each_ref().map(doubles);
        for (function, bound) in BINARY_BOUNDS {
            let reference = |x, y| scalar::binary(function, Scalar::new(x), Scalar::new(y)).to_f64();
            for (name, outputs) in run(Op::Binary(function), &operands) {
                let errors = xs
                    .iter()
                    .zip(&ys)
                    .zip(doubles(&outputs))
                    .map(|((&x, &y), found)| (error(dtype, found, reference(x, y)), x, y));
                let (error, x, y) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
                println!("{function:?} {dtype}: {error:.3} at {x:e}, {y:e} on {name}");
                assert!(error <= bound + if dtype == DType::F64 { 1.0 } else { 0.0 });
            }
        }
    }
}

#[test]
fn zeta_and_polygamma_keep_their_bounds_at_orders_on_both_sides_of_the_generated_ones() {
    for (dtype, (function, bound)) in
        [DType::F32, DType::F64].into_iter().flat_map(|it| ZETA_BOUNDS.map(|row| (it, row)))
    {
        let (points, mut next) = (sample(dtype, 8), uniform(9));
        let order = |_| if function == Binary::Zeta { 1.0 + 7.0 * next() } else { (8.0 * next()).floor() };
        let points = Vec::from_iter(points.into_iter().step_by(4).map(f64::abs));
        let operands = [Vec::from_iter(points.iter().map(order)), points].map(|values| array(dtype, &values));
        let [xs, ys] = operands.each_ref().map(doubles);
        for (name, outputs) in run(Op::Binary(function), &operands) {
            let errors = xs.iter().zip(&ys).zip(doubles(&outputs)).map(|((&x, &y), found)| {
                (error(dtype, found, scalar::binary(function, Scalar::new(x), Scalar::new(y)).to_f64()), x, y)
            });
            let (error, x, y) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
            println!("{function:?} {dtype}: {error:.3} at {x:e}, {y:e} on {name}");
            assert!(error <= bound);
        }
    }
}

#[test]
fn remainders_are_exact() {
    for dtype in [DType::F32, DType::F64] {
        let (mut xs, mut ys) = pairs(dtype);
        // Rounded multiples of the divisor have quotients on either side of a whole number.
        let mut next = uniform(6);
        for y in doubles(&array(dtype, &sample(dtype, 7))) {
            xs.push(y * (56.0 * next()).exp2().floor());
            ys.push(y);
        }
        let operands = [xs, ys].map(|values| array(dtype, &values));
        let [xs, ys] = operands.each_ref().map(doubles);
        for (name, outputs) in run(Op::Binary(Binary::Rem), &operands) {
            for ((x, y), found) in xs.iter().zip(&ys).zip(doubles(&outputs)) {
                let exact = x % y;
                assert!(
                    found.to_bits() == exact.to_bits() || found.is_nan() && exact.is_nan(),
                    "{x:e} % {y:e} is not {found:e} on {name}"
                );
            }
        }
    }
}

#[test]
fn limits_and_whole_results_are_exact() {
    const INF: f64 = f64::INFINITY;
    let rows: &[(Unary, &[f64], &[f64])] = &[
        (Unary::Exp, &[0.0, -2000.0, -INF, 2000.0], &[1.0, 0.0, 0.0, INF]),
        (Unary::Expm1, &[-0.0, -50.0, -INF], &[-0.0, -1.0, -1.0]),
        (Unary::Logistic, &[0.0, 50.0, INF, -INF], &[0.5, 1.0, 1.0, 0.0]),
        (Unary::Tanh, &[-0.0, 1e-9, 60.0, -60.0, INF], &[-0.0, 1e-9, 1.0, -1.0, 1.0]),
        (Unary::Cosh, &[0.0], &[1.0]),
        (Unary::Log, &[1.0], &[0.0]),
        (Unary::Acosh, &[1.0], &[0.0]),
        (Unary::Sin, &[-0.0, FRAC_PI_2], &[-0.0, 1.0]),
        (Unary::Cos, &[0.0, PI], &[1.0, -1.0]),
        (Unary::Acos, &[1.0, 0.0, -1.0], &[0.0, FRAC_PI_2, PI]),
        (Unary::Atan, &[INF], &[FRAC_PI_2]),
        (Unary::Erf, &[-0.0, 17.0, -17.0, INF], &[-0.0, 1.0, -1.0, 1.0]),
        (Unary::Erfc, &[0.0, 30.0, INF, -INF], &[1.0, 0.0, 0.0, 2.0]),
    ];
    for dtype in [DType::F32, DType::F64] {
        for &(function, inputs, expected) in rows {
            for (name, found) in run(Op::Unary(function), &[array(dtype, inputs)]) {
                assert_eq!(
                    found.contiguous_bytes().unwrap(),
                    array(dtype, expected).contiguous_bytes().unwrap(),
                    "{function:?} on {name}"
                );
            }
        }
        let powers = (-40..40_i32).flat_map(|x| (0..5).map(move |y| [x, y, x.pow(y as u32)].map(f64::from)));
        let [x, y, expected] = [0, 1, 2].map(|at| array(dtype, &powers.clone().map(|row| row[at]).collect::<Vec<_>>()));
        for (name, found) in run(Op::Binary(Binary::Pow), &[x, y]) {
            assert_eq!(found, expected, "on {name}");
        }
    }
}

#[test]
fn a_huge_angle_does_not_change_its_neighbours() {
    for dtype in [DType::F32, DType::F64] {
        let angles: Vec<_> = (0..1001).map(|step| f64::from(step) * 0.37).collect();
        let mixed: Vec<_> = angles.iter().flat_map(|&angle| [angle, 1e30]).collect();
        for function in [Unary::Sin, Unary::Cos, Unary::Tan] {
            let apply = |values| run(Op::Unary(function), &[array(dtype, values)]);
            for ((name, alone), (_, mixed)) in apply(&angles).into_iter().zip(apply(&mixed)) {
                assert_eq!(doubles(&alone), Vec::from_iter(doubles(&mixed).into_iter().step_by(2)), "on {name}");
            }
        }
    }
}
