//! The report: one HTML page with no scripts, which needs no other file.

mod chart;
mod confusion;

use std::fmt::{self, Display, Write};
use std::time::Duration;

use anyhow::Result;
use einloom::io::write_atomically;

use self::chart::Metric;
use super::Job;
use super::folder::{Folder, PLOT, REPORT};
use super::progress::Progress;
use super::results::Results;
use crate::ranks::is_first;

/// How often a run writes its report, and a browser loads that again. Writing one takes some milliseconds.
pub const PERIOD: Duration = Duration::from_secs(2);

/// Writes the report, and its plot of the loss as a file of its own, if this rank is the one that writes.
pub fn write(folder: &Folder, job: &Job, progress: &Progress, results: &Results) -> Result<()> {
    if !is_first(&job.world) {
        return Ok(());
    }
    let mut page = String::from(include_str!("head.html"));
    if results.are_interim {
        writeln!(page, "<meta http-equiv=\"refresh\" content=\"{}\">", PERIOD.as_secs())?;
    }
    writeln!(page, "<title>{0}</title>\n<h1>{0}</h1>\n<dl>", Text(&job.title()))?;
    for (label, text) in &results.lines {
        writeln!(page, "<dt>{label}</dt><dd>{}</dd>", Text(text))?;
    }

    let has_classes = job.data.is_discrete();
    let loss = Metric::Loss(if has_classes { "Cross-entropy" } else { "Squared error, standardised" });
    let plot = chart::draw(&progress.records, loss)?;
    writeln!(page, "</dl>\n<div class=\"charts\">\n<section><h2>Loss</h2>{plot}</section>")?;
    if has_classes {
        writeln!(page, "<section><h2>Accuracy</h2>{}</section>", chart::draw(&progress.records, Metric::Accuracy)?)?;
    }
    writeln!(page, "</div>")?;

    if let Some(names) = job.data.preparation.classes().filter(|_| !results.confusion.is_empty()) {
        confusion::write(&mut page, &results.confusion, names)?;
    }
    if let Some(sample) = &results.sample {
        writeln!(page, "<h2>Sample</h2>\n<pre>\n{}</pre>", Text(sample))?;
    }
    writeln!(page, "<h2>Flags</h2>\n<pre>{}</pre>\n</html>", Text(&job.recipe.listing()?))?;
    write_atomically(folder.file(PLOT), plot.as_bytes())?;
    Ok(write_atomically(folder.file(REPORT), page.as_bytes())?)
}

/// Text that stays text, both between tags and in a quoted attribute.
struct Text<'a>(&'a str);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            '&' => f.write_str("&amp;"),
            '<' => f.write_str("&lt;"),
            '>' => f.write_str("&gt;"),
            '"' => f.write_str("&quot;"),
            '\'' => f.write_str("&#39;"),
            _ => f.write_char(character),
        })
    }
}
