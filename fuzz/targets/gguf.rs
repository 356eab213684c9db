//! Any GGUF file gives a tokenizer and a model, or an error.
#![no_main]

use std::fs;

use einloom_models::{LanguageModel, Source, Tokenizer};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let path = std::env::temp_dir().join(format!("einloom-fuzz-{}.gguf", std::process::id()));
    fs::write(&path, input).unwrap();
    if let Ok(source) = Source::open(&path) {
        drop(Tokenizer::load(&source).and_then(|tokenizer| tokenizer.decode(&tokenizer.encode("a loom, ab")?)));
        drop(LanguageModel::load(&source));
    }
    fs::remove_file(&path).unwrap();
});
