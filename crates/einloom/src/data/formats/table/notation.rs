//! Reads a sheet's columns as numbers, with the decimal mark that the file bears out.

use super::numbers::{DecimalMark, Survey, is_missing};
use super::sheet::Sheet;
use crate::Result;
use crate::data::scaling::is_usable;

/// How a sheet writes its numbers.
pub struct Notation<'a> {
    sheet: &'a Sheet<'a>,
    pub surveys: Vec<Survey>,
    /// What the user says, which overrules the cells.
    stated: Option<DecimalMark>,
    /// The mark for columns whose own cells do not tell.
    pub usual: Option<DecimalMark>,
}

impl<'a> Notation<'a> {
    /// `habit` counts only where nothing in the file tells the mark.
    pub fn of(sheet: &'a Sheet<'a>, stated: Option<DecimalMark>, habit: Option<DecimalMark>) -> Notation<'a> {
        let surveys = Vec::from_iter(sheet.columns.iter().map(|cells| Survey::of(cells.iter())));
        let mut marks = surveys.iter().filter(|survey| survey.is_numeric()).filter_map(Survey::mark);
        let shown = marks.next().map_or(habit, |first| marks.all(|mark| mark == first).then_some(first));
        Notation { sheet, stated, usual: stated.or(shown), surveys }
    }

    /// The numbers in `rows` of a column, with `None` for those that are missing. An error for a cell that is no number
    /// ends with `advice`.
    pub fn numbers(&self, column: usize, rows: &[usize], advice: &str) -> Result<Vec<Option<f64>>> {
        let (mark, cells) = (self.mark(column)?, &self.sheet.columns[column]);
        let number = |&row: &usize| match (cells.get(row), mark.parse(cells.get(row))) {
            (cell, _) if is_missing(cell) => Ok(None),
            (_, Some(number)) if is_usable(number) => Ok(Some(number)),
            (_, Some(_)) => Err(self.sheet.fault(column, row, "is too large to compute with")),
            (_, None) => Err(self.sheet.fault(column, row, format_args!("is not a number like the others: {advice}"))),
        };
        rows.iter().map(number).collect()
    }

    fn mark(&self, column: usize) -> Result<DecimalMark> {
        let survey = &self.surveys[column];
        match (self.stated.or(survey.mark()).or(self.usual), survey.ambiguous) {
            (Some(mark), _) => Ok(mark),
            (None, None) => Ok(DecimalMark::Point),
            (None, Some(row)) => {
                // Semicolons part the cells where commas are taken by numbers.
                let customary = if self.sheet.separator == ';' { DecimalMark::Comma } else { DecimalMark::Point };
                let is_foreign = |cell: &str| cell.contains(['.', ',']) && !cell.contains(customary.symbol());
                let cause = "could have a fraction or thousands: say which decimal mark the file has";
                match self.sheet.columns[column].iter().skip(row).position(is_foreign) {
                    Some(further) => Err(self.sheet.fault(column, row + further, cause)),
                    None => Ok(customary),
                }
            }
        }
    }
}
