//! Language models as trees: their logits, gradients, packing and saving.

use einloom::nn::{Lora, WeightFormat};
use einloom::prelude::*;
use einloom_models::{ChatTemplate, ErrorKind, Generator, LanguageModel, Source};

use crate::case::{Case, array, assert_close, assert_matches, assert_refused, distance};

const CASES: [&str; 12] = [
    "llama",
    "llama.linear",
    "llama.llama3",
    "llama.yarn",
    "llama-biased",
    "qwen2",
    "qwen2.sliding",
    "qwen3",
    "gemma2",
    "gemma2.uncapped",
    "gpt2",
    "gpt2.by-depth",
];

/// The logits that the fixtures hold: those of the first 64 tokens.
fn logits(model: &LanguageModel) -> Tensor {
    model.forward(&array("tokens")).narrow(-1, 0, 64)
}

#[test]
fn every_family_has_the_logits_and_gradients_of_transformers() {
    for name in CASES {
        assert_matches(name, &LanguageModel::load(&Case::new(name).source()).unwrap(), logits);
    }
}

#[test]
fn packed_weights_lose_only_what_their_format_cannot_hold() {
    let case = Case::new("llama");
    let plain = LanguageModel::load(&case.source()).unwrap();
    let widened = |format| {
        let model = plain.map_with_path(|path, leaf| match leaf.rank() {
            1 => leaf.clone(),
            _ if path.to_string().contains("embed") => {
                Embedding::from_weights(leaf.clone()).packed(format).unwrap().weight()
            }
            _ => Linear::from_weights(leaf.clone(), None).packed(format).unwrap().weight(),
        });
        model.evaluate_all().unwrap();
        logits(&model)
    };
    // The file holds bf16, so that format loses nothing. Integers round their inputs to eight bits too, which costs about
    // what rounding the weights to eight does.
    let eight_bits = distance(&widened(WeightFormat::Int8), &array("llama.output"));
    for (format, exact) in [(WeightFormat::Bf16, true), (WeightFormat::Int8, false), (WeightFormat::Int4, false)] {
        let packed = logits(&LanguageModel::load(&case.source().packed(format)).unwrap());
        assert!(distance(&packed, &widened(format)) < if exact { 1e-4 } else { 2.0 * eight_bits }, "{format}");
        assert_eq!(distance(&packed, &array("llama.output")) < 2e-5, exact, "{format}");
    }
    let transposed = LanguageModel::load(&Case::new("gpt2").source().packed(WeightFormat::F32)).unwrap();
    assert_close(&logits(&transposed), "gpt2.output");
}

#[test]
fn weights_packed_as_stored_lose_nothing_and_keep_their_dtype() {
    for (name, stored) in [("llama", DType::BF16), ("gpt2", DType::F16)] {
        let model = LanguageModel::load(&Case::new(name).source().packed_as_stored()).unwrap();
        assert_close(&logits(&model), &format!("{name}.output"));
        let largest = model.leaves().into_iter().filter(|leaf| leaf.rank() > 2).max_by_key(|leaf| leaf.numel());
        assert_eq!(largest.unwrap().dtype(), stored);
    }
}

#[test]
fn a_loaded_model_has_no_more_need_of_its_file() {
    // The table is large enough to be mapped.
    let table = Key::new(0).uniform([1024, 32], DType::F32);
    let case = Case::new("llama").with("config.json", serde_json::json!({ "vocab_size": 1024 }));
    let case = case.with_weights(|weights| drop(weights.insert("model.embed_tokens.weight".into(), table.clone())));
    let [plain, packed] = [case.source(), case.source().packed_as_stored()].map(|it| LanguageModel::load(&it).unwrap());
    assert!(plain.leaves().iter().chain(&packed.leaves()).all(|leaf| !leaf.is_borrowed()));
    let _emptied = case.with_text("model.safetensors", "");
    assert_eq!(distance(plain.leaves().into_iter().find(|leaf| leaf.has_same_shape(&table)).unwrap(), &table), 0.0);
    assert!(distance(&logits(&packed), &logits(&plain)) < 1e-4);
}

#[test]
fn a_model_that_was_saved_without_its_head_loads() {
    let bare = Case::new("gpt2").with_weights(|weights| {
        *weights = weights.iter().map(|(name, weight)| (name.replace("transformer.", ""), weight.clone())).collect();
    });
    assert_close(&logits(&LanguageModel::load(&bare.source()).unwrap()), "gpt2.output");
}

#[test]
fn a_tuned_model_is_saved_as_a_folder_that_loads() {
    for (name, target) in [("gpt2", "c_attn"), ("qwen2", "q_proj")] {
        let case = Case::new(name);
        let model = LanguageModel::load(&case.source()).unwrap();
        let tuned = Lora::new(&Key::new(0), &model, &[target], 2, 4.0).map(|leaf| leaf + 0.1).merged(&model);
        assert!(distance(&logits(&tuned), &logits(&model)) > 0.01);

        tuned.save(&case.source(), case.path("tuned")).unwrap();
        let saved = Generator::load(&Source::open(case.path("tuned")).unwrap()).unwrap();
        assert!(distance(&logits(saved.model()), &logits(&tuned)) < 2e-5);
    }
}

#[test]
fn packed_weights_are_not_saved() {
    let case = Case::new("llama");
    let packed = case.source().packed(WeightFormat::Int8);
    let model = LanguageModel::load(&packed).unwrap();
    assert_refused(model.save(&packed, case.path("out")), ErrorKind::Unsupported, &["packed"]);
    assert!(!case.path("out").exists());
}

#[test]
#[should_panic(expected = "at most 160 steps, not (1, 161)")]
fn more_tokens_than_the_context_are_misuse() {
    let _ = LanguageModel::load(&Case::new("gpt2").source()).unwrap().forward(&Tensor::zeros([1, 161], DType::I32));
}

#[test]
fn yarn_lengthens_the_context() {
    let case = Case::new("llama.yarn").with("config.json", serde_json::json!({ "max_position_embeddings": 32 }));
    assert_eq!(LanguageModel::load(&case.source()).unwrap().context(), 256);
}

#[test]
fn tied_tables_stay_apart_only_if_both_are_stored_and_differ() {
    const WORDS: &str = "model.embed_tokens.weight";
    let with_head = |factor: f64, words: bool| {
        let case = Case::new("llama").with_weights(|weights| {
            weights.insert("lm_head.weight".into(), &weights[WORDS] * factor);
            weights.retain(|name, _| words || name != WORDS);
        });
        LanguageModel::load(&case.source()).unwrap()
    };
    let (same, moved, doubled) = (with_head(1.0, true), with_head(1.0, false), with_head(2.0, true));
    assert_close(&logits(&same), "llama.output");
    assert_close(&logits(&moved), "llama.output");
    assert_close(&(logits(&doubled) / 2.0), "llama.output");
    assert_eq!(doubled.leaves().len(), same.leaves().len() + 1);
}

#[test]
fn a_saved_model_keeps_the_older_files_of_its_tokenizer() {
    let case = Case::new("llama").with("special_tokens_map.json", serde_json::json!({ "bos_token": "<pad>" }));
    LanguageModel::load(&case.source()).unwrap().save(&case.source(), case.path("tuned")).unwrap();
    let template = ChatTemplate::load(&Source::open(case.path("tuned")).unwrap()).unwrap();
    assert!(template.prompt(&[]).unwrap().starts_with("<pad>"));
}
