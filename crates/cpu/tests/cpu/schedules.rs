//! Every schedule that a kernel offers gives the bits that the heuristic's does.

use einloom_core::DType;
use einloom_runtime::{Backend, Decisions, Executable, Stage, Tuning, describe};
use einloom_testing::{Case, Options, seeds};

/// Runs each candidate on a different number of threads, and gives how many there were besides the heuristic's.
fn compare_candidates(case: &Case, (isa, backend): (&str, &dyn Backend), seed: u64) -> usize {
    let (program, memory) = (&case.program, &Decisions::default());
    let tuning = |forced| Tuning { forced, memory, cache_dir: None, tune: true, isa: isa.into(), threads: 2 };
    let loops = |forced| describe(program, &[], 0, Some(backend), &tuning(Some(forced)), Stage::Loops).unwrap();
    let run = |forced, threads| {
        let executable = Executable::tuned(program, &[], &[], Some(backend), &tuning(forced)).unwrap();
        executable.run(&mut case.arguments.clone(), threads).unwrap()
    };
    let others = (1..).take_while(|&position| loops(position) != loops(position - 1)).count();
    if others == 0 {
        return 0;
    }
    let expected = run(Some(0), 1);
    for position in 1..=others {
        assert!(
            run(Some(position), position) == expected,
            "candidate {position} of seed {seed} differs on {isa}:\n{program}"
        );
    }
    assert!(run(None, 2) == expected, "tuning changes seed {seed} on {isa}:\n{program}");
    others
}

#[test]
fn every_candidate_gives_the_same_bits() {
    let dtypes = vec![DType::F32, DType::F64, DType::F16, DType::I32];
    let options = Options { dtypes, max_elements: 200_000, max_steps: 6, ..Options::default() };
    for backend in einloom_cpu::backends() {
        let compared: usize = seeds(80).map(|seed| compare_candidates(&options.case(seed), backend, seed)).sum();
        assert!(compared >= 10, "only {compared} candidates were offered on {}", backend.0);
    }
}
