//! Closures that are traced and compiled once for each structure of their arguments.

mod ahead;
mod compiled;
mod forms;
mod layers;

use std::sync::Arc;
use std::time::Duration;

pub use self::ahead::{Precompiled, PrecompiledMut};
use self::forms::{Form, Forms};
pub use self::layers::{JitLayers, jit_layers};
use crate::tree::leaves_of;
use crate::{AsTree, Profile, Result, Stage, Tree};

/// Compiles `function` into one program, on its first call with each structure of arguments: their shapes, dtypes,
/// lengths and static fields.
///
/// The closure runs only then, on placeholders, and whatever it captures is fixed from then on. A call may
/// [borrow](AsTree) any part of a tuple of arguments.
///
/// ```
/// # use einloom::prelude::*;
/// let distance = jit(|(x, y): &(Tensor, Tensor)| (x - y).norm(..));
/// let (x, y) = (Tensor::from([4.0f32, 6.0]), Tensor::from([1.0f32, 2.0]));
/// assert_eq!(distance.call(&(&x, &y))?.item::<f32>()?, 5.0);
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
    pub fn call(&self, arguments: &impl AsTree<A>) -> Result<R> {
        self.forms.call(&|(), arguments| (self.function)(arguments), &mut (), arguments)
    }

    /// Compiles the function for the structure of each of `examples`, whose values are never read: a
    /// [`zeros`](crate::Tensor::zeros) stands for its type, and takes no memory.
    ///
    /// ```
    /// # use einloom::prelude::*;
    /// let total = jit(|x: &Tensor| x.sum(..)).compile([Tensor::zeros([2], DType::I32)])?;
    /// assert_eq!(total.call(&Tensor::from([1, 2]))?.item::<i32>()?, 3);
    /// let refusal = total.call(&Tensor::from([1, 2, 3])).unwrap_err();
    /// assert_eq!(refusal.to_string(), "no program fits this call: `arguments` is i32(3), not i32(2)");
    /// # Ok::<(), einloom::Error>(())
    /// ```
    pub fn compile(&self, examples: impl IntoIterator<Item = A>) -> Result<Precompiled<A, R>> {
        let examples = examples.into_iter().map(|arguments| ((), arguments));
        PrecompiledMut::new(&self.forms, &|(), arguments| (self.function)(arguments), examples).map(Precompiled)
    }

    /// What had changed when the function was last compiled again, or `None` if it never was.
    ///
    /// ```
    /// # use einloom::prelude::*;
    /// let double = jit(|x: &Tensor| x + x);
    /// double.call(&Tensor::from([1, 2]))?;
    /// double.call(&Tensor::from([1.0f32]))?;
    /// assert_eq!(double.why_recompiled().unwrap(), "`arguments` changed from i32(2) to f32(1)");
    /// # Ok::<(), einloom::Error>(())
    /// ```
    pub fn why_recompiled(&self) -> Option<String> {
        self.forms.why_recompiled()
    }

    /// How many kernels a call with such arguments runs.
    pub fn kernel_count(&self, arguments: &impl AsTree<A>) -> Result<usize> {
        Ok(self.form(arguments)?.compiled.kernel_count())
    }

    /// Runs the function for about `duration`, and times each kernel.
    pub fn profile(&self, arguments: &impl AsTree<A>, duration: Duration) -> Result<Profile> {
        self.form(arguments)?.compiled.profile(&leaves_of(arguments), duration)
    }

    /// The text of the program for such arguments, at one stage of compiling.
    pub fn describe(&self, arguments: &impl AsTree<A>, stage: Stage) -> Result<String> {
        self.form(arguments)?.compiled.describe(stage)
    }

    /// The program for such arguments as StableHLO text, whose `@main` takes their leaves and gives the result's.
    pub fn to_stablehlo(&self, arguments: &impl AsTree<A>) -> Result<String> {
        self.form(arguments)?.compiled.to_stablehlo()
    }

    fn form(&self, arguments: &impl AsTree<A>) -> Result<Arc<Form<(), R>>> {
        self.forms.get(&|(), arguments| (self.function)(arguments), &(), arguments, &mut Vec::new())
    }
}

/// A function made by [`jit_mut`].
pub struct JitMut<S, A, R, F> {
    function: F,
    forms: Forms<S, A, R>,
}

impl<S: Tree, A: Tree, R: Tree, F: Fn(&mut S, &A) -> R> JitMut<S, A, R, F> {
    /// Runs the function. Within another transform, it becomes part of that one's program.
    ///
    /// Clones of the state keep their values. So does the state itself if the call fails, unless it had begun to be
    /// written by then, as when a loop that updates it is interrupted: what was being updated then refuses all use.
    pub fn call(&self, state: &mut S, arguments: &impl AsTree<A>) -> Result<R> {
        self.forms.call(&self.function, state, arguments)
    }

    /// As [`Jit::compile`], for pairs of a state and arguments.
    pub fn compile(&self, examples: impl IntoIterator<Item = (S, A)>) -> Result<PrecompiledMut<S, A, R>> {
        PrecompiledMut::new(&self.forms, &self.function, examples)
    }

    /// As [`Jit::why_recompiled`].
    pub fn why_recompiled(&self) -> Option<String> {
        self.forms.why_recompiled()
    }

    /// How many kernels a call with such state and arguments runs.
    pub fn kernel_count(&self, state: &S, arguments: &impl AsTree<A>) -> Result<usize> {
        Ok(self.forms.get(&self.function, state, arguments, &mut Vec::new())?.compiled.kernel_count())
    }

    /// Runs the function on a copy of the state for about `duration`, and times each kernel.
    pub fn profile(&self, state: &S, arguments: &impl AsTree<A>, duration: Duration) -> Result<Profile> {
        let mut leaves = Vec::new();
        self.forms.get(&self.function, state, arguments, &mut leaves)?.compiled.profile(&leaves, duration)
    }

    /// The text of the program for such state and arguments, at one stage of compiling.
    pub fn describe(&self, state: &S, arguments: &impl AsTree<A>, stage: Stage) -> Result<String> {
        self.forms.get(&self.function, state, arguments, &mut Vec::new())?.compiled.describe(stage)
    }

    /// The program for such state and arguments as StableHLO text, whose `@main` takes the leaves of both. It gives
    /// those of the state that change, each paired with its argument by `tf.aliasing_output`, and then the result's.
    /// If the state's structure changes, it gives the whole new state instead, unpaired.
    pub fn to_stablehlo(&self, state: &S, arguments: &impl AsTree<A>) -> Result<String> {
        self.forms.get(&self.function, state, arguments, &mut Vec::new())?.compiled.to_stablehlo()
    }
}
