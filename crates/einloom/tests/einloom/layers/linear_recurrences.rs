//! The chunked recurrences, against the same ones taken a step at a time.

use einloom::nn::{gated_delta_rule, gated_linear_attention, rwkv7, selective_scan};
use einloom::prelude::*;

use super::fixture::assert_near;
use crate::checks::*;
use crate::finite_differences::{Dice, Draw, check_derivatives};
use crate::misuse::panics;

/// From the operands, of which the initial state is the last, to the outputs and the last state.
type Recurrence = fn(&[Tensor]) -> (Tensor, Tensor);

const ATTENTION: Recurrence = |x| gated_linear_attention(&x[0], &x[1], &x[2], &x[3], Some(&x[4]));
const SCAN: Recurrence = |x| selective_scan(&x[0], &x[1], &x[2], &x[3], &x[4], Some(&x[5]));

const DELTA: Recurrence = |x| gated_delta_rule(&x[0], &x[1], &x[2], &x[3], &x[5], Some(&x[4]));
const RWKV: Recurrence = |x| rwkv7(&x[0], &x[1], &x[2], &x[3], [&x[5], &x[6]], Some(&x[4]));

const STEPWISE_DELTA: Recurrence = |x| {
    let steps = [0, 1, 2, 3, 5].map(|at| x[at].moveaxis(-2, 0).unsqueeze(-1));
    let (state, outputs) = scan(&x[4], &steps, |state, [q, k, v, g, beta]| {
        let state = g.exp() * state;
        let state = &state + k * beta * (v.t() - (k * &state).sum(keep(-2)));
        (state.clone(), (q * state).sum(-2))
    });
    (outputs.moveaxis(0, -2), state)
};

const STEPWISE_RWKV: Recurrence = |x| {
    let steps = [0, 1, 2, 3, 5, 6].map(|at| x[at].moveaxis(-2, 0).unsqueeze(-1));
    let (state, outputs) = scan(&x[4], &steps, |state, [r, k, v, g, a, b]| {
        let state = g.exp() * state + b * (a * state).sum(keep(-2)) + k * v.t();
        (state.clone(), (r * state).sum(-2))
    });
    (outputs.moveaxis(0, -2), state)
};

const STEPWISE_ATTENTION: Recurrence = |x| {
    let steps = x[..4].to_vec().map(|sequence| sequence.moveaxis(-2, 0).unsqueeze(-1));
    let (state, outputs) = scan(&x[4], &steps, |state, step| {
        let state = step[3].exp() * state + &step[1] * step[2].t();
        (state.clone(), (&step[0] * state).sum(-2))
    });
    (outputs.moveaxis(0, -2), state)
};

const STEPWISE_SCAN: Recurrence = |x| {
    let steps = [0, 1, 3, 4].map(|at| x[at].moveaxis(-2, 0).unsqueeze(-1));
    let (state, outputs) = scan(&x[5], &steps, |state, [input, delta, write, read]| {
        let state = (delta * x[2].t()).exp() * state + delta * write * input.t();
        (state.clone(), (read * state).sum(-2))
    });
    (outputs.moveaxis(0, -2), state)
};

/// Operands of these shapes around zero, but for the one at `negative`, and the one at `positive`.
fn operands(shapes: &[&[usize]], negative: usize, positive: Option<usize>) -> Vec<Tensor> {
    let dice = &mut Dice(7);
    let operand = |(at, shape): (usize, &&[usize])| match dice.tensor(shape) {
        x if at == negative => x * -0.1,
        x if Some(at) == positive => x,
        x => x - 0.5,
    };
    let operands = Vec::from_iter(shapes.iter().enumerate().map(operand));
    on_reference(|| operands.evaluate_all()).unwrap();
    operands
}

/// Two heads, which share their keys.
fn attention_operands(steps: usize, decays: usize) -> Vec<Tensor> {
    operands(&[&[2, steps, 3], &[steps, 3], &[2, steps, 4], &[2, steps, decays], &[2, 3, 4]], 3, None)
}

/// Asserts that `chunked` in `f32` has the results and the gradients of `stepwise` in `f64`.
fn assert_agree(chunked: Recurrence, stepwise: Recurrence, operands: &[Tensor]) {
    let results = |recurrence: Recurrence, dtype: DType| {
        let loss = |operands: &Vec<Tensor>| {
            let (outputs, state) = recurrence(operands);
            (outputs.sin().sum(..) + state.sin().sum(..), outputs, state)
        };
        let run = jit(|operands: &Vec<Tensor>| {
            let ((_, outputs, state), gradients) = value_and_grad(loss)(&operands.map(|x| x.cast(dtype)));
            (outputs, state, gradients).map(|result| result.cast(DType::F32))
        });
        run.call(&operands.to_vec()).unwrap()
    };
    let (found, wanted) = (results(chunked, DType::F32), on_reference(|| results(stepwise, DType::F64)));
    for (at, (found, wanted)) in found.leaves().into_iter().zip(wanted.leaves()).enumerate() {
        assert_near(&format!("result {at} of {operands:?}"), found, wanted);
    }
}

