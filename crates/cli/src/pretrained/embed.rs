//! `einloom embed`: turns texts into vectors.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use einloom_models::Embedder;
use serde_json::json;

use super::{Model, Repeat, check_finite, read_text};

/// The flags of `einloom embed`.
#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    model: Model,
    /// The texts, each of which gives a line of numbers
    #[arg(value_name = "TEXT", required_unless_present = "file")]
    texts: Vec<String>,
    /// Embed each line of this file, or with - of standard input
    #[arg(long, value_name = "PATH", conflicts_with = "texts")]
    file: Option<PathBuf>,
    /// Cut texts that are too long for the model, rather than refuse them
    #[arg(long)]
    truncate: bool,
    #[command(flatten)]
    repeat: Repeat,
}

/// Runs the command, and writes its results to `out`.
pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    if let Some(name) = options.texts.iter().find(|text| Path::new(text).is_file()) {
        writeln!(io::stderr(), "note: `{name}` is embedded as a text: to embed the lines of that file, give --file")?;
    }
    let (texts, unit) = match &options.file {
        Some(path) => (read_text(path)?.lines().map(str::to_owned).collect(), "line"),
        None => (options.texts.clone(), "text"),
    };
    let embedder = Embedder::load(&options.model.source()?)?;
    let embedder = if options.truncate { embedder.truncating() } else { embedder };
    let encode = |(text, number): (&String, usize)| {
        embedder.encode(text).with_context(|| format!("cannot embed {unit} {number} (--truncate cuts long ones)"))
    };
    let texts = texts.iter().zip(1..).map(encode).collect::<Result<Vec<_>>>()?;
    let (vectors, median_ms) = options.repeat.time(|| Ok(embedder.embed(&texts)?))?;

    let rows = vectors.to_rows::<f32>()?;
    check_finite(rows.iter().flatten())?;
    if options.model.json {
        return Ok(writeln!(out, "{}", json!({ "embeddings": rows, "median_ms": median_ms }))?);
    }
    let mut table = csv::Writer::from_writer(out);
    rows.iter().try_for_each(|row| table.serialize(row))?;
    Ok(table.flush()?)
}
