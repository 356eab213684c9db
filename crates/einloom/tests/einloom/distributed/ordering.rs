//! Collectives are effects: each runs once, in the order of the calls, whoever reads its result.

use einloom::distributed::{DataParallel, simulate};
use einloom::optim::Sgd;
use einloom::prelude::*;
use einloom::{Result, Stage};

use super::{normal, on_each_device};

fn own(rank: usize) -> Tensor {
    Tensor::scalar(rank as f64 + 1.0)
}

#[test]
fn ranks_may_read_results_in_other_orders_or_not_at_all() {
    let found = on_each_device(3, |world| {
        let work = |x: &Tensor| {
            let (sum, greatest) = (world.sum(x), world.max(x));
            [&sum - &greatest, greatest / sum, x.clone()][world.rank()].clone()
        };
        Ok([work(&own(world.rank())).item::<f64>()?, jit(work).call(&own(world.rank()))?.item()?])
    });
    assert_eq!(found, [[[3.0; 2], [0.5; 2], [3.0; 2]]; 2]);
}

#[test]
fn two_collectives_stay_two_where_one_rank_repeats_itself() {
    let found = on_each_device(2, |world| {
        let work = |x: &Tensor| world.sum(x) + world.sum(&if world.rank() == 0 { x.clone() } else { 10 * x });
        jit(work).call(&own(world.rank()))?.item::<f64>()
    });
    assert_eq!(found, [[24.0; 2]; 2]);
}

#[test]
fn a_loop_that_one_rank_does_not_read_still_runs() {
    let found = on_each_device(2, |world| {
        let work = |x: &Tensor| {
            let last = for_loop(0..3, x, |_, y| world.sum(y) + x);
            if world.rank() == 0 { last } else { x.clone() }
        };
        jit(work).call(&own(world.rank()))?.item::<f64>()
    });
    assert_eq!(found, [[22.0, 2.0]; 2]);
}

#[test]
fn branches_and_conditions_may_hold_collectives() {
    let found = on_each_device(3, |world| {
        let work = |x: &Tensor| {
            let doubled = while_loop(x, |y| world.sum(y).lt(20), |y| 2 * y);
            cond(&world.max(&doubled).gt(10), || world.min(&doubled), || doubled.clone())
        };
        jit(work).call(&own(world.rank()))?.item::<f64>()
    });
    assert_eq!(found, [[4.0; 3]; 2]);
}

#[test]
fn gradients_pass_through_scans_and_checkpoints() {
    // Each step multiplies by `x` and swaps, so the results are `a b a` and `b a b`, whose sum has these derivatives.
    let found = on_each_device(2, |world| {
        let step = checkpoint(|(y, x): &(Tensor, Tensor)| world.permute(&(y * x), |rank| Some(1 - rank)));
        let last = |x: &Tensor| unfold(3, &x.ones_like(), |y| (step(&(y.clone(), x.clone())), ())).0;
        jit(grad(last)).call(&(own(world.rank()) + 1))?.item::<f64>()
    });
    assert_eq!(found, [[21.0, 16.0]; 2]);
}

#[test]
fn a_bucket_leaves_before_the_backward_pass_ends() -> Result<()> {
    let (layers, x) = ([0, 1, 2].map(|seed| normal(seed, [256, 256], DType::F32)), normal(3, [8, 256], DType::F32));
    let listings = simulate(2, |world| {
        let step = jit_mut(|(layers, optimizer): &mut ([Tensor; 3], DataParallel<_>), x: &Tensor| {
            let loss = |layers: &[Tensor; 3]| layers.iter().fold(x.clone(), |x, w| x.matmul(w).tanh()).sum(..);
            optimizer.update(layers, &grad(loss)(layers));
        });
        step.describe(&(layers.clone(), DataParallel::new(Sgd::new(&layers, 0.1), world)), &x, Stage::Assignments)
    })?;
    let event = |line: &str| match line {
        _ if line.contains("= start_") => Some('>'),
        _ if line.contains("= finish_") => Some('<'),
        _ => line.contains(" reduced)").then_some('x'),
    };
    // Three products forward; then each layer's gradient leaves, with two more products still to come after it.
    assert_eq!(String::from_iter(listings[0].lines().filter_map(event)), "xxxx>xx>xx><<<");
    Ok(())
}
