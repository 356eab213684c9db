//! Time and memory.

use std::fs;
use std::time::{Duration, Instant};

use einloom::Result;

use crate::Outcome;

/// The median seconds of a call, over at least so many `calls`, and as many more as there is `patience` for. A first
/// call, which may compile, does not count.
pub fn median_seconds(calls: usize, patience: Duration, mut call: impl FnMut() -> Result<()>) -> Result<f64> {
    call()?;
    let (begun, mut times) = (Instant::now(), Vec::new());
    while times.len() < calls || begun.elapsed() < patience {
        let start = Instant::now();
        call()?;
        times.push(start.elapsed());
    }
    times.sort_unstable();
    Ok(times[times.len() / 2].as_secs_f64())
}

/// A figure of this process's memory, such as `VmRSS`, from Linux's `/proc`.
pub fn mebibytes(name: &str) -> Outcome<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let field = status.split_whitespace().skip_while(|word| word.strip_suffix(':') != Some(name)).nth(1);
    Ok(field.ok_or(format!("{name} is not given"))?.parse::<f64>()? / 1024.0)
}
