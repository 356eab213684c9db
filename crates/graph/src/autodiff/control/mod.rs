//! The derivatives of loops, branches and calls: a file for each of reverse mode's three stages.

mod accumulation;
pub(super) mod fission;
pub(super) mod forward;
pub(super) mod transposition;
