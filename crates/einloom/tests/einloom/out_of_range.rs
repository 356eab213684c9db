//! Indices that are out of range: an error, unless clamping or skipping is asked for.

use einloom::prelude::*;
use einloom::settings::Settings;
use einloom::{ErrorKind, IndexEntry, Result, catch_misuse};

use crate::checks::*;
use crate::misuse::panics;

/// Asserts that `function` of these indices fails with `message`, lazily and jitted, at the line that calls this.
#[track_caller]
fn fails(message: &str, indices: impl Into<Tensor>, function: impl Fn(&Tensor) -> Tensor) {
    let (indices, caller) = (indices.into(), std::panic::Location::caller());
    on_each_device(|| {
        let computed = &indices + 0;
        let lazily = |indices| function(indices).evaluate().cloned();
        for outcome in [lazily(&indices), lazily(&computed), jit(&function).call(&indices)] {
            let error = outcome.expect_err(message);
            let start = format!("{message}\n  at {}:", caller.file());
            assert!(error.kind() == ErrorKind::Index && error.to_string().starts_with(&start), "{error:?}");
        }
    });
}

fn at(index: i32) -> Tensor {
    Tensor::scalar(index)
}

#[test]
fn every_op_that_takes_indices_reports_one_that_is_outside() {
    let (x, span) = (counting([3]), |start: &Tensor| IndexEntry::span(start, 2));
    fails("take: the index 3 is outside -3..=2", [0, 3], |i| x.cast(DType::I32).take(i, 0));
    fails("take_along_axis: the index -100 is outside -3..=2", [-100], |i| x.take_along_axis(i, 0));
    fails("index: the index 4294967296 is outside -3..=2", [1_i64 << 32], |i| x.index(i));
    fails("index: the index 18446744073709551615 is outside -3..=2", [u64::MAX], |i| x.index(i));
    fails("index: the index 2 is outside -3..=1", at(2), |i| x.index(span(i)));
    fails("set: the index 2 is outside 0..=1", at(-1), |i| x.at(span(i)).set(0));
    fails("set: the index 3 is outside -3..=2", [3_u8], |i| x.at(i).set(0));
    fails("add: the index -4 is outside -3..=2", [0, -4], |i| x.at(i).add(1));
    fails("segment_sum: the index -1 is outside 0..=1", [0, -1, 1], |i| x.segment_sum(i, 2));
    fails("one_hot: the index 3 is outside 0..=2", [3], |i| i.one_hot(3, DType::F32));
    fails("switch: the index 2 is outside 0..=1", at(2), |i| switch(i, &[&|| at(0), &|| at(1)]));
    panics("set: axis 0 of (0) has nothing to take", || counting([0]).at([0]).set(1));
    panics("add: (0) has no element to update", || counting([0]).at([0]).add(1));
    panics("segment_max: there is nothing for i32(3) to index", || x.segment_max(&Tensor::from([0; 3]), 0));
}

#[test]
fn an_embedding_reports_an_unknown_id() {
    let table = Embedding::from_weights(counting([3, 32]));
    for table in [table.packed(einloom::nn::WeightFormat::Int8).unwrap(), table] {
        let outcome = jit(|ids: &Tensor| table.forward(ids)).call(&Tensor::from([1, 3]));
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Index);
    }
}

#[test]
fn one_stray_index_is_found_among_many_of_any_dtype() {
    let x = counting([100]);
    for (dtype, stray) in [(DType::I8, -128), (DType::U8, 255), (DType::I32, 100), (DType::I64, -101)] {
        let valid = (Tensor::arange(3000, DType::I32) % 100).cast(dtype);
        check(valid.clone(), |i| x.take(i, 0).sum(..), &[148_500]);
        let indices = valid.at(2500).set(stray).contiguous().unwrap();
        fails(&format!("take: the index {stray} is outside -100..=99"), indices, |i| x.take(i, 0));
    }
}

#[test]
fn transforms_keep_the_check() {
    let (x, zero, message) = (counting([3]), Tensor::scalar(0f32), "index: the index 3 is outside -3..=2");
    fails(message, [3], |i| grad(|x: &Tensor| x.index(i).sum(..))(&x));
    fails(message, [0, 3], |i| vmap(|i: &Tensor| x.index(i))(i));
    fails(message, [0, 3, 1], |i| scan(&zero, i, |sum, i| (sum + x.index(i), ())).0);
    fails(message, [0, 3, 1], |i| grad(|x: &Tensor| scan(&zero, i, |sum, i| (sum * x.index(i), ())).0)(&x));
    fails(message, at(3), |i| cond(&i.gt(0), || x.index(i), || x.index(-i)));
    fails(message, at(3), |i| grad(checkpoint(|x: &Tensor| x.index(i).square()))(&x));
    fails(message, at(0), |_| for_loop(0..4, &zero, |i, sum| sum + x.index(i)));
    fails(message, at(1), |j| for_loop(0..2, &zero, |i, sum| for_loop(0..2, sum, |k, sum| sum + x.index(i + j + k))));
    // With clamping, these searches would never end.
    fails(message, at(0), |i| while_loop(i, |i| x.index(i).ge(0), |i| i + 1));
    fails(message, at(0), |i| while_loop(&(i.clone(), zero.clone()), |c| c.1.ge(0), |c| (&c.0 + 1, x.index(&c.0))).1);
}

