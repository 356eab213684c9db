//! Complex numbers and their parts.

use einloom_graph::{Binary, Op, Unary};

use super::promotion::{Operand, unify};
use crate::Tensor;
use crate::error::CallerLine;

/// Complex numbers. A real tensor counts as having imaginary parts of zero.
impl Tensor {
    /// `real + i imag`: `c128` from `f64` parts, and otherwise `c64`.
    #[track_caller]
    pub fn complex(real: impl Operand, imag: impl Operand) -> Tensor {
        let [real, imag] = unify("complex", real.value(), imag.value()).map(|part| part.widened().0);
        real.apply("complex", Op::Binary(Binary::Complex), &[&imag])
    }

    /// The real parts.
    #[track_caller]
    pub fn real(&self) -> Tensor {
        if self.dtype().is_complex() { self.apply("real", Op::Unary(Unary::Real), &[]) } else { self.clone() }
    }

    /// The imaginary parts.
    #[track_caller]
    pub fn imag(&self) -> Tensor {
        if self.dtype().is_complex() { self.apply("imag", Op::Unary(Unary::Imag), &[]) } else { self.zeros_like() }
    }

    /// The complex conjugates.
    #[track_caller]
    pub fn conj(&self) -> Tensor {
        if self.dtype().is_complex() { Tensor::complex(self.real(), -self.imag()) } else { self.clone() }
    }

    /// Applies a real function to a real tensor, or to both parts of a complex one.
    #[track_caller]
    pub(crate) fn map_parts(&self, function: impl Fn(&Tensor) -> Tensor) -> Tensor {
        let _line = CallerLine::hold();
        if self.dtype().is_complex() {
            Tensor::complex(function(&self.real()), function(&self.imag()))
        } else {
            function(self)
        }
    }
}
