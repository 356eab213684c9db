//! What a generation gives at each step.

use super::LogProbabilities;

/// A new token, and the text that it adds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Token {
    pub(super) id: u32,
    pub(super) text: String,
    pub(super) finish: Option<Finish>,
    pub(super) log_probabilities: Option<LogProbabilities>,
}

/// Why a text has no more tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finish {
    /// The model wrote its token for the end of a text or of a reply.
    End,
    /// It came to a text or a special token that the sampling stops at, or to the end of its grammar.
    Stop,
    /// It reached the sampling's limit, or filled the model's context.
    Length,
}

impl Token {
    /// Its number in the vocabulary.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// The text to show now. Part of a character, or what may be the start of a stop, waits for a later token.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Why the text ends here, if this token is its last.
    pub fn finish(&self) -> Option<Finish> {
        self.finish
    }

    /// How likely it was, if the sampling [asks for that](crate::Sampling::log_probabilities).
    pub fn log_probabilities(&self) -> Option<&LogProbabilities> {
        self.log_probabilities.as_ref()
    }
}
