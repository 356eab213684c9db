//! `einloom classify`: labels images.

use std::io::Write;
use std::num::NonZero;
use std::path::PathBuf;

use anyhow::Result;
use einloom::data::read_image;
use einloom::prelude::*;
use einloom_models::{ImageModel, Preprocessor};
use serde_json::json;

use super::{Model, Repeat, check_finite};

/// The flags of `einloom classify`.
#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    model: Model,
    /// PNG, JPEG, WebP, BMP or PNM files
    #[arg(value_name = "IMAGE", required = true)]
    images: Vec<PathBuf>,
    /// List so many of the likeliest labels for each image
    #[arg(long, value_name = "N", default_value = "1")]
    top: NonZero<usize>,
    #[command(flatten)]
    repeat: Repeat,
}

/// Runs the command, and writes its results to `out`.
pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    let source = options.model.source()?;
    let preprocessor = Preprocessor::load(&source)?;
    let images = options.images.iter().map(|path| Ok(preprocessor.resize(&read_image(path)?)?));
    let images = images.collect::<Result<Vec<_>>>()?;
    let model = ImageModel::load(&source)?;

    // One image at a time needs one program, and keeps its activations in cache.
    let forward = jit(|image: &Tensor| model.forward(&preprocessor.normalize(&image.unsqueeze(0))));
    let run = |image| Ok(forward.call(image)?.to_vec::<f32>()?);
    let (rows, median_ms) = options.repeat.time(|| images.iter().map(run).collect::<Result<Vec<_>>>())?;
    check_finite(rows.iter().flatten())?;
    // The logits give the order, since several scores may round to one.
    let logits = Tensor::from_rows(&rows)?;
    let (_, classes) = logits.top_k(options.top.get().min(model.labels().len()), -1);
    let shares = model.scores(&logits).take_along_axis(&classes, -1);
    let label = |class: i32| &model.labels()[class as usize];
    let ranked = classes.to_rows::<i32>()?.into_iter().zip(shares.to_rows::<f32>()?);
    let ranked =
        Vec::from_iter(ranked.map(|(classes, shares)| Vec::from_iter(classes.into_iter().map(label).zip(shares))));

    if options.model.json {
        let labels = Vec::from_iter(ranked.iter().map(|top| top[0].0));
        let report = json!({ "labels": labels, "top": ranked, "logits": rows, "median_ms": median_ms });
        return Ok(writeln!(out, "{report}")?);
    }
    let rows = options.images.iter().zip(&ranked).flat_map(|(path, top)| {
        top.iter().map(move |(label, share)| (path.to_string_lossy(), label, format!("{share:.4}")))
    });
    crate::predict::table(["image", "label", "probability"], rows, out)
}
