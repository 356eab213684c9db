//! Data-parallel training takes the steps that one process would.

use einloom::data::{Augmentation, Loader};
use einloom::distributed::{DataParallel, Group, Shard, simulate};
use einloom::optim::{AdamW, Muon, Optimizer, Rule, Sgd};
use einloom::prelude::*;
use einloom::{Error, Result};

use super::{assert_near, bits, normal};
use crate::checks::elements;
use crate::misuse::panics;

type Share<R> = fn(Optimizer<R>, &Group) -> DataParallel<R>;

#[derive(Clone, Tree)]
struct Model {
    hidden: Linear,
    norm: BatchNorm,
    output: Linear,
}

impl Model {
    fn new() -> Model {
        let [first, second] = Key::new(0).split();
        // A bias before the norm would have a gradient of rounding errors, which Adam makes full steps of.
        let hidden = Linear::new(&first, 3, 5).without_bias();
        Model { hidden, norm: BatchNorm::new(5), output: Linear::new(&second, 5, 1) }
    }

    fn loss(&mut self, x: &Tensor, mut mode: Mode) -> Tensor {
        let hidden = self.norm.forward(&self.hidden.forward(x), &mode).tanh();
        (self.output.forward(&Dropout::new(0.25).forward(&hidden, &mut mode)) - x.sum(keep(1))).square().mean(..)
    }
}

/// The model and its optimiser after two epochs in batches of seven and two, the second fewer than some jobs' ranks.
fn train<R: Rule>(world: &Group, optimizer: Optimizer<R>, share: Share<R>) -> Result<(Model, Optimizer<R>)> {
    let step = jit_mut(|(model, optimizer): &mut (Model, DataParallel<R>), (x, shard): &(Tensor, Shard)| {
        let mode = Mode::train(&Key::new(1).fold_in(optimizer.steps())).sharded(shard);
        let (_, gradients) =
            value_and_grad_mut(|model: &mut Model| model.loss(x, mode.clone()) * shard.weight())(model);
        optimizer.update(model, &gradients);
    });
    let loader = Loader::new(&normal(2, [9, 3], DType::F32), 7)?.shuffle(3);
    let mut state = (Model::new(), share(optimizer, world));
    (0..4).try_for_each(|number| step.call(&mut state, &loader.shard(number, world)?))?;
    Ok((state.0, state.1.gathered()))
}

fn assert_follows_one_process<R: Rule<State: Send + Sync>>(
    optimizer: Optimizer<R>,
    jobs: &[(usize, Share<R>)],
) -> Result<()> {
    let expected = train(&Group::alone(), optimizer.clone(), DataParallel::new)?;
    assert_ne!(bits(&expected.0), bits(&Model::new()));
    for &(ranks, share) in jobs {
        let found = simulate(ranks, |world| train(world, optimizer.clone(), share))?;
        assert!(found.iter().all(|state| bits(state) == bits(&found[0])));
        assert_eq!(found[0].leaves().len(), expected.leaves().len());
        found[0].leaves().into_iter().zip(expected.leaves()).for_each(|(x, y)| assert_near("a leaf", x, y, 1e-4));
    }
    Ok(())
}

#[test]
fn uneven_shards_with_batch_norm_and_dropout_follow_one_process() -> Result<()> {
    let adam = AdamW::new(&Model::new(), 0.01).decay_where(|parameter| parameter.shape().rank() > 1).clip_norm(0.5);
    assert_follows_one_process(adam, &[(2, DataParallel::new), (3, DataParallel::sharded)])
}

#[test]
fn sharded_state_accumulates_and_clips_as_whole_state_does() -> Result<()> {
    let sgd = Sgd::new(&Model::new(), 0.1).momentum(0.9).accumulate(2).clip_norm(0.5);
    assert_follows_one_process(sgd, &[(2, DataParallel::sharded)])
}

#[test]
fn a_rank_keeps_only_its_part_of_sharded_state() -> Result<()> {
    let kept = simulate(4, |world| {
        let mut weight = Tensor::ones([10, 100], DType::BF16);
        let (mut optimizer, gradient) = (DataParallel::sharded(Adam::new(&weight, 0.5), world), weight.clone());
        optimizer.update(&mut weight, &gradient);
        assert_eq!(elements(&weight), [0.5; 1000]);
        Ok::<_, Error>(optimizer.leaves().iter().map(|leaf| leaf.numel()).sum::<usize>())
    })?;
    // The rate, the steps, and a quarter of each moment and of the master copy.
    assert_eq!(kept, [2 + 3 * 250; 4]);
    Ok(())
}

#[test]
fn a_rule_on_whole_matrices_cannot_be_sharded() {
    let muon = Muon::new(&Model::new(), 0.01);
    panics("DataParallel::sharded: the rule needs whole parameters", || DataParallel::sharded(muon, &Group::alone()));
}

#[test]
fn shards_are_augmented_as_their_batch_would_be() -> Result<()> {
    let (images, key, changes) = (normal(0, [5, 1, 4, 4], DType::F32), Key::new(1), Augmentation::new().flip().crop(1));
    let parts = simulate(3, |world| {
        let (own, shard) = Loader::new(&images, 5)?.shard(0, world)?;
        changes.apply_sharded(&key, &own, &shard).contiguous()
    })?;
    assert_eq!(bits(&parts), bits(&changes.apply(&key, &images)));
    Ok(())
}
