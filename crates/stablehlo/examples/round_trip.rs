//! Runs self-checking programs as they are, and again after export and import, and requires the same outcomes.
//!
//! `cargo run --release -p einloom-stablehlo --example round_trip -- FILE...`

use std::error::Error;
use std::mem::discriminant;
use std::process::ExitCode;

use einloom_core::Array;
use einloom_graph::{Program, interpret};
use einloom_stablehlo::{Outcome, check, export, import};

type Run = Option<Vec<Array>>;
type Results = Result<Vec<Array>, Box<dyn Error>>;

fn direct(program: &Program, arguments: &[Array]) -> Results {
    Ok(interpret(program, arguments)?)
}

fn through_text(program: &Program, arguments: &[Array]) -> Results {
    direct(&import("the exported text", export(program, &[])?.as_bytes())?.program, arguments)
}

/// The outcome of each part of a file, and the results of each run.
fn record(file: &str, run: fn(&Program, &[Array]) -> Results) -> std::io::Result<(Vec<Outcome>, Vec<Run>)> {
    let mut runs = Vec::new();
    let outcomes = check(file, &std::fs::read(file)?, &mut |program, arguments| {
        let results = run(program, arguments).map_err(|error| error.to_string());
        runs.push(results.clone().ok());
        results
    });
    Ok((outcomes, runs))
}

fn main() -> std::io::Result<ExitCode> {
    let (mut identical, mut rounded, mut changed) = (0, 0, 0);
    for file in std::env::args().skip(1) {
        let ((before, first), (after, second)) = (record(&file, direct)?, record(&file, through_text)?);
        if first == second {
            identical += 1;
        } else if before.iter().map(discriminant).eq(after.iter().map(discriminant)) && !second.contains(&None) {
            println!("{file}: other bits, the same outcomes");
            rounded += 1;
        } else {
            println!("{file}: {before:?} became {after:?}");
            changed += 1;
        }
    }
    println!("{identical} files kept every bit, {rounded} more kept their outcomes, {changed} changed");
    Ok(if changed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
