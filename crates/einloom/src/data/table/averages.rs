//! A column with too many categories for a feature each: a category is described by the mean label of its rows.

use std::collections::BTreeMap;
use std::iter::once;

use serde::{Deserialize, Serialize};

use super::outcomes::{Outcomes, Total};
use super::sheet::Cells;
use crate::data::order::Permutation;

/// The features of each category.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Averages {
    /// Those that have a one-hot feature as well.
    pub commonest: Vec<String>,
    /// `1 / (1 + rows)`, which says how little is known of the category, and then the mean label of those rows.
    pub summaries: BTreeMap<String, Vec<f32>>,
}

impl Averages {
    pub fn fit<'a>(
        cells: &Cells,
        categories: impl Iterator<Item = &'a str>,
        commonest: Vec<String>,
        outcomes: &Outcomes,
    ) -> Averages {
        let totals = accumulate(cells, categories, outcomes, |_, _| {});
        let summaries = totals.iter().map(|(&category, total)| (category.to_owned(), summary(total).collect()));
        Averages { commonest, summaries: summaries.collect() }
    }

    /// The length of a summary.
    pub fn width(&self) -> usize {
        self.summaries.values().next().map_or(0, Vec::len)
    }

    pub fn is_sound(&self) -> bool {
        self.width() > 0 && self.summaries.values().all(|summary| summary.len() == self.width())
    }

    /// Writes the summary of `category`, and says whether it is known.
    pub fn write(&self, category: &str, features: &mut [f32]) -> bool {
        let summary = self.summaries.get(category);
        match summary {
            Some(summary) => features[..summary.len()].copy_from_slice(summary),
            None => features[0] = 1.0,
        }
        summary.is_some()
    }

    /// Gives each training row, in `examples`, a summary of just the rows before it in a random order. With its own label
    /// in the mean, a model would learn to trust rare categories blindly.
    pub fn hide_own_labels(&self, cells: &Cells, outcomes: &Outcomes, examples: &mut [&mut [f32]]) {
        accumulate(cells, self.summaries.keys().map(String::as_str), outcomes, |index, before| {
            let features = examples[index][..self.width()].iter_mut();
            features.zip(summary(before)).for_each(|(feature, value)| *feature = value);
        });
    }
}

/// The total of each of `categories`. `visit` sees each row's index, with its category's total so far.
fn accumulate<'a>(
    cells: &Cells,
    categories: impl Iterator<Item = &'a str>,
    outcomes: &Outcomes,
    mut visit: impl FnMut(usize, &Total),
) -> BTreeMap<&'a str, Total> {
    let mut totals = BTreeMap::from_iter(categories.map(|category| (category, Total::new(outcomes.width()))));
    let order = Permutation::new(outcomes.rows.len(), 0, 0);
    for index in (0..outcomes.rows.len()).map(|position| order.at(position)) {
        if let Some(total) = totals.get_mut(cells.get(outcomes.rows[index])) {
            visit(index, total);
            total.add(outcomes.vector(index));
        }
    }
    totals
}

fn summary(total: &Total) -> impl Iterator<Item = f32> {
    once(1.0 / (1 + total.count) as f64).chain(total.mean()).map(|value| value as f32)
}
