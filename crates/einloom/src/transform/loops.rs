//! Loops that run inside a program, so that their bodies are traced and compiled once.

use std::ops::Range;
use std::sync::Arc;

use einloom_graph::{Builder, Direction, Op, Program};

use super::Along;
use super::branches::require_condition;
use super::traced::{Caller, Traced, regions};
use super::vmap::{common_extent, row_like};
use crate::tree::refill;
use crate::{Integer, Tensor, Tree};

/// Runs `step` on a carry and each slice along the first axis of `sequence`. Each step gives the next carry and an
/// output; this gives the last carry and the outputs, stacked. Use `()` for a carry or an output that is not needed.
///
/// # Panics
/// Unless the leaves of `sequence` share a first extent, and the carry keeps its structure and types.
///
/// ```
/// # use einloom::prelude::*;
/// let (total, before) = scan(&Tensor::scalar(0), &Tensor::from([1, 2, 3]), |total, x| (total + x, total.clone()));
/// assert_eq!((total.item::<i32>()?, before.to_vec::<i32>()?), (6, vec![0, 1, 3]));
/// # Ok::<(), einloom::Error>(())
/// ```
#[track_caller]
pub fn scan<C: Tree, X: Tree, Y: Tree>(initial: &C, sequence: &X, step: impl FnOnce(&C, &X) -> (C, Y)) -> (C, Y) {
    let caller = Caller::of("scan");
    run_scan(caller, length(caller, sequence), Direction::Forward, initial, sequence, step)
}

/// As [`scan`], from the last slice to the first. Each output still lies at the position of its slice.
#[track_caller]
pub fn scan_reverse<C: Tree, X: Tree, Y: Tree>(
    initial: &C,
    sequence: &X,
    step: impl FnOnce(&C, &X) -> (C, Y),
) -> (C, Y) {
    let caller = Caller::of("scan_reverse");
    run_scan(caller, length(caller, sequence), Direction::Backward, initial, sequence, step)
}

/// As [`scan`], for a number of `steps` and no sequence.
///
/// ```
/// # use einloom::prelude::*;
/// let (_, fibonacci) = unfold(6, &(Tensor::scalar(1), Tensor::scalar(1)), |(a, b)| ((b.clone(), a + b), a.clone()));
/// assert_eq!(fibonacci.to_vec::<i32>()?, [1, 1, 2, 3, 5, 8]);
/// # Ok::<(), einloom::Error>(())
/// ```
#[track_caller]
pub fn unfold<C: Tree, Y: Tree>(steps: usize, initial: &C, step: impl FnOnce(&C) -> (C, Y)) -> (C, Y) {
    run_scan(Caller::of("unfold"), steps, Direction::Forward, initial, &(), |carry, ()| step(carry))
}

/// Replaces the carry by `body` of it, for each number of `range`, which it gets as an `i32` scalar.
///
/// # Panics
/// Unless the bounds, which may be of any type of integer, fit in an `i32`, and the carry keeps its structure and types.
///
/// ```
/// # use einloom::prelude::*;
/// assert_eq!(for_loop(1..6, &Tensor::scalar(1), |i, product| product * i).item::<i32>()?, 120);
/// # Ok::<(), einloom::Error>(())
/// ```
#[doc(alias = "fori_loop")]
#[track_caller]
pub fn for_loop<C: Tree>(range: Range<impl Integer>, initial: &C, body: impl FnOnce(&Tensor, &C) -> C) -> C {
    let caller = Caller::of("for_loop");
    let range = counted(caller, range.start.to_wide()..range.end.to_wide());
    let initial = (Tensor::scalar(range.start), initial.clone());
    let step = |(counter, carry): &(Tensor, C), (): &()| {
        let next = body(counter, carry);
        require_same_carry(caller, &next, carry);
        ((counter + 1, next), ())
    };
    run_scan(caller, range.len(), Direction::Forward, &initial, &(), step).0.1
}

/// Replaces the carry by `body` of it, for as long as `condition` of it holds.
///
/// It can be differentiated only in forward mode, since reverse mode must know how many steps to keep.
///
/// # Panics
/// Unless the condition is a bool scalar, and the carry keeps its structure and types.
///
/// ```
/// # use einloom::prelude::*;
/// assert_eq!(while_loop(&Tensor::scalar(3), |x| x.lt(100), |x| x * 2).item::<i32>()?, 192);
/// # Ok::<(), einloom::Error>(())
/// ```
#[track_caller]
pub fn while_loop<C: Tree>(initial: &C, condition: impl FnOnce(&C) -> Tensor, body: impl FnOnce(&C) -> C) -> C {
    let caller = Caller::of("while_loop");
    let ((condition, verdict), (body, next)) = (Traced::new(initial, condition), Traced::new(initial, body));
    require_condition(caller, &verdict);
    require_same_carry(caller, &next, initial);
    let (regions, captured) = regions(&[condition, body]);
    let op = Op::While { condition: regions[0].clone(), body: Arc::new(passing_on(captured.len(), &regions[1])) };
    refill(initial, &mut caller.apply(op, &captured, initial).skip(captured.len()))
}

fn run_scan<C: Tree, X: Tree, Y: Tree>(
    caller: Caller,
    length: usize,
    direction: Direction,
    initial: &C,
    sequence: &X,
    step: impl FnOnce(&C, &X) -> (C, Y),
) -> (C, Y) {
    let (body, result) = Traced::new(&(initial.clone(), sequence.map(row_like)), |(carry, slice)| step(carry, slice));
    require_same_carry(caller, &result.0, initial);
    let (mut regions, captured) = regions(&[body]);
    let op = Op::Scan {
        body: regions.remove(0),
        length,
        constants: captured.len(),
        carries: initial.leaves().len(),
        direction,
    };
    refill(&result, &mut caller.apply(op, &captured, &(initial.clone(), sequence.clone())))
}

fn counted(caller: Caller, range: Range<i128>) -> Range<i32> {
    match (range.start.try_into(), range.end.try_into()) {
        (Ok(start), Ok(end)) => start..end,
        _ => caller.misuse(format_args!("the counter is an i32, which cannot hold {range:?}: use `unfold`")),
    }
}

fn length(caller: Caller, sequence: &impl Tree) -> usize {
    let axes = Along::from(0).resolve(caller, "the sequence", sequence, 0);
    common_extent(caller, sequence, &axes)
        .unwrap_or_else(|| caller.misuse("the sequence holds no tensor: use `unfold`"))
}

fn require_same_carry<C: Tree>(caller: Caller, next: &C, initial: &C) {
    caller.require_alike(("the next carry", next), ("the initial one", initial));
}

/// The body that gives its first `count` inputs back, before its own outputs.
fn passing_on(count: usize, body: &Program) -> Program {
    let mut builder = Builder::new();
    let inputs = Vec::from_iter(body.input_types().map(|ty| builder.input(ty.clone())));
    let outputs = builder.inline(body, &inputs).expect("these are the body's own inputs");
    builder.finish(&[&inputs[..count], &outputs].concat())
}
