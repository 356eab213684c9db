//! Folders of images: by class to train on, or in any arrangement to predict.

pub(in crate::data) mod decode;
mod depth;
mod layout;
mod part;

use std::path::{Path, PathBuf};

use self::decode::ImageFiles;
use self::depth::{Depth, Sample};
use self::layout::{Layout, images_under};
use super::arrays;
use super::format::IMAGE_EXTENSIONS;
use crate::data::files::Listing;
use crate::data::messages::{ensure, listed, malformed, note, note_strays, quoted};
use crate::data::preparation::Recipe;
use crate::data::{Dataset, Inputs, Preparation, ReadOptions, Subset, labels};
use crate::{DType, Result, Tensor};

/// Photographs at their own size would fill the memory, and take days to train on.
const MAX_DEFAULT_SIDE: usize = 64;

/// The data set of a folder of classes, or of a folder of parts that each hold classes.
pub fn read_folder(listing: &Listing, options: &ReadOptions, notes: &mut Vec<String>) -> Result<Dataset<Subset>> {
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
    let files = ImageFiles { folder: &listing.path, paths: &paths, memory_limit: options.memory_limit };
    let images = match options.recipe() {
        Some(recipe) => pixels_for(recipe, &files, notes)?,
        None => {
            let size = options.image_size.map_or_else(|| default_size(&paths[..count], notes), Ok)?;
            pixels(&files, size, notes)?
        }
    };

    let all = Subset::new(&(images.clone(), targets))?.map_inputs(arrays::widened);
    let (train, test) = if test.is_empty() {
        all.split(options.share_of_examples(), options.seed)
    } else {
        (all.slice(0..count), all.slice(count..paths.len()))
    };
    let shape = [1, 2, 3].map(|axis| images.size(axis));
    let recipe = match options.recipe() {
        Some(recipe) => recipe.clone(),
        None if images.dtype() == DType::U8 => Recipe::Images { shape },
        None => Recipe::DeepImages { shape, scalings: arrays::fit(&train)? },
    };
    let parts = (arrays::made_by(&recipe, train)?, arrays::made_by(&recipe, test)?);
    Ok(Dataset::assemble(parts, recipe, target).since_version(2))
}

/// An image, or every image under a folder, as a `recipe` for images makes them.
pub fn read_inputs(path: &Path, recipe: &Recipe) -> Result<Inputs> {
    let (mut strays, mut notes) = (Vec::new(), Vec::new());
    let paths = if path.is_dir() { images_under(path, &mut strays)? } else { vec![path.to_owned()] };
    ensure!(path, !paths.is_empty(), "it holds no file that ends in .{}", IMAGE_EXTENSIONS.join(", ."));
    note_strays(&mut notes, &strays);
    let names = paths.iter().map(|path| path.display().to_string()).collect();
    let images = pixels_for(recipe, &ImageFiles { folder: path, paths: &paths, memory_limit: None }, &mut notes)?;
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

/// The images, with no more channels and bits than they need.
fn pixels(files: &ImageFiles<'_>, [height, width]: [usize; 2], notes: &mut Vec<String>) -> Result<Tensor> {
    let (bytes, depths) = files.decode::<u8>([3, height, width])?;
    if !depths.contains(&Depth::Deep) {
        return without_needless_colour::<u8>(bytes);
    }
    drop(bytes);
    note_depths(files.paths, &depths, Depth::Deep, notes);
    without_needless_colour::<u16>(files.decode::<u16>([3, height, width])?.0)
}

/// The images, with the size, the channels and the bits of those that were trained on.
fn pixels_for(recipe: &Recipe, files: &ImageFiles<'_>, notes: &mut Vec<String>) -> Result<Tensor> {
    let (Recipe::Images { shape } | Recipe::DeepImages { shape, .. }) = *recipe else {
        return Err(malformed(files.folder, "the model takes arrays: give an npy, npz or IDX file"));
    };
    ensure!(files.folder, matches!(shape[0], 1 | 3), "the model takes {} channels: give an npy or npz file", shape[0]);
    let ((images, depths), usual) = match recipe {
        Recipe::Images { .. } => (files.decode::<u8>(shape)?, Depth::Bytes),
        _ => (files.decode::<u16>(shape)?, Depth::Deep),
    };
    note_depths(files.paths, &depths, usual, notes);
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
    Ok(if is_grey { images.narrow(1, 0, 1) } else { images })
}
