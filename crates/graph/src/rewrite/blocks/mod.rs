//! Keeps vast arrays out of memory: those that are far larger than all that they come from and lead to, as the scores of
//! attention and pairwise distances are.
//!
//! Each run of their readers becomes a *sweep*, a loop over blocks of one axis, which computes its block of them afresh.
//! So a backward pass keeps nothing of the forward one but small values. Every choice follows from shapes.

mod cuts;
mod emit;
mod loops;
mod roles;
mod sweeps;

use std::borrow::Cow;
use std::sync::Arc;

use einloom_core::{DType, Shape};

use self::roles::Roles;
use super::driver::replay;
use super::{scan_to_while, simplify};
use crate::{Builder, Op, Program};

/// What counts as vast, and how it is cut.
#[derive(Clone, Copy, Debug)]
pub struct Blocking {
    /// A vast array has two axes that are longer than this.
    pub short: usize,
    /// And it has so many times the elements of any array that it is computed from.
    pub growth: usize,
    /// The rows in a block.
    pub rows: usize,
    /// Fusion keeps a few rows of up to this length in cache, which serves a sweep that folds no rows together.
    pub fused: usize,
    /// The widest float that may carry a sum from block to block.
    pub widest: DType,
}

impl Default for Blocking {
    /// Up to 1024 rows, storing is faster than computing twice. 256 outweigh adding up the results once for each block.
    fn default() -> Blocking {
        Blocking { short: 1024, growth: 8, rows: 256, fused: 8192, widest: DType::F64 }
    }
}

impl Blocking {
    fn is_long(&self, extent: usize) -> bool {
        extent > self.short && i32::try_from(extent).is_ok()
    }

    fn is_wide(&self, shape: &Shape) -> bool {
        shape.iter().filter(|&&extent| self.is_long(extent)).count() >= 2
    }

    /// Whether a program, or a region in it, has a wide array.
    fn concerns(&self, program: &Program) -> bool {
        let mut regions = program.instructions().iter().flat_map(|instruction| instruction.op.regions());
        program.types.iter().any(|ty| self.is_wide(&ty.shape)) || regions.any(|region| self.concerns(region))
    }
}

/// A simplified program without scans, with its vast arrays computed block by block wherever they are read. It leaves dead code.
pub fn block_vast_arrays<'p>(program: &'p Program, blocking: &Blocking) -> Cow<'p, Program> {
    if !blocking.concerns(program) {
        return Cow::Borrowed(program);
    }
    let program = simplify(&loops::unrolled(program, blocking));
    let program = simplify(&loops::without_vast_operands(&program, blocking));
    let program = within_regions(&program, blocking);
    let mut roles = Roles::of(&program, blocking);
    loop {
        roles.settle();
        let sweeps = sweeps::plan(&roles);
        if !roles.store(sweeps::too_often_computed(&roles, &sweeps)) {
            let (sweeps, deferred) = sweeps::beyond_fusion(&roles, sweeps);
            return Cow::Owned(scan_to_while(&emit::with_sweeps(&roles, &sweeps, &deferred)).into_owned());
        }
    }
}

fn within_regions(program: &Program, blocking: &Blocking) -> Program {
    let mut builder = Builder::new();
    let inputs = builder.inputs(program.input_types());
    let outputs = replay(program, &inputs, |instruction, operands| {
        let blocked = |op: &Op| op.map_regions(|region| Arc::new(block_vast_arrays(region, blocking).into_owned()));
        let op = if instruction.op.is_control() { blocked(&instruction.op) } else { instruction.op.clone() };
        builder.emit_many(op, operands).to_vec()
    });
    builder.finish(&outputs)
}
