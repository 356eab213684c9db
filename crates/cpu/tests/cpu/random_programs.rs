//! Seeded random programs give the same values compiled as interpreted, on each instruction set that the processor has.
//! Where an x86 lacks AVX-512, a third of them are still compiled for it.
//!
//! `EINLOOM_TEST_SEEDS=START..END` runs other seeds than the quick slice.

use std::panic::{AssertUnwindSafe, catch_unwind};

use einloom_core::DType;
use einloom_graph::random::{Case, Family, Options, seeds};
use einloom_runtime::{Alias, Executable};

fn check(options: &Options, quick: u64) {
    for seed in seeds(quick) {
        let case = options.case(seed);
        let aliases = Vec::from_iter(case.donations().map(|(input, output)| Alias { input, output }));
        for (name, backend) in einloom_cpu::backends() {
            for (aliases, threads) in [(&[][..], 1), (&aliases, 2)] {
                let results = survive(seed, &case, name, || {
                    let executable = Executable::new(&case.program, aliases, Some(backend)).unwrap();
                    executable.run(&mut case.arguments.clone(), threads).unwrap()
                });
                case.check(&results).unwrap_or_else(|mismatch| panic!("on {name}: {mismatch}"));
            }
        }
        #[cfg(target_arch = "x86_64")]
        if einloom_cpu::avx512().is_none() && seed % 3 == 0 {
            let compile = || Executable::new(&case.program, &[], Some(einloom_cpu::avx512_unchecked())).unwrap();
            survive(seed, &case, "avx512", compile);
        }
    }
}

/// Adds the case to any panic in `work`.
fn survive<T>(seed: u64, case: &Case, name: &str, work: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| panic!("seed {seed} failed on {name}:\n{}", case.program))
}

#[cfg(target_arch = "x86_64")]
#[test]
fn avx512_code_runs_only_where_the_processor_has_it() {
    use einloom_core::Array;
    use einloom_graph::{Builder, Op, Unary};

    let mut builder = Builder::new();
    let mut arguments = [Array::from_slice([2], &[4f32, 9.]).unwrap()];
    let input = builder.input(arguments[0].ty().clone());
    let output = builder.apply(Op::Unary(Unary::Sqrt), &[input]).unwrap();
    let executable = Executable::new(&builder.finish(&[output]), &[], Some(einloom_cpu::avx512_unchecked())).unwrap();
    let outcome = catch_unwind(AssertUnwindSafe(|| executable.run(&mut arguments, 1).unwrap()));
    assert_eq!(outcome.is_ok(), einloom_cpu::avx512().is_some());
}

#[test]
fn small_programs_of_every_op() {
    check(&Options::default(), 600);
}

#[test]
fn elementwise_ops_in_every_dtype() {
    let families = vec![Family::Elementwise, Family::Elementwise, Family::Transcendental];
    check(&Options { families, dtypes: DType::ALL.to_vec(), max_elements: 100, ..Options::default() }, 400);
}

#[test]
fn programs_large_enough_for_tiles_and_threads() {
    check(&Options { max_elements: 200_000, max_steps: 8, ..Options::default() }, 20);
}
