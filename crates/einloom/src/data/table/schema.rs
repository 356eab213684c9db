//! The columns that a model was trained on, and the features that they make of a file's rows.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::dates::DateOrder;
use super::notation::{Habits, Notation};
use super::numbers::{DecimalMark, is_number};
use super::outcomes::Outcomes;
use super::records::Row;
use super::role::Role;
use super::sheet::Sheet;
use crate::data::Inputs;
use crate::data::messages::{check_size, ensure, listed, malformed, note, quoted};
use crate::{DType, Result, Tensor};

/// The columns of the file that was trained on, in its order, and how it wrote them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    pub separator: char,
    pub decimal_mark: Option<DecimalMark>,
    pub columns: Vec<Column>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub role: Role,
}

impl Schema {
    pub fn features(&self) -> usize {
        self.columns.iter().map(|column| column.role.features()).sum()
    }

    /// The first version of the saved form that can hold it.
    pub fn version(&self) -> u64 {
        self.columns.iter().map(|column| column.role.version()).fold(1, u64::max)
    }

    pub fn is_sound(&self) -> bool {
        self.features() > 0 && self.columns.iter().all(|column| column.role.is_sound())
    }

    pub fn habits(&self) -> Habits {
        Habits { separator: self.separator, decimal_mark: self.decimal_mark }
    }

    /// The features of each row of another file.
    pub fn read(&self, path: &Path) -> Result<Inputs> {
        let mut notes = Vec::new();
        let sheet = self.open(path, None, &mut notes)?;
        let (positions, rows) = (self.positions(&sheet, &mut notes)?, Vec::from_iter(0..sheet.lines.len()));
        let tensor =
            self.encode(&Notation::of(&sheet, None, Some(self.habits())), &positions, &rows, None, &mut notes)?;
        Ok(Inputs { tensor, names: sheet.lines.iter().map(|line| format!("line {line}")).collect(), notes })
    }

    /// The sheet of another file.
    pub fn open<'a>(&self, path: &'a Path, has_header: Option<bool>, notes: &mut Vec<String>) -> Result<Sheet<'a>> {
        let mut sheet = Sheet::read(path, self.separator, has_header, |first, _| Some(self.is_header(first)), notes)?;
        sheet.trim_to(self.columns.len());
        Ok(sheet)
    }

    /// Where such a sheet has each column that is used.
    pub fn positions(&self, sheet: &Sheet<'_>, notes: &mut Vec<String>) -> Result<Vec<usize>> {
        if sheet.has_header { self.by_name(sheet, notes) } else { self.in_order(sheet, notes) }
    }

    /// Where such a sheet has the label.
    pub fn label(&self, sheet: &Sheet<'_>) -> Result<usize> {
        let label = self.columns.iter().find(|column| column.role == Role::Label);
        let name = &*label.ok_or_else(|| malformed(sheet.path, "the preparation names no label"))?.name;
        if sheet.has_header {
            return sheet.positions([name])[0].ok_or_else(|| sheet.lacks(name));
        }
        let expected = self.columns.len();
        ensure!(
            sheet.path,
            sheet.columns.len() == expected,
            "it has no header, and not the {expected} columns trained on"
        );
        Ok(self.columns.iter().take_while(|column| column.role != Role::Label).count())
    }

    /// The columns that make features.
    pub fn used(&self) -> impl Iterator<Item = (usize, &Column)> {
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
    pub fn encode(
        &self,
        notation: &Notation<'_>,
        positions: &[usize],
        rows: &[usize],
        date_order: Option<DateOrder>,
        notes: &mut Vec<String>,
    ) -> Result<Tensor> {
        let shape = [rows.len(), self.features()];
        check_size(&shape, DType::F32).map_err(|cause| malformed(notation.sheet.path, cause))?;
        let (mut tensor, mut start, mut gaps) = (Tensor::zeros(shape, DType::F32), 0, Vec::new());
        let features = tensor.as_mut_slice::<f32>()?;
        for ((_, column), &position) in self.used().zip(positions) {
            let slots = features.chunks_mut(shape[1]).map(|example| &mut example[start..]);
            let left = column.role.write(notation, position, rows, date_order, slots)?;
            gaps.extend(left.has_gaps.then(|| quoted(&column.name)));
            let what = format!("values of {} that count as none of its categories", quoted(&column.name));
            note(notes, &what, left.unknown.into_iter().map(quoted));
            start += column.role.features();
        }
        note(notes, "columns whose missing numbers count as their mean", gaps);
        Ok(tensor)
    }

    /// Takes each training row's own label out of its features, which are `inputs`.
    pub fn hide_own_labels(
        &self,
        sheet: &Sheet<'_>,
        positions: &[usize],
        train: &Outcomes,
        inputs: &mut Tensor,
    ) -> Result<()> {
        let (features, mut start) = (inputs.as_mut_slice::<f32>()?, 0);
        for ((_, column), &position) in self.used().zip(positions) {
            if let Role::Averages(averages) = &column.role {
                let slots = features.chunks_mut(self.features()).map(|example| &mut example[start..]);
                averages.hide_own_labels(&sheet.columns[position], train, &mut Vec::from_iter(slots));
            }
            start += column.role.features();
        }
        Ok(())
    }
}
