//! Finds a model's files, in a folder or on the Hugging Face Hub, and reads them.

mod config;
pub(crate) mod harmless;
#[cfg(feature = "hub")]
mod hub;
mod weights;

use std::fs;
use std::path::{Path, PathBuf};

use einloom::nn::WeightFormat;
use einloom::{Tree, io};

pub(crate) use self::config::{Config, MAX_SIZE};
pub(crate) use self::weights::{Scope, Weights};
use crate::{Error, ErrorKind, Result};

/// The file that every model has.
pub(crate) const CONFIG: &str = "config.json";

/// Where a model's files are, and the form in which to keep its weights.
#[derive(Clone, Debug)]
pub struct Source {
    /// As the caller gave it.
    name: String,
    folder: PathBuf,
    #[cfg(feature = "hub")]
    hub: Option<hub::Hub>,
    format: Option<WeightFormat>,
}

impl Source {
    /// A folder, as `save_pretrained` writes it, or else the id of a model on the Hub: `owner/name`, perhaps with
    /// `@revision` after it.
    ///
    /// An id needs the feature `hub`. Each file is downloaded when it is first needed, with a progress bar on a terminal,
    /// into the cache that Python's `huggingface_hub` uses. Files in that cache are read without the network.
    pub fn open(id_or_folder: impl AsRef<Path>) -> Result<Source> {
        let path = id_or_folder.as_ref();
        let name = path.display().to_string();
        let absent = |cause| Err(Error::in_file(ErrorKind::NotFound, path, cause));
        if path.is_dir() {
            Ok(Source::in_folder(name, path.to_owned()))
        } else if path.exists() {
            absent("it is a file: give the folder that holds config.json and the weights")
        } else if is_id(&name) {
            Source::on_hub(name)
        } else {
            absent("there is no such folder, and it is not an id of the form owner/name")
        }
    }

    /// Packs each matrix in this format as it is loaded, for fast inference. Otherwise weights are trainable `f32`.
    pub fn packed(self, format: WeightFormat) -> Source {
        Source { format: Some(format), ..self }
    }

    /// This source, with `f32` as its format unless it has one.
    pub(crate) fn for_inference(&self) -> Source {
        self.clone().packed(self.format.unwrap_or(WeightFormat::F32))
    }

    fn in_folder(name: String, folder: PathBuf) -> Source {
        Source {
            name,
            folder,
            #[cfg(feature = "hub")]
            hub: None,
            format: None,
        }
    }

    #[cfg(feature = "hub")]
    fn on_hub(id: String) -> Result<Source> {
        let (hub, folder) = hub::Hub::open(&id)?;
        Ok(Source { hub: Some(hub), ..Source::in_folder(id, folder) })
    }

    #[cfg(not(feature = "hub"))]
    fn on_hub(id: String) -> Result<Source> {
        let cause = "there is no such folder, and this build cannot download: build it with the cargo feature `hub`";
        Err(Error::new(ErrorKind::NotFound, format_args!("{id}: {cause}")))
    }

    /// The path of one of the model's files, if it needs no download.
    pub(crate) fn at_hand(&self, file: &str) -> Option<PathBuf> {
        Some(self.folder.join(file)).filter(|path| path.exists())
    }

    /// The path of one of the model's files, unless it has none of that name.
    pub(crate) fn find(&self, file: &str) -> Result<Option<PathBuf>> {
        // Some names come from the model's own files, which must not reach outside its folder.
        if !file.split('/').all(is_name) {
            return Err(self.fault(ErrorKind::Format, format_args!("`{file}` is not the name of a file within it")));
        }
        let found = self.at_hand(file);
        #[cfg(feature = "hub")]
        if let (None, Some(hub)) = (&found, &self.hub) {
            return hub.fetch(&self.folder, file);
        }
        Ok(found)
    }

    /// The path of a file that the model must have.
    pub(crate) fn file(&self, file: &str) -> Result<PathBuf> {
        self.find(file)?.ok_or_else(|| self.fault(ErrorKind::NotFound, format_args!("it has no {file}")))
    }

    /// The model's own configuration.
    pub(crate) fn config(&self) -> Result<Config> {
        let config = Config::read(&self.file(CONFIG)?)?;
        config.require("quantization_config", serde_json::Value::Null)?;
        ["is_encoder_decoder", "add_cross_attention"].iter().try_for_each(|key| config.require(key, false))?;
        Ok(config)
    }

    /// A file of settings, which are all unset if the model has no such file.
    pub(crate) fn settings(&self, file: &str) -> Result<Config> {
        self.find(file)?.map_or_else(|| Ok(Config::empty(self.folder.join(file))), |path| Config::read(&path))
    }

    /// Writes a model's folder: its `weights` and `config`, and copies of those of `files` that this source has.
    pub(crate) fn save(&self, folder: &Path, weights: &impl Tree, config: Config, files: &[&str]) -> Result<()> {
        if self.format.is_some() {
            return Err(self.fault(ErrorKind::Unsupported, "packed weights cannot be saved: load them unpacked"));
        }
        fs::create_dir_all(folder).map_err(|cause| Error::in_file(ErrorKind::Io, folder, cause))?;
        // The weights go first, so that training is not lost to a file that cannot be fetched.
        io::save(folder.join(weights::WHOLE), weights)?;
        let config = config.without("torch_dtype").with("dtype", "float32");
        io::write_atomically(folder.join(CONFIG), config.to_string())?;
        for &file in files {
            if let Some(path) = self.find(file)? {
                io::write_atomically(folder.join(file), read_text(&path)?)?;
            }
        }
        Ok(())
    }

    pub(crate) fn fault(&self, kind: ErrorKind, cause: impl std::fmt::Display) -> Error {
        Error::new(kind, format_args!("{}: {cause}", self.name))
    }
}

/// The text of a file, in UTF-8 or as its byte-order mark says.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let bytes = fs::read(path).map_err(|cause| Error::in_file(ErrorKind::Io, path, cause))?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(Error::in_file(ErrorKind::Format, path, "it is not text in UTF-8")),
    }
}

fn is_id(text: &str) -> bool {
    let (repository, revision) = text.split_once('@').unwrap_or((text, "main"));
    repository.split('/').count() <= 2 && repository.split('/').chain(revision.split('/')).all(is_name)
}

fn is_name(text: &str) -> bool {
    let allowed = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
    !text.is_empty() && !text.starts_with('.') && text.chars().all(allowed)
}
