//! Several ways to write one routine, of which the tuner picks the fastest.

mod agreement;
mod contest;
mod samples;

use self::contest::Contest;
use super::routine::refusal;
use super::{Bindings, Routine, Statement};
use crate::backend::Target;
use crate::error::require;
use crate::{Error, Result, tuning};

/// Statements that compute the same, and differ in speed. Compiling checks that they agree, and gives one of them: the
/// fastest where the [tuner](crate::tuning) has timed them, now or in an earlier process, and otherwise the first.
///
/// ```
/// use einloom::DType;
/// use einloom::assignments::{Array, Binary, Loop, Statement, Variants};
///
/// let (x, peak) = (Array::new("x", DType::F32, [64]), Array::new("peak", DType::F32, []));
/// let peaks = Array::local("peaks", DType::F32, [8]);
/// let (i, row, lane) = (Loop::new("i", 64), Loop::new("row", 8), Loop::new("lane", 8));
/// let direct = peak.accumulate((), Binary::Max, x.at(i)).initialize_neutral();
/// let in_lanes = Statement::sequential([
///     peaks.accumulate(lane, Binary::Max, x.at(8 * row + lane)).initialize_neutral(),
///     peak.accumulate((), Binary::Max, peaks.at(lane)).initialize_neutral(),
/// ]);
/// let routine = Variants::new("direct", direct).or("in lanes", in_lanes).compile()?;
/// assert!(matches!(routine.variant(), Some("direct" | "in lanes")));
/// # Ok::<(), einloom::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "variants do nothing until they are compiled and run"]
pub struct Variants {
    statements: Vec<(String, Statement)>,
    tolerance: Option<f64>,
    examples: Vec<Bindings>,
}

impl Variants {
    /// The first variant, which defines the routine: the others are held against it.
    pub fn new(name: &str, statement: Statement) -> Variants {
        Variants { statements: vec![(name.into(), statement)], tolerance: None, examples: Vec::new() }
    }

    /// Adds a variant. It must need the bindings that the first does, and write the same arrays, local ones aside.
    #[track_caller]
    pub fn or(mut self, name: &str, statement: Statement) -> Variants {
        require!("Variants", self.statements.iter().all(|(other, _)| other != name), "two are called `{name}`");
        self.statements.push((name.into(), statement));
        self
    }

    /// Lets a float differ from the first variant's by this share of the greatest magnitude in its array, as sums in
    /// another order do. The results' last bits then depend on tuning. Without this, every bit must agree.
    #[track_caller]
    pub fn tolerance(self, share: f64) -> Variants {
        require!("Variants", (0.0..1.0).contains(&share), "a tolerance must be from 0 to below 1, not {share}");
        Variants { tolerance: Some(share), ..self }
    }

    /// Adds bindings to check the variants on, in place of random ones. They are timed on the first example.
    pub fn example(mut self, bindings: Bindings) -> Variants {
        self.examples.push(bindings);
        self
    }

    /// Proves, compiles and checks every variant, and gives the one that the settings and the tuner choose.
    pub fn compile(&self) -> Result<Routine> {
        let mut routines = Vec::new();
        for (name, statement) in &self.statements {
            let within = |error: Error| Error::new(error.kind(), format_args!("in `{name}`: {error}"));
            routines.push(statement.compile().map_err(within)?.called(name));
        }
        let (first, others) = routines.split_first().expect("there is a first variant");
        others.iter().try_for_each(|other| require_same_interface(first, other))?;

        let samples = if self.examples.is_empty() { samples::drawn_for(first) } else { self.examples.clone() };
        // Whether or not anything is timed, so that no setting and no cache hides a variant that is wrong.
        samples.iter().try_for_each(|sample| agreement::check(first, others, sample, self.tolerance))?;

        let target = Target::current()?;
        let choice = tuning::current(target)?.choose(&mut Contest { routines: &routines, sample: &samples[0], target });
        Ok(routines.swap_remove(choice.min(routines.len() - 1)))
    }
}

/// Otherwise, whether some bindings will do would depend on the choice.
fn require_same_interface(first: &Routine, other: &Routine) -> Result<()> {
    for (one, another) in [(first, other), (other, first)] {
        let read = one.read().find(|&array| !another.read().any(|own| own == array));
        let written = one.written().find(|&array| !another.written().any(|own| own == array));
        let symbol = one.symbols().difference(&another.symbols()).next().copied();
        let deed = (written.map(|array| format!("writes {}", one.names.array(array))))
            .or(read.map(|array| format!("needs a value for {}", one.names.array(array))))
            .or(symbol.map(|symbol| format!("needs a value for the symbol {}", symbol.name)));
        if let Some(deed) = deed {
            let [one, another] = [one, another].map(Routine::label);
            return Err(refusal(format_args!("the variant `{one}` {deed}, but `{another}` does not")));
        }
    }
    Ok(())
}
