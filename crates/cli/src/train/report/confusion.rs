//! The confusion matrix, as an HTML table.

use std::cmp::Reverse;
use std::fmt::{self, Write};

use super::Text;
use crate::train::score::Confusion;

/// A larger table cannot be read.
const MAX_CLASSES: usize = 30;

/// Writes a section with a row for each true class, and a column for each guessed one.
pub fn write(page: &mut String, confusion: &Confusion, names: &[String]) -> fmt::Result {
    let count = |truth: usize, guess: usize| confusion.get(&(truth, guess)).copied().unwrap_or(0);
    let mut totals = vec![0; names.len()];
    confusion.iter().for_each(|(&(truth, _), count)| totals[truth] += count);
    let mut shown = Vec::from_iter(0..names.len());
    shown.sort_by_key(|&class| Reverse(totals[class] - count(class, class)));
    shown.truncate(MAX_CLASSES);
    shown.sort_unstable();

    writeln!(page, "<h2>Confusion matrix</h2>")?;
    write!(page, "<p>Test examples, with a row for each true class and a column for each predicted one.")?;
    if shown.len() < names.len() {
        write!(page, " Of the {} classes, these {} have the most mistakes.", names.len(), shown.len())?;
    }
    write!(page, "</p>\n<div class=\"wide\"><table class=\"confusion\">\n<tr><td></td>")?;
    let name = |class: usize| format!("<bdi title=\"{0}\">{0}</bdi>", Text(&names[class]));
    // Short names read better upright.
    let turned = if shown.iter().any(|&class| names[class].chars().count() > 3) { " class=\"turned\"" } else { "" };
    shown.iter().try_for_each(|&guess| write!(page, "<th scope=\"col\"{turned}>{}</th>", name(guess)))?;
    writeln!(page, "<th scope=\"col\" class=\"recall\">Recall</th></tr>")?;

    for &truth in &shown {
        let share = |guess: usize| count(truth, guess) as f64 / totals[truth] as f64;
        write!(page, "<tr><th scope=\"row\">{}</th>", name(truth))?;
        for &guess in &shown {
            match count(truth, guess) {
                0 => write!(page, "<td class=\"none\">0</td>")?,
                // The root lets rare mistakes show.
                count => {
                    let kind = if guess == truth { "right" } else { "wrong" };
                    write!(page, "<td class=\"{kind}\" style=\"--depth: {:.2}\">{count}</td>", share(guess).sqrt())?;
                }
            }
        }
        let recall = if totals[truth] > 0 { format!("{:.1}%", 100.0 * share(truth)) } else { String::new() };
        writeln!(page, "<td class=\"recall\">{recall}</td></tr>")?;
    }
    writeln!(page, "</table></div>")
}
