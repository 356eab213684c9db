//! The whole state of a training run, in one safetensors file. `docs/reference/saved-files.md` defines the format.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::safetensors::Contents;
use super::{LoadOptions, LoadReport, Named, matching, named};
use crate::error::require;
use crate::{Error, ErrorKind, Result, Tree};

/// The start of the names, of tensors and of metadata, that are the format's own.
const RESERVED: &str = "einloom/";
const VERSION_KEY: &str = "einloom/version";
/// The version that is written. Every earlier one must still open.
const VERSION: u64 = 1;

/// A model, other trees such as its optimiser, and the caller's own text, which are saved together or not at all.
///
/// It shares its tensors with the trees that it came from or filled. While it lives, the next
/// [`jit_mut`](crate::jit_mut) call copies them rather than changing it.
///
/// ```
/// # use einloom::prelude::*;
/// use einloom::io::Checkpoint;
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("model.safetensors");
/// let model = Linear::new(&Key::new(0), 3, 2);
/// Checkpoint::new(&model).with("optimizer", &Adam::new(&model, 0.1)).with_metadata("inputs", "3").save(&path)?;
///
/// let checkpoint = Checkpoint::open(&path)?;
/// let inputs = checkpoint.metadata("inputs").unwrap().parse().unwrap();
/// let mut model = Linear::new(&Key::new(1), inputs, 2);
/// let mut adam = Adam::new(&model, 0.1);
/// checkpoint.load_model(&mut model)?;
/// checkpoint.load("optimizer", &mut adam)?;
/// # Ok::<(), einloom::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Checkpoint {
    model: Named,
    /// The tensors of each part, under their full names in the file.
    parts: BTreeMap<String, Named>,
    metadata: BTreeMap<String, String>,
    /// The file that it was opened from, for messages.
    source: Option<PathBuf>,
}

impl Checkpoint {
    /// A checkpoint of `model`, whose leaves are stored under their plain paths, as PyTorch names them.
    pub fn new(model: &impl Tree) -> Checkpoint {
        Checkpoint { model: named("", model), parts: BTreeMap::new(), metadata: BTreeMap::new(), source: None }
    }

    /// Adds or replaces the part called `name`.
    ///
    /// # Panics
    /// If the name is empty, or has a `/`.
    #[track_caller]
    pub fn with(mut self, name: &str, tree: &impl Tree) -> Checkpoint {
        require!("Checkpoint", !name.is_empty() && !name.contains('/'), "the name {name:?} is empty or has a `/`");
        self.parts.insert(name.to_owned(), named(&prefix(name), tree));
        self
    }

    /// Adds or replaces some text, such as a configuration in JSON.
    ///
    /// # Panics
    /// If the key starts with `einloom/`.
    #[track_caller]
    pub fn with_metadata(mut self, key: &str, text: impl Into<String>) -> Checkpoint {
        require!("Checkpoint", !key.starts_with(RESERVED), "{key:?} starts with `{RESERVED}`, which is reserved");
        self.metadata.insert(key.to_owned(), text.into());
        self
    }

    /// Writes the file. A failure, a kill or a power cut leaves either any old file or the new one, whole.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        if let Some((name, _)) = self.model.iter().find(|(name, _)| name.starts_with(RESERVED)) {
            let cause = format!("cannot save `{name}`: names that start with `{RESERVED}` are reserved");
            return Err(Error::in_file(ErrorKind::Format, path, cause));
        }
        let tensors = self.model.iter().chain(self.parts.values().flatten()).cloned().collect();
        let mut metadata = self.metadata.clone();
        metadata.insert(VERSION_KEY.to_owned(), VERSION.to_string());
        Contents { tensors, metadata }.write(path)
    }

    /// Reads a file that [`save`](Checkpoint::save) wrote, in this release or an earlier one.
    pub fn open(path: impl AsRef<Path>) -> Result<Checkpoint> {
        Checkpoint::from_contents(path.as_ref(), Contents::read(path.as_ref())?)
    }

    /// The text under `key`.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.metadata.get(key).map(String::as_str)
    }

    /// Whether the part called `name` has any tensors.
    pub fn has(&self, name: &str) -> bool {
        self.parts.get(name).is_some_and(|tensors| !tensors.is_empty())
    }

    /// Replaces every leaf of `model`, which must have exactly the stored model's names, shapes and dtypes. A failure
    /// leaves it as it was.
    pub fn load_model(&self, model: &mut impl Tree) -> Result<()> {
        self.load_model_with(model, &LoadOptions::new()).map(drop)
    }

    /// As [`load_model`](Checkpoint::load_model), for a model whose names or dtypes differ.
    pub fn load_model_with(&self, model: &mut impl Tree, options: &LoadOptions<'_>) -> Result<LoadReport> {
        matching::fill(model, "", &self.model, options).map_err(|error| self.located(error))
    }

    /// As [`load_model`](Checkpoint::load_model), for the part called `name`.
    pub fn load(&self, name: &str, tree: &mut impl Tree) -> Result<()> {
        let loaded = match self.parts.get(name) {
            Some(stored) => matching::fill(tree, &prefix(name), stored, &LoadOptions::new()).map(drop),
            // A part without tensors leaves no trace in the file.
            None if tree.leaves().is_empty() => Ok(()),
            None => {
                let parts = Vec::from_iter(self.parts.keys());
                Err(Error::new(ErrorKind::Format, format_args!("there is no part {name:?} among {parts:?}")))
            }
        };
        loaded.map_err(|error| self.located(error))
    }

    pub(super) fn from_contents(path: &Path, Contents { tensors, mut metadata }: Contents) -> Result<Checkpoint> {
        let malformed = |cause: String| Error::in_file(ErrorKind::Format, path, cause);
        check_version(metadata.remove(VERSION_KEY).as_deref()).map_err(malformed)?;
        let (mut model, mut parts) = (Vec::new(), BTreeMap::<String, Named>::new());
        for (name, tensor) in tensors {
            let owner = match name.strip_prefix(RESERVED).map(|rest| rest.split_once('/')) {
                None => &mut model,
                Some(Some((part, _))) => parts.entry(part.to_owned()).or_default(),
                Some(None) => return Err(malformed(format!("`{name}` belongs to neither the model nor a part"))),
            };
            owner.push((name, tensor));
        }
        Ok(Checkpoint { model, parts, metadata, source: Some(path.to_owned()) })
    }

    fn located(&self, error: Error) -> Error {
        match &self.source {
            Some(path) => Error::in_file(error.kind(), path, error),
            None => error,
        }
    }
}

pub(super) fn is_checkpoint(contents: &Contents) -> bool {
    contents.metadata.contains_key(VERSION_KEY)
}

/// What the names of a part's tensors start with.
fn prefix(part: &str) -> String {
    format!("{RESERVED}{part}/")
}

fn check_version(version: Option<&str>) -> Result<(), String> {
    let text =
        version.ok_or_else(|| format!("it holds tensors, but is not a checkpoint: it has no `{VERSION_KEY}`"))?;
    match text.parse::<u64>() {
        Ok(1..=VERSION) => Ok(()),
        Ok(newer @ 1..) => Err(format!(
            "it is a checkpoint of version {newer}, and this einloom reads only up to version {VERSION}: upgrade einloom"
        )),
        _ => Err(format!("its `{VERSION_KEY}` is {text:?}, which is not a version")),
    }
}
