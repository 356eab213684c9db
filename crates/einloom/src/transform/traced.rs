//! What the transforms share: closures as programs, and trees as flat lists.

use std::fmt::Display;
use std::panic::Location;
use std::sync::Arc;

use einloom_core::ArrayType;
use einloom_graph::{Builder, Op, Program, Region};

use crate::error::misuse_at;
use crate::tensor::graph::{Scalars, replay};
use crate::tensor::tracing::Trace;
use crate::tree::{Structure, refill};
use crate::{Tensor, Tree};

/// The transform that a user called, and where, for the messages of misuse.
#[derive(Clone, Copy)]
pub(super) struct Caller {
    name: &'static str,
    location: &'static Location<'static>,
}

impl Caller {
    #[track_caller]
    pub(super) fn of(name: &'static str) -> Caller {
        Caller { name, location: Location::caller() }
    }

    pub(super) fn misuse(self, rule: impl Display) -> ! {
        misuse_at(self.location, self.name, rule)
    }

    /// Panics unless `given` has the structure of `expected`. Each comes with what to call it.
    pub(super) fn require_alike<T: Tree>(self, (role, given): (&str, &T), (other, expected): (&str, &T)) {
        let [own, due] = [given, expected].map(Structure::of);
        // A static field that holds a NaN equals nothing, so then only the leaves can be compared.
        let [found, wanted] = [given, expected].map(described);
        if found == wanted && (own == due || !due.is_comparable()) {
            return;
        }
        match found.iter().zip(&wanted).find(|(found, wanted)| found != wanted) {
            Some((found, wanted)) if found.0 == wanted.0 => {
                self.misuse(format_args!("{role} is {}{}, but {other} is {}", found.1, at(&found.0), wanted.1))
            }
            _ => self.misuse(format_args!("{role} and {other} differ in their lengths, keys or static fields")),
        }
    }

    /// Applies a primitive to the captured tensors and then the leaves of `arguments`.
    pub(super) fn apply(self, op: Op, captured: &[Tensor], arguments: &impl Tree) -> std::vec::IntoIter<Tensor> {
        let operands = Vec::from_iter(captured.iter().chain(arguments.leaves()));
        Tensor::apply_many(op, &operands).unwrap_or_else(|error| self.misuse(error.rule)).into_vec().into_iter()
    }
}

/// The path and the type of each leaf.
pub(super) fn described<T: Tree>(tree: &T) -> Vec<(String, &ArrayType)> {
    let mut leaves = Vec::new();
    tree.for_each(|path, leaf| leaves.push((path.to_string(), leaf.ty())));
    leaves
}

/// Says where a leaf lies, unless it is the whole tree.
pub(super) fn at(path: &str) -> String {
    if path.is_empty() { String::new() } else { format!(" at `{path}`") }
}

/// A closure as a program from `(leaves of the argument..., captured...)` to the leaves of the result.
pub(super) struct Traced {
    pub(super) program: Program,
    pub(super) captured: Vec<Tensor>,
}

impl Traced {
    /// Runs `function` on stand-ins for the leaves of `argument`. The result is good only for its structure.
    pub(super) fn new<A: Tree, R: Tree>(argument: &A, function: impl FnOnce(&A) -> R) -> (Traced, R) {
        let mut trace = Trace::start();
        let result = function(&trace.placeholders(argument));
        Traced::finish(trace, result)
    }

    /// As [`new`](Self::new), for a program that runs only on `argument`, so that its shapes may depend on the values.
    pub(super) fn at<A: Tree, R: Tree>(argument: &A, function: impl FnOnce(&A) -> R) -> (Traced, R) {
        Traced::partly_at(argument, argument, function)
    }

    /// As [`at`](Self::at), where only the first leaves of `argument` are `known`.
    pub(super) fn partly_at<A: Tree, R: Tree>(
        known: &impl Tree,
        argument: &A,
        function: impl FnOnce(&A) -> R,
    ) -> (Traced, R) {
        let mut trace = Trace::start();
        let result = function(&trace.placeholders_at(argument, known));
        Traced::finish(trace, result)
    }

    fn finish<R: Tree>(trace: Trace, result: R) -> (Traced, R) {
        let (program, captured) = trace.finish(&result.leaves(), Scalars::Arguments);
        (Traced { program, captured }, result)
    }

    /// A mark for each input, from those for the argument's leaves: what is captured has none.
    pub(super) fn marks(&self, mut leaves: Vec<bool>) -> Vec<bool> {
        leaves.resize(self.program.inputs().len(), false);
        leaves
    }

    /// Applies a transformed program to `(arguments..., captured..., more...)`.
    pub(super) fn run(self, program: &Program, arguments: &impl Tree, more: Vec<Tensor>) -> std::vec::IntoIter<Tensor> {
        replay(program, arguments.leaves().into_iter().cloned().chain(self.captured).chain(more).collect()).into_iter()
    }
}

/// The closures of one primitive as its regions, and all that they captured, which each region takes first.
pub(super) fn regions(closures: &[Traced]) -> (Vec<Region>, Vec<Tensor>) {
    let captured = Vec::from_iter(closures.iter().flat_map(|closure| closure.captured.iter().cloned()));
    let mut first = 0;
    let region = |Traced { program, captured: own }: &Traced| {
        let mut builder = Builder::new();
        let shared = Vec::from_iter(captured.iter().map(|tensor| builder.input(tensor.ty().clone())));
        let arguments = program.input_types().take(program.inputs().len() - own.len());
        let mut inputs = Vec::from_iter(arguments.map(|ty| builder.input(ty.clone())));
        inputs.extend(&shared[first..][..own.len()]);
        first += own.len();
        let outputs = builder.inline(program, &inputs).expect("these are the program's own inputs");
        Arc::new(builder.finish(&outputs))
    };
    (closures.iter().map(region).collect(), captured)
}

/// The marked leaves of a tree.
pub(super) fn marked(tree: &impl Tree, marks: &[bool]) -> Vec<Tensor> {
    tree.leaves().into_iter().zip(marks).filter(|(_, mark)| **mark).map(|(leaf, _)| leaf.clone()).collect()
}

/// A copy of `tree` with the next of `leaves` at each mark, and zeros elsewhere.
pub(super) fn refill_marked<T: Tree>(tree: &T, marks: &[bool], leaves: &mut impl Iterator<Item = Tensor>) -> T {
    let pairs = tree.leaves().into_iter().zip(marks);
    refill(tree, &mut pairs.filter_map(|(leaf, &mark)| if mark { leaves.next() } else { Some(leaf.zeros_like()) }))
}

/// Which leaves are floats, real or complex.
pub(super) fn continuous(tree: &impl Tree) -> Vec<bool> {
    tree.leaves().iter().map(|leaf| leaf.dtype().real().is_float()).collect()
}
