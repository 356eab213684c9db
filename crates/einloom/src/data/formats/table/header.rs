//! Tells whether a table's first row names its columns, and what stands above it.

use std::collections::BTreeSet;

use super::numbers::{is_missing, is_number};
use super::records::{Row, commonest};

/// How many of the first `rows` are titles: a lone text each, above a wider table.
pub fn titles(rows: &[Row]) -> usize {
    let (width, _) = commonest(rows.iter().map(Row::width));
    let is_title = |row: &&Row| row.filled_width() == 1 && width > row.width().min(2) && !is_number(row.cell(0));
    rows.iter().take_while(is_title).count().min(rows.len().saturating_sub(1))
}

/// Whether `first` names the columns of the rows `below`, or `None` where it could as well be one of them.
pub fn is_header(first: &Row, below: &[Row]) -> Option<bool> {
    // Files that were joined have their header more than once.
    let below = Vec::from_iter(below.iter().filter(|row| !row.cells().eq(first.cells())));
    let cells = |column: usize| below.iter().map(move |row| row.cell(column)).filter(|cell| !is_missing(cell));
    let filled = (0..first.width()).filter(|&column| !is_missing(first.cell(column)));
    let (numbers, words): (Vec<usize>, Vec<usize>) = filled.partition(|&column| is_number(first.cell(column)));

    let is_over_numbers =
        |&column: &usize| 2 * cells(column).filter(|cell| is_number(cell)).count() > cells(column).count();
    // As pandas names columns that have no names.
    let counts_up =
        numbers.len() > 2 && numbers.iter().enumerate().all(|(n, &column)| first.cell(column) == n.to_string());
    if words.iter().any(is_over_numbers) || counts_up {
        return Some(true);
    }
    if words.is_empty() || words.iter().any(|&column| cells(column).any(|cell| cell == first.cell(column))) {
        return Some(false);
    }
    if numbers.is_empty() {
        return Some(true);
    }
    // Numbers, and words that do not recur: `2019,2020,kind` above `3,5,cat`, or a row with the only `dog`.
    let repeats = |&column: &usize| 2 * BTreeSet::from_iter(cells(column)).len() <= cells(column).count();
    if words.iter().any(repeats) { None } else { Some(false) }
}
