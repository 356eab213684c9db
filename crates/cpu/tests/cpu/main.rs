//! Holds generated code against the reference interpreter, on every back end that runs here.

#[cfg(unix)]
mod block_dots;
mod complex_products;
mod edge_values;
mod errands;
mod fourier;
#[cfg(unix)]
mod guarded;
mod in_place;
#[cfg(unix)]
mod long_reductions;
mod loop_invariants;
mod maths;
mod narrow;
mod narrow_dtypes;
#[cfg(unix)]
mod ordered_folds;
mod pages;
#[cfg(unix)]
mod placement;
#[cfg(unix)]
mod random_programs;
mod register_tiles;
mod routines;
mod run_time_extents;
mod schedules;
mod shared_weights;
mod short_loops;
mod small_matrices;
mod sorts;
#[cfg(unix)]
mod strides;
mod symmetry;
mod vast_arrays;

use einloom_core::Array;
use einloom_graph::{Builder, Op};
use einloom_runtime::Executable;

/// The result of `op` on each back end, by its name.
fn run(op: Op, operands: &[Array]) -> Vec<(&'static str, Array)> {
    let mut builder = Builder::new();
    let inputs: Vec<_> = operands.iter().map(|operand| builder.input(operand.ty().clone())).collect();
    let output = builder.apply(op, &inputs).unwrap();
    let program = builder.finish(&[output]);
    let result = |backend| Executable::new(&program, &[], Some(backend)).unwrap().run(&mut operands.to_vec(), 1);
    einloom_cpu::backends().into_iter().map(|(name, backend)| (name, result(backend).unwrap().remove(0))).collect()
}

#[test]
fn the_portable_tier_runs_wherever_it_is_built() {
    let built = cfg!(any(target_arch = "aarch64", all(target_arch = "x86_64", feature = "portable")));
    assert_eq!(einloom_cpu::backends().iter().any(|&(name, _)| name == "portable"), built);
}
