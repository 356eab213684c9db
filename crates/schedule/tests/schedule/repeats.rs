//! Repeated layers are planned once, and as each would have been on its own.

use std::cell::Cell;

use einloom_core::{ArrayType, Axes, DType};
use einloom_graph::{Builder, Dot, Op, Program, Unary};
use einloom_loops::{Plan, Processor, Step, Tree};
use einloom_schedule::{Chooser, Machine, Offer, Placer, Target, assignments, cpu_plan};
use einloom_testing::{Options, seeds};

fn plan(program: &Program, chooser: Chooser<'_>, explains: bool) -> Plan {
    let routine = assignments(program, &[], 0, Processor::default()).unwrap();
    cpu_plan(
        routine,
        &Target::new(32, 16, einloom_loops::Products::Halves),
        Placer { machine: &Machine { cores: 4, ..Machine::MODEST }, chooser, explains },
    )
}

fn stack(layers: usize) -> Program {
    let (mut builder, square) = (Builder::new(), ArrayType::new(DType::F32, [512, 512]));
    let inputs = Vec::from_iter((0..=layers).map(|_| builder.input(square.clone())));
    let output = inputs[1..].iter().fold(inputs[0], |x, &weights| {
        let product = builder.apply(Op::Dot(Dot::new(Axes::new(), [(1, 1)][..].into())), &[x, weights]).unwrap();
        builder.apply(Op::Unary(Unary::Tanh), &[product]).unwrap()
    });
    builder.finish(&[output])
}

#[test]
fn more_of_the_same_layers_take_no_more_decisions() {
    let [few, many] = [40, 80].map(|layers| {
        let choices = Cell::new(0);
        let first = |_: &mut Offer<'_>| {
            choices.update(|count| count + 1);
            0
        };
        let plan = plan(&stack(layers), &first, false);
        assert!(choices.get() > 0 && plan.launches().len() > choices.get());
        choices.get()
    });
    assert!(many <= few + 2, "{few} and {many}");
}

#[test]
fn a_remembered_kernel_is_the_one_that_would_be_made() {
    let programs = seeds(40).map(|seed| Options::default().case(seed).program);
    for program in programs.chain([stack(6)]) {
        // Kernels that come with their reasons are made afresh.
        let [remembered, fresh] = [false, true].map(|explains| {
            let plan = plan(&program, &|_| 0, explains);
            Vec::from_iter(Tree::leaves(&plan.steps).filter_map(|step| match step {
                Step::Launch(it) => Some((it.kernel.clone(), it.arguments.clone(), it.work.ops.clone())),
                _ => None,
            }))
        });
        assert!(remembered == fresh, "{program}");
    }
}
