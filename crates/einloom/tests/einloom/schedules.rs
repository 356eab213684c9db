//! Programs that are large enough to reach each schedule and each kind of fusion, with extents that fit no tile. Each
//! agrees with the reference interpreter, and gives the same bits on one thread and on two. With the feature `wgpu`, each
//! runs on a GPU too.

use einloom::prelude::*;
use einloom::settings::{Device, Settings};
use einloom::{Precision, Stage};

use crate::checks::{elements, normal};

/// A program's form once it is compiled.
pub struct Compiled {
    pub kernels: usize,
    pub loops: String,
}

impl Compiled {
    pub fn arena_bytes(&self) -> usize {
        self.loops.split(' ').find_map(|word| word.parse().ok()).expect("a plan starts with its arena's size")
    }
}

fn compiled<A: Tree, R: Tree>(inputs: &A, function: impl Fn(&A) -> R) -> Compiled {
    let jitted = jit(function);
    Settings::new().threads(2).scope(|| Compiled {
        kernels: jitted.kernel_count(inputs).unwrap(),
        loops: jitted.describe(inputs, Stage::Loops).unwrap(),
    })
}

#[track_caller]
pub fn checked<A: Tree>(inputs: A, function: impl Fn(&A) -> Tensor) -> Compiled {
    let run = |settings: Settings| settings.scope(|| elements(&jit(&function).call(&inputs).unwrap()));
    let (expected, alone) = (run(Settings::new().device(Device::Reference)), run(Settings::new().threads(1)));
    assert!(alone == run(Settings::new().threads(2)), "two threads give other bits than one");
    let scale = expected.iter().fold(0.0, |scale, value| value.abs().max(scale));
    let on_gpu = cfg!(feature = "wgpu").then(|| (Device::Wgpu, run(Settings::new().device(Device::Wgpu))));
    for (device, actual) in [(Device::Cpu, alone)].into_iter().chain(on_gpu) {
        let error = actual.iter().zip(&expected).map(|(a, b)| (a - b).abs()).max_by(f64::total_cmp).unwrap();
        assert!(error <= 1e-5 * scale, "on {device}, an error of {error} among values up to {scale}");
    }
    compiled(&inputs, function)
}

fn causal_attention((q, k, v): &(Tensor, Tensor, Tensor)) -> Tensor {
    let positions = Tensor::arange(q.size(-2), DType::I32);
    let visible = positions.unsqueeze(1).ge(&positions);
    visible.select(q.matmul(&k.transpose(-1, -2)) * 0.25, f32::NEG_INFINITY).softmax(-1).matmul(v)
}

#[test]
fn softmax_is_one_kernel_that_keeps_its_rows_in_cache() {
    let softmax = checked(normal(0, [197, 517]), |x| x.softmax(-1));
    assert_eq!((softmax.kernels, softmax.arena_bytes()), (1, 0));
}

#[test]
fn layer_norm_with_a_residual_is_one_kernel() {
    let norm = checked((normal(0, [197, 263]), normal(1, [197, 263]), normal(2, [263])), |(x, residual, gain)| {
        let x = x + residual;
        (&x - x.mean(keep(-1))) * (x.variance(keep(-1)) + 1e-5).rsqrt() * gain
    });
    assert_eq!((norm.kernels, norm.arena_bytes()), (1, 0));
}

#[test]
fn a_chain_of_stencils_is_one_kernel_of_overlapping_tiles() {
    let smooth = |u: &Tensor| {
        let (rows, columns) = (u.size(0) - 2, u.size(1) - 2);
        let at = |row, column| u.narrow(0, row, rows).narrow(1, column, columns);
        (at(1, 1) + at(0, 1) + at(2, 1) + at(1, 0) + at(1, 2)) * 0.2
    };
    let stencil = checked(normal(0, [397, 263]), |u| smooth(&smooth(&smooth(u))));
    assert_eq!((stencil.kernels, stencil.arena_bytes()), (1, 0));
    assert!(stencil.loops.contains("grid"));
}

