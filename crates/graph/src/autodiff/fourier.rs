//! The transposes of Fourier transforms.

use einloom_core::{ArrayType, DType, Shape};

use crate::expression::{Expr, Operand};
use crate::{Comparison, Fft, Op};

/// The cotangent of a transform's operand. A transpose conjugates nothing, and the Fourier matrix is symmetric.
pub(super) fn transpose<'e>(kind: Fft, lengths: &Shape, dy: Expr<'e>) -> Expr<'e> {
    let transform = |x: Expr<'e>, kind| x.apply(Op::Fft { kind, lengths: lengths.clone() }, &[]);
    match kind {
        Fft::Forward | Fft::Inverse => transform(dy, kind),
        Fft::Real => transform(dy.conj().map_parts(|part| part / weights(part, lengths)), Fft::InverseReal),
        Fft::InverseReal => transform(dy, Fft::Real).conj().map_parts(|part| part * weights(part, lengths)),
    }
}

/// What each frequency of a half spectrum counts for in the inverse: twice as much if its mirror image is left out.
fn weights<'e>(half: Expr<'e>, lengths: &Shape) -> Expr<'e> {
    let (shape, points) = (half.shape(), lengths.numel() as f64);
    let frequency = half.emitter.apply(Op::Iota { axis: shape.rank() - 1, ty: ArrayType::new(DType::I64, shape) }, &[]);
    let mirrored = lengths[lengths.rank() - 1].div_ceil(2) as f64;
    let has_image = frequency.is(Comparison::Gt, 0.0) & frequency.is(Comparison::Lt, mirrored);
    has_image.select((2.0 / points).like(half), 1.0 / points)
}
