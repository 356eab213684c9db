//! Python's buffer protocol, in both directions.

use std::ffi::{CStr, c_int};
use std::sync::Arc;

use einloom::{ArrayType, DType, Kind, Tensor};
use pyo3::ffi;
use pyo3::prelude::*;

use super::{Access, Foreign, Owner, Site, Strides, dense_strides, first_element};
use crate::failure::{Class, Outcome};
use crate::{dtype, gil};

/// A view that was filled. It is boxed because it may point into itself.
pub(super) struct Held(Box<ffi::Py_buffer>);

impl Held {
    /// # Safety
    /// This thread has the GIL, and the view is released only once.
    pub(super) unsafe fn release(&mut self) {
        // SAFETY: as the caller promises.
        unsafe { ffi::PyBuffer_Release(&mut *self.0) }
    }
}

/// The memory of `object`, if it has the protocol.
pub(super) fn import(object: &Bound<'_, PyAny>) -> Outcome<Option<Foreign>> {
    let mut boxed = Box::new(ffi::Py_buffer::new());
    // SAFETY: this thread has the GIL, and both pointers are to live values.
    unsafe {
        if ffi::PyObject_CheckBuffer(object.as_ptr()) == 0 {
            return Ok(None);
        } else if ffi::PyObject_GetBuffer(object.as_ptr(), &mut *boxed, ffi::PyBUF_RECORDS_RO) != 0 {
            let cause = PyErr::fetch(object.py());
            return Err(Class::Type.saying(format_args!("cannot take this array: {}", cause.value(object.py()))));
        }
    }
    let (view, owner) = (*boxed, Arc::new(Owner::Buffer(Held(boxed))));
    let per_axis = |numbers: *mut ffi::Py_ssize_t| {
        // SAFETY: the view's shape and strides are null, or have a number for each axis until it is released.
        (!numbers.is_null()).then(|| unsafe { std::slice::from_raw_parts(numbers, view.ndim as usize) })
    };
    // SAFETY: the format is null, which stands for bytes, or a C string.
    let format = if view.format.is_null() { c"B" } else { unsafe { CStr::from_ptr(view.format) } };
    let (dtype, is_swapped) = parse(format.to_bytes(), view.itemsize as usize)
        .ok_or_else(|| Class::Type.saying(format_args!("no dtype has elements of the format {format:?}")))?;
    let extents = per_axis(view.shape).unwrap_or_default().iter().map(|&extent| extent as usize);
    let ty = ArrayType { dtype, shape: extents.collect() };
    let strides = per_axis(view.strides).map_or_else(|| dense_strides(&ty, dtype.size()), Strides::from_slice);
    Ok(Some(Foreign {
        owner,
        data: view.buf.cast(),
        ty,
        strides,
        is_swapped,
        access: Access::new(view.readonly != 0),
        site: Site::Host,
    }))
}

/// The memory of `object`, if it is a NumPy array of a dtype that `ml_dtypes` adds.
pub(super) fn import_added(object: &Bound<'_, PyAny>) -> Option<Foreign> {
    let name = object.getattr("dtype").ok()?.getattr("name").ok()?;
    let dtype = dtype::named(&name.extract::<String>().ok()?).ok()?;
    if !(dtype::is_added(dtype) && object.hasattr("__array_interface__").ok()?) {
        return None;
    }
    let words =
        import(&crate::gil::call(&object.getattr("view").ok()?, (format!("u{}", dtype.size()),)).ok()?).ok()??;
    Some(Foreign { ty: words.ty.with_dtype(dtype), ..words })
}

/// The dtype of a format of the `struct` module, and whether its bytes are in the other order.
fn parse(format: &[u8], size: usize) -> Option<(DType, bool)> {
    let (is_swapped, code) = match format {
        [b'<', code @ ..] => (cfg!(target_endian = "big"), code),
        [b'>' | b'!', code @ ..] => (cfg!(target_endian = "little"), code),
        [b'@' | b'=' | b'^', code @ ..] | code => (false, code),
    };
    let kind = match code {
        b"?" => Kind::Bool,
        b"b" | b"h" | b"i" | b"l" | b"q" | b"n" => Kind::Signed,
        b"B" | b"H" | b"I" | b"L" | b"Q" | b"N" => Kind::Unsigned,
        b"e" | b"f" | b"d" => Kind::Float,
        b"Zf" | b"Zd" | b"F" | b"D" => Kind::Complex,
        _ => return None,
    };
    Some((dtype::sized(kind, size)?, is_swapped))
}

