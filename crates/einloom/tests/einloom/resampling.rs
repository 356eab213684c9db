//! Resizing, sampling and the suppression of boxes, where the table of ops does not reach.

use einloom::Interpolation::{Linear, Nearest};
use einloom::prelude::*;
use einloom::{Alignment, BoxFormat, ErrorKind, GridSampleOptions, ResizeOptions, Stage, SuppressionOptions};

use crate::checks::*;
use crate::misuse::panics;

#[test]
fn nearest_cells_at_whole_scales_need_no_gather() {
    let gathers = |extents: [usize; 2]| {
        let resized = jit(|x: &Tensor| x.resize(extents, &ResizeOptions::new(Nearest)));
        resized.describe(&counting([4, 6]), Stage::Graph).unwrap().to_lowercase().contains("gather")
    };
    assert_eq!([[8, 18], [2, 2], [5, 6]].map(gathers), [false, false, true]);
}

#[test]
fn a_point_at_a_centre_has_the_slope_towards_the_next_cell() {
    let (line, options) = (floats([1., 3., 8.]).reshape([1, 1, 3]), GridSampleOptions::new(Linear).in_cells());
    let slopes = grad(|points: &Tensor| line.grid_sample(points, &options).sum(..));
    assert_close(&slopes(&floats([0., 1., f32::INFINITY]).reshape([1, 3, 1])), &[2, 5, 0]);
}

fn kept(boxes: &Tensor, scores: &Tensor, options: &SuppressionOptions) -> Vec<Vec<i32>> {
    boxes.non_max_suppression(scores, options).unwrap().iter().map(|indices| indices.to_vec().unwrap()).collect()
}

#[test]
fn only_a_box_that_is_kept_suppresses_others() {
    // Neighbours overlap by exactly a half, and the last has its corners the other way round.
    let chain = floats([0., 0., 3., 1., 1., 0., 4., 1., 5., 1., 2., 0.]).reshape([3, 4]);
    let (scores, options) = (floats([3., 2., 1.]), SuppressionOptions::new(0.4));
    assert_eq!(kept(&chain, &scores, &options), [[0, 2]]);
    assert_eq!(kept(&chain, &scores, &SuppressionOptions::new(0.5)), [[0, 1, 2]]);
    assert_eq!(kept(&chain, &scores, &options.clone().scores_above(1.0)), [[0]]);
    assert_eq!(kept(&chain, &floats([NAN, 1., 1.]), &options), [[1]]);
    assert_eq!(kept(&chain.cast(DType::F16), &scores.cast(DType::F64), &options.clone().limit(1)), [[0]]);
    assert_eq!(kept(&chain.narrow(0, 0, 0), &scores.narrow(0, 0, 0), &options), [[0; 0]]);
}

#[test]
fn each_class_of_each_image_chooses_by_itself() {
    let boxes = floats([0., 0., 2., 2., 0., 0., 2., 2., 0., 0., 2., 2., 5., 5., 2., 2.]).reshape([2, 2, 4]);
    let scores = floats([1., 2., 2., 1.]).reshape([2, 2]).broadcast_to([2, 2, 2]);
    let options = SuppressionOptions::new(0.1).format(BoxFormat::Centered);
    assert_eq!(kept(&boxes, &scores, &options), [[0, 0, 1, 1, 1, 1], [0, 1, 0, 0, 1, 1], [1, 0, 1, 0, 0, 1]]);
}

#[test]
fn traced_boxes_cannot_be_suppressed() {
    let traced = jit(|boxes: &Tensor| {
        let refusal = boxes.non_max_suppression(&boxes.sum(1), &SuppressionOptions::new(0.5)).unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::Trace);
        boxes.clone()
    });
    traced.call(&counting([2, 4])).unwrap();
}

#[test]
fn misuse_names_the_op_and_the_shapes() {
    let (x, linear) = (counting([1, 2, 3]), || ResizeOptions::new(Linear));
    let (first, flat) = (linear().axes(&[0]), linear().scales(&[0.0]));
    let (placed, sampling) = (linear().alignment(Alignment::At(vec![vec![0.0]])), GridSampleOptions::new(Linear));
    panics("resize: (1, 2, 3) has fewer axes than the extents (1, 1, 1, 1)", || x.resize([1; 4], &linear()));
    panics("resize: the axes [0] of (1, 2, 3) do not match the extents (2, 2)", || x.resize([2, 2], &first));
    panics("resize: each of the extents (2) needs a positive scale, not [0.0]", || x.resize([2], &flat));
    panics("resize: each cell along the extents (2) needs a finite position", || x.resize([2], &placed));
    panics("resize: (1, 2, 0) has no cell to make (2) of", || x.narrow(2, 0, 0).resize([2], &linear()));
    panics("grid_sample: (1, 2, 3) needs a grid of (1, points..., 1), not", || x.grid_sample(&x, &sampling));
}
