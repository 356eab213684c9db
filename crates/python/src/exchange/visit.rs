//! The time for which einloom's stream has other libraries' memory on a GPU.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Foreign, Owner, Site, cuda};
use crate::failure::Outcome;

/// Work on foreign arrays comes after all that their libraries have queued, and before all that they queue next. So their
/// allocators may hand the memory out again as soon as the call returns.
#[derive(Default)]
pub struct Visit {
    streams: SmallVec<[Option<usize>; 2]>,
    /// None is let go until its stream has been told to wait.
    _owners: Vec<Arc<Owner>>,
}

impl Visit {
    pub fn to<'a>(arrays: impl IntoIterator<Item = &'a Foreign>) -> Visit {
        let mut visit = Visit::default();
        for array in arrays {
            let Site::Cuda { stream } = array.site else { continue };
            visit._owners.push(array.owner.clone());
            if !visit.streams.contains(&stream) {
                visit.streams.push(stream);
            }
        }
        visit
    }

    pub fn during<T>(&self, work: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
        self.streams.iter().flatten().try_for_each(|&stream| cuda::follow(stream))?;
        // Work that fails may have queued some commands.
        let (outcome, left) = (work(), self.streams.iter().try_for_each(|&stream| cuda::precede(stream)));
        outcome.and_then(|result| left.map(|()| result))
    }
}
