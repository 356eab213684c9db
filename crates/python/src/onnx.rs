//! ONNX models, beneath `einloom.onnx`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use einloom::Tensor;
use einloom_onnx::{Extent, Model, Port, Session};
use pyo3::prelude::*;

use crate::exchange::Foreign;
use crate::failure::{Class, Outcome};
use crate::value::Value;
use crate::{array, dtype, gil};

/// The names of the ops that a model may use.
#[pyfunction]
pub fn onnx_ops() -> Vec<&'static str> {
    einloom_onnx::supported_ops()
}

/// A model, compiled for each shape of its inputs.
#[pyclass(frozen, module = "einloom")]
pub struct OnnxSession(Session);

/// A name, the name of a dtype, and the extents.
type Described = (String, Option<String>, Option<Vec<Option<Stated>>>);

#[derive(IntoPyObject)]
enum Stated {
    Fixed(usize),
    Named(String),
}

fn described(ports: &[Port]) -> Vec<Described> {
    let stated = |extent: &Extent| match extent {
        Extent::Fixed(extent) => Some(Stated::Fixed(*extent)),
        Extent::Named(name) => Some(Stated::Named(name.clone())),
        Extent::Unknown => None,
    };
    let shape = |port: &Port| port.shape.as_ref().map(|shape| shape.iter().map(stated).collect());
    ports.iter().map(|port| (port.name.clone(), port.dtype.map(dtype::name), shape(port))).collect()
}

#[pymethods]
impl OnnxSession {
    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> Outcome<OnnxSession> {
        gil::released(py, || Ok(OnnxSession(Session::new(&Model::load(path)?))))
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, bytes: &[u8]) -> Outcome<OnnxSession> {
        gil::released(py, || Ok(OnnxSession(Session::new(&Model::from_bytes(bytes)?))))
    }

    fn inputs(&self) -> Vec<Described> {
        described(self.0.model().inputs())
    }

    fn outputs(&self) -> Vec<Described> {
        described(self.0.model().outputs())
    }

    fn metadata(&self) -> BTreeMap<String, String> {
        self.0.model().metadata().clone()
    }

    /// All outputs, each in memory of its own, for arrays by name.
    fn run<'py>(&self, py: Python<'py>, feed: Vec<(String, Bound<'py, PyAny>)>) -> Outcome<Vec<Bound<'py, PyAny>>> {
        let viewed = |(name, object): (String, Bound<'py, PyAny>)| {
            let foreign =
                Foreign::of(&object)?.ok_or_else(|| Class::Type.saying(format_args!("`{name}` is no array")))?;
            Ok((name, foreign.view()?))
        };
        let named = feed.into_iter().map(viewed).collect::<Outcome<Vec<_>>>()?;
        let outputs = gil::released(py, || {
            let mut outputs = self.0.run(&self.0.model().arrange(named)?)?;
            outputs.iter_mut().try_for_each(Tensor::unshare)?;
            Ok(outputs)
        })?;
        outputs.into_iter().map(|output| Ok(array::wrap(py, Value::Array(output))?)).collect()
    }
}
