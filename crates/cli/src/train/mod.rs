//! `einloom train`: fits a network to some data, tests it, and writes its weights, a checkpoint and a report.

mod bigram;
mod data;
mod fit;
mod flags;
mod folder;
mod progress;
mod recipe;
mod report;
mod results;
mod score;
mod state;

use std::io::{self, Write};
use std::num::NonZero;
use std::path::PathBuf;

use anyhow::{Result, anyhow};

use self::data::Data;
use self::fit::{Ending, fit};
use self::flags::Flags;
use self::folder::{CHECKPOINT, Folder, METRICS, PLOT, REPORT};
use self::recipe::Recipe;
use self::results::Results;
use self::state::{Earlier, State};
use crate::Reported;
use crate::model::{Blueprint, MODEL_FILE};
use crate::tuning::Tune;

/// The flags of `einloom train`.
#[derive(clap::Args)]
pub struct Options {
    /// The folder for the model, the checkpoint, the metrics and the report
    #[arg(long, value_name = "DIR", default_value = "out")]
    out: PathBuf,
    /// Go on from the checkpoint in --out, whose flags stand for those that are left out
    #[arg(long)]
    resume: bool,
    /// Save a checkpoint after each so many steps [default: every 5 seconds]
    #[arg(long, value_name = "STEPS")]
    save_every: Option<NonZero<usize>>,
    #[command(flatten)]
    tune: Tune,
    /// Print the results as one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: Flags,
}

/// What stays the same throughout a run.
struct Job {
    recipe: Recipe,
    data: Data,
    blueprint: Blueprint,
}

impl Job {
    fn new(flags: &Flags) -> Result<Job> {
        let dataset = data::read(flags)?;
        dataset.notes().iter().try_for_each(|note| writeln!(io::stderr(), "note: {note}"))?;
        let recipe = Recipe::new(flags, &dataset)?;
        let blueprint = Blueprint { architecture: recipe.model };
        Ok(Job { data: Data::new(dataset, &recipe)?, recipe, blueprint })
    }

    /// Such as "CNN on 1438 images of 8x8".
    fn title(&self) -> String {
        format!("{} on {}", self.recipe.model, self.data.describe(&self.data.train))
    }
}

/// Runs the command, and writes its results to `out`.
pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    options.tune.install();
    let (job, mut state, mut folder) = start(options)?;
    let checkpoint = folder.file(CHECKPOINT);
    match fit(&job, &mut state, &mut folder, options.save_every) {
        Ok(Ending::Finished { test, median_step_ms }) => {
            let results = Results::new(&job, &state, test, median_step_ms)?;
            report::write(&folder, &job, &state.progress, &results)?;
            print(results, &folder, options.json, out)
        }
        Ok(Ending::Interrupted(signal)) => {
            let message = format!("Stopped at step {} of {}", state.progress.step, job.recipe.steps);
            writeln!(io::stderr(), "{message}, and saved {}: add --resume to go on", checkpoint.display())?;
            report::write(&folder, &job, &state.progress, &Results::unfinished(message))?;
            Err(Reported::signal(signal).into())
        }
        Err(cause) => {
            // The curves show what led up to it, but a full disk must not hide the first fault behind a second.
            let _ = report::write(&folder, &job, &state.progress, &Results::unfinished(format!("Failed: {cause:#}")));
            let Some(step) = folder.saved else { return Err(cause) };
            Err(anyhow!("{cause:#}\nThe last good checkpoint, of step {step}, is {}", checkpoint.display()))
        }
    }
}

/// Checks all that can be checked, and only then touches the folder.
fn start(options: &Options) -> Result<(Job, State, Folder)> {
    let checkpoint = options.out.join(CHECKPOINT);
    let (job, state, resumed) = if options.resume && checkpoint.try_exists()? {
        let earlier = Earlier::open(&checkpoint)?;
        let job = Job::new(&options.flags.or(&earlier.recipe)?)?;
        let state = earlier.resume(&job)?;
        let step = state.progress.step;
        (job, state, Some(step))
    } else {
        // A run that was killed before its first save is resumed by starting it again.
        if options.resume {
            writeln!(
                io::stderr(),
                "note: there is no {} to resume from, so the run starts anew",
                checkpoint.display()
            )?;
        }
        let job = Job::new(&options.flags)?;
        let state = State::new(&job)?;
        (job, state, None)
    };
    let mut folder = Folder::claim(&options.out, resumed)?;
    folder.log(&state.progress.records)?;

    let Recipe { steps, batch_size, .. } = job.recipe;
    let from = resumed.map_or(String::new(), |step| format!(", resumed after step {step}"));
    writeln!(io::stderr(), "Training the {}: {steps} steps of {batch_size}{from}", job.title())?;
    Ok((job, state, folder))
}

fn print(mut results: Results, folder: &Folder, json: bool, out: &mut dyn Write) -> Result<()> {
    for (label, key, name) in [
        ("Model", "model", MODEL_FILE),
        ("Checkpoint", "checkpoint", CHECKPOINT),
        ("Metrics", "metrics", METRICS),
        ("Loss plot", "plot", PLOT),
        ("Report", "report", REPORT),
    ] {
        let path = folder.file(name).display().to_string();
        results.set(key, path.as_str());
        results.lines.push((label, path));
    }
    if json {
        return Ok(writeln!(out, "{}", serde_json::Value::from(results.json))?);
    }
    results.lines.iter().try_for_each(|(label, text)| writeln!(out, "{label:<15}{text}"))?;
    Ok(results.sample.iter().try_for_each(|sample| writeln!(out, "\n{sample}"))?)
}
