//! Encoders of text, in which each token sees all the others.

mod bert;
mod modern;

use einloom::prelude::*;

use self::bert::Bert;
use self::modern::ModernBert;
pub use self::modern::NormSettings;
use crate::Result;
use crate::source::{Config, Scope, harmless};
use crate::tokenizer::check_batch;
use crate::transformer::Wanted;

/// The `model_type` of each family.
pub const FAMILIES: [&str; 6] = ["bert", "distilbert", "roberta", "xlm-roberta", "mpnet", "modernbert"];

/// Any of them, without a head. Its leaves have the names that `transformers` saves.
#[derive(Clone, Debug, Tree)]
pub struct TextEncoder {
    #[tree(flatten)]
    network: Network,
    #[tree(static)]
    pub sizes: Sizes,
}

#[derive(Clone, Debug, Tree)]
enum Network {
    Bert(Box<Bert>),
    Modern(Box<ModernBert>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sizes {
    pub vocabulary: usize,
    pub context: usize,
    pub width: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Bert,
    DistilBert,
    /// XLM-R too.
    Roberta,
    Mpnet,
    ModernBert,
}

impl Family {
    /// What its weights lie under in a model with a head.
    pub fn body(self) -> &'static str {
        match self {
            Family::Bert => "bert",
            Family::DistilBert => "distilbert",
            Family::Roberta => "roberta",
            Family::Mpnet => "mpnet",
            Family::ModernBert => "model",
        }
    }
}

/// All that a `config.json` says of an encoder.
pub struct Design {
    pub family: Family,
    pub sizes: Sizes,
    settings: Settings,
}

enum Settings {
    Bert(Box<bert::Settings>),
    Modern(modern::Settings),
}

impl Design {
    /// `job` is what the model is wanted for.
    pub fn read(config: &Config, job: &str) -> Result<Design> {
        let family = match config.get::<String>("model_type")?.as_str() {
            "bert" => Family::Bert,
            "distilbert" => Family::DistilBert,
            "roberta" | "xlm-roberta" => Family::Roberta,
            "mpnet" => Family::Mpnet,
            "modernbert" => Family::ModernBert,
            _ => return Err(config.unsupported("model_type", format_args!("one of {}, to {job}", FAMILIES.join(", ")))),
        };
        // ModernBERT's positions are rotary, whatever this says.
        const POSITIONS: &str = "position_embedding_type";
        match family {
            Family::ModernBert => config.optional::<String>(POSITIONS).map(drop)?,
            _ => config.require(POSITIONS, "absolute")?,
        }
        ["is_decoder", "is_causal", "causal_mask"].iter().try_for_each(|key| config.require(key, false))?;
        let (sizes, settings) = match family {
            Family::ModernBert => modern::Settings::read(config).map(|it| (it.sizes, Settings::Modern(it)))?,
            _ => bert::Settings::read(config, family).map(|it| (it.sizes(), Settings::Bert(it.into())))?,
        };
        Ok(Design { family, sizes, settings })
    }

    /// Refuses what neither this nor the reader of a head has read.
    pub fn refuse_unread(config: &Config) -> Result<()> {
        config.refuse_unread(&[harmless::MODEL, harmless::TEXT_ENCODERS].concat())
    }

    pub fn load(&self, body: &Scope<'_>) -> Result<TextEncoder> {
        let network = match &self.settings {
            Settings::Bert(settings) => Network::Bert(Bert::load(body, settings)?.into()),
            Settings::Modern(settings) => Network::Modern(ModernBert::load(body, settings)?.into()),
        };
        Ok(TextEncoder { network, sizes: self.sizes })
    }
}

impl TextEncoder {
    /// From tokens of `(batch, steps)` to `(batch, steps, features)`, for a public `model`. Only those in `mask` are
    /// attended to. Without `segments`, all are of the first.
    #[track_caller]
    pub fn forward(
        &self,
        model: &str,
        tokens: &Tensor,
        segments: Option<&Tensor>,
        mask: &Tensor,
        wanted: Wanted,
    ) -> Tensor {
        check_batch(model, tokens, self.sizes.context);
        for (role, beside) in [("a mask", mask)].into_iter().chain(segments.map(|it| ("segments", it))) {
            let [own, needed] = [beside, tokens].map(Tensor::shape);
            assert!(own == needed, "{model}: {role} of {own} does not fit tokens of {needed}");
        }
        match &self.network {
            Network::Bert(network) => network.forward(tokens, segments, mask, wanted),
            Network::Modern(network) => wanted.of(&network.forward(tokens, mask)),
        }
    }
}
