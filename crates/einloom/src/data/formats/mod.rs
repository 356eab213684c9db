//! The formats of data sets, and what their readers share.

pub(super) mod arrays;
mod cifar;
mod files;
mod format;
pub(super) mod idx;
#[cfg(feature = "images")]
pub(super) mod images;
#[cfg(feature = "numpy")]
mod numpy;
pub(super) mod table;
mod text;

use std::fmt::Display;
use std::path::{Path, PathBuf};

use einloom_core::{ArrayType, DType};

use self::format::Format;
use super::preparation::Recipe;
use super::{Dataset, Inputs, ReadOptions, Subset};
use crate::{Error, ErrorKind, Result};

/// The most memory that a data set's inputs may take.
const MAX_BYTES: u64 = 8 << 30;

/// How many items of a list a message shows.
const LISTED: usize = 8;

/// The data set at `path`.
pub(super) fn read(path: &Path, options: &ReadOptions, notes: &mut Vec<String>) -> Result<Dataset<Subset>> {
    let format = Format::of(path, options, notes)?;
    format.note_idle(options, notes);
    match format {
        Format::Idx(listing) => idx::read_folder(&listing, options),
        Format::Cifar(listing) => cifar::read_folder(&listing, options, notes),
        #[cfg(feature = "images")]
        Format::Images(listing) => images::read_folder(&listing, options, notes),
        #[cfg(not(feature = "images"))]
        Format::Images(listing) => Err(needs_feature(&listing.path, "images")),
        #[cfg(feature = "numpy")]
        Format::Arrays => numpy::read(path, options, notes),
        #[cfg(not(feature = "numpy"))]
        Format::Arrays => Err(needs_feature(path, "numpy")),
        Format::Table => table::read(path, options, notes),
        Format::Text => text::read(path, options),
    }
}

/// The inputs at `path`, made by `recipe`.
pub(super) fn read_inputs(path: &Path, recipe: &Recipe) -> Result<Inputs> {
    let is_folder = files::is_folder(path)?;
    let array = match (recipe, files::extension(path).as_str()) {
        (Recipe::Text { vocabulary, .. }, _) => return text::read_inputs(path, vocabulary),
        (Recipe::Table(schema), _) => return schema.read(path),
        #[cfg(feature = "numpy")]
        (_, "npy" | "npz") => return numpy::read_inputs(path, recipe),
        #[cfg(not(feature = "numpy"))]
        (_, "npy" | "npz") => return Err(needs_feature(path, "numpy")),
        (_, "bin") => cifar::read_images(path)?,
        _ if !is_folder && idx::is_named(path) => idx::read_idx(path)?,
        (Recipe::Arrays { .. }, _) => {
            return Err(malformed(path, "the model takes arrays: give an npy, npz or IDX file"));
        }
        #[cfg(feature = "images")]
        (Recipe::Images { .. } | Recipe::DeepImages { .. }, _) => return images::read_inputs(path, recipe),
        #[cfg(not(feature = "images"))]
        (Recipe::Images { .. } | Recipe::DeepImages { .. }, _) => return Err(needs_feature(path, "images")),
    };
    arrays::inputs(&array, recipe).map_err(|cause| malformed(path, cause))
}

/// Refuses inputs that would take too much memory, before any is taken.
pub(super) fn check_size(shape: &[usize], dtype: DType) -> Result<(), String> {
    let ty = ArrayType::new(dtype, shape);
    let fits = ty.checked_bytes().is_ok_and(|bytes| bytes as u64 <= MAX_BYTES);
    if fits { Ok(()) } else { Err(format!("inputs of {ty} are past the limit of {} GiB", MAX_BYTES >> 30)) }
}

/// Notes that `items` are `what`, if there are any.
pub(super) fn note(notes: &mut Vec<String>, what: &str, items: impl IntoIterator<Item: Display>) {
    let items = listed(items);
    if !items.is_empty() {
        notes.push(format!("{what}: {items}"));
    }
}

fn note_strays(notes: &mut Vec<String>, strays: &[PathBuf]) {
    note(notes, "files and folders left out", strays.iter().map(|path| path.display()));
}

/// The first few items, and how many more there are.
fn listed(items: impl IntoIterator<Item: Display>) -> String {
    let mut items = items.into_iter().fuse();
    let shown = Vec::from_iter(items.by_ref().take(LISTED).map(|item| item.to_string())).join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// The start of a user's text, for a message, with its control characters escaped.
pub(super) fn quoted(text: impl AsRef<str>) -> String {
    match text.as_ref().char_indices().nth(60) {
        Some((end, _)) => format!("{:?}…", &text.as_ref()[..end]),
        None => format!("{:?}", text.as_ref()),
    }
}

fn malformed(path: &Path, cause: impl Display) -> Error {
    Error::in_file(ErrorKind::Format, path, cause)
}

fn malformed_at(path: &Path, line: usize, cause: impl Display) -> Error {
    malformed(path, format_args!("line {line}: {cause}"))
}

#[cfg(not(all(feature = "images", feature = "numpy")))]
fn needs_feature(path: &Path, feature: &str) -> Error {
    Error::in_file(ErrorKind::Settings, path, format_args!("reading it needs einloom's cargo feature `{feature}`"))
}

/// Returns the error that `path` is malformed, unless a condition holds.
macro_rules! ensure {
    ($path:expr, $holds:expr, $($cause:tt)*) => {{
        let holds: bool = $holds;
        if !holds {
            return Err($crate::data::formats::malformed($path, format_args!($($cause)*)));
        }
    }};
}
use ensure;
