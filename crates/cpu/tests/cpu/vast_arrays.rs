//! Random programs give the same values when even tiny arrays count as vast, and are computed in blocks.

use einloom_graph::rewrite::{Blocking, block_vast_arrays, scan_to_while, simplify};
use einloom_graph::{Op, Program};
use einloom_runtime::Executable;
use einloom_testing::{Family, Options, Transform, seeds};

const QUICK_SEEDS: u64 = 200;

fn loops(program: &Program) -> usize {
    let own = |op: &Op| usize::from(op.is_control()) + op.regions().into_iter().map(|it| loops(it)).sum::<usize>();
    program.instructions().iter().map(|instruction| own(&instruction.op)).sum()
}

fn check(options: &Options) {
    let (mut blocked, mut count) = (0, 0);
    for seed in seeds(QUICK_SEEDS) {
        let case = options.case(seed);
        let blocking = Blocking { short: 2, growth: 1, rows: 2 + seed as usize % 3, fused: 0, ..Blocking::default() };
        let plain = scan_to_while(&simplify(&case.program)).into_owned();
        let program = block_vast_arrays(&plain, &blocking);
        if loops(&program) > loops(&plain) {
            let backend = einloom_cpu::backends().first().map(|&(_, backend)| backend);
            let results = Executable::new(&program, &[], backend).unwrap().run(&mut case.arguments.clone(), 1).unwrap();
            case.check(&results).unwrap_or_else(|mismatch| panic!("{mismatch}\nin blocks:\n{program}"));
            blocked += 1;
        }
        count += 1;
    }
    assert!(20 * blocked >= count, "only {blocked} of {count} were blocked");
}

#[test]
fn blocks_of_every_op() {
    let usual = Options::default();
    let families = [&usual.families[..], &[Family::Reduction; 8], &[Family::Dot; 4]].concat();
    check(&Options { families, ..usual });
}

#[test]
fn blocks_of_gradients() {
    use Family::*;
    let families = vec![Elementwise, View, View, Mask, Dot, Dot, Reduction, Reduction, Indexing, Control];
    let transforms = vec![Transform::Reverse];
    check(&Options { families, transforms, tame: true, max_steps: 8, max_elements: 400, ..Options::default() });
}
