//! Any spec gives a tensor or an error, as an einsum and as a pattern.
//!
//! An input has three lines: the spec, the operands' shapes (`2 3,3 4`), and the given extents (`k=3 o=2`).
#![no_main]

use einloom::{DType, Einsum, Reduction, Shape, Tensor, catch_misuse};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let mut lines = input.split('\n');
    let [spec, shapes, extents] = [(); 3].map(|()| lines.next().unwrap_or_default());
    let Ok(operands) = catch_misuse(|| Vec::from_iter(shapes.split(',').map(operand))) else { return };
    let extents = Vec::from_iter(extents.split(' ').filter_map(extent));
    let einsum = extents.iter().fold(Einsum::new(spec), |einsum, &(label, extent)| einsum.extent(label, extent));
    for reduction in [Reduction::Sum, Reduction::Mean, Reduction::Max] {
        drop(einsum.clone().reduction(reduction).try_apply(&operands));
    }
    drop(catch_misuse(|| operands[0].rearrange(spec, &extents)));
    drop(catch_misuse(|| operands[0].reduce_by(spec, Reduction::Prod, &extents)));
});

fn operand(shape: &str) -> Tensor {
    Tensor::zeros(shape.split(' ').filter_map(|extent| extent.parse::<usize>().ok()).collect::<Shape>(), DType::F32)
}

fn extent(pair: &str) -> Option<(&str, usize)> {
    pair.split_once('=').and_then(|(label, extent)| Some((label, extent.parse().ok()?)))
}
