//! The middle of the compiler: from a program to kernels over planned memory.
//!
//! [`lower`] turns each primitive into assignments, [`inline`] fuses those into registers, and [`Plan::new`] schedules
//! them, fuses them into cache and assigns buffers.
//!
//! This crate is internal to `einloom` and pinned to its version: depend on `einloom` instead.
#![forbid(unsafe_code)]

mod accumulation;
mod arrays;
mod assignment;
mod fusion;
pub mod gpu;
mod kernel;
mod lower;
mod plan;
mod routine;
mod schedule;
mod target;

pub use accumulation::Accumulation;
pub use arrays::ArrayId;
pub use assignment::{
    Access, Accumulator, Assignment, Index, Loop, LoopId, LoopKind, LoopSet, Node, NodeId, Role, Shortcut, Update,
    Variable, Write,
};
pub use fusion::inline;
pub use kernel::{Kernel, Launch, Place, Work};
pub use lower::{TooMuchWork, lower};
pub use plan::{Chooser, Location, Offer, Plan};
pub use routine::{Alias, Effects, Routine, Statement};
pub use target::{Processor, Target};
