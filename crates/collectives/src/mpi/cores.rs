//! How the ranks of one host share its cores.

use std::num::NonZero;
use std::thread;

use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives};

use super::launcher::is_bound_unasked;

/// A bit for each core that a process may run on.
type Cores = [u64; 16];

/// The threads for this rank: the cores that it may use, over the number of ranks that may use them.
pub fn share(world: &SimpleCommunicator) -> usize {
    // A user's placement may show on only one host.
    let mut unasked = vec![0; world.size() as usize];
    world.all_gather_into(&u8::from(is_bound_unasked()), &mut unasked[..]);
    let host = world.split_shared(0);
    let ranks = host.size() as usize;
    if !unasked.contains(&0_u8) {
        affinity::widen_to_launcher(ranks);
    }
    let own = affinity::own();
    let mut all = vec![0; ranks * own.len()];
    host.all_gather_into(&own[..], &mut all[..]);
    let sharers = all.chunks(own.len()).filter(|other| other.iter().zip(own).any(|(x, y)| x & y != 0)).count();
    // A container's quota may allow less than the cores do, and is shared by all the ranks in it.
    let (allowed, cores) = (thread::available_parallelism().map_or(1, NonZero::get), count(&own));
    (allowed / if allowed < cores { ranks } else { sharers.max(1) }).max(1)
}

fn count(cores: &Cores) -> usize {
    cores.iter().map(|word| word.count_ones() as usize).sum()
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
mod affinity {
    use super::{Cores, count};

    fn of(process: u32) -> Option<Cores> {
        let mut cores = Cores::default();
        // SAFETY: the call writes at most as many bytes as it is told there are.
        let status = unsafe { libc::sched_getaffinity(process as i32, size_of::<Cores>(), cores.as_mut_ptr().cast()) };
        (status == 0).then_some(cores)
    }

    pub fn own() -> Cores {
        of(0).unwrap_or([u64::MAX; 16])
    }

    /// Lets this thread, and those that it starts, run wherever its launcher may, if `ranks` would each gain by that.
    pub fn widen_to_launcher(ranks: usize) {
        if let Some(cores) = of(std::os::unix::process::parent_id()).filter(|all| count(all) / ranks > count(&own())) {
            // SAFETY: the call reads as many bytes as it is told there are. If it fails, the binding stays.
            unsafe { libc::sched_setaffinity(0, size_of::<Cores>(), cores.as_ptr().cast()) };
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod affinity {
    pub fn own() -> super::Cores {
        [u64::MAX; 16]
    }

    pub fn widen_to_launcher(_: usize) {}
}
