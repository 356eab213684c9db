//! CIFAR-10's binary files: records of a label's byte and three planes of 32×32 pixels.

use std::collections::BTreeMap;
use std::path::Path;

use crate::data::files::{self, Listing};
use crate::data::messages::{check_size, ensure, malformed, note};
use crate::data::preparation::Recipe;
use crate::data::subset::Examples;
use crate::data::target::Target;
use crate::data::{Dataset, ReadOptions, Subset};
use crate::{DType, Result, Tensor};

const SHAPE: [usize; 3] = [3, 32, 32];
const RECORD: usize = 1 + SHAPE[0] * SHAPE[1] * SHAPE[2];
const CLASSES: [&str; 10] = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"];
const TEST_FILE: &str = "test_batch.bin";

/// Whether a file has the name of one of CIFAR-10's batches.
pub fn is_named(path: &Path) -> bool {
    batch_number(path).is_some() || files::name(path) == TEST_FILE
}

fn batch_number(path: &Path) -> Option<u32> {
    files::name(path).strip_prefix("data_batch_")?.strip_suffix(".bin")?.parse().ok()
}

/// The data set of a folder's batches.
pub fn read_folder(listing: &Listing, options: &ReadOptions, notes: &mut Vec<String>) -> Result<Dataset<Subset>> {
    let named = |name: &str| listing.files.iter().find(|path| files::name(path) == name);
    // By number, since the same batch may be there both packed and unpacked.
    let batches = BTreeMap::from_iter(listing.files.iter().filter_map(|path| Some((batch_number(path)?, &**path))));
    ensure!(&listing.path, !batches.is_empty(), "it holds {TEST_FILE}, but no data_batch_1.bin");
    let absent = (1..=5).filter(|number| !batches.contains_key(number));
    note(notes, "missing from CIFAR-10's five batches", absent.map(|number| format!("data_batch_{number}.bin")));

    let classes = match named("batches.meta.txt") {
        Some(path) => {
            files::read_text(path)?.lines().map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect()
        }
        None => Vec::from(CLASSES.map(String::from)),
    };
    let train = Subset::new(&read(batches.into_values(), classes.len())?)?;
    let parts = match named(TEST_FILE) {
        Some(path) => (train, Subset::new(&read([&**path], classes.len())?)?),
        None => {
            notes.push(format!("there is no {TEST_FILE}, so the test images are taken from the others"));
            train.split(options.share_of_examples(), options.seed)
        }
    };
    Ok(Dataset::assemble(parts, Recipe::Images { shape: SHAPE }, Target::Classes(classes)))
}

/// The images of one batch, whatever its labels.
pub fn read_images(path: &Path) -> Result<Tensor> {
    Ok(read([path], usize::MAX)?.0)
}

fn read<'a>(paths: impl IntoIterator<Item = &'a Path>, classes: usize) -> Result<Examples> {
    let (mut pixels, mut labels) = (Vec::new(), Vec::new());
    for path in paths {
        let bytes = files::read(path)?;
        let (records, rest) = bytes.as_chunks::<RECORD>();
        ensure!(
            path,
            rest.is_empty() && !records.is_empty(),
            "it is cut off, or not CIFAR-10's binary version: its {} bytes are not records of {RECORD}",
            bytes.len(),
        );
        check_size(&shape(labels.len() + records.len()), DType::U8).map_err(|cause| malformed(path, cause))?;
        pixels.try_reserve_exact(bytes.len()).map_err(|cause| files::failure(path, cause.into()))?;
        for (index, [label, image @ ..]) in records.iter().enumerate() {
            let is_class = usize::from(*label) < classes;
            ensure!(path, is_class, "the label at index {index} is {label}, but there are {classes} classes");
            labels.push(i32::from(*label));
            pixels.extend_from_slice(image);
        }
    }
    Ok((Tensor::from_vec(shape(labels.len()), pixels), Tensor::from(labels)))
}

fn shape(images: usize) -> Vec<usize> {
    [&[images], &SHAPE[..]].concat()
}
