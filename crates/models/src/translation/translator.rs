//! Runs a translation model on any number of texts, in batches of like length.

use std::fmt;

use einloom::Jit;
use einloom::prelude::*;

use super::{Design, TranslationModel};
use crate::batches::{Batch, Capacity};
use crate::decoder::{self, Runner};
use crate::generation::{Decoding, Recommended};
use crate::transformer::Memory;
use crate::{Finish, Prompter, Result, Sampling, Source, Token, Tokenizer};

/// The most rows of a step. Its products are then at full speed.
const ROWS: usize = 64;
/// The most tokens that a batch reads. Each has keys and values in every layer of the decoder.
const BATCH_TOKENS: usize = 4096;
/// The least difference between the lengths that texts are padded to. Each length has several programs.
const LENGTH_STEP: usize = 16;

/// The model, which is packed already, and the tokens or the encoder's features of a batch, with its mask.
type Arguments = (TranslationModel, (Tensor, Tensor));
type Stage<Output> = Jit<Arguments, Output, fn(&Arguments) -> Output>;

/// A [`TranslationModel`] with its tokenizer, its caches and its compiled programs.
///
/// ```no_run
/// use einloom_models::{Source, Translator};
///
/// let mut translator = Translator::load(&Source::open("google-t5/t5-small")?)?;
/// let text = translator.encode("translate English to German: A loom weaves cloth.")?;
/// println!("{}", translator.translate(&[text], &translator.sampling().beams(4))?[0].text);
/// # Ok::<(), einloom_models::Error>(())
/// ```
#[doc(alias = "summarise", alias = "summarize")]
pub struct Translator {
    model: TranslationModel,
    encode: Stage<Tensor>,
    memorise: Stage<Memory>,
    runner: Runner,
    prompter: Prompter,
    /// The token that the decoder reads first.
    start: u32,
    capacity: Capacity,
    truncate: bool,
}

/// What a [`Translator`] has written for one text.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Translation {
    /// It has no special tokens.
    pub text: String,
    /// They include the one that ended the text.
    pub tokens: Vec<u32>,
    /// Why it ends there.
    pub finish: Finish,
}

impl Translator {
    /// Loads a model and all that goes with it.
    pub fn load(source: &Source) -> Result<Translator> {
        const START: &str = "decoder_start_token_id";
        let design = Design::read(source)?;
        let (recommended, start) = Recommended::load_with(source, |config| config.optional(START))?;
        let start = start.map_or_else(|| source.config()?.get(START), Ok)?;
        let (model, tokenizer) = Tokenizer::load_beside(source, || design.load(&source.for_inference()))?;
        let decoder::Settings { vocabulary, stack, .. } = design.decoder;
        Ok(Translator {
            encode: jit(|(model, (tokens, mask))| model.encode(tokens, mask)),
            memorise: jit(|(model, (features, mask))| model.decoder.memorise(features, Some(mask))),
            runner: Runner::new(model.decoder.clone()),
            model,
            capacity: Capacity { lengths: 1..=tokenizer.max_tokens().min(design.encoder.context), vocabulary },
            prompter: Prompter::new(tokenizer, recommended, stack.context, vocabulary),
            start,
            truncate: false,
        })
    }

    /// Makes [`encode`](Self::encode) cut a text that is too long, rather than refuse it.
    pub fn truncating(self) -> Translator {
        Translator { truncate: true, ..self }
    }

    /// The sampling that the model's `generation_config.json` recommends, or without that file, its `config.json`.
    pub fn sampling(&self) -> Sampling {
        self.prompter.sampling()
    }

    /// The tokens of a text. More than the model was made for is an error.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let tokens =
            self.prompter.tokenizer().encode_within(text, None, self.truncate.then(|| self.capacity.limit()))?;
        self.capacity.check(tokens.get_ids()).map(|()| tokens.get_ids().to_vec())
    }

    /// What the model writes for each encoded text. All draw with the sampling's one seed.
    pub fn translate(&mut self, texts: &[Vec<u32>], sampling: &Sampling) -> Result<Vec<Translation>> {
        let (request, width) = (self.prompter.generate(&[self.start], sampling)?, sampling.width());
        let padded = |length: usize| length.next_multiple_of(LENGTH_STEP.max(length.next_power_of_two() / 4));
        let size = |lengths: &[usize]| 1 << (ROWS / width).min(BATCH_TOKENS / lengths[0]).max(1).ilog2();
        self.capacity.clone().run(texts, padded, size, |batch| {
            let memory = self.memory_of(texts, batch)?;
            let decodings = batch.texts.iter().map(|&text| Decoding::new(request.clone(), &texts[text]));
            let written = self.runner.start(memory, width, request.max_tokens()).finish(decodings.collect())?;
            Ok(written.iter().map(|tokens| Translation::of(tokens, self.prompter.tokenizer())).collect())
        })
    }

    /// A decoder gains from many texts at once, however long. The encoder takes them in smaller batches, of like length.
    fn memory_of(&self, texts: &[Vec<u32>], batch: &Batch) -> Result<Memory> {
        let (own, width) =
            (Vec::from_iter(batch.texts.iter().map(|&text| &texts[text])), self.model.decoder.settings.stack.width);
        let rows = self.capacity.encode(&own, |part| {
            let features = self.encode.call(&(self.model.clone(), part.padded(|text| own[text])))?;
            let mut rows = features.flatten(1).to_rows::<f32>()?;
            rows.iter_mut().for_each(|row| row.resize(batch.steps * width, 0.0));
            Ok(rows)
        })?;
        let (features, (_, mask)) =
            (Tensor::from_vec([own.len(), batch.steps, width], rows.concat()), batch.padded(|text| &texts[text]));
        Ok(self.memorise.call(&(self.model.clone(), (features, mask)))?)
    }
}

impl Translation {
    fn of(tokens: &[Token], tokenizer: &Tokenizer) -> Translation {
        Translation {
            text: tokenizer.cleaned(tokens.iter().map(Token::text).collect()),
            tokens: tokens.iter().map(Token::id).collect(),
            finish: tokens.last().and_then(Token::finish).unwrap_or(Finish::Length),
        }
    }
}

impl fmt::Debug for Translator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Translator").field("sampling", &self.sampling()).finish_non_exhaustive()
    }
}
