//! A step costs what it touches: a loop that reads and writes a few rows of a large array never goes over all of it.

use std::sync::Arc;

use einloom_core::{Array, ArrayType, DType, Scalar};
use einloom_graph::{Binary, Builder, Comparison, Direction, Op, Program, Region, ValueId, interpret};
use einloom_loops::{Alias, Processor, Step, Tree};
use einloom_runtime::Executable;
use einloom_schedule::{Machine, Placer, assignments, cpu_plan};

const ROWS: usize = 512;
const COLUMNS: usize = 8;

/// A region under construction, which takes a position, the large array, and a row.
struct Body(Builder);

type State = [ValueId; 3];

fn types() -> [ArrayType; 3] {
    [
        ArrayType::scalar(DType::I32),
        ArrayType::new(DType::F32, [ROWS, COLUMNS]),
        ArrayType::new(DType::F32, [1, COLUMNS]),
    ]
}

fn region(body: impl FnOnce(&mut Body, State) -> State) -> Region {
    let mut this = Body(Builder::new());
    let state = types().map(|ty| this.0.input(ty));
    let outputs = body(&mut this, state);
    Arc::new(this.0.finish(&outputs))
}

impl Body {
    fn apply(&mut self, op: Op, operands: &[ValueId]) -> ValueId {
        self.0.apply(op, operands).unwrap()
    }

    fn add(&mut self, x: ValueId, y: ValueId) -> ValueId {
        self.apply(Op::Binary(Binary::Add), &[x, y])
    }

    fn shifted(&mut self, at: ValueId, by: i32) -> ValueId {
        let by = self.0.constant(Scalar::new(by));
        self.add(at, by)
    }

    fn zeros(&mut self) -> ValueId {
        self.0.constant(Array::zeros(types()[1].clone()))
    }

    fn read(&mut self, x: ValueId, at: ValueId, shift: i32) -> ValueId {
        let at = self.shifted(at, shift);
        self.apply(Op::Gather { axes: [0][..].into(), sizes: [1, COLUMNS].into() }, &[x, at])
    }

    fn write(&mut self, x: ValueId, at: ValueId, shift: i32, row: ValueId) -> ValueId {
        let at = self.shifted(at, shift);
        self.apply(Op::Scatter { axes: [0][..].into(), combiner: Program::replacement(DType::F32) }, &[x, at, row])
    }

    /// Zeros, but for one row, as the gradient of a read is.
    fn sparse(&mut self, at: ValueId, row: ValueId) -> ValueId {
        let (zeros, combiner) = (self.zeros(), Program::combiner(Binary::Add, DType::F32));
        self.apply(Op::Scatter { axes: [0][..].into(), combiner }, &[zeros, at, row])
    }

    fn is_odd(&mut self, at: ValueId) -> ValueId {
        let one = self.0.constant(Scalar::new(1));
        self.apply(Op::Binary(Binary::And), &[at, one])
    }

    /// `x` at odd positions, and otherwise `y`.
    fn select(&mut self, at: ValueId, x: ValueId, y: ValueId) -> ValueId {
        let odd = self.is_odd(at);
        let odd = self.apply(Op::Convert(DType::Bool), &[odd]);
        let odd = self.apply(Op::Broadcast { shape: [ROWS, COLUMNS].into(), axes: [][..].into() }, &[odd]);
        self.apply(Op::Select, &[odd, x, y])
    }

    fn case(&mut self, state: State, branches: [Region; 2]) -> State {
        let index = self.is_odd(state[0]);
        self.0.apply_many(Op::Case(branches.into()), &[&[index], &state[..]].concat()).unwrap()[..].try_into().unwrap()
    }

    /// Five turns, each at the next position.
    fn repeat(&mut self, state: State, step: impl FnOnce(&mut Body, State) -> [ValueId; 2]) -> State {
        let body = region(|body, state| {
            let [x, row] = step(body, state);
            [body.shifted(state[0], 1), x, row]
        });
        let scan = Op::Scan { body, length: 5, constants: 0, carries: 3, direction: Direction::Forward };
        self.0.apply_many(scan, &state).unwrap()[..].try_into().unwrap()
    }
}

