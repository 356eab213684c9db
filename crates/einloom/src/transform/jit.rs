//! Closures that are traced and compiled once for each structure of their arguments.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use einloom_runtime::Cache;

use super::compiled::{Compiled, Stage};
use crate::backend::Target;
use crate::tensor::evaluate;
use crate::tensor::tracing::{Trace, TraceId};
use crate::tree::{Structure, refill};
use crate::{Profile, Result, Tensor, Tree};

/// The memory that the compiled forms of one function may keep.
const CACHE_BYTES: usize = 256 << 20;

/// Compiles `function` into one program, on its first call with each structure of arguments: their shapes, dtypes,
/// lengths and static fields.
///
/// The closure runs only then, on placeholders, and whatever it captures is fixed from then on.
///
/// ```
/// # use einloom::prelude::*;
/// let distance = jit(|(x, y): &(Tensor, Tensor)| (x - y).norm(..));
/// assert_eq!(distance.call(&(Tensor::from([4.0f32, 6.0]), Tensor::from([1.0f32, 2.0])))?.item::<f32>()?, 5.0);
/// # Ok::<(), einloom::Error>(())
/// ```
pub fn jit<A: Tree, R: Tree, F: Fn(&A) -> R>(function: F) -> Jit<A, R, F> {
    Jit { function, forms: Forms::new() }
}

/// As [`jit`], for a function that also updates some state, which the program does in place.
///
/// ```
/// # use einloom::prelude::*;
/// let accumulate = jit_mut(|total: &mut Tensor, x: &Tensor| *total += x.sum(..));
/// let mut total = Tensor::scalar(1);
/// accumulate.call(&mut total, &Tensor::from([2, 3]))?;
/// assert_eq!(total.item::<i32>()?, 6);
/// # Ok::<(), einloom::Error>(())
/// ```
pub fn jit_mut<S: Tree, A: Tree, R: Tree, F: Fn(&mut S, &A) -> R>(function: F) -> JitMut<S, A, R, F> {
    JitMut { function, forms: Forms::new() }
}

/// A function made by [`jit`].
pub struct Jit<A, R, F> {
    function: F,
    forms: Forms<(), A, R>,
}

impl<A: Tree, R: Tree, F: Fn(&A) -> R> Jit<A, R, F> {
    /// Runs the function. Within another transform, it becomes part of that one's program.
    pub fn call(&self, arguments: &A) -> Result<R> {
        self.forms.call(&|(), arguments| (self.function)(arguments), &mut (), arguments)
    }

    /// How many kernels a call with such arguments runs.
    pub fn kernel_count(&self, arguments: &A) -> Result<usize> {
        Ok(self.form(arguments)?.compiled.kernel_count())
    }

    /// Runs the function for about `duration`, and times each kernel.
    pub fn profile(&self, arguments: &A, duration: Duration) -> Result<Profile> {
        self.form(arguments)?.compiled.profile(&arguments.leaves(), duration)
    }

    /// The text of the program for such arguments, at one stage of compiling.
    pub fn describe(&self, arguments: &A, stage: Stage) -> Result<String> {
        self.form(arguments)?.compiled.describe(stage)
    }

    /// The program for such arguments as StableHLO text, whose `@main` takes their leaves and gives the result's.
    pub fn to_stablehlo(&self, arguments: &A) -> Result<String> {
        self.form(arguments)?.compiled.to_stablehlo()
    }

    fn form(&self, arguments: &A) -> Result<Arc<Form<(), R>>> {
        self.forms.get(&|(), arguments| (self.function)(arguments), &(), arguments, &mut Vec::new())
    }
}

/// A function made by [`jit_mut`].
pub struct JitMut<S, A, R, F> {
    function: F,
    forms: Forms<S, A, R>,
}

impl<S: Tree, A: Tree, R: Tree, F: Fn(&mut S, &A) -> R> JitMut<S, A, R, F> {
    /// Runs the function. Clones of the state keep their values, and so does the state itself if the call fails.
    /// Within another transform, it becomes part of that one's program.
    pub fn call(&self, state: &mut S, arguments: &A) -> Result<R> {
        self.forms.call(&self.function, state, arguments)
    }

