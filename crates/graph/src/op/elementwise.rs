//! The functions that apply to each element, and the dtypes that they take.

use einloom_core::{DType, Kind, Scalar};

const FLOATS: &[Kind] = &[Kind::Float];
const INEXACT: &[Kind] = &[Kind::Float, Kind::Complex];
const INTEGERS: &[Kind] = &[Kind::Signed, Kind::Unsigned];
const BITS: &[Kind] = &[Kind::Bool, Kind::Signed, Kind::Unsigned];
const REALS: &[Kind] = &[Kind::Signed, Kind::Unsigned, Kind::Float];
const NUMBERS: &[Kind] = &[Kind::Signed, Kind::Unsigned, Kind::Float, Kind::Complex];
const ANY: &[Kind] = &[Kind::Bool, Kind::Signed, Kind::Unsigned, Kind::Float, Kind::Complex];

macro_rules! functions {
    ($(#[$meta:meta])* $enum:ident { $($variant:ident $name:literal $kinds:ident $doc:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $enum {
            $(#[doc = $doc] $variant,)*
        }

        impl $enum {
            /// Every one of them.
            pub const ALL: &[$enum] = &[$($enum::$variant),*];

            /// The name in messages and printed programs.
            pub const fn name(self) -> &'static str {
                match self { $($enum::$variant => $name,)* }
            }

            fn takes(self, dtype: DType) -> bool {
                match self { $($enum::$variant => $kinds,)* }.contains(&dtype.kind())
            }
        }
    };
}

functions! {
    /// A function of one element.
    #[non_exhaustive]
    Unary {
        Neg "neg" NUMBERS "`-x`; integers wrap.",
        Abs "abs" NUMBERS "The magnitude, which is real; integers wrap.",
        Sign "sign" NUMBERS "`x / |x|`, but zeros and NaN stay as they are.",
        Floor "floor" FLOATS "Rounds down.",
        Ceil "ceil" FLOATS "Rounds up.",
        RoundEven "round_even" FLOATS "Rounds to the nearest integer, halves to the even one.",
        RoundAway "round_away" FLOATS "Rounds to the nearest integer, halves away from zero.",
        Sqrt "sqrt" INEXACT "The square root.",
        Rsqrt "rsqrt" INEXACT "`1 / sqrt(x)`.",
        Cbrt "cbrt" INEXACT "The cube root.",
        Exp "exp" INEXACT "`e^x`.",
        Expm1 "expm1" INEXACT "`e^x - 1`, accurate near zero.",
        Log "log" INEXACT "The natural logarithm.",
        Log1p "log1p" INEXACT "`log(1 + x)`, accurate near zero.",
        Logistic "logistic" INEXACT "`1 / (1 + e^-x)`.",
        Sin "sin" INEXACT "The sine.",
        Cos "cos" INEXACT "The cosine.",
        Tan "tan" INEXACT "The tangent.",
        Asin "asin" INEXACT "The inverse sine.",
        Acos "acos" INEXACT "The inverse cosine.",
        Atan "atan" INEXACT "The inverse tangent.",
        Sinh "sinh" INEXACT "The hyperbolic sine.",
        Cosh "cosh" INEXACT "The hyperbolic cosine.",
        Tanh "tanh" INEXACT "The hyperbolic tangent.",
        Asinh "asinh" INEXACT "The inverse hyperbolic sine.",
        Acosh "acosh" INEXACT "The inverse hyperbolic cosine.",
        Atanh "atanh" INEXACT "The inverse hyperbolic tangent.",
        Erf "erf" FLOATS "The error function.",
        Erfc "erfc" FLOATS "`1 - erf(x)`, accurate in the tail.",
        ErfInv "erf_inv" FLOATS "The inverse of the error function.",
        Lgamma "lgamma" FLOATS "`log |Γ(x)|`.",
        Digamma "digamma" FLOATS "The derivative of `lgamma`.",
        BesselI1e "bessel_i1e" FLOATS "`e^-|x| I₁(x)`, the scaled modified Bessel function of order one.",
        Not "not" BITS "Flips every bit.",
        Popcount "popcount" INTEGERS "The number of one bits.",
        LeadingZeros "leading_zeros" INTEGERS "The number of zero bits above the highest one.",
        Real "real" INEXACT "The real part.",
        Imag "imag" INEXACT "The imaginary part: zero for a real number.",
    }
}

