//! Sizes, ranges, lists and references go where Rust programmers put them, and no value wraps around.

use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use einloom::prelude::*;
use einloom::{Element, Frozen, GridOrder, compilations, jit_layers, stablehlo};

use crate::checks::*;
use crate::misuse::panics;

const HUGE: usize = (1 << 32) + 1;

#[test]
fn a_size_is_an_operand_that_takes_the_tensors_dtype() {
    let x = counting([2, 3]);
    assert_eq!(elements(&(x.sum(0) / x.size(0))), elements(&x.mean(0)));
    assert_eq!((x.cast(DType::BF16) * x.numel()).dtype(), DType::BF16);
    assert_eq!((Tensor::from([7_u8]) - 2_usize).to_vec::<u8>().unwrap(), [5]);
    assert_eq!(Tensor::from([-3, 1]).maximum(-2_isize).to_vec::<i32>().unwrap(), [-2, 1]);
    assert_eq!((Tensor::from([0_u64]) + usize::MAX).to_vec::<u64>().unwrap(), [u64::MAX]);
    panics("add: the size 4294967297 does not fit in i32", || Tensor::from([1]) + HUGE);
    panics("lt: the size 256 does not fit in u8", || Tensor::from([1_u8]).lt(256_usize));
    panics("div: the size 70000 does not fit in f16", || x.cast(DType::F16) / 70_000_usize);
}

#[test]
fn sizes_alone_become_indices() {
    let (key, count) = (Key::new(0), 5_usize);
    assert_eq!(Tensor::scalar(count).item::<i32>().unwrap(), 5);
    assert_eq!(Tensor::scalar(HUGE).item::<i64>().unwrap(), HUGE as i64);
    assert_eq!(Tensor::full([2], count).to_vec::<i32>().unwrap(), [5, 5]);
    assert_eq!(Tensor::arange_by(1..count, 2).to_vec::<i32>().unwrap(), [1, 3]);
    assert_eq!(Tensor::arange_by(0..HUGE, 1 << 31).to_vec::<i64>().unwrap(), [0, 1 << 31, 1 << 32]);
    assert_eq!(elements(&Tensor::linspace(0..=count, 3, DType::F32)), [0.0, 2.5, 5.0]);
    assert_eq!(key.integers([9], 0..count).to_vec::<i32>().unwrap(), key.integers([9], 0..5).to_vec::<i32>().unwrap());
    assert_eq!(key.integers([2], HUGE..=HUGE).to_vec::<i64>().unwrap(), [HUGE as i64; 2]);

    assert_eq!(Tensor::from_slice([2], &[1, HUGE]).to_vec::<i64>().unwrap(), [1, HUGE as i64]);

    let (x, order) = (Tensor::from([7, 8, 9]), Vec::from_iter((0..3_usize).rev()));
    assert_eq!([x.index(&order), x.index([count - 3, 1, 0])].map(|x| elements(&x)), [[9.0, 8.0, 7.0]; 2]);
    assert!(x.index([HUGE]).evaluate().is_err());

    let mut bytes = Tensor::from([1_u8]).full_like(count);
    assert_eq!(bytes.to_vec::<u8>().unwrap(), [5]);
    panics("full_like: the size 256 does not fit in u8", || bytes.full_like(256_usize));
    panics("set: the size 256 does not fit in u8", || bytes.set(&[0], 256_usize));
}

#[test]
fn a_step_gives_one_key_whatever_its_type() {
    let words = |key: Key| key.words().to_vec::<u32>().unwrap();
    let key = Key::new(3);
    assert_eq!(words(key.fold_in(7_usize)), words(key.fold_in(7)));
    assert_eq!(words(key.fold_in(u32::MAX as usize)), words(key.fold_in(u32::MAX)));
    panics("fold_in: 4294967297 has more than 32 bits", || key.fold_in(HUGE));
}

