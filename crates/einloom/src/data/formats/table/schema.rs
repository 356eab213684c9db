//! What each column of a table is to a model, and the features that it makes of a file's rows.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::notation::Notation;
use super::numbers::{DecimalMark, is_number};
use super::records::Row;
use super::sheet::Sheet;
use crate::data::Inputs;
use crate::data::formats::{check_size, listed, malformed, note, quoted};
use crate::data::scaling::Scaling;
use crate::{DType, Result, Tensor};

/// The columns of the file that was trained on, in its order, and how it wrote them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    pub(super) separator: char,
    pub(super) decimal_mark: Option<DecimalMark>,
    pub(super) columns: Vec<Column>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Column {
    pub name: String,
    pub role: Role,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Role {
    Label,
    Unused,
    /// One feature, which is the mean where a cell is missing, and perhaps a second that says so.
    Number {
        scaling: Scaling,
        flags_missing: bool,
    },
    /// A feature for each of these, of which at most one is set.
    Categories(Vec<String>),
}

impl Role {
    fn features(&self) -> usize {
        match self {
            Role::Label | Role::Unused => 0,
            Role::Number { flags_missing, .. } => 1 + usize::from(*flags_missing),
            Role::Categories(categories) => categories.len(),
        }
    }
}

impl Schema {
    pub fn features(&self) -> usize {
        self.columns.iter().map(|column| column.role.features()).sum()
    }

    pub(in crate::data) fn scalings(&self) -> impl Iterator<Item = &Scaling> {
        self.columns.iter().filter_map(|column| match &column.role {
            Role::Number { scaling, .. } => Some(scaling),
            _ => None,
        })
    }

    /// The features of each row of another file.
    pub fn read(&self, path: &Path) -> Result<Inputs> {
        let mut notes = Vec::new();
        let mut sheet = Sheet::read(path, |first, _| Some(self.is_header(first)), &mut notes)?;
        sheet.trim_to(self.columns.len());
        let positions =
            if sheet.has_header { self.by_name(&sheet, &mut notes)? } else { self.in_order(&sheet, &mut notes)? };
        let notation = Notation::of(&sheet, None, self.decimal_mark.filter(|_| sheet.separator == self.separator));
        let tensor = self.encode(&sheet, &notation, &positions, &Vec::from_iter(0..sheet.lines.len()), &mut notes)?;
        Ok(Inputs { tensor, names: sheet.lines.iter().map(|line| format!("line {line}")).collect(), notes })
    }

    /// The columns that make features.
    pub(super) fn used(&self) -> impl Iterator<Item = (usize, &Column)> {
        self.columns.iter().enumerate().filter(|(_, column)| column.role.features() > 0)
    }

    /// A name that is a number could be a cell of data, so such names count only all together.
    fn is_header(&self, first: &Row) -> bool {
        let cells = BTreeSet::from_iter(first.cells().map(str::to_lowercase));
        let is_there = |column: &Column| cells.contains(&column.name.to_lowercase());
        self.columns.iter().any(|column| is_there(column) && !is_number(&column.name))
            || self.used().all(|(_, column)| is_there(column))
    }

    /// Where a sheet with a header has each column that is used.
    fn by_name(&self, sheet: &Sheet<'_>, notes: &mut Vec<String>) -> Result<Vec<usize>> {
        let found = sheet.positions(self.columns.iter().map(|column| &*column.name));
        let known = BTreeSet::from_iter(found.iter().flatten().copied());
        let others =
            sheet.columns.iter().enumerate().filter(|(position, cells)| !known.contains(position) && !cells.is_void());
        note(
            notes,
            "columns left out, as the model was trained without them",
            others.map(|(_, cells)| quoted(&cells.name)),
        );
        self.used().map(|(index, column)| found[index].ok_or_else(|| sheet.lacks(&column.name))).collect()
    }

    /// As [`by_name`](Self::by_name), for a sheet that has the same columns in the same order, with the label or without.
    fn in_order(&self, sheet: &Sheet<'_>, notes: &mut Vec<String>) -> Result<Vec<usize>> {
        let (width, expected) = (sheet.columns.len(), self.columns.len());
        let absent = match self.columns.iter().position(|column| column.role == Role::Label) {
            _ if width == expected => expected,
            Some(label) if width + 1 == expected => label,
            _ => {
                let names = listed(self.columns.iter().map(|column| quoted(&column.name)));
                let cause =
                    format!("it has {width} columns and none of the names of the {expected} trained on: {names}");
                return Err(malformed(sheet.path, cause));
            }
        };
        notes.push("there is no header, so the columns are taken in the order that was trained on".into());
        Ok(self.used().map(|(index, _)| index - usize::from(index > absent)).collect())
    }

    /// The features of `rows`, in a sheet that has the columns that are used at `positions`.
    pub(super) fn encode(
        &self,
        sheet: &Sheet<'_>,
        notation: &Notation<'_>,
        positions: &[usize],
        rows: &[usize],
        notes: &mut Vec<String>,
    ) -> Result<Tensor> {
        let shape = [rows.len(), self.features()];
        check_size(&shape, DType::F32).map_err(|cause| malformed(sheet.path, cause))?;
        let (mut tensor, mut start, mut gaps) = (Tensor::zeros(shape, DType::F32), 0, Vec::new());
        let features = tensor.as_mut_slice::<f32>()?;
        for ((_, column), &position) in self.used().zip(positions) {
            let slots = features.chunks_mut(shape[1]).map(|example| &mut example[start..]);
            match &column.role {
                Role::Number { scaling, flags_missing } => {
                    let numbers = notation.numbers(position, rows, "mend it, or empty the cell")?;
                    gaps.extend(numbers.contains(&None).then(|| quoted(&column.name)));
                    for (slot, number) in slots.zip(numbers) {
                        match number {
                            Some(number) => slot[0] = scaling.apply(number),
                            None if *flags_missing => slot[1] = 1.0,
                            None => {}
                        }
                    }
                }
                Role::Categories(categories) => {
                    let indices = BTreeMap::from_iter(categories.iter().map(String::as_str).zip(0_usize..));
                    let mut unknown = BTreeSet::new();
                    for (slot, cell) in slots.zip(rows.iter().map(|&row| sheet.columns[position].get(row))) {
                        match indices.get(cell) {
                            Some(&index) => slot[index] = 1.0,
                            None => _ = unknown.insert(cell),
                        }
                    }
                    let what = format!("values of {} that count as none of its categories", quoted(&column.name));
                    note(notes, &what, unknown.into_iter().map(quoted));
                }
                Role::Label | Role::Unused => {}
            }
            start += column.role.features();
        }
        note(notes, "columns whose missing numbers count as their mean", gaps);
        Ok(tensor)
    }
}
