//! What goes wrong in either direction, and where in the text.

use einloom_core::{AllocationError, ShapeError};
use einloom_graph::TypeError;

use crate::syntax::LINE_ENDS;

/// Text that cannot be imported. It displays as `file:line:column: cause`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{file}:{line}:{column}: {cause}")]
pub struct ImportError {
    /// The name that was given for the text.
    pub file: String,
    /// The line, counted from one.
    pub line: usize,
    /// The character in that line, counted from one.
    pub column: usize,
    /// What is wrong there.
    pub cause: String,
}

/// A program that StableHLO cannot express.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot export to StableHLO: {0}")]
pub struct ExportError(pub(crate) String);

pub(crate) type Result<T> = std::result::Result<T, Fault>;

/// An error on its way up to whoever knows the text.
#[derive(Debug)]
pub(crate) struct Fault {
    /// The byte at fault, once it is known.
    pub offset: Option<usize>,
    pub cause: String,
    /// Whether the text may be sound, but needs an element type that has no `DType`.
    pub lacks_dtype: bool,
}

impl Fault {
    /// Places the fault, unless something closer to it already has.
    pub fn at(mut self, offset: usize) -> Fault {
        self.offset.get_or_insert(offset);
        self
    }

    /// Turns the offset into a line and a column of `source`.
    pub fn locate(self, file: &str, source: &[u8]) -> ImportError {
        let before = String::from_utf8_lossy(&source[..self.offset.unwrap_or(0)]).replace("\r\n", "\n");
        ImportError {
            file: file.into(),
            line: before.split(LINE_ENDS).count(),
            column: 1 + before.rsplit(LINE_ENDS).next().unwrap_or_default().chars().count(),
            cause: self.cause,
        }
    }
}

macro_rules! causes {
    ($($source:ty),*) => {$(
        impl From<$source> for Fault {
            fn from(cause: $source) -> Fault {
                Fault { offset: None, cause: cause.to_string(), lacks_dtype: false }
            }
        }
    )*};
}

causes!(&str, String, TypeError, ShapeError, AllocationError);

/// A [`Fault`] with a formatted cause.
macro_rules! fault {
    ($($cause:tt)*) => { $crate::error::Fault::from(format!($($cause)*)) };
}

/// Returns a [`Fault`] unless the condition holds.
macro_rules! require {
    ($holds:expr, $($cause:tt)*) => {
        let holds: bool = $holds;
        if !holds {
            return Err($crate::error::fault!($($cause)*));
        }
    };
}

pub(crate) use {fault, require};
