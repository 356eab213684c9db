//! Decides what a column is to a model, from its name and its cells.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use unicode_normalization::UnicodeNormalization;

use super::notation::Notation;
use super::numbers::is_missing;
use super::schema::Role;
use super::sheet::{Cells, Sheet};
use crate::Result;
use crate::data::formats::{note, quoted};
use crate::data::scaling::Scaling;

/// A column keeps only so many of its commonest categories, since each is a feature.
const MAX_CATEGORIES: usize = 100;

/// So few values are categories even where they seldom recur, as in a small table.
const FEW_CATEGORIES: usize = 10;

/// The role of a column that the user says nothing of, fitted on the rows at `train`.
pub fn infer(sheet: &Sheet<'_>, notation: &Notation<'_>, column: usize, train: &[usize]) -> Result<Role> {
    let cells = &sheet.columns[column];
    // An identifier's digits are no quantity.
    let is_identifier = is_identifier(&cells.name) || (sheet.has_header && !cells.is_named);
    if train.iter().all(|&row| is_missing(cells.get(row))) {
        return Ok(Role::Unused);
    }
    if notation.surveys[column].is_numeric() && !is_identifier {
        // All rows, so that the first slip in the file is the one reported.
        let advice = "mend it, or say that the column is categorical or to be ignored";
        let numbers = notation.numbers(column, &Vec::from_iter(0..sheet.lines.len()), advice)?;
        let numbers = train.iter().map(|&row| numbers[row]);
        let flags_missing = numbers.clone().any(|number| number.is_none());
        return Ok(Role::Number { scaling: Scaling::fit(numbers.flatten()), flags_missing });
    }
    let counts = tally(cells, train);
    let filled: usize = counts.iter().filter(|(cell, _)| !cell.is_empty()).map(|(_, count)| count).sum();
    let seldom_recur = 2 * counts.len() > filled && (is_identifier || counts.len() > FEW_CATEGORIES);
    Ok(if seldom_recur { Role::Unused } else { categories(cells, train) })
}

/// The role of a column of categories. An empty cell is one too.
pub fn categories(cells: &Cells, train: &[usize]) -> Role {
    let mut commonest = Vec::from_iter(tally(cells, train));
    commonest.sort_by_key(|&(_, count)| Reverse(count));
    commonest.truncate(MAX_CATEGORIES);
    commonest.sort_unstable();
    Role::Categories(commonest.into_iter().map(|(category, _)| category.to_owned()).collect())
}

fn tally<'a>(cells: &'a Cells, rows: &[usize]) -> BTreeMap<&'a str, usize> {
    let mut counts = BTreeMap::new();
    rows.iter().for_each(|&row| *counts.entry(cells.get(row)).or_insert(0) += 1);
    counts
}

/// Whether a name is like `id`, `user_id` or `PassengerId`, or is one that pandas gives to an index.
fn is_identifier(name: &str) -> bool {
    let lower = name.to_lowercase();
    let stem = name.strip_suffix("Id").or(name.strip_suffix("ID"));
    lower.rsplit([' ', '_', '-', '.']).next() == Some("id")
        || stem.is_some_and(|stem| stem.ends_with(char::is_lowercase))
        || ["index", "unnamed: 0"].contains(&&*lower)
}

/// Notes values of a column that are kept apart, though they may be one that was typed in two ways.
pub fn note_lookalikes(column: &str, values: &[String], notes: &mut Vec<String>) {
    let mut seen = BTreeMap::new();
    let pairs = values.iter().filter_map(|value| {
        let plain = String::from_iter(value.nfkc()).to_lowercase().trim_end_matches('.').to_owned();
        seen.insert(plain, value).map(|other| format!("{} and {}", quoted(other), quoted(value)))
    });
    note(notes, &format!("values of {} that look alike but count as different", quoted(column)), pairs);
}
