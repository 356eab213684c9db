//! Writes a conversation as a model was trained to see it.

use minijinja::{Environment, Value, context};
use serde::Deserialize;

use super::jinja;
use crate::source::read_text;
use crate::{Error, ErrorKind, Result, Source, Tokenizer, tokenizer};

pub const FILE: &str = "chat_template.jinja";
/// The template's name, in its environment and so in errors.
const NAME: &str = "chat_template";

/// One turn of a conversation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    role: String,
    content: String,
}

impl Message {
    /// A message in a role that the model knows: most know `system`, `user` and `assistant`.
    pub fn new(role: impl Into<String>, content: impl Into<String>) -> Message {
        Message { role: role.into(), content: content.into() }
    }
}

/// A model's own Jinja template for conversations.
#[derive(Clone, Debug)]
pub struct ChatTemplate {
    environment: Environment<'static>,
    /// The tokenizer's `eos_token`.
    end: Option<String>,
}

/// One of several templates in a tokenizer's settings.
#[derive(Deserialize)]
struct Named {
    name: String,
    template: String,
}

impl ChatTemplate {
    /// Reads the model's `chat_template.jinja`, or else the template in its `tokenizer_config.json`.
    pub fn load(source: &Source) -> Result<ChatTemplate> {
        let tokenizer::Settings { config: settings, tokens, .. } = tokenizer::Settings::read(source)?;
        let text = match (source.find(FILE)?, settings.get::<Vec<Named>>(NAME)) {
            (Some(path), _) => Some(read_text(&path)?),
            (None, Ok(several)) => several.into_iter().find(|it| it.name == "default").map(|it| it.template),
            (None, Err(_)) => settings.optional(NAME)?,
        };
        let absent = "it has no chat template, so it can only continue a text";
        let text = text.ok_or_else(|| source.fault(ErrorKind::Unsupported, absent))?;

        let mut environment = jinja::environment();
        tokens.named().for_each(|(name, text)| environment.add_global(name.to_owned(), text));
        let parsed = environment.add_template_owned(NAME, jinja::plain(&text));
        parsed.map_err(|cause| source.fault(ErrorKind::Format, format_args!("its chat template is wrong: {cause}")))?;
        let end = tokens.named().find(|&(name, _)| name == "eos_token").map(|(_, text)| text.to_owned());
        Ok(ChatTemplate { environment, end })
    }

    /// The text of a conversation, up to where the assistant's reply starts.
    pub fn prompt(&self, messages: &[Message]) -> Result<String> {
        self.render(messages, true)
    }

    /// The text of a conversation and no more, as for training.
    pub fn transcript(&self, messages: &[Message]) -> Result<String> {
        self.render(messages, false)
    }

    /// The tokens that end a reply: the tokenizer's end, and the special token that the template writes after one.
    pub(super) fn ends(&self, tokenizer: &Tokenizer) -> impl Iterator<Item = u32> {
        const REPLY: &str = "The reply stands here.";
        // A template may refuse this conversation and yet take the caller's.
        let transcript =
            self.transcript(&[Message::new("user", "?"), Message::new("assistant", REPLY)]).unwrap_or_default();
        let closing =
            transcript.rsplit_once(REPLY).and_then(|(_, after)| tokenizer.leading_special(after.trim_start()));
        self.end.as_ref().and_then(|text| tokenizer.token(text)).into_iter().chain(closing)
    }

    fn render(&self, messages: &[Message], add_generation_prompt: bool) -> Result<String> {
        let fields = |Message { role, content }: &Message| Value::from_pairs([("role", role), ("content", content)]);
        let messages = Value::from_iter(messages.iter().map(fields));
        let variables = context! { messages, add_generation_prompt, tools => (), documents => () };
        let text = self.environment.get_template(NAME).and_then(|template| template.render(variables));
        text.map_err(|cause| Error::input(format_args!("the chat template refuses the conversation: {cause}")))
    }
}
