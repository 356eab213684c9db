//! Times sparse attention, recurrences, sparse matrices, narrow floats and statistics. `benchmarks/research.py` runs it beside the peers.
//!
//! `cargo bench -p einloom --bench timings -- research [PART OF A NAME] [FOLDER]`
//!
//! Each line has a case, a way to compute it, and the median milliseconds. The folder gets the inputs and the result of each case.

use std::path::Path;
use std::time::Duration;

use einloom::nn::{self, AttentionOptions, Ctc, NativeSparse, attention};
use einloom::prelude::*;
use einloom::sparse::SparseMatrix;
use einloom::{Bins, QuantileMethod, Result, io};

use crate::measure::median_seconds;
use crate::{Outcome, argument, is_wanted};

const PATIENCE: Duration = Duration::from_millis(500);
const STEPS: usize = 4096;

type Function<'a> = &'a dyn Fn(&[Tensor]) -> Tensor;

fn report(case: &str, way: &str, call: impl Fn() -> Result<()>) -> Result<()> {
    println!("{case}\t{way}\t{:.4}", median_seconds(3, PATIENCE, call)? * 1e3);
    Ok(())
}

fn save(case: &str, inputs: &[Tensor], result: Tensor) -> Result<()> {
    let Some(folder) = argument(2) else { return Ok(()) };
    io::save(Path::new(&folder).join(format!("{case}.safetensors")), &(inputs.to_vec(), result))
}

/// Times each way, of which the first is the library's.
fn compare(case: &str, inputs: &[Tensor], ways: &[(&str, Function)]) -> Result<()> {
    if !is_wanted(case) {
        return Ok(());
    }
    let inputs = inputs.iter().map(Tensor::contiguous).collect::<Result<Vec<_>>>()?;
    for (way, function) in ways {
        let compiled = jit(|inputs: &Vec<Tensor>| function(inputs));
        report(case, way, || compiled.call(&inputs).map(drop))?;
    }
    save(case, &inputs, ways[0].1(&inputs))
}

/// The same, and then with the gradients of all the floats. Their sums of squares are the result.
fn with_gradients(case: &str, inputs: &[Tensor], ways: &[(&str, Function)]) -> Result<()> {
    compare(case, inputs, ways)?;
    let sizes = |function: Function, inputs: &[Tensor]| {
        let gradients = grad(|inputs: &Vec<Tensor>| function(inputs).square().sum(..))(&inputs.to_vec());
        let floats = gradients.iter().filter(|gradient| gradient.dtype().is_float());
        Tensor::stack(Vec::from_iter(floats.map(|gradient| gradient.square().sum(..))), 0)
    };
    let both =
        Vec::from_iter(ways.iter().map(|&(way, function)| (way, move |inputs: &[Tensor]| sizes(function, inputs))));
    let both = Vec::from_iter(both.iter().map(|(way, function)| (*way, function as Function)));
    compare(&format!("{case}, with gradients"), inputs, &both)
}

fn normal<const RANK: usize>(seed: u64, shape: [usize; RANK]) -> Tensor {
    Key::new(seed).normal(shape, DType::F32)
}

