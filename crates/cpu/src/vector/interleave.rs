//! Weaves independent runs of statements together. A processor looks only so far ahead, so it overlaps long chains, such
//! as a polynomial's, best when they arrive side by side.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Op, Statement, ValueId};

/// Shorter runs overlap well enough as they are.
const LONG_RUN: usize = 12;
/// The registers that woven runs may fill between them.
const REGISTERS: usize = 12;
/// More runs than this hide no more latency.
const MAX_RUNS: usize = 4;

/// The statements of all `runs`, each in its own order. A run may use values of earlier ones, but no cell or variable
/// that another sets.
pub(super) fn interleave(runs: Vec<Vec<Statement>>) -> Vec<Statement> {
    let straight = |statement: &Statement| {
        !matches!(
            statement,
            Statement::Repeat(..) | Statement::RepeatWhile(..) | Statement::When(..) | Statement::Set(_, Op::Call(..))
        )
    };
    let Some(typical) = runs.last().filter(|run| run.len() >= LONG_RUN && runs.iter().flatten().all(straight)) else {
        return runs.into_iter().flatten().collect();
    };
    let together = (REGISTERS / pressure(typical).max(1)).clamp(1, MAX_RUNS);
    // The values that are not set yet, by the run that sets them.
    let mut waiting = FxHashMap::default();
    for (number, run) in runs.iter().enumerate() {
        waiting.extend(run.iter().filter_map(defined).map(|value| (value, number)));
    }
    let mut runs: Vec<_> = runs.into_iter().map(|run| run.into_iter().peekable()).enumerate().collect();
    let mut woven = Vec::new();
    for batch in runs.chunks_mut(together) {
        while batch.iter_mut().any(|(_, run)| run.peek().is_some()) {
            for (number, run) in batch.iter_mut() {
                let ready =
                    |next: &Statement| used(next).all(|value| waiting.get(&value).is_none_or(|by| by >= number));
                if let Some(statement) = run.next_if(ready) {
                    defined(&statement).map(|value| waiting.remove(&value));
                    woven.push(statement);
                }
            }
        }
    }
    woven
}

/// The most values of a run that are live at once.
fn pressure(run: &[Statement]) -> usize {
    let own: FxHashMap<ValueId, usize> =
        run.iter().enumerate().filter_map(|(at, statement)| Some((defined(statement)?, at))).collect();
    let (mut live, mut peak) = (FxHashSet::default(), 0);
    for (at, statement) in run.iter().enumerate().rev() {
        defined(statement).map(|value| live.remove(&value));
        live.extend(used(statement).filter(|value| own.get(value).is_some_and(|&defined| defined < at)));
        peak = peak.max(live.len());
    }
    peak
}

fn defined(statement: &Statement) -> Option<ValueId> {
    if let Statement::Set(value, _) = *statement { Some(value) } else { None }
}

fn used(statement: &Statement) -> impl Iterator<Item = ValueId> {
    match statement {
        Statement::Set(_, op) => op.operands(),
        Statement::Store(cells, value) => [cells.address.base, *value][..].into(),
        Statement::Prefetch(address) => [address.base][..].into(),
        Statement::Repeat(word, _) | Statement::RepeatWhile(word, _) | Statement::When(word, _) => [*word][..].into(),
    }
    .into_iter()
}
