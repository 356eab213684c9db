//! Transforms of Python functions over flat lists of arrays.

use std::sync::Arc;

use einloom::{DType, Tensor};

use super::elementwise::Operand;
use super::ops;
use crate::failure::{Class, Outcome};
use crate::parameter::{Integers, Parameter};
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
    fn arrays(tensors: &Flat) -> Arguments {
        Arguments { tensors: tensors.clone(), are_numbers: vec![false; tensors.len()] }
    }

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

    /// The [`tangents`](Self::tangents) that `rule` gives for `arguments`. A failure unwinds.
    fn derived(&self, rule: &Function, arguments: impl Into<Value>) -> Flat {
        let tangents = self.tangents(&rule.trace::<Vec<Operand>>(arguments));
        tangents.unwrap_or_else(|failure| failure.about("the rule's result").unwind())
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
    [jacrev = reverse_jacobian, jacfwd = forward_jacobian] as f (function: Function, primals: Arguments) => {
        let values = primals.as_values();
        f(&|placeholders| function.trace(values(placeholders.clone())), &primals.tensors)
    };
    custom_jvp(function: Function, rule: Function, primals: Arguments) => {
        let values = primals.as_values();
        let rule = |x: &Flat, y: &Flat, dx: &Flat| {
            Arguments::arrays(y).derived(&rule, (values(x.clone()), values(dx.clone())))
        };
        einloom::custom_jvp(primals.passed_to(function), rule)(&primals.tensors)
    };
    custom_vjp(function: Function, rule: Function, primals: Arguments) => {
        let values = primals.as_values();
        let rule = |x: &Flat, _: &Flat, dy: &Flat| primals.derived(&rule, (values(x.clone()), dy.clone()));
        einloom::custom_vjp(primals.passed_to(function), rule)(&primals.tensors)
    };
    // The function gives the results that are to be stacked, and then those that all examples share.
    vmap(function: Function, arguments: Flat) => {
        einloom::vmap_along(|example: &Flat| function.trace::<(Flat, Flat)>(example.clone()), 0, (0, None))(&arguments)
    };

    scan(step: Function, init: Flat, xs: Flat, reverse: bool) => {
        let step = |carry: &Flat, x: &Flat| step.trace::<(Flat, Flat)>((carry.clone(), x.clone()));
        if reverse { einloom::scan_reverse(&init, &xs, step) } else { einloom::scan(&init, &xs, step) }
    };
    fori_loop(lower: Integers, upper: Integers, body: Function, init: Flat) => {
        let step = |index: Tensor, carry: &Flat| body.trace((Value::Weak(index), carry.clone()));
        counted_loop([lower, upper].map(|bound| bound.0.cast(DType::I64)), &init, step)?
    };
    cond(condition: Tensor, on_true: Function, on_false: Function) => {
        einloom::cond(&condition, || on_true.trace::<Flat>(Flat::new()), || on_false.trace(Flat::new()))
    };
    while_loop(condition: Function, body: Function, init: Flat) => {
        einloom::while_loop(&init, |carry| condition.trace(carry.clone()), |carry| body.trace(carry.clone()))
    };
}

fn reverse_jacobian(function: &dyn Fn(&Flat) -> Tensor, argument: &Flat) -> Flat {
    einloom::jacobian(function)(argument)
}

fn forward_jacobian(function: &dyn Fn(&Flat) -> Tensor, argument: &Flat) -> Flat {
    einloom::jacobian_forward(function)(argument)
}

/// The loop from `lower` up to `upper`. It has reverse mode if those are known, since its steps can then be counted.
fn counted_loop([lower, upper]: [Tensor; 2], init: &Flat, step: impl Fn(Tensor, &Flat) -> Flat) -> Outcome<Flat> {
    let Ok(count) = (&upper - &lower).untraced().item::<i64>() else {
        let next = |(index, carry): &(Tensor, Flat)| (index + 1, step(index.clone(), carry));
        return Ok(einloom::while_loop(&(lower, init.clone()), |(index, _)| index.lt(&upper), next).1);
    };
    let too_many = |_| Class::Value.saying(format_args!("fori_loop: {count} steps are past the limit of {}", i32::MAX));
    let count = i32::try_from(count.max(0)).map_err(too_many)?;
    Ok(einloom::for_loop(0..count, init, |taken, carry| step(&lower + taken, carry)))
}

/// These tensors with copies of foreign memory, for what outlives the call.
fn owned(mut tensors: Flat) -> Outcome<Flat> {
    tensors.iter_mut().filter(|tensor| tensor.is_borrowed()).try_for_each(Tensor::unshare)?;
    Ok(tensors)
}
