//! Seeded random programs give the same values compiled as interpreted.
//!
//! `EINLOOM_TEST_SEEDS=START..END` runs other seeds than the quick slice.

use std::ops::Range;

use einloom_graph::random::{Case, Family, Options};
use einloom_runtime::{Alias, Executable};

fn seeds(quick: u64) -> Range<u64> {
    let Ok(range) = std::env::var("EINLOOM_TEST_SEEDS") else { return 0..quick };
    let (start, end) = range.split_once("..").expect("the seeds are START..END");
    start.parse().unwrap()..end.parse().unwrap()
}

/// Pairs each output with the first argument of its type that is still free.
fn aliases(case: &Case) -> Vec<Alias> {
    let mut free: Vec<_> = case.program.input_types().map(Some).collect();
    let pair = |(output, ty)| {
        let input = free.iter().position(|&other| other == Some(ty))?;
        free[input] = None;
        Some(Alias { input, output })
    };
    case.program.output_types().enumerate().filter_map(pair).collect()
}

fn check(options: &Options, quick: u64) {
    let Some(backend) = einloom_cpu::avx2() else { return };
    for seed in seeds(quick) {
        let case = options.case(seed);
        let run = |aliases: &[Alias], threads| {
            let executable = Executable::new(&case.program, aliases, Some(backend)).unwrap();
            executable.run(&mut case.arguments.clone(), threads).unwrap()
        };
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| (run(&[], 1), run(&aliases(&case), 2))));
        let (alone, in_place) = outcome.unwrap_or_else(|_| panic!("seed {seed} did not run:\n{}", case.program));
        case.check(&alone).and_then(|()| case.check(&in_place)).unwrap_or_else(|mismatch| panic!("{mismatch}"));
    }
}

#[test]
fn small_programs_of_every_op() {
    check(&Options::default(), 600);
}

#[test]
fn elementwise_ops_in_every_dtype() {
    let families = vec![Family::Elementwise, Family::Elementwise, Family::Transcendental];
    check(
        &Options { families, dtypes: einloom_core::DType::ALL.to_vec(), max_elements: 100, ..Options::default() },
        400,
    );
}

#[test]
fn programs_large_enough_for_tiles_and_threads() {
    check(&Options { max_elements: 200_000, max_steps: 8, ..Options::default() }, 20);
}
