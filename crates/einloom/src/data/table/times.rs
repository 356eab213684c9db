//! A column of dates or times, as a point on a line and a place in each of the calendar's cycles.

use std::f64::consts::TAU;

use chrono::{Datelike, Timelike};
use serde::{Deserialize, Serialize};

use super::dates::{DateOrder, Moment, is_moment};
use super::missing::is_missing;
use super::records::SAMPLE;
use super::sheet::{Cells, Sheet};
use super::survey::{Tally, are_slips};
use crate::data::scaling::Scaling;
use crate::{Error, Result};

const DAY: f64 = 86_400.0;

/// How the moments in a column become features.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Times {
    /// For dates that do not show their order.
    pub order: Option<DateOrder>,
    /// Of the seconds since 1970, or since midnight if there are no dates.
    pub scaling: Scaling,
    pub cycles: Vec<Cycle>,
    pub flags_missing: bool,
    /// Words that stand in place of a moment.
    pub markers: Vec<String>,
}

/// The day of the week is one-hot. The others are a sine and a cosine, so that their ends meet.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cycle {
    Day,
    Week,
    Month,
    Year,
}

impl Cycle {
    fn features(self) -> usize {
        if self == Cycle::Week { 7 } else { 2 }
    }

    fn write(self, moment: Moment, features: &mut [f32]) {
        let date = moment.date.unwrap_or_default();
        let turn = match self {
            Cycle::Day => f64::from(moment.time.num_seconds_from_midnight()) / DAY,
            Cycle::Week => {
                features[date.weekday().num_days_from_monday() as usize] = 1.0;
                return;
            }
            Cycle::Month => f64::from(date.day0()) / f64::from(date.num_days_in_month()),
            Cycle::Year => f64::from(date.ordinal0()) / if date.leap_year() { 366.0 } else { 365.0 },
        };
        features[..2].copy_from_slice(&[(TAU * turn).sin() as f32, (TAU * turn).cos() as f32]);
    }
}

impl Times {
    /// The encoding of a column, if it holds moments, fitted on the rows at `train`. An error ends with `advice`.
    pub fn fit(
        sheet: &Sheet<'_>,
        column: usize,
        train: &[usize],
        stated: Option<DateOrder>,
        advice: &str,
    ) -> Result<Option<Times>> {
        let cells = &sheet.columns[column];
        let has_digits = |cell: &&str| cell.contains(|digit: char| digit.is_ascii_digit());
        if !cells.iter().filter(has_digits).take(SAMPLE).any(is_moment) {
            return Ok(None);
        }
        let survey = Survey::of(cells);
        if !are_slips(survey.words.slips(), survey.moments) {
            return Ok(None);
        }
        let order = stated.or(survey.order());
        if let (None, Some(row)) = (order, survey.ambiguous) {
            return Err(sheet.fault(column, row, "could be either of two dates: say which date order the file has"));
        }
        let markers = Vec::from_iter(survey.words.markers().into_iter().map(str::to_owned));
        let mut times = Times { order, scaling: Scaling::fit([]), cycles: Vec::new(), flags_missing: false, markers };
        let all = times.moments(sheet, column, order, &Vec::from_iter(0..sheet.lines.len()), advice)?;
        let known = Vec::from_iter(train.iter().filter_map(|&row| all[row]));
        let varies = |part: fn(&Moment) -> Option<u32>| known.iter().any(|moment| part(moment) != part(&known[0]));
        let has_days = varies(|moment| Some(moment.date?.day()));
        let cycles = [
            (Cycle::Day, varies(|moment| Some(moment.time.num_seconds_from_midnight()))),
            (Cycle::Week, has_days),
            (Cycle::Month, has_days),
            (Cycle::Year, all.iter().flatten().any(|moment| moment.date.is_some())),
        ];
        times.cycles = cycles.into_iter().filter_map(|(cycle, is_used)| is_used.then_some(cycle)).collect();
        times.scaling = Scaling::fit(known.iter().copied().map(seconds));
        times.flags_missing = train.iter().any(|&row| is_missing(cells.get(row)));
        Ok(Some(times))
    }

