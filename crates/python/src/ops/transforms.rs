//! Transforms of Python functions over flat lists of arrays.

use std::sync::Arc;

use einloom::Tensor;

use super::ops;
use crate::failure::Outcome;
use crate::value::{Function, Pullback};

type Flat = Vec<Tensor>;

ops! {
    value_and_grad(function: Function, primals: Flat) => einloom::value_and_grad(flat(function))(&primals);
    jvp(function: Function, primals: Flat, tangents: Flat) => einloom::jvp(flat(function), &primals, &tangents);
    vjp(function: Function, primals: Flat) => {
        let (results, pullback) = einloom::vjp(flat(function), &owned(primals)?);
        (results, Pullback(Arc::new(move |cotangents| pullback(&cotangents))))
    };
    pull_back(pullback: Pullback, cotangents: Flat) => pullback.0(cotangents);
    checkpoint(function: Function, arguments: Flat) => einloom::checkpoint(flat(function))(&arguments);
    // The function gives the results that are to be stacked, and then those that all examples share.
    vmap(function: Function, arguments: Flat) => {
        einloom::vmap_along(|example: &Flat| function.trace::<(Flat, Flat)>(example.clone()), 0, (0, None))(&arguments)
    };

    scan(step: Function, init: Flat, xs: Flat, reverse: bool) => {
        let step = |carry: &Flat, x: &Flat| step.trace::<(Flat, Flat)>((carry.clone(), x.clone()));
        if reverse { einloom::scan_reverse(&init, &xs, step) } else { einloom::scan(&init, &xs, step) }
    };
    cond(condition: Tensor, on_true: Function, on_false: Function) => {
        einloom::cond(&condition, || on_true.trace::<Flat>(Flat::new()), || on_false.trace(Flat::new()))
    };
    while_loop(condition: Function, body: Function, init: Flat) => {
        einloom::while_loop(&init, |carry| condition.trace(carry.clone()), flat(body))
    };
}

fn flat(function: Function) -> impl Fn(&Flat) -> Flat {
    move |arguments| function.trace(arguments.clone())
}

/// These tensors with copies of foreign memory, for what outlives the call.
fn owned(mut tensors: Flat) -> Outcome<Flat> {
    tensors.iter_mut().filter(|tensor| tensor.is_borrowed()).try_for_each(Tensor::unshare)?;
    Ok(tensors)
}
