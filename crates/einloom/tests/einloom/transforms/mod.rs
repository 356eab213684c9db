//! The transforms, one by one and within each other.

mod composition;
mod control;
mod jacobians;
mod mapping;
mod programs;
mod rules;

use einloom::prelude::*;

fn scalar(value: f64) -> Tensor {
    Tensor::scalar(value)
}
