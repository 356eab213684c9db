//! Into double precision, in which the factorisations work, and back.

use einloom_core::{Array, DType};

use crate::interpreter::Allocated;
use crate::interpreter::elements::{convert, dense, dense_mut, zeros};

/// `c128` for a complex dtype, and `f64` for any other.
pub(super) fn double(dtype: DType) -> DType {
    if dtype.is_complex() { DType::C128 } else { DType::F64 }
}

/// A contiguous array of this dtype. The common conversions go part by part, which is far quicker than by scalars.
pub(super) fn cast(x: &Array, dtype: DType) -> Allocated {
    if x.dtype() == dtype {
        return x.to_contiguous();
    }
    let mut result = zeros(&x.ty().with_dtype(dtype))?;
    match (x.dtype(), dtype) {
        (DType::F32, DType::F64) | (DType::C64, DType::C128) => {
            let x = x.to_contiguous()?;
            dense_mut(&mut result)?.iter_mut().zip(dense::<f32>(&x)?).for_each(|(to, &from)| *to = f64::from(from));
        }
        (DType::F64, DType::F32) | (DType::C128, DType::C64) => {
            let x = x.to_contiguous()?;
            dense_mut(&mut result)?.iter_mut().zip(dense::<f64>(&x)?).for_each(|(to, &from)| *to = from as f32);
        }
        _ => return convert(x, dtype),
    }
    Ok(result)
}
