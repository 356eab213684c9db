//! The graph behind lazy tensors: how it grows, and how it is let go.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use einloom_core::{Array, ArrayType};
use einloom_graph::{Op, TypeError};
use smallvec::{SmallVec, smallvec};

use super::backlog::Backlog;
use super::gradient::Tracking;
use super::open::Open;
use super::tracing::TraceId;
use super::{Tensor, at_once, evaluate, hoard};
use crate::devices::Commitment;
use crate::error::OrMisuse;

/// A value, the way to compute it, or (with neither) a trace's placeholder or an open tensor.
pub(super) struct Node {
    pub(super) ty: ArrayType,
    pub(super) value: OnceLock<Array>,
    /// Let go once there is a value, and with it the operands, unless a gradient may need them.
    source: Mutex<Option<Source>>,
    /// The latest trace on whose placeholders this depends.
    pub(super) depends_on: Option<TraceId>,
    pub(super) tracking: Tracking,
    /// That of the operands. Once there is a value, it carries its own.
    pub(super) commitment: Commitment,
    pub(super) open: Option<Box<Open>>,
}

/// One result of an application.
#[derive(Clone)]
pub(super) struct Source {
    pub(super) application: Arc<Application>,
    pub(super) result: usize,
    backlog: Backlog,
}

/// A primitive and its operands.
pub(super) struct Application {
    pub(super) op: Op,
    pub(super) operands: Tensors,
    pub(super) results: usize,
    /// The trace that was running when it was made.
    pub(super) made_in: Option<TraceId>,
}

pub(super) type Tensors = SmallVec<[Tensor; 3]>;

/// Whether an op only rearranges or relabels what is stored already.
pub(super) fn is_view(op: &Op) -> bool {
    matches!(op, Op::Broadcast { .. } | Op::Reshape(_) | Op::Transpose(_) | Op::Reverse(_) | Op::Slice { .. })
}

impl Tensor {
    pub(crate) fn from_array(array: Array) -> Tensor {
        Tensor::new(array.ty().clone(), array.into(), None, None, Tracking::Off, Commitment::Free)
    }

    pub(super) fn placeholder(ty: ArrayType, trace: TraceId) -> Tensor {
        Tensor::new(ty, OnceLock::new(), None, Some(trace), Tracking::Off, Commitment::Free)
    }

    pub(super) fn from_open(ty: ArrayType, open: Open) -> Tensor {
        let mut tensor = Tensor::new(ty, OnceLock::new(), None, None, Tracking::Off, Commitment::Free);
        Arc::get_mut(&mut tensor.node).expect("the node is new").open = Some(Box::new(open));
        tensor
    }

    /// Applies a primitive lazily.
    #[track_caller]
    pub(crate) fn apply_many(op: Op, operands: &[&Tensor]) -> Result<Tensors, TypeError> {
        Tensor::apply_as(None, op, operands)
    }

    /// Applies a primitive with one result to this tensor and then `others`, as part of the caller's op `name`.
    #[track_caller]
    pub(crate) fn apply(&self, name: &str, op: Op, others: &[&Tensor]) -> Tensor {
        let operands: SmallVec<[&Tensor; 4]> = std::iter::once(self).chain(others.iter().copied()).collect();
        Tensor::apply_as(Some(name), op, &operands).or_misuse(name).remove(0)
    }