#[test]
fn short_axes_are_unrolled_around_a_vector_of_bodies() {
    let forces = checked(normal(0, [197, 3]), |position| {
        let offset = position.unsqueeze(0) - position.unsqueeze(1);
        let inverse = (offset.square().sum(keep(-1)) + 0.5).rsqrt();
        (offset * inverse).sum(1)
    });
    assert_eq!((forces.kernels, forces.arena_bytes()), (1, 0));
    assert!(forces.loops.contains("3 unrolled"));
}

#[test]
fn a_transposed_operand_is_turned_in_registers() {
    let sum = checked((normal(0, [67, 131]), normal(1, [131, 67])), |(a, b)| a.t() + b);
    assert_eq!(sum.kernels, 1);
    assert!(sum.loops.contains("unrolled"));
}

#[test]
fn a_product_takes_its_epilogue_into_its_registers() {
    let layer =
        checked((normal(0, [37, 45]), normal(1, [45, 53]), normal(2, [53])), |(x, w, b)| (x.matmul(w) + b).relu());
    assert_eq!(layer.loops.matches("for (").count(), 1, "{}", layer.loops);
}

#[test]
fn products_agree_in_every_layout_packed_or_not() {
    for (seed, [m, k, n]) in (0..).zip([[67, 131, 101], [3, 197, 211], [101, 67, 11], [13, 2311, 19], [1, 517, 197]]) {
        let stored = |seed, [rows, columns]: [usize; 2]| [normal(seed, [rows, columns]), normal(seed, [columns, rows])];
        let ([a, a_transposed], [b, b_transposed]) = (stored(seed, [m, k]), stored(seed + 100, [k, n]));
        checked((a.clone(), b.clone()), |(a, b)| a.matmul(b));
        checked((a_transposed.clone(), b), |(a, b)| a.t().matmul(b));
        checked((a, b_transposed.clone()), |(a, b)| a.matmul(&b.t()));
        checked((a_transposed, b_transposed), |(a, b)| a.t().matmul(&b.t()));
    }
}

#[test]
fn long_sums_are_cut_into_chunks_along_any_axis() {
    let x = normal(0, [4099, 19]);
    for sum in [checked(x.clone(), |x| x.abs().sum(..)), checked(x, |x| x.variance(0))] {
        assert!(sum.loops.matches("for (").count() > 1, "{}", sum.loops);
    }
}

#[test]
fn a_convolution_with_pooling_has_the_interpreters_gradients() {
    let loss = |(x, w): &(Tensor, Tensor)| {
        let features = x.conv(w, &ConvOptions::new().padding(Padding::Same)).relu();
        features.max_pool(&Window::new(2)).square().sum(..)
    };
    checked((normal(0, [5, 17, 14, 10]), normal(1, [19, 17, 3, 3])), |inputs| {
        let (x, w) = grad(loss)(inputs);
        Tensor::concatenate([&x.flatten(0), &w.flatten(0)], 0)
    });
}

#[test]
fn winograd_convolutions_and_their_gradients_agree_with_direct_ones() {
    let shapes: [(&[usize], usize); 5] = [
        (&[3, 37, 23, 26], 1),
        (&[5, 40, 19, 13], 0),
        (&[2, 33, 21, 22], 2),
        (&[3, 97, 517], 1),
        (&[2, 19, 9, 12, 11], 1),
    ];
    for (seed, (shape, padding)) in (0..).step_by(3).zip(shapes) {
        let (options, channels) = (ConvOptions::new().padding(padding), shape[1]);
        let x = normal(seed, shape).relu().contiguous().unwrap();
        let w = normal(seed + 1, [&[channels + 2, channels], &[3, 3, 3][5 - shape.len()..]].concat());
        let cotangent = normal(seed + 2, &x.conv(&w, &options).shape()[..]).relu();
        let swapped = |x: &Tensor| x.transpose(0, 1);
        for (x, w) in [(x.clone(), w), (swapped(&x), swapped(&cotangent))] {
            let direct = x.conv(&w, &options.clone().precision(Precision::Highest));
            let (fast, terms) = (x.conv(&w, &options), x.abs().conv(&w.abs(), &options));
            assert!((&fast - &direct).abs().le(terms * 4e-6).all(..).item::<bool>().unwrap(), "{shape:?}");
            // The guard would give the very bits of the direct sum.
            let differing = fast.ne(&direct).cast(DType::F32).mean(..).item::<f32>().unwrap();
            assert!(differing > 0.5, "{shape:?} is not transformed: {differing} of its cells differ");
        }
    }
}

