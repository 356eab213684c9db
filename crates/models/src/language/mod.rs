//! Models that predict the next token.

mod gpt2;
mod llama;
mod past;
mod rope;

use std::path::Path;

use einloom::Role;
use einloom::nn::{self, KvCache, WeightFormat};
use einloom::prelude::*;

use self::gpt2::Gpt2;
use self::llama::{Family, Llama};
use self::past::Past;
use crate::source::{Weights, harmless};
use crate::tokenizer::{self, check_batch};
use crate::{Result, Source, generation};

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
    #[tree(static)]
    sight: Sight,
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

/// Which of the tokens that run together each one attends to.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Sight {
    Backwards,
    BothWays,
}

/// All that a `config.json` says of a model. It is read whole before any weights are fetched.
pub(crate) struct Design {
    settings: Settings,
    sight: Sight,
}

enum Settings {
    Gpt2(gpt2::Settings),
    Llama(llama::Settings),
}

impl Design {
    pub fn read(source: &Source) -> Result<Design> {
        let config = source.config()?;
        let llama = |family| llama::Settings::read(&config, family).map(|it| (Settings::Llama(it), harmless::LLAMA));
        let (settings, unused) = match config.get::<String>("model_type")?.as_str() {
            "gpt2" => gpt2::Settings::read(&config).map(|it| (Settings::Gpt2(it), harmless::GPT2)),
            "llama" => llama(Family::Llama),
            "qwen2" => llama(Family::Qwen2),
            "qwen3" => llama(Family::Qwen3),
            "gemma2" => llama(Family::Gemma2),
            _ => Err(config.unsupported("model_type", "gpt2, llama, qwen2, qwen3 or gemma2, to predict text")),
        }?;
        let sight = if config.or("is_causal", true)? { Sight::Backwards } else { Sight::BothWays };
        config.refuse_scoring_head("text")?;
        config.refuse_unread(&[harmless::MODEL, &[harmless::LANGUAGE, unused]].concat())?;
        Ok(Design { settings, sight })
    }

    pub fn load(&self, source: &Source) -> Result<LanguageModel> {
        let weights = Weights::open(source)?;
        let (network, sizes) = match &self.settings {
            Settings::Gpt2(settings) => (Network::Gpt2(Gpt2::load(&weights, settings)?.into()), settings.sizes),
            Settings::Llama(settings) => (Network::Llama(Llama::load(&weights, settings)?.into()), settings.sizes),
        };
        Ok(LanguageModel { network, sizes, sight: self.sight })
    }
}

impl LanguageModel {
    /// Loads a model of any of these families, as its `config.json` says.
    pub fn load(source: &Source) -> Result<LanguageModel> {
        Design::read(source)?.load(source)
    }

    /// Writes a folder that [`Source::open`] and `transformers` read: these weights, and the other files of the
    /// `source` that they were loaded from, which must not be packed.
    pub fn save(&self, source: &Source, folder: impl AsRef<Path>) -> Result<()> {
        let files = [&generation::FILES[..], &tokenizer::files(source)?].concat();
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
    /// short sequence at its end, unless the model's `is_causal` is false, when tokens would see the padding.
    #[track_caller]
    pub fn forward(&self, tokens: &Tensor) -> Tensor {
        check_batch("LanguageModel", tokens, self.context());
        self.logits(&self.features(tokens, &mut Past::none(self.sight)))
    }

    /// Whether a token sees only those before it.
    pub(crate) fn is_causal(&self) -> bool {
        self.sight == Sight::Backwards
    }

    /// Whether some of its weights are packed as integers.
    pub(crate) fn has_integers(&self) -> bool {
        self.leaves().iter().any(|leaf| leaf.dtype().is_integer())
    }

    /// This model if it is packed, and otherwise a copy that is.
    pub(crate) fn for_inference(&self) -> Result<LanguageModel> {
        let mut is_packed = false;
        self.for_each(|path, _| is_packed |= path.role() == Role::State);
        Ok(if is_packed { self.clone() } else { nn::pack(self, WeightFormat::F32)? })
    }

    /// A pool of pages for each layer. Beside weights of integers, what 16 bits lose of keys and values is nothing.
    pub(crate) fn caches(&self, pages: usize, length: usize) -> Vec<KvCache> {
        let Sizes { layers, shared_heads, head_features, .. } = self.sizes;
        let dtype = if self.has_integers() { DType::F16 } else { DType::F32 };
        (0..layers).map(|_| KvCache::with_keys_across([pages, shared_heads, length, head_features], dtype)).collect()
    }

    /// Adds each row of `tokens` to its pages in the `table`, from its position on, and gives their features.
    pub(crate) fn advance(
        &self,
        caches: &mut [KvCache],
        tokens: &Tensor,
        positions: &Tensor,
        table: &Tensor,
    ) -> Tensor {
        self.features(tokens, &mut Past::cached(self.sight, caches, positions, table))
    }

    fn features(&self, tokens: &Tensor, past: &mut Past<'_>) -> Tensor {
        match &self.network {
            Network::Gpt2(network) => network.features(tokens, past),
            Network::Llama(network) => network.features(tokens, past),
        }
    }

    pub(crate) fn logits(&self, features: &Tensor) -> Tensor {
        match &self.network {
            Network::Gpt2(network) => network.logits(features),
            Network::Llama(network) => network.logits(features),
        }
    }
}
