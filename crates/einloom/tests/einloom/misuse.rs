//! A broken rule panics with the op, the shapes and the caller's line.

use std::panic::{AssertUnwindSafe, catch_unwind};

use einloom::nn::{AttentionOptions, attention};
use einloom::prelude::*;
use einloom::primitive::{Op, Unary, try_apply};
use einloom::{Complex32, ErrorKind, GridOrder, PadMode, Side};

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
fn compositions_report_their_own_name_and_not_that_of_a_part() {
    let (x, ids, images) = (counting([2, 3]), Tensor::from([0, 1, 0]), counting([1, 2, 4]));
    let z = x.cast(DType::C64);
    panics("hypot: cannot broadcast (2, 3) with (2)", || x.hypot(counting([2])));
    panics("logaddexp: is not defined on c64(2, 3)", || z.logaddexp(1));
    panics("floor_mod: is not defined on c64(2, 3)", || z.floor_mod(2));
    panics("complex: is not defined on c64(2, 3)", || Tensor::complex(&z, &x));
    panics("std: axis 2 is out of range for (2, 3)", || x.std(2));
    panics("cumlogsumexp: axis 2 is out of range for (2, 3)", || x.cumlogsumexp(2));
    panics("cumlogsumexp: is not defined on c64(2, 3)", || z.cumlogsumexp(1));
    panics("diff: axis 2 is out of range for (2, 3)", || x.diff(1, 2));
    panics("squeeze: axis 1 of (2, 3) does not have an extent of 1", || x.squeeze(-1));
    panics("moveaxis: axis 2 is out of range for (2, 3)", || x.moveaxis(0, 2));
    panics("broadcast_all: cannot broadcast (2, 3) with (2)", || Tensor::broadcast_all([&x, &counting([2])]));
    panics("split: the extents [1, 1] do not add up to axis 1 of (2, 3)", || x.split(&[1, 1], 1));
    panics("chunk: axis 1 of (2, 3) does not divide into 2 equal parts", || x.chunk::<2>(1));
    panics("roll: axis 2 is out of range for (2, 3)", || x.roll(1, 2));
    panics("roll: the axes [0, 1] take one shift, or one each", || x.roll([1, 2, 3], ..));
    panics("moveaxis: the axes [0, 1] cannot move to the places [1]", || x.moveaxis([0, 1], 1));
    panics("unsqueeze: axis 3 of (2, 3) is named twice", || x.unsqueeze([3, -1]));
    panics("linspace: f32 cannot hold", || Tensor::linspace(Complex32::ZERO..Complex32::I, 3, DType::F32));
    panics("choice_distinct: the weights must be a real vector of 4 or more", || Key::new(0).choice_distinct(4, &ids));
    panics("tile: the shape", || x.tile(&[usize::MAX]));
    panics("repeat_each: axis 0 of (2, 3) needs an integer for each slice, not i32(3)", || x.repeat_each(&ids, 0));
    panics("pad: (2, 3) has fewer axes than the widths", || x.pad(&[(1, 1); 3], 0));
    panics("pad: the value must be a scalar, not (3)", || x.pad(&[(1, 1)], &ids));
    panics("pad: the shape", || x.pad(&[(usize::MAX, 1)], 0));
    panics("pad_with: axis 0 of (0) has no element to copy", || counting([0]).pad_with(&[(1, 0)], PadMode::Wrap));
    panics("tril: (3) does not hold matrices", || ids.tril(0));
    panics("arange_by: cannot step from 0 to 5 by 0", || Tensor::arange_by(0..5, 0));
    panics("arange_by: the shape", || Tensor::arange_by(0.0..1e300, 1.0));
    panics("linspace: the range must be", || Tensor::linspace(0.0.., 3, DType::F32));
    panics("meshgrid: (2, 3) is not a vector", || Tensor::meshgrid([&ids, &x], GridOrder::Matrix));
    panics("top_k: axis 0 of (2, 3) has fewer than 3 elements", || x.top_k(3, 0));
    panics("searchsorted: (2, 3) is not a vector", || x.searchsorted(1, Side::Left));
    panics("nonzero: a scalar has no axis", || Tensor::scalar(1).nonzero());
    panics("one_hot: the labels must be integers, not f32(2, 3)", || x.one_hot(3, DType::F32));
    panics("segment_sum: ids of (3) do not have the leading extents of (2, 3)", || x.segment_sum(&ids, 2));
    panics("adaptive_avg_pool: cannot pool (1, 2, 4) to [0]", || images.adaptive_avg_pool(0));
    let (plain, filters) = (ConvOptions::new(), counting([2, 2, 1]));
    let (padded, cut) = (plain.clone().output_padding(1), plain.clone().padding(2));
    panics("conv: only `conv_transpose` takes output padding", || images.conv(&filters, &padded));
    panics("conv_transpose: the output padding 1 must be less", || images.conv_transpose(&filters, &padded));
    panics("conv_transpose: axis 2 of (1, 2, 4) gives no output", || images.conv_transpose(&filters, &cut));
    panics("conv_transpose: cannot apply filters of (1, 2, 4) to", || images.conv_transpose(&images, &plain));
    let masked = AttentionOptions::new().mask(&ids.gt(0));
    panics("attention: queries of (2, 3), keys of (3, 2)", || attention(&x, &x.t(), &x, &masked));
    panics("attention: a mask of (3) does not broadcast to the scores, of (2, 2)", || attention(&x, &x, &x, &masked));
}

