//! Presents a GGUF file as the settings, the tokenizer and the weights that the model's folder would have.

mod container;
mod encoding;
mod family;
mod model;
mod tensors;
mod vocabulary;
mod words;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use einloom::prelude::*;
use serde_json::{Map, Value};

use self::container::{Container, MAGIC};
use self::family::Family;
use self::model::{Network, ROPE_DIVISORS};
use self::tensors::Tensors;
use self::vocabulary::Vocabulary;
use super::weights::Stored;
use super::{CONFIG, Config, harmless};
use crate::{Error, ErrorKind, Result, tokenizer};

#[derive(Debug)]
pub struct Gguf {
    /// The first part, which has all the metadata.
    container: Container,
    family: Family,
    head_features: usize,
    model_settings: Map<String, Value>,
    tokenizer_settings: Map<String, Value>,
    vocabulary: Vocabulary,
    tensors: Tensors,
    /// For each weight, by its name in `transformers`, its name here.
    names: BTreeMap<String, String>,
}

impl Gguf {
    /// Whether a file is named as one, or starts as one does.
    pub fn is_at(path: &Path) -> bool {
        let mut start = [0; MAGIC.len()];
        is_gguf_name(&path.to_string_lossy())
            || File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok_and(|()| start == MAGIC)
    }

    /// Reads the headers of the file with this `name`, and of its other parts. `locate` gives the path for a name.
    pub fn open(name: &str, locate: impl Fn(&str) -> Result<PathBuf>) -> Result<Gguf> {
        let mut container = Container::open(&locate(name)?)?;
        let tensors = Tensors::gather(&mut container, name, locate)?;
        let metadata = container.metadata();
        metadata.require("general.type", "model")?;
        let (family, model_type) = Family::read(&metadata)?;
        let vocabulary = Vocabulary::read(&container, &metadata)?;
        let network = Network { family, keys: metadata.under(&model_type), tensors: &tensors };

        let mut model_settings = network.settings(vocabulary.size)?;
        model_settings.extend(model::sampling(&metadata)?);
        model_settings.insert("model_type".into(), model_type.into());
        model_settings.insert("eos_token_id".into(), vocabulary.ends.clone().into());
        let tokenizer_settings = vocabulary.settings(&metadata)?;
        metadata.refuse_unread(harmless::GGUF)?;

        let (head_features, names) = (network.head_features()?, usual_names(&network, &container.path)?);
        Ok(Gguf { container, family, head_features, model_settings, tokenizer_settings, vocabulary, tensors, names })
    }

    /// What this `file` of settings would hold, if the model would have it.
    pub fn settings(&self, file: &str) -> Option<Config> {
        let values = match file {
            CONFIG => &self.model_settings,
            tokenizer::SETTINGS => &self.tokenizer_settings,
            _ => return None,
        };
        Some(Config::new(self.container.path.clone(), values.clone()))
    }

    pub fn tokenizer(&self) -> Result<tokenizers::Tokenizer> {
        self.vocabulary.tokenizer(&self.container)
    }

    /// The text that this `file` would have, if the model would have it.
    pub fn text(&self, file: &str) -> Result<Option<String>> {
        if file != tokenizer::FILE {
            return Ok(self.settings(file).map(|settings| settings.to_string()));
        }
        let unwritable = |cause| Error::in_file(ErrorKind::Format, &self.container.path, cause);
        self.tokenizer()?.to_string(false).map(Some).map_err(unwritable)
    }

    /// The names of the weights in `transformers`.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.keys().map(String::as_str)
    }

    /// One of the [`names`](Self::names), with the values that `transformers` has for it. Every matrix is
    /// `(outputs, inputs)`, even where that library has the transpose.
    pub fn read(&self, name: &str) -> Result<Stored> {
        let stored = &self.names[name];
        let is_rotated = [".attn_q.", ".attn_k."].iter().any(|layer| stored.contains(layer));
        match self.family {
            Family::Llama if is_rotated => self.tensors.read(stored, |rows| unpaired(rows, self.head_features)),
            // The file has the scale itself, and `transformers` the scale less one.
            Family::Gemma2 if stored.ends_with("norm.weight") => {
                Ok(Stored::Floats(self.tensors.read(stored, |rows| rows)?.into_floats()?.cast(DType::F32) - 1.0))
            }
            _ => self.tensors.read(stored, |rows| rows),
        }
    }
}

pub fn is_gguf_name(name: &str) -> bool {
    name.to_ascii_lowercase().ends_with(".gguf")
}

fn usual_names(network: &Network<'_>, path: &Path) -> Result<BTreeMap<String, String>> {
    let blocks = network.keys.size("block_count")?;
    let named = |stored: &str| {
        let cause = format_args!("it has the tensor `{stored}`, which is not supported in its architecture");
        let usual = network.family.usual_name(stored, blocks);
        Ok((usual.ok_or_else(|| Error::in_file(ErrorKind::Unsupported, path, cause))?, stored.to_owned()))
    };
    network.tensors.names().filter(|&name| name != ROPE_DIVISORS).map(named).collect()
}

/// GGUF's Llama turns neighbouring features of a head together, and that of `transformers` one from each half.
fn unpaired(rows: Tensor, head_features: usize) -> Tensor {
    // Rows that are not whole heads are refused later, for their shape.
    if !(rows.size(0).is_multiple_of(head_features) && head_features.is_multiple_of(2)) {
        return rows;
    }
    let pairs = [&[rows.size(0) / head_features, head_features / 2, 2], &rows.shape()[1..]].concat();
    rows.reshape(pairs).moveaxis(2, 1).reshape(rows.shape())
}
