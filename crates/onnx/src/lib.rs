//! ONNX models as einloom's own: run them, differentiate them, fine-tune them, and save them again.
//!
//! A [`Model`] is a tree of named weights with a function, so every transform and optimiser takes it. A [`Session`]
//! compiles one for inference, once for each shape of its inputs.
//!
//! ```no_run
//! use einloom::prelude::*;
//! use einloom_onnx::{Model, Session};
//!
//! let model = Model::load("resnet18.onnx")?;
//! let images = Tensor::zeros([1, 3, 224, 224], DType::F32);
//! let logits = Session::new(&model).run([&images])?;
//! let gradients = grad(|model: &Model| model.forward([&images])[0].sum(..))(&model);
//! # Ok::<(), einloom::Error>(())
//! ```
#![forbid(unsafe_code)]

mod evaluate;
mod fault;
mod file;
mod graph;
mod model;
mod ops;
mod port;
mod session;

pub use model::Model;
pub use ops::supported_ops;
pub use port::{Extent, Port};
pub use session::Session;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/guides/onnx.md")]
mod manual {}
