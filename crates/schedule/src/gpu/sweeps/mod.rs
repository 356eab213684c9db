//! Keeps a product out of memory if all that it leads to is folded along one of its axes, as attention's scores are.
//!
//! Call that axis the *keys*, and the others the *rows*. `web` finds the folds. `sweep` gathers those that can share one
//! pass over the keys, and `online` lets a fold join the pass that finds its maximum. `kernel` gives each workgroup a tile
//! of rows, which it takes through the keys a block at a time.

mod kernel;
mod online;
mod sweep;
mod web;

use einloom_loops::{ArrayId, Arrays, Assignment, Effects, Processor, Routine, Statement};
use rustc_hash::FxHashSet;

use self::sweep::Sweep;
use self::web::{Links, Web};
use super::{Limits, schedule, tile};
use crate::placement::group::{Group, regroup};

/// What is to be done in place of a web.
#[expect(clippy::large_enum_variant, reason = "there are only a few")]
enum Job {
    /// One of its folds, with one accumulator that starts from a constant, and that is stored as it is.
    Fold(Assignment),
    /// What lies between its members, or follows from a fold.
    Other(Statement<Assignment, Routine>),
}

/// The statements, with each assignment as a group of one, but for the webs that are quicker as sweeps.
pub(super) fn with_sweeps(
    statements: Vec<Statement<Assignment, Routine>>,
    arrays: &mut Arrays,
    limits: &Limits,
) -> Vec<Statement<Group, Routine>> {
    let links = Links::of(&statements, arrays);
    let (mut groups, mut rest) = (Vec::new(), 0);
    for first in 0..statements.len() {
        let Some(web) = (first >= rest).then(|| Web::from(first, &statements, &links, arrays)).flatten() else {
            continue;
        };
        let span = &statements[first..=web.last];
        let stored = Vec::from_iter(span.iter().map(|statement| alone(statement.clone(), arrays, limits)));
        let swept = in_sweeps(&web, web.jobs(&statements, arrays), arrays, limits);
        if let Some(swept) = swept.filter(|swept| time(swept, arrays, limits) < time(&stored, arrays, limits)) {
            groups.extend(statements[rest..first].iter().map(|statement| alone(statement.clone(), arrays, limits)));
            groups.extend(swept);
            rest = web.last + 1;
        }
    }
    groups.extend(statements.into_iter().skip(rest).map(|statement| alone(statement, arrays, limits)));
    groups
}

/// Does the jobs in as few sweeps as can be. Whatever needs a sweep's results waits until it has ended.
fn in_sweeps(
    web: &Web,
    mut jobs: Vec<Job>,
    arrays: &mut Arrays,
    limits: &Limits,
) -> Option<Vec<Statement<Group, Routine>>> {
    let mut done = Vec::new();
    while !jobs.is_empty() {
        let (mut sweep, mut late) = (Sweep::new(web, arrays), FxHashSet::default());
        for job in std::mem::take(&mut jobs) {
            match job {
                Job::Fold(fold) => {
                    let written = fold.writes();
                    let left = sweep.take(&fold, &late, arrays).unwrap_or_else(|| vec![Job::Fold(fold)]);
                    late.extend(written.into_iter().chain(left.iter().flat_map(Job::writes)));
                    jobs.extend(left);
                }
                Job::Other(ref other)
                    if [other.reads(), other.writes()].concat().iter().any(|it| late.contains(it)) =>
                {
                    late.extend(other.writes());
                    jobs.push(job);
                }
                Job::Other(Statement::Compute(ref new)) if !Processor::Gpu(limits.arguments).reaches([new]) => {
                    return None;
                }
                Job::Other(other) => done.push(alone(other, arrays, limits)),
            }
        }
        if !sweep.is_empty() {
            done.push(Statement::Compute(kernel::quickest(&sweep, arrays, limits)?));
        }
    }
    Some(done)
}

impl Job {
    /// The job for a new assignment that is no part of a sweep.
    fn plain(assignment: &Assignment, arrays: &Arrays) -> Job {
        Job::Other(Statement::Compute(schedule::in_memory_order(assignment, arrays)))
    }

    fn writes(&self) -> Vec<ArrayId> {
        match self {
            Job::Fold(fold) => fold.writes(),
            Job::Other(other) => other.writes(),
        }
    }
}

fn alone(statement: Statement<Assignment, Routine>, arrays: &Arrays, limits: &Limits) -> Statement<Group, Routine> {
    statement.map(|assignment| Group::new(assignment, &|group| tile::choose(group, arrays, limits)), |body| body)
}

/// How long some statements would take, once they are grouped.
fn time(statements: &[Statement<Group, Routine>], arrays: &Arrays, limits: &Limits) -> f64 {
    let groups = regroup(statements.to_vec(), arrays, &|group| tile::choose(group, arrays, limits));
    let time = |statement: &Statement<Group, Routine>| match statement {
        Statement::Compute(group) => group.tiling.cycles,
        _ => 0.0,
    };
    groups.iter().map(time).sum()
}
