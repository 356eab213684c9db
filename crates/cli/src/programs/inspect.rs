//! `einloom inspect`: prints a program at one stage of compiling.

use std::io::Write;

use anyhow::{Result, ensure};

use super::{Inputs, Program, Subject, text_report};

/// The flags of `einloom inspect`.
#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    inputs: Inputs,
    /// The stage to print
    #[arg(long, value_enum, default_value_t = Stage::Graph)]
    stage: Stage,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Stage {
    /// Array primitives
    Graph,
    /// Assignments over loops, through projections
    Assignments,
    /// The kernels' loop nests
    Loops,
    /// The kernels' instructions
    Asm,
}

/// Runs the command, and writes the text to `out`.
pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    let stage = match options.stage {
        Stage::Graph => einloom::Stage::Graph,
        Stage::Assignments => einloom::Stage::Assignments,
        Stage::Loops => einloom::Stage::Loops,
        Stage::Asm => einloom::Stage::Asm,
    };
    let text = match &Program::load(&options.subject.program)? {
        Program::Stablehlo(function) => {
            ensure!(!options.inputs.is_given(), "--inputs and --extent are for ONNX models");
            function.describe(stage)?
        }
        #[cfg(feature = "onnx")]
        program @ Program::Onnx(session) => {
            let model = session.model();
            let ports = [("input", model.inputs()), ("output", model.outputs())];
            let ports = ports.iter().flat_map(|(role, ports)| ports.iter().map(move |port| format!("# {role} {port}")));
            let programs = options.inputs.blame(session.describe(&options.inputs.read(program)?, stage))?;
            Vec::from_iter(ports.chain(programs)).join("\n")
        }
    };
    Ok(writeln!(out, "{}", text_report(&text, options.subject.json))?)
}
