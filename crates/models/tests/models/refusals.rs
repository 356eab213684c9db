//! Models that cannot be loaded, and the messages that say why.

use std::fs;

use einloom::prelude::*;
use einloom_models::ErrorKind::{self, Execution, Format, NotFound, Unsupported};
use einloom_models::{Embedder, Generator, ImageModel, Preprocessor, Sampling, Source};
use serde_json::json;

use crate::case::{Case, assert_refused, fixture};

const UP: &str = "model.layers.1.mlp.up_proj.weight";

#[track_caller]
fn refused(case: Case, kind: ErrorKind, causes: &[&str]) {
    assert_refused(Generator::load(&case.source()), kind, causes);
}

#[test]
fn a_path_must_be_a_folder() {
    assert_refused(Source::open(fixture("absent")), NotFound, &["absent", "no such folder"]);
    assert_refused(Source::open("../absent"), NotFound, &["no such folder", "not an id"]);
    assert_refused(Source::open(fixture("gpt2/config.json")), NotFound, &["give the folder"]);
    #[cfg(not(feature = "hub"))]
    assert_refused(Source::open("owner/name"), NotFound, &["owner/name", "feature `hub`"]);
}

#[test]
fn a_missing_file_is_named() {
    for file in ["config.json", "model.safetensors", "tokenizer.json"] {
        refused(Case::new("llama").without(file), NotFound, &[file]);
    }
    let sharded = |file| Case::new("qwen2").with("model.safetensors.index.json", json!({ "weight_map": { UP: file } }));
    refused(sharded("lost.safetensors"), NotFound, &["lost.safetensors"]);
    refused(sharded("../model.safetensors"), Format, &["not the name of a file within it"]);
}

#[test]
fn an_architecture_or_an_option_that_is_not_implemented_is_named() {
    for (changes, cause) in [
        (json!({ "model_type": "mamba" }), "mamba"),
        (json!({ "hidden_act": "mish" }), "mish"),
        (json!({ "rope_scaling": { "rope_type": "longrope" } }), "longrope"),
        (json!({ "partial_rotary_factor": 0.5 }), "partial_rotary_factor"),
        (json!({ "layer_types": ["full_attention", "linear_attention"] }), "linear_attention"),
        (json!({ "quantization_config": { "quant_method": "gptq" } }), "gptq"),
    ] {
        // Without weights, since a refusal must come before their download.
        refused(
            Case::new("llama").with("config.json", changes).without("model.safetensors"),
            Unsupported,
            &["config.json", cause],
        );
    }
    let relative = Case::new("bert").with("config.json", json!({ "position_embedding_type": "relative_key" }));
    assert_refused(Embedder::load(&relative.source()), Unsupported, &["relative_key"]);
    assert_refused(Embedder::load(&Case::new("gpt2").source()), Unsupported, &["gpt2", "bert, to embed"]);
    assert_refused(ImageModel::load(&Case::new("bert").source()), Unsupported, &["bert", "resnet or vit"]);
}

#[test]
fn a_key_that_nothing_reads_is_named_before_the_weights_are_needed() {
    type Load = fn(&Source) -> einloom_models::Result<()>;
    let generator: Load = |source| Generator::load(source).map(drop);
    let embedder: Load = |source| Embedder::load(source).map(drop);
    let classifier: Load = |source| Preprocessor::load(source).and_then(|_| ImageModel::load(source)).map(drop);
    for (family, load, files) in [
        ("llama", generator, "config generation_config tokenizer_config special_tokens_map"),
        ("gpt2", generator, "config"),
        (
            "bert",
            embedder,
            "config tokenizer_config 1_Pooling/config sentence_bert_config config_sentence_transformers",
        ),
        ("resnet", classifier, "config preprocessor_config"),
        ("vit", classifier, "config preprocessor_config"),
    ] {
        for file in files.split(' ').map(|name| format!("{name}.json")) {
            let harmless = json!({ "_note": 1, "tool_version": "2", "unset": null, "none": [] });
            let case = Case::new(family).with(&file, harmless).without("model.safetensors");
            assert_refused(load(&case.source()), NotFound, &["model.safetensors"]);
            assert_refused(
                load(&case.with(&file, json!({ "twist": false })).source()),
                Unsupported,
                &[&file, "`twist`"],
            );
        }
    }
    let nested = json!({ "rope_parameters": { "rope_type": "linear", "factor": 2.0, "twist": 1 } });
    refused(Case::new("llama").with("config.json", nested), Unsupported, &["`rope_parameters.twist`"]);
}

