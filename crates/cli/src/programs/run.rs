//! `einloom run`: calls a program once.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use einloom::distributed::Group;

use super::{Inputs, Program, Subject, array_name};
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
    /// Where to save the results, under the names of a model's outputs or as arr_0, arr_1, ... Here and in --inputs, {rank} stands for the rank
    #[arg(long, value_name = "OUT.npz")]
    outputs: Option<PathBuf>,
}

/// Runs the command, and writes each result's type and first elements to `out`.
pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    options.tune.install();
    on_every_rank(|world| call(options, world, out))
}

fn call(options: &Options, world: &Group, out: &mut dyn Write) -> Result<()> {
    let (program, mut inputs) = (Program::load(&options.subject.program)?, options.inputs.clone());
    inputs.inputs = inputs.inputs.map(|path| own_path(world, &path));
    let (results, names): (_, Vec<String>) = match &program {
        Program::Stablehlo(function) => {
            let results = inputs.blame(function.call(&inputs.read(&program)?))?;
            let names = (0..results.len()).map(array_name).collect();
            (results, names)
        }
        #[cfg(feature = "onnx")]
        Program::Onnx(session) => {
            ensure!(inputs.is_given() || session.model().inputs().is_empty(), "--inputs is missing");
            let names = session.model().outputs().iter().map(|port| port.name.clone()).collect();
            (inputs.blame(session.run(&inputs.read(&program)?))?, names)
        }
    };
    let named = || names.iter().zip(&results);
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
