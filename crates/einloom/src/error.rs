//! The two ways to fail: an [`Error`] for what depends on the world, and a panic at the caller's line for misuse.

use std::any::Any;
use std::cell::Cell;
use std::fmt::{self, Display};
use std::panic::{self, AssertUnwindSafe, Location};
use std::path::Path;

use einloom_core::AllocationError;
use einloom_graph::{EvalError, TypeError};
use einloom_runtime::RuntimeError;

/// The result of what depends on outside data or resources.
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
    /// A tensor has a dtype, a shape or a layout that does not suit.
    Type,
    /// A tensor of a trace was read.
    Trace,
    /// A routine of assignments cannot be proved sound, has no name, or lacks a value.
    Routine,
    /// A setting is malformed or cannot be met.
    Settings,
    /// A program could not be compiled or run.
    Execution,
    /// There is no memory for a tensor, on the host or on a device.
    Memory,
    /// A device is missing, has failed or cannot run a program, or tensors are on different ones.
    Device,
    /// A device cannot compute in a dtype.
    DType,
    /// A program was stopped, within [`interruptible`](crate::interruptible).
    Interrupted,
    /// An op's rule was broken, within [`catch_misuse`], or a value is not [`within`](crate::Tensor::within) its range.
    Misuse,
    /// A tensor holds an index that is out of range.
    Index,
    /// The checked mode found a NaN, or an index that is out of range.
    Check,
    /// The ranks of a job disagree, another one has failed, or there is no such job as a program needs.
    Distributed,
    /// A file could not be read or written.
    Io,
    /// A file does not hold what it should.
    Format,
}

impl Error {
    /// What sort of thing failed.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// An error of a library that is built on this one.
    pub fn new(kind: ErrorKind, message: impl Display) -> Error {
        Error { kind, message: message.to_string() }
    }

    /// Fails as an op does that is misused: [`catch_misuse`] gives this error, and without it, this panics. It leaves a
    /// closure that a transform has called, and that has no way to return an error.
    #[track_caller]
    pub fn raise(self) -> ! {
        raise_if_caught(self.clone());
        panic!("{self}")
    }

    pub(crate) fn execution(cause: impl Display + 'static) -> Error {
        let any: &dyn Any = &cause;
        let runtime = any.downcast_ref();
        let evaluation = match runtime {
            Some(RuntimeError::Evaluation(error)) => Some(error),
            _ => any.downcast_ref(),
        };
        let allocation = match (evaluation, runtime) {
            (Some(EvalError::Allocation(error)), _) | (_, Some(RuntimeError::Allocation(error))) => Some(error),
            _ => any.downcast_ref(),
        };
        let kind = match (allocation, evaluation, runtime) {
            (Some(AllocationError::Device(_)), ..) | (.., Some(RuntimeError::Device(_))) => ErrorKind::Device,
            (Some(_), ..) => ErrorKind::Memory,
            (_, Some(EvalError::Index(_)), _) => ErrorKind::Index,
            (_, Some(EvalError::Domain(_)), _) => ErrorKind::Misuse,
            (_, Some(EvalError::Ranks(_)), _) => ErrorKind::Distributed,
            (.., Some(RuntimeError::LacksDType(_))) => ErrorKind::DType,
            (.., Some(RuntimeError::Interrupted)) => ErrorKind::Interrupted,
            _ => ErrorKind::Execution,
        };
        Error::new(kind, cause)
    }

    pub(crate) fn settings(cause: impl Display) -> Error {
        Error::new(ErrorKind::Settings, cause)
    }

    pub(crate) fn in_file(kind: ErrorKind, path: &Path, cause: impl Display) -> Error {
        Error::new(kind, format_args!("{}: {cause}", path.display()))
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// `unwrap`, and a `main` that returns an error, show this form, so it is the message too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} error: {}", self.kind, self.message)
    }
}

impl std::error::Error for Error {}

thread_local! {
    static HELD_LINE: Cell<Option<&'static Location<'static>>> = const { Cell::new(None) };
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work`, and gives an op's misuse on this thread as an error, with nothing printed. It is for bindings and
/// servers, whose operands come from outside. Other panics pass through, and it needs panics to unwind.
///
/// Outside transforms, it also gives at once the [error](ErrorKind::Index) of an index that is out of range, if the
/// host holds the indices already.
///
/// ```
/// # use einloom::prelude::*;
/// let refusal = einloom::catch_misuse(|| Tensor::from([1, 2]).sum(1)).unwrap_err();
/// assert_eq!(refusal.to_string(), "sum: axis 1 is out of range for (2)");
/// ```
pub fn catch_misuse<R>(work: impl FnOnce() -> R) -> Result<R> {
    let outer = IS_CATCHING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CATCHING.set(outer);
    outcome.map_err(|payload| *payload.downcast().unwrap_or_else(|other| panic::resume_unwind(other)))
}

/// Hands `error` to [`catch_misuse`], if that is running.
pub(crate) fn raise_if_caught(error: Error) {
    if IS_CATCHING.get() {
        panic::resume_unwind(Box::new(error));
    }
}

/// Makes all that an op reports name the line that called it, until this is dropped. An op needs one if it applies
/// other ops within closures, where `#[track_caller]` does not reach.
pub(crate) struct CallerLine {
    outer: Option<&'static Location<'static>>,
}

impl CallerLine {
    #[track_caller]
    pub(crate) fn hold() -> CallerLine {
        CallerLine { outer: HELD_LINE.replace(Some(CallerLine::current())) }
    }

    /// The line that is held, or else the caller's.
    #[track_caller]
    pub(crate) fn current() -> &'static Location<'static> {
        HELD_LINE.get().unwrap_or(Location::caller())
    }
}

impl Drop for CallerLine {
    fn drop(&mut self) {
        HELD_LINE.set(self.outer);
    }
}

/// Panics because the caller's use of `op` breaks `rule`.
#[cold]
#[track_caller]
pub(crate) fn misuse(op: &str, rule: impl Display) -> ! {
    misuse_at(CallerLine::current(), op, rule)
}

/// As [`misuse`], for a closure that was made at `location`.
#[cold]
#[track_caller]
pub(crate) fn misuse_at(location: &Location<'_>, op: &str, rule: impl Display) -> ! {
    raise_if_caught(Error::new(ErrorKind::Misuse, format_args!("{op}: {rule}")));
    panic!("{op}: {rule}\n  at {location}")
}

/// Panics at the caller's line unless a condition holds.
macro_rules! require {
    ($op:expr, $holds:expr, $($rule:tt)*) => {{
        let holds: bool = $holds;
        if !holds {
            $crate::error::misuse($op, format_args!($($rule)*));
        }
    }};
}
pub(crate) use require;

/// Turns a broken rule into the caller's misuse of an op.
pub(crate) trait OrMisuse<T> {
    #[track_caller]
    fn or_misuse(self, op: &str) -> T;
}

impl<T, E: Display + 'static> OrMisuse<T> for Result<T, E> {
    fn or_misuse(self, op: &str) -> T {
        match self {
            Ok(value) => value,
            // The caller knows the op that it used, not the primitive beneath.
            Err(error) => match (&error as &dyn Any).downcast_ref::<TypeError>() {
                Some(TypeError { rule, .. }) => misuse(op, rule),
                None => misuse(op, error),
            },
        }
    }
}