fn format(dtype: DType) -> Option<&'static CStr> {
    // Where `long` has 64 bits, it is what NumPy takes for its own `int64`.
    let is_long = size_of::<std::ffi::c_long>() == 8;
    Some(match dtype {
        DType::Bool => c"?",
        DType::I8 => c"b",
        DType::I16 => c"h",
        DType::I32 => c"i",
        DType::I64 if is_long => c"l",
        DType::I64 => c"q",
        DType::U8 => c"B",
        DType::U16 => c"H",
        DType::U32 => c"I",
        DType::U64 if is_long => c"L",
        DType::U64 => c"Q",
        DType::F16 => c"e",
        DType::F32 => c"f",
        DType::F64 => c"d",
        DType::C64 => c"Zf",
        DType::C128 => c"Zd",
        _ => return None,
    })
}

/// What an exported view points into. The array that gave it may come to hold another tensor.
struct Exported {
    _tensor: Tensor,
    shape: Vec<isize>,
    strides: Vec<isize>,
}

/// Fills `view` with the elements of `tensor`, which `array` holds, for reading.
pub fn export(array: &Bound<'_, PyAny>, tensor: Tensor, view: &mut ffi::Py_buffer, flags: c_int) -> Outcome<()> {
    let asks = |flag| flags & flag == flag;
    let Some(format) = format(tensor.dtype()) else {
        return Err(
            Class::Buffer.saying(format_args!("the buffer protocol has no format for {}", dtype::name(tensor.dtype())))
        );
    };
    if asks(ffi::PyBUF_WRITABLE) || asks(ffi::PyBUF_F_CONTIGUOUS) && tensor.rank() > 1 {
        return Err(Class::Buffer.saying("an einloom array's memory is read-only, and not in Fortran's order"));
    }
    let orders = [ffi::PyBUF_C_CONTIGUOUS, ffi::PyBUF_F_CONTIGUOUS, ffi::PyBUF_ANY_CONTIGUOUS];
    let must_be_dense = !asks(ffi::PyBUF_STRIDES) || orders.into_iter().any(asks);
    let tensor = gil::released(array.py(), || {
        Ok(if must_be_dense { tensor.contiguous()? } else { tensor.evaluate()?.clone() })
    })?;

    let size = tensor.dtype().size() as isize;
    (view.buf, view.len, view.itemsize) = (first_element(&tensor)?.cast(), tensor.ty().bytes() as isize, size);
    (view.readonly, view.ndim) = (1, if asks(ffi::PyBUF_ND) { tensor.rank() as c_int } else { 1 });
    let shape = tensor.shape().iter().map(|&extent| extent as isize).collect();
    let strides = tensor.strides()?.iter().map(|stride| stride.wrapping_mul(size)).collect();
    let mut exported = Box::new(Exported { _tensor: tensor, shape, strides });
    if asks(ffi::PyBUF_FORMAT) {
        view.format = format.as_ptr().cast_mut();
    }
    if asks(ffi::PyBUF_ND) && view.ndim > 0 {
        view.shape = exported.shape.as_mut_ptr();
    }
    if asks(ffi::PyBUF_STRIDES) && view.ndim > 0 {
        view.strides = exported.strides.as_mut_ptr();
    }
    (view.obj, view.internal) = (array.clone().into_ptr(), Box::into_raw(exported).cast());
    Ok(())
}

/// # Safety
/// [`export`] filled `view`, which is released only once.
pub unsafe fn release(view: &ffi::Py_buffer) {
    // SAFETY: `export` leaked this box.
    drop(unsafe { Box::from_raw(view.internal.cast::<Exported>()) });
}
