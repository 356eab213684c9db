//! What a bulk command writes, in memory that does not grow: CSV as it comes, or at the end one object of JSON.

use std::io::{self, BufWriter, Seek, Write};

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;
use tempfile::SpooledTempFile;

/// The bytes of a list that stay in memory.
const HELD: usize = 1 << 22;

/// A list of JSON that grows in a temporary file once it is long.
pub struct List {
    items: BufWriter<SpooledTempFile>,
    is_empty: bool,
}

impl List {
    pub fn new() -> List {
        List { items: BufWriter::new(SpooledTempFile::new(HELD)), is_empty: true }
    }

    pub fn push(&mut self, item: impl Serialize) -> Result<()> {
        if !std::mem::take(&mut self.is_empty) {
            self.items.write_all(b",")?;
        }
        Ok(serde_json::to_writer(&mut self.items, &item)?)
    }
}

/// Writes one object with these `lists`, and then the keys of the object `others`.
pub fn write_json<const COUNT: usize>(lists: [(&str, List); COUNT], others: &Value, out: &mut dyn Write) -> Result<()> {
    write!(out, "{{")?;
    for (key, list) in lists {
        let mut items = list.items.into_inner().map_err(io::IntoInnerError::into_error)?;
        items.rewind()?;
        write!(out, "\"{key}\":[")?;
        io::copy(&mut items, out)?;
        write!(out, "],")?;
    }
    Ok(writeln!(out, "{}", &others.to_string()[1..])?)
}

/// A cell that a spreadsheet would not run as a formula.
pub fn as_text(cell: &str) -> String {
    let is_formula = cell.starts_with(['=', '+', '-', '@', '\t', '\r']) && cell.parse::<f64>().is_err();
    format!("{}{cell}", if is_formula { "'" } else { "" })
}

/// CSV whose header waits for the first row, so that a command which fails at once prints nothing.
pub struct Table<'a> {
    writer: csv::Writer<&'a mut dyn Write>,
    header: Vec<&'a str>,
}

impl<'a> Table<'a> {
    pub fn new(header: &[&'a str], out: &'a mut dyn Write) -> Table<'a> {
        Table { writer: csv::WriterBuilder::new().has_headers(false).from_writer(out), header: header.to_vec() }
    }

    /// Writes some rows, and shows them.
    pub fn extend(&mut self, rows: impl IntoIterator<Item = impl Serialize>) -> Result<()> {
        if !self.header.is_empty() {
            self.writer.write_record(self.header.drain(..))?;
        }
        rows.into_iter().try_for_each(|row| self.writer.serialize(row))?;
        Ok(self.writer.flush()?)
    }

    /// Even a table without rows has its header.
    pub fn finish(mut self) -> Result<()> {
        self.extend(None::<()>)
    }
}