    /// Those of the line, and then those of the cycles.
    pub fn features(&self) -> usize {
        1 + self.cycles.iter().map(|cycle| cycle.features()).sum::<usize>()
    }

    /// The moments in `rows` of a column, with `None` for markers and for those that are missing.
    pub fn read(
        &self,
        sheet: &Sheet<'_>,
        column: usize,
        rows: &[usize],
        stated: Option<DateOrder>,
        advice: &str,
    ) -> Result<Vec<Option<Moment>>> {
        let survey = Survey::of(&sheet.columns[column]);
        let order = stated.or(survey.order()).or(self.order);
        if let (None, Some(row)) = (order, survey.ambiguous) {
            return Err(sheet.fault(column, row, "could be either of two dates: write it as in 2024-12-31"));
        }
        let moments = self.moments(sheet, column, order, rows, advice)?;
        let is_unlike = |moment: Moment| moment.date.is_some() != self.cycles.contains(&Cycle::Year);
        match moments.iter().position(|moment| moment.is_some_and(is_unlike)) {
            Some(index) => Err(Times::fault(sheet, column, rows[index], advice)),
            None => Ok(moments),
        }
    }

    pub fn write(&self, moment: Moment, features: &mut [f32]) {
        features[0] = self.scaling.apply(seconds(moment));
        let mut start = 1;
        for cycle in &self.cycles {
            cycle.write(moment, &mut features[start..]);
            start += cycle.features();
        }
    }

    fn moments(
        &self,
        sheet: &Sheet<'_>,
        column: usize,
        order: Option<DateOrder>,
        rows: &[usize],
        advice: &str,
    ) -> Result<Vec<Option<Moment>>> {
        let orders = order.as_ref().map_or(&DateOrder::ALL[..], std::slice::from_ref);
        let moment = |&row: &usize| match sheet.columns[column].get(row) {
            cell if is_missing(cell) || self.markers.iter().any(|marker| marker == cell) => Ok(None),
            cell => {
                let moment = orders.iter().find_map(|order| order.parse(cell));
                moment.map(Some).ok_or_else(|| Times::fault(sheet, column, row, advice))
            }
        };
        rows.iter().map(moment).collect()
    }

    fn fault(sheet: &Sheet<'_>, column: usize, row: usize, advice: &str) -> Error {
        sheet.fault(column, row, format_args!("is not a date or a time like the others: {advice}"))
    }
}

fn seconds(moment: Moment) -> f64 {
    let local = moment.date.unwrap_or_default().and_time(moment.time).and_utc();
    local.timestamp_micros() as f64 / 1e6 - f64::from(moment.offset)
}

/// What a column's cells show of its moments.
#[derive(Default)]
struct Survey<'a> {
    moments: usize,
    words: Tally<'a>,
    /// How many of the dates that depend on the order each order can read.
    votes: [usize; 3],
    /// The first row that two orders read differently.
    ambiguous: Option<usize>,
}

impl<'a> Survey<'a> {
    fn of(cells: &'a Cells) -> Survey<'a> {
        let mut survey = Survey::default();
        for (row, cell) in cells.iter().enumerate().filter(|(_, cell)| !is_missing(cell)) {
            let readings = DateOrder::ALL.map(|order| order.parse(cell));
            if readings == [None; 3] {
                survey.words.add(cell);
                continue;
            }
            survey.moments += 1;
            if readings == [readings[0]; 3] {
                continue;
            }
            let orders = DateOrder::ALL.into_iter().filter(|&order| readings[order as usize].is_some());
            let (customary, others): (Vec<_>, Vec<_>) = orders.partition(|order| order.is_customary(cell));
            let likely = if customary.is_empty() { others } else { customary };
            likely.iter().for_each(|&order| survey.votes[order as usize] += 1);
            if likely.iter().any(|&order| readings[order as usize] != readings[likely[0] as usize]) {
                survey.ambiguous.get_or_insert(row);
            }
        }
        survey
    }

    /// The order that reads more dates than any other.
    fn order(&self) -> Option<DateOrder> {
        let rivals = |order: DateOrder| self.votes.iter().filter(|&&votes| votes >= self.votes[order as usize]).count();
        DateOrder::ALL.into_iter().find(|&order| rivals(order) == 1)
    }
}
