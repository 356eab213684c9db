//! Trees in safetensors files, under their leaves' paths.

use std::collections::BTreeMap;
use std::path::Path;

use super::safetensors::Contents;
use super::{Checkpoint, LoadOptions, LoadReport, checkpoint, matching, named};
use crate::{Error, Result, Tensor, Tree};

/// Writes every leaf of `tree` to a safetensors file, under its dotted path. A failure leaves any old file whole.
pub fn save(path: impl AsRef<Path>, tree: &impl Tree) -> Result<()> {
    Contents { tensors: named("", tree), metadata: BTreeMap::new() }.write(path.as_ref())
}

/// Replaces every leaf of `tree` by the tensor under its path in a safetensors file, or in a [`Checkpoint`]'s model.
///
/// The file must hold those tensors and no others, in the leaves' shapes and dtypes. A failure leaves `tree` as it was.
pub fn load<T: Tree>(path: impl AsRef<Path>, tree: &mut T) -> Result<()> {
    load_with(path, tree, &LoadOptions::new()).map(drop)
}

/// As [`load`], for a file whose names or dtypes differ from the tree's, such as a `state_dict` from PyTorch.
///
/// ```
/// # use einloom::prelude::*;
/// use einloom::io::{self, LoadOptions};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("pretrained.safetensors");
/// # let half = Linear::new(&Key::new(1), 3, 2).map(|leaf| leaf.cast(DType::BF16));
/// # io::save(&path, &std::collections::BTreeMap::from(["module", "head"].map(|name| (name.to_owned(), half.clone()))))?;
/// let mut model = Linear::new(&Key::new(0), 3, 2);
/// let options = LoadOptions::new().rename(|name| name.replace("module.", "")).convert_dtypes().partial();
/// let report = io::load_with(&path, &mut model, &options)?;
/// assert!(report.missing().is_empty());
/// assert_eq!(report.unexpected(), ["head.bias", "head.weight"]);
/// # Ok::<(), einloom::Error>(())
/// ```
pub fn load_with<T: Tree>(path: impl AsRef<Path>, tree: &mut T, options: &LoadOptions<'_>) -> Result<LoadReport> {
    let path = path.as_ref();
    let contents = Contents::read(path)?;
    if checkpoint::is_checkpoint(&contents) {
        return Checkpoint::from_contents(path, contents)?.load_model_with(tree, options);
    }
    matching::fill(tree, "", &contents.tensors, options).map_err(|error| Error::in_file(error.kind(), path, error))
}

/// Every tensor in a safetensors file, by name.
pub fn read(path: impl AsRef<Path>) -> Result<BTreeMap<String, Tensor>> {
    Ok(Contents::read(path.as_ref())?.tensors.into_iter().collect())
}
