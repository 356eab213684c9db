//! What changes the scores of tokens before one is chosen: biases, penalties and bans.

use std::collections::{BTreeMap, BTreeSet};

use super::Timestamps;
use crate::Result;
use crate::source::Config;

pub const BANNED: f32 = f32::NEG_INFINITY;

/// But for the last four, the fields have the names that `generation_config.json` gives them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rules {
    /// What is added to the last token of a sequence, after its others.
    sequence_bias: Vec<(Vec<u32>, f32)>,
    /// It favours the tokens of the source.
    encoder_repetition_penalty: Option<f64>,
    pub repetition_penalty: Option<f64>,
    no_repeat_ngram_size: usize,
    encoder_no_repeat_ngram_size: usize,
    bad_words_ids: Vec<Vec<u32>>,
    min_length: usize,
    min_new_tokens: Option<usize>,
    /// What follows a prompt of one token.
    forced_bos_token_id: Vec<u32>,
    /// What the last token that the limit allows must be.
    forced_eos_token_id: Vec<u32>,
    /// After how many new tokens an end grows likelier, and by what factor at each.
    exponential_decay_length_penalty: Option<(usize, f32)>,
    suppress_tokens: Vec<u32>,
    begin_suppress_tokens: Vec<u32>,
    /// What is added to these tokens.
    pub bias: BTreeMap<u32, f32>,
    /// What is taken from a token that has followed the prompt.
    pub presence_penalty: f32,
    /// As that, for each time that it has.
    pub frequency_penalty: f32,
    pub timestamps: Option<Timestamps>,
}

/// The bounds of one generation.
#[derive(Clone)]
pub struct Extent {
    /// How many tokens the prompt has.
    pub prompt: usize,
    /// The most tokens that may follow it.
    pub limit: usize,
    /// The tokens that end a text.
    pub ends: Vec<u32>,
    /// What an encoder has read. Without one, the prompt is the source.
    pub source: Option<Vec<u32>>,
}

impl Rules {
    /// Whether the last token that fits is made an end token.
    pub fn forces_end(&self) -> bool {
        !self.forced_eos_token_id.is_empty()
    }

    pub fn read(config: &Config) -> Result<Rules> {
        let tokens = |key| config.list(key).map(Option::unwrap_or_default);
        let penalty = |key| config.positive(key).map(|penalty| penalty.filter(|&it| it != 1.0));
        Ok(Rules {
            sequence_bias: config.or("sequence_bias", Vec::new())?,
            encoder_repetition_penalty: penalty("encoder_repetition_penalty")?,
            repetition_penalty: penalty("repetition_penalty")?,
            no_repeat_ngram_size: config.or("no_repeat_ngram_size", 0)?,
            encoder_no_repeat_ngram_size: config.or("encoder_no_repeat_ngram_size", 0)?,
            bad_words_ids: config.or("bad_words_ids", Vec::new())?,
            min_length: config.or("min_length", 0)?,
            min_new_tokens: config.optional("min_new_tokens")?,
            forced_bos_token_id: tokens("forced_bos_token_id")?,
            forced_eos_token_id: tokens("forced_eos_token_id")?,
            exponential_decay_length_penalty: config.optional("exponential_decay_length_penalty")?,
            suppress_tokens: tokens("suppress_tokens")?,
            begin_suppress_tokens: tokens("begin_suppress_tokens")?,
            ..Rules::default()
        })
    }

