//! Routines that are written by hand.

mod forms;
mod random;
mod refusals;
mod running;
mod variants;
