//! `einloom classify`: labels images or texts.

mod report;

use std::io::{self, Write};
use std::num::NonZero;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use einloom::prelude::*;
use einloom_models::{Clip, ImageModel, ModelKind, Scorer, Source, Task, Tokenizer};

use self::report::Report;
use super::images::Images;
use super::lines::Texts;
use super::{Model, Repeat, finite_rows, read_text};

/// The flags of `einloom classify`.
#[derive(clap::Args)]
#[command(
    mut_arg("images", |it| it.value_name("INPUT").help("PNG, JPEG, WebP, BMP or PNM files, or for a model of text, the texts")),
    mut_arg("file", |it| it.help("Take each line of this file, or with - of standard input, as an input"))
)]
pub struct Options {
    #[command(flatten)]
    model: Model,
    #[command(flatten)]
    inputs: Images,
    /// List so many of the likeliest labels for each input
    #[arg(long, value_name = "N", default_value = "1")]
    top: NonZero<usize>,
    /// Cut texts that are too long for the model, rather than refuse them
    #[arg(long)]
    truncate: bool,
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
    let names = options.labels_from.as_deref().map(read_labels).transpose()?;
    let kind = ModelKind::of(&source)?;
    ensure!(
        kind == ModelKind::ImageAndText || (options.labels.is_empty() && options.template.is_none()),
        "--label and --template need a CLIP: other models know only the classes that they were trained on"
    );
    match kind {
        ModelKind::Scoring(_) | ModelKind::Sentence | ModelKind::Translation => {
            options.classify_texts(&source, names.as_deref(), out)
        }
        ModelKind::ImageAndText => options.compare(&source, names.as_ref().unwrap_or(&options.labels), out),
        ModelKind::Image => options.classify_images(&source, names.as_deref(), out),
        _ => options.classify_images(&source, names.as_deref(), out).context("the model is no encoder of text"),
    }
}

fn read_labels(from: &Path) -> Result<Vec<String>> {
    if from == "-" || (from.exists() && !from.is_dir()) {
        return Ok(read_text(from)?.trim_end().lines().map(str::to_owned).collect());
    }
    Source::open(from).and_then(|source| ImageModel::labels_of(&source)).context("--labels-from")
}

/// The `names` that were given for a model's classes, or else its `own`.
fn renamed<'a>(own: &'a [String], names: Option<&'a [String]>) -> Result<&'a [String]> {
    let labels = names.unwrap_or(own);
    ensure!(labels.len() == own.len(), "the model has {} classes, but --labels-from has {}", own.len(), labels.len());
    Ok(labels)
}

impl Options {
    fn classify_texts(&self, source: &Source, names: Option<&[String]>, out: &mut dyn Write) -> Result<()> {
        let Images { images, file } = &self.inputs;
        let texts = images.iter().map(|text| text.to_str().map(str::to_owned)).collect::<Option<_>>();
        let texts =
            Texts { texts: texts.context("the texts must be in UTF-8")?, file: file.clone(), truncate: self.truncate };
        let (lines, scorer) = (texts.open()?, Scorer::load(source, Task::Classify)?);
        let scorer = if texts.truncate { scorer.truncating() } else { scorer };
        let (model, mut median_ms) = (scorer.model(), 0.0);
        let mut report = self.report("text", renamed(model.labels(), names)?, out);
        let score = |texts: &[_]| {
            let logits = self.repeat.add_time(&mut median_ms, || Ok(scorer.logits(texts)?))?;
            Ok(finite_rows(&logits)?.into_iter().zip(model.scores(&logits).to_rows()?).collect())
        };
        lines.work(
            "classify",
            |text| scorer.encode(text),
            score,
            |_, text, (logits, scores)| report.add(&text, &logits, &scores),
        )?;
        report.finish(median_ms)
    }

    fn classify_images(&self, source: &Source, names: Option<&[String]>, out: &mut dyn Write) -> Result<()> {
        let own = ImageModel::labels_of(source)?;
        let (labels, images) = (renamed(&own, names)?, self.inputs.open(source)?);
        if labels[0] == "LABEL_0" {
            let advice = "--labels-from takes a file of names, or a model such as microsoft/resnet-50 for ImageNet's";
            writeln!(io::stderr(), "note: the model's classes have no names: {advice}")?;
        }
        let (model, mut report) = (ImageModel::load(source)?, self.report("image", labels, out));
        let add = |path: &Path, logits| report.add_image(path, logits, |logits| model.scores(logits));
        let median_ms = images.run(&self.repeat, |images| model.forward(images), add)?;
        report.finish(median_ms)
    }

    /// Gives each image the `labels` whose sentences a CLIP finds nearest to it.
    fn compare(&self, source: &Source, labels: &[String], out: &mut dyn Write) -> Result<()> {
        let images = self.inputs.open(source)?;
        ensure!(labels.len() > 1, "CLIP chooses among labels: give --label twice or more, or --labels-from");
        let template = self.template.as_deref().unwrap_or("This is a photo of {}.");
        ensure!(template.contains("{}"), "--template must have {{}} where the label goes");
        let sentences = Vec::from_iter(labels.iter().map(|label| template.replace("{}", label)));
        let (tokenizer, clip) = (Tokenizer::load(source)?, Clip::load(source)?);
        let (texts, mut report) = (clip.embed_texts(&tokenizer, &sentences)?, self.report("image", labels, out));
        let add = |path: &Path, logits| report.add_image(path, logits, |logits: &Tensor| logits.softmax(-1));
        let median_ms = images.run(&self.repeat, |images| clip.logits(&clip.image_vectors(images), &texts), add)?;
        report.finish(median_ms)
    }

    fn report<'a>(&self, input: &'a str, labels: &'a [String], out: &'a mut dyn Write) -> Report<'a> {
        if self.model.json { Report::json(labels, self.top, out) } else { Report::table(input, labels, self.top, out) }
    }
}
