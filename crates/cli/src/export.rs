//! `einloom export`: prints a trained model, an ONNX model, a program or a program's gradient as StableHLO.

use std::io::Write;
use std::num::NonZero;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use einloom::stablehlo::Function;

use crate::model::{Trained, is_checkpoint};
use crate::programs::{Inputs, Program, text_report};

/// The flags of `einloom export`.
#[derive(clap::Args)]
pub struct Options {
    /// The folder or a .safetensors file of a training run, a model whose name ends in .onnx, or a file of StableHLO
    #[arg(value_name = "CHECKPOINT|M.onnx|P.mlir")]
    source: PathBuf,
    #[command(flatten)]
    inputs: Inputs,
    /// Of a checkpoint: how many examples the program takes [default: 1]
    #[arg(long, value_name = "N")]
    batch_size: Option<NonZero<u32>>,
    /// Of a program: give the gradient of its first result, a float scalar, with respect to each float argument
    #[arg(long)]
    gradient: bool,
    /// Print the results as one JSON object
    #[arg(long)]
    json: bool,
}

/// Runs the command, and writes the text to `out`.
pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    let source = options.source.display();
    let text = if is_checkpoint(&options.source) {
        ensure!(!options.gradient, "--gradient is for programs, but {source} is a checkpoint");
        ensure!(!options.inputs.is_given(), "--inputs and --extent are for ONNX models, but {source} is a checkpoint");
        Trained::open(&options.source)?.to_stablehlo(options.batch_size.map_or(1, NonZero::get) as usize)?
    } else {
        ensure!(options.batch_size.is_none(), "--batch-size is for checkpoints, but {source} is a program");
        match &Program::load(&options.source)? {
            Program::Stablehlo(_) if options.inputs.is_given() => bail!("--inputs and --extent are for ONNX models"),
            Program::Stablehlo(function) if options.gradient => function.gradient()?.to_stablehlo()?,
            Program::Stablehlo(function) => function.to_stablehlo()?,
            #[cfg(feature = "onnx")]
            program @ Program::Onnx(session) => {
                let text = options.inputs.blame(session.to_stablehlo(&options.inputs.read(program)?))?;
                if options.gradient { Function::parse(&text)?.gradient()?.to_stablehlo()? } else { text }
            }
        }
    };
    Ok(writeln!(out, "{}", text_report(&text, options.json))?)
}
