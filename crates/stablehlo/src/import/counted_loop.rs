//! Raises a `while` that counts up to a known limit to a scan, which can be differentiated in reverse.
//!
//! This is how JAX writes `scan` and `fori_loop`.

use std::sync::Arc;

use einloom_graph::{Direction, Instruction, Op, Program, ValueId, Values};

use super::site::Site;
use crate::compose::{Emit, program};
use crate::error::Result;

/// The most steps that are written out, the most instructions that they may come to, and their largest array.
const MAX_UNROLLED_STEPS: usize = 8;
const MAX_UNROLLED_INSTRUCTIONS: usize = 1024;
const MAX_UNROLLED_ELEMENTS: usize = 256;

/// Runs the loop's body `steps` times.
///
/// A few small steps within a region are written out, so that a loop around them can be one kernel. JAX rolls up the
/// five rounds of each random draw in this way.
pub(super) fn repeat(site: &mut Site, body: &Program, initial: &[ValueId], steps: usize) -> Result<Values> {
    let is_small = |instruction: &Instruction| {
        !matches!(instruction.op, Op::While { .. } | Op::Scan { .. } | Op::Case(_))
            && instruction.results.iter().all(|&value| body.ty(value).shape.numel() <= MAX_UNROLLED_ELEMENTS)
    };
    let is_short = steps <= MAX_UNROLLED_STEPS && steps * body.instructions().len() <= MAX_UNROLLED_INSTRUCTIONS;
    if site.importer.is_inside_region() && is_short && body.instructions().iter().all(is_small) {
        return (0..steps).try_fold(Values::from(initial), |carried, _| site.inline(body, &carried));
    }
    as_scan(site, body, initial, steps)
}

/// What the body only passes on becomes the scan's constants.
fn as_scan(site: &mut Site, body: &Program, initial: &[ValueId], steps: usize) -> Result<Values> {
    let (constants, carries): (Vec<_>, Vec<_>) = (0..initial.len()).partition(|&at| is_invariant(body, at));
    let order = [&constants[..], &carries].concat();
    let operands: Values = order.iter().map(|&at| initial[at]).collect();
    let reordered = program(site.types(&operands), |builder, inputs| {
        let mut arguments = Values::from(inputs);
        order.iter().zip(inputs).for_each(|(&at, &input)| arguments[at] = input);
        let results = Emit::inline(builder, body, &arguments)?;
        Ok(carries.iter().map(|&at| results[at]).collect())
    })?;
    let scan = Op::Scan {
        body: Arc::new(reordered),
        length: steps,
        constants: constants.len(),
        carries: carries.len(),
        direction: Direction::Forward,
    };
    let mut results = Values::from(initial);
    carries.iter().zip(site.apply_many(scan, &operands)?).for_each(|(&at, last)| results[at] = last);
    Ok(results)
}

fn is_invariant(body: &Program, position: usize) -> bool {
    body.inputs()[position] == body.outputs()[position]
}
