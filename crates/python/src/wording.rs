//! The library's messages, under Python's names.

use einloom::DType;

use crate::dtype;

/// The library's words and advice, each with what stands for it here. They are replaced in this order.
const PHRASES: &[(&str, &str)] = &[
    ("`jit` or `grad`, so it has no value yet", "a transform, so it has no value yet"),
    ("choose between values with `select`", "choose between values with `where` or `cond`"),
    ("`mask.select(x, other)`", "`where(mask, x, other)`"),
    ("`x.at(mask).set(scalar)`", "`x.at[mask].set(number)`"),
    ("`select`", "`where`"),
    ("`cast`", "`astype`"),
    ("cast it", "convert it with `astype`"),
    ("`detach`", "`stop_gradient`"),
    ("`for_loop`", "`fori_loop`"),
    ("use `unfold`", "give a `length`"),
    ("use the result that it is given", "compute the result"),
    ("a tensor", "an array"),
    ("..=", " to "),
    ("closure", "function"),
];

/// The ops that Python applies under another name than its user wrote.
const OPS: &[(&str, &str)] = &[
    ("at_add", "at[...].add"),
    ("at_max", "at[...].max"),
    ("at_min", "at[...].min"),
    ("at_multiply", "at[...].multiply"),
    ("at_set", "at[...].set"),
    ("choice_distinct", "choice"),
    ("cholesky_upper", "cholesky"),
    ("pad_with", "pad"),
    ("pull_back", "vjp"),
    ("qr_full", "qr"),
    ("repeat_each", "repeat"),
    ("select", "where"),
    ("split_key", "split"),
    ("svd_full", "svd"),
    ("tensordot_axes", "tensordot"),
    ("value_and_grad", "grad"),
];

/// The name that users know an op by.
pub fn op_name(op: &str) -> &str {
    OPS.iter().find(|(own, _)| *own == op).map_or(op, |(_, public)| public)
}

/// A message with Python's names for functions, arrays and dtypes, and with shapes as tuples.
pub fn in_python(message: &str) -> String {
    // Further lines point into what the user wrote.
    let (message, excerpt) = message.split_at(message.find('\n').unwrap_or(message.len()));
    let message = PHRASES.iter().fold(message.to_owned(), |text, (rust, python)| text.replace(rust, python));
    let is_sign = |character: char| !character.is_alphanumeric() && character != '_';
    let (mut translated, mut is_quoted) = (String::new(), false);
    for piece in message.split_inclusive(is_sign) {
        let (word, sign) = piece.split_at(piece.trim_end_matches(is_sign).len());
        let is_lone_extent = translated.ends_with('(') && sign == ")" && word.parse::<usize>().is_ok();
        match (word, DType::ALL.iter().find(|dtype| dtype.name() == word)) {
            // What stands in quotes is the user's own.
            _ if is_quoted => translated += word,
            (_, Some(&dtype)) => translated += &dtype::name(dtype),
            ("tensor" | "tensors", _) => translated += &word.replace("tensor", "array"),
            _ if is_lone_extent => translated += &format!("{word},"),
            _ => translated += word,
        }
        translated += sign;
        is_quoted ^= sign == "\"";
    }
    translated + excerpt
}
