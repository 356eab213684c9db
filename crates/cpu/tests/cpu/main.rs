//! Holds generated code against the reference interpreter.
#![cfg(target_arch = "x86_64")]

mod maths;
mod random_programs;
mod run_time_extents;
mod schedules;
