//! How the importer fails. An op leaves by [`Error::raise`], as those of `Tensor` do, and its node is named on the way.

use std::fmt::Display;

use einloom::{Error, ErrorKind, Result};

/// An error in what a file holds.
pub(crate) fn malformed(cause: impl Display) -> Error {
    Error::new(ErrorKind::Format, cause)
}

/// Leaves an op whose node breaks a rule.
macro_rules! refuse {
    ($($rule:tt)*) => {
        einloom::Error::new(einloom::ErrorKind::Misuse, format_args!($($rule)*)).raise()
    };
}
pub(crate) use refuse;

/// Leaves an op unless a condition holds.
macro_rules! require {
    ($holds:expr, $($rule:tt)*) => {{
        let holds: bool = $holds;
        if !holds {
            $crate::fault::refuse!($($rule)*);
        }
    }};
}
pub(crate) use require;

/// What is done with a failure on its way out.
pub(crate) trait Outcome<T> {
    /// Puts `subject` in front of the message.
    fn about(self, subject: impl Display) -> Result<T>;

    /// Leaves the op.
    fn or_raise(self) -> T;
}

impl<T> Outcome<T> for Result<T> {
    fn about(self, subject: impl Display) -> Result<T> {
        self.map_err(|error| Error::new(error.kind(), format_args!("{subject}: {error}")))
    }

    #[track_caller]
    fn or_raise(self) -> T {
        match self {
            Ok(value) => value,
            Err(error) => error.raise(),
        }
    }
}
