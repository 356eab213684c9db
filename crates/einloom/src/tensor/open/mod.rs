//! Open tensors: parameters with sizes that their first use decides.
//!
//! The tensors of a layer are a *family*, made together by one [`Blueprint`] once all its sizes are known. An
//! `inference` gives each family a place for its decisions, which the ops in `uses` make. From then on, a member has the
//! type of a stand-in, which takes its place in every op.

mod blueprint;
mod inference;
mod uses;

use std::panic::Location;
use std::sync::{Arc, OnceLock};

use einloom_core::{ArrayType, Shape};
use einloom_graph::{Op, TypeError};
use smallvec::smallvec;

pub(crate) use self::blueprint::Build;
use self::blueprint::{Blueprint, Derive, Extent};
use self::inference::fail;
pub(crate) use self::inference::infer_leaves;
use super::Tensor;
use super::node::Tensors;
use super::tracing::TraceId;
use crate::error::{CallerLine, OrMisuse, misuse};
use crate::{Error, ErrorKind, Result, Tree};

/// A member of a family, or what ops that keep its sizes open have made of one.
pub(super) struct Open {
    family: Arc<Family>,
    /// The member's position in the family.
    member: usize,
    /// The member's path in its model, if that is known.
    path: Option<String>,
    derive: Arc<Derive>,
    extents: Vec<Extent>,
    stand_in: OnceLock<Tensor>,
}

struct Family {
    blueprint: Arc<Blueprint>,
    /// That of the inference, outside which nothing is decided.
    trace: Option<TraceId>,
    /// One for each size.
    decisions: Vec<OnceLock<Decision>>,
    built: OnceLock<Built>,
}

/// The value of a size, and the use that gave it.
struct Decision {
    value: usize,
    op: String,
    line: &'static Location<'static>,
}

/// The members, and a placeholder for each, so that the inference sees only their types.
struct Built {
    members: Vec<Tensor>,
    stand_ins: Vec<Tensor>,
}

impl Family {
    fn new(blueprint: Arc<Blueprint>, trace: Option<TraceId>) -> Arc<Family> {
        let decisions = (0..blueprint.sizes()).map(|_| OnceLock::new()).collect();
        Arc::new(Family { blueprint, trace, decisions, built: OnceLock::new() })
    }

    /// The trace of the inference, while that is running.
    fn inference(&self) -> Option<TraceId> {
        self.trace.filter(|&trace| TraceId::current() >= Some(trace))
    }
}

impl Open {
    /// The placeholder that takes this tensor's place, once every size is decided.
    #[cold]
    pub(super) fn stand_in(&self) -> Option<&Tensor> {
        let built = self.family.built.get()?;
        Some(self.stand_in.get_or_init(|| (self.derive)(&built.stand_ins)))
    }

    /// Why this tensor has no value.
    pub(super) fn unreadable(&self) -> Error {
        match self.family.inference() {
            Some(_) => Error::new(ErrorKind::Trace, "cannot read a parameter within `infer`, which sees only types"),
            None => Error::new(ErrorKind::Type, self.advice(None)),
        }
    }

    /// The extent of `axis`, if it is known yet.
    fn extent(&self, axis: usize) -> Option<usize> {
        // The samples only suggest how an extent follows from the sizes.
        if let Some(stand_in) = self.stand_in() {
            return Some(stand_in.shape()[axis]);
        }
        match self.extents[axis] {
            Extent::Fixed(extent) => Some(extent),
            Extent::Showing { size, first, step } => {
                (first + step * self.family.decisions[size].get()?.value).checked_sub(step)
            }
            Extent::Following => None,
        }
    }

    /// The shape, with a question mark for what is not known yet.
    pub(super) fn shape(&self) -> String {
        let extent = |axis| self.extent(axis).map_or("?".into(), |extent| extent.to_string());
        format!("({})", Vec::from_iter((0..self.extents.len()).map(extent)).join(", "))
    }

    /// What messages call this tensor, if its path is `path`.
    fn described(&self, path: Option<&str>) -> String {
        let name = path.filter(|path| !path.is_empty()).map_or("the parameter".into(), |path| format!("`{path}`"));
        format!("{name} of {}, made at {},", self.shape(), self.family.blueprint.line)
    }

    /// Why this tensor serves for nothing outside an inference.
    fn advice(&self, path: Option<&str>) -> String {
        format!("{} has open sizes: use the model that `infer` returns", self.described(path))
    }

    #[track_caller]
    fn inference_for(&self, op: &str) -> TraceId {
        let Some(trace) = self.family.inference() else { misuse(op, self.advice(None)) };
        trace
    }

    /// Another tensor of this one's family.
    fn derived(&self, derive: Arc<Derive>) -> Tensor {
        Tensor::of_family(self.family.clone(), self.member, self.path.clone(), derive)
    }
}