#[test]
fn a_loop_counts_over_any_type_of_integer() {
    let (zero, add) = (Tensor::scalar(0), |i: &Tensor, total: &Tensor| total + i);
    let totals = [for_loop(0..5_usize, &zero, add), for_loop(-3..2, &zero, add), for_loop(2..4_u64, &zero, add)];
    assert_eq!(totals.map(|total| total.item::<i32>().unwrap()), [10, -5, 5]);
    panics("for_loop: the counter is an i32, which cannot hold 0..4294967297", || for_loop(0..HUGE, &zero, add));
}

#[test]
fn a_slice_takes_any_type_of_bound() {
    fn through(x: &Tensor, range: impl RangeBounds<isize>) -> Tensor {
        x.slice(0, range)
    }

    let (x, n) = (Tensor::from([0, 1, 2, 3]), 2_usize);
    let firsts = [x.slice(0, 0..n), x.slice(0, ..-2), x.slice(0, ..=1_u32), x.slice(0, ..).slice(0, ..2_isize)];
    let lasts = [x.slice(0, n..), x.slice(0, -2..), x.slice(0, (Bound::Excluded(1_usize), Bound::Unbounded))];
    assert_eq!(firsts.map(|part| elements(&part)), [[0.0, 1.0]; 4]);
    assert_eq!(lasts.map(|part| elements(&part)), [[2.0, 3.0]; 3]);
    assert_eq!(elements(&through(&x, -1..)), [3.0]);
    // As an `isize`, this bound would be the last position.
    panics("slice: 0..18446744073709551615 is outside axis 0", || x.slice(0, 0..usize::MAX));
    panics("slice: 0..18446744073709551615 is outside axis 0", || x.slice(0, 0..=usize::MAX));
}

#[test]
fn offsets_shifts_and_steps_take_sizes() {
    let (x, one) = (counting([3, 3]), 1_usize);
    for (sized, signed) in [
        (x.tril(one), x.tril(1)),
        (x.triu(one), x.triu(1)),
        (x.tril(usize::MAX), x.clone()),
        (x.diagonal(one), x.diagonal(1)),
        (x.roll(one, 0), x.roll(-2, 0)),
        (x.roll([usize::MAX, one], [0, 1]), x.roll(1, 1)),
        (x.index(ix![..;one + 1]), x.index(ix![..;2])),
    ] {
        assert_eq!(elements(&sized), elements(&signed));
    }
    assert!(Tensor::from([2]).within("the id", 0..=one).evaluate().is_err());
    panics("within: the bounds of 0..=18446744073709551615", || Tensor::from([2]).within("the id", 0..=usize::MAX));
}

#[test]
fn literals_and_generic_elements_keep_their_types() {
    fn shifted<T: Element>(x: &Tensor, by: T) -> Tensor {
        x + by + Tensor::scalar(by)
    }

    let x = floats([1.0]);
    assert_eq!(elements(&((2 * &x).sum(0) + (0.5 * shifted(&x, 1.0f32)).sum(-1))), [3.5]);
    assert_eq!([Tensor::scalar(1).dtype(), Tensor::scalar(1.0).dtype()], [DType::I32, DType::F64]);
}

#[test]
fn lists_hold_tensors_or_references() {
    let x = floats([0.0]);
    let (owned, references) = (vec![x.sin(), x.cos()], vec![&x, &x]);
    assert_eq!(elements(&concatenate([x.sin(), x.cos()], 0)), [0.0, 1.0]);
    assert_eq!(elements(&Tensor::concatenate(&owned, 0)), [0.0, 1.0]);
    assert!(Tensor::stack(&references, 1).has_shape([1, 2]));
    assert_eq!(elements(&stack((0..3_usize).map(|i| &x + i), 0)), [0.0, 1.0, 2.0]);
    assert_eq!(elements(&einsum("i,i", [&x + 2, &x + 3])), [6.0]);
    assert!(Tensor::meshgrid([floats([1.0, 2.0]), x.cos()], GridOrder::Matrix)[1].has_shape([2, 1]));
    assert!(Tensor::broadcast_all([floats([1.0, 2.0]), x.cos()])[1].has_shape([2]));

    let text = jit(|(x, y): &(Tensor, Tensor)| x - y).to_stablehlo(&(&x, &x)).unwrap();
    let imported = stablehlo::Function::parse(&text).unwrap();
    assert_eq!(elements(&imported.call([&x, &owned[1]]).unwrap()[0]), [-1.0]);
    assert_eq!(elements(&imported.call(&owned).unwrap()[0]), [-1.0]);
    assert!(imported.call(&[]).is_err());
}

