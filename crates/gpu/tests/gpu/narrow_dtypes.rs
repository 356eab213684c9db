//! Narrow dtypes reach a shader as bytes, and must come out with the interpreter's bits.

use einloom_core::{Array, DType};
use einloom_graph::{Binary, Builder, Op, interpret};
use einloom_runtime::Accelerator;

use crate::latitude::{is_loose, least_normal};
use crate::refitted::plain;

#[test]
fn every_byte_widens_and_squares_as_interpreted() {
    for &dtype in DType::ALL.iter().filter(|dtype| dtype.is_narrow()) {
        let mut arguments = [Array::from_slice([256], &Vec::from_iter(0..=u8::MAX)).unwrap().relabelled(dtype)];
        let mut builder = Builder::new();
        let x = builder.input(arguments[0].ty().clone());
        let square = builder.apply(Op::Binary(Binary::Mul), &[x, x]).unwrap();
        let widened = [x, square].map(|value| builder.apply(Op::Convert(DType::F32), &[value]).unwrap());
        let program = builder.finish(&widened);

        let expected = interpret(&program, &arguments).unwrap();
        let found = plain().compile(&program, &[], None).unwrap().run(&mut arguments, 1).unwrap();
        let sizes = Vec::from_iter(expected[0].elements().map(|x| x.to_f64().abs()));
        for ((found, expected), power) in found.iter().zip(&expected).zip([1, 2]) {
            for (byte, (x, y)) in found.elements().zip(expected.elements()).enumerate() {
                let may_vanish = is_loose() && sizes[byte] > 0.0 && sizes[byte].powi(power) < least_normal(DType::F32);
                assert!(
                    x == y || x.to_f64().is_nan() && y.to_f64().is_nan() || may_vanish,
                    "{dtype} {byte}: {x:?}, not {y:?}"
                );
            }
        }
    }
}
