//! The middle of the compiler: assignments, and the trees of loops that hold them.
//!
//! [`lower`] turns each primitive into assignments, and [`inline`] fuses those into registers. That gives a pure
//! [`Routine`], of which `einloom-schedule` makes a [`Plan`]: a [`Tree`] of [`Kernel`]s, each a tree of loop nests.
//!
//! This crate is internal to `einloom` and pinned to its version: depend on `einloom` instead.
#![forbid(unsafe_code)]

mod accumulation;
mod arrays;
mod assignment;
mod fusion;
mod kernel;
mod lower;
mod pattern;
mod plan;
mod processor;
mod routine;
mod tree;
mod verify;

pub use accumulation::Accumulation;
pub use arrays::{ArrayId, Arrays, Declaration, Origin, Table};
pub use assignment::{
    Access, Accumulator, Assignment, Composer, Contraction, Index, Loop, LoopId, LoopKind, LoopSet, Node, NodeId,
    Order, Role, SHORT_LOOP, Shortcut, TABLE_REGISTERS, Update, Variable, Write, digits, linear,
};
pub use fusion::{inline, read_before_updating};
pub use kernel::{Kernel, Launch, Place, Work};
pub use lower::{SMALL_EXTENT, TooMuchWork, lower};
pub use pattern::Pattern;
pub use plan::{Buffer, BufferId, Location, Plan, Step};
pub use processor::{Processor, Products};
pub use routine::{Alias, Effects, Routine, Statement, writer_counts};
pub use tree::{Count, Swap, Tree, Turns};
