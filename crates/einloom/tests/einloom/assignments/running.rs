//! What each kind of statement computes, on the evaluator and compiled.

use std::sync::atomic::{AtomicI32, Ordering};

use einloom::assignments::{Array, Binary, Bindings, Comparison, Expression, Fetch, Loop, Statement, Symbol, Unary};
use einloom::prelude::*;
use einloom::settings::{Device, Settings};
use einloom::{ArrayLike, Stage, compilations};

use crate::checks::*;

pub fn array<const RANK: usize>(label: &str, shape: [usize; RANK]) -> Array {
    Array::new(label, DType::F32, shape)
}

/// Bindings in which each array holds `0, 1, 2, …`.
fn counted(arrays: &[Array]) -> Bindings {
    let mut bindings = Bindings::new();
    for array in arrays {
        bindings.set(array, counting([array.shape().numel()]).reshape(array.shape()).cast(array.dtype()));
    }
    bindings
}

/// Asserts what `statement` leaves in `target`, from counted arrays and these symbols.
#[track_caller]
fn gives(statement: &Statement, symbols: &[(Symbol, usize)], target: &Array, expected: &[i32]) {
    on_each_device(|| {
        let mut bindings = counted(&[statement.recurrent_nodes(), vec![target.clone()]].concat());
        symbols.iter().for_each(|&(symbol, value)| _ = bindings.set_symbol(symbol, value));
        statement.compile().unwrap().run(&mut bindings).unwrap();
        assert_close(&bindings[target], expected);
    });
}

#[test]
fn initialize_neutral_fills_the_whole_target_first() {
    let (x, sums, square) = (array("x", [2, 3]), array("sums", [2]), array("square", [2, 2]));
    let (i, j) = (Loop::new("i", 2), Loop::new("j", 3));
    let rows = sums.accumulate(i, Binary::Add, x.at((i, j)));
    gives(&rows, &[], &sums, &[3, 13]);
    gives(&rows.initialize_neutral(), &[], &sums, &[3, 12]);
    gives(&sums.accumulate(i, Binary::Max, -x.at((i, j))).initialize_neutral(), &[], &sums, &[0, -3]);

    let diagonal = square.accumulate((i, i), Binary::Mul, x.at((i, j)) + 1);
    gives(&diagonal, &[], &square, &[0, 1, 2, 360]);
    gives(&diagonal.initialize_neutral(), &[], &square, &[6, 1, 1, 120]);
}

#[test]
fn expressions_combine_unary_and_binary_ops() {
    let (x, y, i) = (array("x", [4]), array("y", [4]), Loop::new("i", 4));
    let root = (x.at(i) * x.at(i)).unary(Unary::Sqrt).binary(Binary::Min, 2) + Expression::constant(10f32);
    let late = Expression::index(i).compare(Comparison::Ge, 1);
    gives(&y.assign(3 - i, late.select(root, -1)), &[], &y, &[12, 12, 11, -1]);
}

#[test]
fn padded_and_overlapping_projections_keep_the_sequential_meaning() {
    let (x, y, o, k) = (array("x", [4]), array("y", [5]), Loop::new("o", 2), Loop::new("k", 3));
    gives(&y.accumulate(o, Binary::Add, x.at_or(2 * o + k - 1, 100)).initialize_neutral(), &[], &y, &[101, 6, 0, 0, 0]);
    gives(&y.accumulate(2 * o + k, Binary::Add, x.at(k) + 1), &[], &y, &[1, 3, 6, 5, 7]);
    gives(&y.assign(o + k, Expression::index(10 * o + k).cast(DType::F32)), &[], &y, &[0, 10, 11, 12, 4]);
}

#[test]
fn a_target_may_be_read_where_no_other_iteration_writes() {
    let (x, row, j) = (array("x", [3, 2]), Symbol::up_to("row", 1), Loop::new("j", 2));
    gives(&x.assign((row + 1, j), x.at((row, 1 - j)) * x.at((row + 1, j))), &[(row, 1)], &x, &[0, 1, 2, 3, 12, 10]);
}

