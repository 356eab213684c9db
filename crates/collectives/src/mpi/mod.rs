//! The one place that knows MPI: a [`Transport`] on it, and how the ranks of a host share its cores.

mod cores;
mod launcher;
mod transport;

use std::rc::Rc;

use mpi::Threading;

use crate::Transport;

/// A process that has joined its job. MPI ends when the transport and all its transfers are gone.
pub struct Joined {
    /// Its connection to the other ranks.
    pub transport: Box<dyn Transport>,
    /// Its share of its host's cores.
    pub threads: usize,
}

/// Starts MPI, which a process can do once. Only this thread will call it.
pub fn join() -> Result<Joined, &'static str> {
    let (universe, threading) = mpi::initialize_with_threading(Threading::Funneled)
        .ok_or("MPI has been started before, and a process can join only one job")?;
    if threading < Threading::Funneled {
        return Err("this MPI library does not allow a process to have threads");
    }
    let threads = cores::share(&universe.world());
    Ok(Joined { transport: Box::new(transport::Mpi::new(Rc::new(universe))), threads })
}
