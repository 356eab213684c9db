//! Numbers as people and spreadsheets write them.

use serde::{Deserialize, Serialize};

/// What stands for a number that is not known, in any letter case.
const MISSING: [&str; 11] = ["", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "--", "\\n"];

const CURRENCIES: [char; 5] = ['$', '€', '£', '¥', '₹'];

/// What parts thousands under either decimal mark: spaces, and Swiss apostrophes.
const GROUPERS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// What starts a number's fraction. The other one may part its thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DecimalMark {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

impl DecimalMark {
    pub const ALL: [DecimalMark; 2] = [DecimalMark::Point, DecimalMark::Comma];

    pub fn symbol(self) -> char {
        if self == DecimalMark::Point { '.' } else { ',' }
    }

    /// The number in `cell`, which may have thousands, a currency's sign or a percent sign.
    pub fn parse(self, cell: &str) -> Option<f64> {
        let plain = if self == DecimalMark::Comma && cell.contains('.') { None } else { cell.parse().ok() };
        plain.or_else(|| self.parse_formatted(cell))
    }

    fn parse_formatted(self, cell: &str) -> Option<f64> {
        let (cell, divisor) = cell.strip_suffix('%').map_or((cell, 1.0), |cell| (cell, 100.0));
        let cell = cell.trim_matches(CURRENCIES).trim();
        let (cell, sign) = negated(cell).map_or((cell.trim_start_matches('+'), 1.0), |cell| (cell, -1.0));
        let cell = cell.trim_matches(CURRENCIES).trim();
        if !cell.starts_with(|first: char| first.is_ascii_digit() || first == self.symbol()) {
            return None;
        }
        let (whole, fraction) =
            cell.split_once(self.symbol()).map_or((cell, None), |(whole, rest)| (whole, Some(rest)));
        let groups =
            Vec::from_iter(whole.split(|character| matches!(character, '.' | ',') || GROUPERS.contains(&character)));
        let leads = (1..=3).contains(&groups[0].len()) && !groups[0].starts_with('0');
        if groups.len() > 1 && !(leads && groups[1..].iter().all(|group| group.len() == 3)) {
            return None;
        }
        let digits = groups.concat() + &fraction.map_or(String::new(), |fraction| format!(".{fraction}"));
        Some(sign * digits.parse::<f64>().ok()? / divisor)
    }
}

/// The rest of a negative number. Accountants put the minus last, or use brackets.
fn negated(cell: &str) -> Option<&str> {
    let bracketed = || cell.strip_prefix('(')?.strip_suffix(')');
    cell.strip_prefix(['-', '−']).or(cell.strip_suffix('-')).or_else(bracketed)
}

pub fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|missing| cell.eq_ignore_ascii_case(missing))
}

/// Whether `cell` is a number under either mark.
pub fn is_number(cell: &str) -> bool {
    !is_missing(cell) && DecimalMark::ALL.iter().any(|mark| mark.parse(cell).is_some())
}

/// What a column's cells show of its numbers.
#[derive(Default)]
pub struct Survey {
    pub numbers: usize,
    /// The cells that are neither numbers nor missing.
    pub words: usize,
    /// How many numbers can be read only with a point, and only with a comma.
    votes: [usize; 2],
    /// The first row whose number depends on the mark, as `1,234` does.
    pub ambiguous: Option<usize>,
}

impl Survey {
    pub fn of<'a>(cells: impl Iterator<Item = &'a str>) -> Survey {
        let mut survey = Survey::default();
        for (row, cell) in cells.enumerate().filter(|(_, cell)| !is_missing(cell)) {
            let with_point = DecimalMark::Point.parse(cell);
            let with_comma = if cell.contains(['.', ',']) { DecimalMark::Comma.parse(cell) } else { with_point };
            match (with_point, with_comma) {
                (None, None) => survey.words += 1,
                (Some(_), None) => survey.votes[0] += 1,
                (None, Some(_)) => survey.votes[1] += 1,
                _ if with_point != with_comma => survey.ambiguous = survey.ambiguous.or(Some(row)),
                _ => {}
            }
            survey.numbers += usize::from(with_point.or(with_comma).is_some());
        }
        survey
    }

    /// Whether this is a column of numbers, in which any words are so few that they must be slips.
    pub fn is_numeric(&self) -> bool {
        self.numbers > self.words && self.words <= (self.numbers / 10).max(1)
    }

    /// The mark that most of the numbers need, if any needs one.
    pub fn mark(&self) -> Option<DecimalMark> {
        let [point, comma] = self.votes;
        (point + comma > 0).then_some(if comma > point { DecimalMark::Comma } else { DecimalMark::Point })
    }
}
