//! Finds the calls of tools in a reply, and lets its other text through as it comes.
//!
//! A call is a JSON object with a name and arguments. Qwen and SmolLM write it, or a list of them, between tags. Llama
//! writes it bare, as the whole reply.

use std::mem;

use serde::Deserialize;
use serde_json::{Deserializer, Map, Value};

pub const OPEN: &str = "<tool_call>";
pub const CLOSE: &str = "</tool_call>";

#[derive(Debug, Deserialize, PartialEq)]
pub struct Call {
    pub name: String,
    #[serde(alias = "parameters")]
    pub arguments: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Written {
    Several(Vec<Call>),
    One(Call),
}

pub struct Calls {
    names: Vec<String>,
    most: usize,
    /// The text that is or may become a call.
    held: String,
    /// Whether text has been let through, after which only a tag can start a call.
    has_spoken: bool,
}

impl Calls {
    /// A reader of at `most` so many calls, of the tools with these `names`.
    pub fn new(names: Vec<String>, most: usize) -> Calls {
        Calls { names, most, held: String::new(), has_spoken: false }
    }

    /// The text that is now known to be no call.
    pub fn push(&mut self, text: &str) -> String {
        self.held.push_str(text);
        if !self.has_spoken && self.held.trim_start().starts_with(['{', '[']) {
            return String::new();
        }
        let mut brackets = self.held.match_indices('<').map(|(start, _)| start);
        let tag = brackets.find(|&start| self.held[start..].starts_with(OPEN) || OPEN.starts_with(&self.held[start..]));
        // The space before a call is not part of the reply.
        let end = self.held[..tag.unwrap_or(self.held.len())].trim_end().len();
        self.has_spoken |= end > 0;
        self.held.drain(..end).collect()
    }

    /// The rest of the text, and the calls. What only looked like a call is text.
    pub fn finish(&mut self) -> (String, Vec<Call>) {
        let held = mem::take(&mut self.held);
        let (mut rest, mut text, mut calls) = (held.as_str(), String::new(), Vec::new());
        while !rest.is_empty() {
            if let Some((found, after)) = self.leading_calls(rest) {
                calls.extend(found);
                // Llama puts a semicolon between its calls.
                rest = after.trim_start_matches(|letter: char| letter == ';' || letter.is_whitespace());
            } else {
                let next = rest.match_indices(OPEN).map(|(start, _)| start).find(|&start| start > 0);
                let (prose, after) = rest.split_at(next.unwrap_or(rest.len()));
                text.push_str(prose);
                rest = after;
            }
        }
        calls.truncate(self.most);
        (text, calls)
    }

    /// The calls with which `text` starts, and what follows them.
    fn leading_calls<'t>(&self, text: &'t str) -> Option<(Vec<Call>, &'t str)> {
        let json = text.trim_start().strip_prefix(OPEN).unwrap_or(text);
        let mut values = Deserializer::from_str(json).into_iter();
        let calls = match values.next()?.ok()? {
            Written::One(call) => vec![call],
            Written::Several(calls) => calls,
        };
        let after = json[values.byte_offset()..].trim_start();
        let are_known = !calls.is_empty() && calls.iter().all(|call| self.names.contains(&call.name));
        are_known.then(|| (calls, after.strip_prefix(CLOSE).unwrap_or(after)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is let through early, what is at the end, and the names of the calls, for a reply that comes by letters.
    fn read(reply: &str) -> (String, String, String) {
        let mut reader = Calls::new(vec!["f".into(), "g".into()], 2);
        let early = reply.chars().map(|letter| reader.push(&letter.to_string())).collect();
        let (late, calls) = reader.finish();
        (early, late, calls.into_iter().map(|call| call.name).collect())
    }

    #[test]
    fn the_calls_of_each_family_are_found() {
        let (f, g) = (r#"{"name": "f", "arguments": {"a": "</tool_call>"}}"#, r#"{"name": "g", "parameters": {}}"#);
        for (reply, early, late, names) in [
            (format!("So é.\n{OPEN}\n{f}\n{CLOSE}\n{OPEN}\n{g}\n{CLOSE}"), "So é.", "", "fg"),
            (format!("{OPEN}[{g}, {f}]{CLOSE} Done."), "", "Done.", "gf"),
            (format!("{OPEN}{f}"), "", "", "f"),
            (format!(" {g}; {f}; {f}"), "", "", "gf"),
        ] {
            assert_eq!(read(&reply), (early.into(), late.into(), names.into()), "{reply}");
        }
    }

    #[test]
    fn what_only_looks_like_a_call_stays_text() {
        let unknown = r#"<tool_call>{"name": "h", "arguments": {}}</tool_call>"#;
        let quoted = r#"Write {"name": "f", "arguments": {}}"#;
        for reply in
            ["a <tool b <tool_", "[] is empty\n", r#"{"name": "f"}"#, r#"<tool_call>{"name": "f", "#, unknown, quoted]
        {
            let (early, late, names) = read(reply);
            assert_eq!((early + &late, names), (reply.into(), String::new()));
        }
    }
}
