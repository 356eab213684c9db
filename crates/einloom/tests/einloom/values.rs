//! What ops give, above all at the edges.

use einloom::prelude::*;
use einloom::{bf16, cdiv, f16};

use crate::checks::*;

#[test]
fn matmul_broadcasts_batches_and_takes_vectors() {
    let matrix = floats([1., 2., 3., 4.]).reshape([2, 2]);
    let product = [4, 7, 8, 15, 16, 19, 36, 43];
    check((matrix.broadcast_to([2, 2, 2]), counting([2, 2, 2])), |(a, b)| a.matmul(b), &product);
    check((matrix.clone(), counting([2, 2, 2])), |(a, b)| a.matmul(b), &product);
    check((counting([2, 2, 2]), matrix), |(a, b)| a.matmul(b), &[3, 4, 11, 16, 19, 28, 27, 40]);
    check((floats([1., 2.]), counting([2, 2, 2])), |(v, b)| v.matmul(b), &[4, 7, 16, 19]);
    check((counting([2, 3]), Tensor::from([1, 0, 2])), |(a, v)| a.matmul(v), &[4, 13]);
}

#[test]
fn reductions_see_through_views() {
    check(counting([3, 4]), |x| x.step_by(1, 2).t().sum(..), &[30]);
    check(floats([1., 9., 2., 3., 4., 5.]).reshape([2, 3]), |x| x.t().argmax(..), &[2]);
    check(counting([2, 3, 2]), |x| x.max([0, -1]), &[7, 9, 11]);
    check(floats([3., 1., 1., 3., NAN, 0.]).reshape([2, 3]), |x| x.argmin(-1), &[1, 1]);
    check(Tensor::from([200u8, 200, 0]), |x| x.sum(0) + x.any(0) + x.all(0), &[401]);
    check(counting([2, 3]), |x| x.cumsum(-1), &[0, 1, 3, 3, 7, 12]);
}

#[test]
fn empty_axes_give_neutral_elements() {
    let empty = Tensor::zeros([2, 0], DType::F32);
    check(empty.clone(), |a| a.matmul(&Tensor::zeros([0, 3], DType::F32)), &[0; 6]);
    check(empty, |a| Tensor::stack([&a.sum(1), &a.prod(1), &a.mean(1)], 0), &[0., 0., 1., 1., NAN, NAN]);
}

#[test]
fn views_rearrange() {
    check(counting([2, 3]), |x| x.slice(-1, 1..).flip(0), &[4, 5, 1, 2]);
    check(counting([5]), |x| x.slice(0, -4..=-2), &[1, 2, 3]);
    check(counting([2, 1, 3]), |x| x.permute(&[2, 0, 1]).squeeze(-1).reshape([Tensor::INFER]), &[0, 3, 1, 4, 2, 5]);
    check(
        (counting([2, 1]), Tensor::from([7, 8]).unsqueeze(1)),
        |(a, b)| Tensor::concatenate([a, b], -1),
        &[0, 7, 1, 8],
    );
}

#[test]
fn special_values_pass_through() {
    let x = floats([3., NAN, -INF, -NAN, INF, 1.]);
    check(x.clone(), |x| x.argsort(0), &[2, 5, 0, 4, 1, 3]);
    check(x.clone(), |x| x.sort(0), &[-INF, 1., 3., INF, NAN, NAN]);
    check(x.clone(), |x| Tensor::stack([&x.max(0), &x.min(0)], 0), &[NAN, NAN]);
    check(x.clone(), Tensor::relu, &[3., NAN, 0., NAN, INF, 1.]);
    check(x, Tensor::is_finite, &[1, 0, 0, 0, 0, 1]);
    check(floats([INF, NAN, 2.]), |x| x * 0.0, &[NAN, NAN, 0.]);
    check(floats([INF, NAN, 2.]), |x| x - x.clone(), &[NAN, NAN, 0.]);
    check(floats([-0.0]), |y| 1.0 / (y + 0.0), &[INF]);
    let logits = floats([-INF, -INF, -INF, 1000.]).reshape([2, 2]);
    check(logits.clone(), |x| x.softmax(-1), &[NAN, NAN, 0., 1.]);
    check(logits, |x| x.logsumexp(-1), &[-INF, 1000.]);
}

#[test]
fn maths_holds_over_the_whole_range() {
    check(floats([60., -60., 1e-6]), Tensor::tanh, &[1., -1., 1e-6]);
    check(floats([25., -25., 1.]), Tensor::gelu, &[25., 0., 0.841_344_75]);
    check(floats([25., -25., 1.]), Tensor::gelu_tanh, &[25., 0., 0.841_192]);
    check(floats([88.5, 95., -120.]), Tensor::exp, &[2.723_088e38, INF, 0.]);
    check(floats([20001., 20002., 20003.]), |x| x.variance(0), &[2.0 / 3.0]);
}