/// Checks a program's bits against the interpreter's, with the array donated. Gives how many of its steps go over the
/// whole array: outside loops, and inside them.
fn whole_passes(program: &Program) -> [usize; 2] {
    // Small integers, whose sums are exact, and negative zeros.
    let cell = |at: &[usize]| Scalar::new(-(((at[0] * 3 + at[1]) % 5) as f32));
    let [_, x, row] = types();
    let arguments = [Scalar::new(2).into(), Array::from_fn(x, cell).unwrap(), Array::from_fn(row, cell).unwrap()];
    let (donated, (_, backend)) = ([Alias { input: 1, output: 1 }], einloom_cpu::backends()[0]);
    let results = Executable::new(program, &donated, Some(backend)).unwrap().run(&mut arguments.clone(), 1).unwrap();
    let bytes = |array: &Array| array.to_contiguous().unwrap().contiguous_bytes().unwrap().unwrap().to_vec();
    let expected = interpret(program, &arguments).unwrap();
    assert!(results.iter().map(bytes).eq(expected.iter().map(bytes)), "the results differ for\n{program}");

    let placer = Placer { machine: &Machine::MODEST, chooser: &|_| 0, explains: false };
    let plan = cpu_plan(assignments(program, &donated, 0, Processor::default()).unwrap(), &backend.target(), placer);
    println!("{plan}");
    let passes = count(&plan.steps, &|step| match step {
        Step::Launch(launch) => count(&launch.kernel.body, &|nest| {
            [usize::from(nest.points(nest.all_loops() - nest.turn_loops()) >= ROWS * COLUMNS), 0]
        }),
        Step::Copy { source, .. } => [usize::from(plan.ty(*source).shape.numel() == ROWS * COLUMNS), 0],
        _ => [0, 0],
    });
    let swaps = Tree::nodes(&plan.steps).filter(|node| matches!(node, Tree::Loop { swaps, .. } if !swaps.is_empty()));
    [passes[0], passes[1] + swaps.count()]
}

/// The sum of the leaves' counts, outside loops and inside them.
fn count<Leaf>(trees: &[Tree<Leaf>], leaf: &dyn Fn(&Leaf) -> [usize; 2]) -> [usize; 2] {
    let add = |a: [usize; 2], b: [usize; 2]| [a[0] + b[0], a[1] + b[1]];
    let each = trees.iter().map(|tree| {
        let [outside, inside] = tree.sequences().into_iter().map(|inner| count(inner, leaf)).fold([0, 0], add);
        match tree {
            Tree::Leaf(it) => leaf(it),
            Tree::Loop { .. } => [0, outside + inside],
            _ => [outside, inside],
        }
    });
    each.fold([0, 0], add)
}

/// Checks that a step never goes over the whole array: on its own, in a loop, in two, and in a branch within a loop.
#[track_caller]
fn touches_only_rows(step: fn(&mut Body, State) -> [ValueId; 2]) {
    let once = |body: &mut Body, state: State| {
        let [x, row] = step(body, state);
        [state[0], x, row]
    };
    let rest = |[_, x, row]: State| [x, row];
    assert_eq!(whole_passes(&region(once)), [0, 0]);
    assert_eq!(whole_passes(&region(|body, state| body.repeat(state, step))), [0, 0]);
    let nested = region(|body, state| body.repeat(state, |body, state| rest(body.repeat(state, step))));
    assert_eq!(whole_passes(&nested), [0, 0]);
    let branches = [region(|_, same| same), region(once)];
    assert_eq!(
        whole_passes(&region(|body, state| body.repeat(state, |it, state| rest(it.case(state, branches))))),
        [0, 0]
    );
}

#[test]
fn a_write_may_read_its_own_array() {
    touches_only_rows(|body, [at, x, row]| {
        let before = body.read(x, at, -1);
        let next = body.add(before, row);
        [body.write(x, at, 0, next), row]
    });
}

#[test]
fn the_old_array_may_be_read_after_a_write() {
    touches_only_rows(|body, [at, x, row]| {
        let y = body.write(x, at, 0, row);
        [y, body.read(x, at, 0)]
    });
    touches_only_rows(|body, [at, x, row]| {
        let y = body.write(x, at, 0, row);
        let (old, new) = (body.read(x, at, 0), body.read(y, at, -1));
        [y, body.add(old, new)]
    });
}

#[test]
fn a_position_may_serve_both_a_write_and_a_later_read() {
    touches_only_rows(|body, [at, x, row]| {
        let square = body.apply(Op::Binary(Binary::Mul), &[at, at]);
        let seven = body.0.constant(Scalar::new(7));
        let at = body.apply(Op::Binary(Binary::Rem), &[square, seven]);
        let y = body.write(x, at, 0, row);
        let (old, new) = (body.read(x, at, 0), body.read(y, at, -1));
        [y, body.add(old, new)]
    });
}

#[test]
fn rows_may_trade_places() {
    touches_only_rows(|body, [at, x, row]| {
        let first = body.apply(
            Op::Slice { start: [0, 0][..].into(), limit: [1, COLUMNS][..].into(), stride: [1, 1][..].into() },
            &[x],
        );
        let (zero, other) = (body.0.constant(Scalar::new(0)), body.read(x, at, 0));
        let y = body.write(x, at, 0, first);
        [body.write(y, zero, 0, other), row]
    });
}

