//! The tests of any device that reach what only CUDA C has, on the stand-in.

use einloom_core::settings::{Device, Settings};

use super::stand_in::on;
use crate::elementwise::accuracy;

#[track_caller]
fn on_the_stand_in(test: fn()) {
    on("", || Settings::new().device(Device::Cuda).scope(test));
}

#[test]
fn maths_functions_keep_their_bounds_with_fused_multiply_adds() {
    on_the_stand_in(|| {
        accuracy::the_functions_that_the_cpu_shares_keep_their_bounds();
        accuracy::powers_and_angles_of_points_keep_their_bounds();
    });
}
