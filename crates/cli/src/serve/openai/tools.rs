//! The tools that a chat offers, and the grammar that makes the model call them as it must.

use einloom_models::Grammars;
use serde::Deserialize;
use serde_json::{Value, json};

use super::calls::{CLOSE, Calls, OPEN};
use crate::serve::failure::Result;
use crate::serve::fields::Fields;

/// Any text that does not start as JSON does.
const PROSE: &str = r"/\s*([^{\[\s](?s:.*))?/";

pub struct Tools {
    offered: Vec<Tool>,
    need: Need,
    parallel: bool,
}

struct Tool {
    name: String,
    description: Option<String>,
    parameters: Value,
    /// Whether its arguments must fit its schema, even where the model was free not to call it.
    strict: bool,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Need {
    None,
    Auto,
    Required,
    #[serde(skip)]
    Named(String),
}

impl Tools {
    /// Nothing, if the model is to call none.
    pub fn read(fields: &mut Fields) -> Result<Option<Tools>> {
        let offered = fields.list("tools", |tool| function(tool, Tool::read))?;
        let need = if fields.is_text("tool_choice") {
            fields.required("tool_choice")?
        } else {
            let named = fields.object("tool_choice", |choice| function(choice, |it| it.required("name")))?;
            named.map_or(Need::Auto, Need::Named)
        };
        let parallel = fields.optional("parallel_tool_calls")?.unwrap_or(true);
        match &need {
            Need::Named(name) if offered.iter().all(|tool| tool.name != *name) => {
                Err(fields.fault("tool_choice", format_args!("`tools` has no function `{name}`")))
            }
            Need::Required if offered.is_empty() => Err(fields.fault("tool_choice", "there are no `tools` to call")),
            _ => Ok((need != Need::None && !offered.is_empty()).then_some(Tools { offered, need, parallel })),
        }
    }

    /// The tools as a template takes them.
    pub fn descriptions(&self) -> impl Iterator<Item = Value> {
        self.offered.iter().map(|Tool { name, description, parameters, .. }| {
            let description = description.as_deref().unwrap_or_default();
            json!({ "type": "function", "function": { "name": name, "description": description, "parameters": parameters } })
        })
    }

    /// The rules that a reply must keep to, in Lark, unless it is free.
    pub fn grammar(&self) -> Result<Option<String>> {
        let start = match self.need {
            Need::Required | Need::Named(_) => "start: call".to_owned(),
            _ if self.offered.iter().all(|tool| !tool.strict) => return Ok(None),
            _ => format!(
                "start: call | tagged* PROSE?\n\
                 tagged: opening SPACE? call SPACE? {CLOSE:?}\n\
                 opening[lazy]: PROSE {OPEN:?}\n\
                 PROSE: {PROSE}\n\
                 SPACE: /[ \\n]/"
            ),
        };
        let callable =
            self.offered.iter().filter(|tool| !matches!(&self.need, Need::Named(name) if *name != tool.name));
        let calls =
            callable.map(|tool| tool.rule(tool.strict || self.need != Need::Auto)).collect::<Result<Vec<_>>>()?;
        Ok(Some(format!("{start}\ncall: {}", calls.join("\n    | "))))
    }

    /// What finds the calls in one reply.
    pub fn reader(&self) -> Calls {
        let names = self.offered.iter().map(|tool| tool.name.clone()).collect();
        Calls::new(names, if self.parallel { usize::MAX } else { 1 })
    }
}

impl Tool {
    fn read(fields: &mut Fields) -> Result<Tool> {
        let name: String = fields.required("name")?;
        if name.is_empty() || !name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-.".contains(letter)) {
            return Err(fields.fault("name", "it must be of letters, digits, `_`, `-` and `.`"));
        }
        let none = || json!({ "type": "object", "properties": {}, "additionalProperties": false });
        let mut parameters = fields.optional("parameters")?.map_or_else(none, Value::Object);
        if parameters.get("type").is_none() {
            parameters["type"] = "object".into();
        }
        Ok(Tool { name, description: fields.optional("description")?, parameters, strict: fields.flag("strict")? })
    }

    /// A call of this tool, with arguments that are `checked` against its schema or else any object.
    fn rule(&self, checked: bool) -> Result<String> {
        let any = json!({ "type": "object" });
        let arguments = Grammars::json_rule(if checked { &self.parameters } else { &any })?;
        let name = Value::from(format!(r#"{{"name": "{}", "#, self.name));
        Ok(format!(r#"{name} /"(arguments|parameters)": / {arguments} "}}""#))
    }
}

/// What `read` makes of the function in a tool, or in the choice of one.
fn function<T>(fields: &mut Fields, read: impl FnOnce(&mut Fields) -> Result<T>) -> Result<T> {
    fields.only("type", &["function".into()])?;
    fields.inner("function", read)
}
