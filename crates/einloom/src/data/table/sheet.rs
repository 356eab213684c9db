//! A table's file as columns of cells.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::path::Path;

use unicode_normalization::{UnicodeNormalization, is_nfc};

use super::header;
use super::records::{self, Row, SAMPLE};
use crate::data::files;
use crate::data::messages::{listed, malformed, malformed_at, note, quoted};
use crate::{Error, Result};

const MAX_COLUMNS: usize = 100_000;

/// What starts the row of sums under a spreadsheet's table.
const TOTALS: [&str; 4] = ["total", "totals", "grand total", "sum"];

/// The rows of data in a file, by column.
pub struct Sheet<'a> {
    pub path: &'a Path,
    pub separator: char,
    pub has_header: bool,
    pub columns: Vec<Cells>,
    /// The line of each row.
    pub lines: Vec<usize>,
}

/// One column. Its cells are kept end to end, since a large table has a hundred million.
pub struct Cells {
    /// The header's, or else `column 3`.
    pub name: String,
    pub is_named: bool,
    text: String,
    /// Where each cell starts, and where the last ends.
    bounds: Vec<u32>,
}

impl Cells {
    fn new(position: usize, name: &str) -> Cells {
        let is_named = !name.is_empty();
        let name = if is_named { name.to_owned() } else { format!("column {}", position + 1) };
        Cells { name, is_named, text: String::new(), bounds: vec![0] }
    }

    fn push(&mut self, cell: &str) {
        self.text.push_str(cell);
        self.bounds.push(u32::try_from(self.text.len()).expect("a file is within the limit of size"));
    }

    pub fn get(&self, row: usize) -> &str {
        &self.text[self.bounds[row] as usize..self.bounds[row + 1] as usize]
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.bounds.len() - 1).map(|row| self.get(row))
    }

    /// Whether it has neither a name nor contents, as a separator at the end of each line makes.
    pub fn is_void(&self) -> bool {
        !self.is_named && self.text.is_empty()
    }
}

impl<'a> Sheet<'a> {
    /// Reads a file. Unless `has_header` tells, `is_header` judges the first row, given some of those below it.
    pub fn read(
        path: &'a Path,
        usual_separator: char,
        has_header: Option<bool>,
        is_header: impl Fn(&Row, &[Row]) -> Option<bool>,
        notes: &mut Vec<String>,
    ) -> Result<Sheet<'a>> {
        let text = files::read_text(path)?;
        let text = if is_nfc(&text) { text } else { text.nfc().collect() };
        let (separator, skipped) = match *text.as_bytes() {
            // A line that tells Excel the separator.
            [b's', b'e', b'p', b'=', separator, b'\n', ..] => (separator, 1),
            _ => {
                (records::separator(&text, u8::try_from(usual_separator).ok().filter(u8::is_ascii).unwrap_or(b',')), 0)
            }
        };
        let mut rows = records::rows(&text, separator).filter(|row| row.line > skipped);
        let mut sample = Vec::from_iter(rows.by_ref().take(SAMPLE));
        let titles = Vec::from_iter(sample.drain(..header::preamble(&sample, &is_header)));
        let Some((first, below)) = sample.split_first() else { return Err(malformed(path, "it is empty")) };
        let Some(has_header) = has_header.or_else(|| is_header(first, below)) else {
            let cause = "this could be a row of data or the columns' names: say whether the file has a header";
            return Err(malformed_at(path, first.line, cause));
        };
        if let Some(title) = titles.iter().find(|title| !(has_header || title.is_comment()) || title.has_runaway_quote)
        {
            return Err(malformed_at(
                path,
                title.line,
                "this is neither a row of the table nor a title above its header",
            ));
        }
        note(notes, "lines left out as titles", titles.iter().map(|title| title.line));

