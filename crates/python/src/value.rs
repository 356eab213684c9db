//! Python objects as plain Rust values, which ops can use without the GIL.

use std::sync::Arc;

use einloom::{ArrayType, Complex64, DType, Element, Tensor};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyInt, PyList, PySlice, PyString, PyTuple};

use crate::array::{self, Handle};
use crate::dtype::{self, Number, PyDType};
use crate::exchange::Foreign;
use crate::failure::{Class, Failure, Outcome};
use crate::parameter::Parameter;
use crate::scope::{Scope, is_tracing};
use crate::{gil, wording};

/// How deep lists may nest. No op takes more than lists of lists, so this only refuses one that holds itself.
const MAX_DEPTH: usize = 8;

#[derive(Clone)]
pub enum Value {
    None,
    Ellipsis,
    Bool(bool),
    Int(i128),
    Float(f64),
    Complex(Complex64),
    Text(String),
    DType(DType),
    Slice(Box<[Value; 3]>),
    /// A list or a tuple.
    List(Vec<Value>),
    Array(Tensor),
    /// A Python number that a transform is tracing, or that an op made of others. It has all its digits, and takes the
    /// dtype of an array that it meets.
    Weak(Tensor),
    Function(Function),
    Pullback(Pullback),
    /// Any other object, by the name of its type.
    Other(String),
}

/// A Python function for a transform to trace.
#[derive(Clone)]
pub struct Function(Arc<Py<PyAny>>);

/// The backward pass that `vjp` made.
#[pyclass(frozen)]
#[derive(Clone)]
pub struct Pullback(pub Arc<dyn Fn(Vec<Tensor>) -> Vec<Value> + Send + Sync>);

impl Function {
    pub fn new(function: &Bound<'_, PyAny>) -> Function {
        Function(Arc::new(function.clone().unbind()))
    }

    /// Calls the function with the items of a list. A failure [unwinds](Failure::unwind).
    pub fn trace<R: Parameter>(&self, arguments: impl Into<Value>) -> R {
        let call = |py: Python<'_>| {
            let arguments = arguments.into().into_python(py)?.cast_into::<PyTuple>().map_err(PyErr::from)?;
            Value::of(&gil::call(self.0.bind(py), arguments)?)
        };
        let result = Scope::enclose(|| gil::held(call));
        let result = result.and_then(|result| R::from_value(&result).map_err(|failure| failure.about("the result")));
        result.unwrap_or_else(|failure| failure.unwind())
    }
}

impl Value {
    /// The value of an object. A foreign array is borrowed, but within a trace, which may outlive the call, it is copied.
    pub fn of(object: &Bound<'_, PyAny>) -> Outcome<Value> {
        Value::nested(object, MAX_DEPTH)
    }

    /// The value of one of our arrays, or of a Python number.
    pub fn native(object: &Bound<'_, PyAny>) -> Outcome<Option<Value>> {
        Ok(Some(if let Ok(array) = object.cast::<Handle>() {
            array.get().value()?
        } else if let Ok(flag) = object.cast::<PyBool>() {
            Value::Bool(flag.is_true())
        } else if object.is_instance_of::<PyInt>() {
            Value::Int(object.extract::<i64>().map(i128::from).or_else(|_| object.extract())?)
        } else if let Ok(number) = object.cast::<PyFloat>() {
            Value::Float(number.value())
        } else if let Ok(number) = object.cast::<PyComplex>() {
            Value::Complex(Complex64::new(number.real(), number.imag()))
        } else {
            return Ok(None);
        }))
    }

