//! The `einloom` command. Results go to standard output and progress to standard error; a failure exits with 1, bad
//! usage with 2, and a run that is stopped by a signal with 128 more than its number.
//!
//! It is a library only so that the Python package can hold it too, and promises nothing: depend on `einloom` instead.
#![forbid(unsafe_code)]
// What only a feature that is off would use. The default build finds what is truly unused.
#![cfg_attr(not(all(feature = "bpe", feature = "onnx", feature = "pretrained")), allow(dead_code, unused_imports))]

mod devices;
mod export;
mod model;
mod numbers;
mod predict;
#[cfg(feature = "pretrained")]
mod pretrained;
mod programs;
mod ranks;
#[cfg(feature = "serve")]
mod serve;
mod timing;
mod train;
mod tuning;

use std::ffi::OsString;
use std::io::{self, Write};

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
    #[cfg(feature = "pretrained")]
    Generate(pretrained::generate::Options),
    /// Talk with a pretrained language model
    #[cfg(feature = "pretrained")]
    Chat(pretrained::chat::Options),
    /// Measure how well a pretrained language model predicts a text
    #[cfg(feature = "pretrained")]
    Perplexity(pretrained::perplexity::Options),
    /// Turn texts into vectors with a pretrained model
    #[cfg(feature = "pretrained")]
    Embed(pretrained::embed::Options),
    /// Score passages by how well they answer a query, with a pretrained model
    #[cfg(feature = "pretrained")]
    Rerank(pretrained::rerank::Options),
    /// Find names and other entities in texts with a pretrained model
    #[cfg(feature = "pretrained")]
    Tag(pretrained::tag::Options),
    /// Translate or summarise texts with a pretrained model
    #[cfg(feature = "pretrained")]
    Translate(pretrained::translate::Options),
    /// Write down the speech in a recording with a pretrained model
    #[cfg(feature = "audio")]
    Transcribe(pretrained::transcribe::Options),
    /// Turn images into vectors with a pretrained model
    #[cfg(feature = "pretrained")]
    EmbedImages(pretrained::embed_images::Options),
    /// Label images or texts with a pretrained model
    #[cfg(feature = "pretrained")]
    Classify(pretrained::classify::Options),
    /// Draw pictures with a pretrained diffusion model
    #[cfg(feature = "pretrained")]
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

/// Runs a command line, whose first word is the program's name, and gives its exit code.
///
/// The command takes the process for its own: it installs settings and handles signals.
pub fn main(words: Vec<OsString>) -> u8 {
    let outcome = run(Arguments::parse_from(words), &mut io::stdout());
    // Rust does this at its exit only in a program of its own.
    let _ = io::stdout().flush();
    match outcome.map_err(anyhow::Error::downcast) {
        Ok(()) => 0,
        Err(Ok(Reported(code))) => code,
        Err(Err(error)) => {
            let _ = writeln!(io::stderr(), "error: {error:#}");
            Reported::FAILURE.0
        }
    }
}

fn run(Arguments { command, device }: Arguments, out: &mut dyn Write) -> anyhow::Result<()> {
    device.install()?;
    match command {
        Command::Train(options) => train::run(&options, out),
        Command::Predict(options) => predict::run(&options, out),
        #[cfg(feature = "pretrained")]
        Command::Generate(options) => pretrained::generate::run(&options, out),
        #[cfg(feature = "pretrained")]
        Command::Chat(options) => pretrained::chat::run(&options, out),
        #[cfg(feature = "pretrained")]
        Command::Perplexity(options) => pretrained::perplexity::run(&options, out),
        #[cfg(feature = "pretrained")]
        Command::Embed(options) => pretrained::embed::run(&options, out),
        #[cfg(feature = "pretrained")]
        Command::Rerank(options) => pretrained::rerank::run(&options, out),
        #[cfg(feature = "pretrained")]
        Command::Tag(options) => pretrained::tag::run(&options, out),
        #[cfg(feature = "pretrained")]
        Command::Translate(options) => pretrained::translate::run(&options, out),
        #[cfg(feature = "audio")]
        Command::Transcribe(options) => pretrained::transcribe::run(&options, out),
        #[cfg(feature = "pretrained")]
        Command::EmbedImages(options) => pretrained::embed_images::run(&options, out),
        #[cfg(feature = "pretrained")]
        Command::Classify(options) => pretrained::classify::run(&options, out),
        #[cfg(feature = "pretrained")]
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
