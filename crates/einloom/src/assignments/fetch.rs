//! The sources that overwrite a whole array.

use std::fmt;
use std::sync::Arc;

use einloom_core::{ArrayLike, Element, Scalar};

use super::accumulation::Accumulation;
use super::array::Cell;
use super::expression::{Term, exactly};
use super::{Array, Expression, Index, Loop, Symbol};
use crate::error::require;
use crate::{Result, Tensor};

/// What [`Array::fetch`] fills an array with.
#[derive(Clone, Debug)]
pub struct Fetch(pub(super) Source);

#[derive(Clone, Debug)]
pub(super) enum Source {
    Constant(Scalar),
    Imported(Import),
    Slice(Array, Index),
    Symbol(Symbol),
}

#[derive(Clone)]
pub(super) struct Import(pub Arc<dyn Fn() -> Result<Tensor> + Send + Sync>);

impl Fetch {
    /// One value for every cell.
    pub fn constant<T: Element>(value: T) -> Fetch {
        Fetch(Source::Constant(Scalar::new(value)))
    }

    /// The elements of a tensor, which has the array's type.
    pub fn tensor(tensor: Tensor) -> Fetch {
        Fetch::function(move || Ok(tensor.clone()))
    }

    /// The elements of what `function` gives. It is called before each run, which within `jit` is once, in tracing.
    pub fn function(function: impl Fn() -> Result<Tensor> + Send + Sync + 'static) -> Fetch {
        Fetch(Source::Imported(Import(Arc::new(function))))
    }

    /// The slice of `source` at `batch` along its first axis: a number, or an index in symbols.
    #[track_caller]
    pub fn slice(source: &Array, batch: impl Into<Index>) -> Fetch {
        let batch = batch.into().checked("Fetch::slice");
        require!("Fetch::slice", batch.loops().next().is_none(), "the batch index cannot depend on a loop");
        Fetch(Source::Slice(source.clone(), batch))
    }

    /// The value of `symbol`, converted to the array's dtype, for every cell.
    pub fn symbol(symbol: Symbol) -> Fetch {
        Fetch(Source::Symbol(symbol))
    }

    #[track_caller]
    pub(super) fn checked_for(self, target: &Array) -> Source {
        match self.0 {
            Source::Constant(value) => Source::Constant(exactly("fetch", value, target.dtype())),
            Source::Slice(ref source, _) => {
                let fits = source.dtype() == target.dtype() && source.shape().get(1..) == Some(&target.shape()[..]);
                require!("fetch", fits, "a slice of {} is not {}", source.ty(), target.ty());
                self.0
            }
            other => other,
        }
    }
}

impl Source {
    /// The assignment to `target` that means the same, or else what must be imported.
    pub(super) fn as_accumulation(&self, target: &Array) -> Result<Accumulation, &Import> {
        let indices = Vec::from_iter(target.shape().iter().map(|&extent| Index::from(Loop::new("cell", extent))));
        let value = match self {
            Source::Imported(import) => return Err(import),
            Source::Constant(value) => Expression::leaf(Term::Constant(*value), target.dtype()),
            Source::Slice(source, batch) => source.at([std::slice::from_ref(batch), &indices].concat()),
            Source::Symbol(symbol) => Expression::index(*symbol).cast(target.dtype()),
        };
        Ok(Accumulation { target: Cell { array: target.clone(), indices }, fold: None, value, from_neutral: false })
    }
}

impl fmt::Debug for Import {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Import")
    }
}
