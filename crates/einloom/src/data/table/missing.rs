//! What stands in a cell whose value is not known.

/// What programs write. None is anybody's name for a class.
const CODES: [&str; 20] = [
    "", "NaN", "nan", "-NaN", "-nan", "NaT", "<NA>", "\\N", "#N/A", "#NA", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!",
    "#NULL!", "#NAME?", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN",
];

/// What people write, in any letter case. Among names, `NA` and `None` may be names too.
const WORDS: [&str; 25] = [
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "<na>",
    "nan",
    "\\n",
    "null",
    "(null)",
    "none",
    "nil",
    "undefined",
    "unknown",
    "missing",
    "not available",
    "no data",
    "?",
    "-",
    "--",
    "---",
    "–",
    "—",
    ".",
    "..",
    "...",
];

/// Whether `cell` is a gap among names.
pub fn is_blank(cell: &str) -> bool {
    CODES.contains(&cell)
}

/// Whether `cell` is a gap among numbers or dates.
pub fn is_missing(cell: &str) -> bool {
    // Most cells are numbers, and are told at once.
    !cell.ends_with(|last: char| last.is_ascii_digit())
        && (is_blank(cell) || WORDS.iter().any(|word| cell.eq_ignore_ascii_case(word)))
}
