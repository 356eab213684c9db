//! `einloom imagine`: draws pictures with a diffusion model.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use einloom::io;
use einloom_models::{Diffuser, Sampler, Wish, save_grid};
use indicatif::{ProgressBar, ProgressFinish};
use serde_json::json;

use super::Model;
use crate::timing::median;

/// The flags of `einloom imagine`.
#[derive(clap::Args)]
#[command(mut_arg("model", |it| it.help("A folder with a model_index.json, or on the Hugging Face Hub, owner/name")))]
pub struct Options {
    #[command(flatten)]
    model: Model,
    /// The PNG file to write. Several pictures make a grid, and a video an animation. An .npy file takes the
    /// values unrounded
    #[arg(long, value_name = "FILE.png")]
    out: PathBuf,
    /// What to draw, for a model that reads text
    #[arg(long, value_name = "TEXT")]
    prompt: Option<String>,
    /// What to steer away from
    #[arg(long, value_name = "TEXT")]
    negative_prompt: Option<String>,
    /// What the text encoder reads before the prompt
    #[arg(long, value_name = "TEXT")]
    instruction: Option<String>,
    /// How strongly to follow the prompt [default: 4.5, or 6 for a video]
    #[arg(long, value_name = "SCALE")]
    guidance: Option<f64>,
    /// Run the network so many times [default: as is usual for its sampler]
    #[arg(long, value_name = "N")]
    steps: Option<usize>,
    /// How to undo a U-Net's noise: ddpm, or ddim, which needs fewer steps [default: the model's own]
    #[arg(long, value_name = "NAME")]
    sampler: Option<Sampler>,
    /// Decides the noise
    #[arg(long, value_name = "N", default_value = "0")]
    seed: u64,
    /// An .npy file of noise to use first: the start and then a draw for each step, along its first axis
    #[arg(long, value_name = "FILE.npy")]
    noise: Option<PathBuf>,
    /// Draw so many pictures together
    #[arg(long, value_name = "N", default_value = "1")]
    count: usize,
    /// The height of a picture, in pixels [default: the model's own]
    #[arg(long, value_name = "N", requires = "width")]
    height: Option<usize>,
    /// The width of a picture, in pixels
    #[arg(long, value_name = "N", requires = "height")]
    width: Option<usize>,
    /// The length of a video [default: 81]
    #[arg(long, value_name = "N")]
    frames: Option<usize>,
}

/// Runs the command, and writes its results to `out`.
pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    let format = Format::of(&options.out)?;
    let (wish, source) = (options.wish()?, options.model.source()?);
    Diffuser::check(&source, &wish)?;
    let diffuser = Diffuser::load(&source)?;

    let mut drawing = diffuser.start(&wish)?;
    let bar = ProgressBar::new(drawing.len() as u64).with_finish(ProgressFinish::AndClear);
    let (mut times, mut start) = (Vec::new(), Instant::now());
    for step in bar.wrap_iter(&mut drawing) {
        step?;
        times.push(1e3 * start.elapsed().as_secs_f64());
        start = Instant::now();
    }
    let pictures = drawing.finish()?;
    match format {
        Format::Png => save_grid(&options.out, &pictures)?,
        Format::Npy => io::write_npy(&options.out, &pictures)?,
    }

    if options.model.json {
        let (steps, first_step_ms) = (times.len(), times[0]);
        // The first step compiles, so it counts only if it is alone.
        let median_step_ms = median(times.split_off(usize::from(steps > 1)));
        let shape = &pictures.shape()[..];
        let report =
            json!({ "shape": shape, "steps": steps, "first_step_ms": first_step_ms, "median_step_ms": median_step_ms });
        writeln!(out, "{report}")?;
    }
    Ok(())
}

impl Options {
    fn wish(&self) -> Result<Wish> {
        let mut wish = Wish::new().seed(self.seed).count(self.count);
        wish = self.prompt.iter().fold(wish, Wish::prompt);
        wish = self.negative_prompt.iter().fold(wish, Wish::negative_prompt);
        wish = self.instruction.iter().fold(wish, Wish::instruction);
        wish = self.guidance.into_iter().fold(wish, Wish::guidance);
        wish = self.steps.into_iter().fold(wish, Wish::steps);
        wish = self.sampler.into_iter().fold(wish, Wish::sampler);
        wish = self.frames.into_iter().fold(wish, Wish::frames);
        if let (Some(height), Some(width)) = (self.height, self.width) {
            wish = wish.size(height, width);
        }
        if let Some(path) = &self.noise {
            let draws = io::read_npy(path)?;
            ensure!(draws.rank() > 0, "{}: it holds one number, not draws of noise", path.display());
            wish = wish.noise(draws.unstack(0));
        }
        Ok(wish)
    }
}

enum Format {
    Png,
    Npy,
}

impl Format {
    /// That of the file to write. A drawing can take hours, so a wrong path must not wait until its end.
    fn of(path: &Path) -> Result<Format> {
        let folder = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
        ensure!(folder.is_dir(), "{}: there is no such folder", folder.display());
        match path.extension().filter(|_| !path.is_dir()).unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("png") => Ok(Format::Png),
            Some("npy") => Ok(Format::Npy),
            _ => bail!("{}: --out must name a file that ends in .png or .npy", path.display()),
        }
    }
}
