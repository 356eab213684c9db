//! How the ranks of a job agree on what they do and exchange its data, as threads of one process or over MPI.
//!
//! This crate is internal to `einloom` and pinned to its version: depend on `einloom` instead.

mod membership;
#[cfg(feature = "mpi")]
pub mod mpi;
mod rank;
mod route;
mod threads;
mod transport;
mod verdict;

pub use membership::Membership;
pub use threads::InProcess;
pub use transport::{Messages, Transfer, Transport};