fn sparse_attention() -> Result<()> {
    let (all, causal) = (AttentionOptions::new(), AttentionOptions::new().causal());
    for (tokens, block) in [(1024, 64), (8192, 128)] {
        let ranks = normal(3, [4, tokens / block, tokens / block]).argsort(-1);
        let inputs =
            [&[0, 1, 2].map(|seed| normal(seed, [4, tokens, 64]))[..], &[ranks.lt((tokens / block / 8) as i32)]]
                .concat();
        let sparse = |x: &[Tensor]| attention(&x[0], &x[1], &x[2], &all.clone().blocks(&x[3], [block; 2]));
        let dense = |x: &[Tensor]| attention(&x[0], &x[1], &x[2], &all);
        with_gradients(&format!("blocks {tokens}"), &inputs, &[("einloom", &sparse), ("dense", &dense)])?;
    }
    for tokens in [4096, 16384] {
        let inputs = [normal(0, [16, tokens, 64]), normal(1, [1, tokens, 64]), normal(2, [1, tokens, 64])];
        let sparse =
            |x: &[Tensor]| NativeSparse::new().attend(&x[0], &x[1], &x[2], &Tensor::ones([3], DType::F32), &all);
        let dense = |x: &[Tensor]| attention(&x[0], &x[1], &x[2], &causal);
        with_gradients(&format!("native {tokens}"), &inputs, &[("einloom", &sparse), ("dense", &dense)])?;
    }
    for (sequences, prompt, cached) in [(8, 32, 100), (32, 256, 1000)] {
        let (entries, is_prompt) = (64, Tensor::arange(sequences, DType::I32).eq(0));
        let table = Key::new(0).permutation(sequences * entries).reshape([sequences, entries]);
        let [keys, values] = [1, 2].map(|seed| normal(seed, [sequences * entries, 3, 32, 64]));
        let counts = is_prompt.select(prompt as i32, 1);
        let inputs = [
            normal(0, [9, prompt + sequences - 1, 64]),
            keys,
            values,
            table,
            Tensor::full([sequences], cached),
            counts,
        ];
        let paged = |x: &[Tensor], first, count| {
            causal.clone().pages(&x[3].narrow(0, first, count)).position(&x[4].narrow(0, first, count))
        };
        let ragged = |x: &[Tensor]| attention(&x[0], &x[1], &x[2], &paged(x, 0, sequences).ragged(&x[5]));
        let apart = |x: &[Tensor]| {
            let steps = x[0].narrow(1, prompt, sequences - 1).transpose(0, 1).unsqueeze(2);
            let prompt = attention(&x[0].narrow(1, 0, prompt).unsqueeze(0), &x[1], &x[2], &paged(x, 0, 1));
            let steps = attention(&steps, &x[1], &x[2], &paged(x, 1, sequences - 1));
            Tensor::concatenate([&prompt.squeeze(0), &steps.squeeze(2).transpose(0, 1)], 1)
        };
        compare(
            &format!("ragged {sequences}"),
            &inputs,
            &[("einloom", &ragged), ("compiled for these counts", &apart)],
        )?;
    }
    Ok(())
}

/// A recurrence by its definition. `step` gets the state, and a column for each of the inputs, whose first are the queries.
fn stepwise(x: &[Tensor], step: impl Fn(&Tensor, &[Tensor]) -> Tensor) -> Tensor {
    let state = Tensor::zeros([x[0].size(0), x[0].size(2), x[0].size(2)], DType::F32);
    let (_, outputs) = scan(&state, &x.to_vec().map(|x| x.transpose(0, 1).unsqueeze(-1)), |state, x| {
        let state = step(state, x);
        (state.clone(), (&x[0] * state).sum(1))
    });
    outputs.transpose(0, 1)
}

fn recurrences() -> Result<()> {
    for (heads, features) in [(2, 32), (4, 64), (8, 128)] {
        let [q, k, v, w, a] =
            [0, 1, 2, 3, 4].map(|seed| normal(seed, [heads, STEPS, features]) / (features as f64).sqrt());
        let [g, share] = [5, 6].map(|seed| normal(seed, [heads, STEPS, 1]).sigmoid());
        let (size, rate) = (format!("{heads}x{features}"), Tensor::full([1, 1], -1_f32));
        let with = |more: &[Tensor]| [&[q.clone(), k.clone(), v.clone()], more].concat();

        let chunked = |x: &[Tensor]| nn::selective_scan(&x[2], &x[3], &rate, &x[1], &x[0], None).0;
        let plain = |x: &[Tensor]| stepwise(x, |state, x| (-&x[3]).exp() * state + &x[3] * &x[1] * x[2].t());
        with_gradients(
            &format!("mamba2 {size}"),
            &with(&[&g * 0.1]),
            &[("einloom", &chunked), ("plain scan", &plain)],
        )?;

        let chunked = |x: &[Tensor]| nn::gated_delta_rule(&x[0], &x[1], &x[2], &x[3], &x[4], None).0;
        let plain = |x: &[Tensor]| {
            stepwise(x, |state, x| {
                let state = x[3].exp() * state;
                &state + &x[1] * (&x[4] * (x[2].t() - (&x[1] * &state).sum(keep(1))))
            })
        };
        with_gradients(
            &format!("delta {size}"),
            &with(&[&g * -0.1, share.clone()]),
            &[("einloom", &chunked), ("plain scan", &plain)],
        )?;

        let chunked = |x: &[Tensor]| nn::rwkv7(&x[0], &x[1], &x[2], &x[3], [&x[4], &x[5]], None).0;
        let plain = |x: &[Tensor]| {
            stepwise(x, |state, x| x[3].exp() * state + &x[5] * (&x[4] * state).sum(keep(1)) + &x[1] * x[2].t())
        };
        let inputs = with(&[w.sigmoid() * -0.2, -&a, a * share]);
        with_gradients(&format!("rwkv7 {size}"), &inputs, &[("einloom", &chunked), ("plain scan", &plain)])?;
    }
    Ok(())
}

