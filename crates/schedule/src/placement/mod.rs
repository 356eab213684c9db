//! Fits scheduled assignments to a machine: what shares a kernel, the size of its tiles, and what runs only once.

pub(crate) mod cost;
pub(crate) mod group;
pub(crate) mod hoist;
pub(crate) mod launch;
pub(crate) mod nest;
mod offer;
mod span;
mod stranding;
pub(crate) mod tile;
mod whole;

use einloom_loops::{Launch, Routine, writer_counts};
pub(crate) use hoist::prelude;
pub use offer::{Chooser, Offer};
pub(crate) use whole::{MAX_COPIED, compile_small_steps_whole};

use self::tile::Tiling;
use crate::Target;

/// Gathers the assignments of a scheduled routine, and of those inside it, into kernels.
pub(crate) fn kernels(routine: Routine, target: &Target, chooser: Chooser<'_>) -> Routine<Launch> {
    routine.map(|statements, arrays| {
        let stored = writer_counts(arrays, &statements);
        let groups = group::group(statements, arrays, &|group| Tiling::choose(group, arrays, target));
        Vec::from_iter(groups.into_iter().map(|statement| {
            statement.map(
                |group| offer::choose(&group, arrays, &stored, target, chooser),
                |body| kernels(body, target, chooser),
            )
        }))
    })
}
