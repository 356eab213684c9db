//! Division that rounds up.

/// What [`cdiv`] takes: integers, and tensors of them.
pub trait CeilingDivision<Divisor = Self> {
    /// The quotient's type.
    type Output;

    /// The quotient, rounded up.
    fn cdiv(self, divisor: Divisor) -> Self::Output;
}

/// `floor((a + b - 1) / b)` for a positive `b`, without overflow.
///
/// ```
/// # use einloom_core::cdiv;
/// assert_eq!((cdiv(7, 2), cdiv(-7, 2)), (4, -3));
/// ```
///
/// # Panics
/// If `b` is a Rust integer that is not positive.
#[track_caller]
pub fn cdiv<A: CeilingDivision<B>, B>(a: A, b: B) -> A::Output {
    a.cdiv(b)
}

macro_rules! integers {
    ($($integer:ty)*) => {$(
        impl CeilingDivision for $integer {
            type Output = $integer;

            #[track_caller]
            fn cdiv(self, divisor: $integer) -> $integer {
                assert!(divisor > 0, "cdiv: the divisor must be positive, not {divisor}");
                self / divisor + <$integer>::from(self % divisor > 0)
            }
        }
    )*};
}

integers!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);