#[test]
fn the_old_array_may_be_read_after_a_loop_that_updates_it() {
    touches_only_rows(|body, state| {
        let [_, y, row] = body.repeat(state, |body, [at, x, row]| [body.write(x, at, 0, row), row]);
        let old = body.read(state[1], state[0], 1);
        [y, body.add(old, row)]
    });
}

#[test]
fn a_select_around_writes_touches_only_their_rows() {
    touches_only_rows(|body, [at, x, row]| {
        let y = body.write(x, at, 0, row);
        [body.select(at, y, x), body.read(x, at, 1)]
    });
    touches_only_rows(|body, [at, x, row]| {
        let y = body.write(x, at, 0, row);
        let seen = body.read(y, at, -1);
        let y = body.write(y, at, 1, seen);
        [body.select(at, x, y), seen]
    });
    touches_only_rows(|body, [at, x, row]| {
        let (old, later) = (body.read(x, at, 0), body.shifted(at, 1));
        let (y, z) = (body.write(x, at, 0, row), body.write(x, at, 1, old));
        let either = body.select(at, y, z);
        [body.select(later, x, either), old]
    });
}

#[test]
fn an_idle_branch_leaves_its_array_alone() {
    let double = region(|body, [at, x, row]| [at, body.add(x, x), row]);
    let step = |body: &mut Body, state: State| {
        let [at, x, _] = body.case(state, [region(|_, same| same), double]);
        [x, body.read(x, at, 0)]
    };
    assert_eq!(whole_passes(&region(|body, state| body.repeat(state, step))), [0, 1]);
}

/// The whole passes of a loop that adds a term at each turn: to zeros, and to an array that holds negative zeros.
fn sums(term: fn(&mut Body, State) -> ValueId) -> [[usize; 2]; 2] {
    [true, false].map(|from_zeros| {
        whole_passes(&region(|body, [at, x, row]| {
            let start = if from_zeros { body.zeros() } else { x };
            body.repeat([at, start, row], |body, state| {
                let term = term(body, state);
                [body.add(state[1], term), state[2]]
            })
        }))
    })
}

#[test]
fn the_gradient_of_a_read_is_added_in_place() {
    let terms: [fn(&mut Body, State) -> ValueId; 5] = [
        |body, [at, _, row]| body.sparse(at, row),
        |body, [at, x, _]| {
            let row = body.read(x, at, 1);
            body.sparse(at, row)
        },
        |body, [at, _, row]| {
            let (zero, zeros) = (body.0.constant(Scalar::new(0f32)), body.zeros());
            let pad = Op::Pad {
                low: [3, 0][..].into(),
                high: [ROWS as isize - 4, 0][..].into(),
                interior: [0, 0][..].into(),
            };
            let (padded, placed) = (body.apply(pad, &[row, zero]), body.write(zeros, at, 0, row));
            let (both, third) = (body.add(padded, placed), body.sparse(at, row));
            body.add(third, both)
        },
        |body, [at, _, row]| {
            let zeros = body.zeros();
            body.repeat([at, zeros, row], |body, [at, total, row]| {
                let term = body.sparse(at, row);
                [body.add(term, total), row]
            })[1]
        },
        |body, state| {
            let nothing = region(|body, [at, _, row]| [at, body.zeros(), row]);
            body.case(state, [nothing, region(|body, [at, _, row]| [at, body.sparse(at, row), row])])[1]
        },
    ];
    for (which, term) in terms.into_iter().enumerate() {
        let [from_zeros, from_any] = sums(term);
        assert_eq!((from_zeros, from_any[1]), ([1, 0], 0), "term {which}");
    }
}

#[test]
fn a_sparse_sum_that_may_not_run_keeps_its_negative_zeros() {
    let step = region(|body, [at, x, row]| {
        let term = body.sparse(at, row);
        [body.shifted(at, 1), body.add(x, term), row]
    });
    for limit in [0, 4] {
        let mut test = Builder::new();
        let ([at, ..], limit) = (types().map(|ty| test.input(ty)), test.constant(Scalar::new(limit)));
        let goes_on = test.apply(Op::Compare(Comparison::Lt), &[at, limit]).unwrap();
        let op = Op::While { condition: Arc::new(test.finish(&[goes_on])), body: step.clone() };
        whole_passes(&region(|body, state| body.0.apply_many(op, &state).unwrap()[..].try_into().unwrap()));
    }
}
