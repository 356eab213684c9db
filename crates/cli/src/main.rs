//! The `einloom` command. Results go to standard output and progress to standard error; a failure exits with 1, bad
//! usage with 2, and a run that is stopped by a signal with 128 more than its number.
#![forbid(unsafe_code)]

mod devices;
mod export;
mod model;
mod numbers;
mod predict;
mod pretrained;
mod programs;
mod ranks;
#[cfg(feature = "serve")]
mod serve;
mod timing;
mod train;
mod tuning;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

/// A tensor library with its own array compiler.
#[derive(Parser)]
#[command(name = "einloom", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    device: devices::Choice,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Train a network on images, a table or a text
    Train(Box<train::Options>),
    /// Apply a trained network to new data
    Predict(predict::Options),
    /// Continue a text with a pretrained language model
    Generate(pretrained::generate::Options),
    /// Talk with a pretrained language model
    Chat(pretrained::chat::Options),
    /// Measure how well a pretrained language model predicts a text
    Perplexity(pretrained::perplexity::Options),
    /// Turn texts into vectors with a pretrained model
    Embed(pretrained::embed::Options),
    /// Score passages by how well they answer a query, with a pretrained model
    Rerank(pretrained::rerank::Options),
    /// Find names and other entities in texts with a pretrained model
    Tag(pretrained::tag::Options),
    /// Translate or summarise texts with a pretrained model
    Translate(pretrained::translate::Options),
    /// Write down the speech in a recording with a pretrained model
    #[cfg(feature = "audio")]
    Transcribe(pretrained::transcribe::Options),
    /// Turn images into vectors with a pretrained model
    EmbedImages(pretrained::embed_images::Options),
    /// Label images or texts with a pretrained model
    Classify(pretrained::classify::Options),
    /// Draw pictures with a pretrained diffusion model
    Imagine(pretrained::imagine::Options),
    /// Answer OpenAI's API over HTTP with pretrained models
    #[cfg(feature = "serve")]
    Serve(serve::Options),
    /// Run a StableHLO program or an ONNX model
    Run(programs::run::Options),
    /// Time a StableHLO program or an ONNX model
    Bench(programs::bench::Options),
    /// Run self-checking StableHLO programs
    Check(programs::check::Options),
    /// Print a StableHLO program or an ONNX model at one stage of compiling
    Inspect(programs::inspect::Options),
    /// Print a trained network, an ONNX model, a StableHLO program or a gradient as StableHLO
    Export(export::Options),
    /// Show or clear the tuner's cache
    Cache(tuning::Options),
    /// List what programs can run on
    Devices(devices::Options),
}

/// An ending that the command has explained in its own words, with its exit code.
#[derive(Debug, thiserror::Error)]
#[error("the command ends with code {0}")]
struct Reported(u8);

impl Reported {
    const FAILURE: Reported = Reported(1);

    /// The code that shells give a process which this signal has ended.
    fn signal(number: i32) -> Reported {
        Reported(128 + number as u8)
    }
}

fn main() -> ExitCode {
    match run(Arguments::parse(), &mut io::stdout()).map_err(anyhow::Error::downcast) {
        Ok(()) => ExitCode::SUCCESS,
        Err(Ok(Reported(code))) => ExitCode::from(code),
        Err(Err(error)) => {
            let _ = writeln!(io::stderr(), "error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(Arguments { command, device }: Arguments, out: &mut dyn Write) -> anyhow::Result<()> {
    device.install()?;
    match command {
        Command::Train(options) => train::run(&options, out),
        Command::Predict(options) => predict::run(&options, out),
        Command::Generate(options) => pretrained::generate::run(&options, out),
        Command::Chat(options) => pretrained::chat::run(&options, out),
        Command::Perplexity(options) => pretrained::perplexity::run(&options, out),
        Command::Embed(options) => pretrained::embed::run(&options, out),
        Command::Rerank(options) => pretrained::rerank::run(&options, out),
        Command::Tag(options) => pretrained::tag::run(&options, out),
        Command::Translate(options) => pretrained::translate::run(&options, out),
        #[cfg(feature = "audio")]
        Command::Transcribe(options) => pretrained::transcribe::run(&options, out),
        Command::EmbedImages(options) => pretrained::embed_images::run(&options, out),
        Command::Classify(options) => pretrained::classify::run(&options, out),
        Command::Imagine(options) => pretrained::imagine::run(&options, out),
        #[cfg(feature = "serve")]
        Command::Serve(options) => serve::run(&options, out),
        Command::Run(options) => programs::run::run(&options, out),
        Command::Bench(options) => programs::bench::run(&options, out),
        Command::Check(options) => programs::check::run(&options, out),
        Command::Inspect(options) => programs::inspect::run(&options, out),
        Command::Export(options) => export::run(&options, out),
        Command::Cache(options) => tuning::run(&options, out),
        Command::Devices(options) => devices::run(&options, &device, out),
    }
}
