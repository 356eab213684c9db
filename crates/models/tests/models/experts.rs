//! Mixtures of experts and Llama's other relatives, against what `scripts/expert_cases.py` recorded.

use std::collections::BTreeMap;

use einloom::io;
use einloom::nn::WeightFormat;
use einloom::prelude::*;
use einloom_models::{Drafts, ErrorKind, Generator, LanguageModel, Sampling, Source, Token};
use serde_json::json;

use crate::case::{Case, array, assert_close, assert_matches, assert_refused, fact, fixture, read_json};

const DENSE: [&str; 4] = ["mistral", "granite", "phi3", "gemma3_text"];
const MIXTURES: [&str; 5] = ["granitemoe", "mixtral", "qwen3_moe", "deepseek_v2", "deepseek_v3"];
const VARIANTS: [&str; 6] = [
    "phi3.partial",
    "phi3.long",
    "gemma3_text.older",
    "qwen3_moe.normalised",
    "deepseek_v2.grouped",
    "deepseek_v3.halves",
];

fn logits(model: &LanguageModel) -> Tensor {
    model.forward(&array("tokens"))
}

/// A case with a tokenizer, which a generator needs.
fn writing(name: &str) -> Case {
    Case::new(name).with_text("tokenizer.json", &std::fs::read_to_string(fixture("qwen3/tokenizer.json")).unwrap())
}

#[test]
fn each_relative_has_the_logits_and_gradients_of_transformers() {
    for name in DENSE.into_iter().chain(VARIANTS) {
        assert_matches(name, &LanguageModel::load(&Case::new(name).source()).unwrap(), logits);
    }
}

#[test]
fn each_mixture_has_the_logits_and_gradients_of_transformers_under_the_names_that_it_saves() {
    for name in MIXTURES {
        let case = Case::new(name);
        let model = LanguageModel::load(&case.source()).unwrap();
        assert_close(&logits(&model), &format!("{name}.output"));

        let gradients = grad(|model: &LanguageModel| logits(model).sin().sum(..))(&model);
        gradients.evaluate_all().unwrap();
        gradients.save(&case.source(), case.path("gradients")).unwrap();
        let saved = io::read(case.path("gradients/model.safetensors")).unwrap();
        let norms: BTreeMap<String, f32> = fact(&format!("{name}.gradients"));
        assert!(saved.keys().eq(norms.keys()), "{name} saves {:?}", saved.keys());
        // That bias is not trained, so what is recorded is no gradient.
        for (path, expected) in norms.into_iter().filter(|(path, _)| !path.ends_with("correction_bias")) {
            let norm = saved[&path].to_f32_vec().unwrap().iter().map(|it| it * it).sum::<f32>().sqrt();
            assert!((norm - expected).abs() < 1e-4 * (1.0 + expected), "{name}: {path} has {norm}, not {expected}");
        }
        model.save(&case.source(), case.path("copy")).unwrap();
        let copy = LanguageModel::load(&Source::open(case.path("copy")).unwrap().packed_as_stored()).unwrap();
        assert_close(&logits(&copy), &format!("{name}.output"));
    }
}

#[test]
fn a_model_that_also_sees_images_reads_text_and_is_saved_as_one_of_text() {
    let case = Case::new("gemma3");
    let model = LanguageModel::load(&case.source()).unwrap();
    assert_close(&logits(&model), "gemma3.output");
    model.save(&case.source(), case.path("copy")).unwrap();
    assert_close(&logits(&LanguageModel::load(&Source::open(case.path("copy")).unwrap()).unwrap()), "gemma3.output");

    let mut text = read_json(&case.path("config.json"))["text_config"].take();
    text["clip_qkv"] = json!(8);
    let case = case.with("config.json", json!({ "text_config": text }));
    assert_refused(LanguageModel::load(&case.source()), ErrorKind::Unsupported, &["text_config.clip_qkv"]);
}

