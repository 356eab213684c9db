//! Which format a path holds, and which options concern it.

use std::path::Path;

use super::{cifar, idx};
use crate::Result;
use crate::data::files::{self, Listing};
use crate::data::messages::{malformed, note, note_strays};
use crate::data::preparation::Recipe;
use crate::data::{ReadOptions, Tokens};

pub const IMAGE_EXTENSIONS: [&str; 10] = ["png", "jpg", "jpeg", "jfif", "webp", "bmp", "pbm", "pgm", "ppm", "pnm"];

/// How many lone folders may enclose a data set.
const MAX_WRAPPERS: usize = 4;

/// The format of a data set, with the listing of its folder if it has one.
pub enum Format {
    Idx(Listing),
    Cifar(Listing),
    Images(Listing),
    Arrays,
    Table,
    Text,
}

impl Format {
    pub fn of(path: &Path, options: &ReadOptions, notes: &mut Vec<String>) -> Result<Format> {
        if files::is_folder(path)? {
            return Format::of_folder(unwrapped(path, notes)?);
        }
        let refusal = match files::extension(path).as_str() {
            "csv" | "tsv" => return Ok(Format::Table),
            "npz" => return Ok(Format::Arrays),
            "zip" | "tar" | "tgz" | "7z" => "it is an archive: unpack it, and give what was in it",
            "npy" => "it is one array: save the inputs and the labels together, as `numpy.savez(path, x=x, y=y)` does",
            other if IMAGE_EXTENSIONS.contains(&other) => "it is one image: give the folder that holds the classes",
            _ if is_part(path) => "it is one file of a data set: give the folder that it is in",
            _ if options.label.is_some() || matches!(options.recipe(), Some(Recipe::Table(_))) => {
                return Ok(Format::Table);
            }
            _ => return Ok(Format::Text),
        };
        Err(malformed(path, refusal))
    }

    fn of_folder(listing: Listing) -> Result<Format> {
        if listing.files.iter().any(|file| idx::is_named(file)) {
            Ok(Format::Idx(listing))
        } else if listing.files.iter().any(|file| cifar::is_named(file)) {
            Ok(Format::Cifar(listing))
        } else if listing.folders.is_empty() {
            let cause = "it holds no IDX files such as train-images-idx3-ubyte, CIFAR-10's .bin files, or a folder of \
                         images for each class; for a table, arrays or text, give the file itself";
            Err(malformed(&listing.path, cause))
        } else {
            Ok(Format::Images(listing))
        }
    }

    /// Notes the options that were given in vain, which often shows that the data is not read as the user expects.
    pub fn note_idle(&self, options: &ReadOptions, notes: &mut Vec<String>) {
        let (is_table, is_text) = (matches!(self, Format::Table), matches!(self, Format::Text));
        let is_images = matches!(self, Format::Images(_));
        let uses = [
            ("task", options.task.is_some(), is_table || matches!(self, Format::Arrays)),
            ("label", options.label.is_some(), is_table || is_images),
            ("ignore", !options.ignored.is_empty(), is_table),
            ("categorical", !options.categorical.is_empty(), is_table),
            ("header", options.header.is_some(), is_table),
            ("decimal mark", options.decimal_mark.is_some(), is_table),
            ("date order", options.date_order.is_some(), is_table),
            ("image size", options.image_size.is_some(), is_images),
            ("tokens", options.tokens != Tokens::default(), is_text),
            ("context", options.context.is_some(), is_text),
            ("stride", options.stride.is_some(), is_text),
        ];
        let idle = uses.into_iter().filter_map(|(name, is_given, is_used)| (is_given && !is_used).then_some(name));
        note(notes, &format!("options that have no effect on {}", self.name()), idle);
    }

    fn name(&self) -> &'static str {
        match self {
            Format::Idx(_) => "IDX files",
            Format::Cifar(_) => "CIFAR-10's files",
            Format::Images(_) => "folders of images",
            Format::Arrays => "arrays",
            Format::Table => "a table",
            Format::Text => "text",
        }
    }
}

/// Whether a file has the name of one of the several that make a data set.
fn is_part(path: &Path) -> bool {
    idx::is_named(path) || cifar::is_named(path)
}

/// The listing of `folder`, or of the one folder in it. Unpacking an archive leaves that, often beside the archive
/// itself or a licence.
fn unwrapped(folder: &Path, notes: &mut Vec<String>) -> Result<Listing> {
    let has_parts = |listing: &Listing| listing.files.iter().any(|file| is_part(file));
    let mut listing = Listing::of(folder)?;
    for _ in 0..MAX_WRAPPERS {
        let inner = match &listing.folders[..] {
            [only] if !has_parts(&listing) => Listing::of(only)?,
            _ => break,
        };
        // A folder of other files can only be a class.
        if inner.folders.is_empty() && !has_parts(&inner) {
            break;
        }
        note_strays(notes, &listing.files);
        listing = inner;
    }
    Ok(listing)
}
