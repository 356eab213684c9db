//! Turns labels into targets: the numbers of classes, or standardised quantities.

use std::collections::BTreeMap;

use super::messages::quoted;
use super::scaling::Scaling;
use super::target::Target;
use super::{ReadOptions, Task};
use crate::Tensor;

const MAX_CLASSES: usize = 10_000;

/// So few whole numbers are classes even with gaps between them.
pub(super) const FEW_CLASSES: usize = 20;

/// What the outputs mean, and the target of each example; or why the labels make none.
pub(super) type Fitted = Result<(Target, Tensor), String>;

/// The targets of `labels`, which are finite. The first `train` decide the scaling.
pub(super) fn of_numbers(labels: &[f64], train: usize, options: &ReadOptions) -> Fitted {
    let task = options.task.unwrap_or_else(|| task_of(labels));
    // Adding zero takes the sign off `-0.0`.
    let name = |label: &f64| (label + 0.0).to_string();
    let classes = match options.target() {
        Some(Target::Number(scaling)) => return Ok(quantities(labels, *scaling)),
        Some(Target::Classes(classes)) => classes.clone(),
        _ if task == Task::Regression => return Ok(quantities(labels, Scaling::fit(labels[..train].iter().copied()))),
        _ => distinct(labels).iter().map(name).collect(),
    };
    numbered(classes, labels.iter().map(name), None)
}

/// As [`of_numbers`], for the names of classes. They `may_be_values` if nothing says that they are classes.
#[cfg(any(feature = "images", feature = "numpy"))]
pub(super) fn of_names(labels: &[&str], may_be_values: bool, options: &ReadOptions) -> Fitted {
    match options.target() {
        Some(Target::Classes(classes)) => numbered(classes.clone(), labels, None),
        _ => {
            let mut classes = labels.to_vec();
            classes.sort_unstable();
            classes.dedup();
            let classes = classes.into_iter().map(str::to_owned).collect();
            numbered(classes, labels, may_be_values.then_some(labels.len()))
        }
    }
}

pub(super) fn quantities(labels: &[f64], scaling: Scaling) -> (Target, Tensor) {
    let targets = Vec::from_iter(labels.iter().map(|&label| scaling.apply(label)));
    (Target::Number(scaling), Tensor::from_vec([labels.len(), 1], targets))
}

/// Whole numbers that recur are classes, if they are few or count up from 0 or 1.
pub(super) fn task_of(labels: &[f64]) -> Task {
    let distinct = distinct(labels);
    let whole = distinct.iter().all(|label| label.fract() == 0.0);
    let recur = 2 * distinct.len() <= labels.len();
    let count_up =
        [0, 1].iter().any(|&first| distinct.iter().zip(first..).all(|(&label, next)| label == f64::from(next)));
    let are_classes = whole && (distinct.len() <= 2 || (recur && (distinct.len() <= FEW_CLASSES || count_up)));
    if are_classes { Task::Classification } else { Task::Regression }
}

/// Refuses classes that cannot be learnt. Where they are only guessed to be classes, they must recur among the `examples`.
pub(super) fn check_classes(names: &[String], examples: Option<usize>) -> Result<(), String> {
    match (names, names.len(), examples) {
        ([only], ..) => Err(format!("every label is {only:?}, so there is nothing to tell apart")),
        (_, count, _) if count > MAX_CLASSES => {
            Err(format!("there are {count} classes, past the limit of {MAX_CLASSES}"))
        }
        ([first, ..], count, Some(examples)) if 2 * count > examples.max(FEW_CLASSES) => Err(format!(
            "{examples} labels such as {} make {count} classes, which is too many to learn: write amounts as plain \
             numbers, or say that the task is classification",
            quoted(first)
        )),
        _ => Ok(()),
    }
}

fn distinct(labels: &[f64]) -> Vec<f64> {
    let mut distinct = labels.to_vec();
    distinct.sort_unstable_by(f64::total_cmp);
    distinct.dedup();
    distinct
}

fn numbered(classes: Vec<String>, labels: impl IntoIterator<Item: AsRef<str>>, examples: Option<usize>) -> Fitted {
    check_classes(&classes, examples)?;
    let numbers = BTreeMap::from_iter(classes.iter().map(String::as_str).zip(0_i32..));
    let number = |label: &str| {
        let unknown = || format!("the label {} is none of the classes that were trained on", quoted(label));
        numbers.get(label).copied().ok_or_else(unknown)
    };
    let targets: Result<Vec<_>, _> = labels.into_iter().map(|label| number(label.as_ref())).collect();
    Ok((Target::Classes(classes), Tensor::from(targets?)))
}