    /// Changes the `scores` of what may follow `tokens`, which start with the prompt, in the order of `transformers`.
    pub fn apply(&self, scores: &mut [f32], tokens: &[u32], extent: &Extent) {
        let (source, new) =
            (extent.source.as_deref().unwrap_or(&tokens[..extent.prompt]), tokens.len() - extent.prompt);
        let mut scores = Scores(scores);
        for (sequence, bias) in &self.sequence_bias {
            scores.change(completion(sequence, tokens), |score| score + bias);
        }
        scores.penalise(source, self.encoder_repetition_penalty.map(f64::recip));
        scores.penalise(tokens, self.repetition_penalty);
        self.bias.iter().for_each(|(token, bias)| scores.change([token], |score| score + bias));
        if self.presence_penalty != 0.0 || self.frequency_penalty != 0.0 {
            let written = &tokens[extent.prompt..];
            scores.change(BTreeSet::from_iter(written), |score| score - self.presence_penalty);
            scores.change(written, |score| score - self.frequency_penalty);
        }

        for (text, size) in [(tokens, self.no_repeat_ngram_size), (source, self.encoder_no_repeat_ngram_size)] {
            if size > 0 {
                scores.ban(text.windows(size).filter_map(|run| completion(run, tokens)));
            }
        }
        let is_end = |word: &[u32]| matches!(word, [token] if extent.ends.contains(token));
        scores.ban(self.bad_words_ids.iter().filter(|word| !is_end(word)).filter_map(|word| completion(word, tokens)));
        if self.min_new_tokens.map_or(tokens.len() < self.min_length, |least| new < least) {
            scores.ban(&extent.ends);
        }

        let forces_first = extent.prompt == 1 && !self.forced_bos_token_id.is_empty();
        if forces_first && new == 0 {
            scores.force(&self.forced_bos_token_id);
        }
        if !self.forced_eos_token_id.is_empty() && new + 1 == extent.limit {
            scores.force(&self.forced_eos_token_id);
        }
        if let Some((start, factor)) = self.exponential_decay_length_penalty.filter(|&(start, _)| new > start) {
            let gain = factor.powf((new - start) as f32) - 1.0;
            let hastened = |score: f32| if score.is_finite() { score + score.abs() * gain } else { score };
            scores.change(&extent.ends, hastened);
        }
        scores.ban(&self.suppress_tokens);
        if new == usize::from(forces_first) {
            scores.ban(&self.begin_suppress_tokens);
        }
        self.timestamps.iter().for_each(|timestamps| timestamps.apply(scores.0, &tokens[extent.prompt..]));
    }
}

/// The last token of `sequence`, if `tokens` end with its others.
fn completion<'a>(sequence: &'a [u32], tokens: &[u32]) -> Option<&'a u32> {
    sequence.split_last().filter(|(_, start)| tokens.ends_with(start)).map(|(last, _)| last)
}

/// A score for each token.
struct Scores<'a>(&'a mut [f32]);

impl Scores<'_> {
    /// A token that is past the vocabulary is never chosen anyway.
    fn change<'t>(&mut self, tokens: impl IntoIterator<Item = &'t u32>, change: impl Fn(f32) -> f32) {
        for &token in tokens {
            self.0.get_mut(token as usize).into_iter().for_each(|score| *score = change(*score));
        }
    }

    fn ban<'t>(&mut self, tokens: impl IntoIterator<Item = &'t u32>) {
        self.change(tokens, |_| BANNED);
    }

    fn force(&mut self, tokens: &[u32]) {
        self.0.fill(BANNED);
        self.change(tokens, |_| 0.0);
    }

    fn penalise(&mut self, tokens: &[u32], penalty: Option<f64>) {
        let Some(penalty) = penalty.map(|it| it as f32) else { return };
        self.change(BTreeSet::from_iter(tokens), |score| if score > 0.0 { score / penalty } else { score * penalty });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_penalty_lowers_scores_of_either_sign_once() {
        let (rules, mut scores) = (Rules { repetition_penalty: Some(2.0), ..Rules::default() }, [4.0, -1.0, 3.0]);
        rules.apply(&mut scores, &[0, 0, 1], &Extent { prompt: 2, limit: 9, ends: Vec::new(), source: None });
        assert_eq!(scores, [2.0, -2.0, 3.0]);
    }

    #[test]
    fn presence_and_frequency_count_only_what_has_followed_the_prompt() {
        let bias = BTreeMap::from([(3, 7.0)]);
        let (rules, mut scores) =
            (Rules { presence_penalty: 1.0, frequency_penalty: 0.25, bias, ..Rules::default() }, [0.0; 4]);
        rules.apply(&mut scores, &[0, 1, 2, 1], &Extent { prompt: 1, limit: 9, ends: Vec::new(), source: None });
        assert_eq!(scores, [0.0, -1.5, -1.25, 7.0]);
    }
}
