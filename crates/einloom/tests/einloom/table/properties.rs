//! What must hold of every row.

use einloom::prelude::*;
use einloom::primitive::{Binary, Op, Unary};
use einloom::{Complex64, settings};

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
        Tensor::concatenate(&Vec::from_iter(flat), 0)
    });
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
