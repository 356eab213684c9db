//! Weights packed for inference, with extents that fill no panel and no block.

use einloom::Stage;
use einloom::nn::*;
use einloom::prelude::*;

use crate::checks::*;

/// Each format, and the most by which it may change a weight, as a share of the largest in its block.
const FORMATS: [(&str, f64); 4] = [("f32", 0.0), ("bf16", 1.0 / 256.0), ("int8", 1.0 / 100.0), ("int4", 1.0 / 4.0)];

fn packed(weight: &Tensor, format: &str) -> Linear {
    Linear::from_weights(weight.clone(), None).packed(format.parse().unwrap()).unwrap()
}

fn largest(x: &Tensor) -> f64 {
    elements(&x.abs().max(..))[0]
}

#[test]
fn each_block_keeps_its_own_precision() {
    let sizes = floats([1e-20, 1.0, 0.0, 1e20]);
    let weight = normal(0, [37, 4, 32]) * sizes.unsqueeze(1);
    for (format, share) in FORMATS {
        let widened = packed(&weight.reshape([37, 128]), format).weight().reshape([37, 4, 32]);
        let within = (widened - &weight).abs().max(-1).le(weight.abs().max(-1) * share);
        assert!(within.all(..).item::<bool>().unwrap(), "{format}");
    }
}

#[test]
fn four_bits_keep_a_column_of_small_weights() {
    let weight = normal(0, [64, 32]) * Tensor::arange(32, DType::I32).eq(5).select(0.05, 1.0);
    let error = (packed(&weight, "int4").weight() - &weight).index(ix![.., 5]);
    assert!(largest(&error) < 0.03, "{error}");
}

#[test]
fn integers_that_fit_are_kept_exactly() {
    for (format, levels) in [("int8", 256), ("int4", 16)] {
        let count = Tensor::arange(32, DType::I32);
        let weight = ((&count + count.unsqueeze(1)) % 32 * 7 % levels - levels / 2).cast(DType::F32);
        assert_eq!(elements(&packed(&weight, format).weight()), elements(&weight));
    }
}

#[test]
fn a_packed_layer_computes_with_its_widened_weight_and_passes_gradients_to_its_input() {
    for (format, _) in FORMATS {
        let layer = packed(&normal(0, [70, 45]).cast(DType::BF16), format);
        let plain = Linear::from_weights(layer.weight().contiguous().unwrap(), None);
        for x in [normal(1, [45]), normal(1, [1, 3, 45]), normal(1, [2, 5, 45]), normal(1, [41, 45])] {
            let both = |layer: &Linear| {
                let gradient = grad(|x: &Tensor| layer.forward(x).sin().sum(..));
                jit(|x: &Tensor| [layer.forward(x), gradient(x)]).call(&x).unwrap()
            };
            for (ours, expected) in both(&layer).iter().zip(&both(&plain)) {
                assert!(ours.has_same_shape(expected) && largest(&(ours - expected)) < 1e-5 * largest(expected));
            }
        }
        assert!(layer.forward(&normal(1, [0, 45])).has_shape([0, 70]));
        assert_eq!(summary(&layer).trained(), 0);
    }
}

#[test]
fn a_packed_embedding_finds_the_rows_that_a_plain_one_does() {
    let ids = Tensor::from([[0i64, 31, 32, 69], [-1, -70, 68, -33]]);
    for (format, _) in FORMATS {
        let layer = Embedding::from_weights(normal(0, [70, 45])).packed(format.parse().unwrap()).unwrap();
        assert_eq!([layer.count(), layer.features()], [70, 45]);
        for ids in [ids.clone(), Tensor::scalar(33)] {
            assert_eq!(elements(&layer.forward(&ids)), elements(&layer.weight().take(&ids, 0)));
        }
    }
}

#[test]
fn the_widened_weight_is_never_stored_whole() {
    for (format, _) in FORMATS {
        let layer = packed(&normal(0, [2048, 512]), format);
        for rows in [1, 3, 16, 128] {
            let describe = || jit(|x: &Tensor| layer.forward(x)).describe(&normal(1, [rows, 512]), Stage::Loops);
            // Dozens of cores may be better off sharing a weight as small as this one.
            let plan = einloom::settings::Settings::new().threads(2).scope(describe).unwrap();
            let sizes = plan.split(' ').collect::<Vec<_>>();
            let sizes = sizes.windows(2).filter(|pair| pair[1].starts_with("bytes"));
            let bytes: usize = sizes.map(|pair| pair[0].parse::<usize>().unwrap()).sum();
            // A quarter of the widened weight, and the result, which a schedule may store transposed first.
            assert!(bytes <= (1 << 20) + 4 * rows * 2048, "{format} on {rows} rows: {plan}");
        }
    }
}

#[test]
fn an_unknown_format_is_refused_with_the_choices() {
    assert_eq!("INT4".parse::<WeightFormat>().unwrap().to_string(), "int4");
    assert_eq!("q4".parse::<WeightFormat>().unwrap_err().to_string(), "`q4` is not one of f32, bf16, int8 and int4");
}
