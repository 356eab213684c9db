//! MLIR text to a tree of generic operations. Pretty forms are read into the same tree, and names become slots.

mod attributes;
mod cursor;
mod dense;
mod operations;
mod pretty;
mod tree;
mod types;

pub(crate) use attributes::{Attribute, Attributes};
pub(crate) use dense::number;
pub(crate) use operations::parse;
pub(crate) use tree::{Block, Function, Module, Operation, Slot};
pub(crate) use types::{TensorType, Type};

use crate::error::{Fault, Result};

/// How deep regions, tuples and attributes may nest in the text, and regions and calls together once inlined.
pub const MAX_NESTING: usize = 64;

/// Either of these ends a line, and so a comment.
pub(crate) const LINE_ENDS: [char; 2] = ['\n', '\r'];

/// The first bytes of MLIR's bytecode, which `jax.export` also embeds in what it serializes.
const BYTECODE_MAGIC: &[u8] = b"ML\xefR";

/// The text in `source`.
pub(crate) fn decode(source: &[u8]) -> Result<&str> {
    str::from_utf8(source).map_err(|error| {
        if source.windows(BYTECODE_MAGIC.len()).any(|bytes| bytes == BYTECODE_MAGIC) {
            Fault::from(
                "this is MLIR bytecode, but only text can be read: write `jax.jit(f).lower(*args).as_text()` or \
                 `exported.mlir_module()` to a file, or run `stablehlo-translate --deserialize`",
            )
        } else {
            Fault::from("this is not UTF-8 text").at(error.valid_up_to())
        }
    })
}
