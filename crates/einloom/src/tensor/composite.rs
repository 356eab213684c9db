//! Ops of a dozen primitives, recorded as one. Outside a trace, every primitive costs about a microsecond each time it
//! is applied, so such an op is traced once for each type, and then applied as a call.

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::sync::Arc;

use einloom_core::{ArrayType, settings};
use einloom_graph::{Derivative, Op};
use rustc_hash::FxHashMap;

use super::Tensor;
use super::graph::Scalars;
use super::tracing::{Trace, TraceId};

/// The calls that a thread keeps. Tracing again is cheap, so they are all dropped when there are more.
const MAX_CALLS: usize = 256;

/// An op's name, its axis, and the type of its operand.
type Signature = (&'static str, isize, ArrayType);

thread_local!(static CALLS: RefCell<FxHashMap<Signature, Op>> = RefCell::default());

/// `composite!(name, axis, x = tensor => body)` is the body, which may depend on nothing but `x` and the axis. It is a
/// macro because misuse inside a closure would not be reported at the caller's line.
macro_rules! composite {
    ($name:literal, $axis:expr, $x:ident = $tensor:expr => $body:expr) => {
        match $crate::tensor::composite::Composite::start($name, $axis, $tensor) {
            std::ops::ControlFlow::Break(result) => result,
            std::ops::ControlFlow::Continue(($x, composite)) => composite.finish($body),
        }
    };
}
pub(crate) use composite;

impl Tensor {
    /// Whether a transform, a gradient or a check must see the primitives that are applied to it.
    pub(crate) fn is_watched(&self) -> bool {
        TraceId::current().is_some() || self.node.depends_on.is_some() || self.is_tracked() || settings::check()
    }
}

/// An op whose body is running, and its trace if it is being recorded.
pub(crate) struct Composite<'a>(Option<(Trace, Signature, &'a Tensor)>);

impl<'a> Composite<'a> {
    /// The result, or what to run the body on.
    pub(crate) fn start(name: &'static str, axis: isize, x: &'a Tensor) -> ControlFlow<Tensor, (Tensor, Self)> {
        if x.is_watched() {
            return ControlFlow::Continue((x.clone(), Composite(None)));
        }
        let signature = (name, axis, x.ty().clone());
        if let Some(call) = CALLS.with_borrow(|calls| calls.get(&signature).cloned()) {
            return ControlFlow::Break(x.apply(name, call, &[]));
        }
        let mut trace = Trace::start();
        ControlFlow::Continue((trace.placeholder(x), Composite(Some((trace, signature, x)))))
    }

    pub(crate) fn finish(self, result: Tensor) -> Tensor {
        let Some((trace, signature, x)) = self.0 else { return result };
        let (body, _) = trace.finish(&[&result], Scalars::Constants);
        let (name, call) = (signature.0, Op::Call { body: Arc::new(body), derivative: Derivative::Plain });
        CALLS.with_borrow_mut(|calls| {
            if calls.len() == MAX_CALLS {
                calls.clear();
            }
            calls.insert(signature, call.clone());
        });
        x.apply(name, call, &[])
    }
}
