//! A decoder that attends to an encoder, as T5, BART and Whisper have it.

mod runner;

use einloom::prelude::*;

pub use self::runner::Runner;
use crate::Result;
use crate::named::Named;
use crate::source::Scope;
use crate::transformer::{self, Attend, Memory, Stack, attend_plainly, steps};

#[derive(Clone, Debug, Tree)]
pub struct Decoder {
    #[tree(flatten)]
    words: Named<Embedding>,
    #[tree(flatten)]
    stack: Named<Stack>,
    /// Without one, the words give the logits.
    lm_head: Option<Embedding>,
    #[tree(state)]
    final_logits_bias: Option<Tensor>,
    #[tree(static)]
    pub settings: Settings,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    pub vocabulary: usize,
    /// Whether the words may give the logits too.
    pub tied: bool,
    /// What the vectors of words are multiplied by, and the features that give logits.
    pub input_scale: f64,
    pub output_scale: f64,
    pub stack: transformer::Settings,
}

impl Decoder {
    /// The table of words is saved under the first of `tables`, and may be found under any. Those, and `decoder`, lie in
    /// the `body`, which is saved under a `prefix`.
    pub fn load(
        root: &Scope<'_>,
        body: &Scope<'_>,
        prefix: &str,
        tables: &[&str],
        settings: Settings,
    ) -> Result<Decoder> {
        const BIAS: &str = "final_logits_bias";
        let Settings { vocabulary, tied, ref stack, .. } = settings;
        let table = tables.iter().find(|table| body.at(table).has("weight")).unwrap_or(&tables[0]);
        let (words, lm_head) = body.words_and_head(table, [vocabulary, stack.width], tied)?;
        Ok(Decoder {
            words: Named::new(&format!("{prefix}{}", tables[0]), words),
            stack: Named::new(&format!("{prefix}decoder"), Stack::load(&body.at("decoder"), stack)?),
            lm_head,
            final_logits_bias: root.has(BIAS).then(|| root.tensor(BIAS, [1, vocabulary])).transpose()?,
            settings,
        })
    }

    /// The vectors of tokens, which an encoder of text shares.
    pub fn embed(&self, tokens: &Tensor) -> Tensor {
        self.words.forward(tokens) * self.settings.input_scale
    }

    /// What it keeps of an encoder's features, of `(texts, steps, features)`.
    pub fn memorise(&self, encoded: &Tensor, mask: Option<&Tensor>) -> Memory {
        self.stack.memorise(encoded, mask)
    }

    /// From whole texts of `(batch, steps)` to the logits of the token after each.
    pub fn forward(&self, tokens: &Tensor, memory: &Memory) -> Tensor {
        self.logits(tokens, &steps(tokens), memory, tokens.size(1), &mut attend_plainly)
    }

    fn logits(&self, tokens: &Tensor, positions: &Tensor, memory: &Memory, keys: usize, attend: Attend<'_>) -> Tensor {
        let features = self.stack.decode(&self.embed(tokens), positions, memory, keys, attend);
        let logits = self.lm_head.as_ref().unwrap_or(&self.words).logits(&(features * self.settings.output_scale));
        self.final_logits_bias.iter().fold(logits, |logits, bias| logits + bias)
    }
}
