//! `einloom translate`: writes a text for each text, such as its translation or its summary.

use std::cell::RefCell;
use std::io::{self, Write};

use anyhow::Result;
use einloom_models::{Finish, Translation, Translator};
use serde_json::json;

use super::lines::Texts;
use super::results::{List, write_json};
use super::writing::Choices;
use super::{Model, Repeat};

/// The flags of `einloom translate`.
#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    model: Model,
    #[command(flatten)]
    texts: Texts,
    /// Put this before each text, as in "translate English to German: " or "summarize: " for T5
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    prefix: String,
    #[command(flatten)]
    repeat: Repeat,
    #[command(flatten)]
    choices: Choices,
}

/// Runs the command, and writes its results to `out`.
pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    let (lines, translator) = (options.texts.open()?, Translator::load(&options.model.source()?)?);
    let sampling = options.choices.sampling(translator.sampling(), 0)?;
    let translator = RefCell::new(if options.texts.truncate { translator.truncating() } else { translator });
    // A model would make something up for a blank line.
    let encode = |text: &str| {
        (!text.trim().is_empty()).then(|| translator.borrow().encode(&format!("{}{text}", options.prefix))).transpose()
    };
    let (mut median_ms, mut unfinished) = (0.0, 0);
    let translate = |lines: &[Option<Vec<u32>>]| {
        let texts = Vec::from_iter(lines.iter().flatten().cloned());
        let written =
            options.repeat.add_time(&mut median_ms, || Ok(translator.borrow_mut().translate(&texts, &sampling)?))?;
        unfinished += written.iter().filter(|translation| translation.finish == Finish::Length).count();
        let mut written = written.into_iter().map(|Translation { text, tokens, .. }| (text, tokens));
        Ok(lines.iter().map(|line| line.as_ref().and_then(|_| written.next()).unwrap_or_default()).collect())
    };
    if options.model.json {
        let (mut texts, mut lists) = (List::new(), List::new());
        lines.work("translate", encode, translate, |_, _, (text, tokens)| texts.push(text).and(lists.push(tokens)))?;
        write_json([("texts", texts), ("tokens", lists)], &json!({ "median_ms": median_ms }), out)?;
    } else {
        let show = |_, _, (text, _): (String, _)| Ok(writeln!(out, "{}", text.trim().replace(['\r', '\n'], " "))?);
        lines.work("translate", encode, translate, show)?;
    }
    if unfinished > 0 {
        writeln!(io::stderr(), "note: {unfinished} of the texts were cut short by the limit that --max-tokens sets")?;
    }
    Ok(())
}
