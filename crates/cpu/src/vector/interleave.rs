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
    if runs.len() < 2 || runs.last().is_some_and(|run| run.len() < LONG_RUN) || !runs.iter().flatten().all(straight) {
        return runs.into_iter().flatten().collect();
    }
    // The values that are not set yet, by the run that sets them.
    let mut waiting = FxHashMap::default();
    for (number, run) in runs.iter().enumerate() {
        waiting.extend(run.iter().filter_map(defined).map(|value| (value, number)));
    }
    let mut runs = Vec::from_iter(runs.into_iter().map(Run::new));
    let together = (REGISTERS / runs.last().map_or(1, Run::usual_pressure)).clamp(1, MAX_RUNS);
    let mut woven = Vec::new();
    for (first, batch) in (0..).step_by(together).zip(runs.chunks_mut(together)) {
        while let Some(leader) = batch.iter().position(|run| !run.left.is_empty()) {
            for own in leader..batch.len() {
                // The others keep pace only while they leave the leader room for the worst that it has ahead.
                let Some(next) = batch[own].left.last() else { continue };
                let held: usize = batch[leader + 1..].iter().map(|run| run.live).sum();
                let (ahead, growth) = (batch[leader].left.last(), next.live.saturating_sub(batch[own].live));
                let has_room =
                    own == leader || growth == 0 || ahead.map_or(0, |it| it.peak) + held + growth <= REGISTERS;
                let is_ready =
                    used(&next.statement).all(|value| waiting.get(&value).is_none_or(|&by| by >= first + own));
                if let Some(Step { statement, live, .. }) = batch[own].left.pop_if(|_| has_room && is_ready) {
                    defined(&statement).map(|value| waiting.remove(&value));
                    batch[own].live = live;
                    woven.push(statement);
                }
            }
        }
    }
    woven
}

struct Run {
    /// The statements to come, last first.
    left: Vec<Step>,
    /// How many of its values are live now.
    live: usize,
}

struct Step {
    statement: Statement,
    /// How many of the run's values are live after it, and the most that are from then on.
    live: usize,
    peak: usize,
}

impl Run {
    fn new(statements: Vec<Statement>) -> Run {
        let own: FxHashMap<ValueId, usize> =
            statements.iter().enumerate().filter_map(|(at, statement)| Some((defined(statement)?, at))).collect();
        let (mut live, mut peak, mut left) = (FxHashSet::default(), 0, Vec::new());
        for (at, statement) in statements.into_iter().enumerate().rev() {
            let after = live.len();
            peak = peak.max(after);
            defined(&statement).map(|value| live.remove(&value));
            live.extend(used(&statement).filter(|value| own.get(value).is_some_and(|&defined| defined < at)));
            left.push(Step { statement, live: after, peak });
        }
        Run { left, live: 0 }
    }

    /// The median of how many values are live.
    fn usual_pressure(&self) -> usize {
        let mut counts = Vec::from_iter(self.left.iter().map(|step| step.live.max(1)));
        *counts.select_nth_unstable(self.left.len() / 2).1
    }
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
