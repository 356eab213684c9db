//! Batching and derivatives of random programs, each held against something simpler.

use std::sync::Arc;

use einloom_core::{Array, ArrayType, DType, Scalar};
use einloom_graph::autodiff::{jvp, vjp};
use einloom_graph::batching::batch;
use einloom_graph::{Builder, Derivative, Op, Program, interpret, rewrite};
use einloom_testing::{Case, Dice, Family, Options, seeds};

use crate::random::ops;

const SEEDS: u64 = 200;

/// Every other case is mostly loops and branches, and half of those have checkpoints in them. Some others have calls.
fn cases(dtypes: Vec<DType>) -> impl Iterator<Item = (u64, Program, Vec<Array>)> {
    let plain = Options { dtypes, max_steps: 6, max_elements: 30, ..Options::default() };
    let families = [&plain.families[..], &[Family::Control; 20]].concat();
    let looping = Options { families, max_steps: 3, ..plain.clone() };
    seeds(SEEDS).map(move |seed| {
        let Case { program, arguments, .. } = if seed % 2 == 0 { &plain } else { &looping }.case(seed);
        let program = match seed % 8 {
            3 | 7 => with_calls(&program, &Derivative::Checkpoint),
            5 => with_calls(&program, &Derivative::Plain),
            _ => program,
        };
        (seed, program, arguments)
    })
}

/// The program within a call, and the body of each of its scans too.
fn with_calls(program: &Program, derivative: &Derivative) -> Program {
    let rebuilt = |body: &dyn Fn(&mut Builder, Vec<_>) -> Vec<_>| {
        let mut builder = Builder::new();
        let inputs = program.input_types().map(|ty| builder.input(ty.clone())).collect();
        let outputs = body(&mut builder, inputs);
        builder.finish(&outputs)
    };
    let body = Arc::new(rebuilt(&|builder, inputs| {
        let mut values = std::collections::HashMap::<_, _>::from_iter(program.inputs().iter().zip(inputs));
        for step in program.instructions() {
            let op = match &step.op {
                scan @ Op::Scan { .. } => scan.map_regions(|body| Arc::new(with_calls(body, derivative))),
                op => op.clone(),
            };
            let results = builder.apply_many(op, &Vec::from_iter(step.operands.iter().map(|value| values[value])));
            values.extend(step.results.iter().zip(results.unwrap()));
        }
        program.outputs().iter().map(|value| values[value]).collect()
    }));
    let call = Op::Call { body, derivative: derivative.clone() };
    rebuilt(&|builder, inputs| builder.apply_many(call.clone(), &inputs).unwrap().to_vec())
}

fn uniform(dice: &mut Dice, ty: &ArrayType) -> Array {
    Array::from_fn(ty.clone(), |_| Scalar::from_f64(ty.dtype, 4.0 * dice.unit() - 2.0)).unwrap()
}

fn numbers(arrays: &[Array]) -> Vec<f64> {
    arrays.iter().flat_map(Array::elements).map(|element| element.to_f64()).collect()
}

fn same(left: Scalar, right: Scalar) -> bool {
    let (z, w) = (left.to_complex(), right.to_complex());
    let same_part = |a: f64, b: f64| a == b || (a.is_nan() && b.is_nan());
    left == right || (left.dtype().real().is_float() && same_part(z.re, w.re) && same_part(z.im, w.im))
}

/// Another example: the elements rotated, or a scalar made greater, which also makes loops stop at different times.
fn example(array: &Array, number: usize) -> Array {
    let mut elements = Vec::from_iter(array.elements()).into_iter().cycle().skip(number);
    let next = |_: &[usize]| match elements.next().unwrap() {
        only if array.shape().rank() == 0 => Scalar::from_f64(array.dtype(), only.to_f64() + number as f64),
        element => element,
    };
    Array::from_fn(array.ty().clone(), next).unwrap()
}

