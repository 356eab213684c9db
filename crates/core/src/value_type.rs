//! The type of a program's argument or result, and its MLIR text.

use std::fmt;

use crate::{ArrayLike, ArrayType, DType, ShapeError};

/// How deeply tuples may nest in text.
pub const MAX_TUPLE_DEPTH: usize = 64;

const TOKEN: &str = "!stablehlo.token";
const OPAQUE: &str = "!einloom.opaque";

/// The type of a program's argument or result.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ValueType {
    /// An array.
    Array(ArrayType),
    /// A list of values, which may be tuples themselves.
    Tuple(Vec<ValueType>),
    /// A value without data, which orders effects.
    Token,
    /// A handle that only its maker can look into.
    Opaque,
}

/// Text that is not a type.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ParseTypeError {
    /// The text breaks the grammar.
    #[error("expected {expected}, but found `{found}`")]
    Syntax {
        /// What the grammar allows here.
        expected: &'static str,
        /// The start of the remaining text.
        found: String,
    },
    /// An element type that has no [`DType`].
    #[error("the element type `{0}` is not supported")]
    UnsupportedDType(String),
    /// An extent or a rank that is not known until run time.
    #[error("dynamic shapes are not supported: every extent must be a number")]
    DynamicShape,
    /// Tuples nest past [`MAX_TUPLE_DEPTH`].
    #[error("tuples nest past the limit of {MAX_TUPLE_DEPTH}")]
    TooDeep,
    /// No array of the shape can exist.
    #[error(transparent)]
    Shape(#[from] ShapeError),
}

impl ValueType {
    /// The type of an array, or of anything like one.
    pub fn of(array: &impl ArrayLike) -> ValueType {
        ValueType::Array(array.ty().clone())
    }

    /// The array's type, if this is one.
    pub fn as_array(&self) -> Option<&ArrayType> {
        if let ValueType::Array(ty) = self { Some(ty) } else { None }
    }

    /// The MLIR text, such as `tuple<tensor<2x3xf32>, !stablehlo.token>`.
    pub fn to_mlir(&self) -> String {
        match self {
            ValueType::Array(ty) => {
                let extents: String = ty.shape.iter().map(|extent| format!("{extent}x")).collect();
                format!("tensor<{extents}{}>", ty.dtype.mlir_name())
            }
            ValueType::Tuple(parts) => format!("tuple<{}>", Vec::from_iter(parts.iter().map(Self::to_mlir)).join(", ")),
            ValueType::Token => TOKEN.into(),
            ValueType::Opaque => OPAQUE.into(),
        }
    }

    /// Reads MLIR text that holds one type and nothing else.
    pub fn from_mlir(text: &str) -> Result<ValueType, ParseTypeError> {
        let (ty, rest) = ValueType::from_mlir_prefix(text)?;
        if rest.trim().is_empty() { Ok(ty) } else { Err(expected("the end of the type", rest)) }
    }

    /// Reads the type that `text` starts with, and gives the text after it.
    #[doc(hidden)]
    pub fn from_mlir_prefix(mut text: &str) -> Result<(ValueType, &str), ParseTypeError> {
        Ok((value(&mut text, 0)?, text))
    }
}

fn value(text: &mut &str, depth: usize) -> Result<ValueType, ParseTypeError> {
    if take(text, "tensor<") {
        array(text).map(ValueType::Array)
    } else if take(text, "tuple<") {
        tuple(text, depth + 1).map(ValueType::Tuple)
    } else if take(text, TOKEN) {
        Ok(ValueType::Token)
    } else if take(text, OPAQUE) {
        Ok(ValueType::Opaque)
    } else {
        Err(expected("a type", text))
    }
}

fn tuple(text: &mut &str, depth: usize) -> Result<Vec<ValueType>, ParseTypeError> {
    if depth > MAX_TUPLE_DEPTH {
        return Err(ParseTypeError::TooDeep);
    }
    let mut parts = Vec::new();
    while !take(text, ">") {
        if !parts.is_empty() && !take(text, ",") {
            return Err(expected("`,` or `>`", text));
        }
        parts.push(value(text, depth)?);
    }
    Ok(parts)
}

fn array(text: &mut &str) -> Result<ArrayType, ParseTypeError> {
    let mut extents = Vec::new();
    while let digits = take_while(text, |next| next.is_ascii_digit())
        && !digits.is_empty()
    {
        extents.push(digits.parse().map_err(|_| expected("an extent that can be addressed", digits))?);
        if !take(text, "x") {
            return Err(expected("`x` after an extent", text));
        }
    }
    if text.starts_with(['?', '*']) {
        return Err(ParseTypeError::DynamicShape);
    }
    let ty = ArrayType::new(dtype(text)?, extents);
    ty.checked_bytes()?;
    if take(text, ">") { Ok(ty) } else { Err(expected("`>`", text)) }
}

fn dtype(text: &mut &str) -> Result<DType, ParseTypeError> {
    let in_name = |next: char| next.is_ascii_alphanumeric() || "!._".contains(next);
    let mut name = take_while(text, in_name).to_owned();
    if name.is_empty() {
        return Err(expected("an element type", text));
    }
    if name == "complex" && take(text, "<") {
        name = format!("complex<{}>", take_while(text, in_name));
        if !take(text, ">") {
            return Err(expected("`>`", text));
        }
    }
    DType::from_mlir_name(&name).ok_or(ParseTypeError::UnsupportedDType(name))
}

fn take(text: &mut &str, word: &str) -> bool {
    text.trim_start().strip_prefix(word).map(|rest| *text = rest).is_some()
}

fn take_while<'a>(text: &mut &'a str, belongs: impl Fn(char) -> bool) -> &'a str {
    let start = text.trim_start();
    *text = start.trim_start_matches(belongs);
    &start[..start.len() - text.len()]
}

fn expected(expected: &'static str, text: &str) -> ParseTypeError {
    let found = text.trim_start().chars().take_while(|&next| next != '\n').take(32).collect();
    ParseTypeError::Syntax { expected, found }
}

impl From<ArrayType> for ValueType {
    fn from(ty: ArrayType) -> ValueType {
        ValueType::Array(ty)
    }
}

impl fmt::Display for ValueType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            ValueType::Array(ty) => ty.fmt(f),
            ValueType::Tuple(parts) => write!(f, "({})", Vec::from_iter(parts.iter().map(Self::to_string)).join(", ")),
            ValueType::Token => f.write_str("token"),
            ValueType::Opaque => f.write_str("opaque"),
        }
    }
}
