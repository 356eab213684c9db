//! Turns a prompt into the words that SANA attends to: the last hidden states of a language model.

use einloom::prelude::*;

use crate::language::Design;
use crate::source::CONFIG;
use crate::tokenizer::{self, check_vocabulary};
use crate::{Error, LanguageModel, Result, Source, Tokenizer};

/// The most words in a caption.
const MAX_WORDS: usize = 300;

#[derive(Clone, Debug)]
pub struct TextEncoder {
    tokenizer: Tokenizer,
    model: LanguageModel,
}

impl TextEncoder {
    /// How many features each word of a pipeline's encoder has, unless its settings are refused.
    pub fn features(pipeline: &Source) -> Result<usize> {
        let source = pipeline.part("text_encoder", CONFIG)?;
        Design::read(&source)?;
        source.config()?.size("hidden_size")
    }

    pub fn load(pipeline: &Source) -> Result<TextEncoder> {
        Ok(TextEncoder {
            tokenizer: Tokenizer::load(&pipeline.part("tokenizer", tokenizer::FILE)?)?,
            model: LanguageModel::load(&pipeline.part("text_encoder", CONFIG)?)?,
        })
    }

    /// The `(words, features)` of the first token, and of those from the instruction's last on. A long prompt is cut.
    pub fn caption(&self, instruction: &str, prompt: &str) -> Result<Tensor> {
        // The instruction's last token is kept because the prompt's first word may join it.
        let skipped = self.tokenizer.encode(instruction)?.len().saturating_sub(2);
        let text = format!("{instruction}{}", prompt.trim().to_lowercase());
        let tokens = self.tokenizer.encode_within(&text, None, Some(skipped + MAX_WORDS))?.get_ids().to_vec();
        check_vocabulary(&tokens, self.model.vocabulary())?;
        if !(skipped + 1..=self.model.context()).contains(&tokens.len()) {
            let (count, most) = (tokens.len(), self.model.context());
            return Err(Error::input(format_args!("the text encoder takes from 1 to {most} tokens, not {count}")));
        }
        let kept = Vec::from_iter((0..1).chain(skipped as u32 + 1..tokens.len() as u32));
        let states = jit(|(model, tokens): &(LanguageModel, Tensor)| model.hidden_states(&tokens.unsqueeze(0)));
        Ok(states.call(&(self.model.clone(), Tensor::from(tokens)))?.index(0).take(&Tensor::from(kept), 0))
    }

    /// Captions padded to one length, and where their words are.
    pub fn batch(captions: &[Tensor]) -> Result<(Tensor, Tensor)> {
        let longest = captions.iter().map(|caption| caption.size(0)).max().unwrap_or(0);
        let padded = Vec::from_iter(captions.iter().map(|it| it.pad(&[(0, longest - it.size(0)), (0, 0)], 0.0)));
        let lengths = Tensor::from(Vec::from_iter(captions.iter().map(|caption| caption.size(0) as i32)));
        let batch = (Tensor::stack(&padded, 0), Tensor::arange(longest, DType::I32).lt(lengths.unsqueeze(1)));
        batch.evaluate_all()?;
        Ok(batch)
    }
}
