//! Training in `f16` with a scaled loss.

use einloom::optim::{LossScale, Sgd};
use einloom::prelude::*;

use crate::checks::*;

type State = (LossScale, Sgd, Tensor);

/// A step on a loss whose gradient is `slope`.
fn step((scale, sgd, weight): &mut State, slope: &Tensor) -> Tensor {
    let gradient = grad(|weight: &Tensor| scale.scaled(&(weight.cast(DType::F32) * slope)))(weight);
    scale.update(sgd, weight, &gradient)
}

fn start(scale: LossScale, rate: f64) -> State {
    let weight = Tensor::zeros([], DType::F16);
    (scale, Sgd::new(&weight, rate), weight)
}

#[test]
fn a_gradient_that_f16_cannot_hold_still_moves_the_weight() {
    let slope = Tensor::scalar(2f32.powi(-30));
    for (factor, moved) in [(1.0, 0.0), (65536.0, -1.0)] {
        let mut state = start(LossScale::new().starting_at(factor), 2f64.powi(30));
        step(&mut state, &slope);
        assert_close(&state.2, &[moved]);
    }
}

#[test]
fn an_overflow_skips_the_step_and_halves_the_factor_and_good_steps_double_it() {
    let (mut state, step) = (start(LossScale::new().growing_after(2), 1.0), jit_mut(step));
    let history = [
        (1.0, false, 32768.0, 0.0),
        (1.0, true, 32768.0, -1.0),
        (NAN, false, 16384.0, -1.0),
        (1.0, true, 16384.0, -2.0),
        (1.0, true, 32768.0, -3.0),
        (1.0, true, 32768.0, -4.0),
    ];
    for (slope, is_taken, factor, weight) in history {
        assert_eq!(step.call(&mut state, &Tensor::scalar(slope)).unwrap().item(), Ok(is_taken));
        assert_close(&Tensor::stack([state.0.factor(), &state.2], 0), &[factor, weight]);
    }
    assert_eq!(state.1.steps().item(), Ok(4));
}
