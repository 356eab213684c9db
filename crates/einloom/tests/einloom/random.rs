//! Random numbers. The expected values are those of JAX 0.10, from `jax.random.key(42)`.

use einloom::prelude::*;

use crate::checks::*;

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
