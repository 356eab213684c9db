//! The arguments of a call: their types, and where their memory lies.

use std::ops::Range;

use einloom::{ArrayType, DType, Device};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::dtype::Number;
use crate::exchange::{Foreign, commitment};
use crate::failure::Outcome;
use crate::value::Value;

/// One argument of a call.
pub enum Argument {
    /// One of our arrays, or a Python number.
    Native(Value),
    Foreign(Foreign),
}

impl Argument {
    pub fn of(object: &Bound<'_, PyAny>) -> Outcome<Argument> {
        match Value::native(object)? {
            Some(value) => Ok(Argument::Native(value)),
            None => match Foreign::of(object)? {
                Some(foreign) => Ok(Argument::Foreign(foreign)),
                None => Err(Value::of(object)?.is_not("an array or a number").about("a program's argument")),
            },
        }
    }

    /// The type that a program traced for it takes, and whether it is a Python number.
    pub fn traced_type(&self) -> (ArrayType, bool) {
        match self {
            Argument::Foreign(foreign) => (foreign.ty.clone(), false),
            Argument::Native(Value::Array(tensor)) => (tensor.ty().clone(), false),
            Argument::Native(number) => {
                (ArrayType::scalar(number.number().map_or(DType::Bool, |it| it.exact_dtype())), true)
            }
        }
    }

    pub fn foreign(&self) -> Option<&Foreign> {
        if let Argument::Foreign(foreign) = self { Some(foreign) } else { None }
    }

    /// The device that a program must run on to take it, if there is only one.
    pub fn device(&self) -> Option<Device> {
        match self {
            Argument::Foreign(foreign) => foreign.gpu(),
            Argument::Native(Value::Array(tensor)) => commitment(tensor),
            Argument::Native(_) => None,
        }
    }

    /// The addresses of its memory, if it has any yet.
    pub fn span(&self) -> Range<usize> {
        match self {
            Argument::Foreign(foreign) => foreign.span(),
            Argument::Native(Value::Array(tensor)) if tensor.has_host_storage() => {
                let Range { start, end } = tensor.raw_storage().unwrap_or_default().as_ptr_range();
                start.addr()..end.addr()
            }
            Argument::Native(_) => 0..0,
        }
    }
}

/// Bytes that are equal for two lists of arguments if one program serves for both.
#[pyfunction]
pub fn signature<'py>(py: Python<'py>, arguments: Vec<Bound<'py, PyAny>>) -> Outcome<Bound<'py, PyBytes>> {
    let mut words = Vec::with_capacity(1 + 6 * arguments.len());
    words.push(Number::Float.default_dtype() as usize);
    for argument in &arguments {
        let argument = Argument::of(argument)?;
        let ((ty, is_number), device) = (argument.traced_type(), argument.device());
        words.extend([ty.dtype as usize, is_number.into(), device.map_or(0, |it| 1 + it as usize), ty.shape.rank()]);
        words.extend_from_slice(&ty.shape);
    }
    Ok(PyBytes::new(py, bytemuck::cast_slice(&words)))
}

/// For each run of addresses, whether it has any in common with another.
pub fn overlaps(spans: &[Range<usize>]) -> Vec<bool> {
    let mut order = Vec::from_iter((0..spans.len()).filter(|&at| !spans[at].is_empty()));
    order.sort_unstable_by_key(|&at| spans[at].start);
    let (mut overlaps, mut reach) = (vec![false; spans.len()], 0);
    for (rank, &at) in order.iter().enumerate() {
        overlaps[at] =
            spans[at].start < reach || order.get(rank + 1).is_some_and(|&next| spans[next].start < spans[at].end);
        reach = reach.max(spans[at].end);
    }
    overlaps
}
