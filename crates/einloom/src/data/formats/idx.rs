//! MNIST's IDX format: one file, and a folder of four that make a data set.

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::path::Path;

use einloom_core::{Array, ArrayType, DType, Shape};

use crate::data::files::{self, Listing};
use crate::data::messages::{check_size, ensure, malformed};
use crate::data::preparation::Recipe;
use crate::data::target::Target;
use crate::data::{Dataset, ReadOptions, Subset};
use crate::io::spool::Spool;
use crate::{Error, ErrorKind, Result, Tensor};

/// Even where a small sample lacks some of the usual ten.
const MIN_CLASSES: usize = 10;

/// Reads a file in MNIST's IDX format, gzipped or not, in the dtype and the shape that it declares.
pub fn read_idx(path: impl AsRef<Path>) -> Result<Tensor> {
    read_large(path.as_ref(), None)
}

/// As [`read_idx`], but an array of bytes that are more than `limit` stays on disk.
fn read_large(path: &Path, limit: Option<usize>) -> Result<Tensor> {
    parse_idx(path, limit).map_err(|cause| files::failure(path, cause))
}

fn parse_idx(path: &Path, limit: Option<usize>) -> io::Result<Tensor> {
    let file = &mut files::open(path)?;
    let magic = section(file, 4, "its header")?;
    let dtype = match magic[..3] {
        [0, 0, 0x08] => DType::U8,
        [0, 0, 0x09] => DType::I8,
        [0, 0, 0x0b] => DType::I16,
        [0, 0, 0x0c] => DType::I32,
        [0, 0, 0x0d] => DType::F32,
        [0, 0, 0x0e] => DType::F64,
        _ => return Err(invalid(format!("it is not an IDX file: it starts with \"{}\"", magic.escape_ascii()))),
    };
    let extents = section(file, 4 * usize::from(magic[3]), "its list of extents")?;
    let shape: Shape = extents.as_chunks().0.iter().map(|&bytes| u32::from_be_bytes(bytes) as usize).collect();
    let ty = ArrayType::new(dtype, shape);
    let len = ty.checked_bytes().map_err(invalid)?;
    if dtype == DType::U8 && limit.is_some_and(|limit| len > limit) {
        let start = (magic.len() + extents.len()) as u64;
        let mut spool = files::unpacked(path)?.map_or(Spool::new(limit), |file| Spool::InPlace(file, start));
        copy_elements(file, &ty, &mut spool)?;
        return spool.finish(ty);
    }
    check_size(&ty.shape, dtype).map_err(invalid)?;
    let mut bytes = Vec::new();
    copy_elements(file, &ty, &mut bytes)?;
    if dtype.size() > 1 {
        bytes.chunks_exact_mut(dtype.size()).for_each(<[u8]>::reverse);
    }
    Array::from_bytes(ty, &bytes).map(Tensor::from_array).map_err(io::Error::other)
}

/// Copies the rest of the file, which must be the elements of `ty`.
fn copy_elements(file: &mut dyn Read, ty: &ArrayType, out: &mut dyn Write) -> io::Result<()> {
    copy_section(file, ty.bytes(), &format!("an array of {ty}"), out)?;
    // Reading on to the end also makes the decompressor check its checksum.
    if file.read(&mut [0])? > 0 {
        return Err(invalid(format!("it goes on after the array of {ty} that its header declares")));
    }
    Ok(())
}

fn section(file: &mut dyn Read, len: usize, what: &str) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    copy_section(file, len, what, &mut bytes).map(|()| bytes)
}

/// Copies the next `len` bytes. They take room only as they arrive, whatever a header claims.
fn copy_section(file: &mut dyn Read, len: usize, what: &str, out: &mut dyn Write) -> io::Result<()> {
    match io::copy(&mut file.take(len as u64), out)? {
        found if found == len as u64 => Ok(()),
        found => Err(invalid(format!("it is cut off: {what} takes {len} bytes, but only {found} remain"))),
    }
}

fn invalid(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}

/// Whether a file has the name of an IDX file.
pub(super) fn is_named(path: &Path) -> bool {
    let name = plain_name(path);
    name.ends_with("-ubyte") || name.ends_with("-idx")
}

/// A file's name, in the one spelling of several that are usual.
fn plain_name(path: &Path) -> String {
    files::name(path).replace(['.', '_'], "-")
}

