//! Times warm calls of tiny jitted functions, which are all overhead.
//!
//! `cargo bench -p einloom --bench timings -- call_overhead`

use std::hint::black_box;
use std::time::Duration;

use einloom::Result;
use einloom::prelude::*;

use crate::Outcome;
use crate::measure::median_seconds;

const BATCHES: usize = 201;
const CALLS: u32 = 1000;

/// Prints the time of a call in the median batch.
fn report(name: &str, mut call: impl FnMut() -> Result<()>) -> Result<()> {
    let seconds = median_seconds(BATCHES, Duration::ZERO, || (0..CALLS).try_for_each(|_| call()))?;
    println!("{name:40}{:>6.0} ns", seconds * 1e9 / f64::from(CALLS));
    Ok(())
}

pub fn run() -> Outcome {
    let x = Tensor::from([1f32, 2.0, 3.0, 4.0]);
    let increment = jit(|x: &Tensor| x + 1);
    report("jit, x + 1", || increment.call(black_box(&x)).map(drop))?;

    let mut state = (x.zeros_like(), x.zeros_like());
    let step = jit_mut(|(weight, momentum): &mut (Tensor, Tensor), target: &Tensor| {
        let error = &*weight - target;
        *momentum = &*momentum * 0.5 + error.sign();
        *weight -= &*momentum * 0.01;
        error.square().sum(..)
    });
    Ok(report("jit_mut, two arrays and a loss", || step.call(&mut state, black_box(&x)).map(drop))?)
}
