//! What the files of `sentence-transformers` say about the way from a text to its vector.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::json;

use super::pooling::Pooling;
use crate::source::{Config, harmless};
use crate::{Error, ErrorKind, Result, Source};

const MODULES: &str = "modules.json";

pub struct Recipe {
    pub pooling: Pooling,
    /// What goes before each text.
    pub prompt: String,
    /// Whether the prompt's tokens are pooled with the text's.
    pub pools_prompt: bool,
    pub lowercase: bool,
    pub max_tokens: Option<usize>,
}

/// An entry of `modules.json`.
#[derive(Deserialize)]
struct Module {
    path: String,
    #[serde(rename = "type")]
    class: String,
}

impl Recipe {
    /// An encoder without those files gets the mean, unless its `config` says that it was trained for a head's scores.
    pub fn read(source: &Source, config: &Config) -> Result<Recipe> {
        let Some(file) = source.find(MODULES)? else {
            config.refuse_scoring_head("an embedding")?;
            let prompt = String::new();
            return Ok(Recipe {
                pooling: Pooling::MEAN,
                prompt,
                pools_prompt: true,
                lowercase: false,
                max_tokens: None,
            });
        };
        let model = source.settings("config_sentence_transformers.json")?;
        model.require("model_type", "SentenceTransformer")?;

        let modules = Config::parse::<Vec<Module>>(&file)?;
        let roles = Vec::from_iter(modules.iter().map(Module::role));
        if !matches!(roles[..], ["Transformer", "Pooling"] | ["Transformer", "Pooling", "Normalize"]) {
            let found = Vec::from_iter(modules.iter().map(|it| format!("`{}` in `{}`", it.class, it.path))).join(", ");
            let needed = "a Transformer in the model's own folder, a Pooling, and perhaps a Normalize";
            let cause = format_args!("the modules {found} are not supported: they must be {needed}");
            return Err(Error::in_file(ErrorKind::Unsupported, &file, cause));
        }
        let pooler = Config::read(&source.file(&format!("{}/config.json", modules[1].path))?)?;

        let encoder = source.settings("sentence_bert_config.json")?;
        encoder.require("transformer_task", "feature-extraction")?;
        encoder.require("module_output_name", "token_embeddings")?;
        let last_layer = json!({ "text": { "method": "forward", "method_output_name": "last_hidden_state" } });
        encoder.require("modality_config", last_layer)?;

        let recipe = Recipe {
            pooling: Pooling::read(&pooler, roles.contains(&"Normalize"), model.optional_size("truncate_dim")?)?,
            prompt: default_prompt(&model)?,
            pools_prompt: pooler.or("include_prompt", true)?,
            lowercase: encoder.or("do_lower_case", false)?,
            max_tokens: encoder.optional_size("max_seq_length")?,
        };
        model.refuse_unread(harmless::SENTENCES)?;
        pooler.refuse_unread(harmless::POOLING)?;
        encoder.refuse_unread(harmless::SENTENCE_ENCODER)?;
        Ok(recipe)
    }
}

impl Module {
    /// The name of its class, unless that is a model's own code, or an encoder that lies elsewhere.
    fn role(&self) -> &str {
        match self.class.rsplit_once('.').unwrap_or(("", &self.class)) {
            (_, "Transformer") if !self.path.is_empty() => "",
            (package, name) if package.is_empty() || package.starts_with("sentence_transformers.") => name,
            _ => "",
        }
    }
}

/// Whether the files say that the features of a text's tokens are pooled, whatever head its encoder once had.
pub fn are_pooled(source: &Source) -> Result<bool> {
    let modules = source.find(MODULES)?.as_deref().map(Config::parse::<Vec<Module>>).transpose()?;
    Ok(modules.iter().flatten().any(|module| module.role() == "Pooling"))
}

fn default_prompt(model: &Config) -> Result<String> {
    const KEY: &str = "default_prompt_name";
    let mut prompts: BTreeMap<String, Option<String>> = model.or("prompts", BTreeMap::new())?;
    let Some(name) = model.optional::<String>(KEY)? else { return Ok(String::new()) };
    let absent = || model.invalid(KEY, format_args!("is `{name}`, which is not one of the `prompts`"));
    prompts.remove(&name).map(Option::unwrap_or_default).ok_or_else(absent)
}
