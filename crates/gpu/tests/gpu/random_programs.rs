//! Seeded random programs give the same values on a GPU as interpreted.
//!
//! `EINLOOM_TEST_SEEDS=START..END` runs other seeds than the quick slice.

use std::panic::{AssertUnwindSafe, catch_unwind};

use einloom_core::DType;
use einloom_gpu::Gpu;
use einloom_graph::{Binary, Op, Unary};
use einloom_runtime::{Accelerator, Alias};
use einloom_testing::{Family, Options, seeds};

use crate::latitude::is_loose;
use crate::refitted::{cramped, plain, wide};

/// Every other program computes its results in its arguments' buffers.
fn check(gpu: &Gpu, mut options: Options, quick: u64) {
    options.dtypes.retain(|dtype| gpu.description().dtypes.contains(dtype));
    // Where these cancel, only the interpreter's own code is within a few ULP of it. They have tests of their own.
    options.left_out.extend([Unary::Lgamma, Unary::Digamma, Unary::BesselI1e].map(Op::Unary));
    options.left_out.extend([Binary::Zeta, Binary::Polygamma].map(Op::Binary));
    if is_loose() {
        // What it may get wrong has tests of its own too. Small integers stay clear of subnormals.
        options.left_out.extend([Op::Binary(Binary::Div), Op::Binary(Binary::NextAfter), Op::Unary(Unary::Sqrt)]);
        options.families.retain(|&family| family != Family::Transcendental);
        options.tame = true;
    }
    let failures = seeds(quick).filter(|&seed| {
        let case = options.case(seed);
        let aliases = case.donations().filter(|_| seed % 2 == 1).map(|(input, output)| Alias { input, output });
        let aliases = Vec::from_iter(aliases);
        let run = || {
            let executable = gpu.compile(&case.program, &aliases, None).unwrap();
            let results = executable.run(&mut case.arguments.clone(), 1).unwrap();
            case.check(&results).unwrap_or_else(|mismatch| panic!("{mismatch}"));
        };
        catch_unwind(AssertUnwindSafe(run)).is_err()
    });
    assert_eq!(Vec::from_iter(failures), [0; 0], "these seeds fail");
}

#[test]
fn small_programs_of_every_op() {
    check(&plain(), Options::default(), 150);
}

#[test]
fn elementwise_ops_in_every_dtype() {
    let families = vec![Family::Elementwise, Family::Elementwise, Family::Transcendental];
    check(&plain(), Options { families, dtypes: DType::NATIVE.to_vec(), max_elements: 100, ..Options::default() }, 80);
}

#[test]
fn every_op_on_narrow_integers() {
    let dtypes = vec![DType::I2, DType::U2, DType::I4, DType::U4, DType::U8, DType::I32, DType::F32];
    check(&plain(), Options { dtypes, ..Options::default() }, 30);
}

#[test]
fn programs_that_a_small_device_cuts_into_chunks_and_passes() {
    check(&cramped(), Options { max_elements: 5000, max_steps: 8, ..Options::default() }, 80);
}

#[test]
fn masked_products_and_folds() {
    use Family::*;
    let (families, dtypes) = (vec![Mask, Mask, Reduction, Reduction, Dot], vec![DType::F32]);
    let large = Options { large_matrices: true, max_elements: 320 * 320, max_steps: 6, ..Options::default() };
    check(&wide(), Options { families, dtypes, tame: true, ..large }, 10);
}

#[test]
fn short_cuts_on_extreme_data() {
    check(&wide(), Options { families: vec![Family::Extreme], max_steps: 1, ..Options::default() }, 20);
}

#[test]
fn programs_large_enough_for_blocks_and_many_workgroups() {
    check(&wide(), Options { max_elements: 100_000, max_steps: 6, ..Options::default() }, 20);
}
