//! Random numbers. The expected values are those of JAX 0.10, from `jax.random.key(42)`.

use einloom::prelude::*;

use crate::checks::*;
use crate::misuse::panics;

fn check_draw<T: Into<f64> + Copy>(draw: impl Fn(&Key) -> Tensor, expected: &[T]) {
    check(Key::new(42), draw, expected);
}

#[test]
fn keys_are_those_of_jax() {
    assert_close(Key::new((1 << 40) + 5).words(), &[256, 5]);
    let split = [1832780943u32, 270669613, 64467757, 2916123636, 2465931498, 255383827];
    check_draw(|key| Tensor::stack(key.split::<3>().leaves(), 0), &split);
    check_draw(|key| key.fold_in(7).words().clone(), &[2547012911u32, 1371500959]);
}

#[test]
fn bits_are_those_of_jax() {
    let words = [2098992034u32, 2919706841, 2646866425, 2409546199, 1935504149, 2516274904];
    check_draw(|key| key.bits([2, 3], DType::U32), &words);
    check_draw(|key| key.bits([3], DType::U8), &[162, 217, 249]);
    let long = vec![7871734211187709741u64, 276886910877598708];
    on_each_device(|| assert_eq!(Key::new(42).bits([2], DType::U64).to_vec(), Ok(long.clone())));
}

#[test]
fn uniforms_are_those_of_jax_to_the_bit() {
    on_each_device(|| {
        let uniform = |dtype| elements(&Key::new(42).uniform([2], dtype));
        assert_eq!(uniform(DType::F64), [0.4267275666499091, 0.015010069515314584]);
        assert_eq!(uniform(DType::F32), [0.48870956897735596, 0.6797971725463867]);
        assert_eq!(uniform(DType::F16), [0.076171875, 0.1904296875]);
        assert_eq!(uniform(DType::BF16), [0.6328125, 0.84375]);
    });
}

#[test]
fn normals_are_those_of_jax_but_for_rounding() {
    check_draw(|key| key.normal([4], DType::F32), &[-0.028304616, 0.46713185, 0.29570296, 0.15354592]);
    check_draw(|key| key.normal([2], DType::F64), &[-0.18471174528191162, -2.169824560397754]);
}

#[test]
fn permutations_are_those_of_jax() {
    check_draw(|key| key.permutation(10), &[7, 4, 2, 5, 3, 6, 8, 9, 0, 1]);
    on_each_device(|| assert_close(&Key::new(42).permutation(2000).slice(0, ..6), &[1474, 815, 539, 874, 1693, 84]));
}

#[test]
fn a_jitted_sampler_draws_afresh_for_each_key() {
    let sample = |key: &Key| key.uniform([3], DType::F32);
    let (jitted, mut draws) = (jit(sample), Vec::new());
    for key in Key::new(1).split_into(5) {
        let draw = elements(&jitted.call(&key).unwrap());
        assert!(draw == elements(&sample(&key)) && !draws.contains(&draw));
        draws.push(draw);
    }
}

#[test]
fn draws_stay_inside_their_bounds() {
    let key = Key::new(3);
    for dtype in [DType::BF16, DType::F16, DType::F32, DType::F64] {
        let draws = elements(&key.truncated_normal([4000], dtype, -0.5, 0.25));
        assert!(draws.iter().all(|&draw| -0.5 < draw && draw < 0.25), "{dtype}");
        assert!(elements(&key.gumbel([4000], dtype)).iter().all(|draw| draw.is_finite()), "{dtype}");
    }
    let bytes = key.integers::<i8>([4000], ..);
    assert_close(&Tensor::stack(&[bytes.min(..), bytes.max(..)], 0), &[-128, 127]);
    assert_close(&key.bernoulli([4000, 2], Tensor::from([0., 1.])).sum(0), &[0, 4000]);
}

#[test]
fn classes_are_drawn_as_often_as_their_softmax_says() {
    let logits = floats([0.5, 0., 0.3, 0.2]).log().broadcast_to([10_000, 4]);
    let counts = elements(&Tensor::zeros([4], DType::I32).at(Key::new(0).categorical(&logits, -1)).add(1));
    // Four standard deviations are at most 200.
    let close = counts.iter().zip([5000., 0., 3000., 2000.]).all(|(count, mean)| (count - mean).abs() < 200.);
    assert!(close && counts[1] == 0., "{counts:?}");
}

#[test]
fn misuse_names_the_draw() {
    let key = Key::new(0);
    panics("integers: the range 3..=2 is empty", || key.integers([1], 3..3));
    panics("bernoulli: a parameter of (3) does not broadcast to (2)", || key.bernoulli([2], counting([3])));
    panics("categorical: axis 0 of (0) has no class", || key.categorical(&counting([0]), 0));
    panics("fold_in: f64() is not an integer scalar", || key.fold_in(0.5));
    panics("random: words of (2, 2) are a stack of keys", || key.split_stacked(2).uniform([1], DType::F32));
}
