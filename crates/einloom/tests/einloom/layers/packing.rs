//! Weights packed for inference, with extents that fill no panel and no block.

use std::collections::BTreeMap;

use einloom::nn::*;
use einloom::prelude::*;
use einloom::settings::Settings;
use einloom::{Device, Frozen, Stage, io};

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

/// Inputs that rounding leaves as they are, since they have one magnitude or none.
fn whole_steps(shape: &[usize]) -> Tensor {
    normal(1, shape).round().sign() / 8
}

/// Requires that a layer gives the products and the gradients of its widened weight.
fn assert_as_widened(layer: &Linear, x: &Tensor) {
    let both = |layer: &Linear| {
        let gradient = grad(|x: &Tensor| layer.forward(x).sin().sum(..));
        jit(|x: &Tensor| [layer.forward(x), gradient(x)]).call(x).unwrap()
    };
    let plain = Linear::from_weights(layer.weight().contiguous().unwrap(), None);
    for (ours, expected) in both(layer).iter().zip(&both(&plain)) {
        assert!(ours.has_same_shape(expected) && largest(&(ours - expected)) < 1e-5 * largest(expected));
    }
}

#[test]
fn a_packed_layer_computes_with_its_widened_weight_and_passes_gradients_to_its_input() {
    // With columns of one size, four bits scale none of them, and so leave whole steps whole.
    let weight = Tensor::stack(Vec::from_iter((0..90).map(|row| normal(0, [45]).abs().roll(row, 0))), 0);
    for format in ["f32", "bf16", "f16", "int8", "int4", "fp8", "nf4", "mxfp4"] {
        let layer = packed(&(&weight * normal(2, [90, 45]).sign()).cast(DType::BF16), format);
        for shape in [&[45][..], &[1, 3, 45], &[2, 5, 45], &[41, 45]] {
            assert_as_widened(&layer, &whole_steps(shape));
        }
        assert!(layer.forward(&normal(1, [0, 45])).has_shape([0, 90]));
        assert_eq!(summary(&layer).trained(), 0);
    }
}

#[test]
fn an_input_is_rounded_by_the_size_of_its_own_block_alone() {
    let layer = packed(&Tensor::eye(64, DType::F32), "int8");
    let x = normal(1, [5, 2, 32]) * floats([1.0, 1e6]).unsqueeze(1);
    let errors = (layer.forward(&x.flatten(1)).reshape([5, 2, 32]) - &x).abs() / x.abs().max(keep(-1));
    assert!(largest(&errors) <= 1.0 / 124.0, "{errors}");
}

#[test]
fn a_packed_layer_is_mapped_and_exported_as_it_runs() {
    let (layer, x) = (packed(&normal(0, [20, 40]), "int8"), whole_steps(&[3, 2, 40]));
    let expected = layer.forward(&x);
    assert_eq!(elements(&vmap(|x: &Tensor| layer.forward(x))(&x)), elements(&expected));
    let text = jit(|x: &Tensor| layer.forward(x)).to_stablehlo(&x).unwrap();
    let exported = einloom::stablehlo::Function::parse(&text).unwrap().call(&[x]).unwrap();
    assert!(largest(&(&exported[0] - &expected)) < 1e-5 * largest(&expected));
}

