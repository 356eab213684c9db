//! What a column is to a model, and the features that it makes of its cells.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::averages::Averages;
use super::dates::DateOrder;
use super::notation::{Notation, Spelling};
use super::times::Times;
use super::words;
use crate::Result;
use crate::data::scaling::Scaling;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Label,
    Unused,
    /// One feature, which is the mean where a cell is no number, and then flags that say what it is instead.
    Number {
        scaling: Scaling,
        flags_missing: bool,
        #[serde(default, skip_serializing_if = "Spelling::is_plain")]
        spelling: Spelling,
    },
    /// The features of a moment, and then flags as for a number.
    Times(Times),
    /// A feature for each of these, of which at most one is set.
    Categories(Vec<String>),
    /// A summary, and then the one-hot features.
    Averages(Averages),
    /// A feature for each of these, which is set if the cell has the word.
    Words(Vec<String>),
}

/// The cells of a column that had no features of their own.
#[derive(Default)]
pub struct Leftovers<'a> {
    pub has_gaps: bool,
    pub unknown: BTreeSet<&'a str>,
}

impl Role {
    pub fn features(&self) -> usize {
        match self {
            Role::Label | Role::Unused => 0,
            Role::Number { flags_missing, spelling, .. } => 1 + usize::from(*flags_missing) + spelling.markers.len(),
            Role::Times(times) => times.features() + usize::from(times.flags_missing) + times.markers.len(),
            Role::Categories(values) | Role::Words(values) => values.len(),
            Role::Averages(averages) => averages.width() + averages.commonest.len(),
        }
    }

    /// The first version of the saved form that can hold it.
    pub fn version(&self) -> u64 {
        match self {
            Role::Label | Role::Unused | Role::Categories(_) => 1,
            Role::Number { spelling, .. } if spelling.is_plain() => 1,
            _ => 2,
        }
    }

    pub fn is_sound(&self) -> bool {
        match self {
            Role::Number { scaling, .. } | Role::Times(Times { scaling, .. }) => scaling.is_sound(),
            Role::Averages(averages) => averages.is_sound(),
            _ => true,
        }
    }

    /// Writes the features of `rows` of a column at the start of each of `slots`, which are zero.
    pub fn write<'a, 's>(
        &self,
        notation: &Notation<'a>,
        column: usize,
        rows: &[usize],
        date_order: Option<DateOrder>,
        slots: impl Iterator<Item = &'s mut [f32]>,
    ) -> Result<Leftovers<'a>> {
        let (sheet, advice, mut left) = (notation.sheet, "mend it, or empty the cell", Leftovers::default());
        let slots = slots.zip(rows.iter().map(|&row| sheet.columns[column].get(row)));
        match self {
            Role::Label | Role::Unused => {}
            Role::Number { scaling, flags_missing, spelling } => {
                for ((slot, cell), number) in slots.zip(notation.numbers(column, spelling, rows, advice)?) {
                    match number {
                        Some(number) => slot[0] = scaling.apply(number),
                        None => left.flag(cell, *flags_missing, &spelling.markers, &mut slot[1..]),
                    }
                }
            }
            Role::Times(times) => {
                for ((slot, cell), moment) in slots.zip(times.read(sheet, column, rows, date_order, advice)?) {
                    match moment {
                        Some(moment) => times.write(moment, slot),
                        None => left.flag(cell, times.flags_missing, &times.markers, &mut slot[times.features()..]),
                    }
                }
            }
            Role::Categories(categories) => {
                let indices = indices(categories);
                for (slot, cell) in slots {
                    match indices.get(cell) {
                        Some(&index) => slot[index] = 1.0,
                        None => _ = left.unknown.insert(cell),
                    }
                }
            }
            Role::Averages(averages) => {
                let indices = indices(&averages.commonest);
                for (slot, cell) in slots {
                    if !averages.write(cell, slot) {
                        left.unknown.insert(cell);
                    }
                    if let Some(index) = indices.get(cell) {
                        slot[averages.width() + index] = 1.0;
                    }
                }
            }
            Role::Words(known) => {
                let indices = indices(known);
                for (slot, cell) in slots {
                    words::of(cell).iter().filter_map(|word| indices.get(&**word)).for_each(|&index| slot[index] = 1.0);
                }
            }
        }
        Ok(left)
    }
}

impl Leftovers<'_> {
    /// Sets the flag of a cell that is one of `markers`, or else is missing.
    fn flag(&mut self, cell: &str, flags_missing: bool, markers: &[String], flags: &mut [f32]) {
        self.has_gaps = true;
        match markers.iter().position(|marker| marker == cell) {
            Some(marker) => flags[usize::from(flags_missing) + marker] = 1.0,
            None if flags_missing => flags[0] = 1.0,
            None => {}
        }
    }
}

fn indices(values: &[String]) -> BTreeMap<&str, usize> {
    values.iter().map(String::as_str).zip(0..).collect()
}
