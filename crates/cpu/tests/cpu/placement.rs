//! Plans follow the machine, say why, and never change a bit.

use einloom_core::{Array, ArrayType, DType, Scalar};
use einloom_graph::{Binary, Builder, Comparison, Dot, Op, Program, Unary, ValueId, interpret};
use einloom_runtime::{Decisions, Executable, Stage, Tuning, describe};
use einloom_schedule::Machine;
use einloom_testing::Dice;

use crate::guarded::{Guarded, MACHINES, Side};

/// A program under construction, in `f32`.
#[derive(Default)]
struct Sketch(Builder);

impl Sketch {
    fn input(&mut self, shape: &[usize]) -> ValueId {
        self.0.input(ArrayType::new(DType::F32, shape))
    }

    fn apply(&mut self, op: Op, operands: &[ValueId]) -> ValueId {
        self.0.apply(op, operands).unwrap()
    }

    fn binary(&mut self, function: Binary, x: ValueId, y: ValueId) -> ValueId {
        self.apply(Op::Binary(function), &[x, y])
    }

    fn fold(&mut self, function: Binary, x: ValueId, axes: &[usize]) -> ValueId {
        let (combiner, zero) = (Program::combiner(function, DType::F32), self.0.constant(Scalar::new(0f32)));
        self.apply(Op::Reduce { axes: axes.into(), combiner }, &[x, zero])
    }

    fn matmul(&mut self, x: ValueId, y: ValueId) -> ValueId {
        self.apply(Op::Dot(Dot { contracted: [(1, 0)][..].into(), ..Dot::default() }), &[x, y])
    }

    /// A matrix moved by so many rows and columns, with zeros where nothing arrives.
    fn shifted(&mut self, x: ValueId, by: [isize; 2]) -> ValueId {
        let (low, high, zero) = (by[..].into(), by.map(|by| -by)[..].into(), self.0.constant(Scalar::new(0f32)));
        self.apply(Op::Pad { low, high, interior: [0, 0][..].into() }, &[x, zero])
    }
}

fn arguments(program: &Program) -> Vec<Array> {
    let mut dice = Dice(1);
    let mut noise = |ty: &ArrayType| Array::from_fn(ty.clone(), |_| Scalar::new(dice.unit() as f32 - 0.5)).unwrap();
    program.input_types().map(&mut noise).collect()
}

fn backends(machine: Machine) -> impl Iterator<Item = Guarded> {
    let on = move |(_, inner)| Guarded { inner, side: Side::End, is_cramped: false, machine: Some(machine), seed: 0 };
    einloom_cpu::backends().into_iter().map(on)
}

/// The plan on each back end, as text.
fn plans(program: &Program, machine: Machine) -> Vec<String> {
    let memory = &Decisions::default();
    let tuning = Tuning { forced: Some(0), memory, cache_dir: None, tune: false, isa: String::new(), threads: 1 };
    backends(machine).map(|backend| describe(program, &[], 0, Some(&backend), &tuning, Stage::Loops).unwrap()).collect()
}

/// The results on each back end.
fn results(program: &Program, machine: Machine) -> Vec<Vec<Array>> {
    let run = |backend| Executable::new(program, &[], Some(&backend)).unwrap().run(&mut arguments(program), 2).unwrap();
    backends(machine).map(run).collect()
}

#[track_caller]
fn assert_same_bits_everywhere(program: &Program) {
    let expected = results(program, Machine::MODEST);
    for machine in MACHINES {
        assert!(results(program, machine) == expected, "{machine:?}:\n{}", plans(program, machine)[0]);
    }
}

/// How many tasks each kernel has.
fn tasks(plan: &str) -> Vec<usize> {
    let grids = plan.split(") over [").skip(1).map(|rest| rest.split(']').next().unwrap());
    grids.map(|grid| grid.split(", ").filter_map(|extent| extent.parse::<usize>().ok()).product()).collect()
}

#[test]
fn a_product_has_tasks_for_every_core_and_a_small_one_has_one() {
    let product = |extent: usize| {
        let mut sketch = Sketch::default();
        let [x, y] = [(); 2].map(|()| sketch.input(&[extent, extent]));
        let product = sketch.matmul(x, y);
        sketch.0.finish(&[product])
    };
    for cores in [16, 192] {
        let machine = Machine { cores, ..Machine::MODEST };
        plans(&product(1024), machine).iter().for_each(|plan| assert!(tasks(plan).pop() >= Some(cores), "{plan}"));
        plans(&product(24), machine).iter().for_each(|plan| assert_eq!(tasks(plan), [1]));
    }
}

