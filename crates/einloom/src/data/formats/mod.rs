//! The formats of data sets.

pub(super) mod arrays;
mod cifar;
mod format;
pub(super) mod idx;
#[cfg(feature = "images")]
pub(super) mod images;
#[cfg(feature = "numpy")]
mod numpy;
mod table;
mod text;

use std::path::Path;

use self::format::Format;
use super::messages::malformed;
use super::preparation::Recipe;
use super::{Dataset, Inputs, ReadOptions, Subset};
use crate::Result;
use crate::data::files;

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

#[cfg(not(all(feature = "images", feature = "numpy")))]
fn needs_feature(path: &Path, feature: &str) -> crate::Error {
    crate::Error::in_file(
        crate::ErrorKind::Settings,
        path,
        format_args!("reading it needs einloom's cargo feature `{feature}`"),
    )
}
