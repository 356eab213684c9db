//! An activation that a node names in an attribute.

use einloom::Tensor;

use crate::fault::refuse;
use crate::ops::activations::{hard_sigmoid, softsign, thresholded};

pub(in crate::ops) struct Activation(Box<dyn Fn(&Tensor) -> Tensor>);

impl Activation {
    /// It draws from `alphas` and `betas` only what it has a use for, and has defaults for when they run out.
    pub fn named(name: &str, alphas: &mut dyn Iterator<Item = f64>, betas: &mut dyn Iterator<Item = f64>) -> Self {
        let mut alpha = |default| alphas.next().unwrap_or(default);
        let mut beta = |default| betas.next().unwrap_or(default);
        let with = |alpha, beta, function: fn(&Tensor, f64, f64) -> Tensor| {
            Activation(Box::new(move |x| function(x, alpha, beta)))
        };
        match name.to_ascii_lowercase().as_str() {
            "relu" => Activation(Box::new(Tensor::relu)),
            "tanh" => Activation(Box::new(Tensor::tanh)),
            "sigmoid" => Activation(Box::new(Tensor::sigmoid)),
            "softsign" => Activation(Box::new(softsign)),
            "softplus" => Activation(Box::new(Tensor::softplus)),
            "hardswish" => Activation(Box::new(Tensor::hard_swish)),
            "elu" => with(alpha(1.0), 0.0, |x, alpha, _| x.elu(alpha)),
            "leakyrelu" => with(alpha(0.01), 0.0, |x, slope, _| x.leaky_relu(slope)),
            "thresholdedrelu" => with(alpha(1.0), 0.0, |x, threshold, _| thresholded(x, threshold)),
            "hardsigmoid" => with(alpha(0.2), beta(0.5), hard_sigmoid),
            "affine" => with(alpha(1.0), beta(0.0), |x, slope, offset| x * slope + offset),
            "scaledtanh" => with(alpha(1.0), beta(1.0), |x, height, slope| (x * slope).tanh() * height),
            "clip" => with(alpha(f64::NEG_INFINITY), beta(f64::INFINITY), |x, low, high| x.clamp(low, high)),
            _ => refuse!("the activation {name:?} is not supported"),
        }
    }

    pub fn of(&self, x: &Tensor) -> Tensor {
        self.0(x)
    }
}
