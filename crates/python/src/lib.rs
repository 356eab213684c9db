//! `einloom._core`, the extension module beneath the Python package.
//!
//! Python objects become `Value`s, a table of ops works on those without the GIL, and the results become
//! Python objects again. Signatures, defaults and nested containers belong to the package's Python source.

mod array;
mod command;
mod dtype;
mod element;
mod exchange;
mod failure;
mod gil;
mod memory;
mod onnx;
mod ops;
mod parameter;
mod program;
mod scope;
mod value;
mod wording;
mod xla;

/// Arrays, their ops, and compiled programs. Import `einloom` instead.
#[pyo3::pymodule(gil_used = true)]
mod _core {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::array::{Handle, register};
    #[pymodule_export]
    use crate::command::run_command;
    #[pymodule_export]
    use crate::dtype::{PyDType, default_dtype};
    #[pymodule_export]
    use crate::exchange::borrow;
    #[pymodule_export]
    use crate::onnx::{OnnxSession, onnx_ops};
    #[pymodule_export]
    use crate::ops::apply;
    #[pymodule_export]
    use crate::program::{Program, signature};
    #[pymodule_export]
    use crate::scope::{Captures, is_tracing};
    #[pymodule_export]
    use crate::xla::{pjrt_api, set_xla_callbacks, xla_aliases, xla_handler};

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        // Every panic becomes an exception. This module has its own standard library, so no other's hook changes.
        std::panic::set_hook(Box::new(|_| {}));
        #[cfg(unix)]
        crate::gil::guard_forks();
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
