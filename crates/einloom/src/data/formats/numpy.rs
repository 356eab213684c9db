//! Finds the inputs and the labels among the arrays of an npz file.

use std::collections::BTreeMap;
use std::path::Path;

use super::{arrays, files, listed, malformed, note, quoted};
use crate::data::preparation::Recipe;
use crate::data::{Dataset, Inputs, ReadOptions};
use crate::io::{read_npy, read_npz};
use crate::{Result, Tensor};

/// The usual names of inputs, and of labels. Each may have that of a part before or after it, joined by `_`.
const INPUTS: &[&str] = &["x", "images", "inputs", "features", "data", "arr_0"];
const LABELS: &[&str] = &["y", "labels", "label", "targets", "target", "arr_1"];

/// The names of parts, in order of preference. The empty one stands for arrays that are not parted.
const TRAINING: &[&str] = &["train", ""];
const TESTING: &[&str] = &["test", "val", "valid"];

/// The data set of an npz file.
pub fn read(path: &Path, options: &ReadOptions, notes: &mut Vec<String>) -> Result<Dataset> {
    let mut archive = Archive::open(path)?;
    let train = (archive.require(TRAINING, INPUTS)?, archive.require(TRAINING, LABELS)?);
    let test = match TESTING.iter().find_map(|&part| Some((part, archive.take(part, INPUTS)?))) {
        Some((part, inputs)) => Some((inputs, archive.require(&[part], LABELS)?)),
        None => None,
    };
    note(notes, "arrays left out", archive.arrays.keys().map(quoted));
    arrays::prepare(&train, test.as_ref(), options).map_err(|cause| malformed(path, cause))
}

/// The inputs in an npy file, or in an npz file: its only array, its inputs, or those of its test part.
pub fn read_inputs(path: &Path, recipe: &Recipe) -> Result<Inputs> {
    let mut notes = Vec::new();
    let array = if files::extension(path) == "npy" {
        read_npy(path)?
    } else {
        let mut archive = Archive::open(path)?;
        let only = if archive.arrays.len() == 1 { archive.arrays.pop_first() } else { None };
        let array = only.map_or_else(|| archive.require(&["", "test"], INPUTS), |(_, array)| Ok(array))?;
        note(&mut notes, "arrays left out", archive.arrays.keys().map(quoted));
        array
    };
    Ok(Inputs { notes, ..arrays::inputs(&array, recipe).map_err(|cause| malformed(path, cause))? })
}

struct Archive<'a> {
    path: &'a Path,
    /// All the names, for messages.
    contents: String,
    /// Those that have not been taken.
    arrays: BTreeMap<String, Tensor>,
}

impl<'a> Archive<'a> {
    fn open(path: &'a Path) -> Result<Archive<'a>> {
        let arrays = read_npz(path)?;
        Ok(Archive { path, contents: listed(arrays.keys().map(quoted)), arrays })
    }

    fn take(&mut self, part: &str, names: &[&str]) -> Option<Tensor> {
        let mut spellings = names.iter().flat_map(|name| [format!("{name}_{part}"), format!("{part}_{name}")]);
        let held =
            |spelling: String| self.arrays.keys().find(|key| key.eq_ignore_ascii_case(spelling.trim_matches('_')));
        let key = spellings.find_map(held)?.clone();
        self.arrays.remove(&key)
    }

    fn require(&mut self, parts: &[&str], names: &[&str]) -> Result<Tensor> {
        parts.iter().find_map(|part| self.take(part, names)).ok_or_else(|| {
            let usual =
                Vec::from_iter(parts.iter().map(|part| quoted(format!("{}_{part}", names[0]).trim_matches('_'))));
            malformed(self.path, format_args!("it has no array named {}, but: {}", usual.join(" or "), self.contents))
        })
    }
}
