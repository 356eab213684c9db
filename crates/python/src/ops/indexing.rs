//! Reading and updating by what stands between square brackets.

use einloom::{At, DType, Index, IndexEntry, Tensor};

use super::ops;
use crate::failure::{Class, Failure, Outcome};
use crate::parameter::{Integers, Parameter, Several};
use crate::scope::is_tracing;
use crate::value::Value;

type Update = fn(At<'_>, Tensor) -> Tensor;

/// A part of at most this share of an array is small.
const SMALL_SHARE: usize = 16;

ops! {
    index(x: Tensor, key: Index) => {
        let mut part = Class::Index.on_misuse(|| x.index(key))?;
        // An array that is written by parts is likely to be again, and would be copied whole if a part still held it.
        if x.version() > 0 && part.numel() <= x.numel() / SMALL_SHARE && !is_tracing() {
            part.unshare()?;
        }
        part
    };
    [
        at_set = |at, value| at.set(value), at_add = |at, value| at.add(value), at_multiply = |at, value| at.mul(value),
        at_min = |at, value| at.min(value), at_max = |at, value| at.max(value),
    ] as f: Update (x: Tensor, key: Index, value: Value) => {
        let value = storable(&x, &value)?;
        einloom::catch_misuse(|| f(x.at(key.clone()), value)).map_err(|error| blamed(&x, key, error))?
    };
    [take = Tensor::take, take_along_axis = Tensor::take_along_axis] as f (x: Tensor, indices: Integers, axis: isize) => {
        f(&x, &indices.0, axis)
    };
}

/// Writes `x[key] = value`.
pub fn store(x: &mut Tensor, key: &Value, value: &Value) -> Outcome<()> {
    let (key, value) = (Index::from_value(key).map_err(|failure| failure.about("the key"))?, storable(x, value)?);
    einloom::catch_misuse(|| x.at_mut(key.clone()).set(value)).map_err(|error| blamed(x, key, error))
}

fn storable(x: &Tensor, value: &Value) -> Outcome<Tensor> {
    value.to_holder(x.dtype()).map_err(|failure| failure.about("the value to be stored"))
}

/// The failure of an update. If a scalar could be stored at `key`, the fault is in the value's shape.
fn blamed(x: &Tensor, key: Index, error: einloom::Error) -> Failure {
    let is_valid = einloom::catch_misuse(|| x.at(key).set(Tensor::zeros([], x.dtype()))).is_ok();
    if is_valid { Class::Value } else { Class::Index }.saying(error)
}

impl Parameter for Index {
    fn from_value(value: &Value) -> Outcome<Index> {
        Ok(Several::<IndexEntry>::from_value(value)?.0.into_iter().collect())
    }
}

impl Parameter for IndexEntry {
    fn from_value(value: &Value) -> Outcome<IndexEntry> {
        Ok(match value {
            Value::None => IndexEntry::NEW_AXIS,
            Value::Ellipsis => IndexEntry::ELLIPSIS,
            Value::Int(position) => saturated(*position).into(),
            Value::Slice(parts) => slice(parts)?,
            _ if value.dtype().is_ok_and(|dtype| dtype.is_integer() || dtype == DType::Bool) => {
                Tensor::from_value(value)?.into()
            }
            _ => {
                return Err(
                    Class::Index.saying("must be an integer, a slice, None, `...`, or an array of integers or bools")
                );
            }
        })
    }
}

fn slice([start, stop, step]: &[Value; 3]) -> Outcome<IndexEntry> {
    let part = |part| Outcome::Ok(Option::<i128>::from_value(part)?.map(saturated));
    let range = match (part(start)?, part(stop)?) {
        (Some(start), Some(stop)) => IndexEntry::from(start..stop),
        (Some(start), None) => (start..).into(),
        (None, Some(stop)) => (..stop).into(),
        (None, None) => (..).into(),
    };
    Ok(range.step(part(step)?.unwrap_or(1)))
}

/// No axis is longer than this reaches.
fn saturated(position: i128) -> isize {
    position.clamp(-isize::MAX as i128, isize::MAX as i128) as isize
}
