//! Silences the process's output for a while.

use std::io::{self, Write};

use gag::Gag;

/// Which of the process's output streams to silence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Streams {
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
    /// Standard output and standard error.
    Both,
}

/// Keeps streams silent until it is dropped.
#[must_use = "the streams are restored when this is dropped"]
pub struct Quiet {
    _gags: [Option<Gag>; 2],
}

/// Discards all that the process writes to `streams`, from any thread or native library, until the guard is dropped.
///
/// It is an error to silence a stream that is already silent.
pub fn quiet(streams: Streams) -> io::Result<Quiet> {
    io::stdout().flush()?;
    let stdout = (streams != Streams::Stderr).then(Gag::stdout).transpose()?;
    let stderr = (streams != Streams::Stdout).then(Gag::stderr).transpose()?;
    Ok(Quiet { _gags: [stdout, stderr] })
}

impl Drop for Quiet {
    fn drop(&mut self) {
        // An unfinished line would otherwise wait in the buffer, and show later.
        let _ = io::stdout().flush();
    }
}
