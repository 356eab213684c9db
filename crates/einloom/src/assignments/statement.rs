//! Statements, their composition, and what can be told of them without compiling.

use std::borrow::Cow;

use einloom_core::ArrayLike;
use rustc_hash::FxHashSet;

use super::accumulation::Accumulation;
use super::array::Kind;
use super::fetch::{Import, Source};
use super::{Array, Binary, Fetch, Projection, Value};
use crate::error::{misuse, require};
use crate::{Error, ErrorKind, Result};

/// The deepest that blocks may nest.
const MAX_DEPTH: usize = 64;

/// Updates of arrays, in order. [`Array::assign`], [`Array::accumulate`] and [`Array::fetch`] make single ones.
#[derive(Clone, Debug, Default)]
#[must_use = "a statement does nothing until it is compiled and run"]
pub struct Statement {
    pub(super) steps: Vec<Step>,
    /// How deep the blocks nest.
    depth: usize,
}

#[derive(Clone, Debug)]
pub(super) enum Step {
    /// A block with this name starts.
    Open(String),
    /// The innermost block ends.
    Close,
    Accumulate(Accumulation),
    Fetch(Array, Source),
}

/// What a step does to an array.
pub(super) enum Action<'a> {
    Accumulate(Cow<'a, Accumulation>),
    Import(&'a Array, &'a Import),
}

impl Step {
    pub(super) fn action(&self) -> Option<Action<'_>> {
        match self {
            Step::Open(_) | Step::Close => None,
            Step::Accumulate(accumulation) => Some(Action::Accumulate(Cow::Borrowed(accumulation))),
            Step::Fetch(array, source) => Some(match source.as_accumulation(array) {
                Ok(accumulation) => Action::Accumulate(Cow::Owned(accumulation)),
                Err(import) => Action::Import(array, import),
            }),
        }
    }

    pub(super) fn target(&self) -> Option<&Array> {
        match self {
            Step::Open(_) | Step::Close => None,
            Step::Accumulate(accumulation) => Some(&accumulation.target.array),
            Step::Fetch(array, _) => Some(array),
        }
    }
}

impl Array {
    /// The statement that stores `value` at `projection`, at each point of their loops. The last write to a cell wins.
    #[track_caller]
    pub fn assign(&self, projection: impl Projection, value: impl Value) -> Statement {
        self.update("assign", projection, None, value)
    }

    /// The statement that folds `value` into the cell at `projection`, at each point of their loops. The `accumulator`
    /// is `Add`, `Mul`, `Max`, `Min`, `And`, `Or` or `Xor`, and may be applied in any order.
    #[track_caller]
    pub fn accumulate(&self, projection: impl Projection, accumulator: Binary, value: impl Value) -> Statement {
        let folds = accumulator.result(self.dtype()).and(accumulator.neutral(self.dtype())).is_some();
        require!("accumulate", folds, "{} has no neutral element in {}", accumulator.name(), self.dtype());
        self.update("accumulate", projection, Some(accumulator), value)
    }

    /// The statement that overwrites this whole array from `source`.
    #[track_caller]
    pub fn fetch(&self, source: Fetch) -> Statement {
        self.check_writable("fetch");
        Statement::of(Step::Fetch(self.clone(), source.checked_for(self)))
    }

    #[track_caller]
    fn update(&self, op: &str, projection: impl Projection, fold: Option<Binary>, value: impl Value) -> Statement {
        self.check_writable(op);
        let (target, value) = (self.cell(op, projection), value.of(op, self.dtype()));
        Statement::of(Step::Accumulate(Accumulation { target, fold, value, from_neutral: false }))
    }

    #[track_caller]
    fn check_writable(&self, op: &str) {
        require!(op, self.kind != Kind::MergeBuffer, "the merge buffer of {:?} can only be read", self.label());
    }
}

impl Statement {
    /// The statement that does nothing.
    pub fn noop() -> Statement {
        Statement::default()
    }

