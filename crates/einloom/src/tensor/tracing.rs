//! Traces: the spans in which a transform runs a closure on placeholders, to learn its program.

use std::cell::{Cell, RefCell};
use std::num::NonZero;
use std::sync::atomic::{AtomicU64, Ordering};

use einloom_graph::Program;

use super::Tensor;
use super::graph::{Graph, Scalars, replay};
use super::open::check_inferred;
use crate::error::OrMisuse;
use crate::{Error, ErrorKind, Tree};

/// A trace. One that starts later, and so any that is nested, is greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TraceId(NonZero<u64>);

thread_local! {
    static CURRENT: Cell<Option<TraceId>> = const { Cell::new(None) };
    /// The running traces that serve only one argument, from the outermost in.
    static POINTS: RefCell<Vec<Point>> = const { RefCell::new(Vec::new()) };
    /// The collectives of the running traces, in the order that they were called.
    static KEPT: RefCell<Vec<(TraceId, Tensor)>> = const { RefCell::new(Vec::new()) };
}

/// What a trace's placeholders stand for.
struct Point {
    trace: TraceId,
    placeholders: Vec<Tensor>,
    arguments: Vec<Tensor>,
}

impl Tensor {
    /// The same values, computed from what the placeholders stand for, as far as that is known. No derivative flows
    /// through them, so they are only for deciding a shape. They can be read within [`grad`](crate::grad) and its kin,
    /// but not where `jit`, `vmap` or a loop traces them.
    pub fn untraced(&self) -> Tensor {
        let at = |tensor: Tensor, point: &Point| {
            if tensor.node.depends_on != Some(point.trace) {
                return tensor;
            }
            let graph = Graph::behind(&[&tensor], |step, _| step.node.depends_on == Some(point.trace));
            let (program, captured) = graph.program(&point.placeholders, &[&tensor], Scalars::Arguments);
            replay(&program, [&point.arguments[..], &captured].concat()).remove(0)
        };
        POINTS.with_borrow(|points| points.iter().rev().fold(self.clone(), at))
    }
}

impl TraceId {
    /// The innermost trace that is running on this thread.
    pub(crate) fn current() -> Option<TraceId> {
        CURRENT.get()
    }

    /// Puts the op behind `result` in this trace's program, read or not, after those that were kept before it.
    pub(super) fn keep(self, result: &Tensor) {
        KEPT.with_borrow_mut(|kept| kept.push((self, result.clone())));
    }

    /// Why a tensor that depends on this trace has no value.
    pub(super) fn unreadable(self, tensor: &Tensor) -> Error {
        let advice = if TraceId::current().is_some_and(|current| self <= current) {
            "is being traced by `jit` or `grad`, so it has no value yet: return it from the closure and read it \
             outside, or choose between values with `select`"
        } else {
            "has escaped from a closure that `jit` or `grad` traced, so it has no value: return it from the closure \
             instead of storing it"
        };
        Error::new(ErrorKind::Trace, format_args!("cannot read a tensor of {} that {advice}", tensor.ty()))
    }
}

/// A running trace. It ends when it is dropped, also by a panic in the traced closure.
pub(crate) struct Trace {
    id: TraceId,
    outer: Option<TraceId>,
    placeholders: Vec<Tensor>,
}

impl Trace {
    pub(crate) fn start() -> Trace {
        static STARTED: AtomicU64 = AtomicU64::new(0);
        let id = TraceId(NonZero::<u64>::MIN.saturating_add(STARTED.fetch_add(1, Ordering::Relaxed)));
        Trace { id, outer: CURRENT.replace(Some(id)), placeholders: Vec::new() }
    }

    /// A stand-in for `tensor`, which is the program's next input.
    pub(crate) fn placeholder(&mut self, tensor: &Tensor) -> Tensor {
        let placeholder =
            if tensor.stays_open() { tensor.clone() } else { Tensor::placeholder(tensor.ty().clone(), self.id) };
        self.placeholders.push(placeholder.clone());
        placeholder
    }

    /// A copy of `tree` with a placeholder for each tensor.
    pub(crate) fn placeholders<T: Tree>(&mut self, tree: &T) -> T {
        check_inferred(tree).or_misuse("a transform");
        tree.map(|tensor| self.placeholder(tensor))
    }

    /// As [`placeholders`](Self::placeholders), for a program whose first inputs will be `known` alone, so that its
    /// shapes may depend on their values.
    pub(crate) fn placeholders_at<T: Tree>(&mut self, tree: &T, known: &impl Tree) -> T {
        let (stand_ins, known) = (self.placeholders(tree), known.leaves());
        // The other placeholders stand only for themselves.
        let arguments = known.iter().copied().chain(&self.placeholders[known.len()..]).cloned().collect();
        let point = Point { trace: self.id, placeholders: self.placeholders.clone(), arguments };
        POINTS.with_borrow_mut(|points| points.push(point));
        stand_ins
    }

    /// The program from `(placeholders..., captured...)` to `outputs`, and the tensors that it captured.
    pub(crate) fn finish(self, outputs: &[&Tensor], scalars: Scalars) -> (Program, Vec<Tensor>) {
        // Pending work from before the trace is captured, so that it is done once rather than on every call.
        let kept = self.take_kept();
        let roots = Vec::from_iter(kept.iter().chain(outputs.iter().copied()));
        let graph = Graph::behind(&roots, |tensor, made_in| made_in.max(tensor.node.depends_on) >= Some(self.id));
        // An open tensor is captured instead, and leaves an input that nothing reads.
        let input = |given: &Tensor| match given.is_open() {
            true => Tensor::placeholder(given.sized("a transform").ty().clone(), self.id),
            false => given.clone(),
        };
        graph.program(&Vec::from_iter(self.placeholders.iter().map(input)), outputs, scalars)
    }

    fn take_kept(&self) -> Vec<Tensor> {
        KEPT.with_borrow_mut(|kept| kept.extract_if(.., |kept| kept.0 == self.id).map(|kept| kept.1).collect())
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        CURRENT.set(self.outer);
        self.take_kept();
        POINTS.with_borrow_mut(|points| points.pop_if(|point| point.trace == self.id));
    }
}
