//! Reading and updating by what stands between square brackets.

use einloom::{AsIndices, At, DType, Index, IndexEntry, Indices, Tensor};

use super::{known, ops};
use crate::failure::{Class, Failure, Outcome};
use crate::parameter::{Integers, Parameter, Several, choices};
use crate::scope::is_tracing;
use crate::value::Value;

type Update = fn(At<'_>, Tensor) -> Tensor;
type Pick = fn(&Tensor, &Indices, isize) -> Tensor;

/// What becomes of an index that is out of range.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode {
    Raise,
    Clip,
    Drop,
}

choices! {
    Mode {
        "raise" => Mode::Raise,
        "clip" => Mode::Clip,
        "drop" => Mode::Drop,
    }
}

impl Mode {
    pub(super) fn of(self, indices: &Tensor) -> Outcome<Indices> {
        Ok(match self {
            Mode::Raise => known(indices)?.to_indices(),
            Mode::Clip => indices.clamped(),
            Mode::Drop => indices.skipping(),
        })
    }

    fn for_reading(self) -> Outcome<Mode> {
        match self {
            Mode::Drop => {
                Err(Class::Value.saying("only an update can drop an index: read with \"clip\", and use `where`"))
            }
            _ => Ok(self),
        }
    }
}

/// A part of at most this share of an array is small.
const SMALL_SHARE: usize = 16;

ops! {
    index(x: Tensor, key: Value, mode: Mode) => {
        let key = index(&key, mode.for_reading()?)?;
        let mut part = Class::Index.on_misuse(|| x.index(key))?;
        // An array that is written by parts is likely to be again, and would be copied whole if a part still held it.
        let is_element = part.rank() == 0 && x.is_evaluated();
        if (is_element || x.version() > 0) && part.numel() <= x.numel() / SMALL_SHARE && !is_tracing() {
            part.unshare()?;
        }
        part
    };
    unshared(x: Tensor) => {
        let mut copy = x;
        if !is_tracing() {
            copy.unshare()?;
        }
        copy
    };
    [
        at_set = |at, value| at.set(value), at_add = |at, value| at.add(value), at_multiply = |at, value| at.mul(value),
        at_min = |at, value| at.min(value), at_max = |at, value| at.max(value),
    ] as f: Update (x: Tensor, key: Value, value: Value, mode: Mode) => {
        let (key, value) = (index(&key, mode)?, storable(&x, &value)?);
        einloom::catch_misuse(|| f(x.at(key.clone()), value)).map_err(|error| blamed(&x, key, error))?
    };
    [take = Tensor::take, take_along_axis = Tensor::take_along_axis]
    as f: Pick (x: Tensor, indices: Integers, axis: isize, mode: Mode) => f(&x, &mode.for_reading()?.of(&indices.0)?, axis);
}

/// Writes `x[key] = value`.
pub fn store(x: &mut Tensor, key: &Value, value: &Value) -> Outcome<()> {
    let (key, value) = (index(key, Mode::Raise)?, storable(x, value)?);
    einloom::catch_misuse(|| x.at_mut(key.clone()).set(value)).map_err(|error| blamed(x, key, error))
}

fn storable(x: &Tensor, value: &Value) -> Outcome<Tensor> {
    value.to_holder(x.dtype()).map_err(|failure| failure.about("the value to be stored"))
}

/// The failure of an update. If a scalar could be stored at `key`, the fault is in the value's shape.
fn blamed(x: &Tensor, key: Index, error: einloom::Error) -> Failure {
    let is_valid = einloom::catch_misuse(|| x.at(key).set(Tensor::zeros([], x.dtype()))).is_ok();
    if is_valid { Class::Value } else { Class::Index }.blaming(&error)
}

fn index(key: &Value, mode: Mode) -> Outcome<Index> {
    let entries = Several::<Value>::from_value(key)?.0;
    entries.iter().map(|value| entry(value, mode).map_err(|failure| failure.about("an index"))).collect()
}

fn entry(value: &Value, mode: Mode) -> Outcome<IndexEntry> {
    Ok(match (value, value.dtype()) {
        (Value::None, _) => IndexEntry::NEW_AXIS,
        (Value::Ellipsis, _) => IndexEntry::ELLIPSIS,
        (Value::Int(position), _) if mode == Mode::Raise => saturated(*position).into(),
        (Value::Slice(parts), _) => slice(parts)?,
        (_, Ok(DType::Bool)) => Tensor::from_value(value)?.into(),
        (_, Ok(dtype)) if dtype.is_integer() => mode.of(&Tensor::from_value(value)?)?.into(),
        _ => {
            return Err(
                Class::Index.saying("must be an integer, a slice, None, `...`, or an array of integers or bools")
            );
        }
    })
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
