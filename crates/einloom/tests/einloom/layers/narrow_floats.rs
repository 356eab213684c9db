//! Narrow floats in blocks, as packed weights and in products.

use einloom::io;
use einloom::nn::{NarrowFormat, Narrowed, WeightFormat, narrow_matmul};
use einloom::prelude::*;

use super::fixture::assert_near;
use crate::checks::*;
use crate::misuse::panics;

const FORMATS: [(NarrowFormat, WeightFormat, f64); 3] = [
    (NarrowFormat::Fp8, WeightFormat::Fp8, 8.25),
    (NarrowFormat::Nf4, WeightFormat::Nf4, 4.5),
    (NarrowFormat::Mxfp4, WeightFormat::Mxfp4, 4.25),
];

#[test]
fn a_packed_weight_is_the_narrowed_one_in_the_stated_bits_and_survives_a_file() {
    let (weight, folder) = (normal(0, [32, 256]), tempfile::tempdir().unwrap());
    for (format, packing, bits) in FORMATS {
        let narrowed = Narrowed::new(&weight, format);
        let given = Narrowed::from_codes(narrowed.codes(), narrowed.scales(), format);
        let packed = |weight: Tensor| Linear::from_weights(weight, None).packed(packing).unwrap();
        let (layer, mut loaded, path) =
            (packed(weight.clone()), packed(weight.zeros_like()), folder.path().join("w.safetensors"));
        io::save(&path, &layer).unwrap();
        io::load(&path, &mut loaded).unwrap();
        for layer in [&layer, &loaded, &Linear::from_narrowed(&given, None).unwrap()] {
            assert_eq!(elements(&layer.weight()), elements(&narrowed.widened()));
            let bytes: usize = layer.leaves().iter().map(|leaf| leaf.ty().bytes()).sum();
            assert_eq!(8.0 * bytes as f64 / weight.numel() as f64, bits);
        }
    }
}

#[test]
fn zeros_stay_and_a_block_that_is_not_finite_spoils_only_itself() {
    for (format, ..) in FORMATS {
        let blocks = floats([0.0, INF, NAN, -4.0]).repeat(format.block(), 0);
        on_each_device(|| {
            assert_close(&Narrowed::new(&blocks, format).widened().step_by(0, format.block()), &[0.0, NAN, NAN, -4.0])
        });
    }
}

#[test]
fn two_derivatives_pass_straight_through_the_rounding() {
    let inputs = [normal(0, [3, 40]), normal(1, [40, 2])];
    let twice = |product: &dyn Fn(&[Tensor; 2]) -> Tensor, inputs: &[Tensor; 2]| {
        let slope = grad(|inputs| (product(inputs) / 8).sin().sum(..));
        [slope(inputs), grad(|inputs| slope(inputs)[0].square().sum(..))(inputs)]
    };
    for (format, ..) in FORMATS {
        let rounded =
            [Narrowed::new(&inputs[0], format).widened(), Narrowed::new(&inputs[1].t(), format).widened().t()];
        let (found, expected) =
            (twice(&|[x, y]| narrow_matmul(x, y, format), &inputs), twice(&|[x, y]| x.matmul(y), &rounded));
        found
            .leaves()
            .into_iter()
            .zip(expected.leaves())
            .for_each(|(found, expected)| assert_near("gradient", found, expected));
    }
}

#[test]
fn codes_that_do_not_fit_are_named() {
    let (codes, scales) = (Tensor::full([2, 40], 16_u8), Tensor::ones([2, 1], DType::F32));
    let message = "Narrowed: codes of (2, 40) take floats of (2, 2) for scales, not f32(2, 1)";
    panics(message, || Narrowed::from_codes(&codes, &scales, NarrowFormat::Mxfp4));
    let error = Linear::from_narrowed(&Narrowed::from_codes(&codes, &scales, NarrowFormat::Nf4), None).unwrap_err();
    assert!(error.to_string().starts_with("Narrowed: a code: 16 is outside 0..=15"), "{error}");
}
