//! Sorts integers with a quicksort that works in vector registers, and ranks positions by any number of such keys.
//!
//! Generic code with vector instructions in it is slow to instantiate, so nothing here is generic on the outside.
//! This crate is internal to `einloom` and pinned to its version: depend on `einloom` instead.
#![forbid(unsafe_code)]

mod counting;
mod lanes;
mod network;
mod quick;
mod ranking;
mod shared;
#[cfg(test)]
mod tests;
#[cfg(target_arch = "x86_64")]
mod x86;

use einloom_core::Team;
pub use ranking::{Keys, rank};

/// Fills `sorted` with the bytes of `keys` in ascending order.
#[inline(never)]
pub fn sort(keys: Keys<'_>, sorted: &mut [u8], team: Team) {
    match keys {
        Keys::Narrow(keys) => shared::sort_into(keys, bytemuck::cast_slice_mut(sorted), team),
        Keys::Wide(keys) => shared::sort_into(keys, bytemuck::cast_slice_mut(sorted), team),
    }
}
