//! Every op that Python can apply by name, in tables from a signature to the library's call.

mod elementwise;
mod folds;
pub mod indexing;
mod layers;
mod linalg;
mod random;
mod shapes;
mod transforms;
mod types;

use einloom::{DType, Tensor, Tree};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use smallvec::SmallVec;

use crate::failure::{Class, Outcome};
use crate::gil;
use crate::scope::is_tracing;
use crate::value::Value;

type Op = fn(&[Value]) -> Outcome<Value>;

const TABLES: &[fn(&str) -> Option<Op>] = &[
    elementwise::find,
    shapes::find,
    indexing::find,
    folds::find,
    linalg::find,
    layers::find,
    types::find,
    random::find,
    transforms::find,
];

/// Applies the op of this name.
#[pyfunction]
#[pyo3(signature = (name, /, *arguments))]
pub fn apply<'py>(name: &str, arguments: &Bound<'py, PyTuple>) -> Outcome<Bound<'py, PyAny>> {
    let op = TABLES.iter().find_map(|find| find(name));
    let op = op.ok_or_else(|| Class::Value.saying(format_args!("there is no op `{name}`")))?;
    let values = arguments.iter_borrowed().map(|object| Value::of(&object)).collect::<Outcome<SmallVec<[_; 4]>>>()?;
    let result = gil::released(arguments.py(), || {
        let mut result = op(&values)?;
        if values.iter().any(Value::is_borrowed) {
            settle([&mut result])?;
        }
        Ok(result)
    });
    Ok(result.map_err(|failure| failure.of_op(name))?.into_python(arguments.py())?)
}

/// Computes `values`, and makes them independent of foreign memory, which its owner may change once the call returns.
pub fn settle<const COUNT: usize>(values: [&mut Value; COUNT]) -> Outcome<()> {
    let mut tensors = Vec::new();
    values.into_iter().for_each(|value| value.collect_arrays(&mut tensors));
    Vec::from_iter(tensors.iter().map(|tensor| Tensor::clone(tensor))).evaluate_all()?;
    Ok(tensors.into_iter().filter(|tensor| tensor.is_borrowed()).try_for_each(Tensor::unshare)?)
}

/// Integers that are to be checked, computed if they can be, so that an error comes from the op that is at fault.
fn known(integers: &Tensor) -> Outcome<&Tensor> {
    Ok(if is_tracing() { integers } else { integers.materialize()? })
}

/// Positions or counts, in the dtype that the standard has for them.
fn indices(positions: Tensor) -> Tensor {
    positions.cast(DType::I64)
}

/// Defines `find`, which gives the op of a name.
///
/// A row is `name(parameter: Type, ...) => result;`, whose types are [`Parameter`](crate::parameter::Parameter)s, and
/// whose result converts into a [`Value`]. Ops that differ only in the library's function share a row,
/// `[name = function, ...] as f (parameter: Type, ...) => result;`, in which `f` is that function. Closures need
/// its type, as in `f: Binary`.
macro_rules! ops {
    ($($head:tt $(as $f:ident $(: $signature:ident)?)? ($($parameters:tt)*) => $result:expr;)*) => {
        pub(super) fn find(name: &str) -> Option<super::Op> {
            $(ops!(@row name, $head $($f [$($signature)?])? ($($parameters)*) $result);)*
            None
        }
    };
    (@row $wanted:ident, [$($name:ident = $function:expr),* $(,)?] $f:ident $signature:tt $parameters:tt $result:expr) => {
        $(ops!(@row $wanted, $name $parameters { ops!(@let $f $signature $function); $result });)*
    };
    (@let $f:ident [$($signature:ident)?] $function:expr) => {
        let $f $(: $signature)? = $function;
    };
    (@row $wanted:ident, $name:ident ($($parameter:ident: $ty:ty),* $(,)?) $result:expr) => {
        if $wanted == stringify!($name) {
            return Some(|values| {
                let [$($parameter),*] = values else {
                    return Err($crate::failure::Class::Type.saying(concat!(stringify!($name), ": wrong number of arguments")));
                };
                $(let $parameter = <$ty as $crate::parameter::Parameter>::from_value($parameter).map_err(|failure| {
                    failure.about(concat!(stringify!($name), ": `", stringify!($parameter), "`"))
                })?;)*
                Ok($crate::value::Value::from($result))
            });
        }
    };
}
use ops;
