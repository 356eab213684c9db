//! Everything that changes in a run, and its form in a checkpoint.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use einloom::data::{Dataset, Preparation, Subset};
use einloom::distributed::{DataParallel, Group};
use einloom::io::Checkpoint;
use einloom::optim::rules::Adam;
use einloom::prelude::*;
use serde_json::{Map, Value};

use super::Job;
use super::data::{self, Fingerprint};
use super::flags::{Decline, Flags, by_name};
use super::progress::Progress;
use super::recipe::typed;
use crate::model::{BEST, Model, preparation_in, stored};
use crate::ranks::say;

const OPTIMIZER: &str = "optimizer";
const KEY: &str = "key";
const RECIPE: &str = "recipe";
const DATA: &str = "data";
const PROGRESS: &str = "progress";

/// What a step works on.
#[derive(Clone, Tree)]
pub struct Learner {
    pub model: Model,
    pub optimizer: DataParallel<Adam<true>>,
    /// Each step's randomness comes from this and the step's number.
    pub key: Key,
}

/// A run between two steps. A clone shares the tensors until the next step.
#[derive(Clone)]
pub struct State {
    pub learner: Learner,
    /// With early stopping, the model of the best validation so far.
    pub best: Option<Model>,
    pub progress: Progress,
}

impl State {
    /// The state of one process before the first step.
    pub fn new(job: &Job) -> Result<State> {
        let [for_weights, key] = Key::new(job.recipe.seed).split();
        let model = job.blueprint.build(&for_weights, &job.data.preparation)?;
        let progress = Progress::new(job.data.train.len().div_ceil(job.recipe.batch_size));
        let optimizer = DataParallel::new(job.recipe.optimizer(&model), &Group::alone());
        Ok(State { learner: Learner { optimizer, model, key }, best: None, progress })
    }

    /// The first rank's state, on all of them: other processors may round the first weights otherwise.
    pub fn shared(self, world: &Group, shard_optimizer: bool) -> Result<State> {
        let (learner, best) = world.broadcast(&(self.learner, self.best), 0);
        let share = if shard_optimizer { DataParallel::sharded } else { DataParallel::new };
        let learner = Learner { optimizer: share(learner.optimizer.gathered(), world), ..learner };
        learner.evaluate_all()?;
        Ok(State { learner, best, progress: self.progress })
    }

    /// The model that the run has to offer.
    pub fn result(&self) -> &Model {
        self.best.as_ref().unwrap_or(&self.learner.model)
    }

    /// The checkpoint that [`Earlier::resume`] goes on from, under any number of ranks. All must ask for it.
    pub fn checkpoint(&self, job: &Job) -> Result<Checkpoint> {
        let Learner { model, optimizer, key } = &self.learner;
        let checkpoint = job.blueprint.checkpoint(model, &job.data.preparation)?;
        Ok(checkpoint
            .with(OPTIMIZER, &optimizer.gathered())
            .with(KEY, key)
            .with(BEST, &self.best)
            .with_metadata(RECIPE, serde_json::to_string(&job.recipe)?)
            .with_metadata(DATA, serde_json::to_string(&job.data.fingerprint)?)
            .with_metadata(PROGRESS, serde_json::to_string(&self.progress)?))
    }
}

/// A run that has left a checkpoint.
pub struct Earlier {
    path: PathBuf,
    checkpoint: Checkpoint,
    pub recipe: Map<String, Value>,
    preparation: Preparation,
    fingerprint: Fingerprint,
    progress: Progress,
}

impl Earlier {
    pub fn open(path: &Path) -> Result<Earlier> {
        let checkpoint = Checkpoint::open(path)?;
        let described =
            || anyhow::Ok((stored(&checkpoint, RECIPE)?, stored(&checkpoint, DATA)?, stored(&checkpoint, PROGRESS)?));
        let (recipe, fingerprint, progress) = described().with_context(|| path.display().to_string())?;
        let preparation = preparation_in(&checkpoint).with_context(|| path.display().to_string())?;
        Ok(Earlier { path: path.into(), checkpoint, recipe, preparation, fingerprint, progress })
    }

    /// The data that `flags` name. It gets the run's own preparation, since another release may infer another. Other
    /// data, or other flags to read it by, get a new one, so that [`resume`](Self::resume) can tell what differs.
    pub fn dataset(&self, flags: &Flags) -> Result<Dataset<Subset>> {
        let is_kept =
            |(name, value): (String, Value)| name == "data" || self.recipe.get(&name).unwrap_or(&Value::Null) == &value;
        if by_name(&flags.source)?.into_iter().all(is_kept)
            && let Ok(dataset) = data::read(flags, Some(self.preparation.clone()))
            && Fingerprint::of(&dataset)? == self.fingerprint
        {
            return Ok(dataset);
        }
        data::read(flags, None)
    }

    /// The state that it had reached, if `job` is the same run but for its length.
    pub fn resume(self, job: &Job) -> Result<State> {
        let (path, taken, steps) = (self.path.display(), self.progress.step, job.recipe.steps);
        let differences = self.differences(job)?;
        ensure!(differences.is_empty(), "cannot resume from {path}:\n  {}", differences.join("\n  "));
        ensure!(
            taken <= steps,
            "cannot resume from {path}: it has taken {taken} steps, and this run is to take {steps}"
        );
        if let Some(planned) = self.recipe.get("steps").filter(|&planned| planned != steps)
            && job.recipe.schedule != Decline::Constant
        {
            let note = format!("note: the schedule spanned {planned} steps so far, and spans {steps} from here on");
            say(&job.world, note)?;
        }

        let mut state = State::new(job)?;
        state.best = self.checkpoint.has(BEST).then(|| state.learner.model.clone());
        self.checkpoint.load_model(&mut state.learner.model)?;
        let mut optimizer = state.learner.optimizer.gathered();
        self.checkpoint.load(OPTIMIZER, &mut optimizer)?;
        state.learner.optimizer = DataParallel::new(optimizer, &Group::alone());
        self.checkpoint.load(KEY, &mut state.learner.key)?;
        self.checkpoint.load(BEST, &mut state.best)?;
        Ok(State { progress: self.progress, ..state })
    }

    fn differences(&self, job: &Job) -> Result<Vec<String>> {
        let change = job.data.fingerprint.change_from(&self.fingerprint);
        // Files may move, and flags may spell out what was inferred, as long as the examples come out the same.
        let reading = by_name(&job.recipe.source)?;
        let matters = |name: &str| name != "steps" && (change.is_some() || !reading.contains_key(name));
        let shown = |value: Option<&Value>| value.and_then(typed).unwrap_or("not given".into());
        let mut differences = Vec::new();
        for (name, value) in by_name(&job.recipe)? {
            let (now, then) = (shown(Some(&value)), shown(self.recipe.get(&name)));
            if now != then && matters(&name) {
                differences.push(format!("--{name} is {now}, but was {then}"));
            }
        }
        differences.extend(change);
        Ok(differences)
    }
}
