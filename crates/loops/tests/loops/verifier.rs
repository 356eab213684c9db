//! The verifier refuses each kind of unsafe kernel, and agrees with brute force on small ones.

use std::collections::BTreeMap;

use einloom_core::{ArrayType, DType, Scalar, Shape};
use einloom_graph::Binary;
use einloom_loops::{
    Access, Accumulator, ArrayId, Assignment, Count, Index, Kernel, Launch, Location, Loop, LoopId, LoopKind, Node,
    NodeId, Order, Place, Plan, Processor, Role, Shortcut, Step, Swap, Tree, Turns, Update, Variable, Work, Write,
};
use einloom_testing::{Dice, seeds};

/// `Σ step * counter + offset`, over the first loops.
fn index(steps: &[i64], offset: i64) -> Index {
    steps.iter().enumerate().fold(offset.into(), |sum, (id, &step)| sum + Index::from(LoopId(id)) * step)
}

/// The first node, clamped.
fn loaded(limit: i64) -> Index {
    Variable::Loaded { node: NodeId(0), limit }.into()
}

/// `a1[to] = a0[from]`, over the loops of a grid and then serial ones.
fn copy(grid: &[usize], serial: &[usize], from: Index, to: Index) -> Assignment {
    let each = |role| move |&extent: &usize| Loop { extent, kind: LoopKind::Independent, role };
    Assignment {
        loops: grid.iter().map(each(Role::Grid)).chain(serial.iter().map(each(Role::Serial))).collect(),
        nodes: vec![(Node::Load(Access::new(ArrayId(0), vec![from])), DType::I32)],
        writes: vec![Write { target: Access::new(ArrayId(1), vec![to]), value: NodeId(0) }],
        ..Assignment::default()
    }
}

fn guarded(nest: Assignment, guards: impl IntoIterator<Item = Index>) -> Assignment {
    Assignment { guards: guards.into_iter().collect(), ..nest }
}

/// The plan that runs a nest on an input and an output of so many cells.
fn plan(nest: Assignment, cells: [usize; 2]) -> Plan {
    let mut plan = Plan::default();
    let arguments =
        Vec::from_iter(cells.into_iter().zip([Location::Input(0), Location::Output(0)]).map(|(cells, at)| {
            let buffer = plan.add_buffer(4 * cells, at);
            plan.add_array(ArrayType::new(DType::I32, [cells]), buffer)
        }));
    let grid = nest.loops.iter().filter(|each| each.role == Role::Grid).map(|each| each.extent).collect();
    let places = vec![Place::Argument(0), Place::Argument(1)];
    let kernel = Kernel { grid, places, scratch_bytes: 0, body: vec![Tree::Leaf(nest)] };
    let launch = Launch { kernel, arguments, useful_threads: 1, cycles: 0.0, work: Work::default() };
    plan.steps.push(Tree::Leaf(Step::Launch(launch)));
    plan
}

fn kernel(plan: &mut Plan) -> &mut Kernel {
    let Tree::Leaf(Step::Launch(launch)) = &mut plan.steps[0] else { unreachable!("it starts with a kernel") };
    &mut launch.kernel
}

fn in_place(mut plan: Plan) -> Plan {
    plan.arrays[1].1 = plan.arrays[0].1;
    plan
}

#[track_caller]
fn accepts(plan: &Plan) {
    plan.verify(Processor::default()).unwrap_or_else(|fault| panic!("{fault}"));
}

#[track_caller]
fn refuses(plan: &Plan, reason: &str) {
    let fault = plan.verify(Processor::default()).expect_err("the plan is unsafe");
    assert!(fault.starts_with(reason), "{fault}");
}

#[test]
fn a_ragged_tile_needs_its_guard() {
    // Rows of 1,000,003 cells, in tiles of 1,024.
    let (length, cells) = (1_000_003, [70 * 1_000_003; 2]);
    let position = index(&[1024, length, 1], 0);
    let tiles = copy(&[977], &[70, 1024], position.clone(), position);
    let up_to = |last: i64| index(&[-1024, 0, -1], last);
    accepts(&plan(guarded(tiles.clone(), [up_to(length - 1)]), cells));

    let one_more = guarded(tiles.clone(), [up_to(length)]);
    refuses(&plan(one_more.clone(), cells), "the load of a0[1024*i0 + 1000003*i1 + i2] may be out of bounds");
    refuses(&plan(one_more, cells.map(|it| it + 1)), "the store to a1[1024*i0 + 1000003*i1 + i2] may meet the store");
    let shortcuts = vec![Shortcut { guard: up_to(length - 1), cuts: LoopKind::Independent, obligatory: true }];
    refuses(&plan(Assignment { shortcuts, ..tiles }, cells), "the load of a0");
}

