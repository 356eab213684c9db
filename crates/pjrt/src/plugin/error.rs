//! Errors, which the host reads through calls or, in later versions, through a table at their start.

use std::ffi::c_int;
use std::fmt::Display;
use std::ptr::null;

use einloom::ErrorKind;
use einloom_core::AllocationError;

use super::abi::{Ignored, List, Out, Text, calls};
use crate::host;

pub type Result<T> = std::result::Result<T, Error>;

/// What every call returns. Null is success.
pub type Status = Option<Box<Error>>;

#[derive(Clone, Copy, PartialEq)]
#[repr(C)]
pub enum Code {
    Cancelled = 1,
    InvalidArgument = 3,
    ResourceExhausted = 8,
    Unimplemented = 12,
    Internal = 13,
}

#[derive(Clone)]
#[repr(C)]
pub struct Error {
    methods: &'static Methods,
    pub code: Code,
    message: String,
}

impl Code {
    pub fn saying(self, message: impl Display) -> Error {
        Error { methods: &METHODS, code: self, message: format!("einloom: {message}") }
    }
}

/// Returns an error of an invalid argument unless the condition holds.
macro_rules! require {
    ($holds:expr, $($cause:tt)*) => {
        if !$holds {
            return Err(super::error::Code::InvalidArgument.saying(format_args!($($cause)*)));
        }
    };
}

pub(super) use require;

pub fn status(work: impl FnOnce() -> Result<()>) -> Status {
    host::caught(work).unwrap_or_else(|panic| Err(panic.into())).err().map(Box::new)
}

impl From<einloom::Error> for Error {
    fn from(error: einloom::Error) -> Error {
        let code = match error.kind() {
            ErrorKind::Format => Code::Unimplemented,
            ErrorKind::Interrupted => Code::Cancelled,
            ErrorKind::Memory => Code::ResourceExhausted,
            ErrorKind::Type | ErrorKind::Settings => Code::InvalidArgument,
            _ => Code::Internal,
        };
        code.saying(error)
    }
}

impl From<AllocationError> for Error {
    fn from(error: AllocationError) -> Error {
        let is_lack = !matches!(error, AllocationError::Device(_));
        if is_lack { Code::ResourceExhausted } else { Code::Internal }.saying(error)
    }
}

/// The message of a panic.
impl From<String> for Error {
    fn from(message: String) -> Error {
        Code::Internal.saying(message)
    }
}

#[repr(C)]
struct Methods {
    size: usize,
    instance_size: usize,
    extension: Ignored,
    destroy: extern "C" fn(Status),
    message: extern "C" fn(&Error, &mut Out<*const u8>, &mut Out<usize>),
    code: extern "C" fn(&Error) -> c_int,
    for_each_payload: extern "C" fn(&Error, Ignored, Ignored),
}

// SAFETY: its one pointer to data is null.
unsafe impl Sync for Methods {}

static METHODS: Methods = {
    extern "C" fn destroy(_: Status) {}
    extern "C" fn message(error: &Error, start: &mut Out<*const u8>, len: &mut Out<usize>) {
        start.set(error.message.as_ptr());
        len.set(error.message.len());
    }
    extern "C" fn code(error: &Error) -> c_int {
        error.code as c_int
    }
    extern "C" fn for_each_payload(_: &Error, _: Ignored, _: Ignored) {}
    let (size, instance_size) = (size_of::<Methods>(), size_of::<&Methods>());
    Methods { size, instance_size, extension: null(), destroy, message, code, for_each_payload }
};

calls! {
    fn Error_Destroy(error: Status) { *error = None }
    fn Error_Message(error: &'static Error, message: Out<Text>) { message.set(List::of(error.message.as_bytes())) }
    fn Error_GetCode(error: &'static Error, code: Out<Code>) { code.set(error.code) }
    fn Error_ForEachPayload() {}
}
