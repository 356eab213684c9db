//! Joining a job, and leaving it.

use std::fmt::Display;
use std::panic::resume_unwind;
use std::{env, thread};

use einloom_collectives::{InProcess, Membership, Transport};
use einloom_graph::{MAX_RANKS, ranks};

use super::Group;
use crate::error::require;
use crate::{Error, ErrorKind, Result};

/// Where Open MPI, MPICH and its kin, and Slurm's `srun` say how many ranks they have started.
const LAUNCHERS: [&str; 3] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"];

/// Runs `work` as this process's rank of the job that `mpirun` or `srun` started, or else as the only one.
///
/// It returns once all ranks are done. If `work` fails or panics on one, it fails on all, with that cause. Collectives
/// run only on this thread. Unless the number of threads has been set, the ranks of a host share its cores meanwhile.
///
/// It is an error if there are several ranks but no feature `mpi`, or if the process has been in a job before.
///
/// ```
/// let ranks = einloom::distributed::run(|world| Ok::<_, einloom::Error>(world.size()))?;
/// assert_eq!(ranks, 1);
/// # Ok::<(), einloom::Error>(())
/// ```
pub fn run<T, E: From<Error> + Display>(work: impl FnOnce(&Group) -> Result<T, E>) -> Result<T, E> {
    if ranks::current().is_some() {
        return Err(refusal("this thread is a rank of a job already").into());
    }
    match LAUNCHERS.into_iter().find_map(|name| Some((name, env::var(name).ok()?.parse().ok()?))) {
        Some((launcher, ranks)) => launched(launcher, ranks, work),
        None => work(&Group::alone()),
    }
}

#[cfg(feature = "mpi")]
fn launched<T, E>(launcher: &str, ranks: usize, work: impl FnOnce(&Group) -> Result<T, E>) -> Result<T, E>
where
    E: From<Error> + Display,
{
    use einloom_collectives::mpi;
    use einloom_core::settings::{self, Settings};

    // One rank has nobody to talk to, but `mpirun` may have bound it to one core.
    if ranks <= 1 && launcher != LAUNCHERS[0] {
        return work(&Group::alone());
    }
    let threads = settings::threads().map_err(Error::settings)?;
    let is_chosen = env::var_os("EINLOOM_THREADS").is_some_and(|text| !text.is_empty())
        || thread::available_parallelism().is_ok_and(|cores| cores.get().min(settings::MAX_THREADS) != threads);
    let mpi::Joined { transport, threads: share } = mpi::join().map_err(refusal)?;
    if transport.ranks() != ranks {
        let cause = format!("{launcher} is {ranks}, but MPI has connected {}", transport.ranks());
        return Err(refusal(format_args!("{cause}: use this MPI library's `mpirun`, or `srun --mpi=pmix`")).into());
    }
    let threads = if is_chosen { threads } else { share.min(settings::MAX_THREADS) };
    Settings::new().threads(threads).scope(|| take_part(transport, work))
}

#[cfg(not(feature = "mpi"))]
fn launched<T, E>(launcher: &str, ranks: usize, work: impl FnOnce(&Group) -> Result<T, E>) -> Result<T, E>
where
    E: From<Error> + Display,
{
    if ranks <= 1 {
        return work(&Group::alone());
    }
    let cause = format!("this is one of {ranks} ranks ({launcher}), but einloom was built without its `mpi` feature");
    Err(refusal(format_args!("{cause}: build it with `--features mpi`")).into())
}

/// As [`run`], for a job of so many threads of this process, with no MPI. It gives each rank's result, or the first
/// rank's error. The threads see installed settings, but not a scope's.
///
/// # Panics
/// If there are no ranks or over 65,536, or if `work` does.
#[track_caller]
pub fn simulate<T, E>(ranks: usize, work: impl Fn(&Group) -> Result<T, E> + Sync) -> Result<Vec<T>, E>
where
    T: Send,
    E: From<Error> + Display + Send,
{
    require!("simulate", (1..=MAX_RANKS).contains(&ranks), "a job has from 1 to {MAX_RANKS} ranks, not {ranks}");
    let outcomes = thread::scope(|scope| {
        let start = |transport| scope.spawn(|| take_part(Box::<InProcess>::new(transport), &work));
        let threads = Vec::from_iter(InProcess::connect(ranks).into_iter().map(start));
        Vec::from_iter(threads.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic))))
    });
    outcomes.into_iter().collect()
}

/// Waits until every rank of the job has come here with the same `value` of `what`. Otherwise the job is over, and the
/// error lists their values.
///
/// ```
/// use einloom::distributed::{agree, simulate};
///
/// let refusal = simulate(2, |world| agree("the seed", world.rank())).unwrap_err();
/// assert_eq!(refusal.to_string(), "the ranks disagree:\n  rank 0 has the seed 0\n  rank 1 has the seed 1");
/// ```
pub fn agree(what: &str, value: impl Display) -> Result<()> {
    let ranks = ranks::current().map_or(1, |(_, ranks)| ranks);
    ranks::agree(ranks, &format!("has {what} {value}")).map_err(Error::execution)
}

fn take_part<T, E>(transport: Box<dyn Transport>, work: impl FnOnce(&Group) -> Result<T, E>) -> Result<T, E>
where
    E: From<Error> + Display,
{
    let world = Group::whole(transport.rank(), transport.ranks());
    let membership = Membership::new(transport);
    let outcome = work(&world);
    let departure = membership.leave(outcome.as_ref().err().map(|cause| format!("{cause:#}")).as_deref());
    outcome.and_then(|result| Ok(departure.map(|()| result).map_err(Error::execution)?))
}

fn refusal(cause: impl Display) -> Error {
    Error::new(ErrorKind::Distributed, cause)
}
