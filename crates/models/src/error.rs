//! What can go wrong between a model's name and its answer.

use std::fmt::{self, Display};
use std::path::Path;

/// The result of loading or running a model.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure, with a message that names its cause.
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// What sort of thing failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// There is no such model, or it lacks a file.
    NotFound,
    /// The Hub could not be reached, or a download broke off.
    Network,
    /// A file could not be read or written.
    Io,
    /// A file does not hold what it should.
    Format,
    /// The model has an architecture or an option that is not implemented.
    Unsupported,
    /// The model cannot take this prompt, text or conversation.
    Input,
    /// A program could not be compiled or run.
    Execution,
}

impl Error {
    /// What sort of thing failed.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Error {
        Error { kind, message: message.to_string() }
    }

    pub(crate) fn input(message: impl Display) -> Error {
        Error::new(ErrorKind::Input, message)
    }

    pub(crate) fn in_file(kind: ErrorKind, path: &Path, cause: impl Display) -> Error {
        Error::new(kind, format_args!("{}: {cause}", path.display()))
    }
}

impl From<einloom::Error> for Error {
    fn from(error: einloom::Error) -> Error {
        let kind = match error.kind() {
            einloom::ErrorKind::Io => ErrorKind::Io,
            einloom::ErrorKind::Format => ErrorKind::Format,
            _ => ErrorKind::Execution,
        };
        Error::new(kind, error)
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.message.fmt(f)
    }
}

/// This is what a `main` that fails prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({:?})", self.message, self.kind)
    }
}

impl std::error::Error for Error {}
