//! Ranks that disagree or fail: all are told, and none waits for ever.

use std::panic::catch_unwind;
use std::sync::Mutex;

use einloom::distributed::{Group, agree, run, simulate};
use einloom::prelude::*;
use einloom::{Error, ErrorKind, Result};

/// On how many ranks `work` fails. Their errors, and the job's, must have each of `phrases`.
#[track_caller]
fn count_told(ranks: usize, phrases: &[&str], work: impl Fn(&Group) -> Result<()> + Sync) -> usize {
    let told = Mutex::new(Vec::new());
    let outcome =
        simulate(ranks, |world| work(world).inspect_err(|error| told.lock().unwrap().push(error.to_string())));
    let (error, told) = (outcome.unwrap_err(), told.into_inner().unwrap());
    assert_eq!(error.kind(), ErrorKind::Distributed, "{error}");
    for message in told.iter().chain([&error.to_string()]) {
        assert!(phrases.iter().all(|phrase| message.contains(phrase)), "{phrases:?} are not in: {message}");
    }
    told.len()
}

fn sum(world: &Group, len: usize) -> Result<()> {
    world.sum(&Tensor::ones([len], DType::F32)).to_vec::<f32>().map(drop)
}

#[test]
fn other_shapes_are_named() {
    for (ranks, len) in [(2, 4), (3, 4), (3, 100_000)] {
        let phrases = ["the ranks disagree", &format!("all_reduce on f32({len})"), "rank 1 runs all_reduce on f32(5)"];
        assert_eq!(count_told(ranks, &phrases, |world| sum(world, if world.rank() == 1 { 5 } else { len })), ranks);
    }
}

#[test]
fn other_collectives_are_named_even_with_more_in_flight() {
    let told = count_told(3, &["rank 0, like 1 more, runs all_gather", "rank 2 runs collective_broadcast"], |world| {
        let work = |x: &Tensor| {
            let first = world.all_to_all(x, 0, 0);
            let second = if world.rank() == 2 { world.broadcast(x, 0) } else { world.all_gather(x, 0) };
            [first, second, world.all_gather(x, 0)]
        };
        jit(work).call(&Tensor::arange(3, DType::F32)).map(drop)
    });
    assert_eq!(told, 3);
}

#[test]
fn a_rank_that_leaves_early_is_named() {
    let work = |world: &Group| (0..=world.rank()).try_for_each(|_| sum(world, 1));
    assert_eq!(count_told(2, &["rank 0 has finished", "rank 1 runs all_reduce"], work), 1);
}

#[test]
fn nothing_runs_after_a_disagreement() {
    let told = count_told(2, &["rank 1 has the seed 1"], |world| {
        agree("the seed", world.rank()).unwrap_err();
        sum(world, 1)
    });
    assert_eq!(told, 2);
}

#[test]
fn one_ranks_error_reaches_the_others() {
    let work = |world: &Group| match world.rank() {
        2 => einloom::stablehlo::Function::load("missing.mlir").map(drop),
        _ => sum(world, 1),
    };
    let error = simulate(3, work).unwrap_err();
    assert!(error.to_string().starts_with("rank 2 failed: missing.mlir"), "{error}");
}

#[test]
fn one_ranks_panic_reaches_the_others() {
    let told = Mutex::new(String::new());
    let work = |world: &Group| {
        assert_eq!(world.rank(), 0);
        sum(world, 1).inspect_err(|error| *told.lock().unwrap() = error.to_string())
    };
    assert!(catch_unwind(|| simulate(2, work)).is_err());
    assert_eq!(*told.lock().unwrap(), "rank 1 failed: it panicked");
}

#[test]
fn a_group_is_no_use_outside_its_job() -> Result<()> {
    let pair = simulate(2, |world| Ok::<_, Error>(world.clone()))?.remove(0);
    let outside = sum(&pair, 1).unwrap_err();
    assert_eq!(outside.to_string(), "the program is for 2 ranks, but this thread is not a rank of a job");
    assert_eq!(count_told(3, &["the program is for 2 ranks, but the job has 3"], |_| sum(&pair, 1)), 3);
    assert_eq!(count_told(1, &["a rank of a job already"], |_| run(|_| Ok(()))), 1);
    Ok(())
}
