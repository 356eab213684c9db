//! The special tokens that tell Whisper what to write.

use std::collections::BTreeMap;

use crate::generation::{Timestamps, likeliest};
use crate::source::Config;
use crate::{Error, Result};

const NO_TIMESTAMPS: &str = "no_timestamps_token_id";

pub struct Prompts {
    pub start: u32,
    pub timestamps: Timestamps,
    /// A model of English alone is told neither the language nor the task.
    choices: Option<Choices>,
}

struct Choices {
    /// By their codes.
    languages: BTreeMap<String, u32>,
    transcribe: u32,
    translate: u32,
    /// What a model was tuned to.
    own_language: Option<String>,
    translates: bool,
}

impl Prompts {
    /// Those of a model that knows so many tokens.
    pub fn read(config: &Config, vocabulary: usize) -> Result<Prompts> {
        let (end, unstamped): (u32, u32) = (config.get("eos_token_id")?, config.get(NO_TIMESTAMPS)?);
        if !(end as usize + 2..vocabulary.saturating_sub(1)).contains(&(unstamped as usize)) {
            return Err(config.invalid(NO_TIMESTAMPS, "must lie between the end token and the timestamps"));
        }
        let timestamps =
            Timestamps { end, first: unstamped + 1, latest_start: config.optional("max_initial_timestamp_index")? };
        let named: BTreeMap<String, u32> = config.or("lang_to_id", BTreeMap::new())?;
        if named.values().any(|&token| token as usize >= vocabulary) {
            return Err(config.invalid("lang_to_id", "has a token that is past the vocabulary"));
        }
        let languages = BTreeMap::from_iter(named.into_iter().map(|(name, token)| (code(&name), token)));
        let tasks: BTreeMap<String, u32> = config.or("task_to_id", BTreeMap::new())?;
        let forced: Vec<(usize, Option<u32>)> = config.or("forced_decoder_ids", Vec::new())?;
        let is_forced = |token: u32| forced.iter().any(|&(_, forced)| forced == Some(token));
        let (own_language, own_task) = (config.optional::<String>("language")?, config.optional::<String>("task")?);

        let task =
            |name| tasks.get(name).copied().ok_or_else(|| config.invalid("task_to_id", format!("lacks `{name}`")));
        let choices = match config.or("is_multilingual", !languages.is_empty())? {
            false => None,
            true if languages.is_empty() => return Err(config.invalid("lang_to_id", "is missing")),
            true => Some(Choices {
                own_language: own_language.or(languages.iter().find(|it| is_forced(*it.1)).map(|it| it.0.clone())),
                translates: own_task.map_or(is_forced(task("translate")?), |task| task == "translate"),
                transcribe: task("transcribe")?,
                translate: task("translate")?,
                languages,
            }),
        };
        Ok(Prompts { start: config.get("decoder_start_token_id")?, timestamps, choices })
    }

    /// The code of the language that is `wanted`, or else of the model's own. Without either, it must be detected.
    pub fn language(&self, wanted: Option<&str>, translate: bool) -> Result<Option<String>> {
        let Some(Choices { languages, own_language, .. }) = &self.choices else {
            let suits = !translate && wanted.is_none_or(|wanted| code(wanted) == "en");
            return if suits { Ok(Some("en".into())) } else { Err(Error::input("this model knows only English")) };
        };
        match wanted.or(own_language.as_deref()) {
            Some(name) if !languages.contains_key(&code(name)) => {
                let known = Vec::from_iter(languages.keys().map(String::as_str)).join(", ");
                let whose = if wanted.is_none() { "the model's own " } else { "" };
                Err(Error::input(format_args!("{whose}`{name}` is not the code of a language: give one of {known}")))
            }
            name => Ok(name.map(code)),
        }
    }

    /// The likeliest language, by the logits after the start.
    pub fn detect(&self, logits: &[f32]) -> Result<String> {
        let languages = Vec::from_iter(self.choices.iter().flat_map(|choices| &choices.languages));
        let (best, _) = likeliest(&Vec::from_iter(languages.iter().map(|(_, token)| logits[**token as usize])))?;
        Ok(languages[best as usize].0.clone())
    }

    /// The token that follows the start where nobody speaks.
    pub fn no_speech(&self) -> u32 {
        self.timestamps.first - 2
    }

    pub fn tokens(&self, language: &str, translate: bool, stamped: bool) -> Vec<u32> {
        let chosen = self.choices.iter().flat_map(|choices| {
            let task = if translate || choices.translates { choices.translate } else { choices.transcribe };
            [choices.languages[language], task]
        });
        [self.start].into_iter().chain(chosen).chain((!stamped).then_some(self.timestamps.first - 1)).collect()
    }
}

/// `en`, of that or of `<|en|>`.
fn code(language: &str) -> String {
    language.trim_start_matches("<|").trim_end_matches("|>").to_lowercase()
}
