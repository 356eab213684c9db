//! The Rust numbers that ops take: elements, and also `usize` and `isize`, which no array holds.

use std::borrow::Cow;
use std::ops::{Bound, Range, RangeBounds, RangeFrom, RangeInclusive, RangeTo, RangeToInclusive};

use crate::{DType, Element, Scalar};

/// An [`Element`], a `usize` or an `isize`. The last two have no dtype of their own, and count as indices do: as
/// `i32`, or past its range as a 64-bit integer.
pub trait Number: Copy + sealed::Sealed {
    /// Whether it is a `usize` or an `isize`.
    #[doc(hidden)]
    const IS_SIZE: bool = false;

    /// The same value, with its dtype.
    #[doc(hidden)]
    fn to_scalar(self) -> Scalar;

    /// The dtype that these numbers have together, and their bytes in it.
    #[doc(hidden)]
    fn to_bytes(numbers: &[Self]) -> (DType, Cow<'_, [u8]>);
}

/// An integer of up to 64 bits, for a bound, an offset or a count. No value of any of them wraps around.
pub trait Integer: Number {
    /// The same value.
    #[doc(hidden)]
    fn to_wide(self) -> i128;

    /// The least value and the greatest.
    #[doc(hidden)]
    fn extremes() -> [i128; 2];

    /// The dtype that these values of this type have together.
    #[doc(hidden)]
    fn dtype_for(values: &[i128]) -> DType;

    /// The nearest `isize`, which lies as surely outside every axis as a value past its range does.
    #[doc(hidden)]
    fn to_offset(self) -> isize {
        self.to_wide().clamp(isize::MIN as i128, isize::MAX as i128) as isize
    }
}

/// A range of positions whose bounds have the type `I`: `..`, or any of Rust's other ranges.
///
/// With [`RangeBounds`] in its place, nothing would tell the type of the bounds that `..` lacks.
pub trait Positions<I>: RangeBounds<I> {}

impl<R: RangeBounds<isize>> Positions<isize> for R {}

mod sealed {
    pub trait Sealed {}
}

impl<T: Element> sealed::Sealed for T {}

impl<T: Element> Number for T {
    fn to_scalar(self) -> Scalar {
        Scalar::new(self)
    }

    fn to_bytes(numbers: &[T]) -> (DType, Cow<'_, [u8]>) {
        (T::DTYPE, bytemuck::cast_slice(numbers).into())
    }
}

impl<T: Element + Into<i128>> Integer for T {
    fn to_wide(self) -> i128 {
        self.into()
    }

    fn extremes() -> [i128; 2] {
        [Scalar::lowest(T::DTYPE), Scalar::highest(T::DTYPE)].map(Scalar::to_integer)
    }

    fn dtype_for(_: &[i128]) -> DType {
        T::DTYPE
    }
}

macro_rules! sizes {
    ($($size:ty),*) => {$(
        impl sealed::Sealed for $size {}

        impl Number for $size {
            const IS_SIZE: bool = true;

            fn to_scalar(self) -> Scalar {
                Scalar::from_integer(index_dtype(&[self.to_wide()]), self.to_wide())
            }

            fn to_bytes(numbers: &[Self]) -> (DType, Cow<'_, [u8]>) {
                index_bytes(&Vec::from_iter(numbers.iter().map(|number| number.to_wide())))
            }
        }

        impl Integer for $size {
            fn to_wide(self) -> i128 {
                self as i128
            }

            fn extremes() -> [i128; 2] {
                [<$size>::MIN, <$size>::MAX].map(Integer::to_wide)
            }

            fn dtype_for(values: &[i128]) -> DType {
                index_dtype(values)
            }
        }
    )*};
}

sizes!(usize, isize);

macro_rules! positions {
    ($($bound:ty),*) => {$(
        impl Positions<$bound> for Range<$bound> {}
        impl Positions<$bound> for RangeFrom<$bound> {}
        impl Positions<$bound> for RangeTo<$bound> {}
        impl Positions<$bound> for RangeInclusive<$bound> {}
        impl Positions<$bound> for RangeToInclusive<$bound> {}
        impl Positions<$bound> for (Bound<$bound>, Bound<$bound>) {}
    )*};
}

positions!(i32, i64, u32, u64, usize);

/// The first of `i32`, `i64` and `u64` that holds all of `values`.
fn index_dtype(values: &[i128]) -> DType {
    let holds = |&dtype: &DType| values.iter().all(|&value| Scalar::from_integer(dtype, value).to_integer() == value);
    [DType::I32, DType::I64].into_iter().find(holds).unwrap_or(DType::U64)
}

fn index_bytes(values: &[i128]) -> (DType, Cow<'static, [u8]>) {
    let dtype = index_dtype(values);
    let mut bytes = vec![0; values.len() * dtype.size()];
    for (cell, &value) in bytes.chunks_exact_mut(dtype.size()).zip(values) {
        Scalar::from_integer(dtype, value).write_to(cell);
    }
    (dtype, bytes.into())
}
