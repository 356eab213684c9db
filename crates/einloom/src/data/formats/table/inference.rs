//! Decides the role of each column, from its name and its cells.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use unicode_normalization::UnicodeNormalization;

use crate::Result;
use crate::data::ReadOptions;
use crate::data::messages::{ensure, note, quoted};
use crate::data::scaling::Scaling;
use crate::data::table::averages::Averages;
use crate::data::table::missing::is_missing;
use crate::data::table::notation::Notation;
use crate::data::table::outcomes::Outcomes;
use crate::data::table::role::Role;
use crate::data::table::schema::{Column, Schema};
use crate::data::table::sheet::Cells;
use crate::data::table::survey::FEW;
use crate::data::table::times::Times;
use crate::data::table::words;

/// A column has one-hot features for at most so many categories.
const MAX_ONE_HOT: usize = 100;

/// Among more, a category needs so many rows to get one.
const MIN_ONE_HOT_ROWS: usize = 10;

/// The preparation names each category, and must fit in a checkpoint's header.
const MAX_CATEGORIES: usize = 200_000;

/// Cells of so many words on average are sentences.
const SENTENCE: usize = 3;

const ADVICE: &str = "mend it, or say that the column is categorical or to be ignored";

/// The roles of a sheet's columns, fitted on the training rows.
pub fn schema(notation: &Notation<'_>, label: usize, train: &Outcomes, options: &ReadOptions) -> Result<Schema> {
    let sheet = notation.sheet;
    let (ignored, categorical) = (sheet.find(&options.ignored)?, sheet.find(&options.categorical)?);
    ensure!(
        sheet.path,
        !ignored.contains(&label),
        "the label {} cannot be ignored",
        quoted(&sheet.columns[label].name)
    );
    let mut columns = Vec::new();
    for (position, cells) in sheet.columns.iter().enumerate() {
        let role = match position {
            _ if position == label => Role::Label,
            _ if ignored.contains(&position) => Role::Unused,
            _ if categorical.contains(&position) => categories(cells, train),
            _ => infer(notation, position, train, options)?,
        };
        columns.push(Column { name: cells.name.clone(), role });
    }
    let schema = Schema { separator: sheet.separator, decimal_mark: notation.usual, columns };
    let cause = "no column is left to predict from: all are ignored, empty, identifiers or free text";
    ensure!(sheet.path, schema.features() > 0, "{cause}");
    Ok(schema)
}

/// The role of a column that the user says nothing of.
fn infer(notation: &Notation<'_>, column: usize, train: &Outcomes, options: &ReadOptions) -> Result<Role> {
    let (sheet, survey) = (notation.sheet, &notation.surveys[column]);
    let cells = &sheet.columns[column];
    if train.rows.iter().all(|&row| is_missing(cells.get(row))) {
        return Ok(Role::Unused);
    }
    if let Some(times) = Times::fit(sheet, column, &train.rows, options.order(), ADVICE)? {
        return Ok(Role::Times(times));
    }
    // The digits of an identifier or of a code are no quantity.
    let is_identifier = (is_identifier(&cells.name) || (sheet.has_header && !cells.is_named)) && !survey.has_fractions;
    let is_code = survey.is_padded && Recurrence::of(cells, &train.rows) == Recurrence::Often;
    if survey.is_numeric() && !(is_identifier || is_code || survey.are_names()) {
        return number(notation, column, &train.rows);
    }
    let is_prose = || cells.iter().flat_map(str::split_whitespace).count() >= SENTENCE * sheet.lines.len();
    Ok(match Recurrence::of(cells, &train.rows) {
        Recurrence::Often => categories(cells, train),
        Recurrence::Sometimes if !is_prose() => categories(cells, train),
        _ if is_identifier => Role::Unused,
        _ if tally(cells, &train.rows).len() <= FEW => categories(cells, train),
        _ => Some(words::telling(cells, train)).filter(|words| !words.is_empty()).map_or(Role::Unused, Role::Words),
    })
}

