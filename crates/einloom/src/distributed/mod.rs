//! One program on many processes, its *ranks*, under `mpirun` or Slurm. That takes the feature `mpi`; one process
//! needs nothing, and its collectives are identities.
//!
//! [`run`] joins the job and gives its [`Group`], whose collectives are ops like any others: they compile into a
//! jitted function, and can be differentiated and mapped. [`simulate`] runs the same code on threads.
//!
//! ```
//! use einloom::prelude::*;
//!
//! let totals = einloom::distributed::simulate(3, |world| {
//!     let total = jit(|x: &Tensor| world.sum(&x.square()));
//!     total.call(&Tensor::scalar(world.rank() + 1))?.item::<i32>()
//! })?;
//! assert_eq!(totals, [14, 14, 14]);
//! # Ok::<(), einloom::Error>(())
//! ```
//!
//! Every rank must call the same collectives, on the same types, in the same order. Where they do not, or where one
//! fails, all get an error that says so, and the job is over. State that a jitted call was updating is then lost.

pub(crate) mod buckets;
pub(crate) mod group;
mod job;
mod shard;

pub use self::group::Group;
pub use self::job::{agree, run, simulate};
pub use self::shard::Shard;
pub use crate::optim::parallel::DataParallel;
