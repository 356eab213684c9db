//! `einloom train`: fits an image classifier, tests it, and writes its weights and a plot of its loss.

mod dataset;
mod fit;
mod idx_folder;
mod model;
mod plot;

use std::fs;
use std::io::{self, Write};
use std::num::NonZero;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use einloom::Key;

use self::dataset::Dataset;
use self::fit::{Schedule, fit, score};
use self::model::{Architecture, Model};
use crate::tuning::Tune;

const CHECKPOINT: &str = "model.safetensors";
const PLOT: &str = "loss.svg";

/// The digits are few, so they take many passes.
const DIGITS_EPOCHS: usize = 80;
const DATA_EPOCHS: usize = 3;

/// The flags of `einloom train`.
#[derive(clap::Args)]
pub struct Options {
    /// The network to train
    #[arg(long, value_enum, default_value_t = Architecture::Cnn)]
    model: Architecture,
    /// A folder with four MNIST-style IDX files, gzipped or not [default: the embedded 8x8 digits]
    #[arg(long, value_name = "PATH")]
    data: Option<PathBuf>,
    /// Passes over the training images [default: 80 for the digits, 3 with --data]
    #[arg(long, value_name = "N", conflicts_with = "steps")]
    epochs: Option<NonZero<usize>>,
    /// Batches to train on, instead of whole epochs
    #[arg(long, value_name = "N")]
    steps: Option<NonZero<usize>>,
    /// Images in each batch [default: 64 for cnn, 128 for mlp]
    #[arg(long, value_name = "N")]
    batch_size: Option<NonZero<usize>>,
    /// Decides the first weights and the order of the batches
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// The folder for model.safetensors and loss.svg
    #[arg(long, value_name = "DIR", default_value = "out")]
    out: PathBuf,
    #[command(flatten)]
    tune: Tune,
    /// Print the results as one JSON object
    #[arg(long)]
    json: bool,
}

/// Runs the command, and writes its results to `out`.
pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    options.tune.install();
    let data = options.data.as_deref().map_or_else(Dataset::digits, idx_folder::read)?;
    let [for_weights, for_order] = Key::new(options.seed).split();
    let model = Model::new(options.model, &for_weights, &data)?;
    let [checkpoint, plot] = writable(&options.out, [CHECKPOINT, PLOT])?;

    let batch_size = options.batch_size.map_or(options.model.batch_size(), NonZero::get).min(data.train.len());
    let epochs = options.epochs.map_or(if options.data.is_some() { DATA_EPOCHS } else { DIGITS_EPOCHS }, NonZero::get);
    let steps = options.steps.map_or(epochs.saturating_mul(data.train.len().div_ceil(batch_size)), NonZero::get);
    let (name, images, [height, width]) = (options.model.name(), data.train.len(), data.train.size());
    writeln!(
        io::stderr(),
        "Training the {name} on {images} images of {height}x{width}: {steps} steps of {batch_size}"
    )?;
    let (model, history) = fit(model, &data.train, &Schedule { steps, batch_size, order: for_order })?;

    einloom::io::save(&checkpoint, &model)?;
    let picture = plot::loss_curve(&format!("Training loss of the {name}"), &history.losses)?;
    fs::write(&plot, picture).with_context(|| format!("cannot write {}", plot.display()))?;

    let (test, median_step_ms) = (score(&model, &data.test)?, history.median_step_ms());
    if options.json {
        let report = serde_json::json!({
            "test_accuracy": test.accuracy,
            "test_loss": test.loss,
            "steps": steps,
            "median_step_ms": median_step_ms,
            "batch_size": batch_size,
            "checkpoint": checkpoint.to_string_lossy(),
            "plot": plot.to_string_lossy(),
        });
        writeln!(out, "{report}")?;
    } else {
        writeln!(out, "Test accuracy  {:.2}% of {} held-out images", 100.0 * test.accuracy, data.test.len())?;
        writeln!(out, "Test loss      {:.4}", test.loss)?;
        writeln!(out, "Steps          {steps}, with a median of {median_step_ms:.2} ms")?;
        writeln!(out, "Checkpoint     {}", checkpoint.display())?;
        writeln!(out, "Loss plot      {}", plot.display())?;
    }
    Ok(())
}

/// The paths of files in `folder`, which is made if need be. A fault shows here, rather than after the training.
fn writable<const COUNT: usize>(folder: &Path, names: [&str; COUNT]) -> Result<[PathBuf; COUNT]> {
    let probe = fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
    probe.with_context(|| format!("cannot write into the folder {}", folder.display()))?;
    let paths = names.map(|name| folder.join(name));
    for path in &paths {
        ensure!(!path.is_dir(), "cannot write {}: a folder has that name", path.display());
    }
    Ok(paths)
}
