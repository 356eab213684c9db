//! Checks derivatives against central differences.

use einloom::prelude::*;
use einloom::primitive::{Op, try_apply};
use einloom::settings;
pub use einloom_testing::Dice;

use crate::checks::{elements, on_each_device, on_reference};

/// Random tensors.
pub trait Draw {
    /// Values within every function's domain.
    fn tensor(&mut self, shape: &[usize]) -> Tensor;
}

impl Draw for Dice {
    fn tensor(&mut self, shape: &[usize]) -> Tensor {
        Tensor::from_slice(shape, &Vec::from_iter((0..shape.iter().product()).map(|_: usize| 0.1 + 0.8 * self.unit())))
    }
}

/// Compares derivatives along random directions, to second order, in both modes and on each device, with central
/// differences.
pub fn check_derivatives(name: &str, dice: &mut Dice, inputs: Vec<Tensor>, function: impl Fn(&[Tensor]) -> Tensor) {
    const STEP: f64 = 1e-6;
    let weights = dice.tensor(function(&inputs).shape());
    let [first, second] = [(); 2].map(|()| inputs.map(|input| dice.tensor(input.shape()).cast(input.dtype())));
    let along = |direction: &[Tensor], gradient: Vec<Tensor>| {
        gradient.iter().zip(direction).map(|(part, step)| (part * step).sum(..)).reduce(|a, b| a + b).unwrap()
    };
    // The sine gives even a linear function a second derivative.
    let value = |inputs: &Vec<Tensor>| (function(inputs) * &weights).sin().sum(..);
    let slope = |inputs: &Vec<Tensor>| along(&first, grad(value)(inputs));
    let difference = |function: &dyn Fn(&Vec<Tensor>) -> Tensor, direction: &[Tensor]| {
        let function = jit(function);
        let [above, below] = [STEP, -STEP].map(|step| {
            let shift = |(x, d): (&Tensor, &Tensor)| if x.dtype().is_float() { x + d * step } else { x.clone() };
            elements(&function.call(&inputs.iter().zip(direction).map(shift).collect::<Vec<_>>()).unwrap())[0]
        });
        (above - below) / (2.0 * STEP)
    };
    let estimates = on_reference(|| [difference(&value, &first), difference(&slope, &second)]);
    let forward_slope = |inputs: &Vec<Tensor>| jvp(value, inputs, &first).1;
    let derivatives = jit(|inputs| {
        [[slope(inputs), along(&second, grad(slope)(inputs))], <[_; 2]>::from(jvp(forward_slope, inputs, &second))]
    });
    on_each_device(|| {
        for (mode, exact) in ["reverse", "forward"].into_iter().zip(derivatives.call(&inputs).unwrap()) {
            for (order, (exact, estimate)) in (1..).zip(exact.iter().zip(estimates)) {
                let (exact, device) = (on_reference(|| elements(exact))[0], settings::device().unwrap());
                let close = (exact - estimate).abs() <= 1e-6 * (1.0 + exact.abs());
                assert!(
                    close,
                    "{name} on {device}: {mode} derivative {order} is {exact}, not {estimate}, at {inputs:?}"
                );
            }
        }
    });
}

/// The first result of a primitive.
pub fn apply(op: &Op, operands: &[Tensor]) -> Tensor {
    try_apply(op.clone(), &Vec::from_iter(operands)).unwrap().remove(0)
}