    /// One statement after another.
    pub fn sequential(statements: impl IntoIterator<Item = Statement>) -> Statement {
        statements.into_iter().fold(Statement::noop(), |mut all, next| {
            all.steps.extend(next.steps);
            Statement { depth: all.depth.max(next.depth), ..all }
        })
    }

    /// `body` under a name, which is a comment in the printed forms. Blocks nest up to 64 deep.
    #[track_caller]
    pub fn block(name: &str, body: impl IntoIterator<Item = Statement>) -> Statement {
        let (open, close) = (Statement::of(Step::Open(name.into())), Statement::of(Step::Close));
        let block = Statement::sequential([open].into_iter().chain(body).chain([close]));
        require!("block", block.depth < MAX_DEPTH, "blocks may nest only {MAX_DEPTH} deep");
        Statement { depth: block.depth + 1, ..block }
    }

    /// This single accumulation, after filling its whole target with the accumulator's neutral element. Without this,
    /// it adds to what the target holds.
    #[track_caller]
    pub fn initialize_neutral(mut self) -> Statement {
        match &mut self.steps[..] {
            [Step::Accumulate(Accumulation { fold: Some(_), from_neutral, .. })] => *from_neutral = true,
            _ => misuse("initialize_neutral", "it applies only to what `accumulate` returns"),
        }
        self
    }

    /// Each accumulation and fetch on its own, in order, without the blocks.
    pub fn flatten(&self) -> Vec<Statement> {
        self.steps.iter().filter(|step| step.target().is_some()).cloned().map(Statement::of).collect()
    }

    /// Whether nothing but comments remains.
    pub fn is_noop(&self) -> bool {
        self.steps.iter().all(|step| step.target().is_none())
    }

    /// An identifier made of the names of the outermost blocks, or an error if there is no block.
    pub fn name(&self) -> Result<String> {
        let outermost = self.outline().filter_map(|(depth, step)| match step {
            Step::Open(name) if depth == 0 => Some(identifier(name)),
            _ => None,
        });
        let name = outermost.reduce(|earlier, later| earlier + "_" + &later);
        name.ok_or_else(|| Error::new(ErrorKind::Routine, "the statement has no name: put it in a `Statement::block`"))
    }

    /// The arrays that are read before they are wholly overwritten, in that order: the inputs and the carried state.
    /// Merge buffers are not among them.
    pub fn recurrent_nodes(&self) -> Vec<Array> {
        let mut needed = self.needed();
        needed.retain(|array| array.kind != Kind::MergeBuffer);
        needed
    }

    pub(super) fn of(step: Step) -> Statement {
        Statement { steps: vec![step], depth: 0 }
    }

    /// Each step, with the number of blocks around it.
    pub(super) fn outline(&self) -> impl Iterator<Item = (usize, &Step)> {
        self.steps.iter().scan(0, |depth, step| {
            *depth -= usize::from(matches!(step, Step::Close));
            let around = *depth;
            *depth += usize::from(matches!(step, Step::Open(_)));
            Some((around, step))
        })
    }

    /// The arrays and merge buffers whose values from before a run matter.
    pub(super) fn needed(&self) -> Vec<Array> {
        let (mut seen, mut needed) = (FxHashSet::default(), Vec::new());
        for step in &self.steps {
            if let Some(Action::Accumulate(accumulation)) = step.action() {
                let target = &accumulation.target.array;
                if accumulation.from_neutral {
                    seen.insert(target.clone());
                }
                let kept = (accumulation.fold.is_some() || !accumulation.is_whole()).then_some(target);
                needed.extend(accumulation.operands().chain(kept).filter(|&read| seen.insert(read.clone())).cloned());
            }
            seen.extend(step.target().cloned());
        }
        needed
    }
}

/// `label` with an underscore for whatever could be taken for syntax.
pub(super) fn identifier(label: &str) -> String {
    let start = if label.starts_with(|first: char| !first.is_numeric()) { "" } else { "_" };
    start.chars().chain(label.chars().map(|each| if each.is_alphanumeric() { each } else { '_' })).collect()
}
