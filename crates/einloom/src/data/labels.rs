//! Turns labels into targets: the numbers of classes, or standardised quantities.

use std::collections::BTreeSet;

use super::Task;
use super::preparation::Target;
use super::scaling::Scaling;
use crate::Tensor;

const MAX_CLASSES: usize = 10_000;

/// So few whole numbers are classes even with gaps between them.
const FEW_CLASSES: usize = 20;

/// The target, and its value for each of `labels`, which are finite. Only those at `train` decide the scaling.
pub(super) fn of_numbers(labels: &[f64], train: &[usize], task: Option<Task>) -> Result<(Target, Tensor), String> {
    let mut distinct = labels.to_vec();
    distinct.sort_unstable_by(f64::total_cmp);
    distinct.dedup();
    if task.unwrap_or_else(|| task_of(&distinct, labels.len())) == Task::Regression {
        let scaling = Scaling::fit(train.iter().map(|&index| labels[index]));
        let targets = Vec::from_iter(labels.iter().map(|&label| scaling.apply(label)));
        return Ok((Target::Number(scaling), Tensor::from_vec([labels.len(), 1], targets)));
    }
    let targets = labels.iter().map(|label| distinct.partition_point(|class| class < label));
    // Adding zero takes the sign off `-0.0`.
    classes(distinct.iter().map(|class| (class + 0.0).to_string()).collect(), targets)
}

/// As [`of_numbers`], for the names of classes.
pub(super) fn of_names(labels: &[&str]) -> Result<(Target, Tensor), String> {
    let distinct = Vec::from_iter(BTreeSet::from_iter(labels.iter().copied()));
    let targets = labels.iter().map(|label| distinct.partition_point(|class| class < label));
    classes(distinct.iter().map(|&class| class.to_owned()).collect(), targets)
}

/// Whole numbers that recur are classes, if they are few or count up from 0 or 1.
fn task_of(distinct: &[f64], count: usize) -> Task {
    let whole = distinct.iter().all(|label| label.fract() == 0.0);
    let recur = 2 * distinct.len() <= count;
    let count_up =
        [0, 1].iter().any(|&first| distinct.iter().zip(first..).all(|(&label, next)| label == f64::from(next)));
    let are_classes = whole && (distinct.len() <= 2 || (recur && (distinct.len() <= FEW_CLASSES || count_up)));
    if are_classes { Task::Classification } else { Task::Regression }
}

fn classes(names: Vec<String>, targets: impl Iterator<Item = usize>) -> Result<(Target, Tensor), String> {
    match &names[..] {
        [only] => Err(format!("every label is {only:?}, so there is nothing to tell apart")),
        _ if names.len() > MAX_CLASSES => {
            Err(format!("there are {} classes, past the limit of {MAX_CLASSES}", names.len()))
        }
        _ => Ok((Target::Classes(names), Tensor::from(Vec::from_iter(targets.map(|class| class as i32))))),
    }
}
