//! Failures on their way to becoming Python exceptions.

use std::any::Any;
use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};

use einloom::ErrorKind;
use pyo3::exceptions::{
    PyBufferError, PyFloatingPointError, PyIndexError, PyKeyboardInterrupt, PyMemoryError, PyOSError, PyOverflowError,
    PyRuntimeError, PyTypeError, PyValueError,
};
use pyo3::prelude::*;

use crate::wording;

pub type Outcome<T> = Result<T, Failure>;

/// A class of exception.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Class {
    Buffer,
    FloatingPoint,
    Index,
    Interrupt,
    Memory,
    Os,
    Overflow,
    Runtime,
    Type,
    Value,
}

#[derive(Debug)]
pub enum Failure {
    /// What Python code raised, which passes through as it is.
    Raised(PyErr),
    /// An exception that is yet to be made, and so needs no GIL.
    Fault(Class, String),
    /// The same, whose message starts with the library's name for the op that was misused.
    Misuse(Class, String),
}

impl Class {
    pub fn saying(self, message: impl Display) -> Failure {
        Failure::Fault(self, message.to_string())
    }

    /// Runs `work`, in which an op's misuse is of this class, unless it is an index that is out of range.
    pub fn on_misuse<T>(self, work: impl FnOnce() -> T) -> Outcome<T> {
        let class = |error: &einloom::Error| if error.kind() == ErrorKind::Index { Class::Index } else { self };
        einloom::catch_misuse(work).map_err(|error| class(&error).blaming(&error))
    }

    pub fn quoting(self, error: &einloom::Error) -> Failure {
        self.saying(message(error))
    }

    /// As [`quoting`](Self::quoting), for the misuse of an op.
    pub fn blaming(self, error: &einloom::Error) -> Failure {
        Failure::Misuse(self, message(error))
    }
}

/// The line that an error names is one of this module's, which tells Python's user nothing.
fn message(error: &einloom::Error) -> String {
    let text = error.to_string();
    let text = text.split("\n  at ").next().unwrap_or_default();
    // What is said of a file or a setting is in its own words.
    let is_foreign = matches!(error.kind(), ErrorKind::Format | ErrorKind::Io | ErrorKind::Settings);
    if is_foreign { text.into() } else { wording::in_python(text) }
}

impl Failure {
    /// This failure, with `subject` at the start of its message.
    pub fn about(self, subject: impl Display) -> Failure {
        match self {
            Failure::Fault(class, message) | Failure::Misuse(class, message) => {
                class.saying(format_args!("{subject} {message}"))
            }
            raised => raised,
        }
    }

    /// This failure of `op`, under the name of what the user called, rather than of a part of that.
    pub fn of_op(self, op: &str) -> Failure {
        let (class, rule) = match &self {
            Failure::Misuse(class, message) => (class, message.split_once(": ").map(|(_, rule)| rule)),
            Failure::Fault(class, message) => {
                (class, message.strip_prefix(op).and_then(|rest| rest.strip_prefix(": ")))
            }
            Failure::Raised(_) => return self,
        };
        rule.map(|rule| class.saying(format_args!("{}: {rule}", wording::op_name(op)))).unwrap_or(self)
    }

    /// Leaves a closure that the library has called and that cannot return a failure, for [`caught`] to return it.
    pub fn unwind(self) -> ! {
        panic::resume_unwind(Box::new(self))
    }
}

/// Runs `work`, and turns whatever unwinds from it into a failure.
pub fn caught<T>(work: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    panic::catch_unwind(AssertUnwindSafe(|| Class::Value.on_misuse(work)?))
        .unwrap_or_else(|payload| Err(unwound(payload)))
}

fn unwound(payload: Box<dyn Any + Send>) -> Failure {
    payload.downcast().map_or_else(
        |bug| {
            let message = bug.downcast_ref::<String>().map(String::as_str).or(bug.downcast_ref().copied());
            Class::Runtime.saying(format_args!("internal error in einloom: {}", message.unwrap_or("no cause is known")))
        },
        |failure| *failure,
    )
}

impl From<einloom::Error> for Failure {
    fn from(error: einloom::Error) -> Failure {
        let class = match error.kind() {
            ErrorKind::Type | ErrorKind::Trace => Class::Type,
            ErrorKind::Misuse | ErrorKind::Format | ErrorKind::Settings => Class::Value,
            ErrorKind::Index => Class::Index,
            ErrorKind::Memory => Class::Memory,
            ErrorKind::Io => Class::Os,
            ErrorKind::Check => Class::FloatingPoint,
            ErrorKind::Interrupted => Class::Interrupt,
            _ => Class::Runtime,
        };
        class.quoting(&error)
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Failure {
        Failure::Raised(error)
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> PyErr {
        match failure {
            Failure::Raised(error) => error,
            Failure::Fault(class, message) | Failure::Misuse(class, message) => match class {
                Class::Buffer => PyBufferError::new_err(message),
                Class::FloatingPoint => PyFloatingPointError::new_err(message),
                Class::Index => PyIndexError::new_err(message),
                Class::Interrupt => PyKeyboardInterrupt::new_err(message),
                Class::Memory => PyMemoryError::new_err(message),
                Class::Os => PyOSError::new_err(message),
                Class::Overflow => PyOverflowError::new_err(message),
                Class::Runtime => PyRuntimeError::new_err(message),
                Class::Type => PyTypeError::new_err(message),
                Class::Value => PyValueError::new_err(message),
            },
        }
    }
}