#[test]
fn only_the_guards_that_generated_code_honours_protect() {
    // The load may move out of `i1`.
    let nest = guarded(copy(&[], &[8, 2], index(&[1], 0), 0.into()), [index(&[-1, -1], 4)]);
    refuses(&plan(nest, [5, 1]), "the load of a0[i0] may be out of bounds");

    // A bound is loaded before it can bound anything.
    let nest = guarded(copy(&[], &[8], index(&[1], 0), 0.into()), [loaded(4) - LoopId(0)]);
    refuses(&plan(nest, [5, 1]), "the load of a0[i0] may be out of bounds");

    // A store heeds the guards of its nest alone.
    let mut nest = copy(&[], &[8], 0.into(), index(&[1], 0));
    nest.writes[0].target.guards.push(index(&[-1], 4));
    refuses(&plan(nest, [1, 5]), "the store to a1[i0] if -i0 + 4 >= 0 may be out of bounds");

    // A fold with no terms left is still stored.
    let mut nest = guarded(copy(&[], &[8, 3], 0.into(), index(&[1], 0)), [index(&[-1, -1], 4)]);
    nest.loops[1].kind = LoopKind::Reduction;
    nest.accumulators.push(Accumulator {
        initial: NodeId(0),
        update: Update::Fold(Binary::Add, NodeId(0)),
        order: Order::Any,
        precision: Default::default(),
    });
    refuses(&plan(nest, [1, 5]), "the store to a1[i0] may be out of bounds");
}

#[test]
fn a_kernel_in_place_reads_only_its_own_tiles() {
    let shifted = |shift| plan(copy(&[4], &[16], index(&[16, 1], shift), index(&[16, 1], 0)), [65, 65]);
    accepts(&shifted(1));
    accepts(&in_place(shifted(0)));
    refuses(&in_place(shifted(1)), "the store to a1[16*i0 + i1] may meet the load of a0[16*i0 + i1 + 1] in another");

    // The same positions are other bytes in another dtype.
    let mut narrow = copy(&[4], &[16], index(&[16, 1], 0), index(&[16, 1], 0));
    narrow.nodes.push((Node::Convert(NodeId(0)), DType::I8));
    narrow.writes[0].value = NodeId(1);
    refuses(&in_place(plan(narrow, [64, 64])), "the store to a1[16*i0 + i1] may meet the load");
}

#[test]
fn tasks_share_a_scatter_by_its_window_or_by_its_destination() {
    let window = |start| plan(copy(&[4], &[16], start, loaded(100) + index(&[16, 1], 0)), [16, 164]);
    accepts(&window(0.into()));
    refuses(&window(index(&[1], 0)), "the store to a1[16*i0 + i1 + clamp(%0, 100)] may meet");

    // Windows of three rows of 500, among 64,000 rows.
    let row = loaded(63_997) + LoopId(2);
    let scatter = copy(&[64], &[9000, 3, 500], index(&[0, 1], 0), row.clone() * 500 + LoopId(3));
    let owning = |rows| guarded(scatter.clone(), (row.clone() - index(&[1000], 0)).within(rows));
    accepts(&plan(owning(1000), [9000, 64_000 * 500]));
    refuses(&plan(owning(1001), [9000, 64_000 * 500]), "the store to a1[500*i2 + i3 + 500*clamp(%0, 63997)] may meet");
}

