//! Ops that make arrays, or rearrange their elements.

use einloom::{DType, Over, PadMode, Shape, Tensor};

use super::elementwise::Operand;
use super::ops;
use super::types::alike;
use crate::failure::{Class, Outcome};
use crate::parameter::{Integers, Several, choices};
use crate::wording::in_python;

choices! {
    PadMode {
        "edge" => PadMode::Edge,
        "reflect" => PadMode::Reflect,
        "symmetric" => PadMode::Symmetric,
        "wrap" => PadMode::Wrap,
    }
}

ops! {
    reshape(x: Tensor, shape: Several<isize>) => x.reshape(inferring(&shape.0)?);
    permute_dims(x: Tensor, axes: Vec<isize>) => x.permute(&axes);
    matrix_transpose(x: Tensor) => x.t();
    moveaxis(x: Tensor, source: Several<isize>, destination: Several<isize>) => {
        x.moveaxis(&source.0[..], &destination.0[..])
    };
    expand_dims(x: Tensor, axis: Several<isize>) => Class::Index.on_misuse(|| x.unsqueeze(&axis.0[..]))?;
    squeeze(x: Tensor, axis: Several<isize>) => x.squeeze(&axis.0[..]);
    broadcast_to(x: Tensor, shape: Shape) => x.broadcast_to(shape);
    broadcast_shapes(shapes: Vec<Shape>) => {
        let shape = shapes.iter().try_fold(Shape::scalar(), |all, shape| all.broadcast(shape));
        Vec::from_iter(shape.map_err(|cause| Class::Value.saying(in_python(&cause.to_string())))?.iter().map(|&extent| extent as i128))
    };
    flip(x: Tensor, axis: Over) => x.flip(axis);
    roll(x: Tensor, shift: Several<isize>, axis: Several<isize>) => x.roll(&shift.0[..], &axis.0[..]);
    tile(x: Tensor, repetitions: Several<usize>) => x.tile(&repetitions.0);
    repeat(x: Tensor, repeats: usize, axis: isize) => x.repeat(repeats, axis);
    repeat_each(x: Tensor, repeats: Integers, axis: isize) => {
        x.repeat_each(&repeats.0, axis).map_err(|error| match error.kind() {
            einloom::ErrorKind::Type => Class::Value.quoting(&error),
            _ => error.into(),
        })?
    };
    concat(arrays: Vec<Operand>, axis: isize) => Tensor::concatenate(&alike(&arrays)?, axis);
    stack(arrays: Vec<Operand>, axis: isize) => Tensor::stack(&alike(&arrays)?, axis);
    pad(x: Tensor, widths: Vec<(usize, usize)>, value: Operand) => {
        x.pad(&widths, value.0.to_holder(x.dtype()).map_err(|failure| failure.about("pad: `constant_values`"))?)
    };
    pad_with(x: Tensor, widths: Vec<(usize, usize)>, mode: PadMode) => x.pad_with(&widths, mode);
    [tril = Tensor::tril, triu = Tensor::triu] as f (x: Tensor, k: isize) => f(&x, k);

    zeros(shape: Shape, dtype: DType) => Tensor::zeros(shape, dtype);
    eye(n_rows: usize, n_cols: usize, k: isize, dtype: DType) => Tensor::eye_offset(n_rows, n_cols, k, dtype);
    arange(length: usize, dtype: DType) => Tensor::arange(length, dtype);
    linspace(start: f64, stop: f64, num: usize, endpoint: bool) => match endpoint {
        true => Tensor::linspace(start..=stop, num, DType::F64),
        false => Tensor::linspace(start..stop, num, DType::F64),
    };
}

fn inferring(extents: &[isize]) -> Outcome<Shape> {
    let extent = |&extent: &isize| match extent {
        -1 => Ok(Tensor::INFER),
        _ => extent.try_into().map_err(|_| Class::Value.saying(format_args!("reshape: an extent is {extent}"))),
    };
    extents.iter().map(extent).collect()
}
