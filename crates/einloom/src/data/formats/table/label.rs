//! The column to predict: a quantity, or classes that are named as they were typed.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::inference::note_lookalikes;
use crate::data::messages::{malformed, note, quoted};
use crate::data::scaling::Scaling;
use crate::data::table::missing::{is_blank, is_missing};
use crate::data::table::notation::{Notation, Spelling};
use crate::data::table::numbers::amount;
use crate::data::table::sheet::Cells;
use crate::data::target::Target;
use crate::data::{ReadOptions, Task, labels};
use crate::{Error, Result, Tensor};

/// The column to predict.
pub struct Label<'a> {
    notation: &'a Notation<'a>,
    cells: &'a Cells,
    column: usize,
    options: &'a ReadOptions,
    task: Option<Task>,
    /// Whether the user says that each text is a class of its own.
    is_verbatim: bool,
    /// How the labels are written, if they are numbers.
    spelling: Option<Spelling>,
}

impl<'a> Label<'a> {
    pub fn new(notation: &'a Notation<'a>, column: usize, options: &'a ReadOptions) -> Result<Label<'a>> {
        let (cells, survey) = (&notation.sheet.columns[column], &notation.surveys[column]);
        let is_verbatim = notation.sheet.find(&options.categorical)?.contains(&column);
        let task = options.target().map(Target::task).or(options.task).or(is_verbatim.then_some(Task::Classification));
        let is_numeric = match task {
            Some(task) => task == Task::Regression,
            None if survey.words.total > 0 && cells.iter().all(|cell| is_missing(cell) || truth(cell).is_some()) => {
                false
            }
            None => (survey.is_mostly_numbers() || survey.is_numeric()) && !survey.are_names(),
        };
        let mut spelling = is_numeric.then(|| notation.spelling(column)).transpose()?;
        if let Some(Spelling { markers, .. }) = &mut spelling {
            // A word among a few numbers may be a class, and `<5` says something of a quantity.
            markers.retain(|marker| survey.is_varied() && !marker.contains(|digit: char| digit.is_ascii_digit()));
        }
        Ok(Label { notation, cells, column, options, task, is_verbatim, spelling })
    }

    /// The rows that have a label.
    pub fn rows(&self, notes: &mut Vec<String>) -> Result<Vec<usize>> {
        let (lines, survey) = (&self.notation.sheet.lines, &self.notation.surveys[self.column]);
        let are_numbers = survey.words.total == 0 && survey.numbers.total > 0;
        let is_gap = |cell: &str| match (&self.spelling, self.options.target()) {
            (Some(spelling), _) => is_missing(cell) || spelling.markers.iter().any(|marker| marker == cell),
            (None, Some(Target::Classes(classes))) => is_missing(cell) && !classes.iter().any(|class| class == cell),
            _ if self.is_verbatim => cell.is_empty(),
            _ if are_numbers => is_missing(cell),
            _ => is_blank(cell),
        };
        let (gaps, labelled): (Vec<_>, Vec<_>) = (0..lines.len()).partition(|&row| is_gap(self.cells.get(row)));
        if let count @ ..2 = labelled.len() {
            return Err(self.fault(&format!("two rows or more need a label, not {count}")));
        }
        note(notes, "lines left out, as they have no label", gaps.into_iter().map(|row| lines[row]));
        Ok(labelled)
    }

    /// The target, and its value for each of `rows`, among which `train` are those to train on.
    pub fn fit(&self, rows: &[usize], train: &[usize], notes: &mut Vec<String>) -> Result<(Target, Tensor)> {
        let (name, typed) = (quoted(&self.cells.name), Vec::from_iter(rows.iter().map(|&row| self.cells.get(row))));
        if let Some(spelling) = &self.spelling {
            let advice = "mend it, or say that the task is classification";
            let numbers =
                Vec::from_iter(self.notation.numbers(self.column, spelling, rows, advice)?.into_iter().flatten());
            if self.task.map_or_else(|| self.infer_task(&typed, &numbers), Ok)? == Task::Regression {
                let unit = spelling.unit.as_ref().map_or(String::new(), |unit| format!(" in {}", quoted(unit)));
                notes.push(format!("the label is {name}, a quantity{unit}"));
                let scaling = match self.options.target() {
                    Some(Target::Number(scaling)) => *scaling,
                    _ => Scaling::fit(train.iter().map(|&index| numbers[index])),
                };
                return Ok(labels::quantities(&numbers, scaling));
            }
        }
        let classes = match self.options.target() {
            Some(Target::Classes(classes)) => classes.clone(),
            _ => self.classes(&typed, notes)?,
        };
        note(notes, &format!("the label is {name}, with {} classes", classes.len()), classes.iter().map(quoted));
        note_lookalikes(&self.cells.name, &classes, notes);
        let targets = self.indices(&classes, rows)?;
        Ok((Target::Classes(classes), targets))
    }

    fn infer_task(&self, typed: &[&str], numbers: &[f64]) -> Result<Task> {
        let values = BTreeMap::from_iter(typed.iter().copied().zip(numbers.iter().copied()));
        let (task, recur) = (labels::task_of(numbers), 2 * values.len() <= typed.len());
        if recur && self.notation.surveys[self.column].is_padded {
            return Ok(Task::Classification);
        }
        if task == Task::Classification || (recur && values.len() <= labels::FEW_CLASSES) {
            let mut seen = BTreeMap::new();
            let are_whole = values.keys().all(|text| whole(text).is_some());
            let twins = values.iter().find_map(|(&text, value)| Some((seen.insert(value.to_bits(), text)?, text)));
            if let Some((first, second)) = twins.filter(|_| !are_whole) {
                let (first, second) = (quoted(first), quoted(second));
                let cause = "are one number, but could be two classes: spell them alike, or say what the task is";
                return Err(self.fault(&format!("{first} and {second} {cause}")));
            }
        }
        Ok(task)
    }

    /// The classes' names: in the order of their numbers if all have one, and else of their characters.
    fn classes(&self, typed: &[&str], notes: &mut Vec<String>) -> Result<Vec<String>> {
        let mut counts = BTreeMap::new();
        typed.iter().for_each(|&text| *counts.entry(text).or_insert(0_usize) += 1);
        let mut names = Vec::from_iter(counts.keys().copied());

        // Files that were joined have `1` beside `1.0`, or `True` beside `TRUE`. The commonest spelling names the class.
        let mut readings = [truth as fn(&str) -> Option<&str>, whole].into_iter().filter(|_| !self.is_verbatim);
        if let Some(meaning) = readings.find(|meaning| names.iter().all(|name| meaning(name).is_some())) {
            let mut merged = Vec::new();
            names.sort_by_key(|&name| (meaning(name), Reverse(counts[name])));
            names.dedup_by(|other, kept| {
                let is_same = meaning(other) == meaning(kept);
                merged.extend(is_same.then(|| format!("{} as {}", quoted(other), quoted(kept))));
                is_same
            });
            note(notes, "labels that count as another spelling", merged);
            names.sort_unstable();
        }
        let mark = self.notation.mark(self.column, None).ok();
        let value = |name: &str| mark.map_or(amount(name), |mark| mark.parse(name)).map(|amount| amount.value);
        if names.iter().all(|name| value(name).is_some_and(f64::is_finite)) {
            names.sort_by(|first, second| value(first).partial_cmp(&value(second)).expect("they are finite"));
        }
        let names = Vec::from_iter(names.into_iter().map(str::to_owned));
        labels::check_classes(&names, self.task.is_none().then_some(typed.len()))
            .map_err(|cause| self.fault(&cause))?;
        Ok(names)
    }

    /// The class of each of `rows`: the one that is spelt so, or else one that means the same.
    fn indices(&self, classes: &[String], rows: &[usize]) -> Result<Tensor> {
        let mut known = BTreeMap::from_iter(classes.iter().map(String::as_str).zip(0..));
        let mut indices = Vec::new();
        for &row in rows {
            let cell = self.cells.get(row);
            if !known.contains_key(cell) {
                let number = self.notation.mark(self.column, None)?.parse(cell).map(|amount| amount.value);
                let is_same = |class: &String| match meaning(cell) {
                    Some(meant) if meaning(class) == Some(meant) => true,
                    _ => number.is_some() && class.parse().ok() == number,
                };
                let unknown =
                    || self.notation.sheet.fault(self.column, row, "is none of the classes that were trained on");
                known.insert(cell, classes.iter().position(is_same).ok_or_else(unknown)? as i32);
            }
            indices.push(known[cell]);
        }
        Ok(Tensor::from(indices))
    }

    /// The error for a column that makes no labels, as the last often does not.
    fn fault(&self, cause: &str) -> Error {
        let is_named = self.options.label.is_some();
        let advice = if is_named { "" } else { "; if the label is not the last column, say which it is" };
        malformed(self.notation.sheet.path, format_args!("in the column {}, {cause}{advice}", quoted(&self.cells.name)))
    }
}

/// The digits of a whole number that is written plainly, or as a program writes it in floating point.
fn whole(text: &str) -> Option<&str> {
    let number = [".0", ",0", ".00", ",00"].iter().find_map(|zeros| text.strip_suffix(zeros)).unwrap_or(text);
    let digits = number.strip_prefix('-').unwrap_or(number).as_bytes();
    (matches!(digits, [b'0'] | [b'1'..=b'9', ..]) && digits.iter().all(u8::is_ascii_digit)).then_some(number)
}

/// `1` for what is true, and `0` for what is false.
fn truth(text: &str) -> Option<&str> {
    let is_among = |words: [&str; 2]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    match whole(text) {
        Some(digit @ ("0" | "1")) => Some(digit),
        _ if is_among(["true", "yes"]) => Some("1"),
        _ => is_among(["false", "no"]).then_some("0"),
    }
}

fn meaning(text: &str) -> Option<&str> {
    truth(text).or(whole(text))
}
