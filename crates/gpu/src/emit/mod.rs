//! Writes a kernel's nests in the shader IR.

mod blocks;
mod folds;
mod memory;
mod point;

use einloom_core::ArrayType;
use einloom_loops::{Assignment, Index, Kernel, LoopKind, LoopSet, Role, Tree, Turns};
use einloom_schedule::gpu::{Limits, Manner, Spread, WORD_BYTES};

use self::memory::Arrays;
use self::point::Point;
use crate::Description;
use crate::shader::{Builder, Op, Shader, Type, Value};

/// Each costs a compilation and some runs, and the estimate is seldom wrong by more places than this.
const MAX_VARIANTS: usize = 6;

/// In how many ways a kernel can be written. All give the same bits.
pub(crate) fn variants(kernel: &Kernel, limits: &Limits) -> usize {
    kernel.sole_nest().map_or(1, |nest| Spread::alone(nest, limits).len().min(MAX_VARIANTS))
}

/// The shader of a kernel that takes arrays of these types. Variant zero is the heuristic's.
pub(crate) fn emit(kernel: &Kernel, arguments: &[ArrayType], device: &Description, variant: usize) -> Shader {
    let (limits, is_fused) = (&device.limits, kernel.body.len() > 1);
    let room = limits.shared_bytes.checked_sub(kernel.scratch_bytes).expect("a tile's scratch fits into shared memory");
    let spread = |nest| match is_fused {
        true => Spread::fused(nest, limits, room),
        false => Spread::alone(nest, limits).swap_remove(variant),
    };
    let spreads = Vec::from_iter(kernel.nests().map(spread));
    let builder = Builder::new(memory::parameters(kernel, arguments), device.floats);
    let working_bytes = spreads.iter().map(|spread| spread.shared_bytes).max().unwrap_or(0);
    let arrays = Arrays::new(&builder, kernel, arguments, (kernel.scratch_bytes + working_bytes) / WORD_BYTES);

    let task =
        Task { builder: &builder, arrays: &arrays, limits, spreads: Vec::from_iter(kernel.nests().zip(&spreads)) };
    match kernel.sole_nest() {
        Some(nest) => {
            let emitter = task.emitter(nest);
            emitter.step(&spreads[0], Point::new(&emitter), emitter.workgroup());
        }
        None => task.sequence(&kernel.body, None),
    }
    builder.finish(limits.threads, if is_fused { kernel.grid.iter().product() } else { spreads[0].steps })
}

/// What a workgroup does for a kernel.
struct Task<'b> {
    builder: &'b Builder,
    arrays: &'b Arrays<'b>,
    limits: &'b Limits,
    spreads: Vec<(&'b Assignment, &'b Spread)>,
}

impl<'b> Task<'b> {
    /// Runs all steps of each nest, in a turn of the kernel's loop or outside that.
    fn sequence(&self, trees: &'b [Tree<Assignment>], turn: Option<Value<'b>>) {
        let builder = self.builder;
        for (position, tree) in trees.iter().enumerate() {
            match tree {
                Tree::Leaf(nest) => {
                    self.nest(nest, turn);
                    if turn.is_some() || position + 1 < trees.len() {
                        builder.barrier();
                    }
                }
                Tree::Loop { turns: Turns::Counted(count), body, .. } => {
                    let [start, end] = [0, count.turns].map(|bound| builder.bits(Type::I32, bound as u64));
                    builder.count(start, end, |turn| self.sequence(body, Some(turn)));
                }
                Tree::Loop { .. } => unreachable!("the loops of a GPU's kernel are counted"),
                Tree::Case { index, branches } => {
                    let index = self.arrays.uniform(*index);
                    for (value, branch) in (0..).zip(branches).filter(|(_, branch)| !branch.is_empty()) {
                        builder.when(index.eq(value), || self.sequence(branch, turn));
                    }
                }
            }
        }
    }

    fn nest(&self, nest: &'b Assignment, turn: Option<Value<'b>>) {
        let (_, spread) = self.spreads.iter().find(|(own, _)| std::ptr::eq(*own, nest)).expect("each has its spread");
        let emitter = self.emitter(nest);
        let mut task = Point::new(&emitter);
        task.enter(nest.loops_where(|each| each.role == Role::Grid), emitter.workgroup());
        if let Some(turn) = turn {
            task.enter(nest.turn_loops(), turn.convert(emitter.thread.ty()));
        }
        self.builder.count(emitter.word(0), emitter.word(spread.steps), |step| {
            emitter.step(spread, task, step);
            if spread.steps > 1 && spread.shared_bytes > 0 {
                self.builder.barrier();
            }
        });
    }

    fn emitter(&self, nest: &'b Assignment) -> Emitter<'b> {
        let Task { builder, arrays, limits, .. } = *self;
        let thread = builder.pure(Op::Thread, Type::I32).convert(word_type(nest, limits));
        Emitter { builder, arrays, nest, dependencies: nest.dependencies(), limits, thread }
    }
}

/// What is known while one nest is written.
struct Emitter<'b> {
    builder: &'b Builder,
    arrays: &'b Arrays<'b>,
    nest: &'b Assignment,
    dependencies: Vec<LoopSet>,
    limits: &'b Limits,
    /// This thread's position, in the type of all the nest's indices.
    thread: Value<'b>,
}

impl<'b> Emitter<'b> {
    fn step(&'b self, spread: &Spread, task: Point<'b>, step: Value<'b>) {
        match spread.manner {
            Manner::Folds { lanes, near, along_terms } => self.folds(task, step, lanes, near, along_terms),
            Manner::Blocks(ref blocks) => self.block(task, step, blocks),
        }
    }

    fn workgroup(&self) -> Value<'b> {
        self.builder.pure(Op::Workgroup, Type::I32).convert(self.thread.ty())
    }

    fn word(&self, value: usize) -> Value<'b> {
        self.thread.splat(value as i64)
    }
}

/// `I32`, unless an index or a count of points might not fit.
fn word_type(nest: &Assignment, limits: &Limits) -> Type {
    let fits = |index: &Index| {
        let (least, greatest) = index.range(&nest.loops).into_inner();
        least.unsigned_abs().max(greatest.unsigned_abs()) < 1 << 30
    };
    let stored = nest.targets().flat_map(|target| target.indices.iter().chain(&target.guards));
    let guards = nest.guards.iter().chain(nest.shortcuts.iter().map(|shortcut| &shortcut.guard));
    let mut indices = nest.nodes.iter().flat_map(|(node, _)| node.indices()).chain(stored).chain(guards);
    let counts = [nest.spread_loops(), nest.all_loops() - nest.loops_of(LoopKind::Independent)];
    let is_short = counts.iter().all(|&loops| nest.points(loops) < (1 << 30) - limits.threads);
    if is_short && indices.all(fits) { Type::I32 } else { Type::I64 }
}

/// The quotient and the remainder of a word that is not negative.
fn divide(word: Value, divisor: usize) -> (Value, Value) {
    // Unsigned division by a constant is the cheaper one.
    let unsigned = word.bitcast(if word.ty() == Type::I32 { Type::U32 } else { Type::U64 });
    let quotient = if divisor == 1 { word } else { (unsigned / divisor as i64).bitcast(word.ty()) };
    (quotient, if divisor == 1 { word.splat(0) } else { word - quotient * divisor as i64 })
}

/// Whether a word, which is less than `end` rounded up to a multiple of `step`, is less than `end`.
fn is_before(word: Value, end: usize, step: usize) -> Value {
    if end.is_multiple_of(step) { word.builder.truth(true) } else { word.lt(end as i64) }
}
