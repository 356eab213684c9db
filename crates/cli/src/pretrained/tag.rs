//! `einloom tag`: finds names and other entities in texts.

use std::io::Write;

use anyhow::Result;
use einloom_models::{Entity, Scorer, Task};
use serde::Serialize;
use serde_json::json;

use super::lines::Texts;
use super::results::{List, Table, as_text, write_json};
use super::{Model, Repeat};

/// The flags of `einloom tag`.
#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    model: Model,
    #[command(flatten)]
    texts: Texts,
    #[command(flatten)]
    repeat: Repeat,
}

/// An entity, with its place in characters.
#[derive(Serialize)]
struct Found<'a> {
    start: usize,
    end: usize,
    label: &'a str,
    probability: f32,
    words: &'a str,
}

impl<'a> Found<'a> {
    fn new(text: &'a str, Entity { label, span, score, .. }: &'a Entity) -> Found<'a> {
        let (start, words) = (text[..span.start].chars().count(), &text[span.clone()]);
        Found { start, end: start + words.chars().count(), label, probability: *score, words }
    }
}

/// Runs the command, and writes its results to `out`.
pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    let (lines, scorer) = (options.texts.open()?, Scorer::load(&options.model.source()?, Task::Tag)?);
    let scorer = if options.texts.truncate { scorer.truncating() } else { scorer };
    let (encode, mut median_ms) = (|text: &str| scorer.encode(text), 0.0);
    let tag = |texts: &[_]| options.repeat.add_time(&mut median_ms, || Ok(scorer.entities(texts)?));
    if options.model.json {
        let mut lists = List::new();
        lines.work("tag", encode, tag, |_, text, entities| {
            lists.push(Vec::from_iter(entities.iter().map(|entity| Found::new(&text, entity))))
        })?;
        return write_json([("entities", lists)], &json!({ "median_ms": median_ms }), out);
    }
    let mut table = Table::new(&["number", "start", "end", "label", "probability", "words"], out);
    lines.work("tag", encode, tag, |number, text, entities| {
        let found = entities.iter().map(|entity| Found::new(&text, entity));
        table.extend(found.map(|it| (number, it.start, it.end, as_text(it.label), it.probability, as_text(it.words))))
    })?;
    table.finish()
}