#[test]
fn a_way_of_decoding_that_is_not_implemented_is_named() {
    for (changes, cause) in [
        (json!({ "num_beams": 2, "do_sample": true }), "num_beams"),
        (json!({ "num_beams": 4, "num_beam_groups": 2 }), "num_beam_groups"),
        (json!({ "penalty_alpha": 0.6 }), "penalty_alpha"),
        (json!({ "dola_layers": "high" }), "dola_layers"),
    ] {
        refused(Case::new("gpt2").with("generation_config.json", changes.clone()), Unsupported, &[cause]);
        refused(
            Case::new("gpt2").without("generation_config.json").with("config.json", changes),
            Unsupported,
            &[cause],
        );
    }
    let limited = Case::new("gpt2").with("generation_config.json", json!({ "max_length": 2 }));
    let mut generator = Generator::load(&limited.source()).unwrap();
    assert_refused(generator.generate(&[5, 6], &generator.sampling()), ErrorKind::Input, &["`max_length` is 2"]);
}

#[test]
fn a_wrong_setting_is_named() {
    for (changes, cause) in [
        (json!({ "hidden_size": null }), "`hidden_size` is missing"),
        (json!({ "hidden_size": "32" }), "`hidden_size` is wrong"),
        (json!({ "num_attention_heads": 0 }), "`num_attention_heads` must be from 1"),
        (json!({ "num_hidden_layers": u64::MAX }), "`num_hidden_layers` must be from 1"),
        (json!({ "num_key_value_heads": 3 }), "does not divide"),
        (json!({ "head_dim": 7 }), "must be even"),
        (json!({ "rms_norm_eps": -1 }), "`rms_norm_eps` must be above 0"),
    ] {
        refused(Case::new("llama").with("config.json", changes), Format, &["config.json", cause]);
    }
    refused(Case::new("llama").with_text("config.json", "{\n\"a\" 1}"), Format, &["config.json", "line 2"]);
    refused(Case::new("llama").with_text("tokenizer.json", "{}"), Format, &["tokenizer.json"]);
}

#[test]
fn settings_may_start_with_a_byte_order_mark() {
    let text = fs::read_to_string(fixture("gpt2/config.json")).unwrap();
    let marked = Case::new("gpt2").with_text("config.json", &format!("\u{feff}{text}"));
    assert_eq!(Generator::load(&marked.source()).unwrap().model().context(), 160);
}

#[test]
fn a_weight_that_is_missing_misshapen_or_damaged_is_named() {
    let changed = |change: fn(&Tensor) -> Tensor| {
        Case::new("llama").with_weights(|weights| drop(weights.insert(UP.into(), change(&weights[UP]))))
    };
    refused(Case::new("llama").with_weights(|weights| drop(weights.remove(UP))), Format, &[UP, "is missing"]);
    refused(changed(Tensor::t), Format, &[UP, "(32, 64)", "needs (64, 32)"]);
    refused(changed(|weight| weight.cast(DType::I8)), Format, &[UP, "i8"]);

    let cut = Case::new("llama");
    let file = fs::File::options().write(true).open(cut.path("model.safetensors")).unwrap();
    file.set_len(file.metadata().unwrap().len() - 1).unwrap();
    refused(cut, Format, &["model.safetensors", "cut off"]);
    refused(
        Case::new("llama").with_text("model.safetensors", "version https://git-lfs.github.com/spec/v1"),
        Format,
        &["LFS"],
    );

    let mut generator = Generator::load(&changed(|weight| weight * f64::NAN).source()).unwrap();
    let mut tokens = generator.generate(&[5], &Sampling::new()).unwrap();
    assert_refused(tokens.next().unwrap(), Execution, &["not finite"]);
    assert!(tokens.next().is_none());
}
