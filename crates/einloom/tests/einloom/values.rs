//! What ops give, above all at the edges.

use einloom::nn::{AttentionOptions, attention};
use einloom::prelude::*;
use einloom::primitive::{Op, try_apply};
use einloom::settings::Settings;
use einloom::stablehlo::Function;
use einloom::{bf16, f16};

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
    for len in LENGTHS {
        let x = counting([3, 2 * len]);
        check(x.clone(), |x| x.step_by(1, 2).t().sum(..), &[(3 * len * (3 * len - 1)) as f64]);
        check(x, |x| x.flip(1).t().argmax(..), &[2]);
    }
}

#[test]
fn empty_axes_give_neutral_elements() {
    let empty = Tensor::zeros([2, 0], DType::F32);
    check(empty.clone(), |a| a.matmul(&Tensor::zeros([0, 3], DType::F32)), &[0; 6]);
    check(empty, |a| Tensor::stack([&a.sum(1), &a.prod(1), &a.mean(1)], 0), &[0., 0., 1., 1., NAN, NAN]);
    let others = |a: &Tensor| [a.all(1), a.any(1), a.count_nonzero(1), a.norm(1), a.logsumexp(1), a.std(1)];
    check(Tensor::zeros([1, 0], DType::F32), |a| Tensor::stack(others(a), 0), &[1., 0., 0., 0., -INF, NAN]);
}

#[test]
fn ops_that_keep_an_axis_take_an_empty_one() {
    let ops = |a: &Tensor| {
        let (running, ordered) = ([a.cumsum(1), a.cummax(1), a.cumlogsumexp(1)], [a.sort(1), a.top_k(0, 1).0]);
        let others = [a.softmax(1), a.tril(0), a.tile(&[3]), a.diff(1, 1), a.pad(&[(1, 0)], 7)];
        Tensor::concatenate(running.iter().chain(&ordered).chain(&others), 1)
    };
    check(Tensor::zeros([2, 0], DType::F32), ops, &[7, 7]);
    check(Tensor::zeros([0], DType::F32), |a| a.segment_sum(&a.cast(DType::I32), 2), &[0, 0]);
}

#[test]
fn special_values_pass_through() {
    let x = floats([3., NAN, -INF, -NAN, INF, 1.]);
    check(x.clone(), |x| x.argsort(0), &[2, 5, 0, 4, 1, 3]);
    check(x.clone(), |x| x.sort(0), &[-INF, 1., 3., INF, NAN, NAN]);
    check(x.clone(), |x| Tensor::stack([&x.max(0), &x.min(0)], 0), &[NAN, NAN]);
    check_each(x.clone(), Tensor::relu, &[3., NAN, 0., NAN, INF, 1.]);
    check_each(x, Tensor::is_finite, &[1, 0, 0, 0, 0, 1]);
    check_each(floats([INF, NAN, 2.]), |x| x * 0.0, &[NAN, NAN, 0.]);
    check_each(floats([INF, NAN, 2.]), |x| x - x.clone(), &[NAN, NAN, 0.]);
    check_each(floats([-0.0]), |y| 1.0 / (y + 0.0), &[INF]);
    let logits = floats([-INF, -INF, -INF, 1000.]).reshape([2, 2]);
    check(logits.clone(), |x| x.softmax(-1), &[NAN, NAN, 0., 1.]);
    check(logits, |x| x.logsumexp(-1), &[-INF, 1000.]);
}

#[test]
fn a_nan_or_a_huge_score_is_found_in_any_lane() {
    for len in LENGTHS {
        // Row `i` has the special value in column `i`.
        let diagonal = |special: f32, rest: f32| Tensor::eye(len, DType::Bool).select(special, rest);
        for axis in [0, 1] {
            let extremes = |x: &Tensor| {
                Tensor::stack(&[x.max(axis), x.min(axis), x.sort(axis).take(&Tensor::scalar(-1), axis)], 0)
            };
            check(diagonal(NAN, 1.), extremes, &vec![NAN; 3 * len]);
            check(diagonal(NAN, INF), |x| x.argmax(axis), &elements(&counting([len])));
            check(diagonal(1000., -INF), |x| x.softmax(axis), &elements(&diagonal(1., 0.)));
        }
    }
}

#[test]
fn a_query_that_sees_no_key_gives_zeros_and_no_gradient() {
    let inputs = [[1., 1.], [1., 1.], [2., 4.]].map(|column| floats(column).unsqueeze(1));
    let mask = Tensor::from([true, true, false, false]).reshape([2, 2]);
    let masked = AttentionOptions::new().mask(&mask);
    for options in [masked, AttentionOptions::new().bias(&mask.select(0.0, -INF))] {
        let attend = |[q, k, v]: &[Tensor; 3]| attention(q, k, v, &options);
        let gradients = grad(|inputs| attend(inputs).sum(..));
        check(inputs.clone(), attend, &[3, 0]);
        check(inputs.clone(), |inputs| Tensor::stack(gradients(inputs), 0), &[0., 0., -0.5, 0.5, 0.5, 0.5]);
    }
    // With 256 keys or more, the compiler skips masked tiles. Query `i` averages the values `1..=i`.
    for len in [7, 17, 260] {
        let attend = |[ones, values]: &[Tensor; 2]| {
            attention(
                ones,
                ones,
                values,
                &AttentionOptions::new().causal().mask(&Tensor::arange(len, DType::I32).gt(0)),
            )
        };
        let inputs = [Tensor::ones([len, 1], DType::F64), counting([len, 1]).cast(DType::F64)];
        let expected = Vec::from_iter((0..len).map(|i| if i == 0 { 0.0 } else { (i + 1) as f64 / 2.0 }));
        assert_close(&jit(attend).call(&inputs).unwrap(), &expected);
    }
}

