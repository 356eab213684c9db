//! `einloom classify`: labels images.

use std::io::{self, Write};
use std::num::NonZero;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use einloom::prelude::*;
use einloom_models::{Clip, ImageModel, ModelKind, Source, Tokenizer};
use serde_json::json;

use super::images::{Images, Stream};
use super::results::{List, Table, write_json};
use super::{Model, Repeat, read_text};

/// The flags of `einloom classify`.
#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    model: Model,
    #[command(flatten)]
    images: Images,
    /// List so many of the likeliest labels for each image
    #[arg(long, value_name = "N", default_value = "1")]
    top: NonZero<usize>,
    /// One of the labels among which a CLIP chooses. Give it twice or more
    #[arg(long = "label", value_name = "TEXT")]
    labels: Vec<String>,
    /// Take the labels from the lines of a file, or from another model. They name a classifier's classes, in order
    #[arg(long, value_name = "FILE_OR_MODEL", conflicts_with = "labels")]
    labels_from: Option<PathBuf>,
    /// The sentence that a CLIP reads for a label, which takes the place of {} [default: "This is a photo of {}."]
    #[arg(long, value_name = "TEXT")]
    template: Option<String>,
    #[command(flatten)]
    repeat: Repeat,
}

/// Runs the command, and writes its results to `out`.
pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    let source = options.model.source()?;
    let images = options.images.open(&source)?;
    let labels = options.labels_from.as_deref().map(read_labels).transpose()?;
    if ModelKind::of(&source)? == ModelKind::ImageAndText {
        options.compare(&source, images, labels.as_ref().unwrap_or(&options.labels), out)
    } else {
        options.classify(&source, images, labels.as_deref(), out)
    }
}

fn read_labels(from: &Path) -> Result<Vec<String>> {
    if from == "-" || (from.exists() && !from.is_dir()) {
        return Ok(read_text(from)?.trim_end().lines().map(str::to_owned).collect());
    }
    Source::open(from).and_then(|source| ImageModel::labels_of(&source)).context("--labels-from")
}

impl Options {
    /// Labels the images with the model's own classes, which may be given other `names`.
    fn classify(
        &self,
        source: &Source,
        images: Stream<'_>,
        names: Option<&[String]>,
        out: &mut dyn Write,
    ) -> Result<()> {
        ensure!(
            self.labels.is_empty() && self.template.is_none(),
            "--label and --template need a CLIP: other models know only the classes that they were trained on"
        );
        let own = ImageModel::labels_of(source)?;
        let labels = names.unwrap_or(&own);
        ensure!(
            labels.len() == own.len(),
            "the model has {} classes, but --labels-from has {}",
            own.len(),
            labels.len()
        );
        if labels[0] == "LABEL_0" {
            let advice = "--labels-from takes a file of names, or a model such as microsoft/resnet-50 for ImageNet's";
            writeln!(io::stderr(), "note: the model's classes have no names: {advice}")?;
        }
        let model = ImageModel::load(source)?;
        self.report(images, labels, |images| model.forward(images), |logits| model.scores(logits), out)
    }

    /// Gives each image the `labels` whose sentences a CLIP finds nearest to it.
    fn compare(&self, source: &Source, images: Stream<'_>, labels: &[String], out: &mut dyn Write) -> Result<()> {
        ensure!(labels.len() > 1, "CLIP chooses among labels: give --label twice or more, or --labels-from");
        let template = self.template.as_deref().unwrap_or("This is a photo of {}.");
        ensure!(template.contains("{}"), "--template must have {{}} where the label goes");
        let sentences = Vec::from_iter(labels.iter().map(|label| template.replace("{}", label)));
        let (tokenizer, clip) = (Tokenizer::load(source)?, Clip::load(source)?);
        let texts = clip.embed_texts(&tokenizer, &sentences)?;
        let logits = |images: &Tensor| clip.logits(&clip.image_vectors(images), &texts);
        self.report(images, labels, logits, |logits| logits.softmax(-1), out)
    }

    /// Writes each image's rows of CSV as it comes, or at the end one object of JSON.
    fn report(
        &self,
        images: Stream<'_>,
        labels: &[String],
        logits: impl Fn(&Tensor) -> Tensor,
        scores: impl Fn(&Tensor) -> Tensor,
        out: &mut dyn Write,
    ) -> Result<()> {
        let rank = |row: &[f32]| -> Result<Vec<(&String, f32)>> {
            // The logits give the order, since several scores may round to one.
            let logits = Tensor::from_slice([row.len()], row);
            let (_, classes) = logits.top_k(self.top.get().min(labels.len()), -1);
            let shares = scores(&logits).take(&classes, -1).to_vec::<f32>()?;
            Ok(classes.to_vec::<i32>()?.into_iter().map(|class| &labels[class as usize]).zip(shares).collect())
        };
        if self.model.json {
            let (mut firsts, mut tops, mut rows) = (List::new(), List::new(), List::new());
            let median_ms = images.run(&self.repeat, logits, |_, row| {
                let top = rank(&row)?;
                firsts.push(top[0].0)?;
                tops.push(top)?;
                rows.push(row)
            })?;
            let lists = [("labels", firsts), ("top", tops), ("logits", rows)];
            return write_json(lists, &json!({ "median_ms": median_ms }), out);
        }
        let mut table = Table::new(&["image", "label", "probability"], out);
        images.run(&self.repeat, logits, |path, row| {
            let path = path.to_string_lossy();
            table.extend(rank(&row)?.into_iter().map(|(label, share)| (&path, label, format!("{share:.4}"))))
        })?;
        table.finish()
    }
}
