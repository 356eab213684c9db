//! Finds a model's files, in a folder, in a GGUF file or on the Hugging Face Hub, and reads them.

mod config;
mod gguf;
pub(crate) mod harmless;
#[cfg(feature = "hub")]
mod hub;
mod id;
mod pytorch;
mod shards;
mod weights;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use einloom::nn::WeightFormat;
use einloom::{Tree, io};

pub(crate) use self::config::{Config, MAX_SIZE};
use self::gguf::Gguf;
use self::id::{Id, is_path_within};
pub(crate) use self::weights::{Scope, Weights};
use crate::{Error, ErrorKind, Result};

/// The file that every model has.
pub(crate) const CONFIG: &str = "config.json";
/// What a pipeline of `diffusers` has instead.
pub(crate) const INDEX: &str = "model_index.json";

/// Where a model's files are, and the form in which to keep its weights.
#[derive(Clone, Debug)]
pub struct Source {
    /// As the caller gave it.
    name: String,
    folder: PathBuf,
    /// For a part of a pipeline, its own folder within that one, with a slash after it.
    within: String,
    #[cfg(feature = "hub")]
    hub: Option<hub::Hub>,
    /// It stands in for all the folder's files.
    gguf: Option<Arc<Gguf>>,
    packing: Option<Packing>,
    /// The name of its file of weights, without the extension.
    weights_stem: &'static str,
}

/// The format in which matrices are packed.
#[derive(Clone, Copy, Debug)]
enum Packing {
    AsStored,
    In(WeightFormat),
}

impl Source {
    /// A folder as `save_pretrained` writes it, a GGUF file, or else the id of a model on the Hub: `owner/name` or
    /// `owner/name/file.gguf`, perhaps with `@revision` after it. Of a GGUF file in parts, name the first.
    ///
    /// An id needs the feature `hub`. Each file is downloaded when it is first needed, with a progress bar on a terminal,
    /// into the cache that Python's `huggingface_hub` uses. Files in that cache are read without the network.
    pub fn open(id_or_folder: impl AsRef<Path>) -> Result<Source> {
        let path = id_or_folder.as_ref();
        let name = path.display().to_string();
        let absent = |cause| Err(Error::in_file(ErrorKind::NotFound, path, cause));
        if path.is_dir() {
            Ok(Source::in_folder(name, path.to_owned()))
        } else if path.is_file() && Gguf::is_at(path) {
            let file = path.file_name().unwrap_or_default().to_string_lossy();
            let gguf = Gguf::open(&file, |part| Ok(path.with_file_name(part)))?;
            Ok(Source { gguf: Some(gguf.into()), ..Source::in_folder(name, path.to_owned()) })
        } else if path.exists() {
            absent("it is a file, but not GGUF: give the folder that holds config.json and the weights")
        } else if let Some(id) = Id::parse(&name) {
            Source::on_hub(&id)
        } else {
            absent(
                "there is no such folder or file, and it is not an id of the form owner/name or owner/name/file.gguf",
            )
        }
    }

    /// Packs each matrix in this format as it is loaded, for fast inference. Otherwise weights are trainable `f32`.
    pub fn packed(self, format: WeightFormat) -> Source {
        Source { packing: Some(Packing::In(format)), ..self }
    }

    /// As [`packed`](Self::packed), with each matrix in the form that its file has: `f32`, `bf16`, `f16`, or the blocks
    /// of a GGUF file. No weight is rounded.
    pub fn packed_as_stored(self) -> Source {
        Source { packing: Some(Packing::AsStored), ..self }
    }

    /// This source, packed as it is stored unless it has a format.
    pub(crate) fn for_inference(&self) -> Source {
        Source { packing: self.packing.or(Some(Packing::AsStored)), ..self.clone() }
    }

    /// The part of a pipeline that has `file`. Older pipelines keep all their parts in one folder.
    pub(crate) fn part(&self, name: &str, file: &str) -> Result<Source> {
        let part = Source { name: format!("{}/{name}", self.name), within: format!("{name}/"), ..self.clone() };
        let is_flat = part.find(file)?.is_none() && self.find(file)?.is_some();
        Ok(if is_flat { self.clone() } else { part })
    }

    /// This source, with its weights in files whose names start with `stem`.
    pub(crate) fn with_weights_in(self, stem: &'static str) -> Source {
        Source { weights_stem: stem, ..self }
    }

