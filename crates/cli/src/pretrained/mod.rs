//! The commands that run pretrained models, and the flags that they share.

pub mod chat;
pub mod classify;
pub mod embed;
pub mod embed_images;
pub mod generate;
mod images;
pub mod imagine;
mod lines;
pub mod perplexity;
pub mod rerank;
mod results;
pub mod tag;
#[cfg(feature = "audio")]
pub mod transcribe;
pub mod translate;
pub mod writing;

use std::fs;
use std::io::{self, Read};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use einloom::Tensor;
use einloom::nn::WeightFormat;
use einloom_models::Source;

use crate::timing::median;
use crate::tuning::Tune;

/// The flags that name a model.
#[derive(clap::Args)]
struct Model {
    /// A folder with a config.json and safetensors, a GGUF file, or on the Hugging Face Hub, owner/name or
    /// owner/name/file.gguf
    #[arg(long, value_name = "ID_OR_DIR")]
    model: PathBuf,
    #[command(flatten)]
    weights: Weights,
    #[command(flatten)]
    tune: Tune,
    /// Print the results as one JSON object
    #[arg(long)]
    json: bool,
}

impl Model {
    fn source(&self) -> Result<Source> {
        self.tune.install();
        self.weights.source(&self.model)
    }
}

/// The flag that chooses the form of a model's weights.
#[derive(clap::Args)]
pub struct Weights {
    /// How to keep the matrices: f32, bf16, f16, int8, int4, fp8, nf4 or mxfp4 [default: as they are stored]
    #[arg(long, value_name = "FORMAT")]
    weights: Option<WeightFormat>,
}

impl Weights {
    /// The source of a model, which gives its weights in this form.
    pub fn source(&self, model: &Path) -> Result<Source> {
        Ok(self.weights.into_iter().fold(Source::open(model)?.packed_as_stored(), Source::packed))
    }
}

/// The text of a file, or for `-` of standard input, in UTF-8 or as its byte-order mark says. Each line ends in `\n`.
fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read = if path == Path::new("-") {
        io::stdin().read_to_end(&mut bytes)
    } else {
        fs::File::open(path).and_then(|mut file| file.read_to_end(&mut bytes))
    };
    read.with_context(|| path.display().to_string())?;
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    // UTF-16 without its mark passes for UTF-8 that is half zeros.
    ensure!(!malformed && !text.contains('\0'), "{}: it is not text in UTF-8", path.display());
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Refuses results that JSON would show as `null`, and a label as a guess.
pub fn check_finite<'a>(results: impl IntoIterator<Item = &'a f32>) -> Result<()> {
    let finite = results.into_iter().all(|result| result.is_finite());
    ensure!(finite, "the model gives numbers that are not finite: its weights may be damaged");
    Ok(())
}

/// The rows of such results.
pub fn finite_rows(results: &Tensor) -> Result<Vec<Vec<f32>>> {
    let rows = results.to_rows::<f32>()?;
    check_finite(rows.iter().flatten()).map(|()| rows)
}

/// The flag of the commands that time one forward pass.
#[derive(clap::Args)]
struct Repeat {
    /// Time so many more runs of the model. Without it, the time is that of the only run, which compiles too
    #[arg(long, value_name = "N")]
    repeat: Option<NonZero<usize>>,
}

impl Repeat {
    /// What `work` gives. Its median time is added to `total_ms`.
    fn add_time<T>(&self, total_ms: &mut f64, work: impl FnMut() -> Result<T>) -> Result<T> {
        let (result, ms) = self.time(work)?;
        *total_ms += ms;
        Ok(result)
    }

    /// What `work` gives, and its median time in milliseconds.
    fn time<T>(&self, mut work: impl FnMut() -> Result<T>) -> Result<(T, f64)> {
        let mut timed = || {
            let start = Instant::now();
            work().map(|result| (result, 1e3 * start.elapsed().as_secs_f64()))
        };
        let (result, first) = timed()?;
        let Some(count) = self.repeat else { return Ok((result, first)) };
        Ok((result, median((0..count.get()).map(|_| Ok(timed()?.1)).collect::<Result<_>>()?)))
    }
}
