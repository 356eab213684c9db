//! Tests of the `einloom` binary, as a user runs it.

mod datasets;
mod devices;
mod forms;
#[cfg(feature = "hub")]
mod hub;
mod images;
mod imagine;
mod pretrained;
mod report;
mod resume;
mod stablehlo;
mod texts;
mod train;
mod tuning;

use std::path::Path;
use std::process::{Command, Output};

use einloom::settings::{self, Device};
use serde_json::Value;
use tempfile::TempDir;

const BINARY: &str = env!("CARGO_BIN_EXE_einloom");

/// What a run of the binary left behind.
struct Outcome {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

/// Runs the binary in `folder`, with some more environment variables.
fn einloom(folder: &Path, variables: &[(&str, &str)], arguments: &[&str]) -> Outcome {
    Command::new(BINARY).current_dir(folder).envs(variables.iter().copied()).args(arguments).output().unwrap().into()
}

/// Runs a command line that needs no quotes.
fn command(folder: &TempDir, line: &str) -> Outcome {
    einloom(folder.path(), &[], &Vec::from_iter(line.split_whitespace()))
}

/// The bytes of a file in `folder`.
#[track_caller]
fn read(folder: &TempDir, name: &str) -> Vec<u8> {
    std::fs::read(folder.path().join(name)).unwrap()
}

/// The lines of a run's metrics that are of one split.
fn metrics(folder: &TempDir, split: &str) -> Vec<Value> {
    let text = String::from_utf8(read(folder, "out/metrics.jsonl")).unwrap();
    text.lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .filter(|line| line["split"] == split)
        .collect()
}

/// Whether whole training runs would take the reference interpreter too long for a test.
fn only_interpreted() -> bool {
    einloom_cpu::native().is_none() || settings::device() == Ok(Device::Reference)
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Outcome {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Outcome { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Outcome {
    #[track_caller]
    fn json(&self) -> Value {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        serde_json::from_str(&self.stdout).unwrap()
    }

    #[track_caller]
    fn assert_fails(&self, code: i32, causes: &[&str]) {
        assert_eq!((self.code, self.stdout.as_str()), (Some(code), ""), "{}", self.stderr);
        assert!(causes.iter().all(|cause| self.stderr.contains(cause)), "{causes:?} are not in: {}", self.stderr);
    }
}
