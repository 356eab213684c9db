//! Runs a plan's prelude, whose results are shared by all the programs that ask for the same work on the same weights.
//!
//! Each array of a prelude gets a [`Name`]: a weight by where it lies, and any other by the assignment that makes it and
//! the names of what that reads. A name lasts while some program holds it. A weight's holds the weight, whose storage can
//! then be neither freed nor written, so a name never comes to mean other values.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, Weak};

use einloom_core::{Array, ArrayType, Layout};
use einloom_loops::{ArrayId, Effects, Origin, Pattern, Routine, Statement, Table};
use einloom_schedule::{Placer, Target, place};
use rustc_hash::FxHashMap;

use crate::executor::Executor;
use crate::{Backend, RuntimeError};

static NAMES: LazyLock<Mutex<FxHashMap<Arc<Definition>, Weak<Name>>>> = LazyLock::new(Mutex::default);

/// What a program keeps of its prelude, so that others can find its results.
#[derive(Default)]
pub(crate) struct Prelude {
    names: Vec<Arc<Name>>,
    /// The plan's inputs that follow the program's own.
    pub results: Vec<Arc<Array>>,
    /// The size of those that no other program had first.
    pub own_bytes: usize,
}

#[derive(PartialEq, Eq, Hash)]
enum Definition {
    Weight {
        storage: usize,
        ty: ArrayType,
        layout: Layout,
    },
    Constant(Array),
    /// An assignment, with the number of each array's name if it is read. Back ends may round differently.
    Work {
        pattern: Pattern,
        operands: Vec<Option<u64>>,
        target: Target,
    },
    /// One of the arrays of some work, by the number of that.
    Result {
        work: u64,
        array: usize,
    },
}

struct Name {
    /// No other name has had it.
    number: u64,
    definition: Arc<Definition>,
    /// Whether it follows from memory that is lent, whose owner may write it at any time.
    is_lent: bool,
    _weight: Option<Array>,
    value: Mutex<Weak<Array>>,
}

impl Prelude {
    /// Computes those results of a plan's prelude that no program has for these `fixed` inputs.
    pub fn run(
        routine: &Routine,
        fixed: &[Array],
        backend: &dyn Backend,
        threads: usize,
    ) -> Result<Prelude, RuntimeError> {
        let mut prelude = Prelude::default();
        let names = prelude.name_arrays(routine, fixed, backend.target());
        let name = |array: ArrayId| names[array].as_ref().expect("a result is written");
        let mut values = routine.arrays.table(None);
        routine.outputs.iter().for_each(|&output| values[output] = name(output).known());

        if routine.outputs.iter().any(|&output| values[output].is_none()) {
            let rest = keep_only(routine.clone(), |output| values[output].is_none());
            let missing = rest.outputs.clone();
            // What runs once is not worth tuning.
            let placer = Placer { machine: &backend.machine(threads), chooser: &|_| 0, explains: false };
            let executor = Executor::new(place(rest, &backend.target(), placer), backend)?;
            for (output, value) in missing.into_iter().zip(executor.run_lasting(fixed, threads)?) {
                let value = Arc::new(value);
                let shared = values[output].insert(name(output).share(&value));
                prelude.own_bytes += if Arc::ptr_eq(shared, &value) { value.ty().bytes() } else { 0 };
            }
        }
        prelude.results =
            routine.outputs.iter().map(|&output| values[output].clone().expect("it was computed")).collect();
        Ok(prelude)
    }

    fn name_arrays(&mut self, routine: &Routine, fixed: &[Array], target: Target) -> Table<Option<Arc<Name>>> {
        let (arrays, mut names) = (&routine.arrays, routine.arrays.table(None::<Arc<Name>>));
        for (&input, weight) in routine.inputs.iter().zip(fixed) {
            let (storage, layout) = (std::ptr::from_ref(weight.storage()).addr(), weight.layout().clone());
            let definition = Definition::Weight { storage, ty: weight.ty().clone(), layout };
            names[input] = Some(self.name(definition, weight.storage().is_lent(), Some(weight)));
        }
        for array in arrays.ids() {
            if let Origin::Constant(value) = &arrays[array].origin {
                names[array] = Some(self.name(Definition::Constant(value.clone()), value.storage().is_lent(), None));
            }
        }
        for statement in &routine.statements {
            let Statement::Compute(assignment) = statement else { unreachable!("only assignments are hoisted") };
            let (pattern, own) = Pattern::of(assignment, arrays);
            let operands = own.iter().map(|&array| names[array].as_ref().map(|name| name.number)).collect();
            let is_lent = own.iter().flat_map(|&array| &names[array]).any(|name| name.is_lent);
            let work = self.name(Definition::Work { pattern, operands, target }, is_lent, None).number;
            for (array, &id) in own.iter().enumerate() {
                names[id].get_or_insert_with(|| self.name(Definition::Result { work, array }, is_lent, None));
            }
        }
        names
    }

    fn name(&mut self, definition: Definition, is_lent: bool, weight: Option<&Array>) -> Arc<Name> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let mut names = lock(&NAMES);
        let name = names.get(&definition).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (number, definition) = (COUNT.fetch_add(1, Relaxed), Arc::new(definition));
            let name =
                Arc::new(Name { number, definition, is_lent, _weight: weight.cloned(), value: Mutex::default() });
            names.insert(name.definition.clone(), Arc::downgrade(&name));
            name
        });
        self.names.push(name.clone());
        name
    }
}

impl Name {
    /// Its value, if some program has that and it cannot be out of date.
    fn known(&self) -> Option<Arc<Array>> {
        lock(&self.value).upgrade().filter(|_| !self.is_lent)
    }

    /// The copy to keep of a value that was just computed: some other program's, if that is equal.
    fn share(&self, new: &Arc<Array>) -> Arc<Array> {
        let mut value = lock(&self.value);
        value.upgrade().filter(|old| old == new).unwrap_or_else(|| {
            *value = Arc::downgrade(new);
            new.clone()
        })
    }
}

impl Drop for Name {
    fn drop(&mut self) {
        let mut names = lock(&NAMES);
        // Another thread may have defined it afresh meanwhile.
        if names.get(&self.definition).is_some_and(|name| name.strong_count() == 0) {
            names.remove(&self.definition);
        }
    }
}

/// Cuts a prelude down to the work for its `wanted` outputs. Any others that this work writes stay outputs too.
fn keep_only(mut routine: Routine, wanted: impl Fn(ArrayId) -> bool) -> Routine {
    let (mut needed, mut written) = (routine.arrays.table(false), routine.arrays.table(false));
    routine.outputs.iter().for_each(|&output| needed[output] = wanted(output));
    for statement in std::mem::take(&mut routine.statements).into_iter().rev() {
        if statement.writes().into_iter().any(|array| needed[array]) {
            statement.reads().into_iter().for_each(|array| needed[array] = true);
            statement.writes().into_iter().for_each(|array| written[array] = true);
            routine.statements.push(statement);
        }
    }
    routine.statements.reverse();
    routine.outputs.retain(|&output| written[output]);
    routine
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
