//! T5 and BART, and batches of texts whose beams branch and end at different times.

use einloom_models::{ErrorKind, Finish, Source, TranslationModel, Translator};
use serde_json::json;

use crate::case::{Case, array, assert_matches, assert_refused, fact};

const FAMILIES: [&str; 3] = ["t5", "t5-gated", "bart"];

fn sources(translator: &Translator) -> Vec<Vec<u32>> {
    fact::<Vec<String>>("sources").iter().map(|text| translator.encode(text).unwrap()).collect()
}

#[track_caller]
fn assert_writes(source: &Source, family: &str, beams: usize) {
    let mut translator = Translator::load(source).unwrap();
    let written = translator.translate(&sources(&translator), &translator.sampling().beams(beams)).unwrap();
    let written = Vec::from_iter(written.into_iter().map(|it| (it.tokens, it.text)));
    assert_eq!(written, fact::<Vec<(Vec<u32>, String)>>(&format!("{family}.beams-{beams}")), "{family}, {beams}");
}

#[test]
fn each_family_has_the_logits_and_gradients_of_transformers() {
    let [read, mask, written] = ["tokens", "mask", "written"].map(|name| array(&format!("sources.{name}")));
    for family in FAMILIES {
        let model = TranslationModel::load(&Case::new(family).source()).unwrap();
        assert_matches(family, &model, |model| model.forward(&read, &mask, &written));
    }
}

#[test]
fn a_batch_has_the_greedy_and_the_searched_tokens_of_each_text_alone() {
    for family in FAMILIES {
        [1, 3].into_iter().for_each(|beams| assert_writes(&Case::new(family).source(), family, beams));
    }
}

#[test]
fn caches_that_grow_keep_what_they_hold() {
    let case = Case::new("t5-gated").with("generation_config.json", json!({ "no_repeat_ngram_size": 3 }));
    let mut translator = Translator::load(&case.source()).unwrap();
    let (text, sampling) = (sources(&translator).remove(1), translator.sampling().ignore_end().max_tokens(70));
    let alone = translator.translate(std::slice::from_ref(&text), &sampling).unwrap().remove(0);
    assert_eq!((alone.tokens.len(), alone.finish), (70, Finish::Length));
    assert_eq!(translator.translate(&vec![text; 32], &sampling).unwrap(), vec![alone; 32]);
}

#[test]
fn nothing_is_written_for_no_texts_or_no_room() {
    let mut translator = Translator::load(&Case::new("bart").source()).unwrap();
    assert_eq!(translator.translate(&[], &translator.sampling()), Ok(Vec::new()));
    let nothing = translator.sampling().beams(2).max_tokens(0);
    assert!(translator.translate(&sources(&translator), &nothing).unwrap().iter().all(|it| it.tokens.is_empty()));
    assert_refused(translator.translate(&[vec![3]], &nothing.beams(257)), ErrorKind::Input, &["256 beams"]);
    assert_refused(translator.encode(&"a ".repeat(80)), ErrorKind::Input, &["to 80"]);
}

#[test]
fn a_saved_model_writes_the_same() {
    let (case, folder) = (Case::new("bart"), tempfile::tempdir().unwrap());
    TranslationModel::load(&case.source()).unwrap().save(&case.source(), &folder).unwrap();
    assert_writes(&Source::open(&folder).unwrap(), "bart", 1);
}

#[test]
fn other_models_and_settings_are_refused_before_their_weights_are_needed() {
    let load = |family, changes| {
        Translator::load(&Case::new(family).without("model.safetensors").with("config.json", changes).source())
    };
    assert_refused(load("llama", json!({})), ErrorKind::Unsupported, &["llama", "t5 or bart"]);
    assert_refused(load("bart", json!({ "normalize_before": true })), ErrorKind::Unsupported, &["normalize_before"]);
    let classifier = json!({ "architectures": ["BartForSequenceClassification"] });
    assert_refused(load("bart", classifier), ErrorKind::Unsupported, &["scores"]);
}
