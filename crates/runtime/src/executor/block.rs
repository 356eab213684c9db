//! A plan with its kernels compiled, and its arena placed among those of the plans around it.

use einloom_core::{ArrayType, Storage};
use einloom_loops::{Alias, Location, Plan, Statement, Work};

use super::kernel::Compiled;
use crate::{Backend, RuntimeError};

pub(super) struct Block {
    pub steps: Vec<Statement<Compiled, Block>>,
    pub arrays: Vec<(ArrayType, Location)>,
    /// Where the block's arena starts in the workspace's.
    pub base: usize,
    /// In a loop's body: the carries that alternate between their own buffer and a spare one, at this offset.
    pub spares: Vec<(Alias, usize)>,
}

/// Totals over a plan and those inside it.
#[derive(Default)]
pub(super) struct Needs {
    pub arena_bytes: usize,
    pub scratch_bytes: usize,
    pub threads: usize,
    pub kernels: Vec<Work>,
    pub footprint: usize,
}

impl Block {
    /// Compiles a plan whose arena starts `base` bytes into the workspace's.
    pub fn new(plan: Plan, base: usize, backend: &dyn Backend, needs: &mut Needs) -> Result<Block, RuntimeError> {
        let Plan { steps, mut arrays, arena_bytes, .. } = plan;
        let end = base.saturating_add(arena_bytes);
        needs.arena_bytes = needs.arena_bytes.max(end);
        needs.footprint += size_of_val(&arrays[..]);
        for (_, location) in &mut arrays {
            if let Location::Constant(value) = location {
                *value = value.to_contiguous()?;
                needs.footprint += value.storage().bytes()?.len();
            }
        }
        let mut compiled = Vec::with_capacity(steps.len());
        for step in steps {
            let mut nested_base = end;
            let mut spares = Vec::new();
            if let Statement::While { body, operands, .. } = &step {
                for &alias in &body.displaced {
                    spares.push((alias, nested_base));
                    let bytes = arrays[operands[alias.input].0].0.bytes();
                    nested_base = nested_base.saturating_add(bytes.next_multiple_of(Storage::ALIGNMENT));
                }
            }
            let step = step.try_map(|launch| Compiled::new(launch, backend, needs), Ok)?;
            let mut step = step.try_map(Ok, |body| Block::new(body, nested_base, backend, needs))?;
            if let Statement::While { body, .. } = &mut step {
                body.spares = spares;
            }
            compiled.push(step);
        }
        Ok(Block { steps: compiled, arrays, base, spares: Vec::new() })
    }
}
