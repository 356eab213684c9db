//! Finds the four IDX files of an MNIST-style data set, and checks that they belong together.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use einloom::DType;
use einloom::data::read_idx;

use super::dataset::{Dataset, Examples};

/// Even where a small sample lacks some of the usual ten.
const MIN_CLASSES: usize = 10;

/// The data set in `folder`.
pub fn read(folder: &Path) -> Result<Dataset> {
    let listing = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let files: BTreeSet<PathBuf> = listing.with_context(|| format!("cannot list the folder {}", folder.display()))?;
    let pair = |parts: &[&str]| -> Result<_> {
        Ok([find(folder, &files, parts, "images-idx3-ubyte")?, find(folder, &files, parts, "labels-idx1-ubyte")?])
    };
    let ([train_images, train_labels], [test_images, test_labels]) = (pair(&["train"])?, pair(&["t10k", "test"])?);
    let (train, test) = (examples(train_images, train_labels)?, examples(test_images, test_labels)?);

    let ([height, width], [test_height, test_width]) = (train.size(), test.size());
    ensure!(
        train.size() == test.size(),
        "{} holds images of {test_height}x{test_width}, but {} holds images of {height}x{width}",
        test_images.display(),
        train_images.display(),
    );
    let classes = class_count(&train.labels).with_context(|| train_labels.display().to_string())?;
    if let Some((index, label)) = test.labels.iter().enumerate().find(|&(_, &label)| label as usize >= classes) {
        let (test_labels, train_labels) = (test_labels.display(), train_labels.display());
        bail!("{test_labels}: the label at index {index} is {label}, but those of {train_labels} are below {classes}");
    }
    Ok(Dataset { train, test, classes, full_scale: u8::MAX })
}

/// The file whose name ends in one of `parts` and then `contents`, in any of the usual spellings.
fn find<'a>(folder: &Path, files: &'a BTreeSet<PathBuf>, parts: &[&str], contents: &str) -> Result<&'a Path> {
    let prefix = |path: &Path| {
        let name = path.file_name()?.to_str().filter(|name| !name.starts_with('.'))?.to_lowercase();
        let name = name.trim_end_matches(".gz").replace(['.', '_'], "-");
        parts.iter().find_map(|part| Some(name.strip_suffix(&format!("{part}-{contents}"))?.to_owned()))
    };
    let mut matches = files.iter().filter(|path| !path.is_dir()).filter_map(|path| Some((path, prefix(path)?)));
    let Some((path, own_prefix)) = matches.next() else {
        bail!("{} is missing, with or without .gz", folder.join(format!("{}-{contents}", parts[0])).display());
    };
    // The same file may well be there both packed and unpacked, but another prefix is another data set.
    if let Some((other, _)) = matches.find(|(_, prefix)| *prefix != own_prefix) {
        bail!("{} and {} are of different data sets: keep one in the folder", path.display(), other.display());
    }
    Ok(path)
}

fn examples(images_path: &Path, labels_path: &Path) -> Result<Examples> {
    let (images, labels) = (read_idx(images_path)?, read_idx(labels_path)?);
    let (images_path, labels_path) = (images_path.display(), labels_path.display());
    let swapped = images.rank() == 1 && labels.rank() == 3;
    ensure!(!swapped, "{images_path} holds labels, and {labels_path} holds images: the two are swapped");
    let are_images = images.rank() == 3 && images.dtype() == DType::U8;
    ensure!(are_images, "{images_path} holds {}, but images must be u8(count, height, width)", images.ty());
    let are_labels = labels.rank() == 1 && labels.dtype().is_integer();
    ensure!(are_labels, "{labels_path} holds {}, but labels must be a list of integers", labels.ty());
    let (pictured, labelled) = (images.size(0), labels.size(0));
    ensure!(pictured == labelled, "{images_path} holds {pictured} images, but {labels_path} holds {labelled} labels");
    ensure!(images.numel() > 0, "{images_path} holds no pixels: its shape is {}", images.shape());

    let labels = labels.cast(DType::I32).to_vec::<i32>()?;
    if let Some(index) = labels.iter().position(|&label| label < 0) {
        bail!("{labels_path}: the label at index {index} is {}, but classes count from 0", labels[index]);
    }
    Ok(Examples { images, labels })
}

/// One more than the greatest label, unless that lies so far past the others that it must be a fault.
fn class_count(labels: &[i32]) -> Result<usize> {
    let (index, &greatest) = labels.iter().enumerate().max_by_key(|&(_, label)| label).context("there is no label")?;
    let (classes, present) = (greatest as usize + 1, BTreeSet::from_iter(labels).len());
    ensure!(
        classes <= MIN_CLASSES.max(2 * present),
        "the label at index {index} is {greatest}, but only {present} different labels occur: classes must count from 0",
    );
    Ok(classes.max(MIN_CLASSES))
}
