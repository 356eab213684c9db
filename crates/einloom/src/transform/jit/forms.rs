//! The compiled forms of one function, each for one structure of its arguments.

use std::marker::PhantomData;
use std::sync::{Arc, Mutex, PoisonError};

use einloom_core::settings;
use einloom_runtime::Cache;

use super::compiled::Compiled;
use crate::Precision;
use crate::backend::{Target, precision};
use crate::devices::Commitment;
use crate::tensor::evaluate;
use crate::tensor::tracing::{Trace, TraceId};
use crate::tree::{Outline, Structure, leaves_of, refill};
use crate::{AsTree, Error, ErrorKind, Result, Tensor, Tree};

/// The memory that the compiled forms of one function may keep.
const CACHE_BYTES: usize = 1 << 30;
/// The most that one form counts for. Otherwise two that pack a large model differently would keep evicting each other.
const FORM_BYTES: usize = CACHE_BYTES / 4;
/// The most differences that a message lists.
const LISTED: usize = 4;

pub(super) type Function<'f, S, A, R> = &'f dyn Fn(&mut S, &A) -> R;

/// The settings that a form depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Mode {
    target: Target,
    check: bool,
    precision: Precision,
}

pub(super) struct Forms<S, A, R> {
    cache: Cache<(Mode, Structure), Arc<Form<S, R>>>,
    latest: Mutex<Option<Compilation>>,
    arguments: PhantomData<fn(&A)>,
}

/// What a function was compiled for, and unless that was its first time, why.
struct Compilation {
    mode: Mode,
    outline: Outline,
    reason: Option<String>,
}

impl<S: Tree, A: Tree, R: Tree> Forms<S, A, R> {
    pub(super) fn new() -> Self {
        Forms { cache: Cache::new(CACHE_BYTES), latest: Mutex::new(None), arguments: PhantomData }
    }

    pub(super) fn call(&self, function: Function<'_, S, A, R>, state: &mut S, arguments: &impl AsTree<A>) -> Result<R> {
        if TraceId::current().is_some() {
            return Ok(function(state, &arguments.to_tree()));
        }
        let mut leaves = Vec::with_capacity(32);
        let form = self.get(function, state, arguments, &mut leaves)?;
        let manner = form.prepare(&leaves)?;
        form.call(manner, state, &leaves_of(arguments))
    }

    /// The form for this state and these arguments, whose leaves it appends to `leaves`.
    pub(super) fn get<'tree>(
        &self,
        function: Function<'_, S, A, R>,
        state: &'tree S,
        arguments: &'tree impl AsTree<A>,
        leaves: &mut Vec<&'tree Tensor>,
    ) -> Result<Arc<Form<S, R>>> {
        let unweighted = |state: &mut S, arguments: &A, (): &()| function(state, arguments);
        self.get_or(state, arguments, leaves, |commitment| {
            Form::trace(&unweighted, state, &arguments.to_tree(), &(), commitment)
        })
    }

    /// As [`get`](Self::get), where a missing form comes from `make`, which is given the commitment of the leaves.
    pub(super) fn get_or<'tree>(
        &self,
        state: &'tree S,
        arguments: &'tree impl AsTree<A>,
        leaves: &mut Vec<&'tree Tensor>,
        make: impl FnOnce(Commitment) -> Result<Form<S, R>>,
    ) -> Result<Arc<Form<S, R>>> {
        let structure = structure(state, arguments, leaves);
        let commitment = leaves.iter().map(|leaf| leaf.commitment()).collect();
        let mode = Mode { target: Target::following(commitment)?, check: settings::check(), precision: precision() };
        let key = (mode, structure);
        if let Some(form) = self.cache.get(&key) {
            return Ok(form);
        }
        let form = Arc::new(make(commitment)?);
        self.record(Compilation { mode, outline: outline(state, &*arguments.to_tree()), reason: None }, &key.1);
        if key.1.is_comparable() {
            self.cache.insert(key, form.clone(), form.compiled.cost().min(FORM_BYTES));
        }
        Ok(form)
    }

    pub(super) fn why_recompiled(&self) -> Option<String> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner).as_ref()?.reason.clone()
    }

    fn record(&self, mut new: Compilation, structure: &Structure) {
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        new.reason = latest.as_ref().map(|old| {
            let changes = new.outline.since(&old.outline).into_iter();
            let mut reasons =
                Vec::from_iter(changes.map(|it| format!("{} changed from {} to {}", it.part, it.old, it.new)));
            let [before, now] = [old.mode.target, new.mode.target].map(Target::name);
            if before != now {
                reasons.push(format!("the device changed from {before} to {now}"));
            } else if old.mode.target != new.mode.target {
                reasons.push("the setting `threads` changed".into());
            }
            if old.mode.check != new.mode.check {
                reasons.push(format!("the setting `check` changed to {}", new.mode.check));
            }
            if old.mode.precision != new.mode.precision {
                reasons.push(format!("the setting `precision` changed to {}", new.mode.precision));
            }
            if !structure.is_comparable() {
                reasons.push("a static field does not equal itself, as a NaN does not, so every call compiles".into());
            }
            if reasons.is_empty() {
                reasons.push("another thread compiled it too, or a static field changed but prints the same".into());
            }
            listed(reasons)
        });
        *latest = Some(new);
    }
}

