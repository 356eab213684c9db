//! Computes pending tensors, through programs that are cached by structure.

use std::sync::{Arc, LazyLock};

use einloom_core::Array;
use einloom_runtime::{Alias, Cache, Executable};
use smallvec::SmallVec;

use super::Tensor;
use super::backlog::{Backlog, MAX_PENDING};
use super::graph::Graph;
use super::recipe::{Job, Recipe};
use crate::backend::{self, Target};
use crate::devices::Commitment;
use crate::{Error, Result};

/// The memory that programs compiled outside `jit` may keep. Unit tests have little, so as to fill it.
const CACHE_BYTES: usize = if cfg!(test) { 64 << 10 } else { 64 << 20 };

type Programs = Cache<(Target, Recipe, Option<Alias>), Arc<Executable>>;

static PROGRAMS: LazyLock<Programs> = LazyLock::new(|| Cache::new(CACHE_BYTES));

/// Computes `tensors` in one program for each device that they are committed to.
pub(crate) fn evaluate(tensors: &[&Tensor]) -> Result<()> {
    if tensors.iter().all(|tensor| tensor.evaluated().is_some()) {
        return Ok(());
    }
    if let Some(error) = tensors.iter().find_map(|tensor| Some(tensor.node.depends_on?.unreadable(tensor))) {
        return Err(error);
    }
    if let Some(open) = tensors.iter().find_map(|tensor| tensor.open()) {
        return Err(open.unreadable());
    }
    while let Some(next) = tensors.iter().find(|tensor| tensor.evaluated().is_none()) {
        let commitment = next.node.commitment;
        let group = tensors.iter().copied().filter(|tensor| tensor.node.commitment == commitment);
        compute(&Graph::pending(&SmallVec::<[_; 8]>::from_iter(group)), commitment)?;
    }
    Ok(())
}

/// Computes `results`, whose backlog is due, unless much of what it counts has been computed meanwhile.
pub(super) fn flush(results: &[Tensor]) {
    let graph = Graph::pending(&Vec::from_iter(results));
    if graph.steps.len() < MAX_PENDING / 2 {
        graph.steps.iter().for_each(|(tensor, source)| tensor.recount_backlog(&source.application));
    } else if compute(&graph, results.iter().map(Tensor::commitment).collect()).is_err() {
        // The graph stays pending, to fail again where it is read and the error can be returned.
        graph.steps.iter().for_each(|(tensor, _)| tensor.set_backlog(Backlog::NONE));
    }
}

fn compute(graph: &Graph, commitment: Commitment) -> Result<()> {
    let Job { recipe, mut arguments, outputs, views } = Job::of(graph);
    if !outputs.is_empty() {
        let results = run(recipe, None, &mut arguments, commitment)?;
        outputs.iter().zip(results).for_each(|(tensor, value)| tensor.settle(value));
    }
    for (tensor, application) in views.into_iter().rev() {
        let view = einloom_graph::evaluate(&application.op, &values(&application.operands));
        tensor.settle(view.map_err(Error::execution)?.remove(0));
    }
    Ok(())
}

/// Runs a recipe's program, in which a result may take the place of an argument.
pub(super) fn run(
    recipe: Recipe,
    alias: Option<Alias>,
    arguments: &mut [Array],
    commitment: Commitment,
) -> Result<Vec<Array>> {
    let target = Target::following(commitment)?;
    target.run(&*compiled(target, recipe, alias)?, arguments)
}

fn values(tensors: &[Tensor]) -> Vec<Array> {
    tensors.iter().map(|tensor| tensor.evaluated().expect("what is not pending has a value").clone()).collect()
}

fn compiled(target: Target, recipe: Recipe, alias: Option<Alias>) -> Result<Arc<Executable>> {
    let key = (target, recipe, alias);
    if let Some(executable) = PROGRAMS.get(&key) {
        return Ok(executable);
    }
    let program = key.1.program();
    let executable = Arc::new(key.0.compile(&program, alias.as_slice(), &[])?);
    let cost = backend::cost(&program, &executable);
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
        let recipe = Job::of(&Graph::pending(&[&doubled])).recipe;
        let oldest = Arc::downgrade(&compiled(Target::current().unwrap(), recipe, None).unwrap());
        assert!(oldest.upgrade().is_some());
        for length in 1..=300 {
            (Tensor::from_slice([length], &vec![1; length]) + 1).evaluate().unwrap();
            assert!(PROGRAMS.bytes() <= CACHE_BYTES);
        }
        assert!(oldest.upgrade().is_none());
    }
}
