//! The base class of `einloom.Array`: a place that holds one tensor after another, or a view of such a place.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use einloom::{Complex32, Complex64, DType, Device, Element, Shape, Tensor, bf16, f16};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyList, PyTuple, PyType};
use pyo3::{ffi, intern};

use crate::dtype::{self, PyDType};
use crate::exchange::{buffer, commitment, dlpack};
use crate::failure::{Class, Outcome, caught};
use crate::memory::{Memory, Place, View, locked};
use crate::ops::{self, indexing};
use crate::parameter::Parameter;
use crate::scope::{Scope, is_tracing};
use crate::value::Value;
use crate::{element, gil};

static SUBCLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();

/// Names the subclass of `Handle` whose instances all results are.
#[pyfunction]
pub fn register(subclass: Bound<'_, PyType>) {
    SUBCLASS.get_or_init(subclass.py(), || subclass.clone().unbind());
}

fn blank(py: Python<'_>) -> PyResult<Bound<'_, Handle>> {
    let class = SUBCLASS.get(py).map_or_else(|| py.get_type::<Handle>(), |class| class.bind(py).clone());
    Ok(gil::call(&class, ())?.cast_into()?)
}

/// A new Python array that holds `value`.
pub fn wrap(py: Python<'_>, value: Value) -> PyResult<Bound<'_, PyAny>> {
    let array = blank(py)?;
    array.get().memory().replace(Some(value));
    Ok(array.into_any())
}

/// What of `einloom.Array` is written in Rust.
#[pyclass(frozen, subclass, weakref, module = "einloom._core")]
pub struct Handle {
    place: Mutex<Place>,
    is_donated: AtomicBool,
}

const EMPTY: &str = "this array holds nothing: it was donated, or did not come from a function such as `asarray`";

impl Handle {
    /// What it holds, for its elements to be used.
    pub fn value(&self) -> Outcome<Value> {
        let place = self.place()?;
        if is_tracing() {
            place.memory().writes.capture();
        }
        let Place::Part(view) = place else { return self.whole() };
        if let Some(value) = view.remembered() {
            return Ok(value);
        }
        let seen = view.memory.writes.count();
        let value = Python::attach(|py| {
            Value::of(&gil::call(&view.layout.bind(py).getattr(intern!(py, "take"))?, (self._whole(py)?,))?)
        })?;
        if Scope::current() == view.memory.made_in {
            view.remember(value.clone(), seen);
        }
        Ok(value)
    }

    /// Empties it. Other views of its memory keep their values.
    pub fn donate(&self) {
        self.is_donated.store(true, Relaxed);
        if locked(&self.place).is_alone() {
            let memory = self.memory();
            memory.replace(None);
            self.move_to(Place::Whole(memory));
        }
    }

    /// Takes back what `donate` gave.
    pub fn restore(&self, tensor: Tensor) {
        if self.memory().whole().is_none() {
            self.memory().replace(Some(tensor.into()));
        }
        self.is_donated.store(false, Relaxed);
    }

    fn place(&self) -> Outcome<Place> {
        if self.is_donated.load(Relaxed) { Err(Class::Value.saying(EMPTY)) } else { Ok(locked(&self.place).clone()) }
    }

    fn move_to(&self, place: Place) {
        let _old = std::mem::replace(&mut *locked(&self.place), place);
    }

    fn memory(&self) -> Arc<Memory> {
        locked(&self.place).memory().clone()
    }

    /// The value of all its memory.
    fn whole(&self) -> Outcome<Value> {
        self.place()?.memory().whole().ok_or_else(|| Class::Value.saying(EMPTY))
    }

    /// Its elements, for them to be read. A Python number keeps all its digits.
    ///
    /// Under `grad`, integers and bools can be read. Floats cannot, since what is made of them would lose its derivative.
    fn tensor(&self) -> Outcome<Tensor> {
        let tensor = match self.value()? {
            Value::Weak(number) => number,
            array => Tensor::from_value(&array)?,
        };
        Ok(if is_tracing() && !tensor.dtype().real().is_float() { tensor.untraced() } else { tensor })
    }

    fn with_shape<R>(&self, read: impl FnOnce(&[usize]) -> R) -> Outcome<R> {
        if let Place::Part(view) = self.place()? {
            return Ok(read(&view.ty.shape));
        }
        match self.whole()? {
            Value::Array(tensor) | Value::Weak(tensor) => Ok(read(tensor.shape())),
            other => Err(other.is_not("an array")),
        }
    }

    /// Its memory, unless a write to that would not do what it seems to.
    fn writable(&self) -> Outcome<Arc<Memory>> {
        let memory = self.memory();
        if is_tracing() && memory.made_in != Scope::current() {
            return Err(Class::Type.saying(
                "a function that is being traced cannot write an array from outside it, since it does not run when \
                 its program does: return `x.at[key].set(value)` instead",
            ));
        } else if self._is_borrowed()? {
            return Err(
                Class::Value.saying("this array is a read-only view of another library's: write that, or a copy")
            );
        }
        Ok(memory)
    }

    /// Writes one number to one [cell](element::cell), if that is all that is asked for. It says whether it was.
    fn set_element(&self, key: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> Outcome<bool> {
        let (Place::Whole(_), Value::Array(mut tensor)) = (self.place()?, self.whole()?) else { return Ok(false) };
        let Some(cell) = element::cell(&tensor, key) else { return Ok(false) };
        // Reading a view may let another thread write, which would leave `tensor` out of date.
        let seen = self._writes();
        let number = Value::native(value).ok().flatten().and_then(|value| value.to_holder(tensor.dtype()).ok());
        let Some(number) = number.filter(|it| it.rank() == 0 && it.is_evaluated() && seen == self._writes()) else {
            return Ok(false);
        };
        let memory = self.writable()?;
        // Unless the memory lets go of its tensor, the write would copy it.
        memory.replace(None);
        let outcome = element::set(&mut tensor, &cell, &number);
        memory.replace(Some(tensor.into()));
        outcome?;
        memory.writes.add_one();
        Ok(true)
    }

    /// Whether it has been written since it had `seen` writes.
    fn is_ahead_of(&self, seen: Option<u64>) -> bool {
        seen.is_some_and(|seen| seen != self._writes())
    }
}

#[pymethods]
impl Handle {
    #[new]
    fn new() -> Handle {
        Handle { place: Mutex::new(Place::Whole(Arc::new(Memory::empty()))), is_donated: AtomicBool::new(false) }
    }

    /// The type of each element.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyDType>> {
        let dtype = match self.place()? {
            Place::Part(view) => view.ty.dtype,
            Place::Whole(_) => self.whole()?.dtype()?,
        };
        Ok(dtype::object(py, dtype)?)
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
        Ok(self.whole()?.number().is_some())
    }

    /// Whether its memory is another library's.
    #[getter]
    fn _is_borrowed(&self) -> Outcome<bool> {
        Ok(self.whole()?.is_borrowed())
    }

    /// How many times its memory has been written.
    #[getter]
    fn _writes(&self) -> u64 {
        self.memory().writes.count()
    }

    /// Where its elements lie, if it is a view.
    #[getter]
    fn _layout(&self, py: Python<'_>) -> Outcome<Option<Py<PyAny>>> {
        Ok(match self.place()? {
            Place::Part(view) => Some(view.layout.clone_ref(py)),
            Place::Whole(_) => None,
        })
    }

    /// An array of all its memory.
    fn _whole<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, Handle>> {
        let array = blank(py)?;
        array.get().move_to(Place::Whole(self.memory()));
        Ok(array)
    }

    /// What tells its memory from every other that is alive.
    #[getter]
    fn _memory(&self) -> usize {
        Arc::as_ptr(&self.memory()).addr()
    }

    /// Makes this new array, which was taken from `source` when that had had `seen` writes, a view of its memory.
    fn _join(&self, source: &Handle, layout: Py<PyAny>, seen: u64) -> Outcome<()> {
        let tensor = Tensor::from_value(&self.whole()?)?;
        let view = Arc::new(View { memory: source.memory(), layout, ty: tensor.ty().clone() });
        view.remember(tensor.into(), seen);
        self.move_to(Place::Part(view));
        Ok(())
    }

    /// Gives all its memory the value of `other`, unless it has been written since it had `seen` writes. It says which.
    #[pyo3(signature = (other, seen = None))]
    fn _assign(&self, other: &Handle, seen: Option<u64>) -> Outcome<bool> {
        let (memory, value) = (self.writable()?, other.value()?);
        if self.is_ahead_of(seen) {
            return Ok(false);
        }
        memory.writes.add_one();
        memory.replace(Some(value));
        Ok(true)
    }

    /// As `_assign`, for the part that `key` selects when all its memory is arranged in `shape`.
    #[pyo3(signature = (shape, key, value, seen = None))]
    fn _store(
        &self,
        shape: Vec<usize>,
        key: &Bound<'_, PyAny>,
        value: &Bound<'_, PyAny>,
        seen: Option<u64>,
    ) -> Outcome<bool> {
        let memory = self.writable()?;
        let (py, mut key, mut value) = (key.py(), Value::of(key)?, Value::of(value)?);
        if !is_tracing() {
            let pending = Some(Tensor::from_value(&self.whole()?)?).filter(|tensor| !tensor.is_evaluated());
            gil::released(py, || ops::settle([&mut key, &mut value, &mut pending.into()]))?;
        }
        // What is left takes the time of the part alone. The GIL is kept for it, so no thread sees it half done.
        if self.is_ahead_of(seen) {
            return Ok(false);
        }
        let mut tensor = Tensor::from_value(&self.whole()?)?;
        let (own_shape, shape) = (tensor.shape().clone(), Shape::from_iter(shape));
        let arranged =
            |tensor: Tensor, shape: Shape| if *tensor.shape() == shape { tensor } else { tensor.reshape(shape) };
        memory.replace(None);
        tensor = arranged(tensor, shape);
        let outcome = caught(|| indexing::store(&mut tensor, &key, &value));
        memory.replace(Some(arranged(tensor, own_shape).into()));
        outcome.map(|()| memory.writes.add_one()).map(|()| true)
    }

    /// It is here because a method in Python could not tell its own references from those of a name.
    fn __setitem__(slf: &Bound<'_, Self>, key: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<()> {
        // SAFETY: the pointer is to a live object.
        let has_one_reference = unsafe { ffi::Py_REFCNT(slf.as_ptr()) } == 1 && locked(&slf.get().place).is_alone();
        if !has_one_reference && slf.get().set_element(key, value)? {
            return Ok(());
        }
        gil::call(&slf.getattr(intern!(slf.py(), "_set_item"))?, (key, value, has_one_reference)).map(drop)
    }

    fn __getitem__<'py>(slf: &Bound<'py, Self>, key: &Bound<'py, PyAny>) -> Outcome<Bound<'py, PyAny>> {
        if let Value::Array(tensor) = slf.get().value()?
            && let Some(cell) = element::cell(&tensor, key)
        {
            return Ok(wrap(slf.py(), element::get(&tensor, &cell)?.into())?);
        }
        Ok(gil::call(&slf.getattr(intern!(slf.py(), "_get_item"))?, (key,))?)
    }

    /// The elements as Python numbers, in row-major order.
    fn _elements<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyList>> {
        fn list<'py, T: Element>(py: Python<'py>, x: &Tensor, value: fn(T) -> Value) -> Outcome<Bound<'py, PyList>> {
            let list = PyList::empty(py);
            x.as_slice()?.iter().try_for_each(|&element| list.append(value(element).into_python(py)?))?;
            Ok(list)
        }
        let tensor = self.tensor()?;
        let dense = || {
            let mut dense = tensor.cast(tensor.dtype().native()).contiguous()?;
            // A lender may have written any byte where a bool was.
            if dense.is_borrowed() && dense.dtype() == DType::Bool {
                dense.unshare()?;
            }
            Ok(dense)
        };
        let x = &if tensor.rank() == 0 && tensor.has_host_storage() { dense() } else { gil::released(py, dense) }?;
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

    /// The name of the device that it is committed to, if it is.
    #[getter]
    fn _commitment(&self) -> Outcome<Option<&'static str>> {
        Ok(match self.whole()? {
            Value::Array(tensor) => commitment(&tensor).map(Device::name),
            _ => None,
        })
    }

    /// A DLPack capsule. `copy` is that of `__dlpack__`, and `stream` is what waits for it on a GPU.
    fn _to_dlpack<'py>(
        &self,
        py: Python<'py>,
        versioned: bool,
        copy: Option<bool>,
        stream: Option<usize>,
    ) -> Outcome<Bound<'py, PyAny>> {
        if !versioned && copy == Some(false) {
            return Err(
                Class::Buffer.saying("DLPack before version 1 cannot say that memory is read-only, so it gets a copy")
            );
        }
        let mut tensor = self.tensor()?;
        let (elements, is_copy) = gil::released(py, || {
            // PyTorch takes no negative stride, and JAX none of zero.
            let is_odd = tensor.strides()?.iter().zip(tensor.shape().iter()).any(|(&step, &len)| step <= 0 && len > 1);
            let is_copy = copy.unwrap_or(is_odd || !versioned);
            if is_copy {
                tensor.unshare()?;
            }
            Ok((dlpack::Elements::new(tensor, stream)?, is_copy))
        })?;
        if versioned { dlpack::export_versioned(py, elements, is_copy) } else { dlpack::export(py, elements) }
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
