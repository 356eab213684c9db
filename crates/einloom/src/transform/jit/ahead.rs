//! Functions that are compiled ahead of their calls, and refuse arguments of any other structure.

use std::marker::PhantomData;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::forms::{Form, Forms, Function, listed, outline, structure};
use crate::tree::{Outline, Structure, leaves_of};
use crate::{AsTree, Error, ErrorKind, Result, Tree};

/// The programs that [`Jit::compile`](crate::Jit::compile) made. They stay for as long as this does, on the device
/// that they were compiled for, and any number of threads may call them.
pub struct Precompiled<A, R>(pub(super) PrecompiledMut<(), A, R>);

impl<A: Tree, R: Tree> Precompiled<A, R> {
    /// Runs the program for such arguments. If there is none, the error names the leaves that do not fit.
    pub fn call(&self, arguments: &impl AsTree<A>) -> Result<R> {
        self.0.call(&mut (), arguments)
    }
}

/// The programs that [`JitMut::compile`](crate::JitMut::compile) made.
pub struct PrecompiledMut<S, A, R> {
    forms: FxHashMap<Structure, Arc<Form<S, R>>>,
    outlines: Vec<Outline>,
    arguments: PhantomData<fn(&A)>,
}

impl<S: Tree, A: Tree, R: Tree> PrecompiledMut<S, A, R> {
    pub(super) fn new(
        known: &Forms<S, A, R>,
        function: Function<'_, S, A, R>,
        examples: impl IntoIterator<Item = (S, A)>,
    ) -> Result<Self> {
        let (mut forms, mut outlines) = (FxHashMap::default(), Vec::new());
        for (state, arguments) in examples {
            let structure = structure::<S, A>(&state, &arguments, &mut Vec::new());
            if !structure.is_comparable() {
                return Err(Error::new(ErrorKind::Type, "no call could fit a static field that does not equal itself"));
            }
            forms.insert(structure, known.get(function, &state, &arguments, &mut Vec::new())?);
            outlines.push(outline(&state, &arguments));
        }
        Ok(PrecompiledMut { forms, outlines, arguments: PhantomData })
    }

    /// As [`Precompiled::call`]. The state is updated as by [`JitMut::call`](crate::JitMut::call).
    pub fn call(&self, state: &mut S, arguments: &impl AsTree<A>) -> Result<R> {
        let mut leaves = Vec::new();
        let Some(form) = self.forms.get(&structure(state, arguments, &mut leaves)) else {
            return Err(self.refusal(&outline(state, &*arguments.to_tree())));
        };
        let manner = form.prepare(&leaves)?;
        form.call(manner, state, &leaves_of(arguments))
    }

    /// How a call differs from the program that comes nearest.
    fn refusal(&self, given: &Outline) -> Error {
        let cause = match self.outlines.iter().map(|outline| given.since(outline)).min_by_key(Vec::len) {
            None => "none was compiled".into(),
            Some(differences) if differences.is_empty() => "a static field differs, though it prints the same".into(),
            Some(differences) => {
                listed(differences.iter().map(|it| format!("{} is {}, not {}", it.part, it.new, it.old)).collect())
            }
        };
        Error::new(ErrorKind::Type, format_args!("no program fits this call: {cause}"))
    }
}
