//! Models that read one text and write another.

pub mod bart;
mod t5;
mod translator;

use std::path::Path;

use einloom::prelude::*;

pub use self::translator::{Translation, Translator};
use crate::decoder::{self, Decoder};
use crate::named::Named;
use crate::source::{Weights, harmless};
use crate::tokenizer::check_batch;
use crate::transformer::{self, Stack, Wanted, steps};
use crate::{Result, Source, generation, tokenizer};

/// The `model_type` of each family.
pub const FAMILIES: [&str; 2] = ["t5", "bart"];

/// An encoder and a decoder of text: T5 or BART. Its leaves have the names that `transformers` saves.
///
/// A [`Translator`] runs it on texts.
#[derive(Clone, Debug, Tree)]
#[doc(alias = "T5", alias = "BART", alias = "Seq2Seq", alias = "EncoderDecoder")]
pub struct TranslationModel {
    #[tree(flatten)]
    encoder: Named<Stack>,
    #[tree(flatten)]
    decoder: Decoder,
}

/// All that a model's `config.json` says of it. It is read whole before any weights are fetched.
struct Design {
    /// What the paths of both stacks start with.
    prefix: &'static str,
    encoder: transformer::Settings,
    decoder: decoder::Settings,
}

impl Design {
    fn read(source: &Source) -> Result<Design> {
        let config = source.config()?;
        let (design, unused) = match config.get::<String>("model_type")?.as_str() {
            "t5" => (t5::read(&config)?, harmless::T5),
            "bart" => (bart::read(&config)?, harmless::BART),
            _ => return Err(config.unsupported("model_type", "t5 or bart, to translate")),
        };
        config.refuse_scoring_head("text")?;
        config.refuse_unread(&[harmless::MODEL, &[unused]].concat()).map(|()| design)
    }

    fn load(&self, source: &Source) -> Result<TranslationModel> {
        let (weights, prefix) = (Weights::open(source)?, self.prefix);
        let (body, tables) = (weights.body("model"), ["shared", "decoder.embed_tokens", "encoder.embed_tokens"]);
        Ok(TranslationModel {
            decoder: Decoder::load(&weights.root(), &body, prefix, &tables, self.decoder)?,
            encoder: Named::new(&format!("{prefix}encoder"), Stack::load(&body.at("encoder"), &self.encoder)?),
        })
    }
}

impl TranslationModel {
    /// Loads a model of either family, as its `config.json` says.
    pub fn load(source: &Source) -> Result<TranslationModel> {
        Design::read(source)?.load(source)
    }

    /// Writes a folder that [`Source::open`] and `transformers` read: these weights, and the other files of the `source`
    /// that they were loaded from, which must not be packed.
    pub fn save(&self, source: &Source, folder: impl AsRef<Path>) -> Result<()> {
        let files = [&generation::FILES[..], &tokenizer::files(source)?].concat();
        source.save(folder.as_ref(), self, source.config()?, &files)
    }

    /// The logits of the token after each of `written`, as `(batch, steps, vocabulary)`. Both that and `read` are tokens
    /// of `(batch, steps)`, and `written` starts with the model's `decoder_start_token_id`. The bools of `mask` are false
    /// at the padding of `read`.
    #[track_caller]
    pub fn forward(&self, read: &Tensor, mask: &Tensor, written: &Tensor) -> Tensor {
        const NAME: &str = "TranslationModel";
        [read, written].iter().for_each(|tokens| check_batch(NAME, tokens, self.decoder.settings.stack.context));
        let [read_shape, mask_shape, written_shape] = [read, mask, written].map(Tensor::shape);
        let fits = read_shape == mask_shape && read.size(0) == written.size(0);
        assert!(
            fits,
            "{NAME}: {read_shape} read, a mask of {mask_shape} and {written_shape} written do not go together"
        );
        self.decoder.forward(written, &self.decoder.memorise(&self.encode(read, mask), Some(mask)))
    }

    fn encode(&self, tokens: &Tensor, mask: &Tensor) -> Tensor {
        self.encoder.encode(&self.decoder.embed(tokens), &steps(tokens), Some(mask), Wanted::All)
    }
}
