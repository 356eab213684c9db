//! Shows how time and memory grow with ten times the graph, the data or the steps. It reads Linux's `/proc`.
//!
//! `cargo bench -p einloom --bench timings -- growth`

use std::process::Command;
use std::time::Instant;
use std::{env, fs};

use einloom::data::{Dataset, Loader, ReadOptions};
use einloom::prelude::*;
use einloom::stablehlo::Function;

use crate::measure::mebibytes;
use crate::{Outcome, argument};

type Job = fn(usize) -> Outcome;

/// Each job, and the smaller of its two sizes.
const JOBS: [(&str, usize, Job); 9] = [
    ("Elementwise ops under `jit`", 5_000, |ops| read(jit(|x: &Tensor| chain(x, ops)).call(&rows(8))?)),
    ("Elementwise ops without `jit`", 50_000, |ops| read(chain(&rows(8), ops))),
    ("Elementwise ops under `grad`", 2_000, |ops| read(jit(grad(|x: &Tensor| chain(x, ops).sum(..))).call(&rows(8))?)),
    ("Layers in a training step", 100, |layers| train(layers, 8, 1)),
    ("Ops of StableHLO", 5_000, through_text),
    ("Rows in a batch", 50_000, |examples| train(2, examples, 20)),
    ("Rows of a CSV file, read and batched", 100_000, load),
    ("Training steps", 20_000, |steps| train(2, 8, steps)),
    ("Steps of a loop", 1_000_000, |steps| read(for_loop(0..steps, &rows(8), |_, x: &Tensor| x.cos()))),
];

fn rows(count: usize) -> Tensor {
    Key::new(0).normal([count, 16], DType::F32)
}

fn read(x: Tensor) -> Outcome {
    Ok(x.sum(..).item::<f32>().map(drop)?)
}

fn chain(x: &Tensor, ops: usize) -> Tensor {
    (0..ops / 2).fold(x.clone(), |y, _| (y + x).tanh())
}

fn through_text(ops: usize) -> Outcome {
    let text = jit(|x: &Tensor| chain(x, ops)).to_stablehlo(&rows(8))?;
    read(Function::parse(&text)?.call(&[rows(8)])?.remove(0))
}

fn train(layers: usize, examples: usize, steps: usize) -> Outcome {
    let model = vec![Linear::new(&Key::new(1), 16, 16); layers];
    let (mut state, x) = ((Adam::new(&model, 1e-3), model), rows(examples));
    let step = jit_mut(|(adam, model): &mut (Adam, Vec<Linear>), x: &Tensor| {
        let loss = |model: &Vec<Linear>| model.iter().fold(x.clone(), |x, layer| layer.forward(&x).tanh()).mean(..);
        let gradients = grad(loss)(model);
        adam.update(model, &gradients);
    });
    Ok((0..steps).try_for_each(|_| step.call(&mut state, &x))?)
}

fn load(examples: usize) -> Outcome {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("table.csv");
    let lines = (0..examples).map(|row| format!("{}.5,{}.25,{}\n", row % 977, row % 89, row % 3));
    fs::write(&path, String::from_iter(lines))?;
    let loader = Loader::new(&Dataset::read(path, &ReadOptions::new())?.train().0, 64)?.shuffle(0);
    (0..examples / 64).try_for_each(|number| read(loader.batch(number)?))
}

/// The seconds and the memory that a job takes, in a process of its own.
fn measure(job: usize, size: usize) -> Outcome<(f64, f64)> {
    let output = Command::new(env::current_exe()?).args(["growth", &job.to_string(), &size.to_string()]).output()?;
    let printed = String::from_utf8(output.stdout)?;
    let (seconds, peak) = printed.split_once(' ').ok_or_else(|| String::from_utf8_lossy(&output.stderr))?;
    Ok((seconds.parse()?, peak.parse()?))
}

pub fn run() -> Outcome {
    if let (Some(job), Some(size)) = (argument(1), argument(2)) {
        let start = Instant::now();
        JOBS[job.parse::<usize>()?].2(size.parse()?)?;
        print!("{} {}", start.elapsed().as_secs_f64(), mebibytes("VmHWM")?);
        return Ok(());
    }
    println!("| Of what | n | Seconds at n | At 10n | Ratio | Peak MiB at n | At 10n |\n|---|--:|--:|--:|--:|--:|--:|");
    for (job, (name, size, _)) in JOBS.into_iter().enumerate() {
        let ((short, small), (long, large)) = (measure(job, size)?, measure(job, 10 * size)?);
        println!("| {name} | {size} | {short:.2} | {long:.2} | {:.1} | {small:.0} | {large:.0} |", long / short);
    }
    Ok(())
}
