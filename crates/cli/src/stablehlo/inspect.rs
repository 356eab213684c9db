//! `einloom inspect`: prints a program at one stage of compiling.

use std::io::Write;

use anyhow::Result;

use super::{Subject, text_report};

/// The flags of `einloom inspect`.
#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    subject: Subject,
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
    let text = options.subject.load()?.describe(stage)?;
    Ok(writeln!(out, "{}", text_report(&text, options.subject.json))?)
}