    fn in_folder(name: String, folder: PathBuf) -> Source {
        Source {
            name,
            folder,
            within: String::new(),
            #[cfg(feature = "hub")]
            hub: None,
            gguf: None,
            packing: None,
            weights_stem: "model",
        }
    }

    #[cfg(feature = "hub")]
    fn on_hub(id: &Id<'_>) -> Result<Source> {
        let (hub, folder) = hub::Hub::open(id)?;
        let source = Source { hub: Some(hub), ..Source::in_folder(id.text.to_owned(), folder) };
        let gguf = id.file.map(|file| Gguf::open(file, |part| source.file(part))).transpose()?;
        Ok(Source { gguf: gguf.map(Arc::new), ..source })
    }

    #[cfg(not(feature = "hub"))]
    fn on_hub(id: &Id<'_>) -> Result<Source> {
        let cause = "there is no such folder, and this build cannot download: build it with the cargo feature `hub`";
        Err(Error::new(ErrorKind::NotFound, format_args!("{}: {cause}", id.text)))
    }

    /// The path of one of the model's files, if it needs no download.
    pub(crate) fn at_hand(&self, file: &str) -> Option<PathBuf> {
        Some(self.folder.join(&self.within).join(file)).filter(|path| self.gguf.is_none() && path.exists())
    }

    /// The path of one of the model's files, unless it has none of that name.
    pub(crate) fn find(&self, file: &str) -> Result<Option<PathBuf>> {
        // Some names come from the model's own files, which must not reach outside its folder.
        if !is_path_within(file) {
            return Err(self.fault(ErrorKind::Format, format_args!("`{file}` is not the name of a file within it")));
        }
        let found = self.at_hand(file);
        #[cfg(feature = "hub")]
        if let (None, None, Some(hub)) = (&found, &self.gguf, &self.hub) {
            return hub.fetch(&self.folder, &format!("{}{file}", self.within));
        }
        Ok(found)
    }

    /// The path of a file that the model must have.
    pub(crate) fn file(&self, file: &str) -> Result<PathBuf> {
        self.find(file)?.ok_or_else(|| self.fault(ErrorKind::NotFound, format_args!("it has no {file}")))
    }

    /// The model's own configuration.
    pub(crate) fn config(&self) -> Result<Config> {
        let config = self.translated(CONFIG).map_or_else(|| Config::read(&self.file(CONFIG)?), Ok)?;
        config.require("quantization_config", serde_json::Value::Null)?;
        config.require("add_cross_attention", false)?;
        // The `model_type` says that too, and decides what may load the model.
        config.optional::<bool>("is_encoder_decoder")?;
        Ok(config)
    }

    /// A file of settings, which are all unset if the model has no such file.
    pub(crate) fn settings(&self, file: &str) -> Result<Config> {
        match self.find(file)? {
            Some(path) => Config::read(&path),
            None => {
                Ok(self.translated(file).unwrap_or_else(|| Config::empty(self.folder.join(&self.within).join(file))))
            }
        }
    }

    /// What a GGUF file has in place of a file of settings.
    fn translated(&self, file: &str) -> Option<Config> {
        self.gguf.as_ref()?.settings(file)
    }

    /// The tokenizer of a GGUF file.
    pub(crate) fn embedded_tokenizer(&self) -> Result<Option<tokenizers::Tokenizer>> {
        self.gguf.as_deref().map(Gguf::tokenizer).transpose()
    }

    /// The text of one of the model's files, unless it has none of that name.
    fn text(&self, file: &str) -> Result<Option<String>> {
        match &self.gguf {
            Some(gguf) => gguf.text(file),
            None => self.find(file)?.as_deref().map(read_text).transpose(),
        }
    }

    /// Writes a model's folder: its `weights` and `config`, and copies of those of `files` that this source has.
    pub(crate) fn save(&self, folder: &Path, weights: &impl Tree, config: Config, files: &[&str]) -> Result<()> {
        if self.packing.is_some() {
            return Err(self.fault(ErrorKind::Unsupported, "packed weights cannot be saved: load them unpacked"));
        }
        fs::create_dir_all(folder).map_err(|cause| Error::in_file(ErrorKind::Io, folder, cause))?;
        // The weights go first, so that training is not lost to a file that cannot be fetched.
        io::save(folder.join(shards::WHOLE), weights)?;
        let config = config.without("torch_dtype").with("dtype", "float32");
        io::write_atomically(folder.join(CONFIG), config.to_string())?;
        for &file in files {
            if let Some(text) = self.text(file)? {
                io::write_atomically(folder.join(file), text)?;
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
