//! Numbers as people and spreadsheets write them.

use serde::{Deserialize, Serialize};

use super::missing::is_missing;
use super::units;

/// What parts thousands under either decimal mark: spaces, and Swiss apostrophes.
const GROUPERS: [char; 6] = [' ', '\u{a0}', '\u{2009}', '\u{202f}', '\'', '’'];

/// What starts a number's fraction. The other one may part its thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DecimalMark {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

/// A number, with its currency or its unit of measure, or else an empty `unit`.
#[derive(Clone, Copy, PartialEq)]
pub struct Amount<'a> {
    pub value: f64,
    pub unit: &'a str,
}

impl Amount<'_> {
    /// Whether it could be nothing but a number, as `12A` and `1st` could.
    pub fn is_plain(&self) -> bool {
        self.unit.is_empty() || units::is_currency(self.unit)
    }
}

impl DecimalMark {
    pub const ALL: [DecimalMark; 2] = [DecimalMark::Point, DecimalMark::Comma];

    /// Semicolons part the cells where commas are taken by numbers.
    pub fn customary(separator: char) -> DecimalMark {
        if separator == ';' { DecimalMark::Comma } else { DecimalMark::Point }
    }

    pub fn symbol(self) -> char {
        if self == DecimalMark::Point { '.' } else { ',' }
    }

    /// The amount in `cell`, which may have thousands, a currency, a unit or a percent sign.
    pub fn parse(self, cell: &str) -> Option<Amount<'_>> {
        let plain = if self == DecimalMark::Comma && cell.contains('.') { None } else { cell.parse().ok() };
        plain.map(|value| Amount { value, unit: "" }).or_else(|| self.parse_formatted(cell))
    }

    fn parse_formatted(self, cell: &str) -> Option<Amount<'_>> {
        // The sign may stand outside the currency or within it.
        let outside = negated(cell);
        let (currency, rest) = units::split_currency(outside.unwrap_or(cell.trim_start_matches('+')));
        let (rest, unit) = units::split_unit(rest);
        let within = negated(rest).filter(|_| outside.is_none());
        let size = self.parse_digits(within.unwrap_or(rest.trim_start_matches('+')))?;
        let value = if outside.or(within).is_some() { -size } else { size };
        match (currency, unit) {
            ("", "%") => Some(Amount { value: value / 100.0, unit: "" }),
            (unit, "") | ("", unit) => Some(Amount { value, unit }),
            _ if units::is_currency(unit) => Some(Amount { value, unit }),
            _ => Some(Amount { value: value * units::magnitude(unit)?, unit: currency }),
        }
    }

    fn parse_digits(self, cell: &str) -> Option<f64> {
        let cell = without_dashed_cents(cell).unwrap_or(cell);
        if !cell.starts_with(|first: char| first.is_ascii_digit() || first == self.symbol()) {
            return None;
        }
        let (whole, fraction) =
            cell.split_once(self.symbol()).map_or((cell, None), |(whole, rest)| (whole, Some(rest)));
        let groups =
            Vec::from_iter(whole.split(|character| matches!(character, '.' | ',') || GROUPERS.contains(&character)));
        if let [first, middle @ .., last] = &groups[..] {
            let are_of = |len: usize| (1..=len).contains(&first.len()) && middle.iter().all(|group| group.len() == len);
            // India groups by two above the thousands.
            if first.starts_with('0') || last.len() != 3 || !(are_of(3) || (are_of(2) && whole.contains(','))) {
                return None;
            }
        }
        (groups.concat() + &fraction.map_or(String::new(), |fraction| format!(".{fraction}"))).parse().ok()
    }
}

/// The rest of a negative number. Accountants put the minus last, or use brackets.
fn negated(cell: &str) -> Option<&str> {
    let trailing = || cell.strip_suffix('-').filter(|_| without_dashed_cents(cell).is_none());
    let bracketed = || cell.strip_prefix('(')?.strip_suffix(')');
    cell.strip_prefix(['-', '−', '–']).or_else(trailing).or_else(bracketed).map(str::trim)
}

/// The rest of a price such as `1200,-`.
fn without_dashed_cents(cell: &str) -> Option<&str> {
    cell.strip_suffix(['-', '–'])?.strip_suffix(['.', ','])
}

/// The amount in `cell` under either mark.
pub fn amount(cell: &str) -> Option<Amount<'_>> {
    DecimalMark::ALL.iter().filter(|_| !is_missing(cell)).find_map(|mark| mark.parse(cell))
}

/// Whether `cell` is a number or an amount of money, under either mark.
pub fn is_number(cell: &str) -> bool {
    amount(cell).is_some_and(|amount| amount.is_plain())
}
