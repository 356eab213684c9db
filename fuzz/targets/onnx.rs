//! Any bytes give a model or an error, and so does tracing that model on small inputs.
#![no_main]

use einloom::{DType, Key, Shape, Tensor, catch_misuse};
use einloom_onnx::{Extent, Model, Port};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(model) = Model::from_bytes(input) else { return };
    let extent = |extent: &Extent| if let Extent::Fixed(extent) = extent { *extent.min(&64) } else { 2 };
    let zeros = |port: &Port| {
        Tensor::zeros(Shape::from_iter(port.shape.iter().flatten().map(extent)), port.dtype.unwrap_or(DType::F32))
    };
    drop(catch_misuse(|| model.call(&Vec::from_iter(model.inputs().iter().map(zeros)), &Key::new(0))));
});
