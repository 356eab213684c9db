//! Holds a text to a grammar, by banning each token that would break it. llguidance does the parsing.

use std::fmt::{self, Display};
use std::sync::Arc;
use std::{panic, thread};

use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{ApproximateTokEnv, TokEnv, TokRxInfo, TokTrie};
use llguidance::{Matcher, ParserFactory};
use serde_json::{Value, json};

use crate::{Error, ErrorKind, Prompter, Result};

/// The space between the parts of a JSON value. Unbounded, it lets a small model write nothing else.
const JSON_SPACE: &str = r"[ \t]|\n[ \t]{0,20}";
/// The longest grammar, in bytes.
const MAX_LENGTH: usize = 256 << 10;
/// The library follows references by recursion, and a chain of them can be as long as the grammar. So it runs on a
/// stack of its own, of this much and so much more for each byte. Only what it reaches takes memory.
const STACK: (usize, usize) = (8 << 20, 2 << 10);

/// Compiles [`Grammar`]s for one model's vocabulary. Making it takes a while, so keep it.
pub struct Grammars {
    factory: ParserFactory,
}

impl Grammars {
    /// Indexes the vocabulary of this prompter's model.
    pub fn new(prompter: &Prompter) -> Result<Grammars> {
        let (tokenizer, count) = (prompter.tokenizer(), prompter.vocabulary() as u32);
        let spelling = |token| match tokenizer.bytes(token) {
            name if str::from_utf8(&name).is_ok_and(|name| tokenizer.special(name).is_some()) => special(&name),
            bytes => bytes,
        };
        // Each request has its own ends, so a token past the vocabulary stands for them.
        let spellings = Vec::from_iter((0..count).map(spelling).chain([special(b"<the end>")]));
        let trie = TokTrie::from(&TokRxInfo::new(count + 1, count), &spellings);
        let mut factory =
            ParserFactory::new_simple(&(Arc::new(ApproximateTokEnv::new(trie)) as TokEnv)).map_err(fault)?;
        factory.quiet().limits_mut().verbose_errors = false;
        Ok(Grammars { factory })
    }

    /// The JSON that fits a schema. A keyword that cannot be enforced is an error.
    pub fn json(&self, schema: &Value) -> Result<Grammar> {
        self.lark(&format!("start: {}", Grammars::json_rule(schema)?))
    }

    /// The texts of a grammar in llguidance's dialect of Lark, of at most 256 KiB.
    pub fn lark(&self, rules: &str) -> Result<Grammar> {
        if rules.len() > MAX_LENGTH {
            return Err(fault(format_args!("it has {} bytes, of at most {MAX_LENGTH}", rules.len())));
        }
        thread::scope(|scope| {
            let deep = thread::Builder::new().stack_size(STACK.0 + STACK.1 * rules.len());
            let compiling = deep.spawn_scoped(scope, || self.compile(rules));
            let compiling = compiling.map_err(|cause| Error::new(ErrorKind::Execution, cause))?;
            compiling.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
        })
    }

    fn compile(&self, rules: &str) -> Result<Grammar> {
        let mut matcher = Matcher::new(self.factory.create_parser(TopLevelGrammar::from_lark(rules.to_owned())));
        // Some faults show only at the first token.
        matcher.compute_mask_or_eos().map_err(fault)?;
        match matcher.grammar_warnings().first() {
            Some(warning) => Err(fault(warning)),
            None => Ok(Grammar { matcher, end: self.factory.tok_env().eos_token() }),
        }
    }

    /// What stands for the JSON that fits a schema, in a rule for [`lark`](Self::lark).
    pub fn json_rule(schema: &Value) -> Result<String> {
        let mut schema = schema.as_object().ok_or_else(|| fault("a JSON schema must be an object"))?.clone();
        schema.insert("x-guidance".into(), json!({ "whitespace_pattern": JSON_SPACE }));
        Ok(format!("%json {}", Value::Object(schema)))
    }
}

impl fmt::Debug for Grammars {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Grammars").finish_non_exhaustive()
    }
}

/// The texts that a [`Request`](crate::Request) may be [held to](crate::Request::held_to). [`Grammars`] makes it.
#[derive(Clone)]
pub struct Grammar {
    matcher: Matcher,
    end: u32,
}

impl Grammar {
    /// Bans what cannot come next, and the `ends` unless the text so far is whole.
    pub(super) fn restrict(&mut self, scores: &mut [f32], ends: &[u32]) -> Result<()> {
        if scores.len() != self.end as usize {
            return Err(fault("it was compiled for another model"));
        }
        let mut allowed = self.matcher.compute_mask_or_eos().map_err(fault)?;
        let may_end = allowed.is_allowed(self.end);
        ends.iter().filter(|&&end| end < self.end).for_each(|&end| allowed.set(end as usize, may_end));
        allowed.iter_unset_entries(|token| scores.get_mut(token).into_iter().for_each(|it| *it = f32::NEG_INFINITY));
        Ok(())
    }

    /// Moves past a token, and tells whether nothing can follow it.
    pub(super) fn advance(&mut self, token: u32) -> Result<bool> {
        self.matcher.consume_token(token).map_err(fault)?;
        Ok(self.matcher.is_stopped())
    }
}

impl fmt::Debug for Grammar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Grammar").finish_non_exhaustive()
    }
}

/// A spelling that no text matches.
fn special(name: &[u8]) -> Vec<u8> {
    [&[TokTrie::SPECIAL_TOKEN_MARKER], name].concat()
}

/// The library quotes the grammar after the first line.
fn fault(cause: impl Display) -> Error {
    let cause = cause.to_string();
    Error::input(format_args!("the schema or grammar cannot be followed: {}", cause.lines().next().unwrap_or_default()))
}
