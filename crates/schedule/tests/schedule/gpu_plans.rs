//! A GPU's plans are safe, which takes no device to show.

use einloom_loops::{Alias, Processor};
use einloom_schedule::gpu::Limits;
use einloom_schedule::{assignments, gpu_plan};
use einloom_testing::{Family, Options, seeds};

const WIDE: Limits = Limits {
    threads: 256,
    subgroup: 32,
    shared_bytes: 48 << 10,
    arguments: 32,
    workgroups: 512,
    turns: 1 << 20,
    has_library: true,
};
const CRAMPED: Limits = Limits {
    threads: 64,
    subgroup: 1,
    shared_bytes: 4 << 10,
    arguments: 5,
    workgroups: 2,
    turns: 48,
    has_library: false,
};

#[test]
fn random_programs_pass_the_verifier() {
    let usual = Options { max_elements: 5000, max_steps: 8, ..Options::default() };
    let extreme = Options { families: vec![Family::Extreme], max_steps: 1, ..Options::default() };
    for seed in seeds(300) {
        let (options, limits) =
            if seed % 15 == 0 { (&extreme, WIDE) } else { (&usual, [WIDE, CRAMPED][seed as usize % 2]) };
        let processor = Processor::Gpu(limits.arguments);
        let case = options.case(seed);
        let aliases = Vec::from_iter(case.donations().map(|(input, output)| Alias { input, output }));
        let routine = assignments(&case.program, &aliases, 0, processor).unwrap();
        assert_eq!(gpu_plan(routine, &limits).verify(processor), Ok(()), "seed {seed}");
    }
}
