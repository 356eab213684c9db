//! Printed and verified programs.

use einloom_core::DType;
use einloom_graph::{Binary, Builder, Comparison, Op, Program};

use crate::arrays::{comparator, f32s, program, scalar, window};

#[test]
fn a_program_prints_with_its_attributes_and_regions() {
    let pool = program(&[f32s([6])], |p, inputs| {
        let (window, combiner) = (vec![window(3, 2, (0, 1))], Program::combiner(Binary::Add, DType::F32));
        let zero = p.0.constant(scalar(0.0_f32));
        let sums = p.op(Op::ReduceWindow { window, combiner }, &[inputs[0], zero]);
        vec![p.op(Op::Sort { axis: 0, less: comparator(Comparison::Lt, &[DType::F32; 2]) }, &[sums])]
    });
    let expected = "\
(%0: f32(6)) {
  %1: f32() = constant 0.0
  %2: f32(3) = reduce_window(%0, %1) window=[3 padding (0, 1) stride 2] { add }
  %3: f32(3) = sort(%2) axis=0 (%0: f32(), %1: f32()) {
    %2: bool() = lt(%0, %1)
    return %2
  }
  return %3
}";
    assert_eq!(pool.to_string(), expected);
}

#[test]
fn the_verifier_finds_a_value_of_another_program() {
    let foreign = Builder::new().input(f32s([]));
    let error = Builder::new().finish(&[foreign]).verify().unwrap_err();
    assert_eq!(error.to_string(), "return: %0 is read before it is defined");
}
