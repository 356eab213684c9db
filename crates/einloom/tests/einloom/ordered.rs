//! With `Precision::Ordered`, a row has the same bits in any batch.

use einloom::Precision;
use einloom::nn::{AttentionOptions, RmsNorm, WeightFormat, attention};
use einloom::prelude::*;
use einloom::settings::Settings;

use crate::checks::*;

fn ordered(function: &dyn Fn(&Tensor) -> Tensor, x: &Tensor) -> Tensor {
    Settings::new().precision(Precision::Ordered).scope(|| jit(function).call(x)).unwrap()
}

#[test]
fn a_row_has_the_same_bits_beside_any_others() {
    let (x, layer) = (normal(0, [70, 2500]), Linear::new(&Key::new(1), 2500, 24));
    let (narrow, keys) = (layer.packed(WeightFormat::Int8).unwrap(), normal(2, [300, 50]));
    let functions: [&dyn Fn(&Tensor) -> Tensor; 6] = [
        &|x| layer.forward(x),
        &|x| narrow.forward(&RmsNorm::new(2500).forward(x)),
        &|x| x.matmul(&layer.weight().index(0)),
        &|x| LayerNorm::new(24).forward(&layer.forward(x)).softmax(-1),
        &|x| x.reshape([x.size(0), 50, 50]).t().square().sum([1, 2]),
        &|x| attention(&x.narrow(1, 0, 50), &keys, &keys, &AttentionOptions::new()),
    ];
    for (number, function) in functions.into_iter().enumerate() {
        let (all, plain) = (ordered(function, &x), function(&x));
        assert!(elements(&(&all - &plain).abs().max(..))[0] < 1e-2 * elements(&plain.abs().max(..))[0], "{number}");
        for rows in [1, 2, 5, 33] {
            let some = x.narrow(0, 7, rows).contiguous().unwrap();
            assert_eq!(
                elements(&ordered(function, &some)),
                elements(&all.narrow(0, 7, rows)),
                "{number} on {rows} rows"
            );
        }
    }
}
