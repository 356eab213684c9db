//! Tells whether a table's first row names its columns, and what stands above it.

use std::collections::BTreeSet;

use super::dates::is_moment;
use super::missing::is_missing;
use super::numbers::{amount, is_number};
use super::records::{Row, commonest};

/// How many of the first `rows` stand above the table: titles, comments and remarks on its source.
pub fn preamble(rows: &[Row], is_header: impl Fn(&Row, &[Row]) -> Option<bool>) -> usize {
    let Some((last, above)) = rows.split_last() else { return 0 };
    let usual = |width: fn(&Row) -> usize| commonest(rows.iter().filter(|row| !row.is_comment()).map(width)).0;
    let (width, filled_width) = (usual(Row::width), usual(Row::filled_width));

    let is_title = |row: &Row| row.filled_width() == 1 && width > row.width().min(2) && !is_number(row.cell(0));
    let fits = |row: &Row| !is_title(row) && row.width() >= filled_width && row.filled_width() <= width;
    // Names with gaps between them are the upper half of a header.
    let is_short =
        |row: &Row| row.filled_width() < filled_width && !row.cells().take(row.filled_width()).any(str::is_empty);
    let is_prose =
        |row: &Row| row.cell(0).contains(": ") || row.cell(0).ends_with(':') || (row.is_spaced() && !last.is_spaced());
    let remarks =
        above.iter().take_while(|row| row.is_comment() || !fits(row) || is_short(row) || is_prose(row)).count();

    // A remark that would fit the table gives way only to a row that is plainly a header.
    let first_fit = rows[..=remarks].iter().position(fits);
    let is_start = |&start: &usize| {
        let is_plain = Some(start) == first_fit || !rows[start].cells().any(is_number);
        fits(&rows[start]) && is_plain && is_header(&rows[start], &rows[start + 1..]) == Some(true)
    };
    let titles = || above.iter().take_while(|row| is_title(row) || (row.is_comment() && !fits(row))).count();
    (1..=remarks).rev().find(is_start).unwrap_or_else(titles)
}

/// Whether `first` names the columns of the rows `below`, or `None` where it could as well be one of them.
pub fn is_header(first: &Row, below: &[Row]) -> Option<bool> {
    // Files that were joined have their header more than once.
    let below = Vec::from_iter(below.iter().filter(|row| !row.cells().eq(first.cells())));
    let cells = |column: usize| below.iter().map(move |row| row.cell(column)).filter(|cell| !is_missing(cell));
    let is_value = |&column: &usize| {
        let (cell, kind) = (first.cell(column), Kind::of(first.cell(column)));
        is_number(cell) || (kind != Kind::Word && cells(column).any(|other| Kind::of(other) == kind))
    };
    let filled = (0..first.width()).filter(|&column| !is_missing(first.cell(column)));
    let (values, words): (Vec<usize>, Vec<usize>) = filled.partition(is_value);

    let recurs = |&column: &usize| cells(column).any(|cell| cell == first.cell(column));
    let is_over_values =
        |&column: &usize| 2 * cells(column).filter(|cell| Kind::of(cell) != Kind::Word).count() > cells(column).count();
    // As pandas names columns that have no names.
    let counts_up =
        values.len() > 2 && values.iter().enumerate().all(|(n, &column)| first.cell(column) == n.to_string());
    // A word that recurs among the values of a row like the others marks a gap.
    let is_name = |column: &usize| is_over_values(column) && (values.is_empty() || !recurs(column));
    if words.iter().any(is_name) || counts_up {
        return Some(true);
    }
    if words.is_empty() || words.iter().any(recurs) {
        return Some(false);
    }
    if values.is_empty() {
        return Some(true);
    }
    // Numbers, and words that do not recur: `2019,2020,kind` above `3,5,cat`, or a row with the only `dog`.
    let repeats = |&column: &usize| 2 * BTreeSet::from_iter(cells(column)).len() <= cells(column).count();
    if words.iter().any(repeats) { None } else { Some(false) }
}

#[derive(PartialEq)]
enum Kind<'a> {
    /// With its unit.
    Amount(&'a str),
    Moment,
    Word,
}

impl Kind<'_> {
    fn of(cell: &str) -> Kind<'_> {
        match amount(cell) {
            Some(amount) => Kind::Amount(amount.unit),
            None if is_moment(cell) => Kind::Moment,
            None => Kind::Word,
        }
    }
}