#[test]
fn the_caches_give_the_tokens_of_transformers() {
    let sampling = Sampling::new().max_tokens(16).repetition_penalty(1.5).ignore_end();
    for name in ["phi3", "gemma3_text", "granitemoe", "deepseek_v3"] {
        let mut generator = Generator::load(&writing(name).source()).unwrap().drafts(Drafts::Off).unwrap();
        let tokens =
            generator.generate(&fact::<Vec<u32>>("long_prompt"), &sampling).unwrap().map(|it| it.unwrap().id());
        assert_eq!(Vec::from_iter(tokens), fact::<Vec<u32>>(&format!("{name}.continuation")), "{name}");
    }
}

#[test]
fn a_token_has_the_same_bits_whoever_shares_its_experts() {
    let (prompt, sampling) =
        (fact::<Vec<u32>>("long_prompt"), Sampling::new().max_tokens(40).ignore_end().log_probabilities(2));
    for (name, format) in [("mixtral", WeightFormat::Int8), ("deepseek_v3", WeightFormat::Bf16)] {
        let mut generator =
            Generator::load(&writing(name).source().packed(format)).unwrap().drafts(Drafts::Off).unwrap();
        let mut write = |prompt: &[u32]| {
            generator.forget();
            Vec::from_iter(generator.generate(prompt, &sampling).unwrap().map(Result::unwrap))
        };
        // What was written one token at a time is read again as rows, and in a chunk.
        let alone = write(&prompt[..1]);
        for known in [7, 30] {
            let prompt = Vec::from_iter(prompt[..1].iter().copied().chain(alone[..known].iter().map(Token::id)));
            assert_eq!(write(&prompt)[1..8], alone[known + 1..known + 8], "{name} after {known}");
        }
    }
}

#[test]
fn rates_that_change_with_the_length_end_the_context() {
    assert_eq!(LanguageModel::load(&Case::new("phi3.long").source()).unwrap().context(), 32);
}

#[test]
fn settings_that_cannot_be_followed_are_named_before_the_weights_are_needed() {
    use ErrorKind::{Format, Unsupported};
    for (name, key, value, kind) in [
        ("mixtral", "num_experts_per_tok", json!(5), Format),
        ("mixtral", "layer_types", json!(["full_attention", "sliding_attention"]), Unsupported),
        ("granitemoe", "num_local_experts", json!(0), Format),
        ("granitemoe", "shared_intermediate_size", json!(8), Unsupported),
        ("granite", "logits_scaling", json!(0), Format),
        ("qwen3_moe", "decoder_sparse_step", json!(0), Format),
        ("phi3.partial", "partial_rotary_factor", json!(0.75), Format),
        ("gemma3_text", "attn_logit_softcapping", json!(50), Unsupported),
        ("deepseek_v2", "norm_topk_prob", json!(true), Unsupported),
        ("deepseek_v2", "topk_method", json!("noaux_tc"), Unsupported),
        ("deepseek_v3", "n_group", json!(6), Format),
        ("deepseek_v3", "topk_group", json!(4), Format),
        ("deepseek_v3", "num_experts_per_tok", json!(5), Format),
        ("deepseek_v3", "moe_layer_freq", json!(2), Unsupported),
    ] {
        let case = Case::new(name).with("config.json", json!({ key: value })).without("model.safetensors");
        assert_refused(LanguageModel::load(&case.source()), kind, &[key]);
    }
    let more = Case::new("mixtral").with("config.json", json!({ "num_local_experts": 1 << 24 }));
    assert_refused(LanguageModel::load(&more.source()), Format, &["experts.4.w1.weight", "missing"]);
}

#[test]
fn keys_that_only_restate_a_family_are_accepted() {
    let phi = json!({ "full_attn_mod": 1, "interpolate_factor": 1, "lm_head_bias": false });
    let qwen = json!({ "qkv_bias": false, "use_qk_norm": true, "shared_expert_intermediate_size": 0 });
    for (family, keys) in [("phi3", phi), ("qwen3_moe", qwen)] {
        LanguageModel::load(&Case::new(family).with("config.json", keys).source()).unwrap();
    }
    let biased = Case::new("phi3").with("config.json", json!({ "lm_head_bias": true }));
    assert_refused(LanguageModel::load(&biased.source()), ErrorKind::Unsupported, &["lm_head_bias"]);
}