fn check_batching(seed: u64, program: &Program, arguments: &[Array]) {
    let (mut dice, size) = (Dice(seed), [2, 3, 3, 1, 2, 3, 0][seed as usize % 7]);
    let mapped = Vec::from_iter(arguments.iter().map(|_| dice.unit() < 0.6));
    let of_example = |number| {
        Vec::from_iter(
            arguments.iter().zip(&mapped).map(|(x, &mapped)| if mapped { example(x, number) } else { x.clone() }),
        )
    };
    let examples = Vec::from_iter((0..size).map(of_example));
    let stack = |at: usize| {
        let ty = arguments[at].ty().with_shape([&[size], &arguments[at].shape()[..]].concat());
        Array::from_fn(ty, |index| examples[index[0]][at].get(&index[1..])).unwrap()
    };
    let inputs =
        Vec::from_iter((0..arguments.len()).map(|at| if mapped[at] { stack(at) } else { arguments[at].clone() }));

    let (batched, outputs) = batch(program, size, &mapped);
    batched.verify().unwrap();
    let results = interpret(&batched, &inputs).unwrap();
    for (number, example) in examples.iter().enumerate() {
        for (at, expected) in interpret(program, example).unwrap().iter().enumerate() {
            let leading: &[usize] = if outputs[at] { &[number] } else { &[] };
            assert_eq!(results[at].shape()[leading.len()..], expected.shape()[..], "seed {seed}");
            let agrees = expected
                .shape()
                .indices()
                .all(|index| same(results[at].get(&[leading, &index].concat()), expected.get(&index)));
            assert!(
                agrees,
                "seed {seed}: output {at} of example {number}, mapping {mapped:?} of\n{program}\n{batched}"
            );
        }
    }
}

#[test]
fn batching_agrees_with_a_loop() {
    cases(Options::default().dtypes).for_each(|(seed, program, arguments)| check_batching(seed, &program, &arguments));
}

/// A program on `f64`, at a point away from its kinks, with a direction to move in.
struct Point {
    seed: u64,
    program: Program,
    arguments: Vec<Array>,
    active: Vec<bool>,
    wanted: Vec<bool>,
    tangents: Vec<Array>,
    cotangents: Vec<Array>,
}

impl Point {
    fn new(seed: u64, program: Program, arguments: &[Array]) -> Point {
        let mut dice = Dice(seed);
        let arguments = Vec::from_iter(
            arguments.iter().map(|x| if x.dtype().is_float() { uniform(&mut dice, x.ty()) } else { x.clone() }),
        );
        let mut choose = |ty: &ArrayType| (ty.dtype.is_float() && dice.unit() < 0.85).then(|| uniform(&mut dice, ty));
        let tangents = Vec::from_iter(program.input_types().map(&mut choose));
        let cotangents = Vec::from_iter(program.output_types().map(&mut choose));
        let [active, wanted] = [&tangents, &cotangents].map(|list| list.iter().map(Option::is_some).collect());
        let [tangents, cotangents] = [tangents, cotangents].map(|list| list.into_iter().flatten().collect());
        Point { seed, program, arguments, active, wanted, tangents, cotangents }
    }

    /// The random programs, and then the gradient program of each, which makes the checks of second order.
    fn all() -> impl Iterator<Item = Point> {
        cases(vec![DType::F64]).flat_map(|(seed, program, arguments)| {
            let first = Point::new(seed, program, &arguments);
            let second = first
                .reverse()
                .map(|reverse| Point::new(seed, reverse, &[&first.arguments[..], &first.cotangents].concat()));
            std::iter::once(first).chain(second)
        })
    }

    /// The tangents of the wanted outputs, unless the program has one of the few ops without a rule.
    fn slopes(&self) -> Option<Vec<f64>> {
        let forward = jvp(&self.program, &self.active, &self.wanted);
        let forward =
            forward.inspect_err(|error| assert!(NO_RULE.contains(&&*error.op), "seed {}: {error}", self.seed)).ok()?;
        Some(numbers(
            &interpret(&forward, &[&self.arguments[..], &self.tangents].concat()).unwrap()[self.wanted.len()..],
        ))
    }

    fn reverse(&self) -> Option<Program> {
        let expected = |op: &str| op == "while" || NO_RULE.contains(&op);
        let reverse = vjp(&self.program, &self.active, &self.wanted);
        reverse.inspect_err(|error| assert!(expected(&error.op), "seed {}: {error}", self.seed)).ok()
    }