#[test]
fn a_shape_that_depends_on_traced_values_is_an_error_with_advice() {
    let traced = jit(|x: &Tensor| {
        let errors = [x.nonzero().unwrap_err(), x.unique().unwrap_err(), x.repeat_each(x, 0).unwrap_err()];
        for (op, error) in ["nonzero", "unique", "repeat_each"].into_iter().zip(errors) {
            let (kind, message) = (error.kind(), error.to_string());
            assert!(kind == ErrorKind::Trace && message.contains("call it outside the closure, or else"), "{message}");
            assert!(message.starts_with(&format!("{op}: the result's shape depends on values")), "{message}");
        }
        // Only the counts need to be known.
        x.repeat_each(&Tensor::from([0, 3]), 0).unwrap()
    });
    assert_close(&traced.call(&Tensor::from([1, 2])).unwrap(), &[2, 2, 2]);
    for counts in [[1, -1], [i64::MAX; 2]] {
        let error = counting([2]).repeat_each(&Tensor::from(counts), 0).unwrap_err();
        assert!(error.to_string().starts_with("repeat_each: a count is negative, or they are too large"), "{error}");
    }
}

#[test]
fn layers_report_the_line_that_called_them() {
    let (key, x, images) = (Key::new(0), counting([2, 3]), counting([1, 2, 4, 4]));
    let conv = Conv::new(&key, 3, 1, [3, 3], ConvOptions::new());
    panics("Linear: a weight of (1, 4) takes 4 features", || Linear::new(&key, 4, 1).forward(&x));
    panics("conv: cannot apply filters of f32(1, 3, 3, 3) to f32(1, 2, 4, 4)", || conv.forward(&images));
    panics("max_pool: a window of 5 does not fit", || images.max_pool(&Window::tiles(5)));
    panics("cross_entropy: logits of (2, 3)", || cross_entropy(&x, &Tensor::from([0])));
}

#[test]
fn a_missing_derivative_is_an_error_and_never_a_zero() {
    let x = counting([1, 1]) + 4;
    let bessel = |x: &Tensor| try_apply(Op::Unary(Unary::BesselI1e), &[x]).unwrap()[0].sum(..);
    panics("grad: the function must return a float scalar, not f32(1, 1)", || grad(Tensor::exp)(&x));
    panics("grad: cannot differentiate bessel_i1e", || grad(bessel)(&x));
    assert_close(&grad(|x: &Tensor| bessel(&(x - 4)).detach().exp() * x.sum(..))(&x), &[1]);
}
