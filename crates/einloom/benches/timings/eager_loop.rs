//! Times loops of small ops without `jit`, and prints nanoseconds per op as JSON. `benchmarks/eager.py` runs the same
//! loops in PyTorch beside it.
//!
//! `cargo bench -p einloom --bench timings -- eager_loop`

use std::hint::black_box;
use std::time::Duration;

use einloom::Result;
use einloom::prelude::*;

use crate::Outcome;
use crate::measure::median_seconds;

const STEPS: usize = 20_000;
const RUNS: usize = 5;

/// Gives the next state from the state, a fixed tensor and a scalar that changes at each step.
type Step = fn(&Tensor, &Tensor, f64) -> Tensor;

/// Each loop's name, the shape of its tensors, its number of ops and its step.
const LOOPS: [(&str, &[usize], usize, Step); 5] = [
    ("one op", &[16], 1, |x, w, _| x + w),
    ("tensors", &[16], 4, |x, w, _| (x * w + w).abs() - w),
    ("scalars", &[16], 4, |x, _, scalar| (x * 0.5 + scalar).tanh() - scalar),
    ("layer", &[16, 16], 3, |x, w, _| (x.matmul(w) + w).tanh()),
    ("softmax", &[16, 16], 2, |x, w, _| (x + w).softmax(-1)),
];

/// The median run's time for each op. A loop that reads takes the sum of its state, which is one more op.
fn nanoseconds(shape: &[usize], ops: usize, step: Step, reads: bool) -> Result<f64> {
    let fixed = Tensor::full(shape, 0.05f32).contiguous()?;
    let run = || {
        let mut state = fixed.clone();
        for number in 1..=STEPS {
            state = step(&state, &fixed, 1.0 / number as f64);
            if reads {
                black_box(state.sum(..).item::<f32>()?);
            }
        }
        state.evaluate().map(drop)
    };
    Ok(median_seconds(RUNS, Duration::ZERO, run)? * 1e9 / (STEPS * (ops + usize::from(reads))) as f64)
}

pub fn run() -> Outcome {
    for (name, shape, ops, step) in LOOPS {
        for reads in [true, false] {
            let before = einloom::compilations();
            let time = nanoseconds(shape, ops, step, reads)?;
            let programs = einloom::compilations() - before;
            println!(r#"{{"loop": "{name}", "reads": {reads}, "ns": {time:.0}, "programs": {programs}}}"#);
        }
    }
    Ok(())
}
