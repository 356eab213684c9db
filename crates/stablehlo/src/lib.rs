//! StableHLO, as text or bytecode, to [`Program`](einloom_graph::Program) and back, and the format's self-checking programs.
//!
//! This crate is internal to `einloom` and pinned to its version: depend on `einloom` instead.
#![forbid(unsafe_code)]

mod assertion;
mod bytecode;
mod check;
mod compose;
mod error;
mod export;
mod import;
mod locate;
mod names;
mod syntax;

pub use bytecode::BYTECODE_VERSION;
pub use check::{Outcome, Refusal, check};
pub use error::{ExportError, ImportError, Place};
pub use export::export;
pub use import::{Callback, Callbacks, Imported, MAX_INLINED_SIZE, import, import_with_callbacks};
pub use syntax::MAX_NESTING;
