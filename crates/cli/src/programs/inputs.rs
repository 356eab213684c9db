//! Where a program's arguments come from.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use einloom::{Shape, Tensor};
#[cfg(feature = "onnx")]
use einloom_onnx::{Extent, Model, Port};

use super::Program;

/// The flags that give arguments.
#[derive(clap::Args, Clone)]
pub struct Inputs {
    /// The arguments: arrays under the names of a model's inputs, or arr_0, arr_1, ... in the order of @main
    #[arg(long, value_name = "IN.npz")]
    pub inputs: Option<PathBuf>,
    /// Give an ONNX model zeros instead, with this extent along the axes of this name [default: 1]
    #[arg(long, value_name = "NAME=N", value_parser = named_extent, conflicts_with = "inputs")]
    extent: Vec<(String, usize)>,
}

fn named_extent(text: &str) -> Result<(String, usize)> {
    let (name, extent) = text.rsplit_once('=').context("it must be NAME=N, as in batch=8")?;
    Ok((name.to_owned(), extent.parse()?))
}

impl Inputs {
    pub fn is_given(&self) -> bool {
        self.inputs.is_some() || !self.extent.is_empty()
    }

    pub fn read(&self, program: &Program) -> Result<Vec<Tensor>> {
        match (program, &self.inputs) {
            #[cfg(feature = "onnx")]
            (Program::Onnx(session), None) => self.zeros(session.model()),
            #[cfg(feature = "onnx")]
            (Program::Onnx(session), Some(path)) => self.blame(session.model().arrange(einloom::io::read_npz(path)?)),
            (Program::Stablehlo(_), None) if self.is_given() => bail!("--extent is for ONNX models"),
            (Program::Stablehlo(_), None) => Ok(Vec::new()),
            (Program::Stablehlo(_), Some(path)) => {
                let mut arrays = einloom::io::read_npz(path)?;
                let arguments = Vec::from_iter((0..).map_while(|position| arrays.remove(&array_name(position))));
                if let Some(name) = arrays.keys().next() {
                    let (path, missing) = (path.display(), array_name(arguments.len()));
                    bail!(
                        "{path}: there is `{name}` but no `{missing}`: save the arguments with `numpy.savez(file, *arguments)`"
                    );
                }
                Ok(arguments)
            }
        }
    }

    #[cfg(feature = "onnx")]
    fn zeros(&self, model: &Model) -> Result<Vec<Tensor>> {
        for (name, _) in &self.extent {
            let mut extents = model.inputs().iter().flat_map(|port| port.shape.iter().flatten());
            let ports = Vec::from_iter(model.inputs().iter().map(Port::to_string)).join(", ");
            ensure!(extents.any(|it| *it == Extent::Named(name.clone())), "no axis is named `{name}` in {ports}");
        }
        let extent = |extent: &Extent| match extent {
            Extent::Fixed(extent) => *extent,
            Extent::Named(name) => self.extent.iter().rfind(|(own, _)| own == name).map_or(1, |given| given.1),
            Extent::Unknown => 1,
        };
        let zeros = |port: &Port| {
            let (Some(dtype), Some(shape)) = (port.dtype, &port.shape) else { bail!("{port} needs --inputs") };
            Ok(einloom::catch_misuse(|| Tensor::zeros(Shape::from_iter(shape.iter().map(extent)), dtype))?)
        };
        model.inputs().iter().map(zeros).collect()
    }

    /// Says where the arguments came from, if it is they that do not suit.
    pub fn blame<T>(&self, result: einloom::Result<T>) -> Result<T> {
        match (result, &self.inputs) {
            (Err(error), source) if error.kind() == einloom::ErrorKind::Type => Err(error).context(match source {
                Some(path) => path.display().to_string(),
                None => "--inputs is missing".into(),
            }),
            (result, _) => Ok(result?),
        }
    }
}

/// The name that `numpy.savez` gives to the array at this position.
pub fn array_name(position: usize) -> String {
    format!("arr_{position}")
}
