//! Conversions, questions about dtypes, and what else concerns an array as a whole.

use einloom::settings::Settings;
use einloom::{DType, Device, Tensor, Tree};

use super::elementwise::{Operand, truth};
use super::ops;
use crate::dtype;
use crate::failure::{Class, Failure, Outcome};
use crate::parameter::Parameter;
use crate::value::Value;

ops! {
    astype(x: Operand, dtype: DType) => match x.0.dtype()? {
        own if own.is_complex() && dtype == DType::Bool => truth(&x.0.to_dtype(own)?),
        _ => x.0.to_dtype(dtype)?,
    };
    bitcast(x: Tensor, dtype: DType) => x.bitcast(dtype);
    // Another Python array of the same value, which stays a Python number if it is one.
    copy(x: Value) => x;
    untraced(x: Value) => match x {
        Value::Weak(number) => Value::Weak(number.untraced()),
        array => Tensor::from_value(&array)?.untraced().into(),
    };
    to_device(x: Tensor, device: Device) => x.to_device(device)?;
    open_device(device: Device) => einloom::devices::finish(device)?;
    evaluate(arrays: Vec<Tensor>) => arrays.evaluate_all()?;
    text(x: Tensor) => match x.evaluate() {
        Err(error) if error.kind() == einloom::ErrorKind::Trace => None,
        evaluated => Some(evaluated?.to_string()),
    };

    dtype(x: Operand) => x.0.dtype()?;
    set_default_dtype(float: DType) => dtype::set_default(float)?;
    result_type(dtypes: Vec<DType>, numbers: Vec<Operand>) => beside_numbers(common(&dtypes)?, &numbers);
    // NumPy counts the widest floats as safe for every integer.
    can_cast(from_: DType, to: DType) => einloom::can_cast(from_, to) || from_.is_integer() && to.real() == DType::F64;
    finfo(dtype: DType) => {
        let it = einloom::finfo(dtype).ok_or_else(|| lacks("finfo", dtype))?;
        (it.bits, it.eps, it.max, it.min, it.smallest_normal, it.dtype)
    };
    iinfo(dtype: DType) => {
        let it = einloom::iinfo(dtype).ok_or_else(|| lacks("iinfo", dtype))?;
        (it.bits, it.max, it.min, dtype)
    };

    set_threads(count: usize) => {
        let settings = Settings::new().threads(count);
        settings.clone().scope(einloom::settings::threads).map_err(|cause| Class::Value.saying(cause))?;
        settings.install()
    };
}

/// The dtype that arrays of these promote to.
pub(super) fn common(dtypes: &[DType]) -> Outcome<DType> {
    einloom::result_type(dtypes.iter().copied()).ok_or_else(|| {
        let names = Vec::from_iter(dtypes.iter().copied().map(dtype::name));
        Class::Type.saying(format_args!("no dtype holds all of [{}]: convert with `astype`", names.join(", ")))
    })
}

/// The operands in the dtype that they promote to, which Python numbers take from the arrays among them.
pub(super) fn alike(operands: &[Operand]) -> Outcome<Vec<Tensor>> {
    let arrays = operands.iter().filter(|operand| operand.0.number().is_none());
    let dtypes = arrays.map(|array| array.0.dtype()).collect::<Outcome<Vec<_>>>()?;
    let dtype = beside_numbers(if dtypes.is_empty() { DType::Bool } else { common(&dtypes)? }, operands);
    operands.iter().map(|operand| operand.0.to_dtype(dtype)).collect()
}

fn beside_numbers(dtype: DType, operands: &[Operand]) -> DType {
    operands.iter().filter_map(|operand| operand.0.number()).fold(dtype, |dtype, number| number.beside(dtype))
}

fn lacks(op: &str, dtype: DType) -> Failure {
    Class::Type.saying(format_args!("{op}: is not defined on {}", dtype::name(dtype)))
}