    fn values_at(&self, step: f64) -> Vec<f64> {
        let mut tangents = self.tangents.iter();
        let moved = self.arguments.iter().zip(&self.active).map(|(x, &active)| {
            let Some(dx) = active.then(|| tangents.next().unwrap()) else { return x.clone() };
            Array::from_fn(x.ty().clone(), |at| Scalar::new(x.get(at).to_f64() + step * dx.get(at).to_f64())).unwrap()
        });
        let results = interpret(&self.program, &Vec::from_iter(moved)).unwrap().into_iter().zip(&self.wanted);
        numbers(&Vec::from_iter(results.filter(|(_, wanted)| **wanted).map(|(result, _)| result)))
    }

    /// Whether a constant is so large that adding it and taking it away again would swallow a small step.
    fn has_huge_constant(&self) -> bool {
        let is_huge =
            |element: Scalar| element.dtype().is_float() && element.to_f64().is_finite() && !is_tame(element.to_f64());
        ops(&self.program).iter().any(|op| matches!(op, Op::Constant(array) if array.elements().any(is_huge)))
    }

    fn has(&self, name: &str) -> bool {
        ops(&self.program).iter().any(|op| op.name() == name)
    }
}

const NO_RULE: [&str; 5] = ["bitcast", "bessel_i1e", "zeta", "polygamma", "select_and_scatter"];

/// Whether a number is far enough from overflow for sums and differences with it to mean something.
fn is_tame(number: f64) -> bool {
    number.abs() < 1e6
}

#[test]
fn forward_mode_agrees_with_finite_differences() {
    const STEP: f64 = 1e-6;
    let mut checked = 0;
    for point in Point::all().filter(|point| !point.has("stop_gradient") && !point.has_huge_constant()) {
        let Some(slopes) = point.slopes() else { continue };
        let [below, at, above] = [-STEP, 0.0, STEP].map(|step| point.values_at(step));
        for (element, &slope) in slopes.iter().enumerate() {
            let (left, right) = ((at[element] - below[element]) / STEP, (above[element] - at[element]) / STEP);
            let tolerance = 1e-4 * (1.0 + left.abs()) + 1e-8 * at[element].abs();
            // An infinite constant may make a NaN of a slope of zero, and a kink has no one slope.
            if is_tame(at[element]) && is_tame(slope) && (left - right).abs() < tolerance {
                let Point { seed, program, .. } = &point;
                assert!(
                    (slope - left).abs() < 2.0 * tolerance,
                    "seed {seed}: {slope}, not {left}, at {element} of\n{program}"
                );
                checked += usize::from(slope != 0.0);
            }
        }
    }
    assert!(checked > 5 * seeds(SEEDS).count(), "only {checked} slopes are not zero");
}

#[test]
fn reverse_mode_is_the_adjoint_of_forward_mode() {
    let mut scans = 0;
    for point in Point::all() {
        let (Some(slopes), Some(reverse)) = (point.slopes(), point.reverse()) else { continue };
        reverse.verify().unwrap();
        for reverse in [rewrite::simplify(&reverse), reverse] {
            let results = interpret(&reverse, &[&point.arguments[..], &point.cotangents].concat()).unwrap();
            let gradient = numbers(&results[point.wanted.len()..]);
            let inner =
                |left: &[f64], right: &[Array]| left.iter().zip(numbers(right)).map(|(a, b)| a * b).sum::<f64>();
            let (forward, backward) = (inner(&slopes, &point.cotangents), inner(&gradient, &point.tangents));
            if slopes.iter().chain(&gradient).all(|&number| is_tame(number)) {
                let Point { seed, program, .. } = &point;
                assert!(
                    (forward - backward).abs() < 1e-8 * (1.0 + forward.abs()),
                    "seed {seed}: {backward}, not {forward}, of\n{program}\n{reverse}"
                );
                scans += usize::from(forward != 0.0 && point.has("scan"));
            }
        }
    }
    assert!(scans > seeds(SEEDS).count() / 10, "only {scans} scans have a gradient");
}

#[test]
fn gradient_programs_can_be_batched() {
    Point::all().for_each(|point| check_batching(point.seed, &point.program, &point.arguments));
}
