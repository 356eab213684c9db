//! Reads a sheet's columns as numbers, with the decimal mark that the file bears out.

use serde::{Deserialize, Serialize};

use super::missing::is_missing;
use super::numbers::{Amount, DecimalMark};
use super::sheet::Sheet;
use super::survey::Survey;
use crate::Result;
use crate::data::messages::quoted;
use crate::data::scaling::is_usable;

/// Beside these, a comma parts thousands.
const POINT_CURRENCIES: [&str; 6] = ["$", "US$", "£", "¥", "₹", "Rs"];

/// If so many numbers have three digits after the mark, and none has one or two, they are hardly fractions.
const MANY_THOUSANDS: usize = 20;

/// How a sheet writes its numbers.
pub struct Notation<'a> {
    pub sheet: &'a Sheet<'a>,
    pub surveys: Vec<Survey<'a>>,
    /// What the user says, which overrules the cells.
    stated: Option<DecimalMark>,
    /// The mark for columns whose own cells do not tell.
    pub usual: Option<DecimalMark>,
    /// The file that was trained on, if this is another.
    trained: Option<Habits>,
}

/// How a file wrote its rows.
#[derive(Clone, Copy)]
pub struct Habits {
    pub separator: char,
    pub decimal_mark: Option<DecimalMark>,
}

impl Habits {
    /// The decimal mark that the file showed, or else the one that goes with its separator.
    fn convention(self) -> DecimalMark {
        self.decimal_mark.unwrap_or(DecimalMark::customary(self.separator))
    }
}

/// What sets one column's numbers apart from the others of its file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spelling {
    pub unit: Option<String>,
    /// Words that stand in place of a number.
    pub markers: Vec<String>,
    pub decimal_mark: Option<DecimalMark>,
}

impl Spelling {
    pub fn is_plain(&self) -> bool {
        *self == Spelling::default()
    }

    fn admits(&self, amount: Amount<'_>) -> bool {
        self.unit.as_ref().map_or_else(|| amount.is_plain(), |unit| amount.unit.is_empty() || amount.unit == unit)
    }
}

impl<'a> Notation<'a> {
    /// The habits of the file that was `trained` on count only where nothing in this one tells the mark.
    pub fn of(sheet: &'a Sheet<'a>, stated: Option<DecimalMark>, trained: Option<Habits>) -> Notation<'a> {
        let surveys = Vec::from_iter(sheet.columns.iter().map(|cells| Survey::of(cells.iter())));
        let habit = trained.filter(|trained| trained.separator == sheet.separator).and_then(|like| like.decimal_mark);
        let numeric = surveys.iter().filter(|survey| survey.is_numeric() && !survey.are_names());
        let mut marks = numeric.filter_map(Survey::mark);
        let shown = marks.next().map_or(habit, |first| marks.all(|mark| mark == first).then_some(first));
        Notation { sheet, stated, usual: stated.or(shown), surveys, trained }
    }

    /// What the cells of a column show of its spelling.
    pub fn spelling(&self, column: usize) -> Result<Spelling> {
        let (survey, mark) = (&self.surveys[column], self.mark(column, None)?);
        let has_marks = survey.mark().is_some() || survey.ambiguous > 0;
        let is_unusual = mark != self.usual.unwrap_or(DecimalMark::customary(self.sheet.separator));
        Ok(Spelling {
            unit: survey.unit().map(str::to_owned),
            markers: survey.words.markers().into_iter().map(str::to_owned).collect(),
            decimal_mark: (has_marks && is_unusual).then_some(mark),
        })
    }

    /// The numbers in `rows` of a column, with `None` for markers and for those that are missing. An error for a cell
    /// that is none of these ends with `advice`.
    pub fn numbers(
        &self,
        column: usize,
        spelling: &Spelling,
        rows: &[usize],
        advice: &str,
    ) -> Result<Vec<Option<f64>>> {
        let (mark, cells) = (self.mark(column, spelling.decimal_mark)?, &self.sheet.columns[column]);
        let number = |&row: &usize| {
            let cell = cells.get(row);
            let cause = match (mark.parse(cell), &spelling.unit) {
                _ if is_missing(cell) || spelling.markers.iter().any(|marker| marker == cell) => return Ok(None),
                (Some(amount), _) if !is_usable(amount.value) => "is too large to compute with".to_owned(),
                (Some(amount), _) if spelling.admits(amount) => return Ok(Some(amount.value)),
                (Some(_), Some(unit)) => format!("is not in {} like the others: {advice}", quoted(unit)),
                _ => format!("is not a number like the others: {advice}"),
            };
            Err(self.sheet.fault(column, row, cause))
        };
        rows.iter().map(number).collect()
    }

    /// The mark of a column, which had its `own` in the file that was trained on.
    pub fn mark(&self, column: usize, own: Option<DecimalMark>) -> Result<DecimalMark> {
        let (survey, cells) = (&self.surveys[column], &self.sheet.columns[column]);
        let is_like = self.trained.is_none_or(|trained| trained.separator == self.sheet.separator);
        let customary = DecimalMark::customary(self.sheet.separator);
        if let Some(mark) = self.stated.or(survey.mark()).or(own.filter(|_| is_like)).or(self.usual) {
            return Ok(mark);
        }
        let is_ambiguous =
            |cell: &str| !is_missing(cell) && DecimalMark::Point.parse(cell) != DecimalMark::Comma.parse(cell);
        let is_foreign = |cell: &str| is_ambiguous(cell) && !digits(cell).contains(customary.symbol());
        let foreign = (survey.ambiguous > 0).then(|| cells.iter().position(is_foreign)).flatten();
        let doubtful = match (foreign, self.trained) {
            (Some(_), Some(trained)) => return Ok(own.unwrap_or(trained.convention())),
            (Some(_), None) if survey.unit().is_some_and(|unit| POINT_CURRENCIES.contains(&unit)) => {
                return Ok(DecimalMark::Point);
            }
            (None, None) if survey.ambiguous >= MANY_THOUSANDS && survey.has_hundreds => {
                cells.iter().position(is_ambiguous)
            }
            _ => foreign,
        };
        let cause = "could have a fraction or thousands: say which decimal mark the file has";
        doubtful.map_or(Ok(customary), |row| Err(self.sheet.fault(column, row, cause)))
    }
}

/// From the first digit of `cell` to the last.
fn digits(cell: &str) -> &str {
    cell.trim_matches(|character: char| !character.is_ascii_digit())
}
