//! Errors that point at their place in a spec.

use std::fmt::Display;
use std::ops::Range;

use einloom_graph::TypeError;

use crate::{Error, ErrorKind};

/// Some bytes of a spec.
pub(super) type Span = Range<usize>;

pub(super) type Fallible<T> = Result<T, Fault>;

pub(super) struct Fault {
    message: String,
    at: Option<Span>,
}

impl Fault {
    pub(super) fn new(at: &Span, message: impl Display) -> Fault {
        Fault { message: message.to_string(), at: Some(at.clone()) }
    }

    /// A fault that lies in no one place.
    pub(super) fn general(message: impl Display) -> Fault {
        Fault { message: message.to_string(), at: None }
    }

    /// The message, and under it the spec with the place marked.
    pub(super) fn shown_in(self, spec: &str) -> Error {
        let Some(at) = self.at else { return Error::new(ErrorKind::Type, self.message) };
        let indent = " ".repeat(spec[..at.start].chars().count());
        let marks = "^".repeat(spec[at].chars().count().max(1));
        let line = spec.replace(char::is_control, " ");
        Error::new(ErrorKind::Type, format_args!("{}\n  {line}\n  {indent}{marks}", self.message))
    }
}

/// Once a spec is bound, a primitive can object only to the size or the rank of its result.
impl From<TypeError> for Fault {
    fn from(error: TypeError) -> Fault {
        Fault::general(error.rule)
    }
}

/// Returns a fault at a place unless a condition holds.
macro_rules! ensure {
    ($holds:expr, $at:expr, $($message:tt)*) => {{
        let holds: bool = $holds;
        if !holds {
            return Err($crate::ops::einsum::fault::Fault::new($at, format_args!($($message)*)));
        }
    }};
}
pub(super) use ensure;
