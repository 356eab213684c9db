//! Writes to part of a large tensor, done in its own memory. Left pending, each would copy all of it when it is read.

use std::sync::Arc;

use einloom_graph::Op;
use einloom_runtime::Alias;

use super::Tensor;
use super::evaluate::{evaluate, run};
use super::graph::Graph;
use super::node::Application;
use super::recipe::Job;

/// Copying less than this takes no longer than starting a program.
const LEAST_BYTES: usize = 64 << 10;

impl Tensor {
    /// Computes this tensor now, if it updates part of a large one that nothing else can see, in that one's memory.
    /// After a failure it stays pending, to fail again where it is read and the error can be returned.
    pub(super) fn finish_in_place(&mut self) {
        let Some(source) = self.source().filter(|source| self.is_large_update(&source.application)) else { return };
        if !source.application.has_target_to_itself() {
            return;
        }
        let (op, mut operands) = (source.application.op.clone(), source.application.operands.clone());
        let graph = Graph::pending(&[self]);
        let Job { recipe, mut arguments, .. } = Job::of(&graph);
        // Untouched zeros enter a program as one element, which has no room for the result.
        if arguments[0].ty() != self.ty() {
            return;
        }

        // The argument must be the only holder of the target's memory.
        let commitment = self.commitment();
        drop((graph, source, operands.remove(0)));
        self.node = self.zeros_like().node;
        let mut results = match run(recipe, Some(Alias { input: 0, output: 0 }), &mut arguments, commitment) {
            Ok(results) => results.into_iter().map(Tensor::from_array).collect(),
            Err(error) if arguments[0].ty() != self.ty() => [self.lost(&error)].into_iter().collect(),
            Err(_) => {
                operands.insert(0, Tensor::from_array(arguments.remove(0)));
                Tensor::record(op, &Vec::from_iter(&operands)).expect("the op was checked when applied")
            }
        };
        self.node = results.remove(0).node;
    }

    fn is_large_update(&self, application: &Application) -> bool {
        let is_plain = application.made_in.is_none() && self.node.depends_on.is_none() && !self.is_tracked();
        matches!(application.op, Op::Scatter { .. }) && is_plain && self.ty().bytes() >= LEAST_BYTES
    }
}

impl Application {
    /// Whether nothing else holds the first operand or its memory. It evaluates the operands, since the others may be
    /// computed from the first, and let go of it only then.
    fn has_target_to_itself(&self) -> bool {
        let target = &self.operands[0];
        let is_alone = || Arc::strong_count(&target.node) == 1;
        // Computing a target that something else holds would make one of the copies that this is to save.
        (target.is_evaluated() || is_alone())
            && evaluate(&Vec::from_iter(&self.operands)).is_ok()
            && is_alone()
            && target.evaluated().is_some_and(|array| array.is_unique() && array.covers_storage())
    }
}
