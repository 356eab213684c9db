//! Models that predict the next token.

mod gpt2;
mod llama;
mod past;
mod rope;

use std::path::Path;

use einloom::nn::KvCache;
use einloom::prelude::*;

use self::gpt2::Gpt2;
use self::llama::{Family, Llama};
use self::past::Past;
use crate::tokenizer::check_batch;
use crate::{Result, Source};

/// GPT-2, or a model of the Llama family. Its leaves have the names that `transformers` saves.
///
/// A [`Generator`](crate::Generator) writes text with it.
#[derive(Clone, Debug, Tree)]
#[doc(alias = "GPT2", alias = "Llama", alias = "SmolLM2", alias = "Qwen", alias = "Gemma")]
pub struct LanguageModel {
    #[tree(flatten)]
    network: Network,
    #[tree(static)]
    sizes: Sizes,
}

#[derive(Clone, Debug, Tree)]
enum Network {
    Gpt2(Box<Gpt2>),
    Llama(Box<Llama>),
}

/// What a caller has to know of any network.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Sizes {
    vocabulary: usize,
    context: usize,
    layers: usize,
    /// The heads of keys and values.
    shared_heads: usize,
    head_features: usize,
}

impl LanguageModel {
    /// Loads a model of any of these families, as its `config.json` says.
    pub fn load(source: &Source) -> Result<LanguageModel> {
        let config = source.config()?;
        let llama = |family| Llama::load(source, &config, family).map(|(it, sizes)| (Network::Llama(it.into()), sizes));
        let (network, sizes) = match config.get::<String>("model_type")?.as_str() {
            "gpt2" => Gpt2::load(source, &config).map(|(it, sizes)| (Network::Gpt2(it.into()), sizes)),
            "llama" => llama(Family::Llama),
            "qwen2" => llama(Family::Qwen2),
            "qwen3" => llama(Family::Qwen3),
            "gemma2" => llama(Family::Gemma2),
            _ => Err(config.unsupported("model_type", "gpt2, llama, qwen2, qwen3 or gemma2, to predict text")),
        }?;
        Ok(LanguageModel { network, sizes })
    }

    /// Writes a folder that [`Source::open`] and `transformers` read: these weights, and the other files of the
    /// `source` that they were loaded from, which must not be packed.
    pub fn save(&self, source: &Source, folder: impl AsRef<Path>) -> Result<()> {
        let files = ["generation_config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"];
        match &self.network {
            Network::Gpt2(network) => source.save(folder.as_ref(), &network.as_stored(), source.config()?, &files),
            Network::Llama(network) => source.save(folder.as_ref(), network, source.config()?, &files),
        }
    }

    /// How many tokens the model knows.
    pub fn vocabulary(&self) -> usize {
        self.sizes.vocabulary
    }

    /// The most tokens that the model takes at once.
    pub fn context(&self) -> usize {
        self.sizes.context
    }

    /// From tokens of `(batch, steps)` to the logits of the token after each, of `(batch, steps, vocabulary)`. Pad a
    /// short sequence at its end.
    #[track_caller]
    pub fn forward(&self, tokens: &Tensor) -> Tensor {
        check_batch("LanguageModel", tokens, self.context());
        self.logits(&self.features(tokens, &mut Past::none()))
    }

    /// A cache for each layer, for one sequence.
    pub(crate) fn caches(&self, capacity: usize) -> Vec<KvCache> {
        let Sizes { layers, shared_heads, head_features, .. } = self.sizes;
        (0..layers).map(|_| KvCache::new([1, shared_heads, capacity, head_features], DType::F32)).collect()
    }

    /// Adds `tokens`, of `(1, steps)`, to the `caches` from `position` on, and gives the logits after the one at `last`.
    pub(crate) fn advance(&self, caches: &mut [KvCache], tokens: &Tensor, position: &Tensor, last: &Tensor) -> Tensor {
        let features = self.features(tokens, &mut Past::cached(caches, position)).squeeze(0);
        self.logits(&if tokens.size(1) == 1 { features.squeeze(0) } else { features.index(last) })
    }

    fn features(&self, tokens: &Tensor, past: &mut Past<'_>) -> Tensor {
        match &self.network {
            Network::Gpt2(network) => network.features(tokens, past),
            Network::Llama(network) => network.features(tokens, past),
        }
    }

    fn logits(&self, features: &Tensor) -> Tensor {
        match &self.network {
            Network::Gpt2(network) => network.logits(features),
            Network::Llama(network) => network.logits(features),
        }
    }
}
