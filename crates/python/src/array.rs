//! The base class of `einloom.Array`: a place that holds one tensor after another.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::{Mutex, MutexGuard, PoisonError};

use einloom::{Complex32, Complex64, DType, Element, Tensor, bf16, f16};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyList, PyTuple, PyType};
use pyo3::{ffi, intern};

use crate::dtype::{self, PyDType};
use crate::exchange::{buffer, dlpack};
use crate::failure::{Class, Outcome, caught};
use crate::gil;
use crate::ops::{self, indexing};
use crate::parameter::Parameter;
use crate::scope::{Scope, Writes, is_tracing};
use crate::value::Value;

static SUBCLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();

/// Names the subclass of `Handle` whose instances all results are.
#[pyfunction]
pub fn register(subclass: Bound<'_, PyType>) {
    SUBCLASS.get_or_init(subclass.py(), || subclass.clone().unbind());
}

/// A new Python array that holds `value`.
pub fn wrap(py: Python<'_>, value: Value) -> PyResult<Bound<'_, PyAny>> {
    let array = SUBCLASS.get(py).map_or_else(|| py.get_type::<Handle>(), |class| class.bind(py).clone()).call0()?;
    array.cast::<Handle>()?.get().replace(Some(value));
    Ok(array)
}

/// What of `einloom.Array` is written in Rust.
#[pyclass(frozen, subclass, weakref, module = "einloom._core")]
pub struct Handle {
    value: Mutex<Option<Value>>,
    made_in: Scope,
    writes: Writes,
}

impl Handle {
    /// What it holds, for its elements to be used.
    pub fn value(&self) -> Outcome<Value> {
        if self.made_in == Scope::OUTSIDE && is_tracing() {
            self.writes.capture();
        }
        self.held()
    }

    fn held(&self) -> Outcome<Value> {
        let emptied = "this array holds nothing: it was donated, or did not come from a function such as `asarray`";
        self.lock().clone().ok_or_else(|| Class::Value.saying(emptied))
    }

    pub fn replace(&self, value: Option<Value>) {
        // Dropping may run a lender's code, so it waits for the lock to be released.
        let _old = std::mem::replace(&mut *self.lock(), value);
    }

    fn tensor(&self) -> Outcome<Tensor> {
        Tensor::from_value(&self.value()?)
    }

    fn with_shape<R>(&self, read: impl FnOnce(&[usize]) -> R) -> Outcome<R> {
        match self.held()? {
            Value::Array(tensor) | Value::Weak(tensor) => Ok(read(tensor.shape())),
            other => Err(other.is_not("an array")),
        }
    }

    /// Refuses a write that would not do what it seems to.
    fn check_writable(&self) -> Outcome<()> {
        if is_tracing() && self.made_in != Scope::current() {
            return Err(Class::Type.saying(
                "a function that is being traced cannot write an array from outside it, since it does not run when \
                 its program does: return `x.at[key].set(value)` instead",
            ));
        } else if self.held()?.is_borrowed() {
            return Err(
                Class::Value.saying("this array is a read-only view of another library's: write that, or a copy")
            );
        }
        Ok(())
    }

    /// Whether it has been written since it had `seen` writes.
    fn is_ahead_of(&self, seen: Option<u64>) -> bool {
        seen.is_some_and(|seen| seen != self.writes.count())
    }

    fn lock(&self) -> MutexGuard<'_, Option<Value>> {
        self.value.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl Handle {
    #[new]
    fn new() -> Handle {
        Handle { value: Mutex::new(None), made_in: Scope::current(), writes: Writes::default() }
    }

    /// The type of each element.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyDType>> {
        Ok(dtype::object(py, self.held()?.dtype()?)?)
    }

    /// The extents.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyTuple>> {
        Ok(self.with_shape(|shape| PyTuple::new(py, shape))??)
    }

    /// The number of axes.
    #[getter]
    fn ndim(&self) -> Outcome<usize> {
        self.with_shape(<[usize]>::len)
    }

    /// The number of elements.
    #[getter]
    fn size(&self) -> Outcome<usize> {
        self.with_shape(|shape| if shape.contains(&0) { 0 } else { shape.iter().product() })
    }

    /// Whether it stands for a Python number, which no write changes.
    #[getter]
    fn _is_number(&self) -> Outcome<bool> {
        Ok(self.held()?.number().is_some())
    }

    /// How many times it has been written.
    #[getter]
    fn _writes(&self) -> u64 {
        self.writes.count()
    }

    /// Holds what `other` does from now on, unless it has been written since it had `seen` writes. It says which.
    #[pyo3(signature = (other, seen = None))]
    fn _assign(&self, other: &Handle, seen: Option<u64>) -> Outcome<bool> {
        self.check_writable()?;
        if self.is_ahead_of(seen) {
            return Ok(false);
        }
        let value = other.value()?;
        self.writes.add_one();
        self.replace(Some(value));
        Ok(true)
    }

    /// As `_assign`, for the part that `key` selects.
    #[pyo3(signature = (key, value, seen = None))]
    fn _store(&self, key: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>, seen: Option<u64>) -> Outcome<bool> {
        self.check_writable()?;
        let (py, mut key, mut value) = (key.py(), Value::of(key)?, Value::of(value)?);
        if !is_tracing() {
            let pending = Some(self.tensor()?).filter(|tensor| !tensor.is_evaluated());
            gil::released(py, || ops::settle([&mut key, &mut value, &mut pending.into()]))?;
        }
        // What is left takes the time of the part alone. The GIL is kept for it, so no thread sees it half done.
        if self.is_ahead_of(seen) {
            return Ok(false);
        }
        let mut tensor = self.tensor()?;
        self.replace(None);
        let outcome = caught(|| indexing::store(&mut tensor, &key, &value));
        self.replace(Some(tensor.into()));
        outcome.map(|()| self.writes.add_one()).map(|()| true)
    }

    /// It is here because a method in Python could not tell its own references from those of a name.
    fn __setitem__(slf: &Bound<'_, Self>, key: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<()> {
        // SAFETY: the pointer is to a live object.
        let has_one_reference = unsafe { ffi::Py_REFCNT(slf.as_ptr()) } == 1;
        slf.call_method1(intern!(slf.py(), "_set_item"), (key, value, has_one_reference)).map(drop)
    }

    /// The elements as Python numbers, in row-major order.
    fn _elements<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyList>> {
        fn list<'py, T: Element>(py: Python<'py>, x: &Tensor, value: fn(T) -> Value) -> Outcome<Bound<'py, PyList>> {
            let list = PyList::empty(py);
            x.as_slice()?.iter().try_for_each(|&element| list.append(value(element).into_python(py)?))?;
            Ok(list)
        }
        let tensor = match self.value()? {
            Value::Weak(number) => number,
            array => Tensor::from_value(&array)?,
        };
        let x = &gil::released(py, || {
            let mut dense = tensor.contiguous()?;
            // A lender may have written any byte where a bool was.
            if dense.is_borrowed() && dense.dtype() == DType::Bool {
                dense.unshare()?;
            }
            Ok(dense)
        })?;
        macro_rules! lists {
            ($($variant:ident: $($dtype:ident $element:ty),*;)*) => {
                match x.dtype() {
                    $($(DType::$dtype => list(py, x, |element: $element| Value::$variant(element.into())),)*)*
                    DType::C64 => list(py, x, |z: Complex32| Value::Complex(Complex64::new(z.re.into(), z.im.into()))),
                    other => unreachable!("the package has no {other}"),
                }
            };
        }
        lists! {
            Bool: Bool bool;
            Int: I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64;
            Float: F16 f16, BF16 bf16, F32 f32, F64 f64;
            Complex: C128 Complex64;
        }
    }

    /// A DLPack capsule. `copy` is that of `__dlpack__`.
    fn _to_dlpack<'py>(&self, py: Python<'py>, versioned: bool, copy: Option<bool>) -> Outcome<Bound<'py, PyAny>> {
        if !versioned && copy == Some(false) {
            return Err(
                Class::Buffer.saying("DLPack before version 1 cannot say that memory is read-only, so it gets a copy")
            );
        }
        let mut tensor = self.tensor()?;
        let is_copy = gil::released(py, || {
            // PyTorch takes no negative stride, and JAX none of zero.
            let is_odd = tensor.strides()?.iter().zip(tensor.shape().iter()).any(|(&step, &len)| step <= 0 && len > 1);
            let is_copy = copy.unwrap_or(is_odd || !versioned);
            if is_copy {
                tensor.unshare()?;
            }
            Ok(is_copy)
        })?;
        if versioned { dlpack::export_versioned(py, tensor, is_copy) } else { dlpack::export(py, tensor) }
    }

    unsafe fn __getbuffer__(slf: Bound<'_, Self>, view: *mut ffi::Py_buffer, flags: c_int) -> PyResult<()> {
        // SAFETY: Python passes a view to be filled, whose `obj` must be null if that fails.
        let view = unsafe {
            view.write(ffi::Py_buffer::new());
            &mut *view
        };
        Ok(buffer::export(slf.as_any(), slf.get().tensor()?, view, flags)?)
    }

    unsafe fn __releasebuffer__(&self, view: *mut ffi::Py_buffer) {
        // SAFETY: Python passes each view that `__getbuffer__` filled, once.
        unsafe { buffer::release(&*view) }
    }
}
