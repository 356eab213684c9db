//! Element types, and the Rust types that stand for them.

use std::fmt;

use half::{bf16, f16};
use num_complex::{Complex32, Complex64};

/// The family of a [`DType`], whatever its width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// `true` or `false`.
    Bool,
    /// Two's-complement integers.
    Signed,
    /// Unsigned integers.
    Unsigned,
    /// Real floating-point numbers.
    Float,
    /// Pairs of floating-point numbers, the real part first.
    Complex,
}

/// A Rust type that an array can hold.
pub trait Element: Copy + PartialEq + fmt::Debug + Send + Sync + sealed::Sealed {
    /// The dtype of an array of this type.
    const DTYPE: DType;
}

mod sealed {
    pub trait Sealed: bytemuck::NoUninit + bytemuck::CheckedBitPattern {}
}

macro_rules! dtypes {
    ($($variant:ident: $rust:ty, $kind:ident, $name:literal, $mlir:literal;)*) => {
        /// The type of an array's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("Elements of Rust's `", stringify!($rust), "`.")] $variant,)*
        }

        impl DType {
            /// Every dtype.
            pub const ALL: &[DType] = &[$(DType::$variant),*];

            /// The size of one element, in bytes.
            pub const fn size(self) -> usize {
                match self { $(DType::$variant => size_of::<$rust>(),)* }
            }

            /// The family that this dtype belongs to.
            pub const fn kind(self) -> Kind {
                match self { $(DType::$variant => Kind::$kind,)* }
            }

            /// The short name, such as `f32` or `c64`.
            pub const fn name(self) -> &'static str {
                match self { $(DType::$variant => $name,)* }
            }

            /// The name in MLIR text, such as `ui8` or `complex<f32>`.
            pub const fn mlir_name(self) -> &'static str {
                match self { $(DType::$variant => $mlir,)* }
            }
        }

        $(
            impl sealed::Sealed for $rust {}
            impl Element for $rust {
                const DTYPE: DType = DType::$variant;
            }
        )*
    };
}

dtypes! {
    Bool: bool, Bool, "bool", "i1";
    I8: i8, Signed, "i8", "i8";
    I16: i16, Signed, "i16", "i16";
    I32: i32, Signed, "i32", "i32";
    I64: i64, Signed, "i64", "i64";
    U8: u8, Unsigned, "u8", "ui8";
    U16: u16, Unsigned, "u16", "ui16";
    U32: u32, Unsigned, "u32", "ui32";
    U64: u64, Unsigned, "u64", "ui64";
    F16: f16, Float, "f16", "f16";
    BF16: bf16, Float, "bf16", "bf16";
    F32: f32, Float, "f32", "f32";
    F64: f64, Float, "f64", "f64";
    C64: Complex32, Complex, "c64", "complex<f32>";
    C128: Complex64, Complex, "c128", "complex<f64>";
}

impl DType {
    /// The dtype of the Rust type `T`.
    pub const fn of<T: Element>() -> DType {
        T::DTYPE
    }

    /// The dtype with this MLIR name.
    pub fn from_mlir_name(name: &str) -> Option<DType> {
        DType::ALL.iter().copied().find(|dtype| dtype.mlir_name() == name)
    }

    /// Whether this is a signed or unsigned integer type.
    pub const fn is_integer(self) -> bool {
        matches!(self.kind(), Kind::Signed | Kind::Unsigned)
    }

    /// Whether this is a real floating-point type.
    pub const fn is_float(self) -> bool {
        matches!(self.kind(), Kind::Float)
    }

    /// Whether this is a complex type.
    pub const fn is_complex(self) -> bool {
        matches!(self.kind(), Kind::Complex)
    }

    /// The dtype of a complex number's parts; any other dtype is its own.
    pub const fn real(self) -> DType {
        match self {
            DType::C64 => DType::F32,
            DType::C128 => DType::F64,
            other => other,
        }
    }

    /// The complex dtype whose parts have this dtype, if there is one.
    pub const fn complex(self) -> Option<DType> {
        match self {
            DType::F32 => Some(DType::C64),
            DType::F64 => Some(DType::C128),
            _ => None,
        }
    }

    /// The dtype in which sums and products of this one are accumulated: `f32` for the 16-bit floats.
    pub const fn accumulator(self) -> DType {
        match self {
            DType::F16 | DType::BF16 => DType::F32,
            other => other,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
