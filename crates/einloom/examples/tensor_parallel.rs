//! Trains an MLP whose hidden units are shared out among the ranks, so that none holds a whole matrix.
//!
//! `cargo build -p einloom --features mpi --example tensor_parallel`, and then
//! `mpirun -np 4 target/debug/examples/tensor_parallel`

use einloom::Result;
use einloom::distributed::{self, Group};
use einloom::prelude::*;

const EXAMPLES: usize = 32;
const FEATURES: usize = 16;
const HIDDEN: usize = 96;
const STEPS: usize = 40;

/// One rank's hidden units: their columns of the first matrix, and their rows of the second.
#[derive(Clone, Tree)]
struct Mlp {
    up: Tensor,
    bias: Tensor,
    down: Tensor,
}

impl Mlp {
    fn new(key: &Key, world: &Group) -> Mlp {
        let [up, down] = key.split();
        Mlp {
            up: world.part(&(0.25 * up.normal([FEATURES, HIDDEN], DType::F32)), 1),
            bias: world.part(&Tensor::zeros([HIDDEN], DType::F32), 0),
            down: world.part(&(0.1 * down.normal([HIDDEN, FEATURES], DType::F32)), 0),
        }
    }

    /// Each rank has some terms of the second product, so one sum is all that they exchange.
    fn forward(&self, x: &Tensor, world: &Group) -> Tensor {
        world.sum(&(x.matmul(&self.up) + &self.bias).gelu().matmul(&self.down))
    }
}

/// The loss before each step.
fn train(world: &Group) -> Result<Vec<f32>> {
    let step = jit_mut(|(model, adam): &mut (Mlp, Adam), x: &Tensor| {
        let error = |model: &Mlp| (model.forward(x, world) - x.sin()).square().mean(..);
        // A gradient is that of the sum of all ranks' results, so each gives its share of the one loss.
        let (share, gradients) = value_and_grad(|model: &Mlp| error(model) / world.size())(model);
        adam.update(model, &gradients);
        share * world.size()
    });
    let [for_weights, for_inputs] = Key::new(0).split();
    let (model, x) = (Mlp::new(&for_weights, world), for_inputs.normal([EXAMPLES, FEATURES], DType::F32));
    let mut state = (model.clone(), Adam::new(&model, 0.01));
    (0..STEPS).map(|_| step.call(&mut state, &x)?.item()).collect()
}

fn compare(world: &Group) -> Result<()> {
    let (shared, whole) = (train(world)?, train(&Group::alone())?);
    if world.rank() == 0 {
        for step in [0, STEPS / 2, STEPS - 1] {
            println!("step {step:2}: {:.6} on {} ranks, {:.6} on one", shared[step], world.size(), whole[step]);
        }
    }
    assert!(shared.iter().zip(&whole).all(|(shared, whole)| (shared - whole).abs() < 1e-4 * whole));
    assert!(shared[STEPS - 1] < 0.1 * shared[0]);
    Ok(())
}

fn main() -> Result<()> {
    distributed::run(compare)
}

#[test]
fn runs_on_threads() -> Result<()> {
    distributed::simulate(3, compare).map(drop)
}
