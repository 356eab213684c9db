//! Finds the inputs and the labels among the arrays of an npz file.

use std::path::Path;

use super::arrays;
use crate::data::messages::{listed, malformed, note, quoted};
use crate::data::preparation::Recipe;
use crate::data::{Dataset, Inputs, ReadOptions, Subset, Task, files, labels};
use crate::io::npy::{self, Labels};
use crate::io::npz::Npz;
use crate::io::read_npy;
use crate::io::spool::Unaligned;
use crate::{DType, Error, ErrorKind, Result, Tensor};

/// The usual names of inputs, and of labels. Each may have that of a part before or after it, joined by `_`.
const INPUTS: &[&str] = &["x", "images", "inputs", "features", "data", "arr_0"];
const LABELS: &[&str] = &["y", "labels", "label", "targets", "target", "arr_1"];

/// The names of parts, in order of preference. The empty one stands for arrays that are not parted.
const TRAINING: &[&str] = &["train", ""];
const TESTING: &[&str] = &["test", "val", "valid"];

/// The data set of an npz file.
pub fn read(path: &Path, options: &ReadOptions, notes: &mut Vec<String>) -> Result<Dataset<Subset>> {
    let mut archive = Archive::open(path)?;
    let mut parts = vec![(archive.inputs(TRAINING, options.memory_limit)?, archive.labels(TRAINING)?)];
    if let Some(&part) = TESTING.iter().find(|part| archive.find(part, INPUTS).is_some()) {
        parts.push((archive.inputs(&[part], options.memory_limit)?, archive.labels(&[part])?));
    }
    note(notes, "arrays left out", archive.npz.names().map(quoted));
    prepare(parts, options).map_err(|cause| malformed(path, cause))
}

/// The data set of a training part, and perhaps a test part.
fn prepare(parts: Vec<(Unaligned, Labels)>, options: &ReadOptions) -> Result<Dataset<Subset>> {
    let unfit = |cause: &str| Error::new(ErrorKind::Format, cause);
    let (mut numbered, mut named) = (Vec::new(), Vec::new());
    for (inputs, labels) in parts {
        match labels {
            Labels::Numbers(numbers) => numbered.push((inputs, numbers)),
            Labels::Names(names) => named.push((inputs, names)),
        }
    }
    if named.is_empty() {
        return arrays::prepare(numbered.remove(0), numbered.pop(), options);
    } else if !numbered.is_empty() {
        return Err(unfit("the labels of one part are strings, and those of the other numbers"));
    } else if options.task == Some(Task::Regression) {
        return Err(unfit("the labels are strings, but regression takes numbers"));
    }
    let (inputs, named): (Vec<_>, Vec<_>) = named.into_iter().unzip();
    let names = Vec::from_iter(named.iter().flatten().map(String::as_str));
    // Each example carries the position of its name, through any split.
    let positions = Tensor::arange(names.len(), DType::I64);
    numbered.extend(inputs.into_iter().zip(positions.split(&Vec::from_iter(named.iter().map(Vec::len)), 0)));
    arrays::prepare_with(numbered.remove(0), numbered.pop(), options, |positions, _| {
        let names = Vec::from_iter(positions.iter().map(|&position| names[position as usize]));
        labels::of_names(&names, options.task.is_none(), options)
    })
}

/// The inputs in an npy file, or in an npz file: its only array, its inputs, or those of its test part.
pub fn read_inputs(path: &Path, recipe: &Recipe) -> Result<Inputs> {
    let mut notes = Vec::new();
    let array = if files::extension(path) == "npy" {
        read_npy(path)?
    } else {
        let mut archive = Archive::open(path)?;
        let array = match &Vec::from_iter(archive.npz.names().cloned())[..] {
            [only] => archive.npz.take(only, |member| npy::decode(member))?,
            _ => archive.inputs(&["", "test"], None)?.rows,
        };
        note(&mut notes, "arrays left out", archive.npz.names().map(quoted));
        array
    };
    Ok(Inputs { notes, ..arrays::inputs(&array, recipe).map_err(|cause| malformed(path, cause))? })
}

struct Archive<'a> {
    path: &'a Path,
    /// All the names, for messages.
    contents: String,
    npz: Npz<'a>,
}

impl<'a> Archive<'a> {
    fn open(path: &'a Path) -> Result<Archive<'a>> {
        let npz = Npz::open(path)?;
        Ok(Archive { path, contents: listed(npz.names().map(quoted)), npz })
    }

    /// The inputs of the first of `parts` that has any. They stay on disk past the `limit`.
    fn inputs(&mut self, parts: &[&str], limit: Option<usize>) -> Result<Unaligned> {
        self.npz.take_large(&self.require(parts, INPUTS)?, limit)
    }

    /// As [`inputs`](Self::inputs), for the labels.
    fn labels(&mut self, parts: &[&str]) -> Result<Labels> {
        self.npz.take(&self.require(parts, LABELS)?, |member| npy::decode_labels(member))
    }

    fn find(&self, part: &str, names: &[&str]) -> Option<&String> {
        let mut spellings = names.iter().flat_map(|name| [format!("{name}_{part}"), format!("{part}_{name}")]);
        spellings
            .find_map(|spelling| self.npz.names().find(|name| name.eq_ignore_ascii_case(spelling.trim_matches('_'))))
    }

    fn require(&self, parts: &[&str], names: &[&str]) -> Result<String> {
        parts.iter().find_map(|part| self.find(part, names)).cloned().ok_or_else(|| {
            let usual =
                Vec::from_iter(parts.iter().map(|part| quoted(format!("{}_{part}", names[0]).trim_matches('_'))));
            malformed(self.path, format_args!("it has no array named {}, but: {}", usual.join(" or "), self.contents))
        })
    }
}
