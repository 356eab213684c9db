//! What only Rust can ask of a model. `tests/onnx` at the root holds the ops to ONNX's tests and to ONNX Runtime.

mod building;
mod control;
mod faults;
mod layers;
mod sessions;
mod training;
