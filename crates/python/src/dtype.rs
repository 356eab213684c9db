//! Dtypes under their Python names, and the ones that Python's numbers take.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use einloom::{DType, Kind, Tensor};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyInt, PyString, PyType};

use crate::failure::{Class, Outcome};

/// Whether floats are `float64` where nothing else decides.
static DEFAULTS_ARE_WIDE: AtomicBool = AtomicBool::new(false);

/// The type of an array's elements. `DType("float32")` and `DType(numpy.float32)` are `einloom.float32`.
#[pyclass(frozen, name = "DType", module = "einloom")]
pub struct PyDType(pub DType);

#[pymethods]
impl PyDType {
    #[new]
    fn new(description: &Bound<'_, PyAny>) -> Outcome<Py<PyDType>> {
        let Some(dtype) = described(description) else {
            return Err(Class::Type.saying(format_args!("{} is not one of einloom's dtypes", description.repr()?)));
        };
        Ok(object(description.py(), dtype)?.unbind())
    }

    /// The name, as NumPy has it.
    #[getter]
    fn name(&self) -> String {
        name(self.0)
    }

    /// The size of one element, in bytes.
    #[getter]
    fn itemsize(&self) -> usize {
        self.0.size()
    }

    /// How many of an element's bits are in use.
    #[getter]
    fn _bits(&self) -> u32 {
        self.0.bits()
    }

    /// The dtype whose buffers stand in for this one's, if NumPy needs `ml_dtypes` for it: its bits, or else its values.
    #[getter]
    fn _stand_in(&self) -> Option<String> {
        let has_whole_bytes = self.0.bits() >= 8;
        let words = sized(Kind::Unsigned, self.0.size()).filter(|_| has_whole_bytes);
        is_added(self.0).then(|| name(words.unwrap_or(self.0.native())))
    }

    /// The family, by the name that `isdtype` knows it by.
    #[getter]
    fn family(&self) -> &'static str {
        match self.0.kind() {
            Kind::Bool => "bool",
            Kind::Signed => "signed integer",
            Kind::Unsigned => "unsigned integer",
            Kind::Float => "real floating",
            Kind::Complex => "complex floating",
        }
    }

    /// NumPy's dtype, by which NumPy takes this object for that.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        numpy_dtype(PyString::new(py, &self.name()).as_any())
    }

    /// It equals its name, and whatever else NumPy takes for the same dtype.
    fn __eq__(&self, other: &Bound<'_, PyAny>) -> bool {
        if let Ok(other) = other.cast::<PyDType>() {
            return self.0 == other.get().0;
        }
        let is_spelled = |text: Bound<'_, PyString>| text == self.name().as_str();
        other.cast().cloned().is_ok_and(is_spelled)
            || !other.is_none() && numpy_dtype(other).and_then(|dtype| dtype.str()).is_ok_and(is_spelled)
    }

    /// That of NumPy's dtype, which hashes its kind, byte order, flags, size and alignment. NumPy need not be there.
    fn __hash__(&self, py: Python<'_>) -> PyResult<isize> {
        let kind = match self.0.kind() {
            // Of the dtypes that `ml_dtypes` adds, one calls itself a float.
            _ if is_added(self.0) && self.0 != DType::F8E5M2 => b"V",
            Kind::Bool => b"b",
            Kind::Signed => b"i",
            Kind::Unsigned => b"u",
            Kind::Float => b"f",
            Kind::Complex => b"c",
        };
        let order = if self.0.size() == 1 && !is_added(self.0) { b"|" } else { b"<" };
        let flags = if is_added(self.0) { 0x40 } else { 0 };
        (kind, order, flags, self.0.size(), self.0.real().size()).into_pyobject(py)?.hash()
    }

    fn __str__(&self) -> String {
        self.name()
    }

    fn __repr__(&self) -> String {
        format!("einloom.{}", self.name())
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyType>, (String,)) {
        (py.get_type::<PyDType>(), (self.name(),))
    }
}

/// The dtype that is ours, or has this name, or that NumPy takes `description` for. Only the last needs NumPy.
fn described(description: &Bound<'_, PyAny>) -> Option<DType> {
    if let Ok(dtype) = description.cast::<PyDType>() {
        return Some(dtype.get().0);
    }
    let by_name = |name: &Bound<'_, PyAny>| named(name.cast::<PyString>().ok()?.to_str().ok()?).ok();
    // NumPy takes `None` for `float64`, and an array of ours for its dtype.
    let is_mistaken = description.is_none() || description.is_instance_of::<crate::array::Handle>();
    let by_numpy = || by_name(&numpy_dtype(description).ok().filter(|_| !is_mistaken)?.getattr("name").ok()?);
    by_name(description).or_else(|| Number::of_type(description).map(Number::exact_dtype)).or_else(by_numpy)
}

