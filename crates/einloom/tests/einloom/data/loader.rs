//! Batches, splits and prefetching.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use einloom::data::{Loader, prefetch, split};
use einloom::prelude::*;

use super::assert_refused;
use crate::checks::counting;

fn indices(count: usize) -> Tensor {
    Tensor::from(Vec::from_iter(0..count as i32))
}

fn listed(batches: impl Iterator<Item = einloom::Result<Tensor>>) -> Vec<Vec<i32>> {
    batches.map(|batch| batch.unwrap().to_vec().unwrap()).collect()
}

#[test]
fn the_last_batch_is_short_or_dropped() {
    let loader = Loader::new(&indices(5), 2).unwrap();
    assert_eq!(listed(loader.batches(0..4)), [&[0, 1][..], &[2, 3], &[4], &[0, 1]]);
    assert_eq!(listed(loader.drop_last().epoch(1)), [[0, 1], [2, 3]]);
    assert_eq!(listed(Loader::new(&indices(2), usize::MAX).unwrap().drop_last().epoch(3)), [[0, 1]]);
    assert_refused(Loader::new(&indices(0), 2), &["no examples"]);
}

#[test]
fn each_epoch_is_another_permutation() {
    for count in [1, 2, 17, 255, 256, 257, 1000] {
        let loader = Loader::new(&indices(count), 7).unwrap().shuffle(3);
        let epochs = [0, 1].map(|epoch| listed(loader.epoch(epoch)).concat());
        assert!(count < 17 || epochs[0] != epochs[1]);
        for mut epoch in epochs {
            epoch.sort_unstable();
            assert_eq!(epoch, Vec::from_iter(0..count as i32));
        }
    }
}

#[test]
fn all_orders_of_a_few_examples_are_as_likely() {
    let (loader, mut counts) = (Loader::new(&indices(4), 4).unwrap().shuffle(0), BTreeMap::new());
    (0..2400).for_each(|epoch| *counts.entry(loader.indices(epoch)).or_insert(0.0) += 1.0);
    let chi_squared: f64 = counts.values().map(|count: &f64| (count - 100.0).powi(2) / 100.0).sum();
    // With 23 degrees of freedom, one fair shuffle in a thousand is past this.
    assert!(counts.len() == 24 && chi_squared < 49.7, "{chi_squared}");
}

#[test]
fn a_resumed_loader_gives_the_same_batches() {
    let loader = |seed| Loader::new(&indices(23), 5).unwrap().shuffle(seed);
    let unbroken = listed(loader(9).batches(0..20));
    assert_eq!(listed(prefetch(loader(9).batches(7..20), 2)), unbroken[7..]);
    assert_ne!(listed(loader(10).batches(0..20)), unbroken);
}

/// Saved runs hold only a seed and a step.
#[test]
fn the_order_of_a_seed_never_changes() {
    assert_eq!(Loader::new(&indices(1000), 5).unwrap().shuffle(42).indices(321), [167, 738, 420, 552, 736]);
    assert_eq!(split(&indices(10), 0.3, 42).unwrap().1.to_vec::<i32>().unwrap(), [1, 5, 8]);
}

#[test]
fn every_leaf_gives_the_same_examples_whatever_its_layout() {
    let x = counting([6, 3]);
    let leaves = vec![
        x.clone(),
        counting([3, 6]).t(),
        x.flip(0),
        x.narrow(1, 1, 2),
        &x * 2.0,
        x.gt(7.0),
        counting([3]).broadcast_to([6, 3]),
        Tensor::zeros([6, 2], DType::F16),
        Tensor::zeros([6, 0], DType::U8),
    ];
    let loader = Loader::new(&leaves, 4).unwrap().shuffle(1);
    let chosen = Tensor::from(Vec::from_iter(loader.indices(2).into_iter().map(|index| index as i32)));
    for (batch, leaf) in loader.batch(2).unwrap().iter().zip(&leaves) {
        let expected = leaf.take(&chosen, 0);
        assert_eq!((batch.ty(), batch.to_f32_vec()), (expected.ty(), expected.to_f32_vec()));
    }
}

#[test]
#[should_panic(expected = "i32(3) and i32(4) hold different numbers of examples")]
fn leaves_must_agree_in_length() {
    let _ = Loader::new(&(indices(3), indices(4)), 2);
}

#[test]
fn a_split_loses_nothing_and_leaves_no_part_empty() {
    for (count, share, held_out) in [(100, 0.2, 20), (2, 0.01, 1), (2, 0.99, 1), (5, 0.0, 0), (1, 0.5, 0), (0, 0.5, 0)]
    {
        let (train, test) = split(&indices(count), share, 5).unwrap();
        let mut all = [train.to_vec::<i32>().unwrap(), test.to_vec().unwrap()].concat();
        all.sort_unstable();
        assert_eq!((test.size(0), all), (held_out, Vec::from_iter(0..count as i32)));
    }
}

#[test]
fn errors_and_panics_reach_the_consumer_in_order() {
    assert_eq!(Vec::from_iter(prefetch([Ok(1), Err("bad"), Ok(2)].into_iter(), 0)), [Ok(1), Err("bad"), Ok(2)]);
    let mut items = prefetch((0..5).inspect(|&item| assert!(item < 2, "no third")), 4);
    assert_eq!([items.next(), items.next()], [Some(0), Some(1)]);
    let panic = catch_unwind(AssertUnwindSafe(|| items.next())).unwrap_err();
    assert_eq!((panic.downcast_ref(), items.next()), (Some(&"no third"), None));
}

#[test]
fn prefetching_is_bounded_and_ends_when_dropped() {
    let made = Arc::new(AtomicUsize::new(0));
    let counter = made.clone();
    let endless = std::iter::repeat_with(move || counter.fetch_add(1, Ordering::Relaxed));
    assert_eq!(prefetch(endless, 3).take(10).last(), Some(9));
    assert!(Arc::into_inner(made).expect("the thread has ended").into_inner() <= 10 + 3 + 1);
}
