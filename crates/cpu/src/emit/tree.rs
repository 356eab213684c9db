//! The loops and branches around a kernel's nests.

use std::slice;

use einloom_core::DType;
use einloom_loops::{ArrayId, Assignment, Kernel, Place, Tree, Turns};
use einloom_schedule::Target;

use super::memory::start_of;
use super::registers::Registers;
use super::{ARGUMENTS, emit_nest, entry};
use crate::elementwise::is_interrupted;
use crate::vector::{Builder, Cells, Counter, Function, Op, Type, Value, Variable};

/// The work, in nodes evaluated, between two looks at whether to stop: some milliseconds at most.
const PATIENCE: i64 = 1 << 23;

type Sequence = [Tree<Assignment>];

pub(crate) fn emit(kernel: &Kernel, target: &Target) -> Function {
    let builder = Builder::new(target.vector_bytes);
    let watch =
        Watch { patience: builder.variable(builder.word(PATIENCE)), goes_on: builder.variable(builder.word(1)) };
    let touches = touches(&kernel.body, kernel.places.len());
    let mut writer = Writer {
        builder: &builder,
        kernel,
        target,
        touches,
        registers: Registers::default(),
        turns: Vec::new(),
        watch,
    };
    for tree in &kernel.body {
        writer.declare_for(tree);
        match tree {
            Tree::Leaf(_) => writer.tree(tree),
            // Words leave the loops as far as this, and no further.
            _ => builder.nest(1, Type::Mask32, || writer.tree(tree)),
        }
    }
    builder.finish()
}

struct Writer<'b> {
    builder: &'b Builder,
    kernel: &'b Kernel,
    target: &'b Target,
    /// How often the kernel touches each array.
    touches: Vec<usize>,
    registers: Registers,
    /// The counters of the loops that are open.
    turns: Vec<Counter>,
    watch: Watch,
}

/// What lets long loops be interrupted.
#[derive(Clone, Copy)]
struct Watch {
    /// The work that is left before the next look.
    patience: Variable,
    /// One, until the loops are to stop, and then zero.
    goes_on: Variable,
}

impl<'b> Writer<'b> {
    fn sequence(&mut self, trees: &Sequence) {
        for tree in trees {
            self.declare_for(tree);
            self.tree(tree);
        }
    }

    fn tree(&mut self, tree: &Tree<Assignment>) {
        let builder = self.builder;
        match tree {
            Tree::Leaf(nest) => emit_nest(builder, self.kernel, nest, &self.turns, &self.registers, self.target),
            Tree::Loop { turns: Turns::Counted(count), body, .. } if work(slice::from_ref(tree)) < PATIENCE => {
                builder.repeat(builder.word(count.turns as i64), |counter| self.turn(counter, |it| it.sequence(body)));
            }
            Tree::Loop { turns: Turns::Counted(count), body, .. } => {
                let left = builder.variable(builder.word(count.turns as i64));
                self.repeat_while(tree, |this| {
                    this.sequence(body);
                    builder.add_to(left, builder.word(-1));
                    builder.get(left)
                });
            }
            Tree::Loop { turns: Turns::While { test, verdict }, body, .. } => self.repeat_while(tree, |this| {
                this.sequence(test);
                let holds = this.word(*verdict, DType::Bool);
                builder.when(holds + -1, || this.sequence(body));
                holds
            }),
            Tree::Case { branches, .. } if branches.len() == 1 => self.sequence(&branches[0]),
            Tree::Case { index, branches } => {
                let (index, last) = (self.word(*index, DType::I32), branches.len() as i64 - 1);
                let chosen = index.select(index, last).min(last);
                for (value, branch) in (0..).zip(branches) {
                    builder.when((chosen + -value) | (chosen * -1 + value), || self.sequence(branch));
                }
            }
        }
    }

    fn turn<T>(&mut self, counter: Counter, body: impl FnOnce(&mut Self) -> T) -> T {
        self.turns.push(counter);
        let outcome = body(self);
        self.turns.pop();
        outcome
    }

