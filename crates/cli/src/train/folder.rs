//! The folder that a run writes its files into.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::Job;
use super::progress::Record;
use super::state::State;
use crate::model::MODEL_FILE;
use crate::ranks::require_same_weights;

pub const CHECKPOINT: &str = "checkpoint.safetensors";
pub const METRICS: &str = "metrics.jsonl";
pub const REPORT: &str = "report.html";
pub const PLOT: &str = "loss.svg";
const FILES: [&str; 5] = [CHECKPOINT, MODEL_FILE, METRICS, REPORT, PLOT];
const LOCK: &str = ".lock";

/// A folder that no other run can use while this lives.
pub struct Folder {
    path: PathBuf,
    /// The step of the checkpoint that is on the disk.
    pub saved: Option<usize>,
    /// Only the rank that writes the files has this.
    claim: Option<Claim>,
}

struct Claim {
    metrics: File,
    /// How many records the metrics file has.
    logged: usize,
    _lock: File,
}

impl Folder {
    /// Takes the folder, which is made if need be, for a new run or for one that is resumed at a step.
    pub fn claim(path: &Path, resumed: Option<usize>) -> Result<Folder> {
        let lock = fs::create_dir_all(path).and_then(|()| File::create(path.join(LOCK)));
        let lock = lock.with_context(|| format!("cannot write into the folder {}", path.display()))?;
        // A file system without locks is no reason not to train.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            bail!("another run is writing into {}: stop it, or give another --out", path.display());
        }
        for file in FILES.map(|name| path.join(name)) {
            ensure!(!file.is_dir(), "cannot write {}: a folder has that name", file.display());
        }
        if resumed.is_none() {
            set_aside(path).with_context(|| format!("cannot move the earlier run in {} aside", path.display()))?;
        }
        // The checkpoint has the records up to its step, and those after it are about to be made again.
        let metrics = File::create(path.join(METRICS)).with_context(|| cannot_write(path, METRICS))?;
        Ok(Folder { path: path.into(), saved: resumed, claim: Some(Claim { metrics, logged: 0, _lock: lock }) })
    }

    /// The folder as a rank sees it that leaves the writing to another.
    pub fn left_alone(path: &Path, resumed: Option<usize>) -> Folder {
        Folder { path: path.into(), saved: resumed, claim: None }
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// Writes those of `records` that the metrics file lacks.
    pub fn log(&mut self, records: &[Record]) -> Result<()> {
        let Some(claim) = &mut self.claim else { return Ok(()) };
        for record in &records[claim.logged..] {
            let line = serde_json::to_string(record)? + "\n";
            claim.metrics.write_all(line.as_bytes()).with_context(|| cannot_write(&self.path, METRICS))?;
            claim.logged += 1;
        }
        Ok(())
    }

    /// Writes the checkpoint of one state, and the model that another has to offer.
    pub fn save(&mut self, job: &Job, resumable: &State, usable: &State) -> Result<()> {
        require_same_weights(&job.world, &resumable.learner.model)?;
        let checkpoint = resumable.checkpoint(job)?;
        if self.claim.is_none() {
            self.saved = Some(resumable.progress.step);
            return Ok(());
        }
        checkpoint.save(self.file(CHECKPOINT))?;
        self.saved = Some(resumable.progress.step);
        Ok(job.blueprint.checkpoint(usable.result(), &job.data.preparation)?.save(self.file(MODEL_FILE))?)
    }
}

fn cannot_write(folder: &Path, name: &str) -> String {
    format!("{}: cannot write it", folder.join(name).display())
}

/// Moves any files of an earlier run into a new folder within `folder`.
fn set_aside(folder: &Path) -> io::Result<()> {
    let present = Vec::from_iter(FILES.into_iter().filter(|name| folder.join(name).exists()));
    if present.is_empty() {
        return Ok(());
    }
    let mut names = (1u64..).map(|number| folder.join(format!("earlier-{number}")));
    let aside = names.find(|aside| !aside.exists()).expect("some number is free");
    fs::create_dir(&aside)?;
    present.iter().try_for_each(|name| fs::rename(folder.join(name), aside.join(name)))?;
    writeln!(io::stderr(), "note: the files of an earlier run are now in {}", aside.display())
}