#[test]
fn sibling_reductions_read_their_operand_once() {
    for axis in [0, 1] {
        let summary = |x: &Tensor| (x.min(axis), x.max(axis), x.square().sum(axis));
        assert_eq!(compiled(&normal(0, [61, 67]), summary).loops.matches("for (").count(), 1);
        checked(normal(0, [4099, 67]), |x| Tensor::stack(summary(x).leaves(), 0));
    }
}

#[test]
fn a_sliding_window_skips_both_sides_of_its_band() {
    // A row's last register reaches the next row's diagonal, at 259 with eight lanes and at 263 with sixteen.
    for (length, width) in [(259, 1), (263, 1), (263, 37), (263, 200)] {
        let windowed = |(q, k, v): &(Tensor, Tensor, Tensor)| {
            let positions = Tensor::arange(q.size(0), DType::I32);
            let distance = positions.unsqueeze(1) - &positions;
            let visible = distance.ge(0) & distance.lt(width);
            visible.select(q.matmul(&k.t()), f32::NEG_INFINITY).softmax(-1).matmul(v)
        };
        let inputs = (normal(0, [length, 11]), normal(1, [length, 11]), normal(2, [length, 11]));
        let attention = checked(inputs.clone(), windowed);
        let both_sides = attention.loops.lines().filter(|nest| nest.matches("only if").count() == 2);
        assert_eq!(both_sides.count(), 5, "{}", attention.loops);
        checked(inputs, |inputs| Tensor::concatenate(grad(|inputs| windowed(inputs).sum(..))(inputs).leaves(), 0));
    }
}

#[test]
fn a_sort_by_key_ranks_only_what_is_read() {
    for dtype in [DType::F32, DType::F64, DType::I8, DType::U32, DType::U64] {
        let ties = (normal(0, [263, 5]) * 30.0).round().cast(dtype).contiguous().unwrap();
        for (axis, count) in [(0, 1), (0, 7), (0, 200), (1, 5)] {
            let first = checked(ties.clone(), |x| x.argsort(axis).narrow(axis, 0, count));
            assert_eq!(first.loops.contains("ranking"), axis == 0, "{}", first.loops);
        }
    }
}

#[test]
fn causal_attention_skips_what_its_mask_rules_out() {
    let inputs = (normal(0, [263, 11]), normal(1, [263, 11]), normal(2, [263, 11]));
    let attention = checked(inputs.clone(), causal_attention);
    // All but the search for values that are not finite.
    let whole = attention.loops.lines().filter(|line| line.contains("for (") && !line.contains("only if"));
    assert_eq!(whole.count(), 1, "{}", attention.loops);
    checked(inputs, |inputs| {
        let (q, k, v) = grad(|inputs| causal_attention(inputs).square().sum(..))(inputs);
        Tensor::concatenate([&q, &k, &v], 0)
    });
}

#[test]
fn attention_over_a_long_sequence_stores_no_scores() {
    let tokens = || Tensor::zeros([2, 8192, 64], DType::F32);
    let attention = compiled(&(tokens(), tokens(), tokens()), causal_attention);
    assert!(attention.arena_bytes() <= 2 * tokens().storage_bytes().unwrap(), "{}", attention.loops);
}