/// The dtype of one of Python's types of number, where no array gives it one.
#[pyfunction]
pub fn default_dtype<'py>(kind: &Bound<'py, PyAny>) -> Outcome<Bound<'py, PyDType>> {
    let number = Number::of_type(kind).ok_or_else(|| Class::Type.saying("it is no type of Python's numbers"))?;
    Ok(object(kind.py(), number.default_dtype())?)
}

pub fn set_default(float: DType) -> Outcome<()> {
    if !matches!(float, DType::F32 | DType::F64) {
        return Err(
            Class::Type.saying(format_args!("set_default_dtype: it must be float32 or float64, not {}", name(float)))
        );
    }
    DEFAULTS_ARE_WIDE.store(float == DType::F64, Relaxed);
    Ok(())
}

/// The operand of an op whose results are floats. The library makes `float32` of integers, whatever the default.
pub fn inexact(x: &Tensor) -> Tensor {
    let widens = Number::of(x.dtype()) <= Number::Int && DEFAULTS_ARE_WIDE.load(Relaxed);
    if widens { x.cast(DType::F64) } else { x.clone() }
}

fn numpy_dtype<'py>(description: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    crate::gil::call(&description.py().import("numpy")?.getattr("dtype")?, (description,))
}

/// The one Python object of a dtype.
pub fn object(py: Python<'_>, dtype: DType) -> PyResult<Bound<'_, PyDType>> {
    static OBJECTS: PyOnceLock<Vec<Py<PyDType>>> = PyOnceLock::new();
    let objects =
        OBJECTS.get_or_try_init(py, || DType::ALL.iter().map(|&dtype| Py::new(py, PyDType(dtype))).collect())?;
    Ok(objects[dtype as usize].bind(py).clone())
}

pub fn name(dtype: DType) -> String {
    let stem = match dtype.kind() {
        Kind::Bool => return "bool".into(),
        Kind::Signed => "int",
        Kind::Unsigned => "uint",
        Kind::Float if dtype == DType::BF16 => "bfloat",
        Kind::Float if dtype.is_narrow() => return format!("float{}_{}", dtype.bits(), &dtype.name()[2..]),
        Kind::Float => "float",
        Kind::Complex => "complex",
    };
    format!("{stem}{}", dtype.bits())
}

/// Whether NumPy has it only through `ml_dtypes`.
pub fn is_added(dtype: DType) -> bool {
    dtype == DType::BF16 || dtype.is_narrow()
}

pub fn named(text: &str) -> Outcome<DType> {
    let found = DType::ALL.iter().copied().find(|&dtype| name(dtype) == text);
    found.ok_or_else(|| Class::Type.saying(format_args!("must be that of a dtype, not {text:?}")))
}

/// The dtype of this kind and size. Of the two 16-bit floats, it is IEEE's.
pub fn sized(kind: Kind, bytes: usize) -> Option<DType> {
    DType::NATIVE.iter().copied().find(|dtype| dtype.kind() == kind && dtype.size() == bytes)
}

/// Python's types of number, each of which holds those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Number {
    Bool,
    Int,
    Float,
    Complex,
}

impl Number {
    pub fn of(dtype: DType) -> Number {
        match dtype.kind() {
            Kind::Bool => Number::Bool,
            Kind::Signed | Kind::Unsigned => Number::Int,
            Kind::Float => Number::Float,
            Kind::Complex => Number::Complex,
        }
    }

    fn of_type(kind: &Bound<'_, PyAny>) -> Option<Number> {
        let py = kind.py();
        let types =
            [py.get_type::<PyBool>(), py.get_type::<PyInt>(), py.get_type::<PyFloat>(), py.get_type::<PyComplex>()];
        let numbers = [Number::Bool, Number::Int, Number::Float, Number::Complex];
        types.iter().position(|own| kind.is(own)).map(|position| numbers[position])
    }

    /// The dtype of such a number where no array gives it one.
    pub fn default_dtype(self) -> DType {
        if DEFAULTS_ARE_WIDE.load(Relaxed) { self.exact_dtype() } else { self.narrow_dtype() }
    }

    fn narrow_dtype(self) -> DType {
        [DType::Bool, DType::I64, DType::F32, DType::C64][self as usize]
    }

    /// The dtype that keeps all of such a number's digits.
    pub fn exact_dtype(self) -> DType {
        [DType::Bool, DType::I64, DType::F64, DType::C128][self as usize]
    }

    /// The dtype of an op on such a number and an array.
    pub fn beside(self, array: DType) -> DType {
        let own = match Number::of(array) {
            kind if self <= kind => return array,
            // A complex number takes the precision of the floats that it meets.
            Number::Float => self.narrow_dtype(),
            _ => self.default_dtype(),
        };
        einloom::result_type([array.native(), own]).expect("dtypes of different kinds promote")
    }
}
