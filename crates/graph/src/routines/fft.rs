//! Fourier transforms, one axis at a time. Each line is transformed in double precision.

use bytemuck::Pod;
use einloom_core::{Array, ArrayType, Complex32, Complex64, DType, Element, Shape};
use einloom_fourier::{self as fourier, Transform};

use crate::Fft;
use crate::interpreter::Allocated;
use crate::interpreter::elements::{dense, dense_mut, scratch, zeros};

/// How many neighbouring lines of an outer axis move together, so that whole cache lines are used.
const BUNDLE: usize = 8;

pub(crate) fn fft(x: &Array, kind: Fft, lengths: &Shape, ty: &ArrayType) -> Allocated {
    match ty.dtype.real() {
        _ if ty.shape.contains(&0) => zeros(ty),
        DType::F32 => transform::<f32, Complex32>(x.to_contiguous()?, kind, lengths),
        _ => transform::<f64, Complex64>(x.to_contiguous()?, kind, lengths),
    }
}

fn transform<R: Point<Wide = f64>, C: Point<Wide = Complex64>>(x: Array, kind: Fft, lengths: &[usize]) -> Allocated {
    let last = x.shape().rank() - 1;
    let (len, mut outer) = (lengths[lengths.len() - 1], last + 1 - lengths.len()..last);
    let forward = |x: Array, axis: usize| {
        let len = x.shape()[axis];
        along::<C, C>(&x, axis, len, 1.0, fourier::forward(len))
    };
    let inverse = |x: Array, axis: usize| {
        let len = x.shape()[axis];
        along::<C, C>(&x, axis, len, 1.0 / len as f64, fourier::inverse(len))
    };
    match kind {
        Fft::Forward => outer.try_fold(forward(x, last)?, forward),
        Fft::Inverse => outer.try_fold(inverse(x, last)?, inverse),
        Fft::Real => outer.try_fold(along::<R, C>(&x, last, len / 2 + 1, 1.0, fourier::real(len))?, forward),
        Fft::InverseReal => {
            along::<C, R>(&outer.try_fold(x, inverse)?, last, len, 1.0 / len as f64, fourier::inverse_real(len))
        }
    }
}

/// Transforms each line along an axis of a contiguous array into one of `len` points, and scales it.
fn along<A: Point, B: Point>(
    x: &Array,
    axis: usize,
    len: usize,
    scale: f64,
    mut transform: Transform<A::Wide, B::Wide>,
) -> Allocated {
    let (mut extents, given) = (x.shape().to_vec(), x.shape()[axis]);
    extents[axis] = len;
    let stride: usize = extents[axis + 1..].iter().product();
    let mut result = zeros(&ArrayType::new(B::DTYPE, extents))?;
    let mut lines = scratch(A::Wide::default(), given * stride.min(BUNDLE))?;
    let mut images = scratch(B::Wide::default(), len * stride.min(BUNDLE))?;
    let targets = dense_mut::<B>(&mut result)?.chunks_exact_mut(len * stride);
    for (source, target) in dense::<A>(x)?.chunks_exact(given * stride).zip(targets) {
        if stride == 1 {
            lines.iter_mut().zip(source).for_each(|(wide, point)| *wide = point.widen());
            transform(&mut lines, &mut images);
            target.iter_mut().zip(&images).for_each(|(point, &wide)| *point = B::narrow(wide, scale));
            continue;
        }
        for start in (0..stride).step_by(BUNDLE) {
            let bundle = start..stride.min(start + BUNDLE);
            for (i, row) in source.chunks_exact(stride).enumerate() {
                row[bundle.clone()]
                    .iter()
                    .enumerate()
                    .for_each(|(line, point)| lines[line * given + i] = point.widen());
            }
            let pairs = lines.chunks_exact_mut(given).zip(images.chunks_exact_mut(len));
            pairs.take(bundle.len()).for_each(|(line, image)| transform(line, image));
            for (i, row) in target.chunks_exact_mut(stride).enumerate() {
                let points = row[bundle.clone()].iter_mut().enumerate();
                points.for_each(|(line, point)| *point = B::narrow(images[line * len + i], scale));
            }
        }
    }
    Ok(result)
}

/// An element of a signal or a spectrum, and its counterpart in double precision.
trait Point: Element + Pod {
    type Wide: Copy + Default;

    fn widen(self) -> Self::Wide;
    fn narrow(wide: Self::Wide, scale: f64) -> Self;
}

macro_rules! points {
    ($($real:ty, $complex:ty;)*) => {$(
        impl Point for $real {
            type Wide = f64;

            fn widen(self) -> f64 {
                self.into()
            }

            fn narrow(wide: f64, scale: f64) -> Self {
                (wide * scale) as $real
            }
        }

        impl Point for $complex {
            type Wide = Complex64;

            fn widen(self) -> Complex64 {
                Complex64::new(self.re.widen(), self.im.widen())
            }

            fn narrow(wide: Complex64, scale: f64) -> Self {
                Self::new(Point::narrow(wide.re, scale), Point::narrow(wide.im, scale))
            }
        }
    )*};
}

points! { f32, Complex32; f64, Complex64; }