#[test]
fn a_weights_update_runs_in_its_gradients_kernel() {
    let layer = Linear::new(&Key::new(0), 517, 311);
    let state = (Adam::new(&layer, 0.1), layer);
    let step = jit_mut(|(adam, layer): &mut (Adam, Linear), x: &Tensor| {
        let gradients = grad(|layer: &Linear| layer.forward(x).square().sum(..))(layer);
        adam.update(layer, &gradients);
    });
    let assignments = step.describe(&state, &normal(0, [11, 517]), Stage::Assignments).unwrap();
    assert_eq!(assignments.matches(": f32(311, 517)").count(), 6, "only the weight and its two moments, old and new");
}

#[test]
fn a_masked_product_keeps_the_signs_of_its_zeros_and_its_nans() {
    let positions = Tensor::arange(263, DType::I32);
    let lower = |x: &Tensor| positions.unsqueeze(1).ge(&positions).select(x, 0.0);
    checked((normal(0, [263, 263]), normal(1, [263, 263])), |(a, b)| {
        let (product, quotient) = (lower(a) * b, lower(a) / lower(b));
        let nans = quotient.is_nan().cast(DType::F32).sum(0) + quotient.max(keep(1)).is_nan().cast(DType::F32);
        product.atan2(-1.0) + product.sum(0) + nans
    });
}

#[test]
fn strided_and_overlapping_windows_have_the_interpreters_gradients() {
    let loss = |(x, w): &(Tensor, Tensor)| {
        let features = x.conv(w, &ConvOptions::new().stride(2).padding(Padding::Same));
        features.max_pool(&Window::new(3).stride(2).padding(Padding::Same)).square().sum(..)
    };
    checked((normal(0, [3, 11, 23, 18]), normal(1, [13, 11, 3, 3])), |inputs| grad(loss)(inputs).0);
}

#[test]
fn a_mask_that_follows_from_the_scores_does_not_make_them_be_stored() {
    let attended = compiled(&(normal(0, [4096, 16]), normal(1, [4096, 16])), |(q, k)| {
        let scores = q.matmul(&k.t());
        scores.gt(0.0).select(&scores, f32::NEG_INFINITY).softmax(-1).matmul(k)
    });
    assert!(attended.arena_bytes() < 4096 * 4096, "{}", attended.arena_bytes());
}

#[test]
fn state_is_not_overwritten_by_wider_cells_before_it_is_read() {
    let widen = jit_mut(|halves: &mut Tensor, (): &()| {
        *halves = (halves.flatten(0).narrow(0, 0, 1000).cast(DType::U32) + 1).bitcast(DType::U16);
    });
    let mut halves = Tensor::arange(2000, DType::U16).reshape([1000, 2]).contiguous().unwrap();
    widen.call(&mut halves, &()).unwrap();
    assert_eq!(halves.to_vec::<u16>().unwrap(), Vec::from_iter((1..=1000).flat_map(|low| [low, 0])));
}

#[test]
fn what_no_iteration_changes_is_computed_before_the_loop() {
    let text = "
        func.func @main(%w: tensor<24x24xf32>, %h: tensor<8x24xf32>) -> tensor<8x24xf32> {
          %zero = stablehlo.constant dense<0> : tensor<i32>
          %0:2 = stablehlo.while(%i = %zero, %state = %h) : tensor<i32>, tensor<8x24xf32>
          cond {
            %three = stablehlo.constant dense<3> : tensor<i32>
            %more = stablehlo.compare LT, %i, %three : (tensor<i32>, tensor<i32>) -> tensor<i1>
            stablehlo.return %more : tensor<i1>
          } do {
            %one = stablehlo.constant dense<1> : tensor<i32>
            %next = stablehlo.add %i, %one : tensor<i32>
            %bounded = stablehlo.tanh %w : tensor<24x24xf32>
            %product = stablehlo.dot %state, %bounded : (tensor<8x24xf32>, tensor<24x24xf32>) -> tensor<8x24xf32>
            stablehlo.return %next, %product : tensor<i32>, tensor<8x24xf32>
          }
          return %0#1 : tensor<8x24xf32>
        }";
    let function = einloom::stablehlo::Function::parse(text).unwrap();
    let repeated =
        checked(vec![normal(0, [24, 24]), normal(1, [8, 24])], |inputs| function.call(inputs).unwrap().remove(0));
    let (before, inside) = repeated.loops.split_once("repeat").unwrap();
    assert!(before.contains("tanh") && !inside.contains("tanh"), "{}", repeated.loops);
}

