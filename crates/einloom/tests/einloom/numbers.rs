//! The rules of docs/reference/numbers.md, at sizes on either side of each short cut.

use einloom::nn::{AttentionOptions, KvCache, attention};
use einloom::prelude::*;
use einloom::primitive::{Binary, Op, Program, try_apply};
use einloom::settings::Settings;
use einloom::stablehlo::Function;
use einloom::{Precision, Stage};

use crate::checks::{INF, NAN, elements, normal, on_each_device, on_reference};

const IMAGES: [usize; 4] = [2, 32, 24, 24];
const FILTERS: [usize; 4] = [32, 32, 3, 3];

fn convolved(x: &Tensor, w: &Tensor) -> Tensor {
    x.conv(w, &ConvOptions::new().padding(1)).contiguous().unwrap()
}

fn with(x: &Tensor, index: &[usize], value: f32) -> Tensor {
    let mut x = x.contiguous().unwrap();
    x.set(index, value).unwrap();
    x
}

fn count(bools: &Tensor) -> i32 {
    bools.cast(DType::I32).sum(..).item().unwrap()
}

/// Asserts that NaN and infinity are in the same places, and that the other elements are close.
#[track_caller]
fn assert_alike(actual: &Tensor, expected: &Tensor, context: &str) {
    for (at, (a, b)) in elements(actual).into_iter().zip(elements(expected)).enumerate() {
        let is_close = b.is_finite() && (a - b).abs() <= 1e-4 * b.abs().max(1.0);
        assert!(is_close || a == b || a.is_nan() && b.is_nan(), "{context}: {a} at {at}, not {b}");
    }
}

#[test]
fn the_identity_filter_keeps_small_cells_beside_large_ones() {
    let x = (Tensor::arange(24, DType::I32) % 2).eq(1).select(1e8f32, 1f32).broadcast_to(IMAGES);
    let identity = Tensor::eye(32, DType::F32).reshape([32, 32, 1, 1]).pad(&[(1, 1); 2], 0);
    assert!(elements(&convolved(&x, &identity)) == elements(&x));
}

#[test]
fn even_kernels_do_not_hide_an_uneven_one() {
    let stripes = (Tensor::arange(24, DType::I32) % 2).eq(1).select(1e8f32, 1f32);
    let x = Tensor::zeros(IMAGES, DType::F32).at(ix![.., 0]).set(stripes);
    for (outputs, slight) in [(32, 1e-7), (1, 1e-12)] {
        let w = Tensor::ones(FILTERS, DType::F32).at(ix![..outputs, 0]).set(slight).at(ix![.., 0, 1, 1]).set(1);
        assert_alike(&convolved(&x, &w), &on_reference(|| convolved(&x, &w)), "one input channel");
    }
}

#[test]
fn cells_under_zero_weights_or_outside_a_window_change_no_bit() {
    let (x, dense) = (normal(0, IMAGES), normal(1, FILTERS));
    let masked = dense.at(ix![.., .., 2]).set(0).contiguous().unwrap();
    let deaf = dense.at(ix![.., 0]).set(0).contiguous().unwrap();
    assert!(elements(&convolved(&x, &deaf)) == elements(&convolved(&x.at(ix![.., 0]).set(1e6), &deaf)));
    for (w, unaffected, fillers) in [(masked, 17, &[-9999.0, 1e30][..]), (dense, 16, &[-9999.0, 1e30, INF, NAN])] {
        let early = |x: &Tensor| elements(&convolved(x, &w).narrow(2, 0, unaffected));
        for &filler in fillers {
            assert!(early(&x) == early(&x.at(ix![.., .., 17..]).set(filler)), "{filler}");
        }
    }
}

#[test]
fn what_is_not_finite_reaches_just_the_outputs_whose_windows_hold_it() {
    let (x, w) = (Tensor::ones(IMAGES, DType::F32), Tensor::ones(FILTERS, DType::F32));
    let infinite = convolved(&with(&x, &[1, 5, 7, 10], INF), &w);
    assert_eq!([count(&infinite.is_nan()), count(&infinite.eq(INF))], [0, 32 * 9]);
    assert_eq!(count(&convolved(&with(&x, &[1, 5, 7, 10], NAN), &w).is_nan()), 32 * 9);
    // The transform would overflow here, though no sum does.
    assert_eq!(count(&convolved(&(&x * 3e38), &(&w * 1e-10)).is_finite()), x.numel() as i32);
}

