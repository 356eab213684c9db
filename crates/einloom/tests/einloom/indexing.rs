//! Indexing and updates. The random expressions, and NumPy's answers, come from `scripts/index_cases.py`.

use std::str::FromStr;

use einloom::prelude::*;
use einloom::settings::{Device, Settings};
use einloom::{Index, IndexEntry};

use crate::checks::*;
use crate::misuse::panics;

/// An index into a tensor that counts from zero, and the elements that NumPy selects with it.
struct Case {
    line: &'static str,
    x: Tensor,
    index: Index,
    shape: Vec<usize>,
    selected: Vec<usize>,
}

fn list<T: FromStr<Err: std::fmt::Debug>>(text: &str) -> Vec<T> {
    text.split_terminator(',').map(|number| number.parse().unwrap()).collect()
}

fn entry(text: &str) -> IndexEntry {
    match text.split([':', '/']).collect::<Vec<_>>()[..] {
        ["None"] => IndexEntry::NEW_AXIS,
        ["Ellipsis"] => IndexEntry::ELLIPSIS,
        [position] => position.parse::<i64>().unwrap().into(),
        ["bool", shape, flags] => Tensor::from_slice(list(shape), &list::<u8>(flags)).cast(DType::Bool).into(),
        ["int64", shape, indices] => Tensor::from_slice(list(shape), &list::<i64>(indices)).into(),
        [start, end, step] => match (start.parse::<i32>(), end.parse::<i32>()) {
            (Ok(start), Ok(end)) => IndexEntry::from(start..end),
            (Ok(start), _) => (start..).into(),
            (_, Ok(end)) => (..end).into(),
            _ => (..).into(),
        }
        .step(step.parse::<isize>().unwrap()),
        _ => panic!("{text} is no entry"),
    }
}

/// Runs every case on the interpreter, and some of them compiled.
fn for_each_case(test: impl Fn(&Case)) {
    for (device, every) in [(Device::Reference, 1), (Device::Cpu, 5)] {
        for line in include_str!("fixtures/indexing.txt").lines().step_by(every) {
            let [extents, entries, shape, selected] = line.split('|').collect::<Vec<_>>()[..] else { panic!() };
            let x = counting([list::<usize>(extents).iter().product()]).reshape(list(extents));
            let index = entries.split_whitespace().map(entry).collect();
            let case = Case { line, x, index, shape: list(shape), selected: list(selected) };
            Settings::new().device(device).scope(|| test(&case));
        }
    }
}

#[test]
fn random_expressions_select_what_numpy_does() {
    for_each_case(|Case { line, x, index, shape, selected }| {
        let part = x.index(index.clone());
        assert_eq!(part.shape()[..], shape[..], "{line}");
        assert_eq!(elements(&part), Vec::from_iter(selected.iter().map(|&cell| cell as f64)), "{line}");
    });
}

#[test]
fn random_expressions_update_what_numpy_selects() {
    for_each_case(|Case { line, x, index, shape, selected }| {
        // A value for each element; one that is the same along the first axes; a scalar.
        for shape in [&shape[..], &shape[shape.len().saturating_sub(1)..], &[]] {
            let values = (counting([shape.iter().product()]) * 7 % 5 - 1).reshape(shape);
            let given = elements(&values);
            let model = |combine: fn(f64, f64) -> f64| {
                let mut cells = elements(x);
                (selected.iter().zip(given.iter().cycle())).for_each(|(&at, &new)| cells[at] = combine(cells[at], new));
                cells
            };
            let at = x.at(index.clone());
            let found = [at.set(&values), at.add(&values), at.mul(&values), at.min(&values), at.max(&values)];
            let expected = [|_, new| new, |old, new| old + new, |old, new| old * new, f64::min, f64::max].map(model);
            assert_eq!(elements(&Tensor::stack(&found, 0)), expected.concat(), "{line} with {shape:?}");
        }
    });
}

#[test]
fn the_macro_reads_as_numpy_does() {
    let x = counting([2, 6]);
    assert_close(&x.index(ix![-1, 1..-1]), &[7, 8, 9, 10]);
    assert_close(&x.index(ix![0, 4..1;-2]), &[4, 2]);
    assert_close(&x.index(ix![0, 4..=0;-2]), &[4, 2, 0]);
    assert_close(&x.index(ix![0_usize, -2..=-1]), &[4, 5]);
    assert_close(&x.index(ix![..., ..=1,]), &[0, 1, 6, 7]);
    assert_close(&x.index(ix![[true, false], i64::MIN..i64::MAX;isize::MAX]), &[0]);
    assert!(x.index(ix![None, ..., None]).has_shape([1, 2, 6, 1]) && x.index(ix![]).has_shape([2, 6]));
    assert_eq!(x.index(ix![1, ..;-2]).storage_slice::<f32>().unwrap().as_ptr(), x.as_slice().unwrap().as_ptr());
}

#[test]
fn updates_have_gradients_and_the_last_write_wins() {
    let inputs = (counting([4]), counting([3]));
    let gradients = |update: fn(&Tensor, &Tensor) -> Tensor, expected: &[i32]| {
        let weighted = |(x, u): &(Tensor, Tensor)| (update(x, u) * floats([1., 2., 3., 4.])).sum(..);
        check(inputs.clone(), |inputs| Tensor::concatenate(grad(weighted)(inputs).leaves(), 0), expected);
    };
    gradients(|x, u| x.at([1, 1, 3]).add(u), &[1, 2, 3, 4, 2, 2, 4]);
    gradients(|x, u| x.at([1, 1, 3]).set(u), &[1, 0, 3, 0, 0, 2, 4]);
    gradients(|x, u| x.at(1..).mul(u), &[1, 0, 3, 8, 2, 6, 12]);
    gradients(|x, u| x.at(x.gt(1)).set(u.index(0)), &[1, 2, 0, 0, 7, 0, 0]);
}

