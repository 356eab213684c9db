//! Tests on tiny random models, against what `scripts/model_cases.py` recorded from `transformers`.

mod batches;
mod case;
mod chat;
mod generation;
mod gguf;
mod images;
mod language;
mod refusals;
mod requests;
mod sentences;
mod settings;
