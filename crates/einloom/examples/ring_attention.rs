//! Causal attention over a sequence that is cut among the ranks. Blocks of keys and values go round a ring, and each
//! travels while the one before it is attended to. The backward pass follows by differentiation.
//!
//! `cargo build -p einloom --features mpi --example ring_attention`, and then
//! `mpirun -np 4 target/debug/examples/ring_attention`

use einloom::Result;
use einloom::distributed::{self, Group};
use einloom::nn::{AttentionOptions, attention, ring_attention};
use einloom::prelude::*;

const HEADS: usize = 2;
const TOKENS: usize = 96;
const FEATURES: usize = 16;

/// Queries, keys and values, each of `(heads, tokens, features)`.
type Inputs = [Tensor; 3];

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
    let causal = AttentionOptions::new().causal();
    let ring = with_gradients(
        |[q, k, v]| ring_attention(q, k, v, &causal, world),
        &inputs.each_ref().map(|x| world.part(x, 1)),
    )?;
    let whole = with_gradients(|[q, k, v]| attention(q, k, v, &causal), &inputs)?;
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
