//! Rust's operators, on tensors, references to them and scalars.

use std::ops;

use einloom_core::Kind;
use einloom_graph::{Binary, Op, Unary};

use super::promotion::sealed::{Sealed, Value};
use super::promotion::{Operand, unify};
use crate::Tensor;

macro_rules! operators {
    ($($trait:ident $method:ident $assign_trait:ident $assign:ident $function:expr;)*) => {$(
        operators!(@one [T: Operand] Tensor, T, $trait $method $function);
        operators!(@one [T: Operand] &Tensor, T, $trait $method $function);
        // With one type of each kind on the left, a literal's type can be inferred.
        operators!(@one [] f64, Tensor, $trait $method $function);
        operators!(@one [] f64, &Tensor, $trait $method $function);
        operators!(@one [] i64, Tensor, $trait $method $function);
        operators!(@one [] i64, &Tensor, $trait $method $function);

        impl<T: Operand> ops::$assign_trait<T> for Tensor {
            #[track_caller]
            fn $assign(&mut self, other: T) {
                self.overwrite(ops::$trait::$method(&*self, other));
            }
        }
    )*};
    (@one [$($parameters:tt)*] $left:ty, $right:ty, $trait:ident $method:ident $function:expr) => {
        impl<$($parameters)*> ops::$trait<$right> for $left {
            type Output = Tensor;

            #[track_caller]
            fn $method(self, other: $right) -> Tensor {
                operate(stringify!($method), $function, self.value(), other.value())
            }
        }
    };
}

operators! {
    Add add AddAssign add_assign Binary::Add;
    Sub sub SubAssign sub_assign Binary::Sub;
    Mul mul MulAssign mul_assign Binary::Mul;
    Div div DivAssign div_assign Binary::Div;
    Rem rem RemAssign rem_assign Binary::Rem;
    BitAnd bitand BitAndAssign bitand_assign Binary::And;
    BitOr bitor BitOrAssign bitor_assign Binary::Or;
    BitXor bitxor BitXorAssign bitxor_assign Binary::Xor;
    Shl shl ShlAssign shl_assign Binary::ShiftLeft;
    Shr shr ShrAssign shr_assign Binary::ShiftRightArithmetic;
}

/// As in Rust, `>>` fills with the sign only where there is one.
#[track_caller]
fn operate(name: &str, function: Binary, left: Value, right: Value) -> Tensor {
    let [left, right] = unify(name, left, right);
    let logical = function == Binary::ShiftRightArithmetic && left.dtype().kind() == Kind::Unsigned;
    left.apply(name, Op::Binary(if logical { Binary::ShiftRightLogical } else { function }), &[&right])
}

macro_rules! unary_operators {
    ($($trait:ident $method:ident for $tensor:ty;)*) => {$(
        impl ops::$trait for $tensor {
            type Output = Tensor;

            #[track_caller]
            fn $method(self) -> Tensor {
                self.apply(stringify!($method), Op::Unary(Unary::$trait), &[])
            }
        }
    )*};
}

unary_operators! {
    Neg neg for Tensor;
    Neg neg for &Tensor;
    Not not for Tensor;
    Not not for &Tensor;
}
