//! What every printer and driver promises.

use std::sync::Arc;

use einloom_core::{DType, Scalar};
use einloom_gpu::shader::{Memory, Value};
use einloom_gpu::{Command, GpuError};

use crate::by_hand::{check_reversal, for_each_position, integers, run};
use crate::driver;
use crate::latitude::is_loose;

#[test]
fn narrow_stores_leave_their_neighbours_alone() {
    for dtype in [DType::Bool, DType::I8, DType::U8, DType::I16, DType::F16] {
        check_reversal(driver(), dtype, 1001);
    }
}

#[test]
fn both_ends_of_an_array_of_154_megabytes_are_reached() {
    const LEN: usize = 50_257 * 768;
    let mut shader = for_each_position(driver(), &[integers(DType::U32, [0])], 0, 1, |first| {
        let builder = first.builder;
        builder.store(Memory::Global(0), first + (LEN as i64 - 1), builder.load(Memory::Global(0), first) + 1);
    });
    shader.parameters[0].len = LEN;
    let (buffer, mut bytes) = (driver().allocate(4 * LEN).unwrap(), vec![7; 4 * LEN]);
    driver().write(&*buffer, &bytes).unwrap();
    driver()
        .submit(&[Command::Launch { code: driver().compile(&shader).unwrap(), arguments: vec![buffer.clone()] }])
        .unwrap();
    let mut read = vec![0; 4 * LEN];
    driver().read(&*buffer, &mut read).unwrap();
    bytes[4 * LEN - 4] = 8;
    assert!(read == bytes);
}

#[test]
fn float_arithmetic_is_neither_fused_nor_simplified() {
    type Rule = (for<'b> fn(Value<'b>) -> Value<'b>, fn(f32) -> f32);
    let mut rules: Vec<Rule> = vec![
        (|x| x * x - 1.0, |x| x * x - 1.0),
        (|x| (x + 1e8) - 1e8, |x| (x + 1e8) - 1e8),
        (|x| x * 1e30 * 1e-30, |x| x * 1e30 * 1e-30),
        (|x| x * 0.0, |x| x * 0.0),
        (|x| x + 0.0, |x| x + 0.0),
        (|x| x - x, |x| x - x),
        (|x| (!x.lt(0.0)).select(x.splat(1.0), 2.0), |x| if x < 0.0 { 2.0 } else { 1.0 }),
    ];
    if !is_loose() {
        rules.push((|x| x / 3.0, |x| x / 3.0));
    }
    let inputs = [1.000_000_1, 1.1, 5.0, -0.0, -2.0, 1e20, f32::INFINITY, f32::NAN];
    let arrays = vec![inputs.map(Scalar::new).to_vec(); 1 + rules.len()];
    let shader = for_each_position(driver(), &arrays, 1, inputs.len(), |at| {
        let x = at.builder.load(Memory::Global(0), at);
        rules.iter().zip(1..).for_each(|((rule, _), array)| at.builder.store(Memory::Global(array), at, rule(x)));
    });
    for ((_, rule), results) in rules.iter().zip(&run(driver(), &shader, &arrays)[1..]) {
        let results = Vec::from_iter(results.iter().map(|result| result.to::<f32>()));
        assert_eq!(format!("{results:?}"), format!("{:?}", inputs.map(rule)));
    }
}

#[test]
fn a_thread_may_make_twice_the_turns_that_kernels_are_fitted_to() {
    let (turns, arrays) = (2 * driver().description().limits.turns, [integers(DType::U32, [1])]);
    let shader = for_each_position(driver(), &arrays, 0, 1, |zero| {
        let state = zero.builder.variable(zero.builder.load(Memory::Global(0), zero));
        zero.builder.count(zero, zero.splat(turns as i64), |turn| state.set((state.get() * 3) ^ turn.to_bits()));
        zero.builder.store(Memory::Global(0), zero, state.get());
    });
    let due = (0..turns as u32).fold(1_u32, |state, turn| state.wrapping_mul(3) ^ turn);
    assert_eq!(run(driver(), &shader, &arrays), [[Scalar::new(due)]]);
}

#[test]
fn commands_see_what_came_before_them() {
    let shader = for_each_position(driver(), &[integers(DType::U8, 0..8)], 0, 8, |at| {
        at.builder.store(Memory::Global(0), at, at.builder.load(Memory::Global(0), at) * 2);
    });
    let (code, [source, target]) =
        (driver().compile(&shader).unwrap(), [8, 8].map(|bytes| driver().allocate(bytes).unwrap()));
    driver().write(&*source, &[1, 2, 3, 4, 5, 6, 7]).unwrap();
    let double = |buffer| Command::Launch { code: code.clone(), arguments: vec![Arc::clone(buffer)] };
    let copy = Command::Copy { source: source.clone(), offset: 4, target: target.clone(), bytes: 4 };
    driver().submit(&[double(&source), double(&source), copy, double(&target)]).unwrap();
    driver().write(&*source, &[0; 8]).unwrap();
    let mut bytes = [0; 3];
    driver().read(&*target, &mut bytes).unwrap();
    assert_eq!(bytes, [40, 48, 56]);
}

#[test]
fn too_much_memory_is_an_error_that_the_device_survives() {
    for bytes in [1 << 50, usize::MAX] {
        let name = driver().description().name.clone();
        assert_eq!(driver().allocate(bytes).err(), Some(GpuError::OutOfMemory { name, bytes }));
    }
    check_reversal(driver(), DType::U32, 3);
}