#[test]
fn narrow_floats_accumulate_in_f32() {
    let (ones, total) = (Array::new("ones", DType::F16, [3000]), Array::new("total", DType::F16, []));
    let sum = total.accumulate((), Binary::Add, ones.at(Loop::new("i", 3000)));
    gives(&Statement::sequential([ones.fetch(Fetch::constant(1)), sum]), &[], &total, &[3000]);
}

#[test]
fn every_fetch_overwrites_the_whole_array() {
    let (data, x, batch) = (array("data", [3, 2]), array("x", [2]), Symbol::up_to("batch", 2));
    gives(&x.fetch(Fetch::constant(7)), &[], &x, &[7, 7]);
    gives(&x.fetch(Fetch::tensor(floats([8., 9.]))), &[], &x, &[8, 9]);
    gives(&x.fetch(Fetch::slice(&data, 1)), &[], &x, &[2, 3]);
    gives(&x.fetch(Fetch::slice(&data, batch)), &[(batch, 2)], &x, &[4, 5]);
    gives(&x.fetch(Fetch::symbol(batch)), &[(batch, 2)], &x, &[2, 2]);
}

#[test]
fn a_function_is_imported_afresh_at_each_run() {
    let (next, total) = (Array::local("next", DType::I32, []), Array::new("total", DType::I32, []));
    let calls = AtomicI32::new(1);
    let import = next.fetch(Fetch::function(move || Ok(Tensor::scalar(calls.fetch_add(1, Ordering::Relaxed)))));
    let routine = Statement::sequential([import, total.accumulate((), Binary::Add, next.at(()))]).compile().unwrap();
    let mut bindings = counted(std::slice::from_ref(&total));
    (0..4).for_each(|_| routine.run(&mut bindings).unwrap());
    assert_eq!((bindings[&total].item(), bindings.get(&next).is_none()), (Ok(10), true));
}

#[test]
fn symbols_change_indices_and_extents_without_compiling() {
    let (cache, total, step) = (array("cache", [20]), array("total", []), Symbol::up_to("step", 19));
    let so_far = Loop::new("i", step + 1);
    let decode = Statement::sequential([
        cache.assign(step, Expression::index(step).cast(DType::F32)),
        total.accumulate((), Binary::Add, cache.at(step - so_far)).initialize_neutral(),
    ]);
    on_each_device(|| {
        let (routine, mut bindings) = (decode.compile().unwrap(), Bindings::new());
        bindings.set(&cache, Tensor::from([NAN; 20]));
        let place = |bindings: &Bindings| bindings[&cache].as_slice::<f32>().unwrap().as_ptr();
        let (before, address) = (compilations(), place(&bindings));
        for value in 0..20 {
            routine.run(bindings.set_symbol(step, value)).unwrap();
            assert_eq!(bindings[&total].item(), Ok((value * (value + 1) / 2) as f32));
            assert!(routine.kernel_count() == Ok(0) || place(&bindings) == address, "the cache was copied");
        }
        assert_eq!(compilations(), before);
    });
}

#[test]
fn a_merge_buffer_is_accumulated_into_its_array() {
    let (gradient, i) = (array("gradient", [2]), Loop::new("i", 2));
    let merge = gradient.accumulate(i, Binary::Add, gradient.merge_buffer().at(i));
    assert_eq!(merge.recurrent_nodes(), std::slice::from_ref(&gradient));
    on_each_device(|| {
        let (routine, mut bindings) = (merge.compile().unwrap(), counted(std::slice::from_ref(&gradient)));
        for peer in [floats([10., 20.]), floats([100., 200.])] {
            routine.run(bindings.set(&gradient.merge_buffer(), peer)).unwrap();
        }
        assert_close(&bindings[&gradient], &[110, 221]);
    });
}

