//! `einloom run`: calls a program once.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use super::{Inputs, Subject, array_name};
use crate::tuning::Tune;

/// The flags of `einloom run`.
#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    tune: Tune,
    /// Where to save the results, as the arrays arr_0, arr_1, ...
    #[arg(long, value_name = "OUT.npz")]
    outputs: Option<PathBuf>,
}

/// Runs the command, and writes each result's type and first elements to `out`.
pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    options.tune.install();
    let results = options.inputs.blame(options.subject.load()?.call(&options.inputs.read()?))?;
    let named = || (0..).map(array_name).zip(&results);
    if let Some(path) = &options.outputs {
        einloom::io::write_npz(path, named())?;
    }
    if options.subject.json {
        let described = named().map(|(name, result)| {
            serde_json::json!({ "name": name, "dtype": result.dtype().name(), "shape": result.shape().extents() })
        });
        writeln!(out, "{}", serde_json::json!({ "results": Vec::from_iter(described) }))?;
    } else {
        named().try_for_each(|(name, result)| writeln!(out, "{name}: {result:?}"))?;
    }
    Ok(())
}