    fn nested(object: &Bound<'_, PyAny>, depth: usize) -> Outcome<Value> {
        let depth = depth.checked_sub(1).ok_or_else(|| Class::Value.saying("an argument's lists nest too deeply"))?;
        let mut value = if let Some(value) = Value::native(object)? {
            value
        } else if object.is_none() {
            Value::None
        } else if object.is_instance_of::<PyTuple>() || object.is_instance_of::<PyList>() {
            Value::List(object.try_iter()?.map(|item| Value::nested(&item?, depth)).collect::<Outcome<_>>()?)
        } else if let Ok(dtype) = object.cast::<PyDType>() {
            Value::DType(dtype.get().0)
        } else if let Ok(text) = object.cast::<PyString>() {
            Value::Text(text.to_str()?.into())
        } else if object.is_instance_of::<PySlice>() {
            let part = |name: &str| Value::nested(&object.getattr(name)?, depth);
            Value::Slice(Box::new([part("start")?, part("stop")?, part("step")?]))
        } else if object.is(object.py().Ellipsis()) {
            Value::Ellipsis
        } else if let Ok(pullback) = object.cast::<Pullback>() {
            Value::Pullback(pullback.get().clone())
        } else if object.is_callable() {
            Value::Function(Function::new(object))
        } else if let Some(foreign) = Foreign::of(object)? {
            Value::Array(foreign.view()?)
        } else {
            Value::Other(object.get_type().name()?.to_string())
        };
        // A copy of one element is cheaper than the evaluation that borrowing it would force.
        if let Value::Array(tensor) = &mut value
            && tensor.is_borrowed()
            && (is_tracing() || tensor.rank() == 0)
        {
            tensor.unshare()?;
        }
        Ok(value)
    }

    pub fn into_python(self, py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
        match self {
            Value::Array(_) | Value::Weak(_) => array::wrap(py, self),
            Value::List(items) => {
                let items = items.into_iter().map(|item| item.into_python(py)).collect::<PyResult<Vec<_>>>()?;
                Ok(PyTuple::new(py, items)?.into_any())
            }
            Value::Bool(flag) => flag.into_bound_py_any(py),
            Value::Int(number) => number.into_bound_py_any(py),
            Value::Float(number) => number.into_bound_py_any(py),
            Value::Complex(number) => Ok(PyComplex::from_doubles(py, number.re, number.im).into_any()),
            Value::Text(text) => text.into_bound_py_any(py),
            Value::DType(dtype) => Ok(dtype::object(py, dtype)?.into_any()),
            Value::Pullback(pullback) => pullback.into_bound_py_any(py),
            Value::None | Value::Ellipsis | Value::Slice(_) | Value::Function(_) | Value::Other(_) => {
                Ok(py.None().into_bound(py))
            }
        }
    }

    /// Whether some array in it views foreign memory.
    pub fn is_borrowed(&self) -> bool {
        match self {
            Value::Array(tensor) => tensor.is_borrowed(),
            Value::List(items) => items.iter().any(Value::is_borrowed),
            _ => false,
        }
    }

