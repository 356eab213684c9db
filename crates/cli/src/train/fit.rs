//! The training loop, and the test after it.

use std::collections::VecDeque;
use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use einloom::data::Subset;
use einloom::distributed::Shard;
use einloom::prelude::*;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::data::Examples;
use super::folder::Folder;
use super::progress::{Measures, Split};
use super::results::Results;
use super::score::{Score, judge, scorer};
use super::state::{Learner, State};
use super::{Job, report};
use crate::model::Model;
use crate::ranks::progress_target;

/// A save takes some hundredths of a second, so this loses little time either to saving or to a crash.
const SAVE_PERIOD: Duration = Duration::from_secs(5);
/// The median time of a step is that of the latest so many.
const TIMED_STEPS: usize = 4096;

/// Why the loop stopped.
pub enum Ending {
    /// It took its steps, or stopped early.
    Finished { test: Score, median_step_ms: Option<f64> },
    /// This signal asked it to.
    Interrupted(i32),
}

/// Trains from `state` on, and leaves the checkpoint, the model, the metrics and a report so far in `folder`.
pub fn fit(job: &Job, state: &mut State, folder: &mut Folder, save_every: Option<NonZero<usize>>) -> Result<Ending> {
    let Job { recipe, data, world, .. } = job;
    let loader = data.train.loader(recipe.batch_size)?.shuffle(recipe.seed);
    let (step, score) = (stepper(job), scorer(recipe.batch_size, world));
    let (signal, bar) = (watch_for_signals()?, progress_bar(job, state.progress.step)?);
    let (mut times, mut last_save, mut last_report) = (VecDeque::new(), Instant::now(), None::<Instant>);

    while state.progress.step < recipe.steps {
        if state.progress.is_between_epochs() && !state.progress.is_reviewed() {
            review(job, state, &score)?;
        }
        folder.log(&state.progress.records)?;
        if recipe.patience.is_some_and(|patience| state.progress.has_stalled(patience)) {
            break;
        }
        let number = state.progress.step;
        let batch = loader.shard(number, world)?;
        let start = Instant::now();
        let is_due = save_every.map_or(last_save.elapsed() >= SAVE_PERIOD, |every| number % every == 0);
        // Each rank has its own clock and signals, and all must do the same.
        let wishes =
            world.max(&Tensor::from([is_due.into(), signal.load(Ordering::Relaxed) as i32])).to_vec::<i32>()?;
        let (is_due, signal) = (wishes[0] != 0, wishes[1]);
        // Only the next step's loss shows that a state is good, so it is saved after that step.
        let unproven = (is_due || signal != 0 || folder.saved.is_none()).then(|| state.clone());
        let measures = step(&mut state.learner, &batch)?;
        times.truncate(TIMED_STEPS - 1);
        times.push_front(start.elapsed());
        require_finite("the loss", measures.loss, number + 1)?;

        if let Some(proven) = unproven {
            folder.save(job, &proven, &proven)?;
            last_save = Instant::now();
            if signal != 0 {
                *state = proven;
                return Ok(Ending::Interrupted(signal));
            }
        }
        state.progress.add_step(&measures);
        bar.set_message(format!("epoch {}, loss {:.4}", state.progress.epoch(), measures.loss));
        bar.inc(1);
        if last_report.is_none_or(|time| time.elapsed() >= report::PERIOD) {
            // The first step compiles, so it says nothing of the time that is left.
            let results = Results::interim(job, &state.progress, last_report.map(|_| bar.eta()));
            // A page that cannot be written now is not worth the run. The last one will say why.
            let _ = report::write(folder, job, &state.progress, &results);
            last_report = Some(Instant::now());
        }
    }

    if data.validation.is_some() && state.progress.is_between_epochs() && !state.progress.is_reviewed() {
        review(job, state, &score)?;
    }
    // The closing records stay out of the checkpoint, so that a longer run can go on as if this one had not ended.
    let resumable = state.clone();
    state.progress.record_training();
    if data.validation.is_some() && !state.progress.is_reviewed() {
        review(job, state, &score)?;
    }
    let test = score(state.result(), &data.test)?;
    require_finite("the test loss", test.loss, state.progress.step)?;
    if data.validation.is_none() && !state.progress.is_reviewed() {
        state.progress.add_review(Split::Test, &test);
    }
    folder.save(job, &resumable, state)?;
    folder.log(&state.progress.records)?;
    Ok(Ending::Finished { test, median_step_ms: median_ms(times.into()) })
}

