//! A column of free text, as the words in it that bear on the label.

use std::collections::{BTreeMap, BTreeSet};

use super::outcomes::{Outcomes, Total};
use super::sheet::Cells;
use crate::data::scaling::Scaling;

/// Each word is a feature.
const MAX_WORDS: usize = 200;

/// Fewer rows show nothing about a word.
const MIN_ROWS: usize = 5;

/// By how many standard errors a word's rows must differ from all. Chance does that for one word in two thousand, so
/// names and remarks seldom give a model noise to learn by heart.
const MIN_EVIDENCE: f64 = 3.5;

/// The words in `cell`, in lower case.
pub fn of(cell: &str) -> BTreeSet<String> {
    let words = cell.split(|character: char| !character.is_alphanumeric());
    words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
}

/// The words whose training rows have other labels than the rest, in order.
pub fn telling(cells: &Cells, outcomes: &Outcomes) -> Vec<String> {
    let mut totals = BTreeMap::new();
    for (index, &row) in outcomes.rows.iter().enumerate() {
        for word in of(cells.get(row)) {
            totals.entry(word).or_insert_with(|| Total::new(outcomes.width())).add(outcomes.vector(index));
        }
    }
    let count = outcomes.rows.len();
    let spread = |axis| Scaling::fit((0..count).filter_map(|index| outcomes.vector(index).nth(axis)));
    let spreads = Vec::from_iter((0..outcomes.width()).map(spread));
    let evidence = |total: &Total| {
        let shift = total.mean().zip(&spreads).map(|(mean, all)| all.apply(mean).abs()).fold(0.0, f32::max);
        f64::from(shift) * (total.count as f64 * count as f64 / (count - total.count) as f64).sqrt()
    };
    let recurring = totals.into_iter().filter(|(_, total)| (MIN_ROWS..count).contains(&total.count));
    let mut words = Vec::from_iter(recurring.map(|(word, total)| (evidence(&total), word)));
    words.retain(|&(evidence, _)| evidence >= MIN_EVIDENCE);
    words.sort_by(|(first, _), (second, _)| second.total_cmp(first));
    Vec::from_iter(BTreeSet::from_iter(words.into_iter().take(MAX_WORDS).map(|(_, word)| word)))
}
