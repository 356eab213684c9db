//! Tables in CSV files, of which one column is predicted from the others.

mod header;
mod notation;
mod numbers;
mod records;
mod roles;
mod schema;
mod sheet;

use std::collections::BTreeSet;
use std::path::Path;

use notation::Notation;
pub use numbers::DecimalMark;
pub use schema::Schema;
use schema::{Column, Role};
use sheet::Sheet;

use super::{ensure, malformed, note, quoted};
use crate::data::order::partition;
use crate::data::preparation::{Recipe, Target};
use crate::data::{Dataset, ReadOptions, Task, labels, rows};
use crate::{Error, Result, Tensor};

/// The data set of a table. Only its training rows decide the features.
pub(super) fn read(path: &Path, options: &ReadOptions, notes: &mut Vec<String>) -> Result<Dataset> {
    let mut sheet =
        Sheet::read(path, |first, below| options.header.or_else(|| header::is_header(first, below)), notes)?;
    sheet.trim_to(1);
    ensure!(path, sheet.columns.len() > 1, "it has only one column: part its cells by commas, semicolons or tabs");
    if options.header.is_none() {
        note_header(&sheet, notes);
    }
    let notation = Notation::of(&sheet, options.mark(), None);
    let label = Label::choose(&sheet, &notation, options)?;
    let labelled = label.rows(&sheet, notes)?;
    let [train, test] = partition(labelled.len(), options.share_of_examples(), options.seed);
    let (target, targets) = label.fit(&sheet, &notation, &labelled, &train, notes)?;

    let train_rows = Vec::from_iter(train.iter().map(|&index| labelled[index]));
    let schema = fit_schema(&sheet, &notation, label.column, &train_rows, options, notes)?;
    let positions = Vec::from_iter(schema.used().map(|(position, _)| position));
    let examples = (schema.encode(&sheet, &notation, &positions, &labelled, notes)?, targets);
    let parts = (rows::gather(&examples, &train)?, rows::gather(&examples, &test)?);
    Ok(Dataset::assemble(parts, Recipe::Table(schema), target))
}

/// Says what was made of the first row, unless it is plainly a header.
fn note_header(sheet: &Sheet<'_>, notes: &mut Vec<String>) {
    if !sheet.has_header {
        notes.push(format!("line {} is taken for a row of data, not a header", sheet.lines[0]));
    }
    let names = sheet.columns.iter().map(|cells| &cells.name).filter(|name| numbers::is_number(name));
    note(notes, "numbers in the first row that are taken for the names of columns", names.map(quoted));
}

/// The columns that the user means: by their names, or else by their numbers from 1.
fn find(sheet: &Sheet<'_>, names: &[String]) -> Result<BTreeSet<usize>> {
    let by_number =
        |name: &str| name.parse::<usize>().ok()?.checked_sub(1).filter(|&column| column < sheet.columns.len());
    let found = sheet.positions(names.iter().map(String::as_str)).into_iter().zip(names);
    found.map(|(position, name)| position.or(by_number(name)).ok_or_else(|| sheet.lacks(name))).collect()
}

/// The column to predict.
struct Label {
    column: usize,
    /// Whether the user chose the column.
    is_named: bool,
    is_numeric: bool,
    task: Option<Task>,
}

impl Label {
    fn choose(sheet: &Sheet<'_>, notation: &Notation<'_>, options: &ReadOptions) -> Result<Label> {
        let column = find(sheet, options.label.as_slice())?.pop_first().unwrap_or(sheet.columns.len() - 1);
        let is_categorical = find(sheet, &options.categorical)?.contains(&column);
        let (task, survey) =
            (options.task.or(is_categorical.then_some(Task::Classification)), &notation.surveys[column]);
        let is_numeric = match task {
            Some(Task::Regression) => true,
            Some(Task::Classification) => survey.words == 0,
            None => survey.numbers > survey.words,
        };
        Ok(Label { column, is_named: options.label.is_some(), is_numeric, task })
    }

