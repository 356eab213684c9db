//! How the ranks of one host share its cores.

use std::num::NonZero;
use std::{env, thread};

use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives};

/// A bit for each core that a process may run on.
type Cores = [u64; 16];

/// The threads for this rank: the cores that it may use, over the number of ranks that may use them.
pub fn share(host: &SimpleCommunicator) -> usize {
    let ranks = host.size() as usize;
    if is_bound_unasked() {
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

/// Unless told otherwise, Open MPI binds each rank of a small job to one core, as suits a program without threads.
fn is_bound_unasked() -> bool {
    const CHOICES: [&str; 6] = [
        "hwloc_base_binding_policy",
        "hwloc_base_cpu_list",
        "hwloc_base_cpu_set",
        "orte_rankfile",
        "rmaps_base_cpus_per_rank",
        "rmaps_base_mapping_policy",
    ];
    let is_set = |parameter: &str| env::var_os(format!("OMPI_MCA_{parameter}")).is_some();
    is_set("orte_bound_at_launch") && !CHOICES.into_iter().any(is_set)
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
