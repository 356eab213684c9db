//! What holds of plans, without running them.

mod gpu_plans;
mod repeats;