fn number(notation: &Notation<'_>, column: usize, train: &[usize]) -> Result<Role> {
    let (sheet, spelling) = (notation.sheet, notation.spelling(column)?);
    // All rows, so that the first slip in the file is the one reported.
    let numbers = notation.numbers(column, &spelling, &Vec::from_iter(0..sheet.lines.len()), ADVICE)?;
    let scaling = Scaling::fit(train.iter().filter_map(|&row| numbers[row]));
    let flags_missing = train.iter().any(|&row| is_missing(sheet.columns[column].get(row)));
    Ok(Role::Number { scaling, flags_missing, spelling })
}

/// The role of a column of categories. An empty cell is one too.
fn categories(cells: &Cells, train: &Outcomes) -> Role {
    let mut counts = Vec::from_iter(tally(cells, &train.rows));
    let owned = |&(category, _): &(&str, usize)| category.to_owned();
    if counts.len() <= MAX_ONE_HOT {
        return Role::Categories(counts.iter().map(owned).collect());
    }
    counts.sort_by_key(|&(_, count)| Reverse(count));
    let commonest = counts[..MAX_ONE_HOT].iter().filter(|&&(_, count)| count >= MIN_ONE_HOT_ROWS).map(owned);
    let categories = counts.iter().take(MAX_CATEGORIES).map(|&(category, _)| category);
    Role::Averages(Averages::fit(cells, categories, commonest.collect(), train))
}

/// How often a cell repeats another.
#[derive(PartialEq)]
enum Recurrence {
    /// Every second cell, or more.
    Often,
    /// Every tenth.
    Sometimes,
    Hardly,
}

impl Recurrence {
    fn of(cells: &Cells, rows: &[usize]) -> Recurrence {
        let mut counts = tally(cells, rows);
        counts.remove("");
        let filled: usize = counts.values().sum();
        match filled - counts.len() {
            repeats if 2 * repeats >= filled => Recurrence::Often,
            repeats if 10 * repeats >= filled => Recurrence::Sometimes,
            _ => Recurrence::Hardly,
        }
    }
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

/// Notes what was made of the columns that are not plain numbers. `is_ignored` tells those that the user left out.
pub fn note_roles(schema: &Schema, is_ignored: impl Fn(usize) -> bool, notes: &mut Vec<String>) {
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    for (position, Column { name, role }) in schema.columns.iter().enumerate() {
        let markers = match role {
            Role::Number { spelling, .. } => &spelling.markers[..],
            Role::Times(times) => &times.markers,
            _ => &[],
        };
        note(notes, &format!("words in {} that stand for a missing value", quoted(name)), markers.iter().map(quoted));
        let kind = match role {
            Role::Unused if !is_ignored(position) => "left out as empty, identifiers or free text".to_owned(),
            Role::Number { spelling, .. } => match &spelling.unit {
                Some(unit) => format!("read as amounts in {}", quoted(unit)),
                None => continue,
            },
            Role::Times(Times { order: Some(order), .. }) => format!("read as dates in the order {}", order.name()),
            Role::Times(_) => "read as dates or times".to_owned(),
            Role::Categories(categories) => {
                note_lookalikes(name, categories, notes);
                "read as categories, not as numbers".to_owned()
            }
            Role::Averages(_) => "read as many categories, each by the mean label of its rows".to_owned(),
            Role::Words(_) => "read as free text, by the words that bear on the label".to_owned(),
            Role::Label | Role::Unused => continue,
        };
        kinds.entry(kind).or_default().push(quoted(name));
    }
    kinds.into_iter().for_each(|(kind, names)| note(notes, &format!("columns {kind}"), names));
}

/// Notes values of a column that are kept apart, though they may be one that was typed in two ways.
pub fn note_lookalikes(column: &str, values: &[String], notes: &mut Vec<String>) {
    let mut seen = BTreeMap::new();
    let pairs = values.iter().filter_map(|value| {
        let plain = String::from_iter(value.nfkc()).to_lowercase().trim_end_matches('.').to_owned();
        let plain = plain.parse::<f64>().map_or(plain, |number| number.to_string());
        seen.insert(plain, value).map(|other| format!("{} and {}", quoted(other), quoted(value)))
    });
    note(notes, &format!("values of {} that look alike but count as different", quoted(column)), pairs);
}
