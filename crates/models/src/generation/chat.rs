//! Writes a conversation as a model was trained to see it.

use minijinja::{Environment, Value, context};
use serde::Deserialize;

use super::message::to_template;
use super::{Message, jinja};
use crate::source::read_text;
use crate::{Error, ErrorKind, Result, Source, Tokenizer, tokenizer};

pub const FILE: &str = "chat_template.jinja";
/// The template's name, in its environment and so in errors.
const NAME: &str = "chat_template";
/// The name of the template that some models keep for conversations with tools.
const FOR_TOOLS: &str = "tool_use";

/// A model's own Jinja template for conversations.
#[derive(Clone, Debug)]
pub struct ChatTemplate {
    environment: Environment<'static>,
    /// The tokenizer's `eos_token`.
    end: Option<String>,
    /// It is parsed only when it is used, so that a fault in it spoils no other conversation.
    for_tools: Option<String>,
    tools: Vec<serde_json::Value>,
    literal: bool,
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
        let (text, for_tools) = match (source.find(FILE)?, settings.get::<Vec<Named>>(NAME)) {
            (Some(path), _) => (Some(read_text(&path)?), None),
            (None, Ok(several)) => {
                let named = |name| several.iter().find(|it| it.name == name).map(|it| it.template.clone());
                (named("default"), named(FOR_TOOLS))
            }
            (None, Err(_)) => (settings.optional(NAME)?, None),
        };
        let absent = "it has no chat template, so it can only continue a text";
        let text = text.ok_or_else(|| source.fault(ErrorKind::Unsupported, absent))?;

        let mut environment = jinja::environment();
        tokens.named().for_each(|(name, text)| environment.add_global(name.to_owned(), text));
        let parsed = environment.add_template_owned(NAME, jinja::plain(&text));
        parsed.map_err(|cause| source.fault(ErrorKind::Format, format_args!("its chat template is wrong: {cause}")))?;
        let end = tokens.named().find(|&(name, _)| name == "eos_token").map(|(_, text)| text.to_owned());
        Ok(ChatTemplate { environment, end, for_tools, tools: Vec::new(), literal: false })
    }

    /// Offers the model these tools, each described as `transformers` takes it. Some templates ignore them.
    pub fn tools(self, tools: impl IntoIterator<Item = serde_json::Value>) -> ChatTemplate {
        ChatTemplate { tools: tools.into_iter().collect(), ..self }
    }

    /// Keeps what messages and tools say as text in a reply's prompt, even where it spells a special token. Otherwise,
    /// as in `transformers`, a user's text can close its own turn and open another.
    pub fn literal(self) -> ChatTemplate {
        ChatTemplate { literal: true, ..self }
    }

    /// The text of a conversation, up to where the assistant's reply starts.
    pub fn prompt(&self, messages: &[Message]) -> Result<String> {
        self.render(messages, true, &str::to_owned)
    }

    /// The text of a conversation and no more, as for training.
    pub fn transcript(&self, messages: &[Message]) -> Result<String> {
        self.render(messages, false, &str::to_owned)
    }

    /// The [`prompt`](Self::prompt), with marks in whatever must not become a special token.
    pub(super) fn marked_prompt(&self, tokenizer: &Tokenizer, messages: &[Message]) -> Result<String> {
        if self.literal {
            self.render(messages, true, &|text| tokenizer.mark_literal(text))
        } else {
            self.prompt(messages)
        }
    }

    /// The tokens of a [`marked_prompt`](Self::marked_prompt).
    pub(super) fn encode(&self, tokenizer: &Tokenizer, prompt: &str) -> Result<Vec<u32>> {
        if self.literal { tokenizer.encode_marked(prompt) } else { tokenizer.encode_bare(prompt) }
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

    fn render(
        &self,
        messages: &[Message],
        add_generation_prompt: bool,
        quote: &dyn Fn(&str) -> String,
    ) -> Result<String> {
        let messages = Value::from_iter(messages.iter().map(|message| message.to_template(quote)));
        let offered = !self.tools.is_empty();
        let tools = offered.then(|| Value::from_iter(self.tools.iter().map(|tool| to_template(tool, quote))));
        let variables = context! { messages, add_generation_prompt, tools, documents => () };
        let text = match self.for_tools.as_ref().filter(|_| offered) {
            Some(template) => self.environment.render_named_str(FOR_TOOLS, &jinja::plain(template), variables),
            None => self.environment.get_template(NAME).and_then(|template| template.render(variables)),
        };
        text.map_err(|cause| Error::input(format_args!("the chat template refuses the conversation: {cause}")))
    }
}
