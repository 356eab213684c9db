//! `vmap` over trees and axes.

use einloom::Along;
use einloom::prelude::*;

use super::scalar;
use crate::checks::*;
use crate::misuse::panics;

#[test]
fn any_axis_maps_to_any_axis() {
    let product = |(row, column): &(Tensor, Tensor)| row * column;
    let inputs = (counting([2, 3]), counting([3, 2]));
    check(inputs.clone(), vmap_along(product, (0, -1), 0), &[0, 2, 8, 3, 12, 25]);
    check(inputs.clone(), vmap_along(product, (0, 1), -1), &[0, 3, 2, 12, 8, 25]);
    check(
        inputs,
        |(rows, columns)| {
            vmap(|row: &Tensor| vmap_along(|column: &Tensor| (row * column).sum(..), 1, 0)(columns))(rows)
        },
        &[10, 13, 28, 40],
    );
}

#[test]
fn a_result_that_is_not_mapped_is_repeated_or_left_alone() {
    let f = |(x, shared): &(Tensor, Tensor)| (x + 1, shared * 2, shared * 3);
    let (_, repeated, alone) = vmap_along(f, (0, None), (0, 1, None))(&(counting([3]), floats([1., 2.])));
    assert_close(&repeated, &[2, 2, 2, 4, 4, 4]);
    assert_close(&alone, &[3, 6]);
}

#[test]
fn no_examples_give_no_results() {
    let pick = |x: &Tensor| x.take(&x.argmax(0), 0) * x.sort(0);
    on_each_device(|| assert!(jit(vmap(pick)).call(&counting([0, 3])).unwrap().has_shape([0, 3])));
}

#[test]
fn a_path_covers_whole_names_only() {
    let leaves = Vec::from_iter((0..11).map(|_| counting([2])));
    let ranks =
        |leaves: &Vec<Tensor>| Tensor::from_slice([11], &Vec::from_iter(leaves.iter().map(|leaf| leaf.rank() as i32)));
    assert_close(&vmap_along(ranks, Along::from(0).at("1", None), None)(&leaves), &[0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
}

#[test]
fn misuse_names_the_leaf() {
    let (x, pair) = (counting([3]), (counting([3]), counting([4])));
    let (first, stray) = (|pair: &(Tensor, Tensor)| pair.0.clone(), Along::from(0).at("bais", None));
    panics("vmap: the extents 3 at `0` and 4 at `1` differ", || vmap(first)(&pair));
    panics("vmap: axis 1 is out of range for the argument at `1`", || vmap_along(first, (0, 1), 0)(&pair));
    panics("vmap: no axis is given for the argument at `1`", || vmap_along(first, (0,), 0)(&pair));
    panics("vmap: the argument has no tensor at `bais`", || vmap_along(first, stray, 0)(&pair));
    panics("vmap: no tensor is mapped", || vmap_along(Tensor::sin, None, 0)(&x));
    panics("vmap: the result depends on what is mapped", || vmap_along(Tensor::sin, 0, None)(&x));
    panics("vmap: axis 0 is out of range for the argument, of f64()", || vmap(Tensor::sin)(&scalar(1.0)));
}