/// A model that counts its clones.
#[derive(Tree)]
struct Scale {
    weight: Tensor,
}

thread_local!(static CLONES: std::cell::Cell<usize> = const { std::cell::Cell::new(0) });

impl Clone for Scale {
    fn clone(&self) -> Scale {
        CLONES.set(CLONES.get() + 1);
        Scale { weight: self.weight.clone() }
    }
}

#[test]
fn borrowed_arguments_share_the_program_of_owned_ones_and_are_not_cloned() {
    let (model, x) = (Scale { weight: floats([2.0]) }, floats([3.0]));
    let scale = jit(|(model, (x, y)): &(Scale, (Tensor, Tensor))| &model.weight * x - y);
    let whole = (model.clone(), (x.clone(), floats([1.0])));
    assert_eq!(elements(&scale.call(&(&model, (&x, floats([1.0])))).unwrap()), [5.0]);

    let before = (compilations(), CLONES.get());
    let y = &whole.1.1;
    let results = [scale.call(&whole), scale.call(&(&model, &whole.1)), scale.call(&(&model, (x.clone(), y)))];
    assert_eq!((compilations(), CLONES.get()), before);
    assert_eq!(results.map(|result| elements(&result.unwrap())), [[5.0]; 3]);

    let slope = grad(|x: &Tensor| scale.call(&(&model, (x, y))).unwrap().sum(..));
    assert_eq!(elements(&slope(&x)), [2.0]);
}

#[test]
fn every_kind_of_jitted_function_borrows() {
    let (x, y) = (floats([3.0]), floats([1.0]));
    let accumulate = jit_mut(|total: &mut Tensor, (x, y): &(Tensor, Tensor)| *total += x - y);
    let mut total = floats([0.0]);
    accumulate.call(&mut total, &(&x, &y)).unwrap();
    let layers = jit_layers([floats([5.0])], |layer: &Tensor, (x, y): &(Tensor, Tensor)| layer * x - y);
    let ahead = jit(|(x, y): &(Tensor, Tensor)| x - y).compile([(x.zeros_like(), y.zeros_like())]).unwrap();
    let results = [total, layers.call(0, &(&x, &y)).unwrap(), ahead.call(&(&x, &y)).unwrap()];
    assert_eq!(results.map(|result| elements(&result)), [[2.0], [14.0], [2.0]]);
    let refusal = ahead.call(&(&x, floats([1.0, 2.0]))).unwrap_err().to_string();
    assert!(refusal.ends_with("`arguments.1` is f32(2), not f32(1)"), "{refusal}");

    let double = jit(|x: &Tensor| x + x);
    let behind = [double.call(&&x), double.call(&Arc::new(x.clone())), double.call(&Frozen::new(x.clone()))];
    assert_eq!(behind.map(|result| elements(&result.unwrap())), [[6.0]; 3]);
}

#[test]
fn each_way_to_prepare_a_tensor_does_one_thing_more() {
    let zeros = Tensor::zeros([4], DType::F32);
    assert!(!zeros.evaluate().unwrap().has_host_storage());
    assert!(zeros.materialize().unwrap().has_host_storage());

    let whole = Tensor::from([[1, 2], [3, 4]]);
    assert!(!whole.t().materialize().unwrap().is_contiguous().unwrap());
    assert!(whole.t().contiguous().unwrap().is_contiguous().unwrap());

    let mut row = whole.index(0).contiguous().unwrap();
    assert_eq!(row.storage_bytes().unwrap(), 16);
    row.unshare().unwrap();
    assert_eq!(row.storage_bytes().unwrap(), 8);
}
