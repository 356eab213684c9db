//! Ten steps of each optimiser, and the factors of each schedule.

use einloom::optim::{AdamW, Lion, Muon, Optimizer, RmsProp, Rule, Schedule, Sgd};
use einloom::prelude::*;

use super::row;

const RATE: f64 = 0.05;

/// A wide matrix, a tall one and a vector.
type Model = [Tensor; 3];

fn ten_steps<R: Rule>(model: &Model, optimizer: Optimizer<R>) -> Model {
    after_calls(10, model, optimizer)
}

fn after_calls<R: Rule>(calls: i32, model: &Model, optimizer: Optimizer<R>) -> Model {
    let trained = for_loop(0..calls, &(model.clone(), optimizer), |call, state| {
        let (mut model, mut optimizer) = state.clone();
        optimizer.update(&mut model, &Tree::map(&state.0, |weight| (weight + call).sin()));
        (model, optimizer)
    });
    trained.0
}

fn warm_cosine() -> Schedule {
    Schedule::warm_up(3).then(Schedule::cosine(7, 0.1))
}

table![
    row("sgd", |w| ten_steps(w, Sgd::new(w, RATE))),
    row("sgd, momentum and decay", |w| ten_steps(w, Sgd::new(w, RATE).momentum(0.9).weight_decay(0.1))),
    row("sgd, nesterov", |w| ten_steps(w, Sgd::new(w, RATE).momentum(0.8).nesterov())),
    row("adam", |w| ten_steps(w, Adam::new(w, RATE))),
    row("adam, options", |w| ten_steps(w, Adam::new(w, RATE).betas(0.0, 0.9).epsilon(0.01).weight_decay(0.1))),
    row("adamw", |w| ten_steps(w, AdamW::new(w, RATE))),
    row("adamw, masked", |w| ten_steps(w, AdamW::new(w, RATE).weight_decay(0.3).decay_where(|p| p.shape().rank() > 1))),
    row("rmsprop", |w| ten_steps(w, RmsProp::new(w, RATE / 5.0))),
    row("rmsprop, options", |w| {
        let plain = RmsProp::new(w, RATE / 5.0).smoothing(0.9).epsilon(0.01).weight_decay(0.1);
        ten_steps(w, plain.momentum(0.5).centered())
    }),
    row("lion", |w| ten_steps(w, Lion::new(w, RATE))),
    row("lion, options", |w| ten_steps(w, Lion::new(w, RATE).betas(0.5, 0.8).weight_decay(0.3))),
    row("muon", |w| ten_steps(w, Muon::new(w, RATE))),
    row("muon, options", |w| {
        let muon = Muon::new(w, RATE).weight_decay(0.0).momentum(0.8).adamw_where(|p| p.path() == "0");
        ten_steps(w, muon.adamw_betas(0.8, 0.9).adamw_epsilon(0.01))
    }),
    row("clip_norm", |w| ten_steps(w, Sgd::new(w, RATE).weight_decay(0.1).clip_norm(2.7))),
    row("clip_value", |w| ten_steps(w, Sgd::new(w, RATE).clip_value(0.5))),
    row("accumulated", |w| after_calls(
        30,
        w,
        AdamW::new(w, RATE).clip_norm(1.5).schedule(warm_cosine()).accumulate(3)
    )),
    row("step", |[t]| Schedule::step(3, 0.7).at(t)),
    row("exponential", |[t]| Schedule::step(1, 0.9).at(t)),
    row("linear", |[t]| Schedule::linear(7, 0.9, 0.2).at(t)),
    row("cosine", |[t]| Schedule::cosine(10, 0.1).at(t)),
    row("warm_up", |[t]| Schedule::warm_up(3).at(t)),
    row("warm_up then cosine", |[t]| warm_cosine().at(t)),
    row("warm_up times step", |[t]| Schedule::warm_up(3).times(Schedule::step(2, 0.5)).at(t)),
    row("restarts", |[t]| Schedule::cosine(2, 0.0).then(Schedule::cosine(4, 0.0).then(Schedule::cosine(8, 0.0))).at(t)),
];
