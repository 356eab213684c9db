//! Constants as `dense` literals that keep every bit.

use einloom_core::{Array, DType, Scalar};

use crate::error::Result;
use crate::names::{joined, tensor};
use crate::syntax;

/// Up to this many elements are written as numbers that a person can read; more go in hexadecimal.
const MAX_READABLE: usize = 100;

pub(super) fn dense(array: &Array) -> Result<String> {
    let literal = match array.as_splat() {
        Some(value) => element(value),
        None if array.shape().contains(&0) => String::new(),
        // MLIR's versions disagree on how bools are packed in hexadecimal.
        None if array.shape().numel() <= MAX_READABLE || array.dtype() == DType::Bool => nested_lists(array),
        None => hexadecimal(array.to_contiguous()?.contiguous_bytes()?.expect("the array was just made contiguous")),
    };
    Ok(format!("dense<{literal}> : {}", tensor(array.ty())))
}

fn nested_lists(array: &Array) -> String {
    let mut items: Vec<String> = array.elements().map(element).collect();
    for &extent in array.shape().iter().rev() {
        items = items.chunks(extent).map(|list| format!("[{}]", joined(list))).collect();
    }
    items.concat()
}

fn hexadecimal(bytes: &[u8]) -> String {
    let digit = |nibble: u8| char::from(b"0123456789ABCDEF"[usize::from(nibble)]);
    let mut text = String::with_capacity(2 * bytes.len() + 4);
    text.push_str("\"0x");
    text.extend(bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 0xf)]));
    text + "\""
}

fn element(value: Scalar) -> String {
    let (dtype, part) = (value.dtype(), value.dtype().real());
    if dtype.is_complex() {
        let [real, imaginary] = [0, 8 * part.size()].map(|shift| Scalar::from_bits(part, value.bits() >> shift));
        return format!("({}, {})", element(real), element(imaginary));
    }
    let decimal = value.to_string();
    if !dtype.is_float() {
        return decimal;
    }
    // MLIR needs a point in a decimal, has no word for NaN or infinity, and rounds by way of f64.
    let decimal = if decimal.contains('.') { decimal } else { decimal.replace('e', ".0e") };
    let survives = value.to_f64().is_finite() && syntax::number(&decimal, dtype) == Some(value);
    if survives { decimal } else { format!("0x{:01$X}", value.bits(), 2 * dtype.size()) }
}