#[test]
fn an_op_that_could_do_without_its_indices_keeps_the_check() {
    let (row, zero, message) = (counting([1, 3]), Tensor::scalar(0f32), "index: the index 7 is outside -1..=0");
    fails(message, at(7), |i| row.index(i));
    fails(message, at(7), |i| counting([3, 1]).index(ix![.., i]));
    fails(message, [0, 7], |i| scan(&zero, i, |sum, i| (sum + row.index(i).sum(..), ())).0);
    fails(message, at(7), |i| while_loop(&zero, |sum| sum.lt(5), |sum| sum + row.index(i).sum(..)));
    fails(message, at(7), |i| cond(&i.gt(0), || row.index(i), || row.index(0)));
    fails(message, at(7), |i| grad(|row: &Tensor| row.index(i).sum(..))(&row));
    fails("index: the index 1 is outside -3..=0", at(1), |i| counting([3]).index(IndexEntry::span(i, 3)));
    fails("set: the index 7 is outside -1..=0", at(7), |i| row.at(i).set(1));
    fails("switch: the index 7 is outside 0..=0", at(7), |i| switch(i, &[&|| at(0)]));
    check((row, at(-1)), |(row, i)| row.index(i), &[0, 1, 2]);

    let (x, message) = (counting([3]), "index: the index 7 is outside -3..=2");
    fails(message, at(7), |i| x.index(i).gt(0).select(&zero, &zero));
    fails(message, at(7), |i| Tensor::scalar(true).select(&zero, x.index(i)));
    fails(message, at(7), |i| {
        let is_positive = x.index(i).gt(0);
        for_loop(0..2, &zero, |_, sum| is_positive.select(sum, sum) + 1)
    });

    let checked = Settings::new().check(true).scope(|| jit(|i: &Tensor| counting([1, 3]).index(i)).call(&at(7)));
    assert_eq!(checked.unwrap_err().kind(), ErrorKind::Check);
}

#[test]
fn the_derivative_of_a_loop_of_no_turns_reads_nothing() {
    let product = |x: &Tensor, k: &Tensor| scan(&x.index(0), &counting([0]), |c, _| (c * x.index(k), c.clone())).0;
    let twice = |x: &Tensor, k: &Tensor| for_loop(0..2, &x.index(1), |_, sum| sum + product(x, k));
    let inputs = (counting([3]), at(7));
    check(inputs.clone(), |(x, k)| grad(|x: &Tensor| product(x, k))(x), &[1, 0, 0]);
    check(inputs.clone(), |(x, _)| grad(|x: &Tensor| product(x, &at(7)))(x), &[1, 0, 0]);
    check(inputs, |(x, k)| grad(|x: &Tensor| twice(x, k))(x), &[2, 1, 0]);
}

#[test]
fn what_does_not_run_does_not_fail() {
    let guarded = |x: &Tensor, i: &Tensor| cond(&i.lt(3), || x.index(i).square(), || Tensor::scalar(-1f32));
    let each = |x: &Tensor, i: &Tensor| vmap(|i: &Tensor| guarded(x, i))(i);
    check((counting([3]), at(7)), |(x, i)| guarded(x, i), &[-1]);
    check((counting([3]), Tensor::from([7, 2, 1])), |(x, i)| each(x, i), &[-1, 4, 1]);
    check((counting([3]), Tensor::from([7, 2, 1])), |(x, i)| grad(|x: &Tensor| each(x, i).sum(..))(x), &[0, 2, 4]);
    let grid = Tensor::from([[7, 8], [2, 9]]);
    check((counting([3]), grid), |(x, i)| vmap(|i: &Tensor| each(x, i))(i), &[-1, -1, 4, -1]);

    let total_from = |x: &Tensor, i: &Tensor| {
        while_loop(&(i.clone(), Tensor::scalar(0f32)), |(i, _)| i.lt(3), |(i, sum)| (i + 1, sum + x.index(i))).1
    };
    check((counting([3]), Tensor::from([0, 2, 5])), |(x, i)| vmap(|i: &Tensor| total_from(x, i))(i), &[3, 2, 0]);
    check((counting([3]), at(0)), |(x, i)| while_loop(i, |i| x.index(i).lt(2), |i| i + 1), &[2]);
}