#[test]
fn integers_divide_and_shift_without_trapping() {
    for len in [1, 7, 8, 9, 67] {
        let cycled = |values: [i32; 5]| Vec::from_iter(values.into_iter().cycle().take(len));
        let operands = [[10, 11, 12, 13, 14], [3, 4, 5, 6, 8]].map(|values| Tensor::from(cycled(values)));
        check(operands, |[a, b]| a % b, &cycled([1, 3, 2, 1, 6]));
    }
    let joined = |(quotient, remainder)| Tensor::concatenate(&[quotient, remainder], 0);
    let operands = [[-9, 9, -9, i32::MIN, 7], [4, -4, -4, -1, 0]].map(Tensor::from);
    check(operands.clone(), |[a, b]| joined((a / b, a % b)), &[-2, -2, 2, i32::MIN, -1, -1, 1, -1, 0, 7]);
    check(operands, |[a, b]| joined((a.floor_div(b), a.floor_mod(b))), &[-3, -3, 2, i32::MIN, -1, 3, -3, -1, 0, 7]);
    check(Tensor::from([127i8]), |a| joined((a.floor_div(-2), a.floor_mod(-2))), &[-64, -1]);
    check(floats([-7.5]), |a| joined((a.floor_div(2), a.floor_mod(2))), &[-4., 0.5]);
    check(Tensor::from([-7, 7, 8, i32::MAX]), |a| cdiv(a, 2), &[-3, 4, 4, 1 << 30]);
    let operands = [[5, -5, 5, -5], [32, 32, 33, -1]].map(Tensor::from);
    check(operands, |[a, b]| joined((a << b, a >> b)), &[0, 0, 0, 0, 0, -1, 0, -1]);
    check(Tensor::from([128u8]), |a| a >> 7, &[1]);
}

#[test]
fn casts_saturate() {
    check(floats([NAN, INF, -INF, 3e9, -2.9]), |x| x.cast(DType::I32), &[0, i32::MAX, i32::MIN, i32::MAX, -2]);
    check(floats([-1.5, 300.]), |x| x.cast(DType::U8), &[0, 255]);
}

#[test]
fn long_sums_of_narrow_floats_do_not_drift() {
    check(Tensor::ones([3000, 2], DType::F16), |x| x.sum(0), &[3000, 3000]);
    check(Tensor::full([100], f16::from_f32(1000.)), |x| x.mean(..), &[1000]);
    check(Tensor::full([1000], bf16::ONE), |x| x.sum(..), &[1000]);
}

#[test]
fn indices_count_from_the_end_and_then_clamp() {
    check((floats([4., 5., 6., 7.]), Tensor::from([1, 9, -1, -9])), |(x, i)| x.take(i, 0), &[5, 7, 7, 4]);
    check((counting([300]), Tensor::from([-1i8, 100])), |(x, i)| x.take(i, 0), &[299, 100]);
    check((counting([2, 3, 2]), Tensor::from([2u8, 0])), |(x, i)| x.take(i, 1), &[4, 5, 0, 1, 10, 11, 6, 7]);
    check((counting([2, 3]), Tensor::from([-1, 1]).unsqueeze(1)), |(x, i)| x.take_along_axis(i, 1), &[2, 4]);
    check((counting([2, 3]), Tensor::from([2, 0]).unsqueeze(0)), |(x, i)| x.take_along_axis(i, 1), &[2, 0, 5, 3]);
}

#[test]
fn pooling_leaves_padding_out() {
    check(floats([2., 4., 6.]).reshape([1, 1, 3]), |x| x.avg_pool(&Window::tiles(2).padding((0, 1))), &[3, 6]);
    check(counting([1, 1, 2, 4]), |x| x.avg_pool(&Window::tiles(2)), &[2.5, 4.5]);
    for dtype in [DType::F32, DType::I32] {
        let x = floats([-4., -4., -9.]).cast(dtype).reshape([1, 1, 3]);
        check(x, |x| x.max_pool(&Window::new(3).padding(1)), &[-4, -4, -4]);
    }
}

#[test]
fn tensors_promote_and_scalars_do_not_widen() {
    use DType::*;

    let of = |dtype| Tensor::ones([1], dtype);
    for (left, right, both) in [
        (Bool, I8, I8),
        (U8, I8, I16),
        (U8, I32, I32),
        (U32, I8, I64),
        (I64, F16, F16),
        (F16, BF16, F32),
        (F32, F64, F64),
        (F64, C64, C128),
    ] {
        assert_eq!([(of(left) + of(right)).dtype(), (of(right) + of(left)).dtype()], [both; 2]);
    }
    let results = [2.0 * of(F16), of(U8) + 1i64, of(U8) / 255.0, 1 + of(Bool), of(I32).sqrt(), of(Bool).select(1, 0.5)];
    assert_eq!(results.map(|result| result.dtype()), [F16, U8, F32, I32, F32, F32]);
}