/// The structure of a call, whose leaves it appends to `leaves`.
pub(super) fn structure<'tree, S: Tree, A: Tree>(
    state: &'tree S,
    arguments: &'tree impl AsTree<A>,
    leaves: &mut Vec<&'tree Tensor>,
) -> Structure {
    let mut structure = Structure::new();
    structure.add::<S>(state, leaves);
    structure.add(arguments, leaves);
    structure
}

pub(super) fn outline(state: &impl Tree, arguments: &impl Tree) -> Outline {
    Outline::default().with("state", state).with("arguments", arguments)
}

/// The first few of `clauses`, and how many more there are.
pub(super) fn listed(mut clauses: Vec<String>) -> String {
    if clauses.len() > LISTED {
        let more = clauses.split_off(LISTED).len();
        clauses.push(format!("and {more} more"));
    }
    clauses.join("; ")
}

/// A compiled program, and the trees that its results fill.
pub(super) struct Form<S, R> {
    pub(super) compiled: Compiled,
    /// The state after a call that changes its structure, and so replaces it whole.
    new_state: Option<S>,
    result: R,
}

/// How a call gets its results.
#[derive(Clone, Copy)]
pub(super) enum Manner {
    /// The compiled code runs.
    Run,
    /// The program's ops join the graph, for a transform or `backward` to see.
    Replay,
}

impl<S: Tree, R: Tree> Form<S, R> {
    /// Decides how to call the form on `leaves`, and evaluates them if that takes their values.
    pub(super) fn prepare(&self, leaves: &[&Tensor]) -> Result<Manner> {
        if TraceId::current().is_some() || self.compiled.is_tracked() || leaves.iter().any(|leaf| leaf.is_tracked()) {
            return Ok(Manner::Replay);
        }
        evaluate(leaves).map(|()| Manner::Run)
    }

    pub(super) fn call(&self, manner: Manner, state: &mut S, arguments: &[&Tensor]) -> Result<R> {
        let mut updated = Vec::new();
        state.for_each_mut(&mut |leaf| updated.push(leaf));
        let mut results: &mut dyn Iterator<Item = Tensor> = match manner {
            Manner::Run => &mut self.compiled.run(&mut updated, arguments)?,
            Manner::Replay if updated.is_empty() || TraceId::current().is_some() => {
                &mut self.compiled.replay(&mut updated, arguments)
            }
            // The state would gather the history of every call.
            Manner::Replay => {
                let advice = "cannot update state in place from tensors that require gradients: `detach` them";
                return Err(Error::new(ErrorKind::Type, advice));
            }
        };
        if let Some(new_state) = &self.new_state {
            *state = refill(new_state, &mut results);
        }
        Ok(refill(&self.result, &mut results))
    }

    /// The same form for other `weights`, of the structure and on the device of those that it was traced with.
    pub(super) fn with_weights(&self, weights: &impl Tree) -> Result<Self> {
        let compiled = self.compiled.with_weights(&weights.leaves())?;
        Ok(Form { compiled, new_state: self.new_state.clone(), result: self.result.clone() })
    }

    /// The function sees placeholders for `weights` too, but the form holds those as it does what was captured.
    pub(super) fn trace<A: Tree, W: Tree>(
        function: &dyn Fn(&mut S, &A, &W) -> R,
        state: &S,
        arguments: &A,
        weights: &W,
        commitment: Commitment,
    ) -> Result<Self> {
        let mut trace = Trace::start();
        let before = trace.placeholders(state);
        let mut after = before.clone();
        let result = function(&mut after, &trace.placeholders(arguments), &trace.placeholders(weights));
        let compile = |state, results: &[&Tensor]| Compiled::new(trace, state, results, &weights.leaves(), commitment);
        let (compiled, new_state) = if Structure::of(&before) == Structure::of(&after) {
            (compile([&before.leaves(), &after.leaves()], &result.leaves())?, None)
        } else {
            (compile([&[], &[]], &[after.leaves(), result.leaves()].concat())?, Some(after.clone()))
        };
        // The trees are kept only for their structure, so they need not keep the traced graph alive.
        Ok(Form {
            compiled,
            new_state: Tree::map(&new_state, Tensor::zeros_like),
            result: result.map(Tensor::zeros_like),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::jit;

    #[test]
    fn new_values_share_a_form_and_new_lengths_push_old_ones_out() {
        const BOUND: usize = 64 << 10;
        let traces = Cell::new(0);
        let mut increment = jit(|x: &Tensor| {
            traces.update(|count| count + 1);
            x + 1
        });
        increment.forms.cache = Cache::new(BOUND);
        (0..10_000).for_each(|step| drop(increment.call(&Tensor::scalar(step)).unwrap()));
        assert_eq!(traces.get(), 1);
        for length in 1..=300 {
            increment.call(&Tensor::from_slice([length], &vec![1; length])).unwrap();
            assert!(increment.forms.cache.bytes() <= BOUND);
        }
        increment.call(&Tensor::scalar(0)).unwrap();
        assert_eq!(traces.get(), 302);
    }
}