impl Tensor {
    /// What `build` gives for so many `sizes`, with those left open.
    #[track_caller]
    pub(crate) fn open_family(sizes: usize, build: Build) -> Vec<Tensor> {
        let _line = CallerLine::hold();
        let family = Family::new(Arc::new(Blueprint::new(sizes, build)), None);
        let member = |member| Tensor::of_family(family.clone(), member, None, Arc::new(move |all| all[member].clone()));
        (0..family.blueprint.tensors()).map(member).collect()
    }

    fn of_family(family: Arc<Family>, member: usize, path: Option<String>, derive: Arc<Derive>) -> Tensor {
        let (extents, ty): (_, ArrayType) = family.blueprint.outline(&*derive);
        Tensor::from_open(ty, Open { family, member, path, derive, extents, stand_in: OnceLock::new() })
    }

    pub(super) fn open(&self) -> Option<&Open> {
        self.node.open.as_deref()
    }

    /// Whether this tensor was made with open sizes, which an inference may have decided since.
    pub(crate) fn is_open(&self) -> bool {
        self.node.open.is_some()
    }

    /// Whether it waits for a size to be decided.
    pub(crate) fn is_unsized(&self) -> bool {
        self.open().is_some_and(|open| open.family.built.get().is_none())
    }

    /// `function` of this tensor: now, or if it is open, once its sizes are decided.
    pub(crate) fn once_sized(&self, function: impl Fn(&Tensor) -> Tensor + Send + Sync + 'static) -> Tensor {
        let Some(open) = self.open() else { return function(self) };
        let derive = open.derive.clone();
        open.derived(Arc::new(move |members| function(&derive(members))))
    }

    /// This tensor, or its stand-in if it is open. `op` cannot do without its sizes.
    #[track_caller]
    pub(crate) fn sized(&self, op: &str) -> &Tensor {
        let Some(open) = self.open() else { return self };
        open.inference_for(op);
        let (parameter, line) = (|| open.described(open.path.as_deref()), CallerLine::current());
        open.stand_in().unwrap_or_else(|| {
            fail(format!("{} has a size that nothing decides before its use at {line}", parameter()))
        })
    }

    /// Whether a transform must leave this tensor as it is, for a use within to decide its sizes.
    #[track_caller]
    pub(super) fn stays_open(&self) -> bool {
        self.open().map(|open| open.inference_for("a transform")).is_some()
    }

    /// As [`record`](Self::record), where some of the operands are open.
    #[track_caller]
    pub(super) fn record_open(op: Op, operands: &[&Tensor]) -> Result<Tensors, TypeError> {
        let _line = CallerLine::hold();
        let first = operands.iter().find_map(|operand| operand.open()).expect("some operand is open");
        let derivation = |operand: &&Tensor| match operand.open() {
            Some(open) => Arc::ptr_eq(&open.family, &first.family).then(|| open.derive.clone()),
            None => (operand.rank() == 0).then(|| always((*operand).clone())),
        };
        match operands.iter().map(derivation).collect::<Option<Vec<_>>>().filter(|_| can_wait(&op)) {
            Some(parts) => Ok(smallvec![first.derived(Arc::new(move |members| {
                broadcast_and_apply(&op, Vec::from_iter(parts.iter().map(|part| part(members))))
            }))]),
            None => {
                let operands = Vec::from_iter(operands.iter().map(|operand| operand.sized(op.name())));
                Tensor::record(op, &operands)
            }
        }
    }
}

/// An error if a leaf of `model` is open, and no inference is running that could decide its sizes.
pub(crate) fn check_inferred(model: &impl Tree) -> Result<()> {
    let mut refusal = None;
    model.for_each(|path, leaf| {
        if let Some(open) = leaf.open().filter(|open| open.family.inference().is_none()) {
            refusal.get_or_insert_with(|| open.advice(Some(&path.to_string())));
        }
    });
    refusal.map_or(Ok(()), |advice| Err(Error::new(ErrorKind::Type, advice)))
}

/// Whether an op is the same for any extents, and so can wait for them.
fn can_wait(op: &Op) -> bool {
    let is_elementwise = matches!(op, Op::Unary(_) | Op::Binary(_) | Op::Compare(_) | Op::Select | Op::Convert(_));
    is_elementwise || matches!(op, Op::Transpose(_) | Op::Reverse(_) | Op::StopGradient | Op::Check(_))
}

fn always(tensor: Tensor) -> Arc<Derive> {
    Arc::new(move |_| tensor.clone())
}

fn broadcast_and_apply(op: &Op, operands: Vec<Tensor>) -> Tensor {
    let shape = operands.iter().try_fold(Shape::scalar(), |shape, operand| shape.broadcast(operand.shape()));
    let shape = shape.or_misuse(op.name());
    let operands = Vec::from_iter(operands.iter().map(|operand| operand.stretch(op.name(), &shape)));
    Tensor::record(op.clone(), &Vec::from_iter(&operands)).or_misuse(op.name()).remove(0)
}
