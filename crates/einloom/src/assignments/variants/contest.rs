//! Variants as the tuner's candidates.

use std::hash::{Hash, Hasher};

use einloom_core::ArrayLike;
use einloom_runtime::{Candidates, Key, race};
use rustc_hash::FxHasher;

use crate::assignments::{Bindings, Routine};
use crate::backend::Target;
use crate::tensor::evaluate;

pub(super) struct Contest<'a> {
    pub routines: &'a [Routine],
    /// What they are timed on.
    pub sample: &'a Bindings,
    pub target: Target,
}

impl Candidates for Contest<'_> {
    /// It goes by text, since the identities of arrays and loops differ from one process to the next.
    fn key(&self, isa: &str, threads: usize) -> Key {
        let mut hasher = FxHasher::default();
        for routine in self.routines {
            (routine.to_string(), routine.symbols_in(self.sample)).hash(&mut hasher);
            let targets = routine.statement.steps.iter().filter_map(|step| step.target());
            routine.read().chain(targets).for_each(|array| (array.ty(), array.kind).hash(&mut hasher));
        }
        Key::here(isa, threads, hasher.finish())
    }

    fn count(&self) -> usize {
        self.routines.len()
    }

    fn ops(&self) -> String {
        format!("variants {}", Vec::from_iter(self.routines.iter().map(Routine::label)).join(", "))
    }

    fn race(&mut self, _threads: usize) -> Option<(usize, f64)> {
        // Each keeps its own state from run to run, and so updates it in place, as it will in use.
        let mut bindings = vec![self.sample.clone(); self.routines.len()];
        let run = |position: usize| {
            let (routine, bindings) = (&self.routines[position], &mut bindings[position]);
            routine.run(bindings)?;
            // Within a trace, a run is only recorded.
            evaluate(&Vec::from_iter(routine.written().map(|array| &bindings[array])))?;
            self.target.finish()
        };
        // Tuning only ever adds speed, so a trial that fails leaves the first variant.
        race(self.routines.len(), run).ok()
    }
}
