//! A guard against a loaded value cuts a loop short, with one kernel for every length.
#![allow(unsafe_code)]

use einloom_core::{DType, Scalar};
use einloom_graph::Binary;
use einloom_loops::{
    Access, Accumulator, ArrayId, Assignment, Index, Kernel, Loop, LoopId, LoopKind, Node, NodeId, Order, Place, Role,
    Tree, Update, Variable, Write,
};

const CAPACITY: usize = 48;

/// From a length, it copies that many numbers and gives their sum, `step` at a time in the given role.
fn copy_and_sum(role: Role) -> Kernel {
    let (step, kind) = (role.step(), LoopKind::Reduction);
    let position = Index::from(LoopId(0)) * step as i64 + LoopId(1);
    let cell =
        |array, position: &Index| Access { array: ArrayId(array), indices: vec![position.clone()], guards: vec![] };
    let length = Variable::Loaded { node: NodeId(0), limit: CAPACITY as i64 };
    let nest = Assignment {
        loops: vec![Loop { extent: CAPACITY / step, kind, role: Role::Serial }, Loop { extent: step, kind, role }],
        guards: vec![Index::from(length) - position.clone() - 1],
        nodes: [
            Node::Load(cell(0, &0.into())),
            Node::Load(cell(1, &position)),
            Node::Constant(Scalar::new(0)),
            Node::Reduced(0),
        ]
        .map(|node| (node, DType::I32))
        .into(),
        accumulators: vec![Accumulator {
            initial: NodeId(2),
            update: Update::Fold(Binary::Add, NodeId(1)),
            order: Order::Any,
            precision: Default::default(),
        }],
        writes: vec![
            Write { target: cell(2, &position), value: NodeId(1) },
            Write { target: cell(3, &0.into()), value: NodeId(3) },
        ],
        ..Assignment::default()
    };
    let places = (0..4).map(Place::Argument).collect();
    Kernel { grid: vec![], places, scratch_bytes: 0, body: vec![Tree::Leaf(nest)] }
}

#[test]
fn only_the_first_cells_are_touched() {
    let roles = [Role::Serial, Role::Unrolled(3), Role::Vector(8), Role::Vector(16)];
    for ((name, backend), role) in einloom_cpu::backends().into_iter().flat_map(|each| roles.map(|role| (each, role))) {
        let code = backend.compile(&copy_and_sum(role)).unwrap();
        for length in -2..=CAPACITY as i32 + 2 {
            let mut arrays = [vec![length], (1..=CAPACITY as i32).collect(), vec![-1; CAPACITY], vec![-1]];
            let pointers = arrays.each_mut().map(|array| array.as_mut_ptr().cast());
            // SAFETY: the arrays have the sizes that the kernel's loops reach, and it has no grid and no scratch.
            unsafe { code.run(&pointers, &[], std::ptr::null_mut()) };
            let taken = length.clamp(0, CAPACITY as i32);
            let copied = Vec::from_iter((1..=CAPACITY as i32).map(|n| if n <= taken { n } else { -1 }));
            assert_eq!(
                (&arrays[2], arrays[3][0]),
                (&copied, taken * (taken + 1) / 2),
                "{role:?} up to {length} on {name}"
            );
        }
    }
}

#[test]
fn a_guard_without_loops_decides_for_the_whole_nest() {
    let mut kernel = copy_and_sum(Role::Vector(8));
    let Tree::Leaf(nest) = &mut kernel.body[0] else { unreachable!() };
    nest.guards = vec![Index::from(Variable::Loaded { node: NodeId(0), limit: 1 }) - 1];
    for (name, backend) in einloom_cpu::backends() {
        let code = backend.compile(&kernel).unwrap();
        for (flag, sum) in [(0, -1), (1, CAPACITY as i32)] {
            let mut arrays = [vec![flag], vec![1; CAPACITY], vec![0; CAPACITY], vec![-1]];
            let pointers = arrays.each_mut().map(|array| array.as_mut_ptr().cast());
            // SAFETY: the arrays have the sizes that the kernel's loops reach, and it has no grid and no scratch.
            unsafe { code.run(&pointers, &[], std::ptr::null_mut()) };
            assert_eq!((&arrays[2], arrays[3][0]), (&vec![flag; CAPACITY], sum), "on {name}");
        }
    }
}
