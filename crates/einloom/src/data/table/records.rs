//! Cuts a table's text into rows of cells.

use std::collections::BTreeMap;

use csv::{ReaderBuilder, StringRecord};

/// In order of preference: commas come last, since they also stand within numbers and sentences.
const SEPARATORS: [u8; 4] = *b"\t;|,";

/// How many rows are enough to tell a table's separator and its header.
pub const SAMPLE: usize = 200;

/// A row that is not blank.
pub struct Row {
    /// Where it starts in the file, from 1.
    pub line: usize,
    /// Whether a quote that opens a cell runs over the end of its line, and does not close at the end of a cell.
    pub has_runaway_quote: bool,
    record: StringRecord,
}

impl Row {
    /// The cells, without the space around them.
    pub fn cells(&self) -> impl Iterator<Item = &str> {
        self.record.iter().map(clean)
    }

    /// One of [`cells`](Row::cells), which is empty past the last.
    pub fn cell(&self, column: usize) -> &str {
        self.record.get(column).map_or("", clean)
    }

    /// Whether it starts with a `#` that is no part of a word or a number.
    pub fn is_comment(&self) -> bool {
        self.cell(0).strip_prefix('#').is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
    }

    /// Whether a space follows a separator, as one does a comma in a sentence.
    pub fn is_spaced(&self) -> bool {
        self.record.iter().skip(1).any(|cell| cell.starts_with(' '))
    }

    pub fn width(&self) -> usize {
        self.record.len()
    }

    /// The width without any empty cells at the end.
    pub fn filled_width(&self) -> usize {
        (0..self.width()).rfind(|&column| !self.cell(column).is_empty()).map_or(0, |last| last + 1)
    }
}

fn clean(cell: &str) -> &str {
    // Joining files leaves their byte-order marks within.
    let trimmed = cell.trim_matches(|character: char| character.is_whitespace() || character == '\u{feff}');
    // After a space, the parser takes quotes for a part of the cell.
    let unquoted = trimmed.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    unquoted.filter(|_| !cell.starts_with('"')).unwrap_or(trimmed)
}

/// The rows of `text`, whose lines end in `\n`.
pub fn rows(text: &str, separator: u8) -> impl Iterator<Item = Row> {
    let reader =
        ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes());
    let rows = reader.into_records().map(move |record| {
        let record = record.expect("text in memory that is cut at ASCII characters is UTF-8");
        let start = record.position().expect("a record that was read has a position");
        // The position is that of any empty lines before the record.
        let rest = &text[start.byte() as usize..];
        let line = start.line() as usize + rest.bytes().take_while(|&byte| byte == b'\n').count();
        // The parser lets such a quote swallow the rows after it. A cell that is well quoted is found again in the text.
        let is_runaway =
            |cell: &str| cell.contains('\n') && !rest.contains(&format!("\"{}\"", cell.replace('"', "\"\"")));
        Row { line, has_runaway_quote: record.iter().any(is_runaway), record }
    });
    rows.filter(|row| row.filled_width() > 0)
}

/// The separator that gives the most rows one width of several cells, or `usual` if none parts them.
pub fn separator(text: &str, usual: u8) -> u8 {
    let agreement = |separator: u8| {
        let sample = rows(text, separator).take(SAMPLE).filter(|row| !row.is_comment());
        let (width, count) = commonest(sample.map(|row| row.width()));
        if width > 1 { count } else { 0 }
    };
    let candidates = SEPARATORS.into_iter().rev().map(|separator| (separator, agreement(separator)));
    candidates.filter(|&(_, count)| count > 0).max_by_key(|&(_, count)| count).map_or(usual, |(separator, _)| separator)
}

/// The commonest of `widths`, or the greatest of those that are as common, and how often it occurs.
pub fn commonest(widths: impl Iterator<Item = usize>) -> (usize, usize) {
    let mut counts = BTreeMap::new();
    widths.for_each(|width| *counts.entry(width).or_insert(0) += 1);
    counts.into_iter().max_by_key(|&(_, count)| count).unwrap_or_default()
}