    /// Appends the arrays in it to `tensors`.
    pub fn collect_arrays<'a>(&'a mut self, tensors: &mut Vec<&'a mut Tensor>) {
        match self {
            Value::Array(tensor) | Value::Weak(tensor) => tensors.push(tensor),
            Value::List(items) => items.iter_mut().for_each(|item| item.collect_arrays(tensors)),
            _ => {}
        }
    }

    /// Its type, if it is a Python number, traced or not.
    pub fn number(&self) -> Option<Number> {
        match self {
            Value::Bool(_) => Some(Number::Bool),
            Value::Int(_) => Some(Number::Int),
            Value::Float(_) => Some(Number::Float),
            Value::Complex(_) => Some(Number::Complex),
            Value::Weak(tensor) => Some(Number::of(tensor.dtype())),
            _ => None,
        }
    }

    /// The dtype that an array has, or that a number takes by default.
    pub fn dtype(&self) -> Outcome<DType> {
        match self {
            Value::Array(tensor) => Ok(tensor.dtype()),
            _ => self.number().map(Number::default_dtype).ok_or_else(|| self.is_not("an array or a number")),
        }
    }

    /// An array or a number, converted to `dtype`. An integer that does not fit is refused.
    pub fn to_dtype(&self, dtype: DType) -> Outcome<Tensor> {
        fn scalar(value: impl Element, dtype: DType) -> Outcome<Tensor> {
            Ok(Tensor::zeros([], dtype).full_like(value))
        }
        match *self {
            Value::Weak(ref number) if number.dtype() == DType::I64 && dtype != DType::I64 => {
                let Some(limits) = einloom::iinfo(dtype) else { return Ok(number.cast(dtype)) };
                let valid = limits.min as i64..=limits.max.try_into().unwrap_or(i64::MAX);
                Ok(number.within(&format!("a Python integer that meets {}", dtype::name(dtype)), valid).cast(dtype))
            }
            Value::Array(ref tensor) | Value::Weak(ref tensor) => Ok(tensor.cast(dtype)),
            Value::Bool(flag) => scalar(flag, dtype),
            Value::Int(number) => match einloom::iinfo(dtype) {
                Some(limits) if !(limits.min..=limits.max).contains(&number) => {
                    Err(Class::Overflow.saying(format_args!("{number} is out of range for {}", dtype::name(dtype))))
                }
                // Whatever wraps here wraps back, since it fits.
                Some(_) => scalar(number as i64, dtype),
                None => scalar(number as f64, dtype),
            },
            Value::Float(number) => scalar(number, dtype),
            Value::Complex(number) => scalar(number, dtype),
            _ => Err(self.is_not("an array or a number")),
        }
    }

    /// As [`to_dtype`](Self::to_dtype), but it refuses what is of a higher kind, as a float is for integers.
    pub fn to_holder(&self, dtype: DType) -> Outcome<Tensor> {
        if Number::of(self.dtype()?) > Number::of(dtype) {
            return Err(self.is_not(&format!("something that {} can hold", dtype::name(dtype))));
        }
        self.to_dtype(dtype)
    }

    /// The failure of this value where `expected` is needed. Its message lacks a subject.
    pub fn is_not(&self, expected: &str) -> Failure {
        let found = match self {
            Value::None => "None".into(),
            Value::Ellipsis => "an ellipsis".into(),
            Value::Bool(_) => "a bool".into(),
            Value::Int(_) => "an int".into(),
            Value::Float(_) => "a float".into(),
            Value::Complex(_) => "a complex number".into(),
            Value::Text(text) => format!("{text:?}"),
            Value::DType(_) => "a dtype".into(),
            Value::Slice(_) => "a slice".into(),
            Value::List(items) => format!("a sequence of {}", items.len()),
            Value::Array(tensor) => array_of(tensor.ty()),
            Value::Weak(_) if is_tracing() => "a number that is being traced: name it in `static_argnums`".into(),
            Value::Weak(_) => "a number that an op has given".into(),
            Value::Function(_) | Value::Pullback(_) => "a function or a class".into(),
            Value::Other(name) => format!("an object of type {name}"),
        };
        Class::Type.saying(format_args!("must be {expected}, not {found}"))
    }
}

/// Such as "an array of float32(3,)".
pub fn array_of(ty: &ArrayType) -> String {
    wording::in_python(&format!("an array of {ty}"))
}

macro_rules! conversions {
    ($($source:ty => $variant:ident,)*) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Value {
                Value::$variant(value.into())
            }
        }
    )*};
}

conversions! {
    bool => Bool,
    u32 => Int,
    i128 => Int,
    f64 => Float,
    String => Text,
    DType => DType,
    Tensor => Array,
    Pullback => Pullback,
}

impl From<()> for Value {
    fn from((): ()) -> Value {
        Value::None
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Value {
        value.map_or(Value::None, Into::into)
    }
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Value {
        Value::List(items.into_iter().map(Into::into).collect())
    }
}

macro_rules! tuples {
    ($(($($part:ident $index:tt)*))*) => {$(
        impl<$($part: Into<Value>),*> From<($($part,)*)> for Value {
            fn from(parts: ($($part,)*)) -> Value {
                Value::List(vec![$(parts.$index.into()),*])
            }
        }
    )*};
}

tuples!((A 0 B 1) (A 0 B 1 C 2) (A 0 B 1 C 2 D 3) (A 0 B 1 C 2 D 3 E 4 F 5));