#[test]
fn masks_update_under_jit_but_cannot_select() {
    check(counting([2, 3]), |x| x.at(x.gt(3)).set(-1), &[0, 1, 2, 3, -1, -1]);
    check(counting([2, 3]), |x| x.at(x.sum(1).gt(5)).add(x.index(0)), &[0, 1, 2, 3, 5, 7]);
    check(counting([2, 3]), |x| x.at(ix![1.., x.index(0).ne(1)]).mul(2), &[0, 1, 2, 6, 4, 10]);
    let known = Tensor::from([true, false, true]);
    check(counting([3]), |x| x.index(&known), &[0, 2]);
    let explanation = "index: the shape of what a mask selects depends on its values";
    panics(explanation, || jit(|x: &Tensor| x.index(x.gt(0))).call(&counting([3])));
}

#[test]
fn overlapping_writes_read_the_old_values() {
    on_each_device(|| {
        let mut x = floats([1., 2., 4., 8.]);
        let step = jit_mut(|x: &mut Tensor, (): &()| {
            let head = x.index(..-1);
            x.at_mut(1..).set(head);
            let (shifted, reversed) = (x.clone(), x.index(ix![..;-1]));
            x.at_mut(..).add(reversed);
            shifted
        });
        assert_close(&step.call(&mut x, &()).unwrap(), &[1, 1, 2, 4]);
        assert_close(&x, &[5, 3, 3, 5]);
    });
}

#[test]
fn a_write_is_tracked_and_shows_in_no_other_tensor() {
    let mut x = counting([2, 2]);
    let (view, pending) = (x.t(), &x + 1);
    x.at_mut(ix![.., 1]).set(9);
    assert_eq!((x.version(), view.version()), (1, 0));
    assert_close(&Tensor::stack([&x, &view, &pending], 0), &[0, 9, 2, 9, 0, 2, 1, 3, 1, 2, 3, 4]);
}

#[test]
fn scalar_tensors_slice_at_run_time() {
    for (start, read, written) in [(1, [1, 2], [0, 9, 9, 3]), (-2, [2, 3], [0, 1, 9, 9])] {
        let inputs = (counting([4]), Tensor::scalar(start));
        check(inputs.clone(), |(x, start)| x.index(IndexEntry::span(start, 2)), &read);
        check(inputs, |(x, start)| x.at(IndexEntry::span(start, 2)).set(9), &written);
    }
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[test]
fn a_dynamic_update_runs_in_place() {
    let append = jit_mut(|cache: &mut Tensor, (at, row): &(Tensor, Tensor)| cache.at_mut(ix![.., at]).set(row));
    let mut cache = counting([2, 3, 2]);
    let address = cache.as_slice::<f32>().unwrap().as_ptr();
    for at in [2, 0] {
        append.call(&mut cache, &(Tensor::scalar(at), -counting([2, 2]))).unwrap();
    }
    assert_eq!(cache.as_slice::<f32>().unwrap().as_ptr(), address);
    assert_close(&cache, &[0, -1, 2, 3, 0, -1, -2, -3, 8, 9, -2, -3]);
    // Copying the cache would be a second kernel.
    assert_eq!(append.kernel_count(&cache, &(Tensor::scalar(0), counting([2, 2]))), Ok(1));
}

#[test]
fn misuse_names_the_rule_and_the_line() {
    let x = counting([2, 3]);
    panics("index: -4 is outside axis 1 of (2, 3)", || x.index(ix![0, -4]));
    panics("index: an index of 3 axes is too long for (2, 3)", || x.index(ix![0, 0, 0]));
    panics("index: an index may hold only one ellipsis", || x.index(ix![..., ...]));
    panics("index: a step cannot be zero", || x.index(ix![..;0]));
    panics("index: indices of (2) and (3) do not broadcast", || x.index(ix![[0, 1], [0, 1, 2]]));
    panics("index: the indices must be integers, not f32(2, 3)", || x.index(&x));
    panics("index: axis 0 of (0) has nothing to take", || counting([0]).index([0]));
    panics("index: a span of 3 does not fit in axis 0", || x.index(IndexEntry::span(&Tensor::scalar(0), 3)));
    panics("set: a mask of (3) does not match (2, 3) from axis 0 on", || x.at([true; 3]).set(0));
    panics("add: cannot broadcast (2, 3) to (3)", || x.at(0).add(&x));
    panics("set: i32(2) cannot hold values of f32", || Tensor::from([1, 2]).at(0).set(0.5));
    panics("max: the scalar 300 does not fit in u8", || x.cast(DType::U8).at(0).max(300));
}

#[test]
fn many_narrow_additions_to_one_element_do_not_drift() {
    let inputs = (Tensor::ones([2], DType::BF16), Tensor::from([1; 1023]));
    check(inputs, |(x, i)| x.at(i).add(1), &[1, 1024]);
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[test]
fn long_scattered_sums_do_not_drift() {
    const COUNT: usize = 20_000_000;
    let sums = jit(|(x, id): &(Tensor, Tensor)| {
        let ids = id.broadcast_to([COUNT / 4, 4]);
        let gradient = grad(|x: &Tensor| x.take(&ids, 0).sum(..))(x);
        Tensor::stack([&x.at(&ids).add(1), &Tensor::ones(ids.shape(), DType::F32).segment_sum(&ids, 2), &gradient], 0)
    });
    let sums = Settings::new().device(Device::Cpu).scope(|| sums.call(&(floats([3., 4.]), Tensor::scalar(1))));
    assert_close(&sums.unwrap(), &[3, 20_000_004, 0, 20_000_000, 0, 20_000_000]);
}