    /// Adds a primitive to the graph, unless it costs less to apply at once.
    #[track_caller]
    pub(super) fn record(op: Op, operands: &[&Tensor]) -> Result<Tensors, TypeError> {
        if operands.iter().any(|operand| operand.is_open()) {
            return Tensor::record_open(op, operands);
        }
        let made_in = TraceId::current();
        let tracked = !matches!(op, Op::StopGradient) && operands.iter().any(|operand| operand.is_tracked());
        if made_in.is_none()
            && !tracked
            && let Some(array) = at_once::apply(&op, operands)
        {
            return Ok(smallvec![Tensor::from_array(array)]);
        }
        if !tracked && let Some(arrays) = at_once::interpret(&op, operands) {
            return Ok(arrays.into_iter().map(Tensor::from_array).collect());
        }
        let types = op.result_types(&operands.iter().map(|operand| operand.ty()).collect::<SmallVec<[_; 4]>>())?;
        let depends_on = operands.iter().filter_map(|operand| operand.node.depends_on).max();
        let commitment = operands.iter().map(|operand| operand.commitment()).collect();
        let mut backlog = Backlog::after(&op, operands.iter().map(|operand| operand.hand_on_backlog()));
        let (operands, has_effect) = (operands.iter().copied().cloned().collect(), op.has_effect());
        let application = Arc::new(Application { op, operands, results: types.len(), made_in });
        let result = |(result, ty): (usize, ArrayType)| {
            let source = Source { application: application.clone(), result, backlog: backlog.hand_on() };
            let tracking = if tracked && ty.dtype.real().is_float() { Tracking::Derived } else { Tracking::Off };
            Tensor::new(ty, OnceLock::new(), Some(source), depends_on, tracking, commitment)
        };
        let results: Tensors = types.into_iter().enumerate().map(result).collect();
        // What other ranks wait for cannot wait for a reader, whom this rank may have later than they do, or never.
        match made_in {
            Some(trace) if has_effect => results.iter().take(1).for_each(|result| trace.keep(result)),
            // After a failure it stays pending, to fail again where it is read and the error can be returned.
            None if has_effect => _ = evaluate(&Vec::from_iter(&results)),
            None if backlog.is_due() && depends_on.is_none() => evaluate::flush(&results),
            // A tracked tensor keeps its operands for the way back, evaluated or not.
            None if backlog.holds_memory && depends_on.is_none() && !tracked => {
                hoard::note(&results, application.operands.iter().map(hoard::weight).fold(0, usize::saturating_add));
            }
            _ => {}
        }
        Ok(results)
    }

    /// The value, if it has been computed.
    pub(crate) fn evaluated(&self) -> Option<&Array> {
        self.node.value.get()
    }

    /// Whether both are the same node of the graph.
    pub(crate) fn is(&self, other: &Tensor) -> bool {
        Arc::ptr_eq(&self.node, &other.node)
    }

    pub(super) fn source(&self) -> Option<Source> {
        self.with_source(|source| source.clone())
    }

    /// Works the backlog out again from those of the operands.
    pub(super) fn recount_backlog(&self, Application { op, operands, .. }: &Application) {
        self.set_backlog(Backlog::after(op, operands.iter().map(Tensor::hand_on_backlog)));
    }

    pub(super) fn set_backlog(&self, backlog: Backlog) {
        self.with_source(|source| source.iter_mut().for_each(|source| source.backlog = backlog));
    }

    /// Stores the computed value. Threads that race here have computed the same one.
    pub(super) fn settle(&self, value: Array) {
        self.node.value.get_or_init(|| value.committed(self.node.commitment.device().unwrap_or(None)));
        if !matches!(self.node.tracking, Tracking::Derived) {
            self.with_source(Option::take);
        }
    }

    fn hand_on_backlog(&self) -> Backlog {
        match self.evaluated() {
            Some(_) => Backlog::evaluated(hoard::weight(self) > 0),
            None => self.with_source(|source| source.as_mut().map_or(Backlog::NONE, |source| source.backlog.hand_on())),
        }
    }

    fn with_source<R>(&self, action: impl FnOnce(&mut Option<Source>) -> R) -> R {
        action(&mut self.node.source.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(super) fn new(
        ty: ArrayType,
        value: OnceLock<Array>,
        source: Option<Source>,
        depends_on: Option<TraceId>,
        tracking: Tracking,
        commitment: Commitment,
    ) -> Tensor {
        Tensor {
            node: Arc::new(Node {
                ty,
                value,
                source: Mutex::new(source),
                depends_on,
                tracking,
                commitment,
                open: None,
            }),
            version: 0,
        }
    }
}

/// Takes a long chain apart in a loop, where dropping each link from the one before would overflow the stack.
impl Drop for Application {
    fn drop(&mut self) {
        while let Some(operand) = self.operands.pop() {
            let source = Arc::into_inner(operand.node).and_then(|node| node.source.into_inner().ok()?);
            if let Some(mut application) = source.and_then(|source| Arc::into_inner(source.application)) {
                self.operands.append(&mut application.operands);
            }
        }
    }
}
