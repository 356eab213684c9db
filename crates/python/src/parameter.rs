//! The types that an op's parameters can have, and the values that suit each.

use einloom::{DType, Over, Padding, Shape, Tensor};

use crate::dtype;
use crate::failure::{Class, Outcome};
use crate::value::{Function, Pullback, Value};

pub trait Parameter: Sized {
    /// The message of a failure says what the value must be, and lacks a subject.
    fn from_value(value: &Value) -> Outcome<Self>;
}

/// An array of integers.
pub struct Integers(pub Tensor);

/// An array that is not complex, and so has an order.
pub struct Real(pub Tensor);

/// A sequence, or one item that stands for a sequence of itself.
pub struct Several<T>(pub Vec<T>);

/// Implements [`Parameter`] by a `match` on the value.
macro_rules! parameters {
    ($($ty:ty, $expected:literal { $($pattern:pat $(if $guard:expr)? => $result:expr,)* })*) => {$(
        impl $crate::parameter::Parameter for $ty {
            fn from_value(value: &$crate::value::Value) -> $crate::failure::Outcome<Self> {
                match value {
                    $($pattern $(if $guard)? => Ok($result),)*
                    _ => Err(value.is_not($expected)),
                }
            }
        }
    )*};
}
pub(crate) use parameters;

/// Implements [`Parameter`] for an option that Python names by a string.
macro_rules! choices {
    ($($ty:ty { $($name:literal => $choice:expr,)* })*) => {$(
        impl $crate::parameter::Parameter for $ty {
            fn from_value(value: &$crate::value::Value) -> $crate::failure::Outcome<Self> {
                match <String as $crate::parameter::Parameter>::from_value(value)?.as_str() {
                    $($name => Ok($choice),)*
                    other => Err($crate::failure::Class::Value
                        .saying(format_args!("must be one of {:?}, not {other:?}", [$($name),*]))),
                }
            }
        }
    )*};
}
pub(crate) use choices;

parameters! {
    bool, "a bool" {
        Value::Bool(flag) => *flag,
        Value::Int(number @ 0..=1) => *number == 1,
        Value::Array(tensor) if tensor.rank() == 0 && tensor.dtype() == DType::Bool => tensor.untraced().item()?,
    }
    i128, "an integer" {
        Value::Int(number) => *number,
        Value::Array(tensor) if tensor.rank() == 0 && tensor.dtype() == DType::U64 => tensor.untraced().item::<u64>()?.into(),
        Value::Array(tensor) if tensor.rank() == 0 && tensor.dtype().is_integer() => {
            tensor.untraced().cast(DType::I64).item::<i64>()?.into()
        },
    }
    f64, "a real number" {
        Value::Int(number) => *number as f64,
        Value::Float(number) => *number,
        Value::Array(tensor) if tensor.rank() == 0 && !tensor.dtype().is_complex() => tensor.cast(DType::F64).item()?,
        Value::Weak(number) if number.dtype() == DType::F64 && number.evaluate().is_ok() => number.item()?,
    }
    String, "a string" {
        Value::Text(text) => text.clone(),
    }
    DType, "one of einloom's dtypes" {
        Value::DType(dtype) => *dtype,
        Value::Text(name) => dtype::named(name)?,
    }
    Function, "a function" {
        Value::Function(function) => function.clone(),
    }
    Pullback, "a pullback" {
        Value::Pullback(pullback) => pullback.clone(),
    }
    Integers, "an array of integers" {
        value if value.dtype().is_ok_and(DType::is_integer) => Integers(Tensor::from_value(value)?),
    }
    Real, "an array of real numbers" {
        value if value.dtype().is_ok_and(|dtype| !dtype.is_complex()) => Real(Tensor::from_value(value)?),
    }
    Padding, "a width, a pair of them, or \"same\"" {
        Value::Text(text) if text == "same" => Padding::Same,
        pair @ Value::List(_) => <(usize, usize)>::from_value(pair)?.into(),
        width @ (Value::Int(_) | Value::Array(_)) => usize::from_value(width)?.into(),
    }
}

macro_rules! integers {
    ($($ty:ty: $least:expr, $greatest:expr;)*) => {$(
        impl Parameter for $ty {
            fn from_value(value: &Value) -> Outcome<$ty> {
                match i128::from_value(value)? {
                    number if number < 0 && $least == 0 => Err(Class::Value.saying(format_args!("is negative: {number}"))),
                    number if ($least as i128..=$greatest as i128).contains(&number) => Ok(number as $ty),
                    number => Err(Class::Value.saying(format_args!("is out of range: {number}"))),
                }
            }
        }
    )*};
}

integers! {
    isize: -isize::MAX, isize::MAX;
    usize: 0, isize::MAX;
    u64: 0, u64::MAX;
}

impl Parameter for Value {
    fn from_value(value: &Value) -> Outcome<Value> {
        Ok(value.clone())
    }
}

impl Parameter for Tensor {
    fn from_value(value: &Value) -> Outcome<Tensor> {
        value.to_dtype(value.dtype()?)
    }
}

impl Parameter for Shape {
    fn from_value(value: &Value) -> Outcome<Shape> {
        Ok(Several::<usize>::from_value(value)?.0.into())
    }
}

/// One axis, several, or with `None`, all.
impl Parameter for Over {
    fn from_value(value: &Value) -> Outcome<Over> {
        Ok(Option::<Several<isize>>::from_value(value)?.map_or(Over::from(..), |axes| axes.0[..].into()))
    }
}

impl<T: Parameter> Parameter for Option<T> {
    fn from_value(value: &Value) -> Outcome<Option<T>> {
        if let Value::None = value { Ok(None) } else { T::from_value(value).map(Some) }
    }
}

impl<T: Parameter> Parameter for Vec<T> {
    fn from_value(value: &Value) -> Outcome<Vec<T>> {
        let Value::List(items) = value else { return Err(value.is_not("a list or a tuple")) };
        items.iter().map(|item| T::from_value(item).map_err(|failure| failure.about("has an item that"))).collect()
    }
}

impl<T: Parameter> Parameter for Several<T> {
    fn from_value(value: &Value) -> Outcome<Several<T>> {
        Ok(Several(if let Value::List(_) = value { Vec::from_value(value)? } else { vec![T::from_value(value)?] }))
    }
}

impl<A: Parameter, B: Parameter> Parameter for (A, B) {
    fn from_value(value: &Value) -> Outcome<(A, B)> {
        match value {
            Value::List(items) if items.len() == 2 => Ok((A::from_value(&items[0])?, B::from_value(&items[1])?)),
            _ => Err(value.is_not("a pair")),
        }
    }
}
