//! Computes pending tensors, through programs that are cached by structure.

use std::sync::{Arc, LazyLock};

use einloom_core::Array;
use einloom_graph::{Op, Program};
use einloom_runtime::{Cache, Executable};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Tensor;
use super::backlog::{Backlog, MAX_PENDING};
use super::graph::{Graph, Scalars};
use super::node::is_view;
use crate::backend::{self, Target};
use crate::{Error, Result};

/// The memory that programs compiled outside `jit` may keep. Unit tests have little, so as to fill it.
const CACHE_BYTES: usize = if cfg!(test) { 64 << 10 } else { 64 << 20 };

type Programs = Cache<(Target, Program), Arc<Executable>>;

static PROGRAMS: LazyLock<Programs> = LazyLock::new(|| Cache::new(CACHE_BYTES));

/// Computes `tensors` in one program.
pub(crate) fn evaluate(tensors: &[&Tensor]) -> Result<()> {
    if tensors.iter().all(|tensor| tensor.evaluated().is_some()) {
        return Ok(());
    }
    match tensors.iter().find_map(|tensor| Some(tensor.node.depends_on?.unreadable(tensor))) {
        Some(error) => Err(error),
        None => compute(&Graph::pending(tensors)),
    }
}

/// Computes `results`, whose backlog is due, unless much of what it counts has been computed meanwhile.
pub(super) fn flush(results: &[Tensor]) {
    let graph = Graph::pending(&Vec::from_iter(results));
    if graph.steps.len() < MAX_PENDING / 2 {
        graph.steps.iter().for_each(|(tensor, source)| tensor.recount_backlog(&source.application));
    } else if compute(&graph).is_err() {
        // The graph stays pending, to fail again where it is read and the error can be returned.
        graph.steps.iter().for_each(|(tensor, _)| tensor.set_backlog(Backlog::NONE));
    }
}

/// Gives a value to every tensor of the graph that something outside it holds, so that none is computed twice.
fn compute(graph: &Graph) -> Result<()> {
    let (mut uses, mut counted) = (FxHashMap::<_, usize>::default(), FxHashSet::default());
    for (_, source) in graph.steps.iter().filter(|(_, source)| counted.insert(Arc::as_ptr(&source.application))) {
        source.application.operands.iter().for_each(|operand| *uses.entry(operand.address()).or_default() += 1);
    }
    // A view that is held is taken afterwards, from its stored operand, so that it shares that storage.
    let (mut viewed, mut views, mut outputs) = (FxHashSet::default(), Vec::new(), Vec::new());
    for (tensor, source) in graph.steps.iter().rev() {
        let inside = 1 + uses.get(&tensor.address()).unwrap_or(&0);
        if Arc::strong_count(&tensor.node) <= inside && !viewed.contains(&tensor.address()) {
            continue;
        }
        let application = &source.application;
        if is_view(&application.op) || matches!(application.op, Op::Constant(_)) {
            viewed.extend(application.operands.iter().map(Tensor::address));
            views.push((tensor, application));
        } else {
            outputs.push(tensor);
        }
    }

    if !outputs.is_empty() {
        let (program, captured) = graph.program(&[], &outputs, Scalars::Arguments);
        let results = backend::run(&*compiled(program)?, &mut values(&captured))?;
        outputs.iter().zip(results).for_each(|(tensor, value)| tensor.settle(value));
    }
    for (tensor, application) in views.into_iter().rev() {
        let view = einloom_graph::evaluate(&application.op, &values(&application.operands));
        tensor.settle(view.map_err(Error::execution)?.remove(0));
    }
    Ok(())
}

fn values(tensors: &[Tensor]) -> Vec<Array> {
    tensors.iter().map(|tensor| tensor.evaluated().expect("what is not pending has a value").clone()).collect()
}

fn compiled(program: Program) -> Result<Arc<Executable>> {
    let key = (Target::current()?, program);
    if let Some(executable) = PROGRAMS.get(&key) {
        return Ok(executable);
    }
    let executable = Arc::new(key.0.compile(&key.1, &[])?);
    let cost = backend::cost(&key.1, &executable);
    PROGRAMS.insert(key, executable.clone(), cost);
    Ok(executable)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endless_steps_keep_memory_bounded() {
        let x = Tensor::from([1, 2, 3]);
        let step = |scalar: i32| {
            drop(&x - scalar);
            assert_eq!((&x * scalar).sum(..).item::<i32>().unwrap(), 6 * scalar);
            (crate::compilations(), Arc::strong_count(&x.node))
        };
        let first = step(2);
        (3..10_000).for_each(|scalar| assert_eq!(step(scalar), first));

        let doubled = &x + &x;
        let (program, _) = Graph::pending(&[&doubled]).program(&[], &[&doubled], Scalars::Arguments);
        let oldest = Arc::downgrade(&compiled(program).unwrap());
        assert!(oldest.upgrade().is_some());
        for length in 1..=300 {
            (Tensor::from_slice([length], &vec![1; length]) + 1).evaluate().unwrap();
            assert!(PROGRAMS.bytes() <= CACHE_BYTES);
        }
        assert!(oldest.upgrade().is_none());
    }
}