fn sparse_matrices() -> Result<()> {
    let scattered = |rows: usize, each: usize, skew: f64| {
        [(0, skew), (1, 1.0)].map(|(seed, power)| {
            (Key::new(seed).uniform([rows * each], DType::F64).pow(power) * rows as f64).cast(DType::I32)
        })
    };
    let cells = Tensor::arange(1_000_000, DType::I32).unsqueeze(1);
    let stencil =
        [cells.repeat(5, 1), (&cells + Tensor::from([-1000, -1, 0, 1, 1000])).clamp(0, 999_999)].map(|x| x.flatten(0));
    let patterns = [
        ("2000x10", 2000, scattered(2000, 10, 1.0)),
        ("200000x10", 200_000, scattered(200_000, 10, 1.0)),
        ("20000x100", 20_000, scattered(20_000, 100, 1.0)),
        ("skewed", 100_000, scattered(100_000, 20, 3.0)),
        ("stencil", 1_000_000, stencil),
    ];
    for (name, size, [rows, columns]) in patterns.iter().filter(|(name, ..)| is_wanted(&format!("sparse {name}"))) {
        let a = SparseMatrix::from_coo([*size; 2], rows, columns, &normal(2, [rows.numel()]))?;
        a.evaluate_all()?;
        for (operand, x) in [("a vector", normal(3, [*size])), ("32 columns", normal(3, [*size, 32]))] {
            let (case, operands) = (format!("sparse {name} by {operand}"), (a.clone(), x.contiguous()?));
            let product = jit(|(a, x): &(SparseMatrix, Tensor)| a.matmul(x));
            report(&case, "einloom", || product.call(&operands).map(drop))?;
            report(&case, "without jit", || a.matmul(&operands.1).evaluate().map(drop))?;
            save(&case, &[&a.to_csr()[..], &[x]].concat(), product.call(&operands)?)?;
        }
    }
    Ok(())
}

fn narrow_weights() -> Result<()> {
    for rows in [1, 256].into_iter().filter(|_| is_wanted("weights")) {
        let (layer, x) = (Linear::new(&Key::new(0), 4096, 14336), normal(1, [rows, 4096]).contiguous()?);
        for format in ["bf16", "fp8", "nf4", "mxfp4", "int4"] {
            let (forward, operands) =
                (jit(|(layer, x): &(Linear, Tensor)| layer.forward(x)), (layer.packed(format.parse()?)?, x.clone()));
            report(&format!("weights by {rows} rows"), format, || forward.call(&operands).map(drop))?;
        }
    }
    Ok(())
}

fn statistics() -> Result<()> {
    for (batch, steps, classes, places) in [(4, 50, 30, 10), (32, 500, 1000, 100)] {
        let labels = Key::new(1).integers([batch, places], 1..classes as i32);
        let inputs = [
            normal(0, [batch, steps, classes]),
            Tensor::full([batch], steps as i32),
            labels,
            Tensor::full([batch], places as i32),
        ];
        with_gradients(
            &format!("ctc {steps}"),
            &inputs,
            &[("einloom", &|x| Ctc::new().each(&x[0], &x[1], &x[2], &x[3]))],
        )?;
    }
    for count in [1000, 4_000_000] {
        let x = [normal(0, [count]), Tensor::linspace(-2.0..=2.0, 500, DType::F32), normal(1, [500])];
        compare(
            &format!("quantiles {count}"),
            &x,
            &[("einloom", &|x| x[0].quantiles(&[0.1, 0.5, 0.9], 0, QuantileMethod::Linear))],
        )?;
        compare(&format!("medians {count}"), &x, &[("einloom", &|x| x[0].reshape([count / 100, 100]).median(1))])?;
        compare(&format!("histogram {count}"), &x, &[("einloom", &|x| x[0].histogram(&Bins::even(100, -3.0..=3.0)))])?;
        compare(&format!("interpolate {count}"), &x, &[("einloom", &|x| x[0].interpolate(&x[1], &x[2]))])?;
    }
    Ok(())
}

pub fn run() -> Outcome {
    Ok([sparse_attention, recurrences, sparse_matrices, narrow_weights, statistics]
        .iter()
        .try_for_each(|part| part())?)
}