/// The data set of a folder's four files.
pub(super) fn read_folder(listing: &Listing, options: &ReadOptions) -> Result<Dataset<Subset>> {
    let (train, test) = (Part::read(listing, &["train"], options)?, Part::read(listing, &["t10k", "test"], options)?);
    let ([height, width], [test_height, test_width]) = (train.size(), test.size());
    ensure!(
        test.images_path,
        train.size() == test.size(),
        "it holds images of {test_height}x{test_width}, but {} holds images of {height}x{width}",
        train.images_path.display(),
    );
    let classes = train.class_count()?;
    if let Some((index, label)) = test.labels.iter().enumerate().find(|&(_, &label)| label as usize >= classes) {
        let others = train.labels_path.display();
        let cause = format!("the label at index {index} is {label}, but those of {others} are below {classes}");
        return Err(malformed(test.labels_path, cause));
    }
    let [train, test] = [train, test].map(|part| Subset::new(&(part.images.unsqueeze(1), Tensor::from(part.labels))));
    let names = (0..classes).map(|class| class.to_string()).collect();
    Ok(Dataset::assemble((train?, test?), Recipe::Images { shape: [1, height, width] }, Target::Classes(names)))
}

/// A file of images and a file of labels that belong together.
struct Part<'a> {
    images_path: &'a Path,
    labels_path: &'a Path,
    images: Tensor,
    labels: Vec<i32>,
}

impl<'a> Part<'a> {
    /// The part that goes by one of `names`.
    fn read(listing: &'a Listing, names: &[&str], options: &ReadOptions) -> Result<Part<'a>> {
        let images_path = find(listing, names, "images-idx3-ubyte")?;
        let labels_path = find(listing, names, "labels-idx1-ubyte")?;
        let (images, labels) = (read_large(images_path, options.memory_limit)?, read_idx(labels_path)?);
        let other = labels_path.display();
        let swapped = images.rank() == 1 && labels.rank() == 3;
        ensure!(images_path, !swapped, "it holds labels, and {other} holds images: the two are swapped");
        let are_images = images.rank() == 3 && images.dtype() == DType::U8;
        ensure!(images_path, are_images, "it holds {}, but images must be u8(count, height, width)", images.ty());
        let are_labels = labels.rank() == 1 && labels.dtype().is_integer();
        ensure!(labels_path, are_labels, "it holds {}, but labels must be a list of integers", labels.ty());
        let (pictured, labelled) = (images.size(0), labels.size(0));
        ensure!(images_path, pictured == labelled, "it holds {pictured} images, but {other} holds {labelled} labels");
        ensure!(images_path, images.numel() > 0, "it holds no pixels: its shape is {}", images.shape());

        let labels = labels.cast(DType::I32).to_vec::<i32>()?;
        if let Some((index, label)) = labels.iter().enumerate().find(|&(_, &label)| label < 0) {
            return Err(malformed(
                labels_path,
                format!("the label at index {index} is {label}, but classes count from 0"),
            ));
        }
        Ok(Part { images_path, labels_path, images, labels })
    }

    fn size(&self) -> [usize; 2] {
        [self.images.size(1), self.images.size(2)]
    }

    /// One more than the greatest label, unless that lies so far past the others that it must be a fault.
    fn class_count(&self) -> Result<usize> {
        let (index, &greatest) =
            self.labels.iter().enumerate().max_by_key(|&(_, label)| label).expect("there are images");
        let (classes, present) = (greatest as usize + 1, BTreeSet::from_iter(&self.labels).len());
        ensure!(
            self.labels_path,
            classes <= MIN_CLASSES.max(2 * present),
            "the label at index {index} is {greatest}, but only {present} different labels occur: classes must count from 0",
        );
        Ok(classes.max(MIN_CLASSES))
    }
}

/// The file whose name ends in one of `parts` and then `contents`.
fn find<'a>(listing: &'a Listing, parts: &[&str], contents: &str) -> Result<&'a Path> {
    let prefix = |path: &Path| {
        parts.iter().find_map(|part| Some(plain_name(path).strip_suffix(&format!("{part}-{contents}"))?.to_owned()))
    };
    let mut matches = listing.files.iter().filter_map(|path| Some((path, prefix(path)?)));
    let Some((path, own_prefix)) = matches.next() else {
        let usual = listing.path.join(format!("{}-{contents}", parts[0]));
        return Err(Error::in_file(ErrorKind::Io, &usual, "it is missing, with or without .gz"));
    };
    // The same file may well be there both packed and unpacked, but another prefix is another data set.
    if let Some((other, _)) = matches.find(|(_, prefix)| *prefix != own_prefix) {
        let cause = format!("it and {} are of different data sets: keep one in the folder", other.display());
        return Err(malformed(path, cause));
    }
    Ok(path)
}
