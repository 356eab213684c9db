//! The tests of any device that reach what only CUDA C has, on the stand-in.

use einloom_core::settings::{Device, Settings};

use super::stand_in::on;
use crate::elementwise::{accuracy, exact};
use crate::{spreads, sweeps};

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

#[test]
fn halves_convert_by_instructions() {
    on_the_stand_in(exact::floats_at_and_between_all_16_bit_floats_round_to_them);
}

#[test]
fn warps_fold_by_shuffles() {
    on_the_stand_in(spreads::lanes_meet_in_subgroups_where_there_are_any);
}

#[test]
fn vectors_are_aligned_and_buffers_take_turns() {
    on_the_stand_in(spreads::blocks_load_aligned_factors_in_vectors_however_they_lie);
}

#[test]
fn a_kernel_loops_over_blocks_of_keys() {
    let test = sweeps::what_attention_hides_may_hold_anything;
    on("MULTIPROCESSORS=1", || Settings::new().device(Device::Cuda).scope(test));
}
