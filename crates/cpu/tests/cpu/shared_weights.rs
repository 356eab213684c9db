//! Programs share what their preludes make of the same weights, and never what is out of date.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use einloom_core::{Array, ArrayType, Axes, DType, Memory, Scalar, Storage};
use einloom_graph::{Builder, Dot, Op, Program, Unary};
use einloom_runtime::{Backend, Decisions, Executable, Tuning};

const INPUTS: usize = 256;
const OUTPUTS: usize = 384;
const WEIGHT_BYTES: usize = 4 * INPUTS * OUTPUTS;

/// Small whole numbers, whose sums are exact in any order.
fn matrix(rows: usize, seed: usize) -> Array {
    let cell = |cell: usize| ((cell * 7 + cell / INPUTS + seed) % 11) as f32 - 5.0;
    Array::from_slice([rows, INPUTS], &Vec::from_iter((0..rows * INPUTS).map(cell))).unwrap()
}

/// `x @ function(weights).T`
fn layer(rows: usize, function: Option<Unary>) -> Program {
    let mut builder = Builder::new();
    let [x, weights] = [rows, OUTPUTS].map(|rows| builder.input(ArrayType::new(DType::F32, [rows, INPUTS])));
    let weights = function.map_or(weights, |function| builder.apply(Op::Unary(function), &[weights]).unwrap());
    let product = builder.apply(Op::Dot(Dot::new(Axes::new(), [(1, 1)][..].into())), &[x, weights]).unwrap();
    builder.finish(&[product])
}

fn compiled(program: &Program, weights: &Array, backend: &dyn Backend) -> Executable {
    let memory = &Decisions::default();
    let tuning = Tuning { forced: Some(0), memory, cache_dir: None, tune: false, isa: String::new(), threads: 2 };
    Executable::tuned(program, &[], std::slice::from_ref(weights), Some(backend), &tuning).unwrap()
}

/// Compiles a layer with enough rows to pack its weights, and holds it against one that reads them on each call.
fn checked(function: Option<Unary>, weights: &Array, backend: &dyn Backend) -> Executable {
    let (program, mut arguments) = (layer(64, function), [matrix(64, 3), weights.clone()]);
    let executable = compiled(&program, weights, backend);
    let expected = Executable::new(&program, &[], Some(backend)).unwrap().run(&mut arguments, 1).unwrap();
    assert!(executable.run(&mut arguments, 2).unwrap() == expected);
    executable
}

#[test]
fn all_lengths_share_one_packed_copy_while_any_holds_it() {
    for (name, backend) in einloom_cpu::backends() {
        let weights = matrix(OUTPUTS, 0);
        let compile = |rows| compiled(&layer(rows, None), &weights, backend);
        let has_own_copy = |executable: &Executable| executable.footprint() >= WEIGHT_BYTES;
        let mut programs = Vec::from([64, 2, 3, 5, 7, 12, 16, 28, 33, 50, 128, 300].map(compile));
        assert!(has_own_copy(&programs.remove(0)) && !programs.iter().any(has_own_copy), "{name}");
        assert!(!has_own_copy(&compile(64)), "{name}");
        programs.clear();
        assert!(weights.is_unique() && has_own_copy(&compile(64)), "{name}");
    }
}

#[test]
fn other_weights_and_other_work_get_results_of_their_own() {
    let Some(&(_, backend)) = einloom_cpu::backends().first() else { return };
    let mut weights = matrix(OUTPUTS, 0);
    let _held = [None, Some(Unary::Abs), Some(Unary::Neg)].map(|function| checked(function, &weights, backend));
    weights.set(&[0, 0], Scalar::zero(DType::F32)).unwrap();
    let _changed = checked(None, &weights, backend);
    // The allocator would put each where the last one was, if that were freed.
    let _others = [1, 2, 3].map(|seed| checked(None, &matrix(OUTPUTS, seed), backend));
}

/// Stands for memory that its owner rewrites between programs.
struct Versions([Array; 2], Arc<AtomicUsize>);

impl Memory for Versions {
    fn bytes(&self) -> &[u8] {
        self.0[self.1.load(Relaxed)].storage().bytes().unwrap()
    }
}

#[test]
fn lent_weights_are_shared_only_while_they_stay_the_same() {
    let Some(&(_, backend)) = einloom_cpu::backends().first() else { return };
    let (versions, current) = ([0, 1].map(|seed| matrix(OUTPUTS, seed)), Arc::new(AtomicUsize::new(0)));
    let ty = versions[0].ty().clone();
    let weights = Array::from_storage(ty, Storage::lent(Box::new(Versions(versions, current.clone()))));
    let [first, second] = [(); 2].map(|()| checked(None, &weights, backend));
    current.store(1, Relaxed);
    let third = checked(None, &weights, backend);
    assert_eq!([first, second, third].map(|program| program.footprint() >= WEIGHT_BYTES), [true, false, true]);
}
