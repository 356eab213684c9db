//! `einloom check`: runs self-checking programs, and counts those that pass.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{fs, panic};

use anyhow::{Context, Result, ensure};
use einloom::ErrorKind;
use einloom::stablehlo::{Outcome, check};
use indicatif::ProgressBar;
use walkdir::WalkDir;

/// The flags of `einloom check`.
#[derive(clap::Args)]
pub struct Options {
    /// Self-checking programs, or folders to search for .mlir files
    #[arg(required = true, value_name = "FILE_OR_DIR")]
    paths: Vec<PathBuf>,
    /// A file that lists names of files, one on each line: their failures are counted, but the command still succeeds
    #[arg(long, value_name = "LIST")]
    allow_failures: Option<PathBuf>,
    /// Print the results as one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Default)]
struct Tally {
    passed: usize,
    failed: usize,
    skipped: usize,
}

impl Tally {
    fn of(outcomes: &[Outcome]) -> Tally {
        let passed = outcomes.iter().filter(|outcome| **outcome == Outcome::Passed).count();
        let skipped = outcomes.iter().filter(|outcome| matches!(outcome, Outcome::Skipped(_))).count();
        Tally { passed, failed: outcomes.len() - passed - skipped, skipped }
    }
}

/// Runs the command, and writes each failure and then the counts to `out`.
pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    let list = |path: &Path| fs::read_to_string(path).with_context(|| path.display().to_string());
    let list = options.allow_failures.as_deref().map(list).transpose()?.unwrap_or_default();
    let allowed: BTreeSet<&str> = list.trim_start_matches('\u{feff}').lines().map(str::trim).collect();

    let files = programs(&options.paths)?;
    let (mut all, mut passed, mut failed, mut unexpected) = (Vec::new(), 0, 0, 0);
    for file in ProgressBar::new(files.len() as u64).wrap_iter(files.iter()) {
        let outcomes = outcomes(file)?;
        let parts = Tally::of(&outcomes);
        let is_allowed = file.file_name().is_some_and(|name| allowed.contains(&*name.to_string_lossy()));
        passed += usize::from(parts.failed == 0 && parts.passed > 0);
        failed += usize::from(parts.failed > 0);
        unexpected += usize::from(parts.failed > 0 && !is_allowed);
        all.extend(outcomes);
    }

    let parts = Tally::of(&all);
    let failures =
        all.iter().filter_map(|outcome| if let Outcome::Failed(cause) = outcome { Some(cause) } else { None });
    if options.json {
        let parts = serde_json::json!({ "passed": parts.passed, "failed": parts.failed, "skipped": parts.skipped });
        let failures = Vec::from_iter(failures);
        writeln!(
            out,
            "{}",
            serde_json::json!({ "passed": passed, "failed": failed, "parts": parts, "failures": failures })
        )?;
    } else {
        failures.into_iter().try_for_each(|cause| writeln!(out, "{cause}"))?;
        let Tally { passed: good, failed: bad, skipped } = parts;
        writeln!(
            out,
            "Of {} parts, {good} hold, {bad} do not, and {skipped} need dtypes that einloom or the device lacks",
            all.len()
        )?;
        writeln!(out, "{passed} passed, {failed} failed")?;
    }
    if unexpected > 0 { Err(crate::Reported::FAILURE.into()) } else { Ok(()) }
}

/// One file that cannot be read, or that trips the compiler, does not keep the rest from being checked.
fn outcomes(file: &Path) -> Result<Vec<Outcome>> {
    match panic::catch_unwind(|| check(file)) {
        Ok(Err(error)) if error.kind() == ErrorKind::Io => Ok(vec![Outcome::Failed(error.to_string())]),
        Ok(outcomes) => Ok(outcomes?),
        Err(_) => Ok(vec![Outcome::Failed(format!("{}: einloom panicked", file.display()))]),
    }
}

/// The files among `paths`, and the `.mlir` files in the folders among them.
fn programs(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        let before = files.len();
        for entry in WalkDir::new(path).follow_links(true).sort_by_file_name() {
            let entry = entry.map_err(|cause| anyhow::anyhow!("{cause}"))?;
            let is_program = entry.depth() == 0 || entry.path().extension().is_some_and(|ending| ending == "mlir");
            files.extend((is_program && !entry.file_type().is_dir()).then(|| entry.into_path()));
        }
        ensure!(files.len() > before, "{}: there is no .mlir file in this folder", path.display());
    }
    Ok(files)
}
