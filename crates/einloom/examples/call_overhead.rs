//! Times warm calls of tiny jitted functions, which are all overhead.
//!
//! `cargo run --release -p einloom --example call_overhead`

use std::hint::black_box;
use std::time::Instant;

use einloom::Result;
use einloom::prelude::*;

const BATCHES: usize = 201;
const CALLS: u32 = 1000;

/// Prints the time of a call in the median batch.
fn report(name: &str, mut call: impl FnMut() -> Result<()>) -> Result<()> {
    let mut batch = || {
        let start = Instant::now();
        (0..CALLS).try_for_each(|_| call()).map(|()| start.elapsed())
    };
    let mut times = (0..BATCHES).map(|_| batch()).collect::<Result<Vec<_>>>()?;
    times.sort_unstable();
    println!("{name:40}{:>6} ns", (times[BATCHES / 2] / CALLS).as_nanos());
    Ok(())
}

fn main() -> Result<()> {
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
    report("jit_mut, two arrays and a loss", || step.call(&mut state, black_box(&x)).map(drop))
}
