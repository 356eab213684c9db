//! The memory plan, which is where a pure routine becomes a tree of steps that work in place.

pub(crate) mod arena;
mod buffers;
mod flatten;
mod lifetimes;

use einloom_loops::{Location, Plan};
pub(crate) use flatten::{assign_buffers, copy_back};
pub(crate) use lifetimes::lifetimes;

use self::arena::Allocator;

/// Gives each buffer of the arena its offset.
pub(crate) fn pack_arena(plan: &mut Plan, allocate: Allocator) {
    let sizes = plan.buffers.iter().map(|buffer| match buffer.location {
        Location::Arena(_) => buffer.bytes,
        _ => 0,
    });
    let (offsets, bytes) = allocate(&lifetimes(&plan.steps, sizes, |array| plan.buffer(array).0));
    for (buffer, offset) in plan.buffers.iter_mut().zip(offsets) {
        if let Location::Arena(own) = &mut buffer.location {
            *own = offset;
        }
    }
    plan.arena_bytes = bytes;
}
