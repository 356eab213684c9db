//! Activations: as ops, and as a value that a layer can be given.

use crate::Tensor;

/// The nonlinearity of a [`FeedForward`](super::FeedForward) layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activation {
    /// [`Tensor::relu`].
    Relu,
    /// [`Tensor::gelu`].
    Gelu,
    /// [`Tensor::gelu_tanh`].
    GeluTanh,
    /// [`Tensor::silu`].
    Silu,
    /// `x * sigmoid(1.702 x)`, the approximation of GELU that CLIP has.
    GeluSigmoid,
}

impl Activation {
    /// This function of each element.
    #[track_caller]
    pub fn forward(self, x: &Tensor) -> Tensor {
        match self {
            Activation::Relu => x.relu(),
            Activation::Gelu => x.gelu(),
            Activation::GeluTanh => x.gelu_tanh(),
            Activation::Silu => x.silu(),
            Activation::GeluSigmoid => x * (x * 1.702).sigmoid(),
        }
    }
}

/// More activations. They take bools and integers as `f32`.
impl Tensor {
    /// `x` where it is positive, and `slope * x` elsewhere.
    #[track_caller]
    pub fn leaky_relu(&self, slope: f64) -> Tensor {
        let x = self.inexact();
        x.gt(x.literal(0.0)).select(&x, &x * slope)
    }

    /// `x` where it is positive, and `alpha * (e^x - 1)` elsewhere.
    #[track_caller]
    pub fn elu(&self, alpha: f64) -> Tensor {
        let (x, dtype) = self.widened();
        let positive = x.gt(x.literal(0.0));
        // The discarded side must not overflow, or its gradient would be zero times infinity.
        positive.select(&x, positive.select(x.literal(0.0), &x).expm1() * alpha).cast(dtype)
    }

    /// `log(1 + e^x)`, without overflow.
    #[track_caller]
    pub fn softplus(&self) -> Tensor {
        self.logaddexp(self.literal(0.0))
    }

    /// `log(sigmoid(x))`, without underflow.
    #[track_caller]
    pub fn log_sigmoid(&self) -> Tensor {
        -(-self.inexact()).softplus()
    }

    /// `x * tanh(softplus(x))`.
    #[track_caller]
    pub fn mish(&self) -> Tensor {
        let (x, dtype) = self.widened();
        (&x * x.softplus().tanh()).cast(dtype)
    }

    /// The line from 0 at -3 to 1 at 3, and flat outside, from those points on.
    #[track_caller]
    pub fn hard_sigmoid(&self) -> Tensor {
        let (x, dtype) = self.widened();
        let rise = (&x + x.literal(3.0)).relu() / x.literal(6.0);
        x.ge(x.literal(3.0)).select(x.literal(1.0), rise).cast(dtype)
    }

    /// `x * hard_sigmoid(x)`.
    #[track_caller]
    pub fn hard_swish(&self) -> Tensor {
        let (x, dtype) = self.widened();
        (&x * x.hard_sigmoid()).cast(dtype)
    }
}