#[test]
fn a_filters_gradient_keeps_small_taps_beside_large_ones() {
    let rows = Tensor::arange(24, DType::I32).unsqueeze(1);
    let (x, cotangent) = (rows.gt(11).select(1e8f32, normal(0, IMAGES)), rows.gt(11).select(0f32, normal(1, IMAGES)));
    let gradient = || {
        let loss = |w: &Tensor| (x.conv(w, &ConvOptions::new().padding(1)) * &cotangent).sum(..);
        grad(loss)(&normal(2, FILTERS)).contiguous().unwrap().narrow(2, 0, 2)
    };
    assert_alike(&gradient(), &on_reference(gradient), "the taps that meet no large cell");
}

#[test]
fn the_highest_precision_and_doubles_take_plain_sums() {
    let inputs = (normal(0, IMAGES), normal(1, FILTERS));
    let is_transformed = |options: ConvOptions, dtype: DType| {
        let loss = |(x, w): &(Tensor, Tensor)| x.cast(dtype).conv(&w.cast(dtype), &options).square().sum(..);
        jit(grad(loss)).describe(&inputs, Stage::Assignments).unwrap().contains("= 0.5")
    };
    let (usual, highest) = (ConvOptions::new().padding(1), Settings::new().precision(Precision::Highest));
    assert!(is_transformed(usual.clone(), DType::F32));
    assert!(!is_transformed(usual.clone(), DType::F64));
    assert!(!is_transformed(usual.clone().precision(Precision::Highest), DType::F32));
    assert!(!highest.clone().scope(|| is_transformed(usual.clone(), DType::F32)));
    assert!(highest.clone().scope(|| is_transformed(usual.clone().precision(Precision::Fast), DType::F32)));

    let jitted = jit(|(x, w): &(Tensor, Tensor)| x.conv(w, &usual));
    let call = || elements(&jitted.call(&inputs).unwrap());
    assert!(call() != highest.scope(call), "the setting compiles a function again");
}

