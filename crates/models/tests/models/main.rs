//! Tests on tiny random models, against what `scripts/*_cases.py` recorded from `transformers`.

mod batches;
mod case;
mod chat;
mod diffusion;
mod experts;
mod generation;
mod gguf;
mod images;
mod language;
mod pytorch;
mod refusals;
mod requests;
mod scoring;
mod sentences;
mod settings;
#[cfg(feature = "audio")]
mod speech;
mod translation;
mod vision;