#[test]
fn a_quantized_matrix_is_packed_without_loss() {
    let draw = |seed, shape: [usize; 2], count: i32| {
        ((normal(seed, shape).abs() * 1e3).cast(DType::I32) % count).cast(DType::U8)
    };
    let each = |factor: &Tensor| {
        factor.cast(DType::F32).unsqueeze(2).broadcast_to([19, factor.size(1), 128 / factor.size(1)]).flatten(1)
    };
    for (bits, zero, runs) in [(2, 0, 8), (3, 4, 8), (4, 0, 4), (5, 16, 4), (6, 32, 8), (8, 128, 2)] {
        let (integers, fine) = (draw(0, [19, 128], 1 << bits), draw(1, [19, runs], 64));
        let (coarse, offsets) = ((normal(2, [19, 1]) / 4096).cast(DType::F16), draw(3, [19, 4], 64));
        let matrix =
            Quantized::new(&integers, bits, zero).scaled(&fine).scaled(&coarse).offset(&offsets).offset(&coarse);
        let scaled = (integers.cast(DType::F32) - i32::from(zero)) * (each(&fine) * each(&coarse));
        let expected = scaled + each(&offsets) * each(&coarse);
        let layer = Linear::from_quantized(&matrix, None).unwrap();
        assert_eq!(elements(&layer.weight()), elements(&expected));
        assert_eq!(
            elements(&Embedding::from_quantized(&matrix).unwrap().forward(&Tensor::scalar(17))),
            elements(&expected.index(17))
        );
        [1, 9].into_iter().for_each(|rows| assert_as_widened(&layer, &whole_steps(&[rows, 128])));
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
fn a_scale_may_be_a_float_of_eight_bits() {
    let scales = floats([0.5, -2.0]).cast(DType::F8E4M3FN).unsqueeze(0);
    let matrix = Quantized::new(&Tensor::full([1, 64], 11_u8), 4, 8).scaled(&scales);
    let product = Linear::from_quantized(&matrix, None).unwrap().forward(&Tensor::ones([64], DType::F32));
    assert!((elements(&product)[0] + 144.0).abs() < 1e-4, "{product}");
}

#[test]
fn one_call_packs_each_layer_of_a_tree_as_it_would_be_packed_alone() {
    #[derive(Clone, Tree)]
    struct Model {
        words: Frozen<Embedding>,
        layers: Vec<(LayerNorm, Option<Box<Linear>>)>,
    }

    let (words, linear) = (Embedding::new(&Key::new(0), 9, 32), Linear::new(&Key::new(1), 32, 5));
    let model =
        |words, linear| Model { words: Frozen::new(words), layers: vec![(LayerNorm::new(32), Some(Box::new(linear)))] };
    let format = WeightFormat::Int4;
    let expected = model(words.packed(format).unwrap(), linear.packed(format).unwrap());
    let contents = |model: &Model| Vec::from_iter(model.leaves().into_iter().map(elements));
    assert_eq!(contents(&pack(&model(words, linear), format).unwrap()), contents(&expected));
}

#[test]
fn a_packed_layer_loads_where_panels_have_another_width() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("layer.safetensors");
    for (format, _) in FORMATS {
        let pack =
            |seed, rows, device| Settings::new().device(device).scope(|| packed(&normal(seed, [rows, 45]), format));
        for [from, to] in [[Device::Reference, Device::Cpu], [Device::Cpu, Device::Reference]] {
            let (saved, mut loaded) = (pack(0, 70, from), pack(1, 70, to));
            io::save(&path, &saved).unwrap();
            io::load(&path, &mut loaded).unwrap();
            assert_eq!(elements(&loaded.weight()), elements(&saved.weight()));
            assert!(io::load(&path, &mut pack(1, 128, to)).is_err());
        }
    }
}

#[test]
fn a_packed_layer_of_version_1_loads() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("layer.safetensors");
    for (format, bits) in [("int8", 8), ("int4", 4)] {
        let (words, fields) = ((normal(0, [3, 2, bits, 16]) * 1e9).cast(DType::I32), 32 / bits);
        let shifts = Tensor::arange(fields, DType::I32).unsqueeze(1) * bits as i32;
        let places = (Tensor::scalar(1) << &shifts).cast(DType::F32).t().broadcast_to([64 / fields, fields]).flatten(0);
        let gains = if bits == 4 { normal(1, [45]).abs() } else { Tensor::ones([45], DType::F32) };
        let (scales, columns) = (normal(2, [3, 2, 16]).cast(DType::BF16), gains / places.narrow(0, 0, 45));
        // As that version widened them.
        let masked = (words.unsqueeze(-2) & (Tensor::scalar((1 << bits) - 1) << &shifts)).cast(DType::F32);
        let zeros = ((Tensor::scalar(1 << (bits - 1)) << &shifts) & i32::MAX).cast(DType::F32);
        let panels = ((masked - zeros) * scales.cast(DType::F32).reshape([3, 2, 1, 1, 16])).reshape([3, 64, 16]);
        let expected = panels.t().reshape([48, 64]).index(ix![..7, ..45]) * &columns;

        let parts = [("values", words), ("scales.blocks", scales), ("scales.columns", columns)];
        io::save(&path, &BTreeMap::from(parts.map(|(name, part)| (format!("weight.{name}"), part)))).unwrap();
        let mut layer = packed(&normal(3, [7, 45]), format);
        io::load(&path, &mut layer).unwrap();
        assert_eq!(elements(&layer.weight()), elements(&expected));
        if bits == 8 {
            let mut table = Embedding::from_weights(normal(3, [7, 45]) + 9).packed(WeightFormat::Int8).unwrap();
            io::load(&path, &mut table).unwrap();
            assert_eq!(elements(&table.weight()), elements(&expected));
        }
    }
}

#[test]
fn a_huge_input_to_a_column_that_hardly_varies_spoils_no_logits() {
    let is_level = Tensor::arange(64, DType::I32).eq(5);
    let (weight, x) = (normal(0, [200, 64]), is_level.select(1000.0, normal(1, [3, 64])));
    let table = Embedding::from_weights(is_level.select(&weight / 200 + 2, &weight));
    let errors = table.packed(WeightFormat::Int8).unwrap().logits(&x) - table.logits(&x);
    // Logits vary by about 9, and plain rounding would move them by as much.
    assert!(largest(&errors) < 0.5, "{errors}");
}

#[test]
fn the_widened_weight_is_never_stored_whole() {
    for (format, _) in FORMATS {
        let layer = packed(&normal(0, [2048, 512]), format);
        for rows in [1, 3, 16, 128] {
            let describe = || jit(|x: &Tensor| layer.forward(x)).describe(&normal(1, [rows, 512]), Stage::Loops);
            // Dozens of cores may be better off sharing a weight as small as this one.
            let plan = Settings::new().threads(2).scope(describe).unwrap();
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
    assert_eq!(
        "q4".parse::<WeightFormat>().unwrap_err().to_string(),
        "`q4` is not one of f32, bf16, f16, int8, int4, fp8, nf4 and mxfp4"
    );
}