#[test]
fn constants_keep_their_bits_also_through_text() {
    let values = [1.0 / 7.0, NAN, -INF, -0.0];
    assert_eq!(values[0].to_bits(), 0x3e12_4925);
    let joined = |whole: &Tensor| {
        let scalars = values.map(|value| Tensor::scalar(value).unsqueeze(0));
        Tensor::concatenate(scalars.iter().chain([whole]), 0).bitcast(DType::U32)
    };
    let (whole, bits) = (floats(values), values.map(f32::to_bits).repeat(2));
    check(whole.clone(), joined, &bits);
    on_each_device(|| {
        let text = jit(|()| joined(&whole)).to_stablehlo(&()).unwrap();
        assert_close(&Function::parse(&text).unwrap().call(&[]).unwrap()[0], &bits);
    });
}

#[test]
fn a_large_mean_does_not_swamp_a_small_spread() {
    for times in [1, 3, 23] {
        let x = floats([20001., 20002., 20003.]).tile(&[times]);
        check(x.clone(), |x| x.variance(0), &[2.0 / 3.0]);
        check(x.unsqueeze(1).tile(&[9]), |x| x.std(0), &[(2f64 / 3.0).sqrt(); 9]);
        let layer_norm = |x: &Tensor| (x - x.mean(keep(-1))) * (x.variance(keep(-1)) + 1e-5).rsqrt();
        check(x, layer_norm, &[-1.224_735_7, 0., 1.224_735_7].repeat(times));
    }
}

#[test]
fn no_op_makes_a_nan_on_its_way_to_a_number() {
    let ops = |[x, y]: &[Tensor; 2]| {
        let elementwise = [x.hypot(y), x.logaddexp(y), x.abs().log2(), x.floor_div(x.is_finite()), x.trunc()];
        let blind = attention(
            &counting([4, 1]),
            &counting([1, 1]),
            &counting([1, 1]),
            &AttentionOptions::new().mask(&x.gt(0).unsqueeze(1)),
        );
        let others =
            [x.cumlogsumexp(0), x.unsqueeze(1).logsumexp(1), (x.is_finite() | y.is_infinite()), blind.squeeze(1)];
        Tensor::stack(elementwise.iter().chain(&others), 0)
    };
    let inputs = [[-INF, INF, 0., 0.], [-INF, INF, 0., INF]].map(floats);
    let unchecked = elements(&ops(&inputs));
    assert!(!unchecked.iter().any(|value| value.is_nan()));
    Settings::new().check(true).scope(|| {
        check(inputs, ops, &unchecked);
        check(floats([NAN, 1.]), |x| x.is_finite().select(x, x.argsort(0)), &[1, 1]);
    });
}

#[test]
fn maths_holds_over_the_whole_range() {
    check_each(floats([60., -60., 1e-6]), Tensor::tanh, &[1., -1., 1e-6]);
    check_each(floats([25., -25., 1.]), Tensor::gelu, &[25., -0., 0.841_344_75]);
    check(floats([25., -25., 1.]), Tensor::gelu_tanh, &[25., 0., 0.841_192]);
    check_each(floats([88.5, 95., -120.]), Tensor::exp, &[2.723_088e38, INF, 0.]);
}

#[test]
fn long_sums_of_narrow_floats_do_not_drift() {
    check(Tensor::ones([3000, 2], DType::F16), |x| x.sum(0), &[3000, 3000]);
    check(Tensor::full([100], f16::from_f32(1000.)), |x| x.mean(..), &[1000]);
    check(Tensor::full([1000], bf16::ONE), |x| x.sum(..), &[1000]);
    let ones = Tensor::ones([3000], DType::F16);
    check(ones.clone(), |x| Tensor::stack(&[x.cumsum(0).max(0), x.matmul(x)], 0), &[3000, 3000]);
    check(ones.clone(), |x| x.segment_sum(&x.cast(DType::I32), 2), &[0, 3000]);
    check(ones.reshape([1, 1, 3000]), |x| x.adaptive_avg_pool(1) + x.avg_pool(&Window::new(3000)), &[2]);
    check(Tensor::ones([9, 2500], DType::F16), |x| x.sum(1), &[2500; 9]);
}

#[test]
fn indices_count_from_the_end_and_then_clamp() {
    check((floats([4., 5., 6., 7.]), Tensor::from([1, 9, -1, -9])), |(x, i)| x.take(&i.clamped(), 0), &[5, 7, 7, 4]);
    let table = floats([4., 5., 6., 7.]);
    check_each(Tensor::from([1, 9, -1, -9, i32::MIN, i32::MAX]), |i| table.take(&i.clamped(), 0), &[5, 7, 7, 4, 4, 7]);
    let clamping = Op::Gather { axes: [0][..].into(), sizes: [1].into() };
    check_each(
        Tensor::from([1, 9, -1, -9]),
        |i| try_apply(clamping.clone(), &[&table, i]).unwrap().remove(0),
        &[5, 7, 4, 4],
    );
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
    for len in LENGTHS {
        let (x, window) = (Tensor::full([1, 1, len], -4f32), Window::new(3).padding(1));
        let pools = |x: &Tensor| [x.max_pool(&window), x.avg_pool(&window), x.cast(DType::I8).max_pool(&window)];
        check(x, |x| Tensor::stack(pools(x), 0), &vec![-4; 3 * len]);
    }
}
