//! What goes wrong in either direction, and where in the source.

use std::fmt;

use einloom_core::{AllocationError, ShapeError};
use einloom_graph::TypeError;

/// A source that cannot be imported. It displays as `file:line:column: cause`, or as `file: byte offset: cause`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct ImportError {
    /// The name that was given for the source.
    pub file: String,
    /// Where in it the fault is.
    pub place: Place,
    /// What is wrong there.
    pub cause: String,
}

/// A place in a source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// In text.
    Text {
        /// The line, counted from one.
        line: usize,
        /// The character in that line, counted from one.
        column: usize,
    },
    /// In bytecode.
    Bytecode {
        /// The byte, counted from zero.
        offset: usize,
        /// The `file:line:column` that the operation there was made from, if that is recorded.
        origin: Option<String>,
    },
}

impl fmt::Display for ImportError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ImportError { file, place, cause } = self;
        match place {
            Place::Text { line, column } => write!(f, "{file}:{line}:{column}: {cause}"),
            Place::Bytecode { offset, origin: None } => write!(f, "{file}: byte {offset}: {cause}"),
            Place::Bytecode { offset, origin: Some(origin) } => {
                write!(f, "{file}: byte {offset}: {cause}\n  at {origin}")
            }
        }
    }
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

/// The fault of using an operation that has no rule.
pub(crate) fn unsupported(name: &str) -> Fault {
    let source = if name == "sdy.manual_computation" { ", which `shard_map` makes," } else { "" };
    fault!("the operation `{name:.80}`{source} is not supported")
}
