//! The inputs of a bulk command, from its arguments or as a stream of lines, with a bar of progress.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// The texts that are held at a time. Among so many, each finds others of about its length for a batch.
const CHUNK: usize = 2048;

/// The flags that give texts.
#[derive(clap::Args)]
pub struct Texts {
    /// The texts
    #[arg(value_name = "TEXT", required_unless_present = "file")]
    pub texts: Vec<String>,
    /// Take each line of this file, or with - of standard input
    #[arg(long, value_name = "PATH", conflicts_with = "texts")]
    pub file: Option<PathBuf>,
    /// Cut texts that are too long for the model, rather than refuse them
    #[arg(long)]
    pub truncate: bool,
}

/// Lines, or arguments, that are read only as they are needed.
pub struct Lines {
    pub lines: Box<dyn Iterator<Item = Result<String>>>,
    pub count: Option<usize>,
    /// What an error calls one.
    unit: &'static str,
}

impl Texts {
    pub fn open(&self) -> Result<Lines> {
        if let Some(name) = self.texts.iter().find(|text| Path::new(text).is_file()) {
            writeln!(io::stderr(), "note: `{name}` is taken as a text: for the lines of that file, give --file")?;
        }
        self.file.as_deref().map_or_else(|| Ok(Lines::given(self.texts.clone())), Lines::open)
    }
}

impl Lines {
    pub fn given(texts: Vec<String>) -> Lines {
        Lines { count: Some(texts.len()), lines: Box::new(texts.into_iter().map(Ok)), unit: "text" }
    }

    /// A file that can be read twice is checked and counted first.
    pub fn open(path: &Path) -> Result<Lines> {
        let count = || read(path)?.try_fold(0, |count, line| line.map(|_| count + 1));
        let count = (path != "-" && path.is_file()).then(count).transpose()?;
        Ok(Lines { lines: Box::new(read(path)?), count, unit: "line" })
    }

    /// Hands what `encode` makes of each line to `run`, a chunk at a time, and each answer to `show`, after the line's
    /// number from 1 and its text.
    pub fn work<Tokens, Answer>(
        mut self,
        job: &str,
        encode: impl Fn(&str) -> einloom_models::Result<Tokens>,
        mut run: impl FnMut(&[Tokens]) -> Result<Vec<Answer>>,
        mut show: impl FnMut(usize, String, Answer) -> Result<()>,
    ) -> Result<()> {
        let bar = progress_bar(self.count, self.unit)?;
        loop {
            let texts = self.lines.by_ref().take(CHUNK).collect::<Result<Vec<_>>>()?;
            let (count @ 1.., first) = (texts.len(), bar.position() as usize + 1) else { return Ok(()) };
            let encode = |(text, number): (&String, usize)| {
                encode(text).with_context(|| format!("cannot {job} {} {number} (--truncate cuts long ones)", self.unit))
            };
            let tokens = texts.iter().zip(first..).map(encode).collect::<Result<Vec<_>>>()?;
            let mut answered = texts.into_iter().zip(first..).zip(run(&tokens)?);
            bar.suspend(|| answered.try_for_each(|((text, number), answer)| show(number, text, answer)))?;
            bar.inc(count as u64);
        }
    }
}

/// The lines of a file, or for `-` of standard input, in UTF-8 or as its byte-order mark says.
fn read(path: &Path) -> Result<impl Iterator<Item = Result<String>> + use<>> {
    let name = path.display().to_string();
    let bytes: Box<dyn Read> =
        if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path).context(name.clone())?) };
    let text = BufReader::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes));
    Ok(text.lines().flat_map(move |line| match line {
        // UTF-16 without its mark passes for UTF-8 that is half zeros.
        Ok(line) if !line.contains('\0') => {
            line.strip_suffix('\r').unwrap_or(&line).split('\r').map(|line| Ok(line.to_owned())).collect()
        }
        Err(cause) if cause.kind() != io::ErrorKind::InvalidData => vec![Err(anyhow!("{name}: {cause}"))],
        _ => vec![Err(anyhow!("{name}: it is not text in UTF-8"))],
    }))
}

/// A bar for so many of a `unit`, if that is known. It is drawn on standard error, if that is a terminal.
pub fn progress_bar(count: Option<usize>, unit: &str) -> Result<ProgressBar> {
    let (bar, template) = match count {
        Some(count) => (ProgressBar::new(count as u64), format!("{{bar:32}} {{pos}}/{{len}} {unit}s, {{eta}} left")),
        None => (ProgressBar::no_length(), format!("{{spinner}} {{pos}} {unit}s in {{elapsed}}")),
    };
    Ok(bar.with_style(ProgressStyle::with_template(&template)?).with_finish(ProgressFinish::AndClear))
}
