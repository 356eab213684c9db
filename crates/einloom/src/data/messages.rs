//! What the readers tell the user: notes on what they left out, and errors.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use einloom_core::{ArrayType, DType};

use crate::{Error, ErrorKind};

/// The most memory that a data set's inputs may take.
const MAX_BYTES: u64 = 8 << 30;

/// How many items of a list a message shows.
const LISTED: usize = 8;

/// Refuses inputs that would take too much memory, before any is taken.
pub fn check_size(shape: &[usize], dtype: DType) -> Result<(), String> {
    let ty = ArrayType::new(dtype, shape);
    let fits = ty.checked_bytes().is_ok_and(|bytes| bytes as u64 <= MAX_BYTES);
    if fits { Ok(()) } else { Err(format!("inputs of {ty} are past the limit of {} GiB", MAX_BYTES >> 30)) }
}

/// Notes that `items` are `what`, if there are any.
pub fn note(notes: &mut Vec<String>, what: &str, items: impl IntoIterator<Item: Display>) {
    let items = listed(items);
    if !items.is_empty() {
        notes.push(format!("{what}: {items}"));
    }
}

pub fn note_strays(notes: &mut Vec<String>, strays: &[PathBuf]) {
    note(notes, "files and folders left out", strays.iter().map(|path| path.display()));
}

/// The first few items, and how many more there are.
pub fn listed(items: impl IntoIterator<Item: Display>) -> String {
    let mut items = items.into_iter().fuse();
    let shown = Vec::from_iter(items.by_ref().take(LISTED).map(|item| item.to_string())).join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// The start of a user's text, for a message, with its control characters escaped.
pub fn quoted(text: impl AsRef<str>) -> String {
    match text.as_ref().char_indices().nth(60) {
        Some((end, _)) => format!("{:?}…", &text.as_ref()[..end]),
        None => format!("{:?}", text.as_ref()),
    }
}

pub fn malformed(path: &Path, cause: impl Display) -> Error {
    Error::in_file(ErrorKind::Format, path, cause)
}

pub fn malformed_at(path: &Path, line: usize, cause: impl Display) -> Error {
    malformed(path, format_args!("line {line}: {cause}"))
}

/// Returns the error that `path` is malformed, unless a condition holds.
macro_rules! ensure {
    ($path:expr, $holds:expr, $($cause:tt)*) => {{
        let holds: bool = $holds;
        if !holds {
            return Err($crate::data::messages::malformed($path, format_args!($($cause)*)));
        }
    }};
}
pub(super) use ensure;
