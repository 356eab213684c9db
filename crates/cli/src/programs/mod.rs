//! The commands on StableHLO programs and ONNX models, and the arguments that they share.

pub mod bench;
pub mod check;
mod inputs;
pub mod inspect;
pub mod run;

use std::path::{Path, PathBuf};

use anyhow::Result;
use einloom::stablehlo::Function;
#[cfg(feature = "onnx")]
use einloom_onnx::{Model, Session};

pub use self::inputs::{Inputs, array_name};

/// The program that a command works on, and the form of its report.
#[derive(clap::Args)]
struct Subject {
    /// A model whose name ends in .onnx, or a file of StableHLO: text, bytecode, or what jax.export serializes
    #[arg(value_name = "P.mlir|M.onnx")]
    program: PathBuf,
    /// Print the results as one JSON object
    #[arg(long)]
    json: bool,
}

pub enum Program {
    Stablehlo(Function),
    #[cfg(feature = "onnx")]
    Onnx(Session),
}

impl Program {
    pub fn load(path: &Path) -> Result<Program> {
        Ok(match path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnx")) {
            #[cfg(feature = "onnx")]
            true => Program::Onnx(Session::new(&Model::load(path)?)),
            #[cfg(not(feature = "onnx"))]
            true => anyhow::bail!("{}: reading it needs the cargo feature `onnx`", path.display()),
            false => Program::Stablehlo(Function::load(path)?),
        })
    }
}

/// A report that is all one text.
pub fn text_report(text: &str, json: bool) -> String {
    if json { serde_json::json!({ "text": text }).to_string() } else { text.trim_end().into() }
}
