//! What must hold of every row.

use std::panic::{AssertUnwindSafe, catch_unwind};

use einloom::prelude::*;
use einloom::primitive::{Binary, Op, Unary};
use einloom::settings::{self, Settings};
use einloom::{Complex64, Stage};

use super::Row;
use super::fixture::Case;
use crate::checks::{on_each_device, on_reference};
use crate::finite_differences::{Dice, apply, check_derivatives};

/// The results are the fixture's, lazily and jitted, on each device.
pub fn values(row: &Row, case: &Case) {
    on_each_device(|| {
        assert_agree(row, &(row.function)(&case.inputs), &case.outputs);
        if row.traceable {
            let jitted = jit(|inputs: &Vec<Tensor>| (row.function)(inputs));
            assert_agree(row, &jitted.call(&case.inputs).unwrap(), &case.outputs);
        }
    });
}

/// Derivatives match finite differences. A complex number counts as its two parts, so no convention is involved.
pub fn derivatives(row: &Row, case: &Case) {
    let varies = |x: &&Tensor| x.dtype().real() == DType::F64;
    let variables = Vec::from_iter(case.inputs.iter().filter(varies).flat_map(parts));
    if !row.smooth || variables.is_empty() || !case.outputs.iter().any(|output| varies(&output)) {
        return;
    }
    check_derivatives(row.name, &mut Dice(0), variables, |variables| {
        let mut variables = variables.iter().cloned();
        let mut next = || variables.next().unwrap();
        let operand = |input: &Tensor| match input.dtype() {
            DType::F64 => next(),
            DType::C128 => apply(&Op::Binary(Binary::Complex), &[next(), next()]),
            _ => input.clone(),
        };
        let results = (row.function)(&Vec::from_iter(case.inputs.iter().map(operand)));
        let flat = results.iter().filter(varies).flat_map(parts).map(|part| part.flatten(0));
        Tensor::concatenate(Vec::from_iter(flat), 0)
    });
}

/// `vmap` gives what a loop does: over the last axis of all operands on each device, and over the first of each alone.
pub fn mapping(row: &Row, case: &Case) {
    let arity = case.inputs.len();
    let compare = |mapped: &[usize], axis: isize| {
        let function = |given: &Vec<Tensor>| {
            let mut operands = case.inputs.clone();
            mapped.iter().zip(given).for_each(|(&position, operand)| operands[position] = operand.clone());
            (row.function)(&operands)
        };
        let (batches, expected) = on_reference(|| {
            let examples = VARIATIONS.map(|vary| Vec::from_iter(mapped.iter().map(|&at| vary(&case.inputs[at]))));
            (stacked(&examples, axis), stacked(&examples.each_ref().map(function), 0))
        });
        assert_agree(row, &jit(vmap_along(function, axis, 0)).call(&batches).unwrap(), &expected);
    };
    if row.traceable && arity > 0 {
        on_each_device(|| compare(&Vec::from_iter(0..arity), -1));
        on_reference(|| (0..arity).for_each(|position| compare(&[position], 0)));
    }
}

/// No line of the library is blamed: not for operands that do not suit, and not for a NaN in the checked mode.
pub fn blame(row: &Row, case: &Case) {
    let in_library = |text: &str| text.contains(&format!("at crates{0}einloom{0}src", std::path::MAIN_SEPARATOR));
    for (position, distort) in (0..case.inputs.len()).flat_map(|position| DISTORTIONS.map(|how| (position, how))) {
        let mut operands = case.inputs.clone();
        operands[position] = distort(&operands[position]);
        if let Err(payload) = catch_unwind(AssertUnwindSafe(|| on_reference(|| (row.function)(&operands)))) {
            let message = payload.downcast::<String>().expect("misuse has a formatted message");
            let is_row_unwrapping = message.starts_with("called `Result::unwrap()`");
            assert!(is_row_unwrapping || message.contains("\n  at ") && !in_library(&message), "{operands:?}");
        }
    }
    if row.traceable {
        let describe = || jit(|inputs: &Vec<Tensor>| (row.function)(inputs)).describe(&case.inputs, Stage::Graph);
        let program = on_reference(|| Settings::new().check(true).scope(describe)).unwrap();
        assert_eq!(program.lines().find(|line| line.contains("Nan") && in_library(line)), None, "{}", row.name);
    }
}

/// Ways to make an operand that an op may refuse.
const DISTORTIONS: [fn(&Tensor) -> Tensor; 6] = [
    |x| x.cast(DType::Bool),
    |x| x.cast(DType::U64),
    |x| x.cast(DType::C64),
    |x| Tensor::zeros([], x.dtype()),
    |x| Tensor::zeros(vec![0; x.rank()], x.dtype()),
    |x| Tensor::zeros([&[5], &x.shape()[..]].concat(), x.dtype()),
];

/// Ways to make other examples from an operand. They keep indices in range, and matrices positive definite.
const VARIATIONS: [fn(&Tensor) -> Tensor; 3] = [
    Tensor::clone,
    |x| x.flip(..),
    |x| if x.dtype().real().is_float() { x * 0.75 } else { x.flatten(0).roll(1, 0).reshape(x.shape()) },
];

/// The examples' first tensors stacked, then their second ones, and so on.
fn stacked(examples: &[Vec<Tensor>], axis: isize) -> Vec<Tensor> {
    let stack = |at: usize| Tensor::stack(examples.iter().map(|example| &example[at]), axis);
    let stacks = Vec::from_iter((0..examples[0].len()).map(stack));
    stacks.evaluate_all().unwrap();
    stacks
}

fn parts(x: &Tensor) -> Vec<Tensor> {
    let part = |part| apply(&Op::Unary(part), std::slice::from_ref(x));
    if x.dtype().is_complex() { vec![part(Unary::Real), part(Unary::Imag)] } else { vec![x.clone()] }
}

fn assert_agree(row: &Row, found: &[Tensor], expected: &[Tensor]) {
    let context = format!("{} on {}", row.name, settings::device().unwrap());
    let types = |tensors: &[Tensor]| Vec::from_iter(tensors.iter().map(|tensor| tensor.ty().clone()));
    assert_eq!(types(found), types(expected), "{context}");
    found.to_vec().evaluate_all().unwrap();
    for (found, expected) in found.iter().zip(expected) {
        let tolerance = match expected.dtype().real() {
            DType::F64 => 1e-12,
            DType::F32 => 1e-6,
            DType::F16 => 1e-3,
            DType::BF16 => 8e-3,
            _ => {
                let [found, expected] = [found, expected].map(|x| on_reference(|| x.cast(DType::I64).to_vec::<i64>()));
                assert_eq!(found, expected, "{context}");
                continue;
            }
        };
        let close = |a: f64, b: f64| match b {
            _ if b.is_nan() => a.is_nan(),
            _ if b.is_infinite() || (row.strict && b == 0.0) => a.to_bits() == b.to_bits(),
            _ => (a - b).abs() <= tolerance * if row.strict { b.abs() } else { b.abs().max(1.0) },
        };
        let read = |x: &Tensor| on_reference(|| x.cast(DType::C128).to_vec::<Complex64>()).unwrap();
        for (index, (a, b)) in read(found).into_iter().zip(read(expected)).enumerate() {
            assert!(close(a.re, b.re) && close(a.im, b.im), "{context}: element {index} is {a:?}, not {b:?}");
        }
    }
}
