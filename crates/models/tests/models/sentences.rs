//! BERT, its pooling, and batches of texts.

use einloom::prelude::*;
use einloom_models::{Embedder, ErrorKind, SentenceModel};
use serde_json::json;

use crate::case::{Case, array, assert_close, assert_matches, assert_refused, distance, fact};

const MODEL: &str = "config_sentence_transformers.json";
const POOLING: &str = "1_Pooling/config.json";

fn embedded(case: &Case, copies: usize) -> Tensor {
    let embedder = Embedder::load(&case.source()).unwrap();
    let texts = Vec::from_iter(fact::<Vec<String>>("sentences").iter().map(|text| embedder.encode(text).unwrap()));
    embedder.embed(&vec![texts; copies].concat()).unwrap()
}

#[test]
fn bert_has_the_embeddings_and_gradients_of_transformers() {
    let model = SentenceModel::load(&Case::new("bert").source()).unwrap();
    assert_matches("bert", &model, |model| model.forward(&array("bert.tokens"), &array("bert.mask")));
}

#[test]
fn texts_keep_their_order_across_batches() {
    assert!(distance(&embedded(&Case::new("bert"), 9), &array("bert.output").tile(&[9, 1])) < 2e-5);
    assert!(embedded(&Case::new("bert"), 0).has_shape([0, 16]));
}

#[test]
fn the_models_files_choose_the_pooling() {
    let modules =
        json!([{ "path": "", "type": "Transformer" }, { "path": "1_Pooling", "type": "Pooling" }]).to_string();
    let pooled =
        |settings| embedded(&Case::new("bert").with_text("modules.json", &modules).with_text(POOLING, settings), 1);
    assert_close(&pooled(r#"{ "pooling_mode_cls_token": true, "pooling_mode_mean_tokens": false }"#), "bert.cls");
    assert_close(&pooled(r#"{ "pooling_mode": "max" }"#), "bert.max");
    assert_close(&embedded(&Case::new("bert").without("modules.json"), 1), "bert.mean");

    let both = Case::new("bert").with(POOLING, json!({ "pooling_mode_cls_token": true }));
    assert_refused(Embedder::load(&both.source()), ErrorKind::Unsupported, &["cls_token", "mean_tokens"]);
    let dense = Case::new("bert").with_text("modules.json", r#"[{ "path": "2_Dense", "type": "models.Dense" }]"#);
    assert_refused(Embedder::load(&dense.source()), ErrorKind::Unsupported, &["modules.json", "models.Dense"]);
}

#[test]
fn the_names_of_the_first_berts_load() {
    let old =
        |name: &str| format!("bert.{}", name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"));
    let case =
        Case::new("bert").with_weights(|all| *all = all.iter().map(|(name, it)| (old(name), it.clone())).collect());
    assert_close(&embedded(&case, 1), "bert.output");
}

#[test]
fn a_long_text_is_refused_or_cut() {
    let case = Case::new("bert").with("sentence_bert_config.json", json!({ "max_seq_length": 5 }));
    let embedder = Embedder::load(&case.source()).unwrap();
    assert_refused(embedder.encode("a b c d"), ErrorKind::Input, &["6 tokens", "to 5"]);
    assert_refused(embedder.embed(&[vec![56]]), ErrorKind::Input, &["token 56"]);
    let whole = embedder.encode("a b c").unwrap();
    assert_eq!(embedder.truncating().encode("a b c d e f g h"), Ok(whole));
}

#[test]
fn the_tokenizers_settings_give_the_limit_and_the_end_to_cut() {
    let settings = json!({ "model_max_length": 4, "truncation_side": "left" });
    let case = Case::new("bert").with("tokenizer_config.json", settings);
    let embedder = Embedder::load(&case.source()).unwrap().truncating();
    assert_eq!(embedder.encode("a b c d"), embedder.encode("c d"));
    let overruled = case.with("sentence_bert_config.json", json!({ "max_seq_length": 6 }));
    assert_eq!(Embedder::load(&overruled.source()).unwrap().encode("a b c d").unwrap().len(), 6);
}

#[test]
fn the_default_prompt_comes_first_and_may_be_left_out_of_the_pooling() {
    let prompts = json!({ "prompts": { "query": "q r ", "passage": "p " }, "default_prompt_name": "query" });
    let case = Case::new("bert").with(MODEL, prompts).with(POOLING, json!({ "include_prompt": false }));
    let embedder = Embedder::load(&case.source()).unwrap();
    let tokens = embedder.encode("a b").unwrap();
    assert_eq!(Embedder::load(&Case::new("bert").source()).unwrap().encode("q r a b").unwrap(), tokens);

    let batch = Tensor::from_slice([1, 6], &tokens).cast(DType::I32);
    let features = SentenceModel::load(&case.source()).unwrap().token_features(&batch, &batch.ge(0));
    let mean = features.index(ix![.., 3..]).mean(1);
    assert!(distance(&embedder.embed(&[tokens]).unwrap(), &(&mean / mean.norm(..))) < 2e-5);

    let unnamed = case.with(MODEL, json!({ "default_prompt_name": "title" }));
    assert_refused(Embedder::load(&unnamed.source()), ErrorKind::Format, &["default_prompt_name", "title"]);
}

#[test]
fn vectors_are_shortened_after_they_are_normalised() {
    let short = embedded(&Case::new("bert").with(MODEL, json!({ "truncate_dim": 5 })), 1);
    assert!(distance(&short, &array("bert.output").narrow(1, 0, 5)) < 2e-5);
}

#[test]
fn a_cross_encoder_gives_no_vectors() {
    let scoring = Case::new("bert").with("config.json", json!({ "architectures": ["BertForSequenceClassification"] }));
    assert_close(&embedded(&scoring, 1), "bert.output");
    let unpooled = scoring.without("modules.json");
    assert_refused(Embedder::load(&unpooled.source()), ErrorKind::Unsupported, &["SequenceClassification", "scores"]);
    let declared = Case::new("bert").with(MODEL, json!({ "model_type": "CrossEncoder" }));
    assert_refused(Embedder::load(&declared.source()), ErrorKind::Unsupported, &["CrossEncoder"]);
}
