//! `einloom run`: calls a program once.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use einloom::distributed::Group;

use super::{Inputs, Subject, array_name};
use crate::ranks::{is_first, on_every_rank, own_path};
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
    /// Where to save the results, as the arrays arr_0, arr_1, ... Here and in --inputs, {rank} stands for the rank
    #[arg(long, value_name = "OUT.npz")]
    outputs: Option<PathBuf>,
}

/// Runs the command, and writes each result's type and first elements to `out`.
pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    options.tune.install();
    on_every_rank(|world| call(options, world, out))
}

fn call(options: &Options, world: &Group, out: &mut dyn Write) -> Result<()> {
    let inputs = Inputs { inputs: options.inputs.inputs.as_ref().map(|path| own_path(world, path)) };
    let results = inputs.blame(options.subject.load()?.call(&inputs.read()?))?;
    let named = || (0..).map(array_name).zip(&results);
    if let Some(path) = &options.outputs {
        // A file that is not named for its rank is the first's.
        let own = own_path(world, path);
        if is_first(world) || own != *path {
            einloom::io::write_npz(own, named())?;
        }
    }
    if !is_first(world) {
        return Ok(());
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