#[test]
fn stablehlo_asks_for_a_precision() {
    let graph = |precision: &str| {
        let text = format!(
            "func.func @main(%x: tensor<1x2x5xf32>, %w: tensor<2x2x3xf32>) -> (tensor<1x2x3xf32>, tensor<2x2x2x2xf32>) {{
               %0 = stablehlo.convolution(%x, %w) dim_numbers = [b, f, 0]x[o, i, 0]->[b, f, 0], window = {{}}
                 {{precision_config = [#stablehlo<precision DEFAULT>, #stablehlo<precision {precision}>]}}
                 : (tensor<1x2x5xf32>, tensor<2x2x3xf32>) -> tensor<1x2x3xf32>
               %1 = stablehlo.dot_general %w, %w, contracting_dims = [2] x [2], precision = [{precision}, DEFAULT]
                 : (tensor<2x2x3xf32>, tensor<2x2x3xf32>) -> tensor<2x2x2x2xf32>
               return %0, %1 : tensor<1x2x3xf32>, tensor<2x2x2x2xf32>
             }}"
        );
        Function::parse(&text).unwrap().describe(Stage::Graph).unwrap()
    };
    let fast = |precision| Settings::new().precision(Precision::Fast).scope(|| graph(precision));
    assert_eq!(graph("HIGHEST").matches("precision=highest").count(), 2);
    assert_eq!(fast("DEFAULT").matches("precision=fast").count(), 2);
    assert!(!graph("DEFAULT").contains("precision") && !fast("HIGH").contains("precision"));
}

#[test]
fn an_infinite_weight_of_a_transposed_convolution_makes_no_nan() {
    for (shape, stride) in [([1, 2, 4, 4], 1), ([1, 2, 4, 4], 2), ([1, 2, 4, 4], 4), (IMAGES, 1)] {
        let w = with(&Tensor::ones([shape[1], shape[1], 3, 3], DType::F32), &[0, 1, 0, 0], INF);
        on_each_device(|| {
            let y = Tensor::ones(shape, DType::F32).conv_transpose(&w, &ConvOptions::new().stride(stride));
            let pixels = (shape[0] * shape[2] * shape[3]) as i32;
            assert_eq!([count(&y.is_nan()), count(&y.eq(INF))], [0, pixels], "{shape:?} by {stride}");
        });
    }
}

#[test]
fn a_skipped_triangle_spreads_nan_as_a_whole_product_does() {
    for (len, special) in [(30, NAN), (300, NAN), (300, INF)] {
        let values = with(&Tensor::ones([len, 8], DType::F32), &[len - 2, 3], special);
        let product = jit(|(a, v): &(Tensor, Tensor)| a.tril(0).matmul(v));
        let y = product.call(&(Tensor::ones([len, len], DType::F32), values)).unwrap();
        assert_eq!(count(&y.is_nan()), if special.is_nan() { len } else { len - 2 } as i32);
    }
}

#[test]
fn the_softmax_of_nothing_is_nan_at_every_length() {
    let pool = jit(|(x, count): &(Tensor, Tensor)| {
        Tensor::arange(x.size(0), DType::I32).lt(count).select(x.index(ix![.., 0]), -INF).softmax(0).matmul(x)
    });
    for len in [63, 64, 500] {
        let pooled = pool.call(&(Tensor::ones([len, 3], DType::F32), Tensor::scalar(0))).unwrap();
        assert_eq!(count(&pooled.is_nan()), 3, "{len}");
    }
}

#[test]
fn the_gradients_of_plain_attention_have_the_interpreters_nans() {
    let positions = Tensor::arange(259, DType::I32);
    let gradients = jit(|[q, k, v, cotangent]: &[Tensor; 4]| {
        let distance = positions.unsqueeze(1) - &positions;
        let loss = |[q, k, v]: &[Tensor; 3]| {
            let weights = (distance.ge(0) & distance.lt(100)).select(q.matmul(&k.t()), -INF).softmax(-1);
            (weights.matmul(v) * cotangent).sum(..)
        };
        Tensor::stack(grad(loss)(&[q.clone(), k.clone(), v.clone()]).leaves(), 0)
    });
    for spoilt in 0..4 {
        let mut inputs = [0, 1, 2, 3].map(|seed| normal(seed, [259, 5]));
        inputs[spoilt] = with(&inputs[spoilt], &[130, 2], NAN);
        let call = || gradients.call(&inputs).unwrap();
        assert_alike(&call(), &on_reference(call), &format!("operand {spoilt}"));
    }
}

#[test]
fn attention_reads_no_key_or_value_that_it_hides() {
    for len in [9, 300] {
        let seen = Tensor::arange(len, DType::I32).lt(len as i32 - 1);
        let padded = AttentionOptions::new().mask(&seen);
        let biased = AttentionOptions::new().bias(&seen.select(0.5f32, -INF));
        for options in [biased, padded.clone().causal(), padded.clone().soft_cap(5.0), padded] {
            let run = |filler: f32| {
                let [q, k, v] = [0, 1, 2].map(|seed| normal(seed, [len, 6]));
                let inputs = [q, with(&k, &[len - 1, 2], filler), with(&v, &[len - 1, 3], filler)];
                let mixed = |[q, k, v]: &[Tensor; 3]| attention(q, k, v, &options);
                let gradients = grad(|inputs: &[Tensor; 3]| mixed(inputs).square().sum(..))(&inputs);
                Tensor::stack([&mixed(&inputs)].into_iter().chain(&gradients), 0)
            };
            on_each_device(|| [NAN, INF].into_iter().for_each(|x| assert_alike(&run(x), &run(0.0), "with gradients")));
        }

        let [q, k, v] = [0, 1, 2].map(|seed| normal(seed, [len, 6]));
        let mixed = attention(&q, &k, &with(&v, &[len - 2, 3], INF), &AttentionOptions::new().causal());
        assert_eq!([count(&mixed.is_nan()), count(&mixed.eq(INF))], [0, 2], "only the last two queries see it");
    }
}

#[test]
fn a_stale_nan_stays_in_a_cache_of_any_size() {
    let step = jit_mut(|cache: &mut KvCache, (x, position): &(Tensor, Tensor)| {
        cache.attend(x, x, x, &AttentionOptions::new().causal().position(position))
    });
    for capacity in [8, 200] {
        let mut cache = KvCache::new([capacity, 4], DType::F32);
        step.call(&mut cache, &(Tensor::full([2, 4], NAN), Tensor::scalar(1))).unwrap();
        let mixed = step.call(&mut cache, &(Tensor::ones([2, 4], DType::F32), Tensor::scalar(0))).unwrap();
        assert_eq!(mixed.to_vec::<f32>().unwrap(), [1.0; 8]);
    }
}

#[test]
fn long_running_sums_do_not_drift() {
    let last = |x: Tensor| x.cumsum(0).index(-1).cast(DType::F64).item::<f64>().unwrap();
    assert_eq!(last(Tensor::ones([20_000_000], DType::F32)), 2e7);
    assert_eq!(last(Tensor::full([1_000_000], 0.1f64)), 1e5);
    let spoilt = Tensor::ones([100], DType::F64).at(50).set(f64::INFINITY).cumsum(0);
    assert_eq!([count(&spoilt.is_nan()), count(&spoilt.eq(INF))], [0, 50]);
}

#[test]
fn a_total_of_scattered_sums_does_not_become_one_long_sum() {
    let zeros = Tensor::zeros([1 << 16], DType::F32);
    let at_once = |bins: &Tensor| zeros.at(bins.skipping()).add(0.1);
    let one_by_one = |bins: &Tensor| for_loop(0..1000, &zeros, |i, sums| sums.at(bins.index(i).skipping()).add(0.1));
    for sums in [&at_once as &dyn Fn(&Tensor) -> Tensor, &one_by_one] {
        let total = jit(|bins: &Tensor| for_loop(0..300, &zeros, |turn, total| total + sums(&(bins * turn))).index(0));
        let total: f32 = total.call(&Tensor::zeros([1000], DType::I32)).unwrap().item().unwrap();
        assert!((total - 30_000.0).abs() < 1.0, "{total}");
    }
}

#[test]
fn a_crowded_cell_does_not_drift_however_large_its_table_or_wide_its_rows() {
    const UPDATES: usize = 20_000;
    let spread = Tensor::arange(UPDATES, DType::I32);
    for shape in [vec![400_000], vec![500, 16], vec![30_000, 9]] {
        let sums = jit(|rows: &Tensor| Tensor::zeros(shape.clone(), DType::F32).at(rows).add(0.1).index(7).mean(..));
        for (rows, expected) in [(spread.zeros_like() + 7, 2000.0), (&spread % 500, 4.0)] {
            let sum: f32 = sums.call(&rows).unwrap().item().unwrap();
            assert!((sum / expected - 1.0).abs() < 2e-6, "{sum} in {shape:?}");
        }
    }
}

#[test]
fn a_running_product_has_one_range_at_every_length() {
    for len in [3, 300] {
        let x = Tensor::concatenate([&Tensor::from([1e30f32, 1e30, 0.0]), &Tensor::ones([len - 3], DType::F32)], 0);
        assert_eq!(x.cumprod(0).index(2).item::<f32>().unwrap(), 0.0);
    }
}

#[test]
fn narrow_gradients_that_meet_in_one_cell_do_not_stall() {
    let peak = Tensor::arange(1999, DType::I32).eq(999).cast(DType::BF16).reshape([1, 1, 1999]);
    on_each_device(|| {
        let gradient = grad(|x: &Tensor| x.max_pool(&Window::new(1000).stride(1)).sum(..))(&peak);
        assert_eq!(elements(&gradient)[999], 1000.0);

        let subtract = Op::Scatter { axes: vec![0].into(), combiner: Program::combiner(Binary::Sub, DType::BF16) };
        let [cell, ones] = [Tensor::zeros([1], DType::BF16), Tensor::ones([2048, 1], DType::BF16)];
        let left = try_apply(subtract, &[&cell, &Tensor::zeros([2048], DType::I32), &ones]).unwrap();
        assert_eq!(elements(&left[0]), [-2048.0]);
    });
}

#[test]
fn an_imported_fold_by_logaddexp_does_not_stall() {
    for (dtype, name, len, tolerance) in [(DType::BF16, "bf16", 2000, 4e-3), (DType::F32, "f32", 50_000, 1e-7)] {
        let (line, one) = (format!("tensor<{len}x{name}>"), format!("tensor<{name}>"));
        let text = format!(
            r#"func.func @main(%x: {line}, %start: {one}) -> {one} {{
                 %0 = stablehlo.reduce(%x init: %start) across dimensions = [0] : ({line}, {one}) -> {one}
                   reducer(%a: {one}, %b: {one}) {{
                     %1 = stablehlo.exponential %a : {one}
                     %2 = stablehlo.exponential %b : {one}
                     %3 = stablehlo.add %1, %2 : {one}
                     %4 = stablehlo.log %3 : {one}
                     stablehlo.return %4 : {one}
                   }}
                 return %0 : {one}
               }}"#
        );
        on_each_device(|| {
            let inputs = [Tensor::zeros([len], dtype), Tensor::scalar(-INF).cast(dtype)];
            let total = elements(&Function::parse(&text).unwrap().call(&inputs).unwrap()[0])[0];
            assert!((total / (len as f64).ln() - 1.0).abs() < tolerance, "{total} in {dtype}");
        });
    }
}