#[test]
fn a_routine_is_an_op_that_fuses_with_those_around_it() {
    let (a, b, c) = (array("a", [24, 40]), array("b", [40, 32]), array("c", [24, 32]));
    let (i, j, k) = (Loop::new("i", 24), Loop::new("j", 32), Loop::new("k", 40));
    let routine =
        c.accumulate((i, j), Binary::Add, a.at((i, k)) * b.at((k, j))).initialize_neutral().compile().unwrap();
    let by_hand = |(x, y): &(Tensor, Tensor)| {
        let mut bindings = Bindings::new();
        routine.run(bindings.set(&a, x.clone()).set(&b, y.clone())).unwrap();
        (&bindings[&c] - 900).relu()
    };
    let built_in = |(x, y): &(Tensor, Tensor)| (x.matmul(y) - 900).relu();
    let inputs = (counting([24, 40]) % 11, counting([40, 32]) % 10);
    check(inputs.clone(), by_hand, &elements(&built_in(&inputs)));
    if einloom_cpu::native().is_some() {
        Settings::new().device(Device::Cpu).scope(|| {
            assert_eq!(jit(by_hand).describe(&inputs, Stage::Asm), jit(built_in).describe(&inputs, Stage::Asm));
            assert!(routine.describe(Stage::Loops).unwrap().contains("vector"));
        });
    }
}

#[test]
fn a_traced_symbol_must_be_within_its_bounds() {
    let (data, x, batch) = (array("data", [3]), array("x", []), Symbol::up_to("batch", 2));
    let routine = x.fetch(Fetch::slice(&data, batch)).compile().unwrap();
    let pick = |position: &Tensor| {
        let mut bindings = Bindings::new();
        routine.run(bindings.set(&data, floats([5., 6., 7.])).set_symbol_from(batch, position - 1)).unwrap();
        bindings[&x].clone()
    };
    [(1, 5), (3, 7)].into_iter().for_each(|(position, cell)| check(Tensor::scalar(position), pick, &[cell]));
    for position in [0, 4] {
        assert_eq!(jit(pick).call(&Tensor::scalar(position)).unwrap_err().kind(), einloom::ErrorKind::Index);
    }
}

#[test]
fn a_run_time_extent_cuts_a_long_reduction_short() {
    for width in [1, 700, 5000, 9000] {
        let (x, total, rows) = (Array::new("x", DType::I32, [7, width]), Array::new("total", DType::I32, []), 7);
        let length = Symbol::up_to("length", rows);
        let sum = total.accumulate((), Binary::Add, x.at((Loop::new("i", length), Loop::new("j", width))));
        let (routine, mut bindings) = (sum.initialize_neutral().compile().unwrap(), Bindings::new());
        bindings.set(&x, Tensor::ones([rows, width], DType::I32));
        for taken in [7, 3, 0] {
            routine.run(bindings.set_symbol(length, taken)).unwrap();
            assert_eq!(bindings[&total].item(), Ok((taken * width) as i32));
        }
    }
}

#[test]
fn a_routine_can_be_mapped_scanned_and_given_a_derivative() {
    let (x, y, i) = (array("x", [2]), array("y", [2]), Loop::new("i", 2));
    let routine = y.assign(i, x.at(i) * x.at(i)).compile().unwrap();
    let square = |value: &Tensor| {
        let mut bindings = Bindings::new();
        routine.run(bindings.set(&x, value.clone())).unwrap();
        bindings[&y].clone()
    };
    check(counting([2, 2]), vmap(square), &[0, 1, 4, 9]);
    let twice = |start: &Tensor| scan(start, &counting([2]), |x, _| (square(x), ())).0;
    check(floats([2., 3.]), twice, &[16, 81]);
    let with_rule = custom_vjp(square, |x: &Tensor, _: &Tensor, dy: &Tensor| 2.0 * x * dy);
    check(floats([2., 3.]), grad(|x: &Tensor| with_rule(x).sum(..)), &[4, 6]);
}
