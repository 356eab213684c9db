//! Models that predict the next token.

mod gpt2;
mod llama;
mod multimodal;
mod past;
mod rope;

use std::path::Path;

use einloom::Role;
use einloom::nn::{self, KvCache, WeightFormat};
use einloom::prelude::*;

use self::gpt2::Gpt2;
use self::llama::{FAMILIES, Llama};
use self::past::Past;
use crate::source::{Weights, harmless};
use crate::tokenizer::{self, check_batch};
use crate::{Result, Source, generation};

/// GPT-2, or a model that is made of Llama's blocks. Its leaves have the names that `transformers` saves, except that a
/// layer's router is always `mlp.gate`, and its [experts](einloom::nn::Experts) are stacked in `mlp.experts`.
///
/// A [`Generator`](crate::Generator) writes text with it.
#[derive(Clone, Debug, Tree)]
#[doc(alias = "GPT2", alias = "Llama", alias = "SmolLM2", alias = "Qwen", alias = "Gemma")]
#[doc(alias = "Mistral", alias = "Mixtral", alias = "Phi3", alias = "Granite", alias = "DeepSeek")]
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
    /// Whether a token's key is also its value.
    is_latent: bool,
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
    /// Whether it is part of a model that also sees images.
    is_part: bool,
}

enum Settings {
    Gpt2(gpt2::Settings),
    Llama(Box<llama::Settings>),
}

impl Design {
    pub fn read(source: &Source) -> Result<Design> {
        let whole = source.config()?;
        let part = multimodal::text_part(&whole)?;
        let (config, is_part) = (part.as_ref().unwrap_or(&whole), part.is_some());
        let name: String = config.get("model_type")?;
        let (settings, unused) = match FAMILIES.into_iter().find(|family| family.name == name) {
            Some(family) => (
                Settings::Llama(llama::Settings::read(config, family)?.into()),
                [family.harmless, &[harmless::LLAMA]].concat(),
            ),
            None if name == "gpt2" => (Settings::Gpt2(gpt2::Settings::read(config)?), vec![harmless::GPT2]),
            None => {
                let names = FAMILIES.map(|family| family.name).join(", ");
                return Err(config.unsupported("model_type", format_args!("{names}, gemma3 or gpt2, to predict text")));
            }
        };
        let sight = if config.or("is_causal", true)? { Sight::Backwards } else { Sight::BothWays };
        whole.refuse_scoring_head("text")?;
        let vision = if is_part { harmless::VISION_PART } else { "" };
        config.refuse_unread(&[harmless::MODEL, &[harmless::LANGUAGE, vision], &unused].concat())?;
        Ok(Design { settings, sight, is_part })
    }

    pub fn load(&self, source: &Source) -> Result<LanguageModel> {
        let weights = Weights::open(source)?;
        let weights = if self.is_part { weights.within(multimodal::WEIGHTS) } else { weights };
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
    /// `source` that they were loaded from, which must not be packed. Any part that sees images is left out.
    pub fn save(&self, source: &Source, folder: impl AsRef<Path>) -> Result<()> {
        let files = [&generation::FILES[..], &tokenizer::files(source)?].concat();
        let whole = source.config()?;
        let config = multimodal::text_part(&whole)?.unwrap_or(whole);
        match &self.network {
            Network::Gpt2(network) => source.save(folder.as_ref(), &network.as_stored(), config, &files),
            Network::Llama(network) => source.save(folder.as_ref(), &network.as_stored(), config, &files),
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

    /// From tokens of `(batch, steps)` to what the last norm gives, of `(batch, steps, features)`.
    pub(crate) fn hidden_states(&self, tokens: &Tensor) -> Tensor {
        self.features(tokens, &mut Past::none(self.sight))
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
        let Sizes { layers, shared_heads, head_features, is_latent, .. } = self.sizes;
        let dtype = if self.has_integers() { DType::F16 } else { DType::F32 };
        let shape = [pages, shared_heads, length, head_features];
        let cache = if is_latent { KvCache::latent } else { KvCache::with_keys_across };
        (0..layers).map(|_| cache(shape, dtype)).collect()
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
