//! Tables in CSV files, of which one column is predicted from the others.

mod inference;
mod label;

use std::path::Path;

use self::label::Label;
use crate::Result;
use crate::data::messages::{ensure, note, quoted};
use crate::data::order::partition;
use crate::data::preparation::Recipe;
use crate::data::table::notation::Notation;
use crate::data::table::outcomes::Outcomes;
use crate::data::table::schema::Schema;
use crate::data::table::sheet::Sheet;
use crate::data::table::{header, numbers};
use crate::data::{Dataset, ReadOptions, Subset, rows};

/// The data set of a table. Only its training rows decide the features.
pub(super) fn read(path: &Path, options: &ReadOptions, notes: &mut Vec<String>) -> Result<Dataset<Subset>> {
    let given = if let Some(Recipe::Table(schema)) = options.recipe() { Some(schema) } else { None };
    let sheet = match given {
        Some(schema) => schema.open(path, options.header, notes)?,
        None => open(path, options.header, notes)?,
    };
    let notation = Notation::of(&sheet, options.mark(), given.map(Schema::habits));
    let column = match given {
        Some(schema) => schema.label(&sheet)?,
        None => sheet.find(options.label.as_slice())?.pop_first().unwrap_or(sheet.columns.len() - 1),
    };
    let label = Label::new(&notation, column, options)?;
    let labelled = label.rows(notes)?;
    let [train, test] = partition(labelled.len(), options.share_of_examples(), options.seed);
    let (target, targets) = label.fit(&labelled, &train, notes)?;
    let outcomes =
        Outcomes::new(train.iter().map(|&index| labelled[index]).collect(), &target, &rows::gather(&targets, &train)?)?;

    let (schema, positions) = match given {
        Some(schema) => (schema.clone(), schema.positions(&sheet, notes)?),
        None => {
            let (schema, ignored) =
                (inference::schema(&notation, column, &outcomes, options)?, sheet.find(&options.ignored)?);
            inference::note_roles(&schema, |position| ignored.contains(&position), notes);
            let positions = schema.used().map(|(position, _)| position).collect();
            (schema, positions)
        }
    };
    let examples = (schema.encode(&notation, &positions, &labelled, options.order(), notes)?, targets);
    let mut parts = (rows::gather(&examples, &train)?, rows::gather(&examples, &test)?);
    schema.hide_own_labels(&sheet, &positions, &outcomes, &mut parts.0.0)?;
    Ok(Dataset::assemble((Subset::new(&parts.0)?, Subset::new(&parts.1)?), Recipe::Table(schema), target))
}

/// The sheet of a file whose columns are not yet known.
fn open<'a>(path: &'a Path, has_header: Option<bool>, notes: &mut Vec<String>) -> Result<Sheet<'a>> {
    let mut sheet = Sheet::read(path, ',', has_header, header::is_header, notes)?;
    sheet.trim_to(1);
    ensure!(path, sheet.columns.len() > 1, "it has only one column: part its cells by commas, semicolons or tabs");
    if has_header.is_none() {
        note_header(&sheet, notes);
    }
    Ok(sheet)
}

/// Says what was made of the first row, unless it is plainly a header.
fn note_header(sheet: &Sheet<'_>, notes: &mut Vec<String>) {
    if !sheet.has_header {
        notes.push(format!("line {} is taken for a row of data, not a header", sheet.lines[0]));
    }
    let names = sheet.columns.iter().map(|cells| &cells.name).filter(|name| numbers::is_number(name));
    note(notes, "numbers in the first row that are taken for the names of columns", names.map(quoted));
}