functions! {
    /// A function of two elements of one dtype. Integers wrap, and nothing traps.
    #[non_exhaustive]
    Binary {
        Add "add" ANY "`x + y`; `or` for bools.",
        Sub "sub" NUMBERS "`x - y`.",
        Mul "mul" ANY "`x * y`; `and` for bools.",
        Div "div" NUMBERS "`x / y`. Integers truncate, and division by zero sets every bit.",
        Rem "rem" REALS "The remainder, with the sign of `x`. An integer's remainder by zero is itself.",
        Pow "pow" NUMBERS "`x^y`. An integer to a negative power is zero, unless it is 1 or -1.",
        Max "max" ANY "The greater, or NaN if either is. Which of `0.0` and `-0.0` it gives is not fixed.",
        Min "min" ANY "The lesser, or NaN if either is. Which of `0.0` and `-0.0` it gives is not fixed.",
        Atan2 "atan2" INEXACT "The angle of the point whose ordinate is the first operand.",
        And "and" BITS "Bitwise and.",
        Or "or" BITS "Bitwise or.",
        Xor "xor" BITS "Bitwise exclusive or.",
        ShiftLeft "shift_left" INTEGERS "`x << y`, with `y` read as unsigned: zero from the width on.",
        ShiftRightArithmetic "shift_right_arithmetic" INTEGERS "`x >> y`, filling with the top bit; `y` is unsigned.",
        ShiftRightLogical "shift_right_logical" INTEGERS "`x >> y`, filling with zeros; `y` is unsigned.",
        NextAfter "next_after" FLOATS "The neighbour of `x` in the direction of `y`.",
        Zeta "zeta" FLOATS "Hurwitz's zeta function `ζ(x, y)`.",
        Polygamma "polygamma" FLOATS "The `x`-th derivative of `digamma`, at `y`.",
        Complex "complex" FLOATS "`x + iy`, from `f32` or `f64` parts.",
    }
}

functions! {
    /// A relation between two elements of one dtype.
    Comparison {
        Eq "eq" ANY "`x == y`.",
        Ne "ne" ANY "`x != y`.",
        Lt "lt" ANY "`x < y`.",
        Le "le" ANY "`x <= y`.",
        Gt "gt" ANY "`x > y`.",
        Ge "ge" ANY "`x >= y`.",
    }
}

impl Unary {
    /// The result's dtype, or `None` if the function does not take `dtype`.
    pub fn result(self, dtype: DType) -> Option<DType> {
        let real = matches!(self, Unary::Abs | Unary::Real | Unary::Imag);
        self.takes(dtype).then_some(if real { dtype.real() } else { dtype })
    }
}

impl Binary {
    /// The result's dtype, or `None` if the function does not take `dtype`.
    pub fn result(self, dtype: DType) -> Option<DType> {
        if self == Binary::Complex { dtype.complex() } else { self.takes(dtype).then_some(dtype) }
    }

    /// The element that leaves every other as it is, for the functions that may fold in any order.
    #[doc(hidden)]
    pub fn neutral(self, dtype: DType) -> Option<Scalar> {
        match self {
            Binary::Add | Binary::Or | Binary::Xor => Some(Scalar::zero(dtype)),
            Binary::Mul => Some(Scalar::one(dtype)),
            Binary::And => Some(Scalar::from_bits(dtype, u128::MAX)),
            Binary::Max => Some(Scalar::lowest(dtype)),
            Binary::Min => Some(Scalar::highest(dtype)),
            _ => None,
        }
    }
}

impl Comparison {
    /// The result's dtype, or `None` if elements of `dtype` cannot be compared.
    pub fn result(self, dtype: DType) -> Option<DType> {
        self.takes(dtype).then_some(DType::Bool)
    }
}
