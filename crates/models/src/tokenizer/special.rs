//! The tokens that a tokenizer's settings name or add, wherever each version of `transformers` has kept them.

use std::collections::BTreeMap;

use serde::Deserialize;
use tokenizers::processors::bert::BertProcessing;
use tokenizers::processors::roberta::RobertaProcessing;
use tokenizers::{AddedToken, Model, ModelWrapper, Tokenizer};

use super::Class;
use crate::source::Config;
use crate::{Result, Source};

pub const OLD_NAMES: &str = "special_tokens_map.json";
pub const OLD_ADDITIONS: &str = "added_tokens.json";

#[derive(Default)]
pub struct SpecialTokens {
    /// Under the names that a template knows them by, such as `eos_token`.
    named: BTreeMap<String, Written>,
    unnamed: Vec<Written>,
    /// Additions to the vocabulary, special or not, by their numbers.
    added: BTreeMap<u32, Written>,
}

/// A token as its text alone, or with the way in which it is matched.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a token's text, or an object with that as its `content`")]
enum Written {
    Text(String),
    Whole {
        content: String,
        #[serde(default)]
        single_word: bool,
        #[serde(default)]
        lstrip: bool,
        #[serde(default)]
        rstrip: bool,
        normalized: Option<bool>,
        #[serde(default)]
        special: bool,
    },
}

impl SpecialTokens {
    pub fn read(source: &Source, settings: &Config, class: Class) -> Result<SpecialTokens> {
        let usual = class.tokens().iter().map(|&(role, text)| (format!("{role}_token"), Written::Text(text.into())));
        let mut tokens = SpecialTokens { named: usual.collect(), ..SpecialTokens::default() };
        tokens.take_from(settings)?;
        if let Some(added) = settings.optional("added_tokens_decoder")? {
            return Ok(SpecialTokens { added, ..tokens });
        }
        // Settings without that key are from before it replaced two files.
        let names = source.settings(OLD_NAMES)?;
        tokens.take_from(&names)?;
        names.refuse_unread(&[])?;
        // A published `tokenizer.json` has its additions already, so they are not worth a download.
        if let Some(path) = source.at_hand(OLD_ADDITIONS) {
            let added = Config::parse::<BTreeMap<String, u32>>(&path)?;
            tokens.added = added.into_iter().map(|(text, number)| (number, Written::Text(text))).collect();
        }
        Ok(tokens)
    }

    /// The name and the text of each token that has a name.
    pub fn named(&self) -> impl Iterator<Item = (&str, &str)> {
        self.named.iter().map(|(name, token)| (name.as_str(), token.text()))
    }

    /// Makes `tokenizer` keep each of these tokens whole.
    pub fn add_to(&self, tokenizer: &mut Tokenizer, class: Class) -> tokenizers::Result<()> {
        self.frame(tokenizer, class);
        let special = || self.named.values().chain(&self.unnamed);
        let known = tokenizer.get_added_vocabulary().get_vocab();
        let is_new = |token: &Written| !known.contains_key(token.text());
        let is_special = |token: &Written| special().any(|it| it.text() == token.text());
        let is_added = |token: &Written| self.added.values().any(|it| it.text() == token.text());

        let added = self.added.values().filter(|token| is_new(token) || matches!(token, Written::Whole { .. }));
        let others = special().filter(|token| is_new(token) && !is_added(token));
        let tokens = Vec::from_iter(added.chain(others).map(|token| token.to_added(is_special(token))));
        tokenizer.add_tokens(tokens).map(drop)
    }

    /// Gives the vocabulary of BERT or its kin the tokens for around a text, and for an unknown word, where it has them.
    fn frame(&self, tokenizer: &mut Tokenizer, class: Class) {
        let [first, last, unknown] = ["cls_token", "sep_token", "unk_token"].map(|name| {
            let text = self.named.get(name)?.text();
            Some((text.to_owned(), tokenizer.get_model().token_to_id(text)?))
        });
        match (class, tokenizer.get_model()) {
            (Class::Bert | Class::Mpnet, ModelWrapper::WordPiece(model)) => {
                if let Some((text, _)) = unknown.filter(|(text, _)| *text != model.unk_token) {
                    let mut model = model.clone();
                    model.unk_token = text;
                    tokenizer.with_model(model);
                }
            }
            (Class::Roberta, ModelWrapper::BPE(_)) => {}
            _ => return,
        }
        match first.zip(last) {
            Some((first, last)) if class == Class::Bert => {
                tokenizer.with_post_processor(Some(BertProcessing::new(last, first)))
            }
            Some((first, last)) => {
                tokenizer.with_post_processor(Some(RobertaProcessing::new(last, first).add_prefix_space(true)))
            }
            None => tokenizer,
        };
    }

    fn take_from(&mut self, config: &Config) -> Result<()> {
        for name in config.keys().filter(|key| key.ends_with("_token") && !key.starts_with("add_")) {
            match config.optional(name)? {
                Some(token) => self.named.insert(name.to_owned(), token),
                None => self.named.remove(name),
            };
        }
        for key in ["additional_special_tokens", "extra_special_tokens", "model_specific_special_tokens"] {
            match config.optional::<BTreeMap<String, Written>>(key) {
                Ok(named) => self.named.extend(named.into_iter().flatten()),
                Err(_) => self.unnamed.extend(config.get::<Vec<Written>>(key)?),
            }
        }
        Ok(())
    }
}

impl Written {
    fn text(&self) -> &str {
        let (Written::Text(text) | Written::Whole { content: text, .. }) = self;
        text
    }

    /// A token that the settings list as special is so, whatever it says itself.
    fn to_added(&self, listed: bool) -> AddedToken {
        let Written::Whole { single_word, lstrip, rstrip, normalized, special, .. } = *self else {
            return AddedToken::from(self.text(), listed);
        };
        let plain = AddedToken::from(self.text(), special || listed);
        AddedToken { single_word, lstrip, rstrip, normalized: normalized.unwrap_or(plain.normalized), ..plain }
    }
}
