//! Folders of images: by class to train on, or in any arrangement to predict.

pub(in crate::data) mod decode;
mod depth;
mod layout;
mod part;

use std::path::{Path, PathBuf};

use self::depth::{Depth, Sample};
use self::layout::{Layout, images_under};
use super::files::Listing;
use super::format::IMAGE_EXTENSIONS;
use super::{arrays, ensure, listed, malformed, note, note_strays, quoted};
use crate::data::preparation::Recipe;
use crate::data::{Dataset, Inputs, Preparation, ReadOptions, labels, split};
use crate::{DType, Result, Tensor};

/// Photographs at their own size would fill the memory, and take days to train on.
const MAX_DEFAULT_SIDE: usize = 64;

/// The data set of a folder of classes, or of a folder of parts that each hold classes.
pub fn read_folder(listing: &Listing, options: &ReadOptions, notes: &mut Vec<String>) -> Result<Dataset> {
    let Layout { train, test, strays } = layout(listing, options)?;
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
    let (target, targets) =
        labels::of_names(&names, false, options).map_err(|cause| malformed(&listing.path, cause))?;
    let count = train.values().map(Vec::len).sum();
    let images = match options.recipe() {
        Some(recipe) => pixels_for(recipe, &listing.path, &paths, notes)?,
        None => {
            let size = options.image_size.map_or_else(|| default_size(&paths[..count], notes), Ok)?;
            pixels(&listing.path, &paths, size, notes)?
        }
    };

    let part = |start, len| (images.narrow(0, start, len), targets.narrow(0, start, len));
    let (train, test) = if test.is_empty() {
        split(&part(0, count), options.share_of_examples(), options.seed)?
    } else {
        (part(0, count), part(count, paths.len() - count))
    };
    let shape = [1, 2, 3].map(|axis| images.size(axis));
    let recipe = match options.recipe() {
        Some(recipe) => recipe.clone(),
        None if images.dtype() == DType::U8 => Recipe::Images { shape },
        None => Recipe::DeepImages { shape, scalings: arrays::fit(&arrays::widened(&train.0)?)? },
    };
    let prepared =
        |(images, targets): (Tensor, Tensor)| Ok((arrays::apply(&arrays::widened(&images)?, &recipe)?, targets));
    let parts = (prepared(train)?, prepared(test)?);
    Ok(Dataset::assemble(parts, recipe, target).since_version(2))
}

/// An image, or every image under a folder, as a `recipe` for images makes them.
pub fn read_inputs(path: &Path, recipe: &Recipe) -> Result<Inputs> {
    let (mut strays, mut notes) = (Vec::new(), Vec::new());
    let paths = if path.is_dir() { images_under(path, &mut strays)? } else { vec![path.to_owned()] };
    ensure!(path, !paths.is_empty(), "it holds no file that ends in .{}", IMAGE_EXTENSIONS.join(", ."));
    note_strays(&mut notes, &strays);
    let names = paths.iter().map(|path| path.display().to_string()).collect();
    let images = pixels_for(recipe, path, &paths, &mut notes)?;
    Ok(Inputs { tensor: arrays::apply(&arrays::widened(&images)?, recipe)?, names, notes })
}

fn layout(listing: &Listing, options: &ReadOptions) -> Result<Layout> {
    if options.preparation.as_ref().map(Preparation::version) == Some(1) {
        return Layout::of_first_version(listing);
    }
    let layout = match options.label.as_deref().map(str::parse) {
        Some(Ok(level @ 1..)) => Layout::at_level(listing, level)?,
        Some(_) => {
            return Err(malformed(&listing.path, "the label of images is the level of their classes' folders, from 1"));
        }
        None => Layout::infer(listing)?,
    };
    layout.check_formats()?;
    Ok(layout)
}

/// The images at `paths`, with no more channels and bits than they need.
fn pixels(folder: &Path, paths: &[PathBuf], [height, width]: [usize; 2], notes: &mut Vec<String>) -> Result<Tensor> {
    let (bytes, depths) = decode::decode_all::<u8>(folder, paths, [3, height, width])?;
    if !depths.contains(&Depth::Deep) {
        return without_needless_colour::<u8>(bytes);
    }
    drop(bytes);
    note_depths(paths, &depths, Depth::Deep, notes);
    without_needless_colour::<u16>(decode::decode_all::<u16>(folder, paths, [3, height, width])?.0)
}

/// The images at `paths`, with the size, the channels and the bits of those that were trained on.
fn pixels_for(recipe: &Recipe, folder: &Path, paths: &[PathBuf], notes: &mut Vec<String>) -> Result<Tensor> {
    let (Recipe::Images { shape } | Recipe::DeepImages { shape, .. }) = *recipe else {
        return Err(malformed(folder, "the model takes arrays: give an npy, npz or IDX file"));
    };
    ensure!(folder, matches!(shape[0], 1 | 3), "the model takes {} channels: give an npy or npz file", shape[0]);
    let ((images, depths), usual) = match recipe {
        Recipe::Images { .. } => (decode::decode_all::<u8>(folder, paths, shape)?, Depth::Bytes),
        _ => (decode::decode_all::<u16>(folder, paths, shape)?, Depth::Deep),
    };
    note_depths(paths, &depths, usual, notes);
    Ok(images)
}

fn note_depths(paths: &[PathBuf], depths: &[Depth], usual: Depth, notes: &mut Vec<String>) {
    let others = paths.iter().zip(depths).filter(|&(_, &depth)| depth != usual).map(|(path, _)| path.display());
    let what = match usual {
        Depth::Bytes => "images of 16 bits whose 65535 counts as 255",
        Depth::Deep => "images of 8 bits whose 255 counts as 65535",
    };
    note(notes, what, others);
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
fn without_needless_colour<S: Sample>(images: Tensor) -> Result<Tensor> {
    let plane = images.size(2) * images.size(3);
    let is_grey = images.as_slice::<S>()?.chunks(3 * plane).all(|image| image[plane..] == image[..2 * plane]);
    if is_grey { images.narrow(1, 0, 1).contiguous() } else { Ok(images) }
}
