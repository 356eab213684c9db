//! The formats of data sets, and which of them a path holds.

pub(super) mod arrays;
mod cifar;
mod files;
pub(super) mod idx;
#[cfg(feature = "images")]
pub(super) mod images;
#[cfg(feature = "numpy")]
mod numpy;
pub(super) mod table;
mod text;

use std::fmt::Display;
use std::path::Path;

use einloom_core::{ArrayType, DType};

use super::preparation::Recipe;
use super::{Dataset, Inputs, ReadOptions};
use crate::{Error, ErrorKind, Result};

/// The most memory that a data set's inputs may take.
const MAX_BYTES: u64 = 8 << 30;

/// How many items of a list a message shows.
const LISTED: usize = 8;

/// The data set at `path`.
pub(super) fn read(path: &Path, options: &ReadOptions, notes: &mut Vec<String>) -> Result<Dataset> {
    if files::is_folder(path)? {
        return read_folder(path, options, notes);
    }
    match files::extension(path).as_str() {
        "csv" | "tsv" => table::read(path, options, notes),
        #[cfg(feature = "numpy")]
        "npz" => numpy::read(path, options, notes),
        #[cfg(not(feature = "numpy"))]
        "npz" => Err(needs_feature(path, "numpy")),
        _ if idx::is_named(path) || cifar::is_named(path) => {
            Err(malformed(path, "it is one file of a data set: give the folder that it is in"))
        }
        _ if options.label.is_some() => table::read(path, options, notes),
        _ => text::read(path, options),
    }
}

fn read_folder(folder: &Path, options: &ReadOptions, notes: &mut Vec<String>) -> Result<Dataset> {
    let listing = files::Listing::unwrapping(folder)?;
    if listing.files.iter().any(|file| idx::is_named(file)) {
        idx::read_folder(&listing)
    } else if listing.files.iter().any(|file| cifar::is_named(file)) {
        cifar::read_folder(&listing, options, notes)
    } else if listing.folders.is_empty() {
        let wanted =
            "IDX files such as train-images-idx3-ubyte, CIFAR-10's .bin files, or a folder of images for each class";
        Err(malformed(
            &listing.path,
            format_args!("it holds no {wanted}; for a table, arrays or text, give the file itself"),
        ))
    } else {
        #[cfg(feature = "images")]
        return images::read_folder(&listing, options, notes);
        #[cfg(not(feature = "images"))]
        Err(needs_feature(folder, "images"))
    }
}

/// The inputs at `path`, made by `recipe`.
pub(super) fn read_inputs(path: &Path, recipe: &Recipe) -> Result<Inputs> {
    let is_folder = files::is_folder(path)?;
    let array = match (recipe, files::extension(path).as_str()) {
        (Recipe::Text { .. }, _) => return Err(malformed(path, "a model of text continues a prompt, not a file")),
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
        (Recipe::Images { shape }, _) => return images::read_inputs(path, *shape),
        #[cfg(not(feature = "images"))]
        (Recipe::Images { .. }, _) => return Err(needs_feature(path, "images")),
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