#[test]
fn clamping_and_skipping_are_asked_for_by_name() {
    let inputs = (floats([4., 5., 6., 7.]), Tensor::from([1, 9, -1, -9]));
    check(inputs.clone(), |(x, i)| x.index(i.clamped()), &[5, 7, 7, 4]);
    check(inputs.clone(), |(x, i)| grad(|x: &Tensor| x.take(&i.clamped(), 0).sum(..))(x), &[1, 1, 0, 2]);
    check(inputs.clone(), |(x, i)| x.at(i.clamped()).add(1), &[5, 6, 6, 9]);
    check(inputs.clone(), |(x, i)| x.at(i.skipping()).set(x * 10), &[4, 40, 6, 60]);
    check(inputs.clone(), |(x, i)| x.at(i.skipping()).add(1), &[4, 6, 6, 8]);
    check(inputs.clone(), |(x, i)| x.at(i.index(1).skipping()).mul(3), &[4, 5, 6, 7]);
    check(inputs.clone(), |(x, i)| x.segment_sum(&i.clamped(), 2), &[13, 9]);
    check(inputs.clone(), |(x, i)| x.segment_sum(&i.skipping(), 2), &[0, 4]);
    check(inputs.clone(), |(_, i)| i.skipping().one_hot(2, DType::I32), &[0, 1, 0, 0, 0, 0, 0, 0]);
    check((counting([4]), at(3)), |(x, i)| x.index(IndexEntry::span(&i.clamped(), 2)), &[2, 3]);
    check((counting([4]), at(3)), |(x, i)| x.at(IndexEntry::span(&i.clamped(), 2)).set(9), &[0, 1, 9, 9]);
    check((counting([4]), at(3)), |(x, i)| x.at(IndexEntry::span(&i.skipping(), 2)).set(9), &[0, 1, 2, 3]);
    let huge = (counting([3]), Tensor::from([u64::MAX, 1]));
    check(huge, |(x, i)| x.at(i.skipping()).max(9) + x.index(i.clamped()).sum(..), &[3, 12, 5]);
    panics("index: only a write can skip an index", || inputs.0.index(inputs.1.skipping()));
}

#[test]
fn a_stray_write_leaves_the_state_as_it_was() {
    on_each_device(|| {
        let append = jit_mut(|(steps, cache): &mut (Tensor, Tensor), position: &Tensor| {
            *steps += 1;
            cache.at_mut(position * 2).set(9);
        });
        let mut state = (at(0), counting([3]));
        append.call(&mut state, &at(1)).unwrap();
        assert_eq!(append.call(&mut state, &at(2)).unwrap_err().kind(), ErrorKind::Index);
        assert_close(&state.0, &[1]);
        assert_close(&state.1, &[0, 1, 9]);
    });
}

#[test]
fn state_is_whole_or_refuses_use_after_a_stray_write_in_a_loop() {
    on_each_device(|| {
        let fill = jit_mut(|x: &mut Tensor, at: &Tensor| *x = scan(x, at, |x, at| (x.at(at).set(9), ())).0);
        let mut x = counting([3]);
        assert_eq!(fill.call(&mut x, &Tensor::from([0, 5, 1])).unwrap_err().kind(), ErrorKind::Index);
        match x.to_vec::<f32>() {
            Ok(values) => assert_eq!(values, [0., 1., 2.]),
            Err(error) => assert!(error.to_string().contains("is lost") && error.to_string().contains("the index 5")),
        }
    });
}

#[test]
fn bindings_learn_at_once_of_indices_that_are_known() {
    let (x, past) = (counting([3]), Tensor::from([3]));
    assert_eq!(catch_misuse(|| x.at(&past).set(0)).unwrap_err().kind(), ErrorKind::Index);
    assert_close(&catch_misuse(|| cond(&Tensor::scalar(false), || x.index(&past), || x.index(..1))).unwrap(), &[0]);
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[test]
fn checks_keep_the_form_of_kernels() -> Result<()> {
    let inputs = (counting([8]), Tensor::from([1, 5, 2]));
    let shape = |function: fn(&(Tensor, Tensor)) -> Tensor| {
        let function = jit(function);
        let checks = function.describe(&inputs, einloom::Stage::Assignments)?.matches("check(").count();
        Result::<_>::Ok((function.kernel_count(&inputs)?, checks))
    };
    assert_eq!(shape(|(x, i)| (x.index(i) * 2).exp() + x.index(i))?, (1, 1));
    assert_eq!(shape(|(x, i)| x.index(i.clamp(0, 7)))?, (1, 0));

    let (kernels, _) = shape(|(x, _)| for_loop(0..8, &x.index(0), |i, sum| sum + x.index(i.clamped())))?;
    assert_eq!(shape(|(x, _)| for_loop(0..8, &x.index(0), |i, sum| sum + x.index(i)))?, (kernels, 0));
    let (kernels, _) = shape(|(x, i)| scan(&x.index(0), i, |sum, i| (sum + x.index(i.clamped()), ())).0)?;
    assert_eq!(shape(|(x, i)| scan(&x.index(0), i, |sum, i| (sum + x.index(i), ())).0)?, (kernels, 1));
    Ok(())
}
