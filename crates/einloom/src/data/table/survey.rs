//! What a column's cells show of its numbers.

use std::collections::BTreeMap;

use super::missing::is_missing;
use super::numbers::{Amount, DecimalMark};
use super::units::is_currency;

/// So few different texts may as well be categories.
pub const FEW: usize = 10;

/// So many different numbers are quantities, whatever stands among them.
const MANY: usize = 2 * FEW + 1;

/// More endings than this are parts of names, as in seats and addresses, and no units.
const FEW_UNITS: usize = 4;

/// How many texts there are, and how often each of the first [`MANY`] different ones occurs.
#[derive(Default)]
pub struct Tally<'a> {
    pub total: usize,
    counts: BTreeMap<&'a str, usize>,
}

impl<'a> Tally<'a> {
    pub fn add(&mut self, text: &'a str) {
        self.total += 1;
        if self.counts.len() < MANY || self.counts.contains_key(text) {
            *self.counts.entry(text).or_insert(0) += 1;
        }
    }

    pub fn distinct(&self) -> usize {
        self.counts.len()
    }

    /// Of the words among numbers or dates, those that were put there on purpose, since they recur.
    pub fn markers(&self) -> Vec<&'a str> {
        let recurring = Vec::from_iter(self.counts.iter().filter(|&(_, &count)| count > 1).map(|(&word, _)| word));
        if recurring.len() <= FEW { recurring } else { Vec::new() }
    }

    /// How many of the words are no markers.
    pub fn slips(&self) -> usize {
        self.total - self.markers().iter().map(|marker| self.counts[marker]).sum::<usize>()
    }
}

/// Whether `others` are so few among `values` that they must be slips.
pub fn are_slips(others: usize, values: usize) -> bool {
    values > others && others <= (values / 10).max(1)
}

/// The cells of a column, by kind.
#[derive(Default)]
pub struct Survey<'a> {
    pub numbers: Tally<'a>,
    /// The cells that are neither numbers nor missing.
    pub words: Tally<'a>,
    units: Tally<'a>,
    /// How many numbers can be read only with a point, and only with a comma.
    votes: [usize; 2],
    /// How many numbers depend on the mark, as `1,234` does.
    pub ambiguous: usize,
    /// Whether a whole number has three digits.
    pub has_hundreds: bool,
    pub has_fractions: bool,
    /// Whether a number starts with a needless zero, as codes do.
    pub is_padded: bool,
}

impl<'a> Survey<'a> {
    pub fn of(cells: impl Iterator<Item = &'a str>) -> Survey<'a> {
        let mut survey = Survey::default();
        for cell in cells.filter(|cell| !is_missing(cell)) {
            let with_point = DecimalMark::Point.parse(cell);
            let with_comma = if cell.contains(['.', ',']) { DecimalMark::Comma.parse(cell) } else { with_point };
            let Some(Amount { value, unit }) = with_point.or(with_comma) else {
                survey.words.add(cell);
                continue;
            };
            match (with_point, with_comma) {
                (_, None) => survey.votes[0] += 1,
                (None, _) => survey.votes[1] += 1,
                _ if with_point != with_comma => survey.ambiguous += 1,
                _ => survey.has_hundreds |= (100.0..1000.0).contains(&value.abs()),
            }
            survey.numbers.add(cell);
            if !unit.is_empty() {
                survey.units.add(unit);
            }
            survey.has_fractions |= value.fract() != 0.0;
            survey.is_padded |= matches!(cell.as_bytes(), [b'0', b'0'..=b'9', ..]);
        }
        survey
    }

    /// The commonest currency, or the unit that most of the numbers have. A unit on a few is a slip, as in `1O` or `3k`.
    pub fn unit(&self) -> Option<&'a str> {
        let (&unit, &count) = self.units.counts.iter().max_by_key(|&(_, count)| count)?;
        (is_currency(unit) || 2 * count > self.numbers.total).then_some(unit)
    }

    /// How many numbers have the column's unit or none, and how many have another.
    fn by_unit(&self) -> (usize, usize) {
        let strays = self.units.total - self.unit().map_or(0, |unit| self.units.counts[unit]);
        (self.numbers.total - strays, strays)
    }

    /// Whether the numbers are a few names that end in letters, such as `1st` and `2nd`, or `2WD` and `4WD`.
    pub fn are_names(&self) -> bool {
        let is_lettered = self.unit().is_some_and(|unit| !is_currency(unit));
        let are_few = self.numbers.distinct() < MANY && 2 * self.numbers.distinct() <= self.numbers.total;
        is_lettered && (are_few || (self.numbers.distinct() <= FEW && self.by_unit().1 + self.words.total > 0))
    }

    pub fn is_mostly_numbers(&self) -> bool {
        let (numbers, strays) = self.by_unit();
        numbers > strays + self.words.total
    }

    /// Whether the column holds quantities, so that a cell which is no number and no marker is a fault.
    pub fn is_numeric(&self) -> bool {
        let (numbers, strays) = self.by_unit();
        let others = if self.is_varied() { self.words.slips() } else { self.words.total };
        are_slips(strays + others, numbers) || self.is_muddled()
    }

    /// Whether many quantities stand among other things, and would else pass for free text.
    fn is_muddled(&self) -> bool {
        let has_units = self.units.distinct() <= FEW_UNITS || self.unit().is_some_and(is_currency);
        let has_few_words = self.words.distinct() <= FEW || (self.has_fractions && self.is_mostly_numbers());
        self.numbers.distinct() == MANY && has_units && has_few_words
    }

    pub fn is_varied(&self) -> bool {
        self.numbers.distinct() > FEW
    }

    /// The mark that most of the numbers need, if any needs one.
    pub fn mark(&self) -> Option<DecimalMark> {
        let [point, comma] = self.votes;
        (point + comma > 0).then_some(if comma > point { DecimalMark::Comma } else { DecimalMark::Point })
    }
}
