//! Writes each input's likeliest labels: as rows of CSV as they come, or at the end as one object of JSON.

use std::io::Write;
use std::num::NonZero;
use std::path::Path;

use anyhow::Result;
use einloom::Tensor;
use serde_json::json;

use crate::pretrained::results::{List, Table, as_text, write_json};

pub struct Report<'a> {
    labels: &'a [String],
    top: NonZero<usize>,
    form: Form<'a>,
}

enum Form<'a> {
    Table(Box<Table<'a>>),
    /// Each input's best label, its best ones with their scores, and its logits.
    Json(Box<[List; 3]>, &'a mut dyn Write),
}

impl<'a> Report<'a> {
    /// CSV, whose first column has the name `input`.
    pub fn table(input: &'a str, labels: &'a [String], top: NonZero<usize>, out: &'a mut dyn Write) -> Report<'a> {
        Report { labels, top, form: Form::Table(Table::new(&[input, "label", "probability"], out).into()) }
    }

    pub fn json(labels: &'a [String], top: NonZero<usize>, out: &'a mut dyn Write) -> Report<'a> {
        Report { labels, top, form: Form::Json([List::new(), List::new(), List::new()].into(), out) }
    }

    pub fn add(&mut self, input: &str, logits: &[f32], scores: &[f32]) -> Result<()> {
        // The logits give the order, since several scores may round to one.
        let mut classes = Vec::from_iter(0..logits.len());
        classes.sort_by(|&a, &b| logits[b].total_cmp(&logits[a]));
        let best =
            Vec::from_iter(classes.iter().take(self.top.get()).map(|&class| (&self.labels[class], scores[class])));
        match &mut self.form {
            Form::Table(table) => {
                table.extend(best.iter().map(|(label, score)| (as_text(input), as_text(label), format!("{score:.4}"))))
            }
            Form::Json(lists, _) => {
                let [firsts, tops, rows] = &mut **lists;
                firsts.push(best[0].0).and(tops.push(best)).and(rows.push(logits))
            }
        }
    }

    pub fn add_image(&mut self, path: &Path, logits: Vec<f32>, scores: impl Fn(&Tensor) -> Tensor) -> Result<()> {
        let scores = scores(&Tensor::from_slice([logits.len()], &logits)).to_vec()?;
        self.add(&path.to_string_lossy(), &logits, &scores)
    }

    pub fn finish(self, median_ms: f64) -> Result<()> {
        match self.form {
            Form::Table(table) => table.finish(),
            Form::Json(lists, out) => {
                let [firsts, tops, rows] = *lists;
                write_json(
                    [("labels", firsts), ("top", tops), ("logits", rows)],
                    &json!({ "median_ms": median_ms }),
                    out,
                )
            }
        }
    }
}
