//! Transforms of Python functions over flat lists of arrays.

use std::sync::Arc;

use einloom::Tensor;

use super::elementwise::Operand;
use super::ops;
use crate::failure::Outcome;
use crate::parameter::Parameter;
use crate::value::{Function, Pullback, Value};

type Flat = Vec<Tensor>;

/// The arguments of a function, among which a Python number stays one, with all its digits.
struct Arguments {
    tensors: Flat,
    are_numbers: Vec<bool>,
}

impl Parameter for Arguments {
    fn from_value(value: &Value) -> Outcome<Arguments> {
        let exact = |Operand(value): Operand| match value.number() {
            Some(number) => Ok((value.to_dtype(number.exact_dtype())?, true)),
            None => Ok((Tensor::from_value(&value)?, false)),
        };
        let (tensors, are_numbers) = Vec::from_value(value)?.into_iter().map(exact).collect::<Outcome<_>>()?;
        Ok(Arguments { tensors, are_numbers })
    }
}

impl Arguments {
    /// From a tensor for each argument to what Python gets for it.
    fn as_values(&self) -> impl Fn(Flat) -> Vec<Value> + use<> {
        let are_numbers = self.are_numbers.clone();
        let value =
            |(tensor, &is_number): (_, &bool)| if is_number { Value::Weak(tensor) } else { Value::Array(tensor) };
        move |tensors| tensors.into_iter().zip(&are_numbers).map(value).collect()
    }

    fn passed_to(&self, function: Function) -> impl Fn(&Flat) -> Flat + use<> {
        let values = self.as_values();
        move |placeholders| function.trace(values(placeholders.clone()))
    }

    /// A tangent for each argument. Where either is a Python number, it has the argument's dtype.
    fn tangents(&self, tangents: &[Operand]) -> Outcome<Flat> {
        let tangent = |((tensor, &is_number), Operand(tangent)): ((&Tensor, &bool), &Operand)| {
            if is_number || tangent.number().is_some() {
                tangent.to_holder(tensor.dtype())
            } else {
                Tensor::from_value(tangent)
            }
        };
        self.tensors.iter().zip(&self.are_numbers).zip(tangents).map(tangent).collect()
    }
}

ops! {
    value_and_grad(function: Function, primals: Arguments) => {
        let (results, gradients) = einloom::value_and_grad(primals.passed_to(function))(&primals.tensors);
        (results, primals.as_values()(gradients))
    };
    jvp(function: Function, primals: Arguments, tangents: Vec<Operand>) => {
        let tangents = primals.tangents(&tangents).map_err(|failure| failure.about("jvp: a tangent"))?;
        einloom::jvp(primals.passed_to(function), &primals.tensors, &tangents)
    };
    vjp(function: Function, primals: Arguments) => {
        let (function, values) = (primals.passed_to(function), primals.as_values());
        let (results, pullback) = einloom::vjp(function, &owned(primals.tensors)?);
        (results, Pullback(Arc::new(move |cotangents| values(pullback(&cotangents)))))
    };
    pull_back(pullback: Pullback, cotangents: Flat) => pullback.0(cotangents);
    checkpoint(function: Function, arguments: Arguments) => {
        einloom::checkpoint(arguments.passed_to(function))(&arguments.tensors)
    };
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
        einloom::while_loop(&init, |carry| condition.trace(carry.clone()), |carry| body.trace(carry.clone()))
    };
}

/// These tensors with copies of foreign memory, for what outlives the call.
fn owned(mut tensors: Flat) -> Outcome<Flat> {
    tensors.iter_mut().filter(|tensor| tensor.is_borrowed()).try_for_each(Tensor::unshare)?;
    Ok(tensors)
}