/// A function that takes one step, as one compiled program.
fn stepper(job: &Job) -> impl Fn(&mut Learner, &(Examples, Shard)) -> Result<Measures> {
    let (shape, world) = (job.data.preparation.input_type().shape, job.world.clone());
    let augmentation = shape.iter().skip(1).min().and_then(|&side| job.recipe.augmentation(side));
    let step = jit_mut(move |learner: &mut Learner, ((inputs, targets), shard): &(Examples, Shard)| {
        let Learner { model, optimizer, key } = learner;
        let [for_inputs, for_model] = key.fold_in(optimizer.steps()).split();
        let inputs = augmentation.map_or(inputs.clone(), |changes| changes.apply_sharded(&for_inputs, inputs, shard));
        let objective = |model: &mut Model| {
            let (loss, guesses) = judge(&model.forward(&inputs, &mut Mode::train(&for_model).sharded(shard)), targets);
            (loss * shard.weight(), guesses)
        };
        let ((loss, guesses), gradients) = value_and_grad_mut(objective)(model);
        // A rank without a weight has only a copy of another's example.
        let right = guesses.map(|guesses| guesses.eq(targets).sum(..) * i32::from(shard.weight() > 0.0));
        let rate = optimizer.rate();
        optimizer.update(model, &gradients);
        (world.mean(&loss), world.sum(&right), rate)
    });
    move |learner, batch| {
        let (loss, right, rate) = step.call(learner, batch)?;
        let right = right.map(|right| right.item::<i32>()).transpose()?;
        let ((_, targets), examples) = (&batch.0, batch.1.examples());
        Ok(Measures {
            examples,
            loss: loss.item::<f32>()?.into(),
            accuracy: right.map(|right| f64::from(right) / (targets.numel() / targets.size(0) * examples) as f64),
            learning_rate: rate.item::<f32>()?.into(),
        })
    }
}

/// Scores the model on the validation examples. Without any, it scores the test ones, which then decide nothing.
fn review(job: &Job, state: &mut State, score: &impl Fn(&Model, &Subset) -> Result<Score>) -> Result<()> {
    let (split, examples) = match &job.data.validation {
        Some(examples) => (Split::Validation, examples),
        None => (Split::Test, &job.data.test),
    };
    let score = score(&state.learner.model, examples)?;
    require_finite("the held-out loss", score.loss, state.progress.step)?;
    if state.progress.add_review(split, &score) && job.recipe.patience.is_some() {
        state.best = Some(state.learner.model.clone());
    }
    Ok(())
}

fn require_finite(name: &str, loss: f64, step: usize) -> Result<()> {
    ensure!(loss.is_finite(), "{name} became {loss} at step {step}: try a lower --learning-rate, or --clip-norm");
    Ok(())
}

/// From now on, a request to stop only puts its signal's number here, in place of zero.
fn watch_for_signals() -> Result<Arc<AtomicUsize>> {
    let received = Arc::<AtomicUsize>::default();
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_usize(signal, received.clone(), signal as usize)?;
    }
    Ok(received)
}

fn progress_bar(job: &Job, taken: usize) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{bar:32} step {pos}/{len}, {msg}, {eta} left")?;
    let bar = ProgressBar::with_draw_target(Some(job.recipe.steps as u64), progress_target(&job.world));
    let bar = bar.with_style(style).with_position(taken as u64);
    bar.reset_eta();
    Ok(bar.with_finish(ProgressFinish::AndClear))
}

fn median_ms(times: Vec<Duration>) -> Option<f64> {
    (!times.is_empty()).then(|| 1e3 * crate::timing::median(times.iter().map(Duration::as_secs_f64).collect()))
}