#[test]
fn a_scan_of_small_steps_is_one_kernel() {
    // The first carry reads cells other than the one it writes, so it cannot be updated in place.
    let orbit = |(state, pushes): &(Tensor, Tensor)| {
        let step = |state: &Tensor, push: &Tensor| ((state.flip(0) * state).cos() + push, state.sum(..));
        let (last, sums) = einloom::scan(state, pushes, step);
        Tensor::concatenate([&last, &sums], 0)
    };
    for steps in [1, 2, 7] {
        let orbit = checked((normal(0, [3]), normal(1, [steps, 3])), orbit);
        assert!(orbit.kernels == 1, "{}", orbit.loops);
    }
}

#[test]
fn work_on_captured_tensors_alone_is_done_once() {
    let (filters, variances, matrix) = (normal(1, [40, 24, 3, 3]), normal(2, [40, 1, 1]), normal(3, [37, 40]));
    let network = |x: &Tensor, [filters, variances, matrix]: [&Tensor; 3]| {
        let features = x.conv(filters, &ConvOptions::new().padding(1)) * (variances.abs() + 1.0).rsqrt();
        features.relu().moveaxis(1, -1).matmul(&matrix.t())
    };
    let x = normal(0, [1, 24, 15, 17]);
    let captured = checked(x.clone(), |x| network(x, [&filters, &variances, &matrix]));
    let (each_call, once) = captured.loops.split_once("once beforehand").expect("there is a prelude");
    assert!(once.contains("sqrt") && !each_call.contains("sqrt"), "{}", captured.loops);
    let passed = compiled(&(x, filters, variances, matrix), |(x, f, v, m)| network(x, [f, v, m]));
    assert!(!passed.loops.contains("beforehand"));
}

#[test]
fn a_result_that_follows_from_captured_tensors_alone_is_the_caller_s_own() {
    let weights = normal(0, [9, 7]);
    let function = jit(|x: &Tensor| (weights.exp(), weights.exp().sum(0) + x));
    let (mut first, _) = function.call(&normal(1, [7])).unwrap();
    first.set(&[0, 0], -1f32).unwrap();
    assert_eq!(elements(&function.call(&normal(1, [7])).unwrap().0), elements(&weights.exp()));
}

#[test]
fn a_small_loop_whose_carries_change_places_is_one_kernel() {
    let recurrence = checked(normal(0, [2]), |start| {
        let state = (Tensor::scalar(0), start.index(0), start.index(1));
        while_loop(&state, |(step, ..)| step.lt(20), |(step, x, y)| (step + 1, x * 1.5 - y, x.clone())).1
    });
    assert!(recurrence.kernels == 1, "{}", recurrence.loops);
}

#[cfg(feature = "wgpu")]
mod on_a_gpu {
    use super::*;

    fn compiled<A: Tree>(inputs: &A, function: impl Fn(&A) -> Tensor) -> Compiled {
        Settings::new().device(Device::Wgpu).scope(|| super::compiled(inputs, function))
    }

