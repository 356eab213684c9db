//! `einloom chat`: holds a conversation, in the model's own template.

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result};
use einloom_models::{ChatTemplate, Limits, Message};
use serde_json::json;

use super::Model;
use super::writing::{Choices, Manner, Written};

/// The flags of `einloom chat`.
#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    model: Model,
    /// The one message to answer. Without it, each line of standard input is a message
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Instructions that come before the conversation
    #[arg(long, value_name = "TEXT")]
    system: Option<String>,
    #[command(flatten)]
    manner: Manner,
    #[command(flatten)]
    choices: Choices,
}

/// Runs the command, and writes its results to `out`.
pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    let source = options.model.source()?;
    let (template, mut generator) = (ChatTemplate::load(&source)?, options.manner.generator(&source, Limits::new())?);
    let mut messages = Vec::from_iter(options.system.iter().map(|text| Message::new("system", text)));
    let (mut replies, context) = (Vec::new(), options.manner.context(&generator));
    while let Some(text) = next_message(options, replies.is_empty())? {
        messages.push(Message::new("user", text));
        let sampling = options.choices.sampling(generator.sampling(), replies.len() as u64)?;
        let hidden = &mut io::sink();
        let generation = generator.reply(&template, &messages, &sampling)?;
        let reply = Written::stream(generation, context, if options.model.json { hidden } else { out })?;
        replies.push(reply.to_json());
        messages.push(Message::new("assistant", reply.text));
    }
    if options.model.json {
        let mut report = replies.last().cloned().unwrap_or(json!({}));
        report["replies"] = replies.into();
        writeln!(out, "{report}")?;
    }
    Ok(())
}

/// The user's next message, until there are no more.
fn next_message(options: &Options, first: bool) -> Result<Option<String>> {
    if options.prompt.is_some() {
        return Ok(options.prompt.clone().filter(|_| first));
    }
    loop {
        if io::stdin().is_terminal() {
            write!(io::stderr(), "> ")?;
        }
        match io::stdin().lines().next().transpose().context("cannot read standard input")? {
            Some(line) if line.trim().is_empty() => {}
            line => return Ok(line),
        }
    }
}
