//! Causal attention over a sequence that is cut among the ranks. Blocks of keys and values go round a ring, and each
//! travels while the one before it is attended to. The backward pass follows by differentiation.
//!
//! `cargo build -p einloom --features mpi --example ring_attention`, and then
//! `mpirun -np 4 target/debug/examples/ring_attention`

use einloom::Result;
use einloom::distributed::{self, Group};
use einloom::nn::{AttentionOptions, attention};
use einloom::prelude::*;

const HEADS: usize = 2;
const TOKENS: usize = 96;
const FEATURES: usize = 16;

/// Queries, keys and values, each of `(heads, tokens, features)`.
type Inputs = [Tensor; 3];

/// A softmax's mean of values over the keys so far. Its sums are scaled down by the exponential of `greatest`.
#[derive(Clone, Tree)]
struct Running {
    greatest: Tensor,
    weights: Tensor,
    values: Tensor,
}

impl Running {
    fn new(q: &Tensor) -> Running {
        let zeros = Tensor::zeros([q.size(0), q.size(1), 1], q.dtype());
        Running { greatest: zeros.full_like(f32::NEG_INFINITY), weights: zeros, values: q.zeros_like() }
    }

    fn with(&self, scores: &Tensor, v: &Tensor) -> Running {
        let greatest = self.greatest.maximum(scores.max(keep(-1))).detach();
        let (kept, weights) = ((&self.greatest - &greatest).exp(), (scores - &greatest).exp());
        Running {
            weights: &kept * &self.weights + weights.sum(keep(-1)),
            values: &kept * &self.values + weights.matmul(v),
            greatest,
        }
    }
}

/// From this rank's tokens of the inputs to its tokens of the result.
fn ring_attention([q, k, v]: &Inputs, world: &Group) -> Tensor {
    let tokens = q.size(1);
    let own = world.rank_tensor() * tokens as i32 + Tensor::arange(tokens, DType::I32);
    let attend = |running: &Running, [k, v, positions]: &[Tensor; 3]| {
        let scores = q.matmul(&k.transpose(1, 2)) / (FEATURES as f64).sqrt();
        running.with(&own.unsqueeze(1).ge(positions).select(scores, f32::NEG_INFINITY), v)
    };
    // A rank starts with its own block, in which each query sees a key, so `greatest` is finite from then on.
    let start = (Running::new(q), [k.clone(), v.clone(), own.clone()]);
    let ((running, last), ()) = unfold(world.size() - 1, &start, |(running, block)| {
        let next = world.permute(block, |rank| Some((rank + 1) % world.size()));
        ((attend(running, block), next), ())
    });
    let Running { weights, values, .. } = attend(&running, &last);
    values / weights
}

/// The result of `attend`, and the gradients of its sum of squares.
fn with_gradients(attend: impl Fn(&Inputs) -> Tensor, inputs: &Inputs) -> Result<(Tensor, Inputs)> {
    let loss = |inputs: &Inputs| {
        let result = attend(inputs);
        (result.square().sum(..), result)
    };
    let ((_, result), gradients) = jit(value_and_grad(loss)).call(inputs)?;
    Ok((result, gradients))
}

fn compare(world: &Group) -> Result<()> {
    let inputs: Inputs = Key::new(0).split().map(|key| key.normal([HEADS, TOKENS, FEATURES], DType::F32));
    let ring = with_gradients(|own| ring_attention(own, world), &inputs.each_ref().map(|x| world.part(x, 1)))?;
    let whole = with_gradients(|[q, k, v]| attention(q, k, v, &AttentionOptions::new().causal()), &inputs)?;
    for ((name, own), whole) in ["result", "dq", "dk", "dv"].into_iter().zip(ring.leaves()).zip(whole.leaves()) {
        let error: f32 = (world.all_gather(own, 1) - whole).norm(..).item()?;
        if world.rank() == 0 {
            println!("{name:6} on {} ranks is within {error:.1e} of one process's", world.size());
        }
        assert!(error < 1e-5 * whole.norm(..).item::<f32>()?);
    }
    Ok(())
}

fn main() -> Result<()> {
    distributed::run(compare)
}

#[test]
fn runs_on_threads() -> Result<()> {
    [1, 3].into_iter().try_for_each(|ranks| distributed::simulate(ranks, compare).map(drop))
}
