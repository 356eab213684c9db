//! A broken rule panics with the op, the shapes and the caller's line.

use std::panic::{AssertUnwindSafe, catch_unwind};

use einloom::prelude::*;
use einloom::primitive::{Op, Unary, try_apply};

use crate::checks::*;

#[track_caller]
pub fn panics<T>(start: &str, action: impl FnOnce() -> T) {
    let payload = catch_unwind(AssertUnwindSafe(action)).err().expect("a panic");
    let (message, caller) = (payload.downcast::<String>().unwrap(), std::panic::Location::caller());
    let (file, line) = (caller.file(), caller.line());
    assert!(message.starts_with(start) && message.contains(&format!("\n  at {file}:{line}:")), "{message}");
}

#[test]
fn shape_errors_name_the_op_the_shapes_and_the_line() {
    let (x, y) = (counting([2, 3]), counting([4, 5]));
    panics("matmul: cannot contract (2, 3) with (4, 5): the inner extents 3 and 4 differ", || x.matmul(&y));
    panics("add: cannot broadcast (2, 3) with (4, 5)", || &x + &y);
    panics("maximum: cannot broadcast (2, 3) with (4, 5)", || x.maximum(&y));
    panics("select: cannot broadcast (2, 3) with (4, 5)", || x.gt(0).select(&y, 0));
    panics("reshape: cannot turn (2, 3) into (4)", || x.reshape([4]));
    panics("reshape: cannot infer", || x.reshape([4, Tensor::INFER]));
    panics("broadcast_to: cannot broadcast (2, 3) to (3)", || x.broadcast_to([3]));
    panics("concatenate: cannot join f32(2, 3) and f32(4, 5)", || Tensor::concatenate([&x, &y], 0));
    panics("slice: 1..4 is outside axis 1 of (2, 3)", || x.slice(-1, 1..4));
    panics("from_slice: (2) holds 2 elements, not 1", || Tensor::from_slice([2], &[1]));
    panics("zeros: the shape", || Tensor::zeros([usize::MAX, 2], DType::U8));
    panics("get: the index [2, 0] is outside (2, 3)", || x.get::<f32>(&[2, 0]));
}

#[test]
fn axis_and_dtype_errors_do_too() {
    let x = counting([2, 3]);
    panics("mean: axis -3 is out of range for (2, 3)", || x.mean(-3));
    panics("softmax: axis 2 is out of range for (2, 3)", || x.softmax(2));
    panics("sum: axis 1 of (2, 3) is named twice", || x.sum([1, -1]));
    panics("max: axis 1 of (2, 0) is empty", || x.slice(1, ..0).max(1));
    panics("bitand: is not defined on f32(2, 3)", || &x & 1);
    panics("add: the scalar 300 does not fit in u8", || x.cast(DType::U8) + 300);
    panics("take: the indices must be integers", || x.take(&x, 0));
}

#[test]
fn layers_report_the_line_that_called_them() {
    let (key, x, images) = (Key::new(0), counting([2, 3]), counting([1, 2, 4, 4]));
    let conv = Conv2d::new(&key, 3, 1, 3, ConvOptions::new());
    panics("Linear: a weight of (1, 4) takes 4 features", || Linear::new(&key, 4, 1).forward(&x));
    panics("conv: cannot apply filters of f32(1, 3, 3, 3) to f32(1, 2, 4, 4)", || conv.forward(&images));
    panics("max_pool: a window of 5 does not fit", || images.max_pool(&Window::tiles(5)));
    panics("cross_entropy: logits of (2, 3)", || cross_entropy(&x, &Tensor::from([0])));
    panics("Adam: it was made for a leaf of (2, 3)", || Adam::new(&x, 0.1).update(&mut x.t(), &x.t()));
}

#[test]
fn a_missing_derivative_is_an_error_and_never_a_zero() {
    let x = counting([1, 1]) + 4;
    let bessel = |x: &Tensor| try_apply(Op::Unary(Unary::BesselI1e), &[x]).unwrap()[0].sum(..);
    panics("grad: the function must return a float scalar, not f32(1, 1)", || grad(Tensor::exp)(&x));
    panics("grad: cannot differentiate bessel_i1e", || grad(bessel)(&x));
    assert_close(&grad(|x: &Tensor| bessel(&(x - 4)).stop_gradient().exp() * x.sum(..))(&x), &[1]);
}
