//! Writes a conversation as a model was trained to see it.

use std::collections::BTreeMap;
use std::fmt::Write;

use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, Value, context};
use serde::Deserialize;

use crate::source::{Config, read_text};
use crate::{Error, ErrorKind, Result, Source};

const FILE: &str = "chat_template.jinja";
/// The template's name, in its environment and so in errors.
const NAME: &str = "chat_template";
/// The steps that a template may take, so that none hangs. Real ones take about a hundred for a message.
const FUEL: u64 = 10_000_000;
/// The special tokens that a template may name.
const TOKENS: [&str; 7] = ["bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"];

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
pub struct ChatTemplate(Environment<'static>);

/// One of several templates in a tokenizer's settings.
#[derive(Deserialize)]
struct Named {
    name: String,
    template: String,
}

impl ChatTemplate {
    /// Reads the model's `chat_template.jinja`, or else the template in its `tokenizer_config.json`.
    pub fn load(source: &Source) -> Result<ChatTemplate> {
        let settings = source.settings("tokenizer_config.json")?;
        // With a template at hand, a cached model must not need the network to learn that it has no other.
        let file = if settings.keys().any(|key| key == NAME) { source.at_hand(FILE) } else { source.find(FILE)? };
        let text = match (file, settings.get::<Vec<Named>>(NAME)) {
            (Some(path), _) => Some(read_text(&path)?),
            (None, Ok(several)) => several.into_iter().find(|it| it.name == "default").map(|it| it.template),
            (None, Err(_)) => settings.optional(NAME)?,
        };
        let absent = "it has no chat template, so it can only continue a text";
        let text = text.ok_or_else(|| source.fault(ErrorKind::Unsupported, absent))?;

        let mut environment = environment();
        for name in TOKENS {
            if let Some(token) = special_token(&settings, name)? {
                environment.add_global(name, token);
            }
        }
        // Jinja reads every line end as `\n`. The tag `generation` only marks the replies, for training.
        let text = ["{% ", "{%- "].iter().fold(text.replace("\r\n", "\n"), |text, tag| {
            text.replace(&format!("{tag}generation "), &format!("{tag}if true "))
                .replace(&format!("{tag}endgeneration "), &format!("{tag}endif "))
        });
        let parsed = environment.add_template_owned(NAME, text);
        parsed.map_err(|cause| source.fault(ErrorKind::Format, format_args!("its chat template is wrong: {cause}")))?;
        Ok(ChatTemplate(environment))
    }

    /// The text of a conversation, up to where the assistant's reply starts.
    pub fn prompt(&self, messages: &[Message]) -> Result<String> {
        self.render(messages, true)
    }

    /// The text of a conversation and no more, as for training.
    pub fn transcript(&self, messages: &[Message]) -> Result<String> {
        self.render(messages, false)
    }

    fn render(&self, messages: &[Message], add_generation_prompt: bool) -> Result<String> {
        let fields = |Message { role, content }: &Message| {
            BTreeMap::from([("role", role.clone()), ("content", content.clone())])
        };
        let messages = Value::from_iter(messages.iter().map(fields));
        let variables = context! { messages, add_generation_prompt, tools => (), documents => () };
        let text = self.0.get_template(NAME).and_then(|template| template.render(variables));
        text.map_err(|cause| Error::input(format_args!("the chat template refuses the conversation: {cause}")))
    }
}

/// Jinja as `transformers` sets it up.
fn environment() -> Environment<'static> {
    let refusal = |message: String| minijinja::Error::new(minijinja::ErrorKind::InvalidOperation, message);
    let mut environment = Environment::new();
    let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build();
    environment.set_syntax(syntax.expect("the delimiters are the usual ones"));
    environment.set_fuel(Some(FUEL));
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.add_function("raise_exception", move |message: String| Err::<Value, _>(refusal(message)));
    // Jinja's own would escape for HTML. Messages hold nothing but text.
    environment.add_filter("tojson", move |value: Value| match value.as_str() {
        Some(text) => Ok(serde_json::Value::from(text).to_string()),
        None => Err(refusal(format!("`tojson` is supported for text, not for a {}", value.kind()))),
    });
    environment.add_function("strftime_now", move |format: String| {
        let mut text = String::new();
        let written = write!(text, "{}", chrono::Local::now().format(&format));
        written.map(|()| text).map_err(|_| refusal(format!("`{format}` is not a format for times")))
    });
    environment
}

/// A token is given as its text, or as an object with that as its `content`.
fn special_token(settings: &Config, name: &str) -> Result<Option<String>> {
    match settings.section(name) {
        Ok(Some(token)) => token.optional("content"),
        _ => settings.optional(name),
    }
}
