//! Each collective's values, derivatives, batches and StableHLO.

use einloom::distributed::{Group, simulate};
use einloom::prelude::*;
use einloom::stablehlo::Function;
use einloom::{Complex64, Result, Stage};

use super::{assert_near, bits, normal, on_each_device};
use crate::checks::{elements, on_reference};
use crate::misuse::panics;

/// A name, what a rank does with its matrix, and the same from all ranks' matrices along a first axis, and its number.
type Case = (&'static str, fn(&Group, &Tensor) -> Tensor, fn(&Tensor, usize) -> Tensor);

const CASES: [Case; 10] = [
    ("sum", |world, x| world.sum(x), |all, _| all.sum(0)),
    ("mean", |world, x| world.mean(x), |all, _| all.mean(0)),
    ("max", |world, x| world.max(x), |all, _| all.max(0)),
    ("min", |world, x| world.min(x), |all, _| all.min(0)),
    ("broadcast", |world, x| world.broadcast(x, world.size() - 1), |all, _| all.index(-1)),
    ("all_gather", |world, x| world.all_gather(x, 1), |all, _| Tensor::concatenate(all.unstack(0), 1)),
    ("reduce_scatter", |world, x| world.reduce_scatter(x, 0), |all, rank| all.sum(0).narrow(0, 2 * rank, 2)),
    (
        "all_to_all",
        |world, x| world.all_to_all(x, 0, 1),
        |all, rank| Tensor::concatenate(all.narrow(1, 2 * rank, 2).unstack(0), 1),
    ),
    (
        "permute",
        |world, x| world.permute(x, |rank| rank.checked_sub(1)),
        |all, rank| all.pad(&[(0, 1), (0, 0), (0, 0)], 0).index(rank + 1),
    ),
    ("rank_tensor", |world, x| x * world.rank_tensor(), |all, rank| all.index(rank) * rank as f64),
];

/// A function of one argument that is not linear on either side of the collective.
fn bent(function: impl Fn(&Tensor) -> Tensor) -> impl Fn(&Tensor) -> Tensor {
    move |x| function(&x.square()).square()
}

fn matrices(seed: u64, ranks: usize) -> Tensor {
    normal(seed, [ranks, 2 * ranks, 3], DType::F64)
}

/// All ranks' results, along a first axis.
fn together(alone: fn(&Tensor, usize) -> Tensor) -> impl Fn(&Tensor) -> Tensor {
    move |all| Tensor::stack(Vec::from_iter((0..all.size(0)).map(|rank| alone(all, rank))), 0)
}

#[track_caller]
fn assert_rows(name: &str, found: [Vec<Tensor>; 2], expected: &Tensor) {
    on_reference(|| found.iter().for_each(|rows| assert_near(name, &Tensor::stack(rows, 0), expected, 1e-12)));
}

#[test]
fn values_are_those_of_one_process() {
    for ranks in 1..=4 {
        let all = matrices(0, ranks);
        for (name, shared, alone) in CASES {
            let found = on_each_device(ranks, |world| shared(world, &all.index(world.rank())).contiguous());
            assert_rows(name, found, &together(alone)(&all));
        }
    }
}

#[test]
fn derivatives_to_second_order_are_those_of_one_process() {
    /// The gradient of the sum of the results, and its derivative along `direction`.
    fn derivatives(function: impl Fn(&Tensor) -> Tensor, x: &Tensor, direction: &Tensor) -> Tensor {
        let (first, second) = jvp(grad(|x: &Tensor| function(x).sum(..)), x, direction);
        Tensor::stack([&first, &second], -1)
    }
    for ranks in [2, 3] {
        let (all, directions) = (matrices(0, ranks), matrices(1, ranks));
        for (name, shared, alone) in CASES {
            let found = on_each_device(ranks, |world| {
                jit(|(x, direction): &(Tensor, Tensor)| derivatives(bent(|x| shared(world, x)), x, direction))
                    .call(&(all.index(world.rank()), directions.index(world.rank())))
            });
            assert_rows(name, found, &derivatives(bent(together(alone)), &all, &directions));
        }
    }
}

#[test]
fn ranks_that_tie_for_the_greatest_share_its_gradient() {
    for found in on_each_device(3, |world| {
        grad(|x: &Tensor| world.max(x))(&Tensor::scalar([5.0, 1.0, 5.0][world.rank()])).item::<f64>()
    }) {
        assert_eq!(found, [1.5, 0.0, 1.5]);
    }
}

#[test]
fn backward_goes_through_a_collective() {
    for found in on_each_device(2, |world| {
        let x = Tensor::scalar(world.rank() as f64 + 1.0).requires_grad();
        (world.sum(&x.square()) * (world.rank() as f64 + 2.0)).backward()?;
        x.grad().unwrap().item::<f64>()
    }) {
        assert_eq!(found, [10.0, 20.0]);
    }
}

#[test]
fn a_mapped_collective_is_that_of_each_example() {
    let all = Tensor::stack([0, 1].map(|seed| matrices(seed, 3)), 1);
    for (name, shared, alone) in CASES {
        let found = on_each_device(3, |world| jit(vmap(|x: &Tensor| shared(world, x))).call(&all.index(world.rank())));
        assert_rows(name, found, &vmap_along(together(alone), 1, 1)(&all));
    }
}

#[test]
fn the_first_ranks_export_serves_all() -> Result<()> {
    let all = matrices(0, 4);
    // The first grouping is the whole job, and the second pairs the even ranks and the odd ones.
    for parts in [1, 2] {
        let all = all.narrow(1, 0, 8 / parts);
        for (name, shared, alone) in CASES {
            let export = |world: &Group| {
                jit(|x: &Tensor| shared(&world.split(|rank| rank % parts), x)).to_stablehlo(&all.index(0))
            };
            let function = Function::parse(&simulate(4, export)?[0])?;
            let found = on_each_device(4, |world| Ok(function.call(&[all.index(world.rank())])?.remove(0)));
            let expected = |rank: usize| alone(&all.narrow(0, rank % parts, 5 - parts).step_by(0, parts), rank / parts);
            assert_rows(name, found, &Tensor::stack([0, 1, 2, 3].map(expected), 0));
        }
    }
    Ok(())
}

#[test]
fn each_way_of_summing_gives_all_ranks_the_same_bits() {
    // A swap; the transport's own sum; a gather, for a dtype that it lacks; and parts of unequal length.
    for (ranks, dtype, len, way, tolerance) in [
        (2, DType::F32, 10_001, "start_collective_permute", 1e-6),
        (3, DType::F32, 17, "start_all_reduce", 1e-6),
        (3, DType::BF16, 17, "start_all_gather", 0.0),
        (3, DType::F32, 10_001, "start_all_to_all", 1e-6),
        (5, DType::F16, 10_001, "start_all_to_all", 0.0),
    ] {
        let all = normal(0, [ranks, len], dtype);
        let sums = simulate(ranks, |world| {
            let (sum, x) = (jit(|x: &Tensor| world.sum(x)), all.index(world.rank()));
            assert!(sum.describe(&x, Stage::Assignments)?.contains(way), "{ranks} ranks, {}", x.ty());
            sum.call(&x)
        });
        let sums = sums.unwrap();
        let in_order = all.cast(DType::F32).unstack(0).into_iter().reduce(|total, term| total + term).unwrap();
        assert_near(way, &sums[0], &in_order.cast(dtype), tolerance);
        assert!(sums.iter().all(|sum| bits(sum) == bits(&sums[0])), "{way}");
    }
}

#[test]
fn a_tree_may_mix_dtypes_and_sizes() {
    for found in on_each_device(3, |world| {
        let own = world.rank() as i32 + 1;
        let tree = vec![
            Tensor::scalar(own),
            Tensor::full([2, 2], 0.5 * own as f32),
            Tensor::zeros([0, 3], DType::F32),
            Tensor::full([3], own as u8 * 50),
            Tensor::scalar(Complex64::new(1.0, own.into())),
            Tensor::full([2], -own),
        ];
        let sums = world.sum(&tree);
        assert!(sums.iter().zip(&tree).all(|(sum, leaf)| sum.ty() == leaf.ty()));
        Ok(Vec::from_iter(sums.iter().flat_map(|sum| elements(&sum.abs()))))
    }) {
        let expected = [6.0, 3.0, 3.0, 3.0, 3.0, 44.0, 44.0, 44.0, 45f64.sqrt(), 6.0, 6.0];
        found.into_iter().for_each(|found| assert_near("sums", &found.into(), &expected.into(), 1e-15));
    }
}

#[test]
fn a_nan_on_one_rank_is_the_greatest_on_all() {
    for ranks in [2, 3] {
        let own = |world: &Group| Tensor::scalar(if world.rank() == 1 { f32::NAN } else { 1.0 });
        let found = on_each_device(ranks, |world| world.max(&own(world)).item::<f32>());
        assert!(found.concat().iter().all(|greatest| greatest.is_nan()));
    }
}

#[test]
fn a_mean_of_halves_does_not_overflow() {
    let found = on_each_device(2, |world| Ok(elements(&world.mean(&Tensor::scalar(60_000).cast(DType::F16)))));
    assert_eq!(found.concat(), [[60_000.0]; 4]);
}

#[test]
fn one_process_needs_no_job_and_sends_nothing() -> Result<()> {
    let (world, x) = (Group::alone(), matrices(0, 1).index(0));
    for (name, shared, _) in CASES {
        assert!(!jit(|x: &Tensor| shared(&world, x)).describe(&x, Stage::Assignments)?.contains("start_"), "{name}");
    }
    Ok(())
}

#[test]
fn misuse_names_the_broken_rule() -> Result<()> {
    let x = Tensor::zeros([3], DType::I32);
    let world = simulate(2, |world| Ok::<_, einloom::Error>(world.clone()))?.remove(0);
    panics("reduce_scatter: 2 ranks cannot share axis 0 of (3) evenly", || world.reduce_scatter(&x, 0));
    panics("broadcast: a group of 2 has no rank 2", || world.broadcast(&x, 2));
    panics("permute: rank 0 is a target twice", || world.permute(&x, |_| Some(0)));
    panics("mean: i32(3) is not of floats", || world.mean(&x));
    Ok(())
}