        let first = sample.remove(0);
        let mut sheet = Sheet::headed_by(path, char::from(separator), &first, has_header)?;
        let (mut rows, mut repeats) = (sample.into_iter().chain(rows).peekable(), Vec::new());
        while let Some(row) = rows.next() {
            if has_header && row.cells().eq(first.cells()) {
                repeats.push(row.line);
            } else if rows.peek().is_none() && sheet.is_totals(&row) {
                notes.push(format!("line {} is left out as a row of totals", row.line));
            } else {
                sheet.push(&row, &first)?;
            }
        }
        note(notes, "lines left out as copies of the header", repeats);
        sheet.check(&first)?;
        Ok(sheet)
    }

    /// A sheet with the columns of `first`, and with its cells unless it is the header.
    fn headed_by(path: &'a Path, separator: char, first: &Row, has_header: bool) -> Result<Sheet<'a>> {
        if first.width() > MAX_COLUMNS {
            let cause = format!("its {} columns are past the limit of {MAX_COLUMNS}", first.width());
            return Err(malformed_at(path, first.line, cause));
        }
        let columns =
            first.cells().enumerate().map(|(position, cell)| Cells::new(position, if has_header { cell } else { "" }));
        let mut sheet = Sheet { path, separator, has_header, columns: columns.collect(), lines: Vec::new() };
        if has_header { sheet.check_quotes(first) } else { sheet.push(first, first) }?;
        Ok(sheet)
    }

    fn is_totals(&self, row: &Row) -> bool {
        let start = row.cells().zip(&self.columns).find(|(cell, _)| !cell.is_empty());
        start.is_some_and(|(cell, column)| {
            TOTALS.contains(&&*cell.trim_end_matches(':').to_lowercase()) && !column.iter().any(|other| other == cell)
        })
    }

    fn check_quotes(&self, row: &Row) -> Result<()> {
        if row.has_runaway_quote {
            return Err(malformed_at(self.path, row.line, "a quote opens a cell, but does not close it"));
        }
        Ok(())
    }

    /// Adds a row, which may differ from the `first` only in empty cells at its end.
    fn push(&mut self, row: &Row, first: &Row) -> Result<()> {
        self.check_quotes(row)?;
        let needed = if self.has_header { first.filled_width() } else { first.width() };
        if row.width() < needed || row.filled_width() > first.width() {
            let advice = if row.width() < needed {
                "give an empty cell for each that is missing"
            } else {
                "put quotes around a cell that holds the separator, and nothing above the header"
            };
            let cause = format!("it has {} cells, but line {} has {needed}: {advice}", row.width(), first.line);
            return Err(malformed_at(self.path, row.line, cause));
        }
        self.columns.iter_mut().enumerate().for_each(|(position, column)| column.push(row.cell(position)));
        self.lines.push(row.line);
        Ok(())
    }

    /// Refuses a sheet without rows, and a header that does not tell the columns apart.
    fn check(&self, first: &Row) -> Result<()> {
        let refuse = |cause: String| Err(malformed_at(self.path, first.line, cause));
        if self.lines.is_empty() {
            return refuse("there are no rows under this header".into());
        }
        let mut positions = BTreeMap::new();
        for (position, column) in self.columns.iter().enumerate() {
            // The first is often an index without a name.
            if self.has_header && position > 0 && !column.is_named && !column.is_void() {
                return refuse(format!("{} has no name: name it, and put nothing above the header", column.name));
            }
            if let Some(earlier) = positions.insert(&column.name, position) {
                return refuse(format!(
                    "columns {} and {} are both named {}",
                    earlier + 1,
                    position + 1,
                    quoted(&column.name)
                ));
            }
        }
        Ok(())
    }

    /// Drops void columns from the end, while there are more than `width`.
    pub fn trim_to(&mut self, width: usize) {
        while self.columns.len() > width && self.columns.pop_if(|column| column.is_void()).is_some() {}
    }

    /// The position of each of `names`: the column that is spelt so, or else the only one that differs just in case.
    pub fn positions<'n>(&self, names: impl IntoIterator<Item = &'n str>) -> Vec<Option<usize>> {
        let (mut exact, mut folded) = (BTreeMap::new(), BTreeMap::new());
        for (position, column) in self.columns.iter().enumerate() {
            exact.insert(&*column.name, position);
            folded.entry(column.name.to_lowercase()).and_modify(|only| *only = None).or_insert(Some(position));
        }
        let position = |name: &str| {
            let name = String::from_iter(name.trim().nfc());
            exact.get(&*name).copied().or_else(|| *folded.get(&name.to_lowercase())?)
        };
        names.into_iter().map(position).collect()
    }

    /// The columns that the user means: by their names, or else by their numbers from 1.
    pub fn find(&self, names: &[String]) -> Result<BTreeSet<usize>> {
        let by_number =
            |name: &str| name.parse::<usize>().ok()?.checked_sub(1).filter(|&column| column < self.columns.len());
        let found = self.positions(names.iter().map(String::as_str)).into_iter().zip(names);
        found.map(|(position, name)| position.or(by_number(name)).ok_or_else(|| self.lacks(name))).collect()
    }

    /// The error for a column that is not there.
    pub fn lacks(&self, name: &str) -> Error {
        let names = listed(self.columns.iter().map(|column| quoted(&column.name)));
        malformed(self.path, format_args!("it has no column {}, but: {names}", quoted(name)))
    }

    /// The error for a cell, which `cause` goes on from.
    pub fn fault(&self, column: usize, row: usize, cause: impl Display) -> Error {
        let cells = &self.columns[column];
        let cause = format!("{} in the column {} {cause}", quoted(cells.get(row)), quoted(&cells.name));
        malformed_at(self.path, self.lines[row], cause)
    }
}