/// In a tile of one channel, the rows of all images follow each other, as they do not in the whole.
#[test]
fn rows_that_meet_only_in_scratch_are_summed_as_in_the_whole() {
    let mut sketch = Sketch::default();
    let x = sketch.input(&[2, 8, 21, 5]);
    let terms = sketch.fold(Binary::Max, x, &[3]);
    let sums = sketch.fold(Binary::Add, terms, &[0, 2]);
    let program = sketch.0.finish(&[sums]);
    let machine = Machine { cores: 8, ..MACHINES[3] };
    let is_cut_finely =
        |plan: &String| plan.contains("f32(2, 8, 21) in scratch") && plan.contains("tiles of [1] in [8]");
    plans(&program, machine).iter().for_each(|plan| assert!(is_cut_finely(plan), "{plan}"));
    assert!(results(&program, machine) == results(&program, Machine::MODEST));
}

/// Tiles of the rows that are read never reach the choice's other side, so they are left with a plain product.
#[test]
fn a_product_in_a_choice_is_rounded_alike_whether_or_not_the_choice_is_decided() {
    let (mut sketch, shape) = (Sketch::default(), [64, 100]);
    let [x, y] = [(); 2].map(|()| sketch.input(&shape));
    let rows = sketch.apply(Op::Iota { ty: ArrayType::new(DType::I32, shape), axis: 0 }, &[]);
    let limit = sketch.0.constant(Array::splat(Scalar::new(60), shape));
    let (is_early, product) =
        (sketch.apply(Op::Compare(Comparison::Lt), &[rows, limit]), sketch.binary(Binary::Mul, x, y));
    let terms = sketch.apply(Op::Select, &[is_early, product, x]);
    let sums = sketch.fold(Binary::Add, terms, &[1]);
    let early =
        sketch.apply(Op::Slice { start: [0][..].into(), limit: [48][..].into(), stride: [1][..].into() }, &[sums]);
    let grid = sketch.apply(Op::Broadcast { shape: [48, 3].into(), axes: [0][..].into() }, &[early]);
    assert_same_bits_everywhere(&sketch.0.finish(&[grid]));
}

/// The sums' reader could take them in, but then nothing could be cut, and the terms would go through memory.
#[test]
fn a_join_that_would_strand_a_producer_is_refused_and_the_plan_says_so() {
    let mut sketch = Sketch::default();
    let [x, y] = [[4096, 8], [8, 1024]].map(|shape| sketch.input(&shape));
    let terms = sketch.matmul(x, y);
    let greatest = sketch.fold(Binary::Max, terms, &[1]);
    let roots = sketch.apply(Op::Unary(Unary::Sqrt), &[greatest]);
    let total = sketch.fold(Binary::Add, roots, &[0]);
    for plan in plans(&sketch.0.finish(&[total]), Machine::MODEST) {
        let said =
            ["dot f32(4096, 1024) in scratch", "fused, which saves", "tiles of", "keeping dot f32(4096, 1024) out"];
        assert!(said.iter().all(|words| plan.contains(words)), "{plan}");
    }
}

/// So many turns of a stencil of five points, on a matrix with zeros around it.
fn diffusion(shape: [usize; 2], turns: i32) -> Program {
    let region = |outputs: &dyn Fn(&mut Sketch, ValueId, ValueId) -> Vec<ValueId>| {
        let mut sketch = Sketch::default();
        let (turn, cells) = (sketch.0.input(ArrayType::scalar(DType::I32)), sketch.input(&shape));
        let outputs = outputs(&mut sketch, turn, cells);
        sketch.0.finish(&outputs).into()
    };
    let condition = region(&|sketch, turn, _| {
        let turns = sketch.0.constant(Scalar::new(turns));
        vec![sketch.apply(Op::Compare(Comparison::Lt), &[turn, turns])]
    });
    let body = region(&|sketch, turn, cells| {
        let neighbours = [[1, 0], [-1, 0], [0, 1], [0, -1]].map(|by| sketch.shifted(cells, by));
        let sum = neighbours.into_iter().fold(cells, |sum, neighbour| sketch.binary(Binary::Add, sum, neighbour));
        let one = sketch.0.constant(Scalar::new(1));
        vec![sketch.binary(Binary::Add, turn, one), sum]
    });
    let mut sketch = Sketch::default();
    let operands = [sketch.0.constant(Scalar::new(0)), sketch.input(&shape)];
    let results = sketch.0.apply_many(Op::While { condition, body }, &operands).unwrap();
    sketch.0.finish(&results)
}

#[test]
fn a_stencil_that_outgrows_the_cache_takes_several_turns_in_each_tile() {
    let machine = Machine { cores: 2, l1_bytes: 4 << 10, l2_bytes: 64 << 10, l3_bytes: 128 << 10, ..Machine::MODEST };
    let is_tiled_over_time = |plan: &String| plan.contains(") in scratch") && plan.contains("grid");
    for turns in [2, 7] {
        let program = diffusion([181, 131], turns);
        plans(&program, machine).iter().for_each(|plan| assert!(is_tiled_over_time(plan), "{plan}"));
        plans(&program, Machine::MODEST).iter().for_each(|plan| assert!(!is_tiled_over_time(plan), "{plan}"));
        let expected = interpret(&program, &arguments(&program)).unwrap();
        assert!(results(&program, machine).iter().all(|found| *found == expected), "{turns} turns");
        assert_same_bits_everywhere(&program);
    }
}