    #[test]
    fn softmax_keeps_its_rows_in_shared_memory() {
        let softmax = compiled(&Tensor::zeros([4096, 517], DType::F32), |x| x.softmax(-1));
        assert_eq!((softmax.kernels, softmax.arena_bytes()), (1, 0), "{}", softmax.loops);
    }

    #[test]
    fn a_product_takes_its_epilogue() {
        let inputs = (normal(0, [370, 450]), normal(1, [450, 530]), normal(2, [530]));
        let layer = compiled(&inputs, |(x, w, b)| (x.matmul(w) + b).relu());
        assert_eq!(layer.loops.matches("for (").count(), 1, "{}", layer.loops);
    }

    #[test]
    fn attention_keeps_short_rows_of_scores_in_shared_memory() {
        let tokens = || Tensor::zeros([96, 64, 64], DType::F32);
        let attention = compiled(&(tokens(), tokens(), tokens()), causal_attention);
        assert_eq!((attention.kernels, attention.arena_bytes()), (1, 0), "{}", attention.loops);
    }
}

#[test]
fn winograds_transform_of_bytes_is_exact_at_their_extremes() {
    for (dtype, image, filters) in [
        (DType::U8, &[1, 49, 15, 14][..], &[40, 49, 3, 3][..]),
        (DType::I8, &[2, 65, 131], &[70, 65, 3]),
        (DType::I8, &[1, 33, 6, 7, 6], &[24, 33, 3, 3, 3]),
    ] {
        let extremes = |seed, shape: &[usize], dtype| (normal(seed, shape) * 1000).cast(dtype);
        let inputs = (extremes(0, image, dtype), extremes(1, filters, DType::U8));
        let convolve =
            |(x, w): &(Tensor, Tensor)| x.cast(DType::I32).conv(&w.cast(DType::I32), &ConvOptions::new().padding(1));
        let filters = inputs.1.contiguous().unwrap();
        let captured = |x: &Tensor| convolve(&(x.clone(), filters.clone()));
        let expected = Settings::new().device(Device::Reference).scope(|| elements(&convolve(&inputs)));
        assert!(elements(&jit(captured).call(&inputs.0).unwrap()) == expected, "{image:?}");
        assert!(compiled(&inputs.0, captured).loops.contains("winograd"), "{image:?}");
    }
}

#[test]
fn the_filters_of_a_depthwise_convolution_are_turned_once() {
    let (mixer, filters) =
        (normal(1, [48, 16, 1, 1]).contiguous().unwrap(), normal(2, [48, 1, 3, 3]).contiguous().unwrap());
    let block = checked(normal(0, [1, 16, 19, 17]), |x| {
        x.conv(&mixer, &ConvOptions::new()).conv(&filters, &ConvOptions::new().groups(48)).sum([2, 3])
    });
    let once = block.loops.split_once("once beforehand").map_or("", |(_, once)| once);
    assert!(once.contains("f32(3, 3, 48)"), "{}", block.loops);
}

#[test]
fn a_captured_matrix_is_packed_once_for_single_rows_even_in_a_loop() {
    let matrix = (normal(1, [301, 301]) / 17).contiguous().unwrap();
    let single = checked(normal(0, [301]), |x| x.matmul(&matrix));
    assert!(single.kernels == 1 && !single.loops.contains("partial fold"), "{}", single.loops);
    let repeated = checked(normal(0, [301]), |x| for_loop(0..9, x, |_, x| x.matmul(&matrix).tanh()));
    assert!(!repeated.loops.contains("packing") && !repeated.loops.contains("partial fold"), "{}", repeated.loops);
}

#[test]
fn captured_filters_of_half_precision_are_transformed_once() {
    let kernels = |dtype| {
        let filters = normal(1, [64, 64, 3, 3]).cast(dtype).contiguous().unwrap();
        compiled(&normal(0, [1, 64, 14, 14]), |x| x.conv(&filters, &ConvOptions::new().padding(1))).kernels
    };
    assert!(kernels(DType::F16) <= kernels(DType::F32) + 1);
}
