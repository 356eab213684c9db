//! Dates and times of day as people and programs write them.

use std::ops::RangeInclusive;

use chrono::format::{Parsed, StrftimeItems, parse_and_remainder};
use chrono::{Month, NaiveDate, NaiveTime, Weekday};
use serde::{Deserialize, Serialize};

const CLOCKS: [&str; 4] = ["%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];

/// Words within a date that add nothing to it.
const FILLERS: [&str; 10] = ["t", "at", "of", "st", "nd", "rd", "th", "年", "月", "日"];

/// A date without a day is one only in these years, since codes look much the same.
const USUAL_YEARS: RangeInclusive<u32> = 1800..=2200;

/// How `01/02/03` is read. Dates that show their order are read alike under all three.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DateOrder {
    Dmy,
    Mdy,
    Ymd,
}

/// A date, a time of day, or both, as the clocks of the place show them.
#[derive(Clone, Copy, PartialEq)]
pub struct Moment {
    pub date: Option<NaiveDate>,
    pub time: NaiveTime,
    /// How many seconds those clocks are ahead of UTC, or zero if that is not said.
    pub offset: i32,
}

#[derive(Clone, Copy)]
enum Token {
    /// With its count of digits.
    Number(u32, usize),
    Month(u32),
    Quarter,
}

impl DateOrder {
    pub const ALL: [DateOrder; 3] = [DateOrder::Dmy, DateOrder::Mdy, DateOrder::Ymd];

    pub fn name(self) -> &'static str {
        ["dmy", "mdy", "ymd"][self as usize]
    }

    /// Whether people who use this order part the numbers as `cell` does.
    pub fn is_customary(self, cell: &str) -> bool {
        let separator = cell.chars().find(|character| "-/.".contains(*character));
        match self {
            DateOrder::Dmy => true,
            DateOrder::Mdy => separator != Some('.'),
            DateOrder::Ymd => separator == Some('-'),
        }
    }

    pub fn parse(self, cell: &str) -> Option<Moment> {
        let Some(colon) = cell.find(':') else {
            return Some(Moment { date: Some(self.date(cell)?), time: NaiveTime::MIN, offset: 0 });
        };
        // `16:9` is a ratio.
        cell.as_bytes().get(colon + 2).filter(|second| second.is_ascii_digit())?;
        let before = cell[..colon].trim_end_matches(|digit: char| digit.is_ascii_digit());
        let clock = &cell[before.len()..];
        let (time, rest) = CLOCKS.iter().find_map(|format| NaiveTime::parse_and_remainder(clock, format).ok())?;
        let (offset, after) = zone(rest);
        // C's `ctime` puts the year last.
        let date = format!("{before}{after}");
        let date = if date.is_empty() { None } else { Some(self.date(&date)?) };
        Some(Moment { date, time, offset })
    }

    fn date(self, text: &str) -> Option<NaiveDate> {
        use Token::{Month, Number, Quarter};
        let is_joined = text.contains(['-', '/', '年']);
        let (year, month, day) = match tokens(text)?[..] {
            [Number(year, 4), Number(month, ..=2) | Month(month), Number(day, ..=2)] => (year, month, day),
            [Number(day, ..=2), Month(month), Number(year, digits @ (2 | 4))]
            | [Month(month), Number(day, ..=2), Number(year, digits @ (2 | 4))] => (full(year, digits), month, day),
            // `1.2.10` is a version.
            [Number(first, a @ ..=2), Number(second, b @ ..=2), Number(year, digits @ (2 | 4))]
                if is_joined || (text.contains('.') && (digits == 4 || a + b == 4)) =>
            {
                match self {
                    DateOrder::Dmy => (full(year, digits), second, first),
                    DateOrder::Mdy => (full(year, digits), first, second),
                    DateOrder::Ymd => (a == 2 && digits == 2).then_some((full(first, a), second, year))?,
                }
            }
            [Number(year, 4), Month(month)] | [Month(month), Number(year, 4)] => (year, month, 1),
            [Number(year, 4), Number(month, ..=2)] | [Number(month, ..=2), Number(year, 4)]
                if is_joined && USUAL_YEARS.contains(&year) =>
            {
                (year, month, 1)
            }
            [Number(year, 4), Quarter, Number(quarter @ 1..=4, 1)]
            | [Quarter, Number(quarter @ 1..=4, 1), Number(year, 4)] => (year, 3 * quarter - 2, 1),
            _ => return None,
        };
        NaiveDate::from_ymd_opt(year as i32, month, day)
    }
}

/// A year of two digits is from 1969 to 2068, as in POSIX.
fn full(year: u32, digits: usize) -> u32 {
    match (digits, year) {
        (2, ..69) => 2000 + year,
        (2, _) => 1900 + year,
        _ => year,
    }
}

/// The offset of the time zone that `text` may start with, and the rest. A name such as `CET` gives none.
fn zone(text: &str) -> (i32, &str) {
    let unnamed = text.trim_start().trim_start_matches(|letter: char| letter.is_ascii_uppercase());
    let name = text[..text.len() - unnamed.len()].trim_start();
    let rest = if ["Z", "UTC"].contains(&name) || (name.len() > 2 && name.ends_with('T')) { unnamed } else { text };
    let mut parsed = Parsed::new();
    let rest = parse_and_remainder(&mut parsed, rest, StrftimeItems::new("%#z")).unwrap_or(rest);
    (parsed.offset().unwrap_or(0), rest)
}

/// The parts of a date, unless `text` holds anything else.
fn tokens(mut text: &str) -> Option<Vec<Token>> {
    let mut tokens = Vec::new();
    loop {
        text = text.trim_start_matches([' ', '\u{a0}', '-', '/', '.', ',']);
        let Some(first) = text.chars().next() else { return Some(tokens) };
        let is_alike: fn(char) -> bool = if first.is_numeric() { char::is_numeric } else { char::is_alphabetic };
        let (run, rest) = text.split_at(text.len() - text.trim_start_matches(is_alike).len());
        match &*run.to_lowercase() {
            _ if first.is_numeric() => tokens.push(Token::Number(run.parse().ok()?, run.len())),
            "q" => tokens.push(Token::Quarter),
            "sept" => tokens.push(Token::Month(9)),
            word if FILLERS.contains(&word) || word.parse::<Weekday>().is_ok() => {}
            word => tokens.push(Token::Month(word.parse::<Month>().ok()?.number_from_month())),
        }
        text = rest;
    }
}

/// Whether `cell` is a date or a time, in any order.
pub fn is_moment(cell: &str) -> bool {
    DateOrder::ALL.iter().any(|order| order.parse(cell).is_some())
}