#[test]
fn attention_of_any_length_is_its_recurrence() {
    for (steps, decays) in [(0, 3), (1, 3), (3, 1), (16, 1), (27, 3)] {
        assert_agree(ATTENTION, STEPWISE_ATTENTION, &attention_operands(steps, decays));
    }
}

#[test]
fn the_delta_rule_and_rwkv_are_their_recurrences_whatever_the_decays() {
    for (steps, decays) in [(0, 3), (1, 1), (37, 1), (37, 3)] {
        let with = |more: &[&[usize]], positive| {
            let shapes: [&[usize]; 5] =
                [&[2, steps, 3], &[steps, 3], &[2, steps, 16], &[2, steps, decays], &[2, 3, 16]];
            let mut operands = operands(&[&shapes, more].concat(), 3, positive);
            operands[3].at_mut(ix![0, ..;7]).set(-1e6);
            operands[3].at_mut(ix![1, ..;21]).set(-INF);
            operands
        };
        assert_agree(DELTA, STEPWISE_DELTA, &with(&[&[2, steps, 1]], Some(5)));
        assert_agree(RWKV, STEPWISE_RWKV, &with(&[&[steps, 3], &[2, steps, 3]], None));
    }
}

#[test]
fn the_scans_of_both_mambas_are_their_recurrences() {
    for (channels, rates) in [(1, 3), (33, 1)] {
        let shapes: [&[usize]; 6] =
            [&[2, 70, channels], &[2, 70, 1], &[2, 1, rates], &[70, 3], &[70, 3], &[2, 3, channels]];
        assert_agree(SCAN, STEPWISE_SCAN, &operands(&shapes, 2, Some(1)));
    }
}

#[test]
fn strong_decays_neither_overflow_nor_swamp_the_weak_ones_after_them() {
    let mut operands = attention_operands(43, 3);
    operands[3].at_mut(ix![0, ..;9, 0]).set(-1e6);
    operands[3].at_mut(ix![0, .., 1]).set(-30);
    operands[3].at_mut(ix![1, ..;21]).set(-INF);
    assert_agree(ATTENTION, STEPWISE_ATTENTION, &operands);
}

#[test]
fn second_derivatives_match_finite_differences() {
    check_derivatives("attention", &mut Dice(0), attention_operands(3, 3), |operands| ATTENTION(operands).0);
}

#[test]
fn decoding_goes_on_from_the_state_of_a_prompt() {
    let x = attention_operands(6, 3).map(|x| x.cast(DType::F32));
    let run = |start, len, state: Option<&Tensor>| {
        let [q, k, v, g] = [0, 1, 2, 3].map(|at| x[at].narrow(-2, start, len));
        gated_linear_attention(&q, &k, &v, &g, state)
    };
    let (whole, (next, state)) = (run(0, 6, None), run(5, 1, Some(&run(0, 5, None).1)));
    assert_near("output", &next, &whole.0.narrow(-2, 5, 1));
    assert_near("state", &state, &whole.1);
}

#[test]
fn narrow_floats_keep_a_wide_state() {
    let (ones, zeros) = (Tensor::ones([1001, 1], DType::BF16), Tensor::zeros([1001, 1], DType::BF16));
    let (outputs, state) = gated_linear_attention(&ones, &ones, &ones, &zeros, None);
    assert_eq!((outputs.dtype(), state.item::<f32>()), (DType::BF16, Ok(1001.0)));
}

#[test]
fn an_output_is_blind_to_later_steps_even_if_they_are_not_finite() {
    let (x, zeros) = (floats([1., 2., 1., NAN]).unsqueeze(1), Tensor::zeros([4, 1], DType::F32));
    assert_close(&gated_linear_attention(&x, &x, &x, &zeros, None).0, &[1., 10., 6., NAN]);
    let (halves, wide) = (x.full_like(0.5), zeros.repeat(2, 1));
    assert_close(&gated_delta_rule(&x, &x, &x, &zeros, &halves, None).0, &[0.5, 3., 1.25, NAN]);
    let pairs = x.pad(&[(0, 1)], 0);
    assert_close(&rwkv7(&pairs, &pairs, &x, &wide, [&pairs, &pairs], None).0, &[1., 18., 19., NAN]);
}

#[test]
fn operands_that_do_not_fit_are_named() {
    let [x, y, z] = [[2, 5, 3], [2, 5, 4], [3, 5, 3]].map(counting);
    let message = "gated_linear_attention: the log decays must be (..., 5, 3 or 1), not (2, 5, 4)";
    panics(message, || gated_linear_attention(&x, &x, &y, &y, None));
    let message = "gated_linear_attention: the state must be (..., 3, 4), not (2, 5, 4)";
    panics(message, || gated_linear_attention(&x, &x, &y, &x, Some(&y)));
    let message = "gated_linear_attention: the leading axes of the values, of (3, 5, 3), do not broadcast with (2)";
    panics(message, || gated_linear_attention(&x, &x, &z, &x, None));
    panics("selective_scan: the inputs must be real floats", || selective_scan(&x.gt(0), &x, &x, &x, &x, None));
    panics("selective_scan: the deltas must be (..., 5, 1)", || selective_scan(&x, &x, &x, &x, &x, None));
}