    /// How many kernels a call with such state and arguments runs.
    pub fn kernel_count(&self, state: &S, arguments: &A) -> Result<usize> {
        Ok(self.forms.get(&self.function, state, arguments, &mut Vec::new())?.compiled.kernel_count())
    }

    /// Runs the function on a copy of the state for about `duration`, and times each kernel.
    pub fn profile(&self, state: &S, arguments: &A, duration: Duration) -> Result<Profile> {
        let mut leaves = Vec::new();
        self.forms.get(&self.function, state, arguments, &mut leaves)?.compiled.profile(&leaves, duration)
    }

    /// The text of the program for such state and arguments, at one stage of compiling.
    pub fn describe(&self, state: &S, arguments: &A, stage: Stage) -> Result<String> {
        self.forms.get(&self.function, state, arguments, &mut Vec::new())?.compiled.describe(stage)
    }

    /// The program for such state and arguments as StableHLO text, whose `@main` takes the leaves of both. It gives
    /// those of the state that change, each paired with its argument by `tf.aliasing_output`, and then the result's.
    /// If the state's structure changes, it gives the whole new state instead, unpaired.
    pub fn to_stablehlo(&self, state: &S, arguments: &A) -> Result<String> {
        self.forms.get(&self.function, state, arguments, &mut Vec::new())?.compiled.to_stablehlo()
    }
}

/// A compiled program, and the trees that its results fill.
struct Form<S, R> {
    compiled: Compiled,
    /// The state after a call that changes its structure, and so replaces it whole.
    new_state: Option<S>,
    result: R,
}

/// The compiled forms of one function.
struct Forms<S, A, R> {
    cache: Cache<(Target, Structure), Arc<Form<S, R>>>,
    arguments: PhantomData<fn(&A)>,
}

type Function<'f, S, A, R> = &'f dyn Fn(&mut S, &A) -> R;

impl<S: Tree, A: Tree, R: Tree> Forms<S, A, R> {
    fn new() -> Self {
        Forms { cache: Cache::new(CACHE_BYTES), arguments: PhantomData }
    }

    fn call(&self, function: Function<'_, S, A, R>, state: &mut S, arguments: &A) -> Result<R> {
        if TraceId::current().is_some() {
            return Ok(function(state, arguments));
        }
        let mut leaves = Vec::with_capacity(32);
        let form = self.get(function, state, arguments, &mut leaves)?;
        evaluate(&leaves)?;
        let mut updated = Vec::with_capacity(leaves.len());
        state.for_each_mut(&mut |leaf| updated.push(leaf));
        let mut results = form.compiled.run(&mut updated, &arguments.leaves())?;
        if let Some(new_state) = &form.new_state {
            *state = refill(new_state, &mut results);
        }
        Ok(refill(&form.result, &mut results))
    }

    /// The form for this state and these arguments, whose leaves it appends to `leaves`.
    fn get<'tree>(
        &self,
        function: Function<'_, S, A, R>,
        state: &'tree S,
        arguments: &'tree A,
        leaves: &mut Vec<&'tree Tensor>,
    ) -> Result<Arc<Form<S, R>>> {
        let mut key = (Target::current()?, Structure::new());
        key.1.add(state, leaves);
        key.1.add(arguments, leaves);
        if let Some(form) = self.cache.get(&key) {
            return Ok(form);
        }
        let form = Arc::new(Form::trace(function, state, arguments, key.0)?);
        if key.1.is_comparable() {
            self.cache.insert(key, form.clone(), form.compiled.cost());
        }
        Ok(form)
    }
}

impl<S: Tree, R: Tree> Form<S, R> {
    fn trace<A: Tree>(function: Function<'_, S, A, R>, state: &S, arguments: &A, target: Target) -> Result<Self> {
        let mut trace = Trace::start();
        let before = trace.placeholders(state);
        let mut after = before.clone();
        let result = function(&mut after, &trace.placeholders(arguments));
        let (compiled, new_state) = if Structure::of(&before) == Structure::of(&after) {
            (Compiled::new(trace, [&before.leaves(), &after.leaves()], &result.leaves(), target)?, None)
        } else {
            (Compiled::new(trace, [&[], &[]], &[after.leaves(), result.leaves()].concat(), target)?, Some(after))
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
