//! Jobs whose ranks are threads, against one process that holds all their data.

mod collectives;
mod faults;
mod ordering;
mod stablehlo;
mod training;

use einloom::Result;
use einloom::distributed::{Group, simulate};
use einloom::prelude::*;
use einloom::settings::{Device, Settings};

use crate::checks::elements;

/// Each rank's result of `work`, on the interpreter and then compiled.
fn on_each_device<T: Send>(ranks: usize, work: impl Fn(&Group) -> Result<T> + Sync) -> [Vec<T>; 2] {
    [Device::Reference, Device::Cpu]
        .map(|device| simulate(ranks, |world| Settings::new().device(device).scope(|| work(world))).unwrap())
}

/// Random numbers that are there already, and so stay out of the programs under test.
fn normal(seed: u64, shape: impl Into<Shape>, dtype: DType) -> Tensor {
    Key::new(seed).normal(shape, dtype).contiguous().unwrap()
}

#[track_caller]
fn assert_near(name: &str, found: &Tensor, expected: &Tensor, tolerance: f64) {
    assert_eq!(found.ty(), expected.ty(), "{name}");
    for (found, expected) in elements(found).into_iter().zip(elements(expected)) {
        assert!((found - expected).abs() <= tolerance * expected.abs().max(1.0), "{name}: {found} is not {expected}");
    }
}

/// The bits of all of a tree's numbers.
fn bits(tree: &impl Tree) -> Vec<u64> {
    tree.leaves().into_iter().flat_map(elements).map(f64::to_bits).collect()
}
