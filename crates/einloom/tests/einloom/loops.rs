//! Loops and branches that are compiled whole, cut into tiles, or shared among cores.

use einloom::prelude::*;
use einloom::settings::{Device, Settings};
use einloom::{ErrorKind, interruptible};

use crate::checks::normal;
use crate::schedules::{Compiled, checked};

impl Compiled {
    /// The grids of the kernels that have loops inside them.
    fn looping_grids(&self) -> Vec<&str> {
        let looping = self.loops.split("kernel(").filter(|kernel| kernel.contains("\n    repeat"));
        looping.filter_map(|kernel| kernel.split(['[', ']']).nth(1)).collect()
    }
}

/// How many steps of Collatz's rule take a number to one.
fn collatz(start: &Tensor) -> Tensor {
    let step = |(n, steps): &(Tensor, Tensor)| ((n % 2).eq(0).select(&(n / 2), n * 3 + 1), steps + 1);
    while_loop(&(start.clone(), start.zeros_like()), |(n, _)| n.gt(1), step).1
}

#[test]
fn loops_and_branches_within_one_another_are_one_kernel() {
    let nested = checked(normal(0, [5]), |x| {
        for_loop(1..40, x, |i, x| {
            let steps = collatz(i);
            switch(&(&steps % 3), &[&|| x * 0.5, &|| x.flip(0) + steps.cast(DType::F32), &|| x.clone()])
        })
    });
    assert_eq!(nested.kernels, 1, "{}", nested.loops);
}

#[test]
fn a_scan_keeps_its_scalars_in_registers_and_clamps_no_row() {
    let smoothed =
        checked(normal(0, [1000]), |xs| scan(&Tensor::scalar(0f32), xs, |level, x| (level * 0.9 + x, level.clone())).1);
    assert!(smoothed.loops.contains("registers") && !smoothed.loops.contains("clamp"), "{}", smoothed.loops);
}

#[test]
fn a_counter_is_an_index_wherever_it_starts_and_has_its_last_value_afterwards() {
    let summed = checked(normal(0, [50]), |xs| {
        let step = |(at, sum): &(Tensor, Tensor)| ((at + 2, sum + xs.index(at)), ());
        let ((at, sum), ()) = unfold(20, &(Tensor::scalar(7_i64), Tensor::scalar(0f32)), step);
        sum + at.cast(DType::F32)
    });
    assert!(!summed.loops.contains("clamp"), "{}", summed.loops);
}

#[test]
fn the_turns_of_a_map_are_shared_among_cores() {
    let mapped = checked(normal(0, [3000, 7]), |rows| {
        scan(&(), rows, |(), row| ((), for_loop(0..30, row, |_, x| (x.flip(0) * x).cos()))).1
    });
    assert_eq!(mapped.looping_grids(), ["3000"], "{}", mapped.loops);
}

#[test]
fn turns_that_meet_in_one_array_stay_in_order() {
    let chained = checked(normal(0, [30_000, 8]), |rows| {
        for_loop(1..30_000, rows, |i, rows| rows.at(i).add(rows.index(&(i - 1)).cos()))
    });
    assert!(chained.looping_grids().iter().all(|grid| grid.is_empty()), "{}", chained.loops);
}

#[test]
fn each_tile_of_a_mapped_loop_stops_when_its_own_examples_have() {
    let starts = Tensor::arange(64 * 50 + 9, DType::I32) + 1;
    let counted = checked(starts, |starts| vmap(collatz)(starts).cast(DType::F32));
    assert!(counted.looping_grids().contains(&"50"), "{}", counted.loops);
}

#[test]
fn a_mapped_loop_within_a_counted_one_is_cut_with_it() {
    let starts = Tensor::arange(64 * 20, DType::I32) + 1;
    let walk = |start: &Tensor| for_loop(0..5, start, |i, n| collatz(n) + n + i);
    let counted = checked(starts, |starts| vmap(walk)(starts).cast(DType::F32));
    assert_eq!(counted.looping_grids(), ["20"], "{}", counted.loops);
}

#[test]
fn examples_that_never_meet_go_through_all_their_turns_in_tiles() {
    let inputs = (normal(0, [3, 4100]), normal(1, [4100]), normal(2, [50]));
    let swing = |(state, damping, pushes): &(Tensor, Tensor, Tensor)| {
        scan(state, pushes, |state, push| ((state.flip(0) * damping).sin() * 0.3 + push, ())).0
    };
    let tiled = checked(inputs, swing);
    assert!(tiled.looping_grids().contains(&"32"), "{}", tiled.loops);
}

#[test]
fn a_tile_reads_its_sequences_and_writes_its_stacks_where_they_are() {
    let path = |(start, pushes): &(Tensor, Tensor)| {
        scan(start, pushes, |state, push| ((state.flip(0) * state).sin() * 0.1 + push, state * 2.0)).1
    };
    let tiled = checked((normal(0, [1030, 3]), normal(1, [1030, 60, 3])), vmap(path));
    assert!(tiled.looping_grids().contains(&"8"), "{}", tiled.loops);
}

#[test]
fn examples_that_do_meet_are_not_cut_apart() {
    let meetings: [fn(&Tensor) -> Tensor; 3] =
        [|x| x - x.mean(..), |x| x.flip(0), |x| x + Tensor::arange(4096, DType::F32).roll(1, 0) * x.index(5) * 1e-4];
    for meet in meetings {
        let whole = checked(normal(0, [4096]), |x| for_loop(0..7, x, |_, x| meet(x).sin()));
        assert!(whole.looping_grids().iter().all(|grid| grid.is_empty()), "{}", whole.loops);
    }
    // Every example goes on until the last has stopped, which is no mask.
    checked(normal(0, [4096]), |x| while_loop(x, |x| x.lt(3.0).any(..), |x| x + 0.25));
}

#[test]
fn a_branch_leaves_alone_what_it_passes_on() {
    let seldom = checked(normal(0, [100_000]), |weights| {
        let step = |tick: &Tensor, weights: &Tensor| cond(&(tick % 50).eq(49), || weights * 0.9, || weights.clone());
        for_loop(0..100, weights, step)
    });
    let (_, inside) = seldom.loops.split_once("repeat").unwrap();
    assert!(!inside.contains("copy") && seldom.arena_bytes() < 1000, "{}", seldom.loops);
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[test]
fn an_endless_loop_is_stopped_wherever_it_runs() {
    let endless = |x: &Tensor| while_loop(x, |x| x.ge(0.0), |x| x * 0.5);
    let inside_another = jit(|x: &Tensor| for_loop(0..1000, &x.index(4095), |_, x| endless(x).abs()));
    // Only the last tile goes on, and that is not the calling thread's.
    let in_one_tile = jit(vmap(endless));
    let x = Tensor::arange(4096, DType::F32) - 4095.0;
    Settings::new().device(Device::Cpu).threads(2).scope(|| {
        assert_eq!(interruptible(|| true, || inside_another.call(&x)).unwrap_err().kind(), ErrorKind::Interrupted);
        assert_eq!(interruptible(|| true, || in_one_tile.call(&x)).unwrap_err().kind(), ErrorKind::Interrupted);
    });
}
