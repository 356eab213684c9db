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

use std::io::Write;
use std::num::NonZero;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use einloom::data::{Dataset, Subset};
use einloom::distributed::{Group, agree};

use self::data::Data;
use self::fit::{Ending, fit};
use self::flags::{Flags, by_name};
use self::folder::{CHECKPOINT, Folder, METRICS, PLOT, REPORT};
use self::recipe::{Recipe, typed};
use self::results::Results;
use self::state::{Earlier, State};
use crate::Reported;
use crate::model::{Blueprint, MODEL_FILE};
use crate::ranks::{is_first, on_every_rank, say};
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
    /// Under mpirun, keep only a part of the optimiser's state on each rank
    #[arg(long)]
    shard_optimizer: bool,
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
    /// The ranks that share each batch. The first speaks for all, and alone writes files.
    world: Group,
}

impl Job {
    fn new(flags: &Flags, dataset: Dataset<Subset>, world: &Group) -> Result<Job> {
        dataset.notes().iter().try_for_each(|note| say(world, format_args!("note: {note}")))?;
        let recipe = Recipe::new(flags, &dataset)?;
        let blueprint = Blueprint { architecture: recipe.model };
        Ok(Job { data: Data::new(dataset, &recipe)?, recipe, blueprint, world: world.clone() })
    }

    /// Fails unless all ranks are about to do the same, from the same step.
    fn require_agreement(&self, options: &Options, resumed: Option<usize>) -> Result<()> {
        agree("einloom", env!("CARGO_PKG_VERSION"))?;
        // Hosts may keep the same data in different places.
        for (name, value) in by_name(&self.recipe)?.into_iter().filter(|(name, _)| name != "data") {
            agree(&format!("--{name}"), typed(&value).unwrap_or("left out".into()))?;
        }
        agree("--shard-optimizer", if options.shard_optimizer { "given" } else { "left out" })?;
        agree("the data", serde_json::to_string(&self.data.fingerprint)?)?;
        let start = resumed.map_or("no checkpoint".into(), |step| format!("a checkpoint of step {step}"));
        Ok(agree(&start, "to start from")?)
    }

    /// Such as "CNN on 1438 images of 8x8".
    fn title(&self) -> String {
        format!("{} on {}", self.recipe.model, self.data.describe(&self.data.train))
    }
}

/// Runs the command, and writes its results to `out`.
pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    options.tune.install();
    on_every_rank(|world| train(options, world, out))
}

fn train(options: &Options, world: &Group, out: &mut dyn Write) -> Result<()> {
    let (job, mut state, mut folder) = start(options, world)?;
    let report =
        |folder: &Folder, state: &State, results: &Results| report::write(folder, &job, &state.progress, results);
    let checkpoint = folder.file(CHECKPOINT);
    match fit(&job, &mut state, &mut folder, options.save_every) {
        Ok(Ending::Finished { .. }) if !is_first(world) => Ok(()),
        Ok(Ending::Finished { test, median_step_ms }) => {
            let results = Results::new(&job, &state, test, median_step_ms)?;
            report(&folder, &state, &results)?;
            print(results, &folder, options.json, out)
        }
        Ok(Ending::Interrupted(signal)) => {
            let message = format!("Stopped at step {} of {}", state.progress.step, job.recipe.steps);
            say(world, format_args!("{message}, and saved {}: add --resume to go on", checkpoint.display()))?;
            report(&folder, &state, &Results::unfinished(message))?;
            Err(Reported::signal(signal).into())
        }
        Err(cause) => {
            // The curves show what led up to it, but a full disk must not hide the first fault behind a second.
            let _ = report(&folder, &state, &Results::unfinished(format!("Failed: {cause:#}")));
            let Some(step) = folder.saved else { return Err(cause) };
            Err(anyhow!("{cause:#}\nThe last good checkpoint, of step {step}, is {}", checkpoint.display()))
        }
    }
}

/// Checks all that can be checked, and only then touches the folder.
fn start(options: &Options, world: &Group) -> Result<(Job, State, Folder)> {
    let checkpoint = options.out.join(CHECKPOINT);
    let (job, state, resumed) = if options.resume && checkpoint.try_exists()? {
        let earlier = Earlier::open(&checkpoint)?;
        let flags = options.flags.or(&earlier.recipe)?;
        let job = Job::new(&flags, earlier.dataset(&flags)?, world)?;
        let state = earlier.resume(&job)?;
        let step = state.progress.step;
        (job, state, Some(step))
    } else {
        // A run that was killed before its first save is resumed by starting it again.
        if options.resume {
            let path = checkpoint.display();
            say(world, format_args!("note: there is no {path} to resume from, so the run starts anew"))?;
        }
        let job = Job::new(&options.flags, data::read(&options.flags, None)?, world)?;
        let state = State::new(&job)?;
        (job, state, None)
    };
    job.require_agreement(options, resumed)?;
    let state = state.shared(world, options.shard_optimizer)?;
    let mut folder =
        if is_first(world) { Folder::claim(&options.out, resumed)? } else { Folder::left_alone(&options.out, resumed) };
    folder.log(&state.progress.records)?;

    let Recipe { steps, batch_size, .. } = job.recipe;
    let from = resumed.map_or(String::new(), |step| format!(", resumed after step {step}"));
    let on = match (world.size(), einloom::settings::threads()?) {
        (1, _) => String::new(),
        (ranks, 1) => format!(", on {ranks} ranks of 1 thread"),
        (ranks, threads) => format!(", on {ranks} ranks of {threads} threads"),
    };
    say(world, format_args!("Training the {}: {steps} steps of {batch_size}{on}{from}", job.title()))?;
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