    /// The rows that have a label. Among names, `None` and `NA` are names too.
    fn rows(&self, sheet: &Sheet<'_>, notes: &mut Vec<String>) -> Result<Vec<usize>> {
        let cells = &sheet.columns[self.column];
        let is_labelled = |cell: &str| if self.is_numeric { !numbers::is_missing(cell) } else { !cell.is_empty() };
        let (labelled, others): (Vec<_>, Vec<_>) = (0..sheet.lines.len()).partition(|&row| is_labelled(cells.get(row)));
        if let count @ ..2 = labelled.len() {
            return Err(self.fault(sheet, &format!("two rows or more need a label, not {count}")));
        }
        note(notes, "lines left out, as they have no label", others.into_iter().map(|row| sheet.lines[row]));
        Ok(labelled)
    }

    /// The target, and its value for each of `rows`, among which `train` are those to train on.
    fn fit(
        &self,
        sheet: &Sheet<'_>,
        notation: &Notation<'_>,
        rows: &[usize],
        train: &[usize],
        notes: &mut Vec<String>,
    ) -> Result<(Target, Tensor)> {
        let cells = &sheet.columns[self.column];
        let fitted = if self.is_numeric {
            let numbers = notation.numbers(self.column, rows, "mend it, or say that the task is classification")?;
            labels::of_numbers(&Vec::from_iter(numbers.into_iter().flatten()), train, self.task)
        } else {
            labels::of_names(&Vec::from_iter(rows.iter().map(|&row| cells.get(row))))
        };
        let name = quoted(&cells.name);
        let (target, targets) = fitted.map_err(|cause| self.fault(sheet, &cause))?;
        if let Target::Classes(classes) = &target {
            note(notes, &format!("the label is {name}, with {} classes", classes.len()), classes.iter().map(quoted));
            roles::note_lookalikes(&cells.name, classes, notes);
        } else {
            notes.push(format!("the label is {name}, a quantity"));
        }
        Ok((target, targets))
    }

    /// The error for a column that makes no labels, as the last often does not.
    fn fault(&self, sheet: &Sheet<'_>, cause: &str) -> Error {
        let advice = if self.is_named { "" } else { ": if the label is not the last column, say which it is" };
        malformed(
            sheet.path,
            format_args!("in the column {}, {cause}{advice}", quoted(&sheet.columns[self.column].name)),
        )
    }
}

fn fit_schema(
    sheet: &Sheet<'_>,
    notation: &Notation<'_>,
    label: usize,
    train: &[usize],
    options: &ReadOptions,
    notes: &mut Vec<String>,
) -> Result<Schema> {
    let (ignored, categorical) = (find(sheet, &options.ignored)?, find(sheet, &options.categorical)?);
    ensure!(
        sheet.path,
        !ignored.contains(&label),
        "the label {} cannot be ignored",
        quoted(&sheet.columns[label].name)
    );
    let (mut columns, mut left_out, mut of_categories) = (Vec::new(), Vec::new(), Vec::new());
    for (position, cells) in sheet.columns.iter().enumerate() {
        let role = match position {
            _ if position == label => Role::Label,
            _ if ignored.contains(&position) => Role::Unused,
            _ if categorical.contains(&position) => roles::categories(cells, train),
            _ => roles::infer(sheet, notation, position, train)?,
        };
        match &role {
            Role::Unused if !ignored.contains(&position) => left_out.push(quoted(&cells.name)),
            Role::Categories(categories) => {
                of_categories.push(quoted(&cells.name));
                roles::note_lookalikes(&cells.name, categories, notes);
            }
            _ => {}
        }
        columns.push(Column { name: cells.name.clone(), role });
    }
    let schema = Schema { separator: sheet.separator, decimal_mark: notation.usual, columns };
    ensure!(
        sheet.path,
        schema.features() > 0,
        "no column is left to predict from: all are ignored, empty, identifiers or free text"
    );
    note(notes, "columns read as categories, not as numbers", of_categories);
    note(notes, "columns left out as empty, identifiers or free text", left_out);
    Ok(schema)
}
