//! `einloom transcribe`: writes down the speech in a recording.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use einloom_models::{Listening, Recording, Segment, Transcriber};
use serde_json::json;

use super::Model;
use super::lines::progress_bar;
use super::results::{List, write_json};
use crate::numbers::beams;

/// The flags of `einloom transcribe`.
#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    model: Model,
    /// A WAV, AIFF, CAF, FLAC, MP3, Ogg Vorbis, MP4 or Matroska file, or - for standard input
    #[arg(value_name = "AUDIO")]
    recording: PathBuf,
    /// The language that is spoken, such as en or de [default: as the first speech sounds]
    #[arg(long, value_name = "CODE")]
    language: Option<String>,
    /// Write in English, whatever is spoken
    #[arg(long)]
    translate: bool,
    /// What to write
    #[arg(long, value_name = "FORMAT", default_value = "text", conflicts_with = "json")]
    format: Format,
    /// With --json, time the segments even of a recording under 30 seconds
    #[arg(long, requires = "json")]
    timestamps: bool,
    /// Search among so many texts at a time [default: the model's own, or 1]
    #[arg(long, value_name = "N", value_parser = beams())]
    beams: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// A line for each segment
    Text,
    /// SubRip subtitles
    Srt,
    /// WebVTT subtitles
    Vtt,
}

/// Runs the command, and writes its results to `out`.
pub fn run(options: &Options, out: &mut dyn Write) -> Result<()> {
    let recording = match &options.recording {
        path if path == "-" => Recording::from_reader("standard input", io::stdin())?,
        path => Recording::open(path)?,
    };
    let listening = options.listening();
    let mut transcriber = Transcriber::load_for(&options.model.source()?, &listening)?;
    let (start, bar) = (Instant::now(), progress_bar(recording.seconds().map(|it| it as usize), "second")?);
    let sound = recording.samples(transcriber.model().sample_rate());
    let mut transcript = transcriber.transcribe(sound, &listening)?;

    if options.format == Format::Vtt {
        writeln!(out, "WEBVTT\n")?;
    }
    let (mut whole, mut segments) = (String::new(), List::new());
    for (segment, number) in transcript.by_ref().zip(1..) {
        let segment = segment?;
        let Segment { seconds, text, tokens, .. } = &segment;
        if options.model.json {
            whole.push_str(text);
            segments.push(json!({ "start": seconds.start, "end": seconds.end, "text": text, "tokens": tokens }))?;
        } else {
            bar.suspend(|| writeln!(out, "{}", options.format.entry(number, &segment)))?;
        }
        bar.set_position(seconds.end as u64);
    }
    if options.model.json {
        let (language, seconds, run_ms) =
            (transcript.language(), transcript.seconds(), 1e3 * start.elapsed().as_secs_f64());
        let others = json!({ "text": whole.trim(), "language": language, "seconds": seconds, "run_ms": run_ms });
        write_json([("segments", segments)], &others, out)?;
    }
    Ok(())
}

impl Options {
    fn listening(&self) -> Listening {
        let mut listening = self.language.iter().fold(Listening::new(), Listening::language);
        listening = self.beams.into_iter().fold(listening, Listening::beams);
        listening = if self.translate { listening.translate() } else { listening };
        if self.timestamps || self.format != Format::Text { listening.timestamps() } else { listening }
    }
}

impl Format {
    fn entry(self, number: usize, segment: &Segment) -> String {
        // A blank line would end a subtitle.
        let text = Vec::from_iter(segment.text.split_whitespace()).join(" ");
        let span = |point| format!("{} --> {}", clock(segment.seconds.start, point), clock(segment.seconds.end, point));
        match self {
            Format::Text => text,
            // SubRip has no escapes, so what would be a tag or a time gets the like-looking angle quotes.
            Format::Srt => format!("{number}\n{}\n{}\n", span(','), text.replace('<', "‹").replace('>', "›")),
            Format::Vtt => {
                format!("{}\n{}\n", span('.'), text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
            }
        }
    }
}

fn clock(seconds: f64, point: char) -> String {
    let milliseconds = (seconds * 1e3).round() as u64;
    let whole = milliseconds / 1000;
    format!("{:02}:{:02}:{:02}{point}{:03}", whole / 3600, whole / 60 % 60, whole % 60, milliseconds % 1000)
}

#[cfg(test)]
mod tests {
    #[test]
    fn times_round_to_the_millisecond_and_carry() {
        assert_eq!(super::clock(3725.0199, ','), "01:02:05,020");
        assert_eq!(super::clock(59.9999, '.'), "00:01:00.000");
    }
}
