//! Fourier transforms, in double precision, one axis at a time.

use einloom_core::{Array, ArrayType, Axes, Complex64, DType, Shape};
use rustfft::{FftDirection, FftPlannerScalar};

use crate::Fft;
use crate::interpreter::elements::{convert, dense, dense_mut, zeros};
use crate::interpreter::{Allocated, views};

pub(crate) fn fft(x: &Array, kind: Fft, lengths: &Shape, ty: &ArrayType) -> Allocated {
    if ty.shape.contains(&0) {
        return zeros(ty);
    }
    let (rank, last) = (ty.shape.rank(), ty.shape.rank() - 1);
    let mut planner = FftPlannerScalar::new();
    let mut along = |data: &Array, axis: usize, direction: FftDirection| -> Allocated {
        let len = data.shape()[axis];
        let mut lines = views::swap(data, axis, last);
        let points = dense_mut::<Complex64>(&mut lines)?;
        planner.plan_fft(len, direction).process(points);
        if direction == FftDirection::Inverse {
            points.iter_mut().for_each(|point| *point /= len as f64);
        }
        Ok(views::swap(&lines, axis, last))
    };
    let mut data = convert(x, DType::C128)?;
    let mut outer = rank - lengths.rank()..last;
    if let Fft::Forward | Fft::Real = kind {
        // A real transform keeps only the first half of the last axis.
        let (start, step) = (Axes::from_elem(0, rank), Axes::from_elem(1, rank));
        data = views::slice(&along(&data, last, FftDirection::Forward)?, &start, &step, &ty.shape);
        data = outer.try_fold(data, |data, axis| along(&data, axis, FftDirection::Forward))?;
    } else {
        data = outer.try_fold(data, |data, axis| along(&data, axis, FftDirection::Inverse))?;
        if kind == Fft::InverseReal {
            data = whole_spectrum(&data.to_contiguous()?, &ty.shape)?;
        }
        data = along(&data, last, FftDirection::Inverse)?;
    }
    convert(&data, ty.dtype)
}

/// Completes the last axis of a real signal's spectrum by its symmetry.
fn whole_spectrum(half: &Array, shape: &Shape) -> Allocated {
    let (len, known) = (shape[shape.rank() - 1], half.shape()[shape.rank() - 1]);
    let mut whole = zeros(&half.ty().with_shape(shape))?;
    let lines = dense_mut::<Complex64>(&mut whole)?.chunks_exact_mut(len);
    for (line, given) in lines.zip(dense::<Complex64>(half)?.chunks_exact(known)) {
        line[..known].copy_from_slice(given);
        (known..len).for_each(|frequency| line[frequency] = given[len - frequency].conj());
    }
    Ok(whole)
}