    /// Writes the loop `tree`, whose `turn` runs again until it gives zero, or the alarm is raised.
    fn repeat_while(&mut self, tree: &Tree<Assignment>, turn: impl FnOnce(&mut Self) -> Value<'b>) {
        let (builder, Watch { patience, goes_on }) = (self.builder, self.watch);
        // The long loops inside keep their own account.
        let short = tree.sequences().into_iter().flatten().map(|inner| match work(slice::from_ref(inner)) {
            PATIENCE.. if !matches!(inner, Tree::Leaf(_)) => 1,
            work => work.min(PATIENCE),
        });
        let spent = 1 + short.sum::<i64>();
        builder.repeat_while(|counter| {
            let again = self.turn(counter, turn);
            builder.add_to(patience, builder.word(-spent));
            builder.when(builder.get(patience) * -1, || self.look_at_alarm());
            (builder.get(goes_on) + -1).select(again, 0)
        });
    }

    fn look_at_alarm(&self) {
        let (builder, Watch { patience, goes_on }) = (self.builder, self.watch);
        let alarm = builder.address(entry(builder, ARGUMENTS, self.kernel.arity()), 0);
        builder.when(first_lane(is_interrupted(builder)) + -1, || {
            builder.store(Cells { address: alarm, size: 1, lanes: 0..1 }, builder.bits(Type::I32, 1));
        });
        let is_raised = first_lane(builder.pinned(Op::LoadOne(alarm, 1), Type::I32));
        builder.set(goes_on, is_raised * -1 + 1);
        builder.set(patience, builder.word(PATIENCE));
    }

    /// The value of a scalar that decides where control goes.
    fn word(&self, array: ArrayId, dtype: DType) -> Value<'b> {
        first_lane(match self.kernel.places[array.0] {
            Place::Registers(_) => self.registers.get(self.builder, array, 0),
            place => {
                let (base, offset) = start_of(self.builder, place);
                self.builder.pinned(Op::LoadOne(self.builder.address(base, offset), dtype.size()), Type::I32)
            }
        })
    }

    /// Declares the arrays in registers that `tree` touches, but for those that just one sequence inside it does.
    fn declare_for(&mut self, tree: &Tree<Assignment>) {
        let inside = Vec::from_iter(tree.sequences().into_iter().map(|it| touches(it, self.touches.len())));
        let mut declare = |array: ArrayId, dtype: DType| {
            if let Place::Registers(cells) = self.kernel.places[array.0]
                && !self.registers.is_declared(array)
                && inside.iter().all(|touches| touches[array.0] < self.touches[array.0])
            {
                self.registers.declare(self.builder, array, cells, dtype);
            }
        };
        for nest in Tree::leaves(slice::from_ref(tree)) {
            nest.typed_accesses().for_each(|(access, dtype)| declare(access.array, dtype));
        }
    }
}

fn first_lane(integers: Value<'_>) -> Value<'_> {
    integers.builder.pure(Op::Lane(integers.id, 0), Type::Word)
}

/// How often a sequence touches each of so many arrays.
fn touches(trees: &Sequence, arrays: usize) -> Vec<usize> {
    let mut counts = vec![0; arrays];
    Tree::nodes(trees).flat_map(Tree::own_arrays).for_each(|array| counts[array.0] += 1);
    counts
}

/// The most nodes that a sequence evaluates, counting each lane.
fn work(trees: &Sequence) -> i64 {
    let each = trees.iter().map(|tree| match tree {
        Tree::Leaf(nest) => {
            let points = nest.points(nest.all_loops() - nest.turn_loops());
            i64::try_from(points.saturating_mul(nest.nodes.len())).unwrap_or(i64::MAX)
        }
        Tree::Loop { turns: Turns::Counted(count), body, .. } => work(body).max(1).saturating_mul(count.turns as i64),
        Tree::Loop { .. } => i64::MAX,
        Tree::Case { branches, .. } => branches.iter().map(|branch| work(branch)).fold(0, i64::max),
    });
    each.fold(0, i64::saturating_add)
}