#[test]
fn arrays_lie_inside_their_places_and_apart() {
    let placed = |place: [Place; 2]| {
        let mut plan = plan(copy(&[], &[3], index(&[1], 0), index(&[1], 0)), [3, 3]);
        (kernel(&mut plan).places, kernel(&mut plan).scratch_bytes) = (place.to_vec(), 24);
        plan
    };
    let scratch = |offset, bytes| Place::Scratch { offset, bytes };
    accepts(&placed([scratch(0, 12), scratch(12, 12)]));
    refuses(&placed([scratch(0, 12), scratch(12, 8)]), "the store to a1[i0] may be out of bounds");
    refuses(&placed([scratch(0, 12), scratch(8, 12)]), "a0 and a1 overlap in scratch");
    refuses(&placed([scratch(0, 12), scratch(16, 12)]), "a1 reaches past the end of scratch");
    refuses(&placed([Place::Registers(3), scratch(0, 12)]), "the load of a0[i0] may be out of bounds");
    refuses(&placed([Place::Temporary(0), scratch(0, 12)]), "a0 may be read past its end");

    let located = |location: Location| {
        let mut plan = Plan { arena_bytes: 24, ..placed([Place::Temporary(0), Place::Argument(1)]) };
        (plan.buffers[0].location, plan.buffers[1].location) = (Location::Arena(0), location);
        plan
    };
    accepts(&located(Location::Arena(12)));
    refuses(&located(Location::Arena(8)), "a0 and a1 overlap in the arena");
    refuses(&located(Location::Arena(16)), "a1 reaches past the end of the arena");
    refuses(&located(Location::Constant(Scalar::new(0).into())), "the store to a1[i0] changes a constant");

    let mut swapping = located(Location::Output(0));
    accepts(&swapping);
    let (counter, swaps) = (ArrayId(0), vec![Swap { carry: ArrayId(1), spare: ArrayId(0) }]);
    let turns = Turns::Counted(Count { turns: 2, counter, first: 0 });
    swapping.steps = vec![Tree::Loop { turns, body: swapping.steps, swaps }];
    refuses(&swapping, "a0 may be read past its end");
}

#[test]
fn counters_follow_the_grid_and_the_turns() {
    let repeated = |turns, to| {
        let mut nest = copy(&[2], &[5], 0.into(), to);
        nest.loops[1].role = Role::Turn(0);
        let mut plan = plan(nest, [1, 10]);
        let (turns, kernel) = (Turns::Counted(Count { turns, counter: ArrayId(0), first: 0 }), kernel(&mut plan));
        kernel.body = vec![Tree::Loop { turns, body: kernel.body.clone(), swaps: Vec::new() }];
        plan
    };
    accepts(&repeated(5, index(&[1, 2], 0)));
    refuses(&repeated(6, index(&[1, 2], 0)), "i1 may run past its extent");
    // Tasks do not keep step with one another.
    refuses(&repeated(5, index(&[1, 1], 0)), "the store to a1[i0 + i1] may meet");

    let mut everywhere = plan(copy(&[], &[], 0.into(), 0.into()), [1, 1]);
    kernel(&mut everywhere).grid = vec![2];
    refuses(&everywhere, "the store to a1[0] may meet the store to a1[0] in another task");
}

#[test]
fn small_kernels_are_refused_exactly_if_some_point_is_at_fault() {
    let mut verdicts = [0; 3];
    for seed in seeds(3000) {
        let mut dice = Dice(seed);
        let extents: Shape = (0..dice.within(2..=5)).map(|_| dice.within(2..=5)).collect();
        let mut draw = |steps: &[i64], offsets| {
            let steps = Vec::from_iter(extents.iter().map(|_| dice.pick(steps) * dice.pick(&[1, 1, 1, -1])));
            index(&steps, dice.signed(offsets) as i64)
        };
        let to = draw(&[0, 1, 1, 2, 3, 4, 5, 7, 12, 16, 20, 45, 60], 0..=90);
        let guards = Vec::from_iter((0..seed % 5).map(|_| draw(&[0, 0, 1, 1, 2, 3, 4, 7], -8..=6)));
        let (grid, serial) = extents.split_at(dice.within(1..=2));

        let (mut owners, mut is_shared) = (BTreeMap::new(), false);
        for point in extents.indices() {
            let at = |it: &Index| it.offset + it.loop_terms().map(|(id, step)| step * point[id.0] as i64).sum::<i64>();
            if guards.iter().all(|guard| at(guard) >= 0) {
                let task = point[..grid.len()].to_vec();
                is_shared |= owners.insert(at(&to), task.clone()).is_some_and(|earlier| earlier != task);
            }
        }
        // The array ends just before the last cell that is written, or just after.
        let last = owners.keys().next_back().map_or(0, |&last| last.max(0) as usize);
        let cells = last + usize::from(!dice.one_in(4));
        let plan = plan(guarded(copy(grid, serial, 0.into(), to), guards), [1, cells]);
        let escapes = owners.keys().any(|position| !(0..cells as i64).contains(position));
        let (verdict, expected) =
            (plan.verify(Processor::default()), if escapes { 0 } else { 2 - usize::from(is_shared) });
        let found = verdict.as_ref().err().map_or(2, |fault| usize::from(fault.contains("in another task")));
        assert_eq!(found, expected, "seed {seed} gives {verdict:?} for\n{plan}");
        verdicts[expected] += 1;
    }
    assert!(verdicts.iter().all(|&count| count > 100), "some verdict is too rare: {verdicts:?}");
}
