//! Folders of images: by class to train on, or in any arrangement to predict.

pub(in crate::data) mod decode;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;
use walkdir::WalkDir;

use super::files::{self, Listing};
use super::format::IMAGE_EXTENSIONS;
use super::{ensure, listed, malformed, note_strays, quoted};
use crate::data::preparation::Recipe;
use crate::data::{Dataset, Inputs, ReadOptions, labels, split};
use crate::{Error, ErrorKind, Result, Tensor};

/// The names of the folders above the classes, in order of preference.
const TRAINING: &[&str] = &["train", "training"];
const TESTING: &[&str] = &["test", "testing", "val", "valid", "validation"];

/// Photographs at their own size would fill the memory, and take days to train on.
const MAX_DEFAULT_SIDE: usize = 64;

/// The images of each class, by its name.
type Classes = BTreeMap<String, Vec<PathBuf>>;

/// The data set of a folder of classes, or of a folder of parts that each hold classes.
pub fn read_folder(listing: &Listing, options: &ReadOptions, notes: &mut Vec<String>) -> Result<Dataset> {
    let mut strays = Vec::new();
    let [train, test] = parts(listing, &mut strays)?;
    note_strays(notes, &strays);
    let found = if train.is_empty() { "none".to_owned() } else { format!("only {}", listed(train.keys().map(quoted))) };
    ensure!(
        &listing.path,
        train.len() > 1,
        "it needs a folder of images for each of two classes or more, but has {found}"
    );
    if let Some((class, paths)) = test.iter().find(|(class, _)| !train.contains_key(*class)) {
        let cause =
            format!("its class {} is not among those to train on: {}", quoted(class), listed(train.keys().map(quoted)));
        return Err(malformed(&paths[0], cause));
    }

    let labelled =
        train.iter().chain(&test).flat_map(|(class, paths)| paths.iter().map(move |path| (&**class, path.clone())));
    let (names, paths): (Vec<&str>, Vec<PathBuf>) = labelled.unzip();
    let (target, targets) = labels::of_names(&names).map_err(|cause| malformed(&listing.path, cause))?;
    let count = train.values().map(Vec::len).sum();
    let [height, width] = options.image_size.map_or_else(|| default_size(&paths[..count], notes), Ok)?;
    let images = without_needless_colour(decode::decode_all(&listing.path, &paths, [3, height, width])?)?;

    let recipe = Recipe::Images { shape: [images.size(1), height, width] };
    let part = |start, len| (images.narrow(0, start, len), targets.narrow(0, start, len));
    let parts = if test.is_empty() {
        split(&part(0, count), options.share_of_examples(), options.seed)?
    } else {
        (part(0, count), part(count, paths.len() - count))
    };
    Ok(Dataset::assemble(parts, recipe, target))
}

/// An image, or every image under a folder, in this `shape`.
pub fn read_inputs(path: &Path, shape: [usize; 3]) -> Result<Inputs> {
    ensure!(path, matches!(shape[0], 1 | 3), "the model takes {} channels: give an npy or npz file", shape[0]);
    let (mut strays, mut notes) = (Vec::new(), Vec::new());
    let paths = if path.is_dir() { images_under(path, &mut strays)? } else { vec![path.to_owned()] };
    ensure!(path, !paths.is_empty(), "it holds no file that ends in .{}", IMAGE_EXTENSIONS.join(", ."));
    note_strays(&mut notes, &strays);
    let names = paths.iter().map(|path| path.display().to_string()).collect();
    Ok(Inputs { tensor: decode::decode_all(path, &paths, shape)?, names, notes })
}

/// The classes to train on, and those to test on, if the folder sets any apart.
fn parts(listing: &Listing, strays: &mut Vec<PathBuf>) -> Result<[Classes; 2]> {
    let named = |name: &&str| listing.folders.iter().find(|folder| files::name(folder) == *name);
    // Without classes in it, `train` is a class of vehicle, and `test` holds images that have no labels.
    let part = |names: &[&str]| {
        let mut listings = names.iter().filter_map(named).map(|folder| Listing::of(folder));
        listings.find(|listing| !listing.as_ref().is_ok_and(|listing| listing.folders.is_empty())).transpose()
    };
    let (train, test) = (part(TRAINING)?, part(TESTING)?);
    let Some(train) = train else {
        let is_parted = [TRAINING, TESTING].iter().all(|names| names.iter().any(|name| named(name).is_some()));
        ensure!(&listing.path, !is_parted, "its folder of training images needs a folder for each class");
        return Ok([classes(listing, strays)?, Classes::new()]);
    };
    let is_used = |path: &PathBuf| *path == train.path || test.as_ref().is_some_and(|test| test.path == *path);
    strays.extend(listing.files.iter().chain(&listing.folders).filter(|path| !is_used(path)).cloned());
    Ok([classes(&train, strays)?, test.map_or(Ok(Classes::new()), |test| classes(&test, strays))?])
}

fn classes(listing: &Listing, strays: &mut Vec<PathBuf>) -> Result<Classes> {
    strays.extend_from_slice(&listing.files);
    let mut classes = Classes::new();
    for folder in &listing.folders {
        let paths = images_under(folder, strays)?;
        if paths.is_empty() {
            strays.push(folder.clone());
        } else {
            // macOS keeps the accents of a file's name as separate characters.
            let name = folder.file_name().unwrap_or_default().to_string_lossy().nfc().collect();
            classes.entry(name).or_default().extend(paths);
        }
    }
    Ok(classes)
}

/// The images at any depth under `folder`, in order.
fn images_under(folder: &Path, strays: &mut Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    let mut images = Vec::new();
    let walk = WalkDir::new(folder).min_depth(1).follow_links(true).sort_by_file_name();
    for entry in walk.into_iter().filter_entry(|entry| !files::is_hidden(entry.file_name())) {
        let entry = entry.map_err(|cause| Error::in_file(ErrorKind::Io, folder, cause))?;
        if entry.file_type().is_file() && IMAGE_EXTENSIONS.contains(&&*files::extension(entry.path())) {
            images.push(entry.into_path());
        } else if !entry.file_type().is_dir() {
            strays.push(entry.into_path());
        }
    }
    Ok(images)
}

fn default_size(paths: &[PathBuf], notes: &mut Vec<String>) -> Result<[usize; 2]> {
    let [height, width] = decode::commonest_size(paths)?;
    let longer = height.max(width);
    if longer <= MAX_DEFAULT_SIDE {
        return Ok([height, width]);
    }
    let size = [height, width].map(|side| (side * MAX_DEFAULT_SIDE).div_ceil(longer));
    notes.push(format!(
        "images of {height}x{width} are scaled to {}x{}: set the image size to keep more",
        size[0], size[1]
    ));
    Ok(size)
}

/// One channel of three, if they are equal throughout: grey images are often saved in colour.
fn without_needless_colour(images: Tensor) -> Result<Tensor> {
    let plane = images.size(2) * images.size(3);
    let is_grey = images.as_slice::<u8>()?.chunks(3 * plane).all(|image| image[plane..] == image[..2 * plane]);
    if is_grey { images.narrow(1, 0, 1).contiguous() } else { Ok(images) }
}
